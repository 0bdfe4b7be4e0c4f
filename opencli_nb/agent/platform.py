"""The guard that stands between Python and `claude`, and the one place that is tied to a system.

It runs as a script: `platform.py PACKAGES PARENT_PID SCRATCH LITTER_LIST WITHHELD claude ...`.
PACKAGES holds psutil. WITHHELD names the variables that `claude` must not get, joined by `=`.

A kernel interrupt signals a whole process group, so the guard leaves that group. `claude` works on
when its parent is killed, and its commands outlive it, so the guard ends them all when either goes.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress

TYPE_CHECKING = False  # importing `typing` would slow each start
if TYPE_CHECKING:
    import psutil

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 1.5  # for `claude` to write its totals
_TICKS_BETWEEN_LOOKS = 8


def _adopt_orphans() -> bool:
    """Whether a command whose parent ends becomes our child. Only Linux offers that."""
    if sys.platform != "linux":
        return False
    import ctypes

    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def _descendants() -> "set[psutil.Process]":
    import psutil

    return set(psutil.Process().children(recursive=True))


def _kill(processes: "set[psutil.Process]") -> None:
    for process in processes:
        import psutil

        with suppress(psutil.Error):
            process.kill()


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _clear_litter(litter_list: str) -> None:
    """The parent may have been killed, or be on its way out."""
    import runpy
    from pathlib import Path

    litter = runpy.run_path(str(Path(__file__).with_name("litter.py")))
    litter["Litter"](Path.cwd(), Path(litter_list)).clear()


def _guard(parent: int, scratch: str, litter_list: str, command: list[str]) -> int:
    os.setsid()
    adopts = _adopt_orphans()
    known: set[psutil.Process] = set()  # where orphans are not adopted, those seen in time
    ending = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ending.set())
    claude = os.posix_spawn(command[0], command, os.environ, setsigdef=[signal.SIGPIPE])

    def look_around() -> None:
        nonlocal known
        if not adopts:
            known = {process for process in known if process.is_running()} | _descendants()

    def end_when_due() -> None:
        ticks = 0
        while os.getppid() == parent and not ending.wait(0.25):
            if (ticks := ticks + 1) % _TICKS_BETWEEN_LOOKS == 0:
                look_around()
        look_around()
        os.kill(claude, signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        os.kill(claude, signal.SIGKILL)

    threading.Thread(target=end_when_due, daemon=True).start()
    while (ended := os.wait())[0] != claude:
        pass
    _kill(known)
    while _has_children():
        _kill(_descendants())
        time.sleep(0.01)
    if os.getppid() != parent:
        import shutil

        shutil.rmtree(scratch, ignore_errors=True)
    if os.path.lexists(litter_list):
        with suppress(FileNotFoundError):  # the folder is gone
            _clear_litter(litter_list)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    if os.name != "posix":
        sys.exit("chats need Linux or macOS; on Windows, run Jupyter in WSL 2")
    packages, parent, scratch, litter_list, withheld, *command = sys.argv[1:]
    sys.path.append(packages)
    for name in withheld.split("="):
        os.environ.pop(name, None)
    os._exit(_guard(int(parent), scratch, litter_list, command))
