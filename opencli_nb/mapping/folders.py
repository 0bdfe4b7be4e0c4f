"""How a folder looks, to tell later whether a map's finished rows still hold in it."""

import hashlib
from pathlib import Path

from msgspec import Struct

from opencli_nb.chat.program import this_program
from opencli_nb.file_changes.listings import MOST_FILES, own_folders
from opencli_nb.file_changes.tree import walk
from opencli_nb.file_changes.versions import printable
from opencli_nb.logs import swallowing
from opencli_nb.recording.inputs import Inputs

# Run All often writes a file anew with the same content. Those are the newest, so they are hashed.
MOST_HASHED_FILES = 1000
MOST_HASHED_BYTES = 200_000_000


class FileStamp(Struct, array_like=True, gc=False):
    size: int
    modified: int  # in nanoseconds
    digest: str = ""


Files = dict[str, FileStamp]


def look_at(folder: Path, record: Path | None) -> Files | None:
    """None if there are too many files."""
    files = _list(folder, record)
    if files is None:
        return None
    room = MOST_HASHED_BYTES
    for name in sorted(files, key=lambda name: -files[name].modified)[:MOST_HASHED_FILES]:
        if files[name].size <= room:
            room -= files[name].size
            files[name].digest = _digest(folder / name)
    return files


def changes_since(
    earlier: Files | None, folder: Path, record: Path | None, *, with_added: bool
) -> list[str] | None:
    """The files that differ now; None if that cannot be told."""
    now = _list(folder, record)
    if earlier is None or now is None:
        return None
    changed = [
        name for name in earlier if not _is_same(earlier[name], now.get(name), folder / name)
    ]
    if with_added:
        changed += now.keys() - earlier.keys()
    # The notebook or script that calls `map` is saved all the time.
    versions = {name: str(now.get(name)) for name in changed}
    callers = Inputs(folder, (), this_program().kernel.notebook_path()).drivers(versions)
    return sorted(set(changed).difference(callers))


def _list(folder: Path, record: Path | None) -> Files | None:
    listing = walk(str(folder), own_folders() | {str(record)}, MOST_FILES)
    if listing is None:
        return None
    stamps = listing.stamps.items()
    return {printable(name): FileStamp(size, modified) for name, (_, size, modified, *_) in stamps}


def _is_same(earlier: FileStamp, now: FileStamp | None, path: Path) -> bool:
    if now is None or now.size != earlier.size:
        return False
    if now.modified == earlier.modified:
        return True
    return bool(earlier.digest) and earlier.digest == _digest(path)


def _digest(path: Path) -> str:
    if path.is_symlink():  # it may lead to anything, such as a pipe
        return ""
    with swallowing(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return ""
