"""The version of every file in a folder, reading only those that changed since the last look."""

from __future__ import annotations

import marshal
import os
import shutil
import stat
import threading
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from opencli_nb import places
from opencli_nb.errors import OpencliError
from opencli_nb.files import write_atomically
from opencli_nb.workspace import sidecar, versions
from opencli_nb.workspace.store import MB, Store, folder_key, store_path
from opencli_nb.workspace.walk import CHANGED, MODE, SIZE, Listing, Stamp, stamp_of, walk

MOST_FILES = 200_000
LARGEST_COPY = 50 * MB
FIRST_COPY_LIMIT = 1024 * MB  # of a folder's files at first sight, smallest first
COPY_LIMIT = 1536 * MB  # of its present files later on, which leaves room for the agent's

Files = dict[str, str]  # versions by path
_UNSETTLED: Stamp = (0, 0, 0, 0, 0)
_SECOND = 10**9


class TooManyFiles(OpencliError):
    pass


class Snapshots:
    """With a `store`, files are copied as far as the limits go. Without, all are only hashed."""

    def __init__(self, folder: Path, store: Store | None, index: Path) -> None:
        self.folder, self.store = folder, store
        self._index = index
        self._stamps: dict[str, Stamp] = {}
        self._files: Files = {}
        self._listing = Listing(0, {}, [])
        self._up_to_date = False  # every file was read as the listing has it
        self._loaded = False
        self._lock = threading.Lock()

    @property
    def is_large(self) -> bool:
        return len(self._files) > 1000

    @property
    def recordings(self) -> list[str]:
        return self._listing.recordings

    def refresh(self) -> Files:
        """Every file's version now. The result is never changed afterwards."""
        with self._lock:
            self._open()
            listing = self._list()
            if listing.token != self._listing.token:
                self._listing, self._up_to_date = listing, False
            if not self._up_to_date and self._listing.stamps != self._stamps:
                self._update(self._listing.stamps)
            self._up_to_date = self._up_to_date or self._listing.stamps == self._stamps
            return self._files

    def look(self, path: str) -> str | None:
        """One file's version now, copied whatever the folder's limit; None if there is no file."""
        with self._lock:
            self._open()
            try:
                stamp = stamp_of((self.folder / path).lstat())
            except (OSError, ValueError):
                return None
            if not (stat.S_ISREG(stamp[MODE]) or stat.S_ISLNK(stamp[MODE])):
                return None
            known = self._files.get(path)
            if known and self._stamps[path] == stamp and self._has_copy(known):
                return known
            if self.store and stamp[SIZE] > LARGEST_COPY:
                return _unread(stamp)
            version = self._read({path: stamp})[path]
            if known and not versions.was_read(known):  # or the next refresh would see a change
                self._stamps[path], self._up_to_date = _settled(stamp), False
                self._files = {**self._files, path: version}
            return version

    def changed_at(self, path: str) -> float | None:
        with suppress(OSError):
            return (self.folder / path).lstat().st_ctime
        return None

    def _has_copy(self, version: str) -> bool:
        return bool(self.store and self.store.touch(versions.content_of(version)))

    def _open(self) -> None:
        if self.store and not self.store.open():
            self._stamps, self._files, self._up_to_date = {}, {}, False
        elif not self._loaded:
            with suppress(OSError, EOFError, ValueError, TypeError):
                self._stamps, self._files = marshal.loads(self._index.read_bytes())
        self._loaded = True

    def _list(self) -> Listing:
        root, skipped, known = str(self.folder), own_folders(), self._listing.token
        few = sidecar.FEW_FILES * 3  # listing a file takes fewer calls than reading it
        listing = walk(root, skipped, few, known) if len(self._files) <= few else None
        listing = listing or sidecar.call(MOST_FILES, walk, root, skipped, MOST_FILES, known)
        if listing is None:
            raise TooManyFiles(f"{self.folder} holds more than {MOST_FILES:,} files")
        return listing

    def _update(self, stamps: dict[str, Stamp]) -> None:
        stale = {path: stamp for path, stamp in stamps.items() if self._stamps.get(path) != stamp}
        files = {path: self._files[path] for path in stamps if path not in stale}
        wanted = self._worth_copying(stale, files) if self.store else stale
        files |= {path: _unread(stamp) for path, stamp in stale.items() if path not in wanted}
        stamps = stamps | {path: _settled(stamp) for path, stamp in wanted.items()}
        if self.store:
            for path, version in self._files.items():
                if path not in files:  # what was just replaced is what a revert needs
                    self.store.touch(versions.content_of(version))
        files |= self._read(wanted, files)
        self._stamps, self._files = stamps, files
        if len(wanted) > 50 or sum(stamp[SIZE] for stamp in wanted.values()) > 10 * MB:
            with suppress(OSError):
                write_atomically(self._index, marshal.dumps((stamps, files)))

    def _worth_copying(self, stale: dict[str, Stamp], unchanged: Files) -> dict[str, Stamp]:
        copied = (path for path, version in unchanged.items() if versions.was_read(version))
        room = COPY_LIMIT if self._files else FIRST_COPY_LIMIT
        room -= sum(self._stamps[path][SIZE] for path in copied)
        if sum(stamp[SIZE] for stamp in stale.values()) > LARGEST_COPY:
            room = min(room, shutil.disk_usage(self._index.parent).free // 4)
        # A file that was only moved keeps its id, so that the move is recognised.
        unread = {versions.content_of(v) for v in self._files.values() if not versions.was_read(v)}
        wanted = {}
        for path, stamp in sorted(stale.items(), key=lambda item: item[1][SIZE]):
            if stamp[SIZE] <= min(room, LARGEST_COPY) and versions.unread_id(stamp) not in unread:
                wanted[path] = stamp
                room -= stamp[SIZE]
        return wanted

    def _read(self, stamps: dict[str, Stamp], others: Files | None = None) -> Files:
        copies = self.store.path if self.store else None
        files, added = sidecar.call(len(stamps), _read_files, self.folder, stamps, copies)
        if self.store and added:
            current = [*files.values(), *(self._files if others is None else others).values()]
            self.store.account(added, map(versions.content_of, current))
        return files


def own_folders() -> frozenset[str]:
    """Ours and Claude Code's, which may lie inside a chat's folder but are no part of it."""
    return _real_paths(places.state_home(), places.cache_home(), places.claude_home())


@lru_cache(maxsize=4)
def _real_paths(*folders: Path) -> frozenset[str]:
    return frozenset(map(os.path.realpath, folders))


def snapshots_of(folder: Path) -> Snapshots:
    """The snapshots that keep copies, shared by all chats in `folder`."""
    folder = folder.resolve()
    return _shared(folder, store_path(folder), store_path(folder) / "index")


def hashes_of(folder: Path) -> Snapshots:
    """The snapshots that hash every file, however large, and copy none."""
    folder = folder.resolve()
    return _shared(folder, None, places.cache_home() / "hashes" / folder_key(folder))


@lru_cache(maxsize=32)
def _shared(folder: Path, store: Path | None, index: Path) -> Snapshots:
    return Snapshots(folder, Store(store) if store else None, index)


def _read_files(folder: Path, stamps: dict[str, Stamp], copies: Path | None) -> tuple[Files, int]:
    store = Store(copies) if copies else None
    files = {}
    for path, stamp in stamps.items():
        try:
            if store:
                content = store.put(versions.read_content(folder / path, stamp[MODE]))
            elif stamp[SIZE] < MB:
                content = versions.content_id(versions.read_content(folder / path, stamp[MODE]))
            else:
                content = versions.file_id(folder / path)
            files[path] = versions.make_version(content, stamp)
        except OSError:  # unreadable, gone again, or no room for the copy
            files[path] = _unread(stamp)
    return files, store.added if store else 0


def _unread(stamp: Stamp) -> str:
    return versions.make_version(versions.unread_id(stamp), stamp)


def _settled(stamp: Stamp) -> Stamp:
    """A file written again within one tick of its clock keeps its stamp, so read it again."""
    tick = _SECOND // 50 if stamp[CHANGED] % _SECOND else 2 * _SECOND
    return _UNSETTLED if abs(time.time_ns() - stamp[CHANGED]) < tick else stamp
