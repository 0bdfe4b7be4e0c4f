"""The documents that are open in pages, for chats in any process to read, edit and run.

A chat's command comes over a private socket, on the runner, and is passed to the server's own loop.
"""

import asyncio
import itertools
import json
import os
import time
from pathlib import Path
from typing import Any

import msgspec
from jupyter_server.serverapp import ServerApp
from msgspec.structs import replace
from tornado.ioloop import PeriodicCallback

from opencli_nb.agent import runner
from opencli_nb.agent.scratch import sockets_home
from opencli_nb.cells import protocol
from opencli_nb.cells.labs import Lab, Rename, after_renames
from opencli_nb.cells.protocol import OpenDocument
from opencli_nb.cells.unsaved import Unsaved
from opencli_nb.errors import OpencliError
from opencli_nb.lab.disk_changes import DiskChanges
from opencli_nb.lab.kernels import ServerKernels
from opencli_nb.lab.sockets import PageSocket
from opencli_nb.lab.unsaved import CellSaver
from opencli_nb.logs import swallowing
from opencli_nb.wire.messages import Message, decoded
from opencli_nb.wire.sockets import Listener

_MS_BETWEEN_LOOKS = 400
_MOST_RENAMES = 200
_SECONDS_TO_FOLLOW = 3
_PAGE_HAS_GONE = (
    "The page that had the notebook open was closed or reloaded meanwhile. Read the notebook again "
    "to see how far this got."
)


class _PageHasGone(OpencliError): ...


class Page(PageSocket):
    """One browser tab."""

    def initialize(self, pages: "Pages") -> None:
        self.documents: dict[Path, OpenDocument] = {}
        self.unsaved: dict[Path, Unsaved] = {}  # what agents have done in those
        self.held_back: set[Path] = set()  # those of them that wait for the user to save
        self.focused_at = 0.0
        self._lacking: list[str] = []
        self._pages = pages
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[object]] = {}

    def open(self, *arguments: str, **named: str) -> None:
        super().open(*arguments, **named)
        self._pages.all.add(self)

    def on_message(self, text: str | bytes) -> None:
        with swallowing(OpencliError, ValueError):  # a page from before an upgrade
            match decoded(json.loads(text), protocol.FromDocuments):
                case protocol.OpenDocuments(documents, has_focus):
                    self.focused_at = time.monotonic() if has_focus else self.focused_at
                    self._take_documents(documents)
                case protocol.UnsavedCells() as report:
                    self._take_unsaved(report)
                case protocol.DocumentReply(number, value, error) if number in self._asked:
                    answer = self._asked.pop(number)
                    if error:
                        answer.set_exception(OpencliError(error))
                    else:
                        answer.set_result(value)

    def on_close(self) -> None:
        self._pages.all.discard(self)
        self._take_documents([])
        while self._asked:
            self._asked.popitem()[1].set_exception(_PageHasGone(_PAGE_HAS_GONE))

    async def ask(self, command: protocol.ForPage | protocol.FollowRename) -> object:
        number = next(self._numbers)
        answer = self._asked[number] = asyncio.get_running_loop().create_future()
        self.tell(protocol.DocumentCall(number, command))
        try:
            return await asyncio.shield(answer)
        finally:
            if self._asked.pop(number, None):
                self.tell(protocol.CallOff(number))

    def tell(self, message: Message) -> None:
        self.write_json(msgspec.to_builtins(message))

    async def follow(self, rename: protocol.FollowRename) -> None:
        paths = (f"{each.path}/" for each in self.documents.values())
        if any(path.startswith(f"{rename.old_path}/") for path in paths):
            with swallowing(OpencliError, TimeoutError):  # a browser may freeze a hidden tab
                await asyncio.wait_for(self.ask(rename), _SECONDS_TO_FOLLOW)

    def lack(self, paths: list[str]) -> None:
        if paths != self._lacking:
            self._lacking = paths
            self.tell(protocol.HeldBack(paths))

    def _take_documents(self, documents: list[OpenDocument]) -> None:
        file = self._pages.file
        before = self.documents
        self.documents = {file(each.path): each for each in documents}
        renamed = {file(old): file(each.path) for each in documents for old in each.former_paths}
        for path in self.unsaved.keys() - self.documents.keys():
            unsaved = self.unsaved.pop(path)
            if path in renamed:
                self.unsaved[renamed[path]] = unsaved
            else:
                self._pages.save_left_behind(before[path].path, unsaved)
        self.held_back = {renamed.get(path, path) for path in self.held_back} & self.unsaved.keys()
        self._pages.tell_of_held_back()
        self._pages.announce()

    def _take_unsaved(self, report: protocol.UnsavedCells) -> None:
        path = self._pages.file(report.path)
        if path not in self.documents:
            return
        self.held_back = self.held_back | {path} if report.is_held_back else self.held_back - {path}
        self._pages.tell_of_held_back()
        unsaved = self.unsaved.pop(path, Unsaved(report)).after(report)
        if not unsaved.cells:
            self._pages.tell_of_change(path)  # it has been saved, perhaps long after the turn
            return
        self.unsaved[path] = unsaved
        if report.save_now:
            saved = protocol.CellsSaved(report.path)
            saving = self._pages.save(report.path, unsaved)
            saving.add_done_callback(lambda _: self.tell(saved) if saving.result() else None)


