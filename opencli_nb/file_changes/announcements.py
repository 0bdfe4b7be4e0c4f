"""Telling the chats that watch a folder exactly what someone else did to its files."""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from opencli_nb.conversation.model import Doubt
from opencli_nb.file_changes import activity, versions
from opencli_nb.file_changes.activity import Presence, Write
from opencli_nb.file_changes.snapshots import read_version
from opencli_nb.file_changes.store import LARGEST_COPY, Store
from opencli_nb.file_changes.versions import MODE, SIZE, on_disk, printable, unread_version

MOST_PATHS = 500  # of more, only the place and the time are told


def name_of(place: Path, *, folder: bool = False) -> str:
    """How processes name a file or a folder to each other."""
    name = printable(str(place))
    return f"{name.rstrip('/')}/" if folder else name


def with_missing_folders(path: str) -> list[str]:
    """An absolute path, after the folders that writing it would make."""
    above = versions.folders_above(path)
    return [*(folder for folder in above if not os.path.lexists(on_disk(folder))), path]


class Announcement:
    """Made just before some absolute paths are written, and ended just after.

    Unless that is known `exactly`, what changes there meanwhile gets the `doubt`.
    """

    def __init__(
        self, paths: Iterable[str], doubt: Doubt, owner: str = "", *, exactly: bool = True
    ) -> None:
        self._paths = list(dict.fromkeys(paths))
        self._exactly = exactly and len(self._paths) <= MOST_PATHS
        self._doubt = doubt
        self._owner = owner
        self._start = time.time()
        self._contents: dict[str, dict[str, str]] = {}
        self._presence: Presence | None = None
        self._before: dict[str, str | None] = {}
        if stores := self._stores():
            self._presence = activity.announce(self._as_writer())
            self._before = self._look(stores)

    def end(self) -> None:
        stores = self._stores()
        if stores and not self._exactly:
            activity.leave_unexplained(self._presence or self._as_writer())
            return
        after = self._look(stores)
        end = time.time()
        activity.report(
            [
                Write(
                    path=path,
                    before=self._before.get(path),
                    after=version,
                    start=self._start,
                    end=end,
                    doubt="" if path in self._before else self._doubt,  # a watcher came meanwhile
                    owner=self._owner,
                    contents=self._contents.get(path, {}),
                )
                for path, version in after.items()
                if path not in self._before or self._before[path] != version
            ]
        )
        activity.withdraw(self._presence)

    def _as_writer(self) -> Presence:
        place = self._paths[0]
        if len(self._paths) > 1:
            place = os.path.commonpath(self._paths).rstrip("/") + "/"
        return Presence(
            role="writer", place=place, doubt=self._doubt, owner=self._owner, start=self._start
        )

    def _stores(self) -> dict[str, set[str]]:
        """For each path that is being watched, the stores that want a copy."""
        stores: dict[str, set[str]] = {}
        for watcher in activity.watchers(self._owner):
            for path in self._paths:
                holds_the_watched = path.endswith("/") and watcher.place.startswith(path)
                if watcher.covers(path) or holds_the_watched:
                    stores.setdefault(path, set()).add(watcher.store)
        return stores

    def _look(self, stores: dict[str, set[str]]) -> dict[str, str | None]:
        if not self._exactly:
            return {}
        return {path: self._version(path, stores[path]) for path in stores}

    def _version(self, path: str, stores: set[str]) -> str | None:
        file = Path(on_disk(path))
        stamp = versions.stamp_at(file)
        if stamp is None:
            return None
        if path.endswith("/"):
            return versions.folder_version(stamp[MODE]) if stat.S_ISDIR(stamp[MODE]) else None
        if not versions.is_file_or_link(stamp[MODE]):
            return None
        version = unread_version(stamp)
        if stamp[SIZE] <= LARGEST_COPY:
            for store in (Store(Path(on_disk(place))) for place in stores):
                version = read_version(file, stamp, store)
                store.account(store.added, None)
            self._contents.setdefault(path, {})[unread_version(stamp)] = version
        return version


@contextmanager
def announced(folder: Path, paths: Iterable[str]) -> Iterator[None]:
    """Around a revert or a replay, which writes these printable paths of `folder`."""
    names = (name_of(folder / on_disk(path), folder=path.endswith("/")) for path in paths)
    written = (each for name in names for each in with_missing_folders(name))
    announcement = Announcement(written, "other-chat")
    try:
        yield
    finally:
        announcement.end()
