"""What the buttons, the composer and the panel of a chat's view do. All run on the runner."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from opencli_nb.conversation.model import Turn
from opencli_nb.conversation.requests import LEAVES_SANDBOX, Allow, Decision, Deny, Request
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.revert_preview import PreviewRow
from opencli_nb.notebook import host
from opencli_nb.render.cards import needs_card
from opencli_nb.values.attachments import in_full
from opencli_nb.views import downloads
from opencli_nb.views.chat import code_cells, completion, protocol, side_panel
from opencli_nb.views.protocol import ListFormats

if TYPE_CHECKING:
    from opencli_nb.chat.chat import Chat


class ChatActions:
    def __init__(
        self, chat: Chat, changed: Callable[[], None], began: Callable[[Turn], None]
    ) -> None:
        self.reconsidered: dict[str, Request] = {}  # refused requests that have a card again
        self._chat, self._changed, self._began = chat, changed, began

    async def handle(self, command: protocol.ChatCommand) -> object:
        chat = self._chat
        match command:
            case protocol.Warm():
                chat.warm()
            case protocol.MarkSeen():
                chat.unseen = False
            case protocol.Send():
                await self._send(command.prompt, command.pictures)
            case protocol.SendAgain():
                self._began(chat.send_again(command.turn).record)
            case protocol.TakeBack():
                return self._take_back(command.turn)
            case protocol.GetStepCode():
                return code_cells.code_of(chat, command.step)
            case protocol.Stop():
                chat.stop()
            case protocol.Answer():
                self._answer(command.request, command.choice, command.reason, command.answers)
            case protocol.Reconsider():
                self._reconsider(command.request)
            case protocol.Revoke():
                chat.revoke(command.grant)
            case protocol.TrustFolder():
                chat.trust_folder()
            case protocol.Rename():
                chat.title = command.title
            case protocol.SetFolder():
                chat.folder = chat.folder / Path(command.folder.strip()).expanduser()
                chat.warm()
            case protocol.SetMode():
                chat.mode = command.mode
            case protocol.SetKernel():
                chat.kernel = command.on
            case ListFormats():
                return downloads.formats()
            case protocol.ExportChat():
                return await downloads.exported_file(chat, chat.title, command.suffix)
            case protocol.PreviewRevert():
                return await self._preview_revert(command.turn, command.path)
            case protocol.Revert():
                if not command.paths:
                    raise OpencliError("Tick the files to revert.")
                reverting = chat.turn(command.turn).revert(*command.paths)
                return str(await asyncio.wrap_future(reverting))
            case protocol.UndoRevert():
                undoing = chat.turn(command.turn).undo_revert(*filter(None, [command.path]))
                return str(await asyncio.wrap_future(undoing))
            case protocol.Complete():
                return await completion.complete(chat, command.trigger, command.typed)
            case protocol.GetAgentPanel():
                return await side_panel.about_the_agent(chat)
            case protocol.GetWorkPanel():
                return await side_panel.about_the_work(chat, since_commit=command.since_commit)
        return None

    def _take_back(self, turn: str) -> protocol.TakenBack:
        queued = self._chat.turn(turn)
        attached = in_full(queued.record, self._chat.conversation.turns)
        if not queued.withdraw():
            raise OpencliError("That message has already been sent or withdrawn.")
        unnamed = [item for item in attached if f"@{item.name}" not in queued.prompt]
        pictures = [item.image for item in unnamed if item.image]
        left_out = [item.name for item in unnamed if not item.image]
        return protocol.TakenBack(queued.prompt, pictures, left_out)

    def _answer(
        self, request: str, choice: str, reason: str, answers: dict[str, str] | None
    ) -> None:
        refused = self.reconsidered.pop(request, None)
        asked = refused or next((r for r in self._chat.requests if r.id == request), None)
        if asked is None:
            return  # another view was quicker
        decision: Decision = Deny(reason.strip())
        if choice in ("once", "always"):
            # The card of such a request says plainly that it leaves the sandbox.
            outside = asked.kind in LEAVES_SANDBOX
            decision = Allow(outside=outside, remember=choice == "always", answers=answers)
        elif choice == "unsandboxed":
            decision = Allow(unsandboxed=True)
        self._changed()
        if not refused:
            self._chat.answer(request, decision)
        elif isinstance(decision, Allow):
            self._began(self._chat.allow(self._refused(request), decision).record)

    def _reconsider(self, request: str) -> None:
        refused = self._refused(request)
        if needs_card(refused, str(self._chat.folder)):
            self.reconsidered[request] = refused
            self._changed()
        else:
            self._began(self._chat.allow(refused).record)

    async def _preview_revert(self, turn: str, path: str | None) -> list[PreviewRow]:
        rows = await self._chat.turn(turn)._preview_revert()
        if path is not None:  # the click on its own button has chosen it
            rows = [replace(row, ticked=row.possible) for row in rows if row.path == path]
        if not rows:
            raise OpencliError("There is nothing left to revert.")
        return rows

    async def _send(self, prompt: str, attach: Mapping[str, object]) -> None:
        """On another thread, as summarising a large table would hold up every chat."""
        host.sending_from_a_view.set(True)  # for this request's task alone
        self._began((await asyncio.to_thread(self._chat.send, prompt, attach=attach)).record)

    def _refused(self, request_id: str) -> Request:
        for turn in reversed(self._chat.conversation.turns):
            for step in turn.steps:
                if step.request and step.request.id == request_id:
                    return step.request
        raise OpencliError("That step has been allowed already.")
