"""The guard that stands between Python and `claude`, and the one place that is tied to a system.

It runs as a script: `platform.py PARENT_PID SCRATCH_FOLDER claude ...`. A kernel interrupt signals
a whole process group, so the guard leaves that group. `claude` works on when its parent is killed,
and its commands outlive it, so the guard ends them all when either one goes.
"""

import os
import signal
import sys
import threading
import time

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 1.5  # for `claude` to write its totals


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _kill_descendants() -> None:
    while _has_children():
        import contextlib

        import psutil

        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)


def _guard(parent: int, scratch: str, command: list[str]) -> int:
    os.setsid()
    _adopt_orphans()
    ending = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ending.set())
    claude = os.posix_spawn(command[0], command, os.environ, setsigdef=[signal.SIGPIPE])

    def end_when_due() -> None:
        while os.getppid() == parent and not ending.wait(0.25):
            pass
        os.kill(claude, signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        os.kill(claude, signal.SIGKILL)

    threading.Thread(target=end_when_due, daemon=True).start()
    while (ended := os.wait())[0] != claude:
        pass
    _kill_descendants()
    if os.getppid() != parent:
        import shutil

        shutil.rmtree(scratch, ignore_errors=True)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(_guard(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
