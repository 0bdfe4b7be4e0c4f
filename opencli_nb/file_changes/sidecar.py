"""Running file-heavy functions in a second Python process.

Every system call gives up the GIL, and beside a busy cell a thread waits 5 ms to get it back.
Listing 10,000 files would then take minutes.
"""

from __future__ import annotations

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
FEW_FILES = 100  # up to here, staying in this process is quicker than starting another

_idle: list[subprocess.Popen[bytes]] = []


def call(files: int, function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, in a sidecar if it will touch more than a few `files`."""
    if files <= FEW_FILES:
        return function(*arguments)
    try:
        process = _idle.pop()
    except IndexError:
        process = _start()
    assert process.stdin and process.stdout
    try:
        process.stdin.write(pickle.dumps((function, arguments)))
        process.stdin.flush()
        result: T | Exception = pickle.load(process.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):  # someone ended it
        _stop(process)
        return function(*arguments)
    _idle.append(process)
    if isinstance(result, Exception):
        raise result
    return result


def _start() -> subprocess.Popen[bytes]:
    # Modules in the current directory may be a stranger's, or the agent's.
    known = [entry for entry in sys.path if entry not in ("", os.getcwd())]  # noqa: PTH109
    package = __file__.rsplit(os.sep, 3)[0]
    code = f"import sys; sys.path += {[*known, package]!r}; import {__name__} as s; s.serve()"
    return subprocess.Popen(
        [sys.executable, "-I", "-c", code],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=sys.prefix,
        start_new_session=True,  # interrupting the kernel must not reach it
    )


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop())


def serve() -> None:
    """Answer calls until the parent closes the pipe or dies."""
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            result = function(*arguments)
        except Exception as error:
            result = error
        sys.stdout.buffer.write(pickle.dumps(result))
        sys.stdout.buffer.flush()
