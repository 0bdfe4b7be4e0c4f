"""The version of every file in a folder, reading only those that changed since the last look."""

import marshal
import os
import shutil
import stat
import threading
import time
import weakref
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from itertools import chain
from pathlib import Path

from opencli_nb import places, workers
from opencli_nb.file_changes import repositories, versions
from opencli_nb.file_changes.listings import MOST_FILES, WORTH_WATCHING, Listing
from opencli_nb.file_changes.store import LARGEST_COPY, MB, Store, folder_key, store_path
from opencli_nb.file_changes.survey import Survey, apply_changes, updated
from opencli_nb.file_changes.versions import (
    CHANGED,
    MODE,
    SIZE,
    Files,
    Stamp,
    printable,
    unread_version,
    was_read,
)
from opencli_nb.files import write_atomically
from opencli_nb.logs import swallowing

FIRST_COPY_LIMIT = 1024 * MB  # of a folder's files at first sight, smallest first
COPY_LIMIT = 1536 * MB  # of its present files later on, which leaves room for the agent's

# In the place of a file's stamp, these have it read again: at the next look, or when there is room.
_UNSETTLED: Stamp = (0, 0, 0, 0, 0)
_AWAITS_ROOM: Stamp = (0, 0, 0, 0, 1)
_SECOND = 10**9


