"""Telling which processes stand behind a guard (`platform.py`), and so are some agent's."""

from contextlib import suppress

import psutil

_GUARD = "/opencli_nb/agent/platform.py"  # of any installation
_WORDS_BEFORE_CLAUDE = 8


def is_an_agents(pid: int) -> bool:
    """Whether an agent started the process, other than one that started this process too."""
    try:
        above = psutil.Process(pid).parents()
    except (psutil.Error, ValueError):  # it cannot be seen, so it cannot be vouched for
        return True
    guards = {process for process in above if _guarded_for(process)}
    return bool(guards and guards.difference(psutil.Process().parents()))


def is_orphaned(pid: int) -> bool:
    """Whether this `claude` has lost the program that ran it, so that its guard is ending it."""
    with suppress(psutil.Error):  # it has ended
        guard = psutil.Process(pid).parent()
        program = _guarded_for(guard) if guard else None
        if guard and program:
            # A killed program's sockets and locks go a moment before its children are adopted.
            return program != guard.ppid() or _is_ending(program)
    return False


def _is_ending(pid: int) -> bool:
    """Its command line goes first, with its memory."""
    try:
        return not psutil.Process(pid).cmdline()
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _guarded_for(process: psutil.Process) -> int | None:
    """If it is a guard, the id of the process that started it."""
    with suppress(psutil.Error):  # it has ended, or is another user's
        words = process.cmdline()[:_WORDS_BEFORE_CLAUDE]
        if any(word.endswith(_GUARD) for word in words):
            return next((int(word) for word in words if word.isdecimal()), None)
    return None
