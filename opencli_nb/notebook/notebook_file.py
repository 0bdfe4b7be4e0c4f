"""Which notebook this kernel serves."""

from __future__ import annotations

import json
import os
from pathlib import Path

from IPython.core.getipython import get_ipython

from opencli_nb.logs import swallowing

_SECONDS = 2


def notebook_file() -> Path | None:
    """None where nothing tells, as under nbconvert."""
    variables = getattr(get_ipython(), "user_ns", {})
    named = variables.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
    if not named:
        return None
    return _ask_the_server() or (Path(named) if Path(named).is_file() else None)


def _ask_the_server() -> Path | None:
    """The kernel only knows the name it started with, and Untitled.ipynb seldom keeps that."""
    import urllib.request  # slow to import

    from ipykernel.connect import get_connection_file

    with swallowing(OSError, ValueError, LookupError, RuntimeError):
        connection = Path(get_connection_file())
        about = connection.with_name(f"jpserver-{os.environ['JPY_PARENT_PID']}.json")
        server = json.loads(about.read_bytes())
        request = urllib.request.Request(
            f"{server['url']}api/sessions", headers={"Authorization": f"token {server['token']}"}
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=_SECONDS) as response:
            for session in reversed(json.load(response)):
                path = Path(server["root_dir"], session["path"])
                if connection.stem.endswith(session["kernel"]["id"]) and path.is_file():
                    return path
    return None
