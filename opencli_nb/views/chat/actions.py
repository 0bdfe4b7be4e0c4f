"""What the buttons, the composer and the panel of a chat's view do. All run on the runner."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from opencli_nb.chat import protocol as session
from opencli_nb.chat.messages import Command
from opencli_nb.chat.protocol import Owner, reply_to
from opencli_nb.conversation.model import Turn
from opencli_nb.conversation.requests import LEAVES_SANDBOX, Allow, Decision, Deny, Request
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.reports import PreviewRow
from opencli_nb.render.cards import needs_card
from opencli_nb.values.attachments import in_full
from opencli_nb.views import downloads
from opencli_nb.views.chat import code_cells, completion, protocol, side_panel
from opencli_nb.views.protocol import ListFormats


class ChatActions:
    def __init__(
        self, chat: Owner, changed: Callable[[], None], began: Callable[[Turn], None]
    ) -> None:
        self.reconsidered: dict[str, Request] = {}  # refused requests that have a card again
        self._chat, self._changed, self._began = chat, changed, began

    async def handle(self, command: protocol.ChatCommand) -> object:
        chat = self._chat
        match command:
            case protocol.Warm():
                chat.submit(session.Warm())
            case protocol.MarkSeen():
                chat.submit(session.MarkSeen())
            case protocol.Send():
                await self._begin(session.SendDraft(command.prompt, command.pictures))
            case protocol.SendAgain():
                await self._begin(session.SendAgain(command.turn))
            case protocol.TakeBack():
                return await self._take_back(command.turn)
            case protocol.GetStepCode():
                return code_cells.code_of(chat, command.step)
            case protocol.Stop():
                chat.submit(session.Stop())
            case protocol.Answer():
                await self._answer(command.request, command.choice, command.reason, command.answers)
            case protocol.Reconsider():
                await self._reconsider(command.request)
            case protocol.Revoke():
                chat.submit(session.Revoke(command.grant))
            case protocol.TrustFolder():
                chat.submit(session.TrustFolder())
            case protocol.Rename():
                chat.submit(session.Rename(command.title))
            case protocol.SetFolder():
                chat.submit(session.SetFolder(command.folder.strip()))
                chat.submit(session.Warm())
            case protocol.SetMode():
                chat.submit(session.SetMode(command.mode))
            case protocol.SetKernel():
                chat.submit(session.SetKernel(command.on))
            case ListFormats():
                return downloads.formats()
            case protocol.ExportChat():
                return await downloads.exported_file(chat, chat.state.title, command.suffix)
            case protocol.PreviewRevert():
                return await self._preview_revert(command.turn, command.path)
            case protocol.Revert():
                if not command.paths:
                    raise OpencliError("Tick the files to revert.")
                return str(await reply_to(chat, session.Revert(command.turn, command.paths)))
            case protocol.UndoRevert():
                paths = [command.path] if command.path else []
                return str(await reply_to(chat, session.UndoRevert(command.turn, paths)))
            case protocol.Complete():
                return await completion.complete(chat, command.trigger, command.typed)
            case protocol.GetAgentPanel():
                return await side_panel.about_the_agent(chat)
            case protocol.GetWorkPanel():
                return await side_panel.about_the_work(chat, since_commit=command.since_commit)
        return None

    async def _take_back(self, turn: str) -> protocol.TakenBack:
        queued = self._chat.turn(turn)
        attached = in_full(queued, self._chat.conversation.turns)
        if not await reply_to(self._chat, session.Withdraw(turn)):
            raise OpencliError("That message has already been sent or withdrawn.")
        unnamed = [item for item in attached if f"@{item.name}" not in queued.prompt]
        pictures = [item.image for item in unnamed if item.image]
        left_out = [item.name for item in unnamed if not item.image]
        return protocol.TakenBack(queued.prompt, pictures, left_out)

    async def _answer(
        self, request: str, choice: str, reason: str, answers: dict[str, str] | None
    ) -> None:
        refused = self.reconsidered.pop(request, None)
        asked = refused or next((r for r in self._chat.state.requests if r.id == request), None)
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
            self._chat.submit(session.Answer(request, decision))
        elif isinstance(decision, Allow):
            await self._begin(session.AllowRefused(self._refused(request), decision))

    async def _reconsider(self, request: str) -> None:
        refused = self._refused(request)
        if needs_card(refused, str(self._chat.state.folder)):
            self.reconsidered[request] = refused
            self._changed()
        else:
            await self._begin(session.AllowRefused(refused))

    async def _preview_revert(self, turn: str, path: str | None) -> list[PreviewRow]:
        rows = await reply_to(self._chat, session.PreviewRevert(turn))
        if path is not None:  # the click on its own button has chosen it
            rows = [replace(row, ticked=row.possible) for row in rows if row.path == path]
        if not rows:
            raise OpencliError("There is nothing left to revert.")
        return rows

    async def _begin(self, command: Command[str]) -> None:
        self._began(self._chat.turn(await reply_to(self._chat, command)))

    def _refused(self, request_id: str) -> Request:
        for turn in reversed(self._chat.conversation.turns):
            for step in turn.steps:
                if step.request and step.request.id == request_id:
                    return step.request
        raise OpencliError("That step has been allowed already.")
