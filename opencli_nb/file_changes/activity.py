"""Who is writing where, shared between kernels and Jupyter's server.

A process that is present keeps a small file in `activity/present/`. What it has written goes to
`activity/writes/` before that file is taken away, so a reader that looks in this order misses
neither. Nothing is reported unless a chat is watching.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct, field

from opencli_nb import places
from opencli_nb.conversation.model import Doubt
from opencli_nb.file_changes import liveness
from opencli_nb.files import make_private_folder, write_atomically
from opencli_nb.logs import swallowing

T = TypeVar("T")
_WHOLE_FILES = "[0-9a-f]*"  # a draft's name starts with a dot
_KEPT_SECONDS = 24 * 3600  # for a turn that was cut off, and is looked at later


class Presence(Struct, kw_only=True, omit_defaults=True):
    """A chat that watches a folder, a writer in it, or a Jupyter server that reports its saves."""

    role: Literal["watcher", "writer", "jupyter", "auditor"]  # see `at_work` for the last
    place: str  # absolute and printable; a folder's ends in "/"
    owner: str = ""
    store: str = ""  # where a watcher wants copies
    doubt: Doubt = ""  # what a writer casts on others' changes
    start: float = field(default_factory=time.time)
    end: float | None = None  # of a writer that has left without saying what it wrote
    pid: int = field(default_factory=os.getpid)
    process: str = ""  # for `is_alive`
    id: str = field(default_factory=lambda: os.urandom(8).hex())

    def covers(self, path: str) -> bool:
        return path == self.place or (self.place.endswith("/") and path.startswith(self.place))


class Write(Struct, kw_only=True, omit_defaults=True):
    """A path was found as `before` at `start`, and as `after` at `end`.

    With a `doubt`, it is not known who did that, and only `after` counts.
    """

    path: str  # absolute and printable
    before: str | None = None
    after: str | None = None
    start: float
    end: float
    doubt: Doubt = ""
    owner: str = ""
    contents: dict[str, str] = {}  # the same versions, for a watcher that has not read the file


def announce(presence: Presence) -> Presence:
    with swallowing(OSError):
        presence.process = liveness.own_name()
        _write(_folder("present") / presence.id, presence)
    return presence


def withdraw(presence: Presence | None) -> None:
    if presence:
        with swallowing(OSError):
            (_folder("present") / presence.id).unlink(missing_ok=True)


def leave_unexplained(presence: Presence) -> None:
    """A writer is done, and cannot say what it wrote."""
    presence.end = time.time()
    _write(_folder("present") / presence.id, presence)


def present(except_owner: str | None = None) -> list[Presence]:
    """Those who are there now, and writers that have left unexplained."""
    found = []
    for presence in _read_all(_folder("present"), Presence):
        if presence.end is None and not liveness.is_alive(presence.process):
            if presence.role != "writer":
                withdraw(presence)
                continue
            leave_unexplained(presence)
        if presence.owner != except_owner:
            found.append(presence)
    return found


def watchers(except_owner: str | None = None) -> list[Presence]:
    return [presence for presence in present(except_owner) if presence.role == "watcher"]


def at_work() -> list[Presence]:
    """The watchers that have a turn or a command going, and do not just check an earlier one."""
    everyone = present(None)
    auditors = {presence.owner for presence in everyone if presence.role == "auditor"}
    return [each for each in everyone if each.role == "watcher" and each.owner not in auditors]


def report(writes: list[Write]) -> None:
    if writes:
        _write(_folder("writes") / f"{time.time():.6f}-{os.urandom(4).hex()}", writes)


def writes_since(since: float, except_owner: str) -> list[Write]:
    reports = _read_all(_folder("writes"), list[Write], since)
    found = [write for writes in reports for write in writes]
    return [write for write in found if write.end >= since and write.owner != except_owner]


def clear_old() -> None:
    """Remove what no watcher can still need."""
    liveness.clear_the_dead()
    everyone = present()
    now = time.time()
    oldest = min([now, *(each.start for each in everyone if each.role == "watcher")])
    for presence in everyone:
        if presence.end is not None and presence.end < oldest:
            withdraw(presence)
    for path in _folder("writes").glob(_WHOLE_FILES):
        if _time_in_name(path) < min(oldest, now - _KEPT_SECONDS):
            path.unlink(missing_ok=True)


def _folder(name: str) -> Path:
    return places.cache_home() / "activity" / name


def _write(path: Path, value: object) -> None:
    """If it fails, the others list a change that they might have told apart."""
    with swallowing(OSError):
        make_private_folder(path.parent.parent)
        write_atomically(path, msgspec.json.encode(value))


def _time_in_name(path: Path) -> float:
    return float(path.name.partition("-")[0])


def _read_all(folder: Path, kind: type[T], since: float | None = None) -> Iterator[T]:
    for path in folder.glob(_WHOLE_FILES):
        if since is None or _time_in_name(path) >= since:
            with swallowing(OSError, msgspec.DecodeError):
                yield msgspec.json.decode(path.read_bytes(), type=kind)