class Pages:
    """It lives on the server's loop."""

    def __init__(self, app: ServerApp, root: Path) -> None:
        self.all: set[Page] = set()
        self._kernels = ServerKernels(app, self.file)
        self._saver = CellSaver(app.contents_manager, self.file)
        self._root = root
        self._loop = asyncio.get_running_loop()
        self._lab: Lab | None = None
        self._renames: list[Rename] = []
        self._renaming = asyncio.Lock()  # until every page has the new name
        self._disk = DiskChanges()
        with swallowing(OSError, OpencliError):  # chats then work on the files
            lab = Lab(socket=os.urandom(8).hex())
            runner.call(Listener, sockets_home() / lab.socket, self._welcome)
            lab.announce()
            self._lab = lab
        PeriodicCallback(self._tell_of_changes, _MS_BETWEEN_LOOKS).start()
        manager: Any = app.contents_manager
        events = manager.event_logger
        events.add_listener(schema_id=manager.event_schema_id, listener=self._hear_of_file)

    def file(self, path: str) -> Path:
        return Path(os.path.realpath(self._root / path.strip("/")))

    def save(self, path: str, unsaved: Unsaved) -> asyncio.Task[bool]:
        def saved(task: asyncio.Task[bool]) -> None:
            self.announce()
            if task.result():
                self.tell_of_change(self.file(path))

        saving = self._saver.save(path, unsaved)
        saving.add_done_callback(saved)
        return saving

    def save_left_behind(self, path: str, unsaved: Unsaved) -> None:
        """The page may have gone before it heard of a rename."""
        file = self.file(path)
        moved = after_renames(file, since=unsaved.since)
        root = self.file("")
        if moved != file and moved.is_relative_to(root):
            path = moved.relative_to(root).as_posix()
        self.save(path, unsaved)

    def tell_of_change(self, path: Path) -> None:
        for page in self.all:
            if path in page.documents:
                page.tell(protocol.ChangedOnDisk(page.documents[path].path))

    def tell_of_held_back(self) -> None:
        for page in self.all:
            elsewhere = {path for other in self.all - {page} for path in other.held_back}
            page.lack([each.path for path, each in page.documents.items() if path in elsewhere])

    def announce(self) -> None:
        opened = [(path, each) for page in self.all for path, each in page.documents.items()]
        unsaved = sorted({str(path) for path, each in opened if each.is_dirty})
        # One that is being saved counts as open, so that chats ask us and wait for that.
        shown = {path for path, each in opened if each.is_notebook}
        notebooks = sorted(map(str, shown | self._saver.files))
        if not self._lab:
            return
        lab = replace(self._lab, notebooks=notebooks, renames=self._renames)
        lab.unsaved = unsaved
        lab.kernels = {str(path): each.kernel_id for path, each in opened if each.kernel_id}
        if lab != self._lab:
            self._lab = lab
            with swallowing(OSError):
                lab.announce()

    async def _hear_of_file(self, logger: object, schema_id: str, data: dict[str, Any]) -> None:
        if data.get("action") != "rename":
            return
        old = str(self.file(data["source_path"]))
        rename = Rename(old, str(self.file(data["path"])), time.time())
        self._renames = [*self._renames, rename][-_MOST_RENAMES:]
        self.announce()
        told = protocol.FollowRename(data["source_path"].strip("/"), data["path"].strip("/"))
        async with self._renaming:
            await asyncio.gather(*(page.follow(told) for page in self.all))

    def _welcome(self, peer: Any) -> None:
        async def handle(command: protocol.ForServer) -> object:
            answer = asyncio.run_coroutine_threadsafe(self._handle(command), self._loop)
            return await asyncio.wrap_future(answer)

        peer.serve(protocol.ForServer, handle)

    async def _handle(self, command: protocol.ForServer) -> object:
        if not isinstance(command, protocol.ForPage):
            return await self._kernels.handle(command)
        path = Path(command.path)
        await self._saver.wait_for(path)
        async with self._renaming:
            page = self._page_with(path)
        if not page:
            return None
        try:
            reply = await page.ask(replace(command, path=page.documents[path].path))
        except _PageHasGone:
            if isinstance(command, protocol.ReadCells):
                return await self._handle(command)
            if isinstance(command, protocol.RunCell | protocol.RestartKernel):
                return protocol.Ran("left")
            raise
        if reply is None:  # it was closed meanwhile, and the chat now turns to the file
            await self._saver.wait_for(path)
        return reply

    def _page_with(self, path: Path) -> Page | None:
        """Of several, the one with unsaved work, an agent's first. Others reload at its save."""

        def rank(page: Page) -> tuple[bool, bool, float]:
            return path in page.unsaved, page.documents[path].is_dirty, page.focused_at

        return max((page for page in self.all if path in page.documents), key=rank, default=None)

    async def _tell_of_changes(self) -> None:
        paths = {path for page in self.all for path in page.documents}
        for path in await asyncio.to_thread(self._disk.by_agents, paths) if paths else ():
            self.tell_of_change(path)
