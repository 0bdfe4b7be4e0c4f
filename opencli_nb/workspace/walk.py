"""Which files of a folder count, and how each looks from the outside."""

from __future__ import annotations

import operator
import os
import stat
from collections.abc import Callable
from functools import lru_cache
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
    token: int  # stays the same for as long as the listing does
    stamps: dict[str, Stamp]  # of files and links, by their path from the root, with "/"
    recordings: list[str]


class _Folder(NamedTuple):
    names: list[str]
    paths: list[bytes]
    stamps: list[Stamp]
    files: dict[str, Stamp]
    children: list[str]


_NOTHING = _Folder([], [], [], {}, [])
_GONE: Stamp = (0, 0, 0, 0, 0)


def walk(root: str, skipped: frozenset[str], limit: int, known: int = 0) -> Listing | None:
    """List `root`, following no link and entering no path in `skipped`; None past `limit` files.

    If the listing's token is `known`, the caller has its stamps already, and they are left out.
    """
    memory = _memory(root, skipped)
    (earlier, listing), folders, recordings = memory[0], {}, []
    waiting, count = [""], 0
    while waiting:
        prefix = waiting.pop()
        place = os.path.join(root, prefix.replace("/", os.sep))  # noqa: PTH118 - pathlib is slow
        try:
            names = os.listdir(place)  # noqa: PTH208
        except OSError:
            continue
        if prefix and not _MARKERS.isdisjoint(names):
            recordings += [prefix[:-1]] if RECORDING_HEADER in names else []
            continue
        folder = folders[prefix] = _look(place, prefix, names, earlier.get(prefix, _NOTHING))
        waiting += [f"{prefix}{name}/" for name in folder.children if place + name not in skipped]
        if (count := count + len(folder.files)) > limit:
            return None
    if recordings != listing.recordings or _files(folders) != _files(earlier):
        stamps = {path: stamp for files in _files(folders) for path, stamp in files.items()}
        listing = Listing(int.from_bytes(os.urandom(8)), stamps, recordings)
    memory[0] = folders, listing
    return listing._replace(stamps={}) if listing.token == known else listing


@lru_cache(maxsize=8)
def _memory(root: str, skipped: frozenset[str]) -> list[tuple[dict[str, _Folder], Listing]]:
    """Holds the last walk, so that a folder that looks the same costs only its system calls."""
    return [({}, Listing(1, {}, []))]


def _files(folders: dict[str, _Folder]) -> list[dict[str, Stamp]]:
    return [folder.files for folder in folders.values()]


def _look(place: str, prefix: str, names: list[str], earlier: _Folder) -> _Folder:
    same_names = names == earlier.names
    paths = earlier.paths if same_names else [os.fsencode(place + name) for name in names]
    try:
        stamps = list(map(stamp_of, map(os.lstat, paths)))
    except OSError:
        stamps = list(map(_stamp_if_there, paths))
    if same_names and stamps == earlier.stamps:
        return earlier
    folder = _Folder(names, paths, stamps, {}, [])
    for name, stamp in zip(names, stamps, strict=True):
        if stat.S_ISREG(stamp[MODE]) or stat.S_ISLNK(stamp[MODE]):
            if (name[0] != "." and stamp[SIZE]) or not _is_noise(prefix, name, stamp):
                folder.files[prefix + name] = stamp
        elif stat.S_ISDIR(stamp[MODE]) and name not in SKIPPED_FOLDERS:
            folder.children.append(name)
    return folder


def _stamp_if_there(path: bytes) -> Stamp:
    try:
        return stamp_of(os.lstat(path))
    except OSError:
        return _GONE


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
