"""Where a folder's git repository keeps its data, found without starting git."""

from __future__ import annotations

import os
from pathlib import Path


def git_folders(folder: Path) -> list[Path]:
    """Its `.git`, or for a worktree its own part and the shared one. The sandbox opens these."""
    for place in (folder, *folder.parents):
        marker = place / ".git"
        if os.path.isdir(marker):  # noqa: PTH112 (never raises)
            return [marker]
        if own := _named_in(marker, after="gitdir:"):
            shared = _named_in(own / "commondir")
            return [own, shared] if shared else [own]
    return []


def _named_in(file: Path, *, after: str = "") -> Path | None:
    if not os.path.isfile(file) or not os.access(file, os.R_OK):  # noqa: PTH113 (never raises)
        return None
    with file.open("rb") as content:
        name = os.fsdecode(content.readline(4096)).removeprefix(after).strip()
    target = file.parent / name
    return target.resolve() if name and os.path.isdir(target) else None  # noqa: PTH112
