"""One state of one file, as the text `content:mode`.

The content is git's id for the bytes, or for a link's target. For a file that was not read it is
`~` and the file's size, time and inode.
"""

from __future__ import annotations

import hashlib
import os
import stat
from pathlib import Path

from opencli_nb.workspace.walk import INODE, MODE, MODIFIED, SIZE, Stamp


def blob_header(size: int) -> bytes:
    return b"blob %d\0" % size


def content_id(content: bytes) -> str:
    digest = hashlib.sha1(blob_header(len(content)), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def file_id(path: Path) -> str:
    """The id of a file of any size, following links."""
    with path.open("rb") as file:
        digest = hashlib.sha1(blob_header(os.fstat(file.fileno()).st_size), usedforsecurity=False)
        return hashlib.file_digest(file, lambda: digest).hexdigest()


def read_content(path: Path, mode: int) -> bytes:
    return os.fsencode(os.readlink(path)) if stat.S_ISLNK(mode) else path.read_bytes()  # noqa: PTH115


def unread_id(stamp: Stamp) -> str:
    return f"~{stamp[SIZE]}-{stamp[MODIFIED]}-{stamp[INODE]}"


def unread_size(version: str) -> int:
    """The size of a file that was not read; 0 for one that was."""
    return 0 if was_read(version) else int(version[1:].partition("-")[0])


def make_version(content: str, stamp: Stamp) -> str:
    return f"{content}:{stamp[MODE]:o}"


def content_of(version: str) -> str:
    return version.partition(":")[0]


def mode_of(version: str) -> int:
    return int(version.partition(":")[2], 8)


def is_link(version: str) -> bool:
    return stat.S_ISLNK(mode_of(version))


def was_read(version: str) -> bool:
    return not version.startswith("~")
