"""The extension of Jupyter's server."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jupyter_server.serverapp import ServerApp


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(app: ServerApp) -> None:
    from opencli_nb.lab.files import serve_widgets

    serve_widgets(app)

    def start() -> None:
        from opencli_nb.lab.pages import serve_documents
        from opencli_nb.lab.saves import report_saves

        serve_documents(app)
        report_saves(app.contents_manager)
        threading.Thread(target=_keep_service, args=[app.port], daemon=True).start()

    # Once all extensions are loaded, since some put another contents manager in place.
    if os.name == "posix":  # elsewhere there are no chats to tell
        app.io_loop.add_callback(start)


def _keep_service(port: int) -> None:
    """On a thread, so that the server's start does not wait for these imports."""
    from opencli_nb.agent import runner
    from opencli_nb.service.keeping import keep_for_jupyter

    runner.submit(keep_for_jupyter(f"Jupyter on port {port}"))
