"""Finding a file as a run found it, after the folder has moved on."""

import re
from pathlib import Path

from opencli_nb.file_changes.git_command import GitFailed, git_in, run
from opencli_nb.file_changes.store import Store, store_path
from opencli_nb.logs import swallowing


def earlier_content(content: str, folder: Path) -> bytes | None:
    """That of an id, from the folder's snapshots or from its repository."""
    if not re.fullmatch(r"[0-9a-f]{40}", content):
        return None
    if (kept := Store(store_path(folder)).get(content)) is not None:
        return kept
    with swallowing(GitFailed, OSError):
        return run(git_in(folder), "cat-file", "blob", content, strip=False)
    return None
