"""The extension of Jupyter's server."""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jupyter_server.serverapp import ServerApp

_SECONDS_FOR_THE_FIRST_PAGE = 5  # the service's start would slow its loading


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(app: ServerApp) -> None:
    from opencli_nb.lab.files import serve_widgets

    serve_widgets(app)
    # Once all extensions are loaded, since some put another contents manager in place.
    if os.name == "posix":  # elsewhere there are no chats
        app.io_loop.add_callback(_start, app)


def _start(app: ServerApp) -> None:
    from opencli_nb.lab.pages import Page, Pages
    from opencli_nb.lab.panel import OpencliPanel, PanelSocket
    from opencli_nb.lab.saves import report_saves
    from opencli_nb.lab.sockets import add_route

    if root := getattr(app.contents_manager, "root_dir", None):  # else it keeps no files here
        add_route(app, "documents", Page, pages=Pages(app, Path(root)))
        add_route(app, "panel", PanelSocket, root=Path(root))
        # The page loads the extension only if it finds this.
        for_page = app.web_app.settings.setdefault("page_config_data", {})
        for_page["opencliPanel"] = "open" if OpencliPanel(parent=app).opens_at_start else "closed"
    report_saves(app.contents_manager)
    keeping = threading.Thread(target=_keep_service, args=[app.port], daemon=True)
    app.io_loop.call_later(_SECONDS_FOR_THE_FIRST_PAGE, keeping.start)


def _keep_service(port: int) -> None:
    """On a thread, so that the server does not wait for these imports."""
    from opencli_nb.agent import runner
    from opencli_nb.service.keeping import keep_for_jupyter

    runner.submit(keep_for_jupyter(f"Jupyter on port {port}"))
