"""A dashboard that knows what is in front of the person. widgets/lab/page.js is the other end."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from opencli_nb.agent.environment import Environment
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.opening import open_chat
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import Program
from opencli_nb.chat.protocol import SendDraft, SetFolder, reply_to
from opencli_nb.chat.setup import Kernel
from opencli_nb.config.folders import absolute
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.views.calls import CallServer
from opencli_nb.views.dashboard.list_reader import ListReader
from opencli_nb.views.dashboard.protocol import NewChat, ToChat
from opencli_nb.views.dashboard.view import DashboardView
from opencli_nb.views.panel.folders import folder_for
from opencli_nb.views.panel.protocol import ChatHere, ListInSight, LookAt, OpenPanel, PanelCommand
from opencli_nb.wire.messages import decoded

_DAYS_FOR_ONE_CHAT = 0.01  # its list only serves to notice what a terminal adds


class _Server(Kernel):
    def __init__(self) -> None:
        super().__init__()
        # No cell runs here that could change it.
        self._environment = replace(Environment.here(), runs_users_code=False)

    def environment(self) -> Environment:
        return self._environment

    def name(self, notebook: Path | None) -> str:
        return "Jupyter"


class PanelView(DashboardView):
    def __init__(self, root: Path, opening: OpenPanel, send: Callable[[Json], object]) -> None:
        days = _DAYS_FOR_ONE_CHAT if opening.form == "chat" else None
        self.calls = CallServer(PanelCommand, self._handle, send)
        reader = ListReader(days, None, background=False)
        reader.is_in_sight = False
        super().__init__(reader, Program(kernel=_Server()), self.calls.push, height=0)
        self.blank_draft_key = f"{opening.form}:{opening.page}"
        self._root = root.resolve()
        self._looked_at = self._file(opening.looking_at)
        self._our_choice: tuple[str, Path] | None = None  # the newest chat, and its folder

    async def open_first(self, opening: OpenPanel) -> None:
        """What was open, or else in the sidebar a blank chat, which starts no process."""
        with swallowing(OpencliError, OSError):  # it was blank, or has been deleted
            if opening.session:
                await self._open(partial(open_chat, Options(resume=opening.session), self._program))
            elif opening.chat:
                await self._open_saved(opening.chat)
        with swallowing(OpencliError, OSError):  # the list then shows, and "New chat" says why
            if self.chat is None and opening.form == "sidebar":
                await self._open(partial(self._make_chat, NewChat()))

    async def _handle(self, command: PanelCommand) -> object:
        match command:
            case LookAt(path):
                self._looked_at = self._file(path)
                await self._move_blank_chat()
            case ListInSight(is_in_sight):
                self._reader.is_in_sight = is_in_sight
                self._refresh()
            case ChatHere():
                if not await asyncio.to_thread(self._can_work_here):
                    await self.handle(NewChat())
            case ToChat(command=SendDraft(focus=focus)) | NewChat(focus=focus) if focus:
                focus.path = str(self._file(focus.path))
                focus.taken = time.time()
                return await self.handle(command)
            case _:
                return await self.handle(command)
        return None

    def _make_chat(self, command: NewChat) -> ChatLink:
        is_placed = command.folder or command.department
        options = Options(
            folder=command.folder if is_placed else self._folder_here(),
            department=command.department,
            detached=True,
            notebook_tools=True,
        )
        chat = open_chat(options, self._program)
        self._our_choice = None if is_placed else (chat.id, chat.state.folder)
        return chat

    async def _move_blank_chat(self) -> None:
        if not self._chat_to_move():
            return
        folder = await asyncio.to_thread(self._folder_here)
        chat = self._chat_to_move()  # a message may have come meanwhile
        if chat and folder != chat.state.folder:
            await reply_to(chat, SetFolder(str(folder)))
            self._our_choice = chat.id, folder

    def _chat_to_move(self) -> ChatLink | None:
        """The open one, until its first message, unless the person has chosen its folder."""
        chat = self.chat
        if not chat or chat.conversation.turns or self._our_choice != (chat.id, chat.state.folder):
            return None
        return chat

    def _can_work_here(self) -> bool:
        if self.chat is None or not self.chat.state.header.notebook_tools:
            return False
        folder = self.chat.state.folder
        return self._looked_at.is_relative_to(folder) or folder == self._folder_here()

    def _folder_here(self) -> Path:
        return folder_for(self._looked_at, self._root)

    def _file(self, path: str) -> Path:
        return absolute(self._root / path.strip("/"))


async def open_panel(
    root: Path, first_message: object, send: Callable[[Json], object]
) -> PanelView:
    opening = decoded(first_message, OpenPanel)
    view = PanelView(root, opening, send)
    await view.open_first(opening)
    return view
