"""Whether the process that left a file behind is still running.

Each holds a lock for as long as it lives. Unlike a process id, that stays true after a reboot,
in a container, and where several machines share a home folder.
"""

import os
import threading
from pathlib import Path

from opencli_nb import places
from opencli_nb.files import PRIVATE, make_private_folder, replacing, writing

_names: dict[int, str] = {}  # by process id, as a fork inherits no lock
_locking = threading.Lock()


def own_name() -> str:
    """What others pass to `is_alive` to ask about this process."""
    import fcntl  # Windows has none, and runs no chats

    with _locking:
        name = _names.setdefault(os.getpid(), os.urandom(8).hex())
        path = _folder() / name
        if not path.exists():
            make_private_folder(places.state_home())
            make_private_folder(path.parent)
            with writing(path), replacing(path) as draft:
                fcntl.lockf(os.open(draft, os.O_RDWR | os.O_CREAT, PRIVATE), fcntl.LOCK_EX)
        return name


def is_alive(name: str) -> bool:
    import fcntl

    if name == _names.get(os.getpid()):
        return True  # and closing the file here would let go of the lock
    path = _folder() / name
    try:
        with path.open("rb") as file:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    path.unlink(missing_ok=True)
    return False


def clear_the_dead() -> None:
    for path in _folder().glob("[0-9a-f]*"):
        is_alive(path.name)


def _folder() -> Path:
    return places.state_home() / "processes"
