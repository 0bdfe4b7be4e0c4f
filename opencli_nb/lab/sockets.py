"""The websockets between the extension in a page and Jupyter's server."""

import json
from typing import Any

from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import ws_authenticated
from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from opencli_nb.logs import swallowing
from opencli_nb.wire.peer import LARGEST_FRAME


def add_route(app: ServerApp, route: str, handler: type[web.RequestHandler], **given: Any) -> None:
    whole = url_path_join(app.base_url, "opencli-nb", route)
    app.web_app.add_handlers(".*$", [(whole, handler, given)])  # type: ignore[no-untyped-call]


class PageSocket(WebSocketMixin, WebSocketHandler, JupyterHandler):
    """Only for those who may run code on this server, as whoever directs an agent can."""

    @property
    def max_message_size(self) -> int:
        return LARGEST_FRAME  # a cell that is replaced comes with all its outputs

    @ws_authenticated
    async def get(self, *arguments: Any, **named: Any) -> None:
        allowed = self.authorizer.is_authorized(self, self.current_user, "execute", "kernels")
        if not await ensure_async(allowed):
            raise web.HTTPError(403)
        await super().get(*arguments, **named)

    def open(self, *arguments: str, **named: str) -> None:
        super().open(*arguments, **named)
        self.set_nodelay(True)

    def write_json(self, message: object) -> None:
        with swallowing(WebSocketClosedError):  # `on_close` follows
            self.write_message(json.dumps(message))
