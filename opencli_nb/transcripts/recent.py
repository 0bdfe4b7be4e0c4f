"""The recent conversations of one config directory, kept up to date file by file."""

import heapq
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct

from opencli_nb import __version__, places
from opencli_nb.logs import swallowing
from opencli_nb.text import encodable
from opencli_nb.transcripts.glance import Glance, glance
from opencli_nb.transcripts.locate import conversations_in
from opencli_nb.transcripts.paths import MODIFIED, SUFFIX, Signature, is_conversation, signature
from opencli_nb.transcripts.sealed import read_sealed, write_sealed

RULES = 1  # raise it when the same lines should give another glance
WORTH_STORING = 1000  # glances; fewer are read again in a tenth of a second
_EDITION = f"{__version__} {RULES} {Glance.__struct_fields__}".encode()


class _Reading(Struct, gc=False, array_like=True):
    signature: Signature
    seen: Glance | None


class RecentConversations:
    """Finding files and reading them are separate, so that the newest can be shown first."""

    def __init__(self, home: Path) -> None:
        self.version = 0  # goes up whenever a transcript changes
        self._home = home
        self._files: dict[str, Signature] = {}
        self._read: dict[str, _Reading] = {}
        self._cache: Path | None = None  # once it is in use
        self._stored: set[str] = set()  # the transcripts that it has text of
        self._read_since_storing = 0
        self._is_cache_outdated = False

    def scan(self) -> None:
        """Look at every file's size and time."""
        files = conversations_in(self._home)
        if files != self._files:
            self.version += 1
        self._files = files
        for path in self._read.keys() - files.keys():
            self._forget(path)

    def use_cache(self) -> None:
        """After a scan: take up what earlier processes have read, and store it for later ones."""
        if self._cache:
            return
        self._cache = places.cache_home() / "list.msgpack"
        stored = read_sealed(self._cache, dict[str, _Reading], self._basis)[0] or {}
        self._stored = set(stored)
        for path, reading in stored.items():
            if self._files.get(path) == reading.signature:
                self._read[path] = reading
            else:
                self._is_cache_outdated = True

    def notice(self, paths: Iterable[str]) -> None:
        """Look again at these paths alone."""
        for path in map(Path, paths):
            if path.parent.parent == self._home / "projects" and is_conversation(path.name):
                self.version += 1
                try:
                    self._files[str(path)] = signature(path.stat())
                except OSError:  # it is no longer there to list
                    self._files.pop(str(path), None)
                    self._forget(str(path))

    def read(
        self, since: float, always: Collection[str] = (), at_most: int | None = None
    ) -> tuple[dict[str, Glance], int]:
        """The conversations active since then, and those whose ids are in `always`.

        Besides the latter, only the `at_most` newest unread files are opened. The number returned
        says how many are left.
        """
        wanted = []
        unread = []
        earliest = since * 1e9
        for path, file in self._files.items():
            needed = bool(always) and path.rpartition(os.sep)[2].removesuffix(SUFFIX) in always
            if needed or file[MODIFIED] >= earliest:
                wanted.append(path)
                reading = self._read.get(path)
                if reading is None or reading.signature != file:
                    unread.append((needed, file[MODIFIED], path))
        count = len(unread) if at_most is None else at_most + sum(each[0] for each in unread)
        left = max(len(unread) - count, 0)
        for *_, path in heapq.nlargest(count, unread):
            self._read[path] = _Reading(self._files[path], glance(path))
            self._read_since_storing += 1
        if not left:
            self._store()

        found: dict[str, Glance] = {}
        for path in wanted:
            reading = self._read.get(path)
            seen = reading.seen if reading else None
            if seen and (seen.last_active >= since or seen.session_id in always):
                twin = found.get(seen.session_id)  # a moved project can leave a copy behind
                if twin is None or twin.last_active < seen.last_active:
                    found[seen.session_id] = seen
        return found, left

    @property
    def _basis(self) -> bytes:
        return _EDITION + bytes(self._home)

    def _forget(self, path: str) -> None:
        """The words of a deleted transcript must not stay on disk."""
        self._read.pop(path, None)
        if path in self._stored:
            self._is_cache_outdated = True

    def _store(self) -> None:
        is_due = self._is_cache_outdated or self._read_since_storing >= WORTH_STORING
        if not (self._cache and is_due):
            return
        # A file that gave nothing may only have been out of reach for a moment.
        sound = {
            path: reading
            for path, reading in self._read.items()
            if reading.seen and encodable(path) == path
        }
        with swallowing(OSError):  # the next process then reads the transcripts
            write_sealed(self._cache, sound, self._basis)
        self._stored = set(sound)
        self._read_since_storing = 0
        self._is_cache_outdated = False
