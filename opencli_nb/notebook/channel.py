"""A widget that talks in messages, which unlike traits are small, early and never saved."""

from __future__ import annotations

import logging
import uuid
from typing import Any

import anywidget
import traitlets

from opencli_nb.agent import runner
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.notebook import kernel

REPLIES_KEPT = 200  # for pages that have not said that they got them
_REPLY_LOST = "The kernel took that, but its reply was lost. Look before you try again."

_log = logging.getLogger(__name__)


class MessageWidget(anywidget.AnyWidget):
    """Serves the requests of `Channel` in widgets/shared/channel.js, also while a cell is running.

    A request is served once, however often it arrives: early, the usual way, or sent again by a
    page that lost its connection. A page that missed a reply can ask for it.
    """

    ever_heard = False  # from any page; a console, or a server without anywidget, never speaks
    own_id = traitlets.Unicode().tag(sync=True)  # anywidget keeps `model_id` from the page

    def __init__(self, **traits: Any) -> None:
        own_id = uuid.uuid4().hex
        super().__init__(model_id=own_id, own_id=own_id, **traits)
        # These change only on the runner.
        self._served: dict[str, bool] = {}  # whether each request has been answered
        self._replies: dict[str, Json] = {}
        self.on_msg(lambda _widget, content, _buffers: self._receive(content))
        kernel.deliver_early(self.model_id, self._receive)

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

    def _receive(self, request: Json) -> None:
        runner.submit(self._serve(request))

    async def _serve(self, request: Json) -> None:
        MessageWidget.ever_heard = True
        request_id = request["request"]
        for received in request.get("received", ()):
            self._replies.pop(received, None)
        if "action" not in request:
            self._tell_fate(request_id)
        elif request_id not in self._served:
            self._served[request_id] = False
            reply = self._replies[request_id] = await self._answer(request)
            self._served[request_id] = True
            if len(self._replies) > REPLIES_KEPT:
                del self._replies[next(iter(self._replies))]
            self.send(reply)

    def _tell_fate(self, request_id: str) -> None:
        """Of one that is still being served there is nothing to tell."""
        if request_id in self._replies:
            self.send(self._replies[request_id])
        elif request_id not in self._served:
            self.send({"reply": request_id, "unknown": True})
        elif self._served[request_id]:
            self.send({"reply": request_id, "error": _REPLY_LOST})

    async def _answer(self, request: Json) -> Json:
        reply: Json = {"reply": request["request"]}
        try:
            reply["value"] = await self.handle(request["action"], request["data"])
        except (OpencliError, OSError, ValueError) as error:
            reply["error"] = str(error)
        except Exception as error:
            _log.debug("A widget's request failed", exc_info=True)
            reply["error"] = f"{type(error).__name__}: {error}"
        return reply
