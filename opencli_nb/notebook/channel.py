"""A widget that talks in messages, which unlike traits are small, early and never saved."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Awaitable, Callable
from types import UnionType
from typing import Any

import anywidget
import traitlets

from opencli_nb.agent import runner
from opencli_nb.notebook import kernel
from opencli_nb.views.calls import CallServer

page_has_spoken = threading.Event()  # a console, or a server without anywidget, never speaks


class MessageWidget(anywidget.AnyWidget):
    """Carries a view's commands and events, also while a cell is running."""

    _own_id = traitlets.Unicode().tag(sync=True)  # anywidget keeps `model_id` from the page

    def __init__(
        self, commands: type | UnionType, handle: Callable[[Any], Awaitable[object]], **traits: Any
    ) -> None:
        """`handle` answers each of the `commands`, on the runner. The page shows its errors."""
        own_id = uuid.uuid4().hex
        self._calls = CallServer(commands, handle, self.send)
        super().__init__(model_id=own_id, _own_id=own_id, **traits)
        self.on_msg(lambda _widget, content, _buffers: self._receive(content))
        kernel.deliver_early(self.model_id, self._receive)

    def close(self) -> None:
        if self.comm is not None:
            kernel.stop_delivering(self.model_id)
        super().close()

    def _receive(self, content: object) -> None:
        page_has_spoken.set()
        runner.submit(self._calls.receive(content))
