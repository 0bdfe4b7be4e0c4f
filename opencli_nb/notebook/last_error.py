"""The error that `@traceback` means: the user's last, not that of a prompt which asked about it."""

from __future__ import annotations

import asyncio
import sys
import traceback
from typing import TYPE_CHECKING

from opencli_nb.errors import OpencliError

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_ENDINGS = (OpencliError, KeyboardInterrupt, asyncio.CancelledError, TimeoutError)
# The functions of this package through which a prompt is sent or waited for.
_PROMPTING = frozenset({"claude", "ask", "send", "wait", "_wait_async", "check"})

_remembered: BaseException | None = None


def remember_errors(shell: InteractiveShell) -> None:
    """Look now and before each cell, as Python keeps only the very last error."""
    last_error()
    shell.events.register("pre_run_cell", lambda _cell: last_error())


def last_error() -> BaseException | None:
    global _remembered
    newest = getattr(sys, "last_value", None)
    if newest is None or not _ended_a_prompt(newest):
        _remembered = newest
    return _remembered


def _ended_a_prompt(error: BaseException) -> bool:
    return isinstance(error, _ENDINGS) and any(
        frame.f_code.co_name in _PROMPTING
        and frame.f_globals.get("__name__", "").startswith("opencli_nb.")
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )
