"""An opt-in for users' own `asyncio.run()` in cells. Chats need none of it."""

from __future__ import annotations

import sys
from importlib import import_module


def allow_nested_asyncio() -> None:
    """Let `asyncio.run()` work inside a cell, whose event loop is already running.

    This patches asyncio for the rest of the process.
    """
    ipykernel = sys.modules.get("ipykernel")
    # The original loses queued cells on ipykernel 7, and breaks other threads' loops on 3.14.
    original_works = ipykernel and ipykernel.version_info[0] < 7 and sys.version_info < (3, 12)
    import_module("nest_asyncio" if original_works else "nest_asyncio2").apply()