class Snapshots:
    """Files are copied to `store` as far as the limits go or, without `copies`, all only hashed."""

    def __init__(self, folder: Path, index: Path, *, copies: bool) -> None:
        self.folder = folder
        self.store = Store(store_path(folder))
        self._copies = copies
        self._index = index
        self._stamps: dict[str, Stamp] = {}
        self.latest: Files = {}  # the files as the last refresh found them
        self._copied_size = 0  # of those
        self._listing = Listing(folder, thorough=copies)
        self._to_check: set[str] = set()  # files that may not be as the listing has them
        self._store_id: str | None = None  # of the store that the files were copied to
        self._read_later: dict[str, str] = {}  # what unread versions turned out to hold
        self._survey = Survey()
        self._to_survey: set[str] = set()
        self._lock = threading.RLock()

    @property
    def is_slow(self) -> bool:
        """Whether a look takes too long to have one before and after every command."""
        return len(self.latest) >= WORTH_WATCHING and not self.is_watched

    @property
    def is_watched(self) -> bool:
        """Whether the system tells of changes, so that a survey can pass over the rest."""
        return self._listing.is_watched

    @property
    def recordings(self) -> list[str]:
        return self._listing.recordings

    def refresh(self, suspects: Collection[str] | None = None) -> Files:
        """Every file's version now, by its name on disk. The result is never changed afterwards.

        With `suspects`, a watched folder is looked at only there and where the system says so.
        """
        with self._lock:
            self._open()
            files, others = self._listing.update(len(self.latest), suspects)
            self._to_check |= files
            self._to_survey |= others
            listed = self._listing.stamps
            self._to_check = {p for p in self._to_check if listed.get(p) != self._stamps.get(p)}
            if self._to_check:
                self._update(self._to_check)
            return self.latest

    def survey(self, suspects: Collection[str] | None = None) -> Survey:
        """Also folders, repositories and what is only watched, all by their printable names."""
        with self._lock:
            files = self.refresh(suspects)
            others = self._listing.others
            changes = {printable(p): others.get(p) or files.get(p) for p in self._to_survey}
            self._survey = self._survey.with_changes(changes).compacted()
            self._to_survey = set()
            paths = sorted(self._listing.repositories, key=lambda path: (len(path), path))
            histories = self._histories(paths[: repositories.MOST_REPOSITORIES])
            return self._survey.with_changes(histories)

    def untold(self) -> dict[str, float]:
        """The files that earlier looks may have passed over, with the times of their writing."""
        with self._lock:
            return {printable(path): moment for path, moment in self._listing.untold.items()}

    def look(self, path: str) -> str | None:
        """One path's version now, copied whatever the folder's limit; None if nothing is there."""
        with self._lock:
            self._open()
            name = versions.on_disk(path)
            stamp = versions.stamp_at(self.folder / name)
            if stamp is None:
                return None
            if not name.endswith("/"):
                return self._look_at_file(name, stamp)
            if not stat.S_ISDIR(stamp[MODE]):
                return None
            if repositories.is_repository_path(name):
                return self._histories([name])[path]
            return versions.folder_version(stamp[MODE])

    def seed(self, stamps: dict[str, Stamp], files: Files, pack: Path) -> None:
        """For a folder that was just filled from `pack`, which spares it the first snapshot."""
        with self._lock:
            self.store.open()
            self.store.borrow(pack)
            settled = {path: _settled(stamp) for path, stamp in stamps.items()}
            write_atomically(self._index, marshal.dumps((settled, files)))
            self._store_id = None

    def as_read(self, version: str | None) -> str | None:
        """The same version by its content, if a file that was not read then has been since."""
        return version and self._read_later.get(version, version)

    def _look_at_file(self, name: str, stamp: Stamp) -> str | None:
        if not versions.is_file_or_link(stamp[MODE]):
            return None
        known = self.latest.get(name)
        is_current = self._copies and self._stamps.get(name) == stamp
        if known and is_current and self.store.touch(known):
            return known
        if self._copies and stamp[SIZE] > LARGEST_COPY:
            return unread_version(stamp)
        version = self._read({name: stamp})[name]
        if known and not was_read(known) and was_read(version):
            self._read_later[unread_version(stamp)] = version
            self._note({name: _settled(stamp)}, {name: version})
        return version

    def _histories(self, names: list[str]) -> Files:
        if not names or not self._copies:
            return {}
        kept = workers.call(MOST_FILES, repositories.keep_all, self.folder, names, self.store.path)
        return {printable(name): version for name, version in kept.items()}

    def _open(self) -> None:
        store_id = self.store.open() if self._copies else ""
        if store_id == self._store_id:
            return
        self._store_id = store_id
        stamps: dict[str, Stamp] = {}
        files: Files = {}
        with swallowing(OSError, EOFError, ValueError, TypeError):
            stamps, files = marshal.loads(self._index.read_bytes())
        gone = dict.fromkeys(self.latest)
        self._note({**gone, **stamps}, {**gone, **files})
        self._to_check.update(self._listing.stamps)
        if self._copies:
            self.store.clear_aside()

    def _update(self, paths: set[str]) -> None:
        listed = self._listing.stamps
        stale = {path: listed[path] for path in sorted(paths) if path in listed}
        replaced = {path: self.latest[path] for path in paths if path in self.latest}
        wanted = self._within_limits(stale, replaced) if self._copies else stale
        reading = self._fitting_on_the_disk(wanted) if self._copies else wanted
        if self._copies:
            for version in replaced.values():  # they are what a revert needs
                self.store.touch(version)
        files = {path: unread_version(stamp) for path, stamp in stale.items()}
        files |= self._read(reading, replaced)
        unread = {version for version in replaced.values() if not was_read(version)}
        for path, stamp in wanted.items():
            if was_read(files[path]):
                stale[path] = _settled(stamp)
                if unread and unread_version(stamp) in unread:
                    self._read_later[unread_version(stamp)] = files[path]
            elif os.access(self.folder / path, os.R_OK):
                stale[path] = _AWAITS_ROOM
        gone = dict.fromkeys(paths - stale.keys())
        self._note({**gone, **stale}, {**gone, **files})
        if len(reading) > 50 or _size(reading) > 10 * MB:
            with swallowing(OSError):
                write_atomically(self._index, marshal.dumps((self._stamps, self.latest)))

    def _note(self, stamps: Mapping[str, Stamp | None], files: Mapping[str, str | None]) -> None:
        """Both are of the same paths."""
        self._copied_size -= self._size_of_copies(files)
        apply_changes(self._stamps, stamps)
        self.latest = updated(self.latest, files)
        self._copied_size += self._size_of_copies(files)
        self._to_check.update(files)
        self._to_survey.update(files)

    def _size_of_copies(self, paths: Iterable[str]) -> int:
        copied = (path for path in paths if was_read(self.latest.get(path, versions.UNKEPT)))
        return sum(self._stamps[path][SIZE] for path in copied)

    def _within_limits(self, stale: dict[str, Stamp], replaced: Files) -> dict[str, Stamp]:
        room = COPY_LIMIT if self.latest else FIRST_COPY_LIMIT
        return _smallest(stale, room - self._copied_size + self._size_of_copies(replaced))

    def _fitting_on_the_disk(self, wanted: dict[str, Stamp]) -> dict[str, Stamp]:
        """Copies take a quarter of the free space at most. The other files are tried again."""
        waiting = {p: stamp for p, stamp in wanted.items() if self._stamps.get(p) == _AWAITS_ROOM}
        if not waiting and _size(wanted) <= LARGEST_COPY:
            return wanted
        room = shutil.disk_usage(self._index.parent).free // 4
        if _size(wanted) <= room:
            return wanted
        # Those that wait go all together, or each look would take another quarter.
        return _smallest({p: stamp for p, stamp in wanted.items() if p not in waiting}, room)

    def _read(self, stamps: dict[str, Stamp], replaced: Collection[str] = ()) -> Files:
        copies = self.store.path if self._copies else None
        files, added = workers.call(len(stamps), _read_files, self.folder, stamps, copies)
        if self._copies and added:
            kept = (version for path, version in self.latest.items() if path not in replaced)
            current = chain(files.values(), kept)
            self.store.account(added, map(versions.content_of, current))
        return files


