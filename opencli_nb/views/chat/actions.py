"""What the buttons, the composer and the panel of a chat's view do. All run on the runner."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from opencli_nb.agent.modes import check_mode
from opencli_nb.conversation.model import Image, Json, Turn
from opencli_nb.conversation.requests import LEAVES_SANDBOX, Allow, Decision, Deny, Request
from opencli_nb.errors import OpencliError
from opencli_nb.notebook import host
from opencli_nb.render.cards import needs_card
from opencli_nb.values.attachments import in_full
from opencli_nb.views import downloads
from opencli_nb.views.chat import code_cells, completion, side_panel

if TYPE_CHECKING:
    from opencli_nb.chat.chat import Chat


class ChatActions:
    """A page's action `x` calls `on_x` with its data. Text that is returned is shown."""

    def __init__(
        self, chat: Chat, changed: Callable[[], None], began: Callable[[Turn], None]
    ) -> None:
        self.reconsidered: dict[str, Request] = {}  # refused requests that have a card again
        self._chat, self._changed, self._began = chat, changed, began

    async def handle(self, action: str, data: Json) -> object:
        result = getattr(self, f"on_{action}")(**data)
        return await result if inspect.isawaitable(result) else result

    # Talking

    def on_warm(self) -> None:
        self._chat.warm()

    def on_seen(self) -> None:
        self._chat.unseen = False

    async def on_send(self, prompt: str, images: list[Json]) -> None:
        pictures = {image["name"]: Image(image["mediaType"], image["data"]) for image in images}
        await self._send(prompt, pictures)

    def on_retry(self, turn: str) -> None:
        self._began(self._chat.send_again(turn).record)

    def on_withdraw(self, turn: str) -> Json:
        """The message goes back to the composer. Its mentions are looked up again from there."""
        queued = self._chat.turn(turn)
        attached = in_full(queued.record, self._chat.conversation.turns)
        if not queued.withdraw():
            raise OpencliError("That message has already been sent or withdrawn.")
        unnamed = [item for item in attached if f"@{item.name}" not in queued.prompt]
        pictures = [
            {"name": item.name, "mediaType": item.image.media_type, "data": item.image.data}
            for item in unnamed
            if item.image
        ]
        left_out = [item.name for item in unnamed if not item.image]
        return {"draft": {"text": queued.prompt, "pictures": pictures}, "leftOut": left_out}

    def on_step_code(self, step: str) -> Json:
        return code_cells.code_of(self._chat, step)

    def on_stop(self) -> None:
        self._chat.stop()

    # Approving

    def on_answer(
        self, request: str, choice: str, reason: str = "", answers: dict[str, str] | None = None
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

    def on_reconsider(self, request: str) -> None:
        refused = self._refused(request)
        if needs_card(refused, str(self._chat.folder)):
            self.reconsidered[request] = refused
            self._changed()
        else:
            self._began(self._chat.allow(refused).record)

    def on_revoke(self, grant: str) -> None:
        self._chat.revoke(grant)

    def on_trust(self) -> str:
        self._chat.trust_folder()
        return "This folder is trusted from the next message on."

    # The header

    def on_rename(self, title: str) -> None:
        self._chat.title = title

    def on_folder(self, folder: str) -> None:
        self._chat.folder = self._chat.folder / Path(folder.strip()).expanduser()
        self._chat.warm()

    def on_mode(self, mode: str) -> None:
        self._chat.mode = check_mode(mode)

    def on_kernel(self, on: bool) -> None:
        self._chat.kernel = on

    def on_export_formats(self) -> dict[str, str]:
        return downloads.formats()

    async def on_export(self, suffix: str) -> Json:
        return await downloads.exported_file(self._chat, self._chat.title, suffix)

    # Files

    async def on_preview_revert(self, turn: str, path: str | None = None) -> Json:
        rows = await self._chat.turn(turn)._preview_revert()
        if path is not None:  # the click on its own button has chosen it
            rows = [replace(row, ticked=row.possible) for row in rows if row.path == path]
        if not rows:
            raise OpencliError("There is nothing left to revert.")
        return {"revert": {"turn": turn, "rows": msgspec.to_builtins(rows)}}

    async def on_revert(self, turn: str, paths: list[str]) -> str:
        if not paths:
            raise OpencliError("Tick the files to revert.")
        return str(await asyncio.wrap_future(self._chat.turn(turn).revert(*paths)))

    async def on_undo_revert(self, turn: str, path: str | None = None) -> str:
        undoing = self._chat.turn(turn).undo_revert(*filter(None, [path]))
        return str(await asyncio.wrap_future(undoing))

    async def on_complete(self, trigger: str, typed: str) -> list[Json]:
        return await completion.complete(self._chat, trigger, typed)

    async def on_panel_agent(self) -> dict[str, str]:
        return await side_panel.about_the_agent(self._chat)

    async def on_panel_work(self, since_commit: bool) -> dict[str, str]:
        return await side_panel.about_the_work(self._chat, since_commit=since_commit)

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
