"""Reading each file once, and writing it to every copy and to the pack. It runs in workers."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from opencli_nb.file_changes import versions
from opencli_nb.file_changes.packs import Pack, Places
from opencli_nb.file_changes.versions import MODE, MODIFIED, Files, Stamp

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Copied(NamedTuple):
    files: Files
    places: Places
    stamps: list[dict[str, Stamp]]  # for each copy
    unreadable: list[str]


def copy_files(
    top: str, files: dict[str, Stamp], copies: list[str], pack: Path, part: int
) -> Copied:
    """The folders are there already."""
    copied = Copied({}, {}, [{} for _ in copies], [])
    with Pack(pack).part(part).open("wb") as packed:
        offset = 0
        for path, stamp in files.items():
            try:
                content = _read(f"{top}/{path}", stamp)
            except FileNotFoundError:
                continue
            except PermissionError:
                copied.unreadable.append(path)
                continue
            name = versions.content_id(content)
            copied.files[path] = versions.make_version(name, stamp)
            if name not in copied.places:
                copied.places[name] = part, offset, len(content)
                offset += packed.write(content)
            for copy, stamps in zip(copies, copied.stamps, strict=True):
                stamps[path] = _write(f"{copy}/{path}", content, stamp)
    return copied


def make_folders(paths: list[str]) -> None:
    for path in paths:
        os.makedirs(path, exist_ok=True)  # noqa: PTH103 (pathlib is slow)


def set_modes(modes: dict[str, int]) -> None:
    """From the inside out, as a folder's mode may close it."""
    for path in sorted(modes, reverse=True):
        os.chmod(path, modes[path])  # noqa: PTH101


def _read(path: str, stamp: Stamp) -> bytes:
    if stat.S_ISLNK(stamp[MODE]):
        return os.fsencode(os.readlink(path))  # noqa: PTH115 (pathlib is slow, here and below)
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.readall()


def _write(path: str, content: bytes, stamp: Stamp) -> Stamp:
    """With the original's time, by which git and `make` tell what has changed."""
    times = stamp[MODIFIED], stamp[MODIFIED]
    if stat.S_ISLNK(stamp[MODE]):
        os.symlink(content, path)  # noqa: PTH211
        os.utime(path, ns=times, follow_symlinks=False)
        return versions.stamp_of(os.lstat(path))
    descriptor = os.open(path, _NEW_FILE, stat.S_IMODE(stamp[MODE]))
    try:
        written = 0
        while written < len(content):
            written += os.write(descriptor, content[written:])
        os.utime(descriptor, ns=times)
        status = os.fstat(descriptor)
        if status.st_mode != stamp[MODE]:  # the umask took some away
            os.fchmod(descriptor, stat.S_IMODE(stamp[MODE]))
            status = os.fstat(descriptor)
        return versions.stamp_of(status)
    finally:
        os.close(descriptor)
