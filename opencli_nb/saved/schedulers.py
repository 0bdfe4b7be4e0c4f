"""Whether anything is there to start duties when they fall due."""

import time
from contextlib import suppress
from pathlib import Path

from opencli_nb import places
from opencli_nb.durations import DAY
from opencli_nb.file_changes import liveness
from opencli_nb.files import write_atomically
from opencli_nb.logs import swallowing

NO_SCHEDULER = (
    "Nothing is running duties on time. They run while JupyterLab is open and its background "
    "service has not been stopped, or at all times after `opencli-nb service install`."
)
_PREFIX = "scheduler-"
_CALLED = "called"  # stands in a process's place for `opencli-nb duties run`, as cron calls it
_SECONDS_LATE = 300  # by which a duty shows that those calls have ended


def announce_scheduler(*, is_there: bool) -> None:
    with swallowing(OSError):
        path = _marker(liveness.own_name())
        if is_there:
            write_atomically(path, "{}")
        else:
            path.unlink(missing_ok=True)


def note_call() -> None:
    with swallowing(OSError):
        write_atomically(_marker(_CALLED), "{}")


def will_start(due: float) -> bool:
    """Whether something is going to start a duty that falls due then."""
    for path in places.state_home().glob(f"{_PREFIX}*.json"):
        name = path.stem.removeprefix(_PREFIX)
        with suppress(FileNotFoundError):  # that one has just left
            if name == _CALLED:
                is_recent = time.time() - path.stat().st_mtime < DAY
                if is_recent and time.time() - due < _SECONDS_LATE:
                    return True
            elif liveness.is_alive(name):
                return True
            else:
                path.unlink()
    return False


def _marker(name: str) -> Path:
    return places.state_home() / f"{_PREFIX}{name}.json"
