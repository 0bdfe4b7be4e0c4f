"""This process's copy of a folder's listing, which a worker keeps up to date if it is large."""

import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from opencli_nb import places, workers
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.repositories import is_repository_path
from opencli_nb.file_changes.survey import apply_changes
from opencli_nb.file_changes.tree import Request, Update, look_again
from opencli_nb.file_changes.versions import CHANGED, INODE, Files, Stamp

MOST_FILES = 200_000
WORTH_WATCHING = 3000  # files; fewer are looked at as quickly as the system is asked


class TooManyFiles(OpencliError):
    pass


class Listing:
    def __init__(self, folder: Path, *, thorough: bool) -> None:
        self.stamps: dict[str, Stamp] = {}
        self.others: Files = {}
        self.repositories: set[str] = set()  # among the others
        self.recordings: list[str] = []
        self.is_watched = False
        # Files that were last written in place without the system's telling, with the times.
        self.untold: dict[str, float] = {}
        self._folder = folder
        self._thorough = thorough
        self._token = 0

    def update(self, expected: int, suspects: Iterable[str] | None) -> tuple[set[str], set[str]]:
        """The files and the others that have changed. `expected` is a guess at their number.

        With `suspects`, only those and what the system has told of need to be looked at.
        """
        update = self._ask(max(expected, len(self.others)), suspects)
        self._note_untold(update)
        files = set(update.stamps)
        others = set(update.others)
        if update.is_whole:
            files.update(self.stamps)
            others.update(self.others)
            self.stamps, self.others = {}, {}
        apply_changes(self.stamps, update.stamps)
        apply_changes(self.others, update.others)
        candidates = self.repositories.union(filter(is_repository_path, others))
        self.repositories = {path for path in candidates if path in self.others}
        self.recordings = update.recordings
        self.is_watched = update.is_watched
        self._token = update.token
        return files, others

    def _note_untold(self, update: Update) -> None:
        if not (self.is_watched or self.untold):
            return
        for path, stamp in update.stamps.items():
            before = self.stamps.get(path)
            if stamp == before:
                continue
            self.untold.pop(path, None)
            if not (self.is_watched and stamp and before) or path in update.told:
                continue
            if stamp[INODE] == before[INODE]:  # else it has moved here, with its old time
                self.untold[path] = stamp[CHANGED] / 1e9

    def _ask(self, expected: int, suspects: Iterable[str] | None) -> Update:
        place = str(self._folder), own_folders(), self._thorough
        watch = self._thorough and expected >= WORTH_WATCHING
        few = workers.FEW_FILES * 3  # listing a file takes fewer calls than reading it
        request = Request(few, self._token, watch, suspects)
        update = look_again(*place, request) if expected <= few else None
        request = request._replace(limit=MOST_FILES)
        update = update or workers.call_in_the_same(look_again, *place, request)
        if update is None:
            raise TooManyFiles(f"{self._folder} holds more than {MOST_FILES:,} files")
        return update


def own_folders() -> frozenset[str]:
    """Ours and Claude Code's, which may lie inside a chat's folder but are no part of it."""
    return _real_paths(places.state_home(), places.cache_home(), places.claude_home())


@lru_cache(maxsize=4)
def _real_paths(*folders: Path) -> frozenset[str]:
    return frozenset(map(os.path.realpath, folders))
