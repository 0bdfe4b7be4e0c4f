"""Which of the files that a replay writes may be shared."""

from __future__ import annotations

from pathlib import Path

from opencli_nb.conversation.model import Change, Sharing
from opencli_nb.file_changes.private_files import mark_sharing, sharing_of
from opencli_nb.recording.history import History
from opencli_nb.recording.inputs import Hashes

_TURNS_AHEAD = 100


class ReplayedSharing:
    """Asking git takes longer than replaying a turn, so it is asked for many turns at once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._rules: dict[str, str | None] = {}  # the ids of the .gitignore files, when asked
        self._answers: dict[str, Sharing] = {}

    def mark(self, changes: list[Change], history: History, found: Hashes) -> None:
        """For the turn at the history's position, once it is written. It `found` those files."""
        written = {output.path: output.after for output in history.turns[history.position].outputs}
        files = (*found.items(), *written.items())
        rules = {path: content for path, content in files if path.endswith(".gitignore")}
        if rules != self._rules or not written.keys() <= self._answers.keys():
            ahead = history.turns[history.position : history.position + _TURNS_AHEAD]
            paths = {output.path for recorded in ahead for output in recorded.outputs}
            self._rules = rules
            self._answers = sharing_of(paths, self._folder)
        mark_sharing(changes, self._folder, self._answers)
