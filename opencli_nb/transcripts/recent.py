"""The recent conversations of one config directory, kept up to date file by file."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from opencli_nb.transcripts.glance import Glance, glance
from opencli_nb.transcripts.locate import conversations_in
from opencli_nb.transcripts.paths import MODIFIED, SUFFIX, Signature, is_conversation, signature


class RecentConversations:
    """Finding files and reading them are separate, so that the newest can be shown first."""

    def __init__(self, home: Path) -> None:
        self.version = 0  # goes up whenever a transcript changes
        self._home = home
        self._files: dict[str, Signature] = {}
        self._read: dict[str, tuple[Signature, Glance | None]] = {}

    def scan(self) -> None:
        """Look at every file's size and time."""
        files = conversations_in(self._home)
        if files != self._files:
            self.version += 1
        self._files = files
        self._read = {path: read for path, read in self._read.items() if path in files}

    def notice(self, paths: Iterable[str]) -> None:
        """Look again at these paths alone."""
        for path in map(Path, paths):
            if path.parent.parent == self._home / "projects" and is_conversation(path.name):
                self.version += 1
                try:
                    self._files[str(path)] = signature(path.stat())
                except OSError:  # it is no longer there to list
                    self._files.pop(str(path), None)
                    self._read.pop(str(path), None)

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
                if path not in self._read or self._read[path][0] != file:
                    unread.append((needed, file[MODIFIED], path))
        unread.sort(reverse=True)
        count = len(unread) if at_most is None else at_most + sum(first for first, *_ in unread)
        for *_, path in unread[:count]:
            self._read[path] = self._files[path], glance(path)

        found: dict[str, Glance] = {}
        for path in wanted:
            seen = self._read[path][1] if path in self._read else None
            if seen and (seen.last_active >= since or seen.session_id in always):
                twin = found.get(seen.session_id)  # a moved project can leave a copy behind
                if twin is None or twin.last_active < seen.last_active:
                    found[seen.session_id] = seen
        return found, len(unread[count:])
