"""Run, watch, analyse and share Claude Code agents from Jupyter.

Public names load on first use, so importing the package costs next to nothing.
"""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__version__ = "0.1.0"

_PUBLIC = {
    "chat.chat": ["Chat"],
    "chat.turn": ["Turn"],
    "conversation.requests": ["Allow", "Deny", "Request"],
    "errors": ["AgentError", "OpencliError", "ReplayError", "RevertError"],
    "jobs.brief": ["brief", "schedule_brief"],
    "jobs.duties": ["Duty", "duties", "duty_runs", "load_duty"],
    "jobs.duty_notebook": ["this_duty"],
    "jobs.export": ["export"],
    "jobs.map": ["map"],
    "jobs.run": ["Run"],
    "jobs.tidy": ["tidy", "undo_tidy"],
    "notebook.dashboard": ["Dashboard"],
    "notebook.nested_loops": ["allow_nested_asyncio"],
    "workspace.catalog": [
        "Catalog",
        "archive",
        "changes",
        "messages",
        "problems",
        "search",
        "sessions",
        "todos",
        "tool_calls",
        "usage",
    ],
    "workspace.departments": ["Department", "departments"],
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    if "ipykernel" in sys.modules and f"{__name__}.chat.host" in sys.modules:
        import_module(f"{__name__}.notebook.host").install()
    return value


def __dir__() -> list[str]:
    return sorted(_MODULE_OF)


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Register `%%claude` and `%claude`; called by `%load_ext opencli_nb`."""
    import_module(f"{__name__}.notebook.magics").register(shell)
