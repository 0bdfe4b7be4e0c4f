"""A widget that talks in messages, which unlike traits are small, early and never saved."""

from __future__ import annotations

import logging
import threading
from typing import Any

import anywidget

from opencli_nb.agent import runner
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.notebook import kernel

_log = logging.getLogger(__name__)


class MessageWidget(anywidget.AnyWidget):
    """Serves the requests of `Channel` in widgets/channel.js, also while a cell is running."""

    ever_heard = False  # from any page; a console, or a server without anywidget, never speaks

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self._seen_once: set[str] = set()
        self._seeing = threading.Lock()
        self.on_msg(lambda _widget, content, _buffers: self._receive(content))
        kernel.deliver_early(self.model_id, self._receive_early)

    async def handle(self, action: str, data: Json) -> object:
        """Answer one request, on the runner. The page shows the message of any error."""
        raise NotImplementedError

    def push(self, message: Json) -> None:
        """Send a message to every view, from any thread."""
        self.send({"push": message})

    def close(self) -> None:
        if self.comm is not None:
            kernel.stop_delivering(self.model_id)
        super().close()

    def _receive_early(self, request: Json) -> None:
        with self._seeing:
            self._seen_once.add(request["request"])
        runner.submit(self._answer(request))

    def _receive(self, request: Json) -> None:
        with self._seeing:
            if request["request"] in self._seen_once:
                self._seen_once.remove(request["request"])
                return
        runner.submit(self._answer(request))

    async def _answer(self, request: Json) -> None:
        MessageWidget.ever_heard = True
        reply: Json = {"reply": request["request"]}
        try:
            reply["value"] = await self.handle(request["action"], request["data"])
        except (OpencliError, OSError, ValueError) as error:
            reply["error"] = str(error)
        except Exception as error:
            _log.debug("A widget's request failed", exc_info=True)
            reply["error"] = f"{type(error).__name__}: {error}"
        self.send(reply)
