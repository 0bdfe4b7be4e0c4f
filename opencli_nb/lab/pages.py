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
from opencli_nb.cells.labs import Lab
from opencli_nb.cells.protocol import OpenDocument
from opencli_nb.errors import OpencliError
from opencli_nb.lab.disk_changes import DiskChanges
from opencli_nb.lab.kernels import ServerKernels
from opencli_nb.lab.sockets import PageSocket
from opencli_nb.logs import swallowing
from opencli_nb.wire.messages import Message, decoded
from opencli_nb.wire.sockets import Listener

_MS_BETWEEN_LOOKS = 400
_PAGE_HAS_GONE = (
    "The page that had the notebook open was closed or reloaded meanwhile. Read the notebook again "
    "to see how far this got."
)


class _PageHasGone(OpencliError): ...


class Page(PageSocket):
    """One browser tab."""

    def initialize(self, pages: "Pages") -> None:
        self.documents: dict[Path, OpenDocument] = {}
        self.focused_at = 0.0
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
                    self.documents = {self._pages.file(each.path): each for each in documents}
                    self.focused_at = time.monotonic() if has_focus else self.focused_at
                    self._pages.announce()
                case protocol.DocumentReply(number, value, error) if number in self._asked:
                    answer = self._asked.pop(number)
                    if error:
                        answer.set_exception(OpencliError(error))
                    else:
                        answer.set_result(value)

    def on_close(self) -> None:
        self._pages.all.discard(self)
        self._pages.announce()
        while self._asked:
            self._asked.popitem()[1].set_exception(_PageHasGone(_PAGE_HAS_GONE))

    async def ask(self, command: protocol.ForPage) -> object:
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


class Pages:
    """It lives on the server's loop."""

    def __init__(self, app: ServerApp, root: Path) -> None:
        self.all: set[Page] = set()
        self._kernels = ServerKernels(app, self.file)
        self._root = root
        self._loop = asyncio.get_running_loop()
        self._lab: Lab | None = None
        self._disk = DiskChanges()
        with swallowing(OSError, OpencliError):  # chats then work on the files
            lab = Lab(socket=os.urandom(8).hex())
            runner.call(Listener, sockets_home() / lab.socket, self._welcome)
            lab.announce()
            self._lab = lab
        PeriodicCallback(self._tell_of_changes, _MS_BETWEEN_LOOKS).start()

    def file(self, path: str) -> Path:
        return Path(os.path.realpath(self._root / path.strip("/")))

    def announce(self) -> None:
        opened = [(path, each) for page in self.all for path, each in page.documents.items()]
        unsaved = sorted({str(path) for path, each in opened if each.is_dirty})
        notebooks = sorted({str(path) for path, each in opened if each.is_notebook})
        renamed = {
            str(self.file(former)): str(path)
            for page in self.all
            for path, each in page.documents.items()
            for former in each.former_paths
        }
        if not self._lab:
            return
        lab = replace(self._lab, notebooks=notebooks, renamed=self._lab.renamed | renamed)
        lab.unsaved = unsaved
        if lab != self._lab:
            self._lab = lab
            with swallowing(OSError):
                lab.announce()

    def _welcome(self, peer: Any) -> None:
        async def handle(command: protocol.ForServer) -> object:
            answer = asyncio.run_coroutine_threadsafe(self._handle(command), self._loop)
            return await asyncio.wrap_future(answer)

        peer.serve(protocol.ForServer, handle)

    async def _handle(self, command: protocol.ForServer) -> object:
        if not isinstance(command, protocol.ForPage):
            return await self._kernels.handle(command)
        path = Path(command.path)
        page = self._page_with(path)
        if not page:
            return None
        try:
            return await page.ask(replace(command, path=page.documents[path].path))
        except _PageHasGone:
            if isinstance(command, protocol.ReadCells):
                return await self._handle(command)
            if isinstance(command, protocol.RunCell | protocol.RestartKernel):
                return protocol.Ran("left")
            raise

    def _page_with(self, path: Path) -> Page | None:
        """Of several, the one with unsaved work. The others reload once that has been saved."""
        pages = [page for page in self.all if path in page.documents]
        return max(pages, key=lambda p: (p.documents[path].is_dirty, p.focused_at), default=None)

    async def _tell_of_changes(self) -> None:
        paths = {path for page in self.all for path in page.documents}
        for path in await asyncio.to_thread(self._disk.by_agents, paths) if paths else ():
            for page in self.all:
                if path in page.documents:
                    page.tell(protocol.ChangedOnDisk(page.documents[path].path))
