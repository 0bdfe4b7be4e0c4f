"""Carries the panel's views to a page. `ServerLine` in widgets/lab/line.js is the other end."""

import asyncio
import importlib
import json
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING

from traitlets import Bool
from traitlets.config import Configurable

from opencli_nb.agent import runner
from opencli_nb.lab.sockets import PageSocket

if TYPE_CHECKING:
    from opencli_nb.views.panel.view import PanelView

_VIEW_MODULE = "opencli_nb.views.panel.view"


class OpencliPanel(Configurable):
    opens_at_start = Bool(help="Whether a new browser tab opens on the panel.").tag(config=True)


class PanelSocket(PageSocket):
    """One sidebar or tab. Its view lasts as long as the connection, and its chats outlast that."""

    def initialize(self, root: Path) -> None:
        self._root = root
        self._view: Future[PanelView] | None = None
        self._loop = asyncio.get_running_loop()
        self._outgoing: list[object] = []  # only touched on the runner

    def on_message(self, text: str | bytes) -> None:
        """The first says what to open. The others are served in order, once that is done."""
        if self._view is None:
            self._view = runner.submit(self._begin(json.loads(text)))
        else:
            runner.submit(_pass_on(self._view, json.loads(text)))

    def on_close(self) -> None:
        if self._view:
            runner.submit(_close(self._view))

    def _send(self, message: object) -> None:
        """What is sent in one step goes together, so that the page draws it in one frame."""
        if not self._outgoing:
            asyncio.get_running_loop().call_soon(self._pass_outgoing)
        self._outgoing.append(message)

    def _pass_outgoing(self) -> None:
        self._loop.call_soon_threadsafe(self.write_json, self._outgoing)
        self._outgoing = []

    async def _begin(self, opening: object) -> "PanelView":
        # Neither the server's start nor its loop is to wait for that import.
        module = await asyncio.to_thread(importlib.import_module, _VIEW_MODULE)
        view: PanelView = await module.open_panel(self._root, opening, self._send)
        return view


async def _pass_on(opened: "Future[PanelView]", message: object) -> None:
    view = await asyncio.wrap_future(opened)
    await view.calls.receive(message)


async def _close(opened: "Future[PanelView]") -> None:
    view = await asyncio.wrap_future(opened)
    view.close()