def snapshots_of(folder: Path) -> Snapshots:
    """The snapshots that keep copies, shared by all chats in `folder`."""
    folder = folder.resolve()
    return _shared(folder, store_path(folder) / "index", copies=True)


def hashes_of(folder: Path) -> Snapshots:
    """The snapshots that hash every file, however large, and copy none."""
    folder = folder.resolve()
    return _shared(folder, places.cache_home() / "hashes" / folder_key(folder), copies=False)


_in_use: weakref.WeakValueDictionary[Path, Snapshots] = weakref.WeakValueDictionary()  # by index
_sharing = threading.Lock()


@lru_cache(maxsize=8)  # for callers that do not hold on to theirs
def _shared(folder: Path, index: Path, *, copies: bool) -> Snapshots:
    """The same one for as long as anyone has it, however many folders come in between."""
    with _sharing:
        return _in_use.setdefault(index, Snapshots(folder, index, copies=copies))


def read_version(file: Path, stamp: Stamp, store: Store | None) -> str:
    """A file's version, by copying it to `store`, or by hashing it if there is none."""
    with swallowing(OSError):  # unreadable, gone again, or no room for the copy
        if store:
            content = store.put(versions.read_content(file, stamp[MODE]))
        elif stamp[SIZE] < MB:
            content = versions.content_id(versions.read_content(file, stamp[MODE]))
        else:
            content = versions.file_id(file)
        return versions.make_version(content, stamp)
    return unread_version(stamp)


def _read_files(folder: Path, stamps: dict[str, Stamp], copies: Path | None) -> tuple[Files, int]:
    store = Store(copies) if copies else None
    files = {path: read_version(folder / path, stamp, store) for path, stamp in stamps.items()}
    return files, store.added if store else 0


def _smallest(stamps: dict[str, Stamp], room: int) -> dict[str, Stamp]:
    chosen = {}
    for path, stamp in sorted(stamps.items(), key=lambda item: item[1][SIZE]):
        if stamp[SIZE] > min(room, LARGEST_COPY):
            break
        chosen[path] = stamp
        room -= stamp[SIZE]
    return chosen


def _size(stamps: dict[str, Stamp]) -> int:
    return sum(stamp[SIZE] for stamp in stamps.values())


def _settled(stamp: Stamp) -> Stamp:
    """A file written again within one tick of its clock keeps its stamp, so read it again."""
    changed = stamp[CHANGED]
    tick = _SECOND // 50 if changed % _SECOND else 2 * _SECOND
    return _UNSETTLED if abs(time.time_ns() - changed) < tick else stamp
