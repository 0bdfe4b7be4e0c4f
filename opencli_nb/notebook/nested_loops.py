"""An opt-in for users' own `asyncio.run()` in cells. Chats need none of it."""

from __future__ import annotations

import nest_asyncio2  # the original loses queued cells on ipykernel 7, and breaks on Python 3.14


def allow_nested_asyncio() -> None:
    """Let `asyncio.run()` work inside a cell, whose event loop is already running.

    This patches asyncio for the rest of the process.
    """
    nest_asyncio2.apply()
