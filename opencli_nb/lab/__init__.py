"""The extension of Jupyter's server."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jupyter_server.serverapp import ServerApp


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(app: ServerApp) -> None:
    def start() -> None:
        from opencli_nb.lab.saves import report_saves

        report_saves(app.contents_manager)

    # Once all extensions are loaded, since some put another contents manager in place.
    if os.name == "posix":  # elsewhere there are no chats to tell
        app.io_loop.add_callback(start)
