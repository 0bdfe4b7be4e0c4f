"""The files that processes have open: databases, and those written as a `numpy.memmap` is.

Linux sends no event for a write through memory until the file is closed. But such a write changes a
file's time only in a page fault, so it is enough to look at the processes that have had one.
"""

import fcntl
import os
import re
import signal
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_FAULTS = slice(7, 10, 2)  # minor and major, among the fields after a process's name
_LOCK = struct.Struct("hhqqi4x")  # Linux's `struct flock`
_SQLITE = b"SQLite format 3\0"
_BESIDE_A_DATABASE = re.compile(r"(-wal|-shm|-journal|\.wal)$")


class OpenFiles:
    def __init__(self, root: str) -> None:
        """`root` ends in "/"."""
        self._root = root
        # Linux writes a line break in a mapped file's name in octal.
        as_mapped = re.escape(os.fsencode(root).replace(b"\n", b"\\012"))
        self._mapped = re.compile(b" " + as_mapped + b"(.*)")
        self._faults = dict(_faults_by_process())

    def perhaps_written(self) -> set[str]:
        """Since the last call, by their paths from the root."""
        faults = dict(_faults_by_process())
        paths: set[str] = set()
        for process, _ in faults.items() - self._faults.items():
            with suppress(OSError):  # it has ended, or is someone else's
                paths.update(self._mapped_by(process))
                paths.update(_opened_by(process, self._root))
        self._faults = faults
        return paths

    def _mapped_by(self, process: str) -> Iterator[str]:
        for name in self._mapped.findall(Path(process, "maps").read_bytes()):
            yield os.fsdecode(name.replace(b"\\012", b"\n"))


def _opened_by(process: str, root: str) -> Iterator[str]:
    """By their paths from `root`. A mapping may be gone while its file is still open."""
    for descriptor in os.listdir(f"{process}/fd"):  # noqa: PTH208 - pathlib is slow
        with suppress(OSError):
            path = os.readlink(f"{process}/fd/{descriptor}")  # noqa: PTH115
            if path.startswith(root):
                yield path.removeprefix(root)


def of_open_databases(root: Path, paths: list[str]) -> set[str]:
    """Those of `paths` that a connection holds, or that are its log. Call it in a worker."""
    databases = {path: _BESIDE_A_DATABASE.sub("", path) for path in paths}
    held = {name for name in databases.values() if _is_locked(root / name)}
    # Without a write-ahead log, SQLite holds no lock between transactions.
    if unlocked := {name for name in {*databases.values()} - held if _is_sqlite(root / name)}:
        for process, _ in _faults_by_process():
            with suppress(OSError):  # it has ended, or is someone else's
                held |= unlocked.intersection(_opened_by(process, f"{root.resolve()}/"))
    return {path for path in paths if databases[path] in held}


def _is_sqlite(file: Path) -> bool:
    with suppress(OSError):
        if sys.platform == "linux" and file.is_file() and not file.is_symlink():
            with file.open("rb", buffering=0) as opened:
                return opened.read(len(_SQLITE)) == _SQLITE
    return False


def _is_locked(file: Path) -> bool:
    with suppress(OSError):
        if sys.platform == "linux" and file.is_file() and not file.is_symlink():
            with file.open("rb", buffering=0) as opened:
                wish = _LOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
                kind: int = _LOCK.unpack(fcntl.fcntl(opened, fcntl.F_GETLK, wish))[0]
                return kind != fcntl.F_UNLCK
    return False


def have_next_write_noticed(descriptor: int) -> None:
    """Call before reading a file. A page has no further fault until it has gone to the disk."""
    with suppress(OSError):
        if _is_open_for_writing(descriptor):
            os.fsync(descriptor)


def _is_open_for_writing(descriptor: int) -> bool:
    """In any process, or mapped so. Linux then refuses a lease."""
    if sys.platform == "linux":
        # The default signal, for a writer that comes between the next two calls, would end us.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def _faults_by_process() -> Iterator[tuple[str, tuple[bytes, ...]]]:
    """By the process's folder in /proc, for those of this user."""
    user = os.getuid()
    with os.scandir("/proc") as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.name.isdigit() and user in (0, entry.stat().st_uid):
                    with open(f"{entry.path}/stat", "rb", buffering=0) as file:  # noqa: PTH123
                        fields = file.read(4096).rpartition(b")")[2].split()
                    yield entry.path, tuple(fields[_FAULTS])
