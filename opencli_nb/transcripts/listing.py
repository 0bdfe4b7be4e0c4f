"""The recent conversations of one config directory, kept up to date file by file."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from opencli_nb.transcripts.glance import (
    Glance,
    TranscriptFile,
    glance,
    is_conversation,
    transcripts_in,
)


class Listing:
    """Finding files and reading them are separate, so that the newest can be shown first."""

    def __init__(self, home: Path) -> None:
        self.projects = home / "projects"
        self.version = 0  # goes up whenever a transcript changes
        self._files: dict[str, TranscriptFile] = {}
        self._read: dict[str, tuple[TranscriptFile, Glance | None]] = {}

    def scan(self) -> None:
        """Look at every file's size and time."""
        files: dict[str, TranscriptFile] = {}
        with suppress(OSError), os.scandir(self.projects) as projects:
            for project in projects:
                files.update((file.path, file) for file in transcripts_in(project.path))
        self.version += files != self._files
        self._files = files
        self._read = {path: read for path, read in self._read.items() if path in files}

    def notice(self, paths: Iterable[str]) -> None:
        """Look again at these paths alone."""
        for path in map(Path, paths):
            if path.parent.parent == self.projects and is_conversation(path.name):
                self.version += 1
                try:
                    stat = path.stat()
                    self._files[str(path)] = TranscriptFile(str(path), stat.st_mtime, stat.st_size)
                except OSError:
                    self._files.pop(str(path), None)
                    self._read.pop(str(path), None)

    def read(
        self, since: float, always: Collection[str] = (), at_most: int | None = None
    ) -> tuple[dict[str, Glance], int]:
        """The conversations active since then, and those whose ids are in `always`.

        Besides the latter, only the `at_most` newest unread files are opened. The number returned
        says how many are left.
        """
        wanted, unread = [], []
        for path, file in self._files.items():
            needed = bool(always) and path.rpartition(os.sep)[2][: -len(".jsonl")] in always
            if needed or file.modified >= since:
                wanted.append(path)
                if path not in self._read or self._read[path][0] != file:
                    unread.append((needed, file.modified, file))
        unread.sort(reverse=True)
        count = len(unread) if at_most is None else at_most + sum(first for first, *_ in unread)
        for *_, file in unread[:count]:
            self._read[file.path] = file, glance(file.path)

        found: dict[str, Glance] = {}
        for path in wanted:
            seen = self._read[path][1] if path in self._read else None
            if seen and (seen.last_active >= since or seen.session_id in always):
                twin = found.get(seen.session_id)  # a moved project can leave a copy behind
                if twin is None or twin.last_active < seen.last_active:
                    found[seen.session_id] = seen
        return found, len(unread[count:])
