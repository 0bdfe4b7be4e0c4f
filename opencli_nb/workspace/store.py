"""Copies of a folder's files: a git object database of our own, bounded in size."""

from __future__ import annotations

import hashlib
import io
import os
import shutil
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from opencli_nb import places
from opencli_nb.errors import OpencliError
from opencli_nb.workspace.stored import Versioned, read_stored, write_stored
from opencli_nb.workspace.versions import blob_header, content_id, was_read

VERSION = 1
MB = 1024 * 1024
FOLDER_LIMIT = 2048 * MB
TOTAL_LIMIT = 8192 * MB
_CREDIT = 64 * 1024  # counted ahead, so that small files do not each rewrite the count
_BLOCK = 4096  # the least that a file takes on disk


class _Header(Versioned):
    size: int = 0


def folder_key(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:24]


def store_path(folder: Path) -> Path:
    return places.state_home() / "snapshots" / folder_key(folder)


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.added = 0  # bytes that this object wrote
        self._credit = 0

    def open(self) -> bool:
        """Make the store if need be, and mark it as in use. False if it was not there."""
        if read_stored(self.path / "store.json", _Header, VERSION):
            os.utime(self.path)
            return True
        write_stored(self.path / "store.json", _Header(VERSION))
        (self.path / "objects").mkdir(exist_ok=True)
        return False

    def put(self, content: bytes) -> str:
        from gitdb import IStream  # type: ignore[import-untyped]

        name = content_id(content)
        if not self.touch(name):
            # Compressing would make a first snapshot several times slower.
            packer = zlib.compressobj(0)
            packed = packer.compress(blob_header(len(content))) + packer.compress(content)
            packed += packer.flush()
            stream = IStream("blob", len(content), io.BytesIO(packed), bytes.fromhex(name))
            self._database.store(stream)
            self.added += max(len(packed), _BLOCK)
        return name

    def get(self, name: str) -> bytes | None:
        """The content with that id, if it is here and intact."""
        if not was_read(name):
            return None
        try:
            content = zlib.decompress(self._object(name).read_bytes()).partition(b"\0")[2]
        except (OSError, zlib.error):
            return None
        return content

    def touch(self, name: str) -> bool:
        """Make some content the last to be dropped. False if it is not here."""
        try:
            os.utime(self._object(name))
        except OSError:
            return False
        return True

    def account(self, added: int, current: Iterable[str]) -> None:
        """Count new bytes, and make room. Content that is `current` in the folder goes last."""
        self._credit -= added
        if self._credit >= 0:
            return
        size = _size(self.path) - self._credit + _CREDIT
        self._credit = _CREDIT
        if size > FOLDER_LIMIT:
            size = self._drop_oldest(set(current))
        write_stored(self.path / "store.json", _Header(VERSION, size))
        if added > MB:
            self._drop_other_stores(size)

    def _drop_oldest(self, current: set[str]) -> int:
        objects = [(path.stat(), path) for path in self.path.glob("objects/??/*")]
        size = sum(max(status.st_size, _BLOCK) for status, _ in objects)
        objects.sort(key=lambda o: (o[1].parent.name + o[1].name in current, o[0].st_mtime_ns))
        for status, path in objects:
            if size <= FOLDER_LIMIT * 0.9:
                break
            with suppress(OSError):
                path.unlink()
            size -= max(status.st_size, _BLOCK)
        return size

    def _drop_other_stores(self, total: int) -> None:
        others = [path for path in self.path.parent.iterdir() if path != self.path]
        for path in sorted(others, key=os.path.getmtime, reverse=True):
            with suppress(OpencliError):  # a newer version's store is not ours to drop
                if (total := total + _size(path)) > TOTAL_LIMIT:
                    shutil.rmtree(path, ignore_errors=True)

    def _object(self, name: str) -> Path:
        return self.path / f"objects/{name[:2]}/{name[2:]}"

    @cached_property
    def _database(self) -> Any:
        from gitdb import LooseObjectDB

        return LooseObjectDB(str(self.path / "objects"))


def _size(path: Path) -> int:
    header = read_stored(path / "store.json", _Header, VERSION)
    return header.size if header else 0
