"""Errors meant for people: each message names the cause and the way out."""

import errno
import sys
from typing import Any

_FULL = (errno.ENOSPC, errno.EDQUOT)


class OpencliError(Exception):
    """The base of this package's own errors."""


class WriteError(OpencliError, OSError):
    """A file of ours could not be written. What it held before is still there."""

    def __str__(self) -> str:
        way_out = "Free some space" if self.errno in _FULL else "Make that place writable"
        return f"Cannot write {self.filename}: {self.strerror}. {way_out} and try again."


class AgentError(OpencliError):
    """A turn did not do what was asked. `turn` holds the prompt and whatever was done."""

    def __init__(self, message: str, turn: Any = None) -> None:
        super().__init__(message)
        self.turn = turn


class ReplayError(AgentError):
    """A recording is unusable, or does not match where only replay is allowed."""


class RevertError(OpencliError):
    """A revert would have lost work or been incomplete, so nothing was changed.

    `restorable` lists the files that it could have put back.
    """

    def __init__(self, message: str, restorable: list[str] | None = None) -> None:
        super().__init__(message)
        self.restorable = restorable or []


class ApplyError(OpencliError):
    """An attempt's changes could not all be brought into the folder, so none was.

    `conflicts` lists the files that were changed on both sides and could not be merged.
    """

    def __init__(self, message: str, conflicts: list[str] | None = None) -> None:
        super().__init__(message)
        self.conflicts = conflicts or []


class ChatWarning(UserWarning):
    """What a chat's widget would say about saving, recording or replaying it."""


def frames_to_caller(within: str) -> int:
    """The `stacklevel` of the first line outside the modules whose names start with `within`."""
    frame = sys._getframe(1)  # noqa: SLF001 - documented, and `inspect` is slow to import
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(within):
        frame = frame.f_back
        level += 1
    return level
