"""A three-way merge of text, by git."""

import tempfile
from pathlib import Path

from opencli_nb.file_changes import git_command
from opencli_nb.logs import swallowing


def merge_lines(folder: bytes, start: bytes, attempt: bytes) -> bytes | None:
    """None if both sides changed the same lines."""
    sides = {"folder": folder, "start": start, "attempt": attempt}
    # Git's exit code counts the conflicts.
    with tempfile.TemporaryDirectory() as scratch, swallowing(git_command.GitFailed):
        for name, content in sides.items():
            Path(scratch, name).write_bytes(content)
        git = git_command.git_in(Path(scratch), GIT_DIR=scratch)
        return git_command.run(git, "merge-file", "--stdout", *sides, strip=False)
    return None
