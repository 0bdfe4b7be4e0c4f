"""One state of one path, as the text `content:mode`.

| Content | Of |
|---|---|
| git's id for the bytes | a file, or a link's target |
| `~size-time-inode` | a file that was not read |
| `folder` | a folder, whatever is in it |
| `git.lineage.state` | a repository's history |
| `~0`, `~0-time-inode` | what snapshots leave out, and notice only if it goes or moves; mode 0 |

Paths are printable, and that of a folder ends in "/".

Files are read in a worker. Closing a file drops every lock that the process has on it, and a
kernel's SQLite or DuckDB connection that has lost its locks goes on to lose data.
"""

import hashlib
import operator
import os
import re
import stat
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import compress
from pathlib import Path

from opencli_nb import workers
from opencli_nb.file_changes.open_files import have_next_write_noticed

Stamp = tuple[int, int, int, int, int]
MODE, SIZE, MODIFIED, CHANGED, INODE = range(5)
stamp_of: Callable[[os.stat_result], Stamp] = operator.attrgetter(
    "st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino"
)

Files = dict[str, str]  # versions by path
UNKEPT = "~0:0"
_CHUNK = 2**20
_ID_LENGTH = 40
_CAN_BE_LISTED = stat.S_IRUSR | stat.S_IXUSR
_ESCAPED_BYTE = re.compile(r"\\udc(5c|[89a-f][0-9a-f])")


def printable(path: str) -> str:
    """A file name that JSON can hold. Names on disk need not be UTF-8."""
    if path.isascii() and "\\" not in path:
        return path
    return path.replace("\\udc", "\\udc5cudc").encode(errors="backslashreplace").decode()


def on_disk(path: str) -> str:
    """The name that `printable` was given."""
    return _ESCAPED_BYTE.sub(lambda found: os.fsdecode(bytes.fromhex(found[1])), path)


def folders_above(path: str) -> list[str]:
    """From the outermost in: "a/" and "a/b/" for "a/b/c"."""
    return [path[: at + 1] for at, character in enumerate(path[:-1]) if character == "/"]


def stamp_at(path: Path | bytes) -> Stamp | None:
    """None if nothing can be seen there. A link is not followed."""
    try:
        return stamp_of(os.lstat(path))
    except (OSError, ValueError):  # ValueError: no path at all
        return None


def is_out_of_reach(path: Path) -> bool:
    """Whether the permissions of a folder above it hide it."""
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def blob_header(size: int) -> bytes:
    return b"blob %d\0" % size


def content_id(content: bytes) -> str:
    digest = hashlib.sha1(blob_header(len(content)), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def file_id(path: Path, size: int | None = None) -> str:
    """The id of a file of any size, following links. No more than `size` bytes are read."""
    return workers.call_elsewhere(_file_id, path.absolute(), size)


def _file_id(path: Path, size: int | None) -> str:
    if size is None:
        size = path.stat().st_size
    digest = hashlib.sha1(blob_header(size), usedforsecurity=False)
    for chunk in chunks_of(path, size):
        digest.update(chunk)
    return digest.hexdigest()


def remembered_file_id(path: Path, stamp: Stamp) -> str:
    if stamp[SIZE] < _CHUNK:  # a small file may change twice within a tick of the clock
        return file_id(path, stamp[SIZE])
    return _large_file_id(path, stamp)


@lru_cache(maxsize=4096)
def _large_file_id(path: Path, stamp: Stamp) -> str:
    return file_id(path, stamp[SIZE])


def chunks_of(path: Path, size: int) -> Iterator[bytes]:
    """No more than `size` bytes, and no waiting, whatever has taken the file's place by now."""
    if not size:
        return
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        while chunk := os.read(descriptor, min(size, _CHUNK)):
            size -= len(chunk)
            yield chunk
    finally:
        os.close(descriptor)


def read_content(path: Path, mode: int) -> bytes:
    if stat.S_ISLNK(mode):
        return os.fsencode(os.readlink(path))  # noqa: PTH115
    return workers.call_elsewhere(_read_file, path.absolute())


def _read_file(path: Path) -> bytes:
    with path.open("rb", buffering=0) as file:
        have_next_write_noticed(file.fileno())
        return file.readall()


def is_file_or_link(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)


def make_version(content: str, stamp: Stamp) -> str:
    return f"{content}:{stamp[MODE]:o}"


def unread_version(stamp: Stamp) -> str:
    return make_version(f"~{stamp[SIZE]}-{stamp[MODIFIED]}-{stamp[INODE]}", stamp)


def unkept_version(status: os.stat_result) -> str:
    """Of a folder that is left out. It stays the same when the folder is moved."""
    return f"~0-{status.st_mtime_ns}-{status.st_ino}:0"


def folder_version(mode: int) -> str:
    return f"folder:{mode:o}"


def repository_version(lineage: str, state: str) -> str:
    return f"git.{lineage}.{state}:{stat.S_IFDIR:o}"


def content_of(version: str) -> str:
    return version.partition(":")[0]


def holding(files: Files, contents: Collection[str]) -> Files:
    """Those that were read and have one of these contents. It is quick on many files."""
    beginnings = map(operator.itemgetter(slice(_ID_LENGTH)), files.values())
    return {path: files[path] for path in compress(files, map(contents.__contains__, beginnings))}


def mode_of(version: str) -> int:
    return int(version.partition(":")[2], 8)


def unread_size(version: str) -> int:
    """The size of a file that was not read; 0 for anything else."""
    return 0 if was_read(version) else int(content_of(version)[1:].partition("-")[0])


def lineage_of(version: str | None) -> str | None:
    """What stays the same through a repository's commits; None for anything else."""
    return version.split(".")[1] if version and version.startswith("git.") else None


def is_link(version: str) -> bool:
    return stat.S_ISLNK(mode_of(version))


def is_folder(version: str | None) -> bool:
    return version is not None and version.startswith("folder:")


def is_unkept(version: str | None) -> bool:
    return version is not None and version.endswith(":0")


def is_closed(version: str) -> bool:
    """Whether a folder's permissions keep its owner from seeing what is in it."""
    return is_folder(version) and mode_of(version) & _CAN_BE_LISTED != _CAN_BE_LISTED


def is_empty(version: str) -> bool:
    return content_of(version) == content_id(b"")


def was_read(version: str) -> bool:
    return not version.startswith("~")


def same_content(one: str | None, other: str | None) -> bool:
    """Whether two versions hold the same, whatever their permissions."""
    if one is None or other is None:
        return one == other
    if not was_read(one) and not was_read(other):
        # The inode changes when a file is set aside on another disk and brought back.
        return one.rpartition("-")[0] == other.rpartition("-")[0]
    return content_of(one) == content_of(other) and is_link(one) == is_link(other)
