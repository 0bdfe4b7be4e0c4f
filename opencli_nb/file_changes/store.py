"""Copies of a folder's files: a git object database of our own, bounded in size."""

import hashlib
import os
import shutil
import time
import zlib
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from opencli_nb import places
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.packs import Pack
from opencli_nb.file_changes.versions import blob_header, content_id, content_of, was_read
from opencli_nb.files import write_atomically
from opencli_nb.logs import swallowing
from opencli_nb.stored import Versioned, read_stored, write_stored

VERSION = 1
MB = 1024 * 1024
LARGEST_COPY = 50 * MB
FOLDER_LIMIT = 2048 * MB
TOTAL_LIMIT = 8192 * MB
DAYS_SET_ASIDE = 30
_CREDIT = 64 * 1024  # counted ahead, so that small files do not each rewrite the count
_OBJECTS = "objects/??/[0-9a-f]*"  # and no draft of one
_BLOCK = 4096  # the least that a file takes on disk


class _StoreHeader(Versioned):
    size: int = 0
    id: str = "unnamed"  # tells a store from one that was made in its place


def folder_key(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:24]


def store_path(folder: Path) -> Path:
    return places.state_home() / "snapshots" / folder_key(folder)


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.added = 0  # bytes that this object wrote
        self._credit = 0

    def open(self) -> str:
        """Make the store if need be, and mark it as in use. Returns its id."""
        if header := _header(self.path):
            os.utime(self.path)
            return header.id
        header = _StoreHeader(VERSION, id=os.urandom(8).hex())
        write_stored(self.path / "store.json", header)
        (self.path / "objects").mkdir(exist_ok=True)
        return header.id

    def borrow(self, pack: Path) -> None:
        """Count the content of a pack as being here, for as long as that lasts."""
        write_atomically(self.path / "borrowed", os.fsencode(pack))
        self._borrowed = Pack(pack)

    @cached_property
    def _borrowed(self) -> Pack | None:
        pointer = self.path / "borrowed"
        return Pack(Path(os.fsdecode(pointer.read_bytes()))) if pointer.exists() else None

    def put(self, content: bytes) -> str:
        name = content_id(content)
        if not self.touch(name):
            # Compressing would make a first snapshot several times slower.
            packer = zlib.compressobj(0)
            packed = packer.compress(blob_header(len(content))) + packer.compress(content)
            packed += packer.flush()
            write_atomically(self._object(name), packed)
            self.added += max(len(packed), _BLOCK)
        return name

    def copy_from(self, other: "Store", versions: Iterable[str | None]) -> None:
        """Those of them that it has."""
        added_before = self.added
        for content in map(other.get, versions):
            if content is not None:
                self.put(content)
        self.account(self.added - added_before, None)

    def take_over(self, other: "Store", versions: Iterable[str | None]) -> None:
        """Copy these from the store that the folder had under another name."""
        self.open()
        self.copy_from(other, versions)
        with swallowing(OSError):  # it has set nothing aside, or another chat has linked that
            ends = other.set_aside(""), self.set_aside("")
            shutil.copytree(*ends, copy_function=os.link, dirs_exist_ok=True)

    def get(self, name: str | None) -> bytes | None:
        """The content of that id or version, if it is here and intact."""
        if not name or not was_read(name):
            return None
        if self._borrowed and self._borrowed.has(name):
            return self._borrowed.get(name)
        with swallowing(OSError, zlib.error):
            return zlib.decompress(self._object(name).read_bytes()).partition(b"\0")[2]
        return None

    def touch(self, name: str) -> bool:
        """Make some content the last to be dropped. False if it is not here."""
        try:
            os.utime(self._object(name))
        except OSError:
            return bool(self._borrowed and self._borrowed.has(name))
        return True

    def set_aside(self, name: str) -> Path:
        """The place of what is kept whole: a repository's mirror, or a file too large to copy."""
        return self.path / "aside" / name

    def account(self, added: int, current: Iterable[str] | None) -> None:
        """Count new bytes, and make room. Content that is `current` in the folder goes last.

        A caller that does not know what is current leaves making room to the next one.
        """
        self._credit -= added
        header = _header(self.path) if self._credit < 0 else None
        if header is None:
            return
        header.size += _CREDIT - self._credit
        self._credit = _CREDIT
        if header.size > FOLDER_LIMIT and current is not None:
            header.size = self._drop_oldest(set(current))
        write_stored(self.path / "store.json", header)
        if added > MB:
            self._drop_other_stores(header.size)

    def keep_only(self, needed: Collection[str], used_since: float) -> None:
        """Drop all that is neither `needed`, by its name, nor used since that time."""
        size = 0
        for path in self.path.glob(_OBJECTS):
            status = path.stat()
            if path.parent.name + path.name in needed or status.st_mtime >= used_since:
                size += max(status.st_size, _BLOCK)
            else:
                path.unlink(missing_ok=True)
        self.clear_aside(used_since, needed)
        if header := _header(self.path):
            header.size = size
            write_stored(self.path / "store.json", header)

    def clear_aside(self, used_since: float | None = None, needed: Collection[str] = ()) -> None:
        """Drop what was set aside before that time; by default, what has expired."""
        if used_since is None:
            used_since = time.time() - DAYS_SET_ASIDE * 24 * 3600
        for path in self.path.glob("aside/*"):
            if path.name not in needed and path.stat().st_mtime < used_since:
                shutil.rmtree(path, ignore_errors=True)

    def _drop_oldest(self, current: set[str]) -> int:
        objects = [(path.stat(), path) for path in self.path.glob(_OBJECTS)]
        size = sum(max(status.st_size, _BLOCK) for status, _ in objects)
        objects.sort(key=lambda o: (o[1].parent.name + o[1].name in current, o[0].st_mtime_ns))
        for status, path in objects:
            if size <= FOLDER_LIMIT * 0.9:
                break
            with swallowing(OSError):
                path.unlink()
            size -= max(status.st_size, _BLOCK)
        return size

    def _drop_other_stores(self, total: int) -> None:
        others = [path for path in self.path.parent.iterdir() if path != self.path]
        for path in sorted(others, key=os.path.getmtime, reverse=True):
            with swallowing(OpencliError):  # a newer version's store is not ours to drop
                header = _header(path)
                total += header.size if header else 0
                if total > TOTAL_LIMIT:
                    shutil.rmtree(path, ignore_errors=True)

    def _object(self, name: str) -> Path:
        return self.path / f"objects/{name[:2]}/{content_of(name)[2:]}"


def _header(path: Path) -> _StoreHeader | None:
    return read_stored(path / "store.json", _StoreHeader, VERSION)
