"""Which files of a folder count, and how each looks from the outside."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

RECORDING_HEADER = "opencli-run.json"

SKIPPED_FOLDERS = frozenset(
    {
        *(".git", ".hg", ".svn", ".jj"),
        *(".venv", ".tox", ".nox", ".pixi", ".direnv", "node_modules", "__pypackages__"),
        *("__pycache__", ".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"),
        *(".ipynb_checkpoints", ".virtual_documents", ".jupyter", ".Rproj.user", ".cc-writes"),
    }
)
# A folder that holds one of these is an environment, a cache or a recording, whatever its name.
_MARKERS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", RECORDING_HEADER})
_SKIPPED_FILES = frozenset(
    {".git", ".DS_Store", ".jupyter_ystore.db", ".jupyter_ystore.db-journal", ".coverage"}
)
_DRAFT_ENDINGS = (".swp", ".swx", ".tmp")
# While a sandboxed command runs, Claude Code puts an empty file at each of these that is free.
_PLACEHOLDERS = frozenset(
    {
        *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zprofile", ".ripgreprc"),
        *(".gitconfig", ".gitmodules", ".mcp.json", ".idea", ".vscode", ".claude"),
    }
)

Stamp = tuple[int, int, int, int, int]
MODE, SIZE, MODIFIED, CHANGED, INODE = range(5)
stamp_of: Callable[[os.stat_result], Stamp] = operator.attrgetter(
    "st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino"
)


class Listing(NamedTuple):
    stamps: dict[str, Stamp]  # of files and links, by their path from the root, with "/"
    recordings: list[str]


def walk(root: str, skipped: frozenset[str], limit: int) -> Listing | None:
    """List `root`, following no link and entering no path in `skipped`; None past `limit` files."""
    listing = Listing({}, [])
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        try:
            with os.scandir(f"{root}{os.sep}{prefix}") as found:
                entries = {entry.name: entry for entry in found}
        except OSError:
            continue
        if prefix and not _MARKERS.isdisjoint(entries):
            if RECORDING_HEADER in entries:
                listing.recordings.append(prefix[:-1])
            continue
        for name, entry in entries.items():
            if entry.is_file(follow_symlinks=False) or entry.is_symlink():
                try:
                    stamp = stamp_of(entry.stat(follow_symlinks=False))
                except OSError:
                    continue
                if (name[0] != "." and stamp[SIZE]) or not _is_noise(prefix, name, stamp):
                    listing.stamps[prefix + name] = stamp
            elif entry.is_dir() and name not in SKIPPED_FOLDERS and entry.path not in skipped:
                waiting.append(f"{prefix}{name}/")
        if len(listing.stamps) > limit:
            return None
    return listing


def is_left_out(root: Path, path: str, skipped: frozenset[str]) -> bool:
    """Whether `walk` would not reach the folder that `path` is in."""
    folders = [root / parent for parent in Path(path).parents[:-1]]
    return any(
        folder.name in SKIPPED_FOLDERS
        or str(folder) in skipped
        or any(os.path.lexists(folder / marker) for marker in _MARKERS)
        for folder in folders
    )


def _is_noise(prefix: str, name: str, stamp: Stamp) -> bool:
    if not stamp[SIZE] and (name in _PLACEHOLDERS or prefix.endswith(".claude/")):
        return True
    is_draft = name.startswith(".") and name.endswith(_DRAFT_ENDINGS)
    return is_draft or name in _SKIPPED_FILES or name.startswith((".~", ".nfs"))
