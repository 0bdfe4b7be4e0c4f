"""Which files of a folder count, and how each looks from the outside."""

import os
import stat
from collections import deque
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from opencli_nb.file_changes import versions
from opencli_nb.file_changes.versions import MODE, SIZE, Files, Stamp, is_file_or_link, stamp_of
from opencli_nb.logs import log

RECORDING_HEADER = "opencli-run.json"

REBUILT_FOLDERS = frozenset({"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"})
IGNORED_FOLDERS = REBUILT_FOLDERS | {
    *(".hypothesis", ".ipynb_checkpoints", ".virtual_documents", ".Rproj.user", ".cc-writes")
}
# These are not copied, but their loss is noticed, down to this depth.
_ANY_DEPTH = 100
_WATCHED_FOLDERS = {
    **dict.fromkeys((".git", ".hg", ".svn", ".jj"), 0),
    **dict.fromkeys((".tox", ".nox", ".pixi", ".direnv", "node_modules", "__pypackages__"), 0),
    ".venv": 1,
    ".cache": _ANY_DEPTH,
    ".jupyter": _ANY_DEPTH,
}
# A folder that holds one of these is an environment, a cache or a recording, whatever its name.
_MARKERS = {RECORDING_HEADER: _ANY_DEPTH, "conda-meta": 1, "pyvenv.cfg": 1, "CACHEDIR.TAG": 1}
MOST_WATCHED = 2000  # names in one such folder
SKIPPED_FOLDERS = IGNORED_FOLDERS | set(_WATCHED_FOLDERS)
_ENVIRONMENT_FOLDERS = frozenset("bin etc include Include lib lib64 Lib man Scripts share".split())
_ENVIRONMENT = _ENVIRONMENT_FOLDERS | {"pyvenv.cfg", ".gitignore", ".lock", "CACHEDIR.TAG"}

_SKIPPED_FILES = frozenset(
    {".DS_Store", ".jupyter_ystore.db", ".jupyter_ystore.db-journal", ".coverage"}
)
_DRAFT_ENDINGS = (".swp", ".swx", ".tmp")
# While a sandboxed command runs, Claude Code puts an empty file at each of these that is free.
_PLACEHOLDERS = frozenset(
    {
        *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zprofile", ".ripgreprc"),
        *(".gitconfig", ".gitmodules", ".mcp.json", ".idea", ".vscode", ".claude"),
    }
)


class FolderContents(NamedTuple):
    """Paths are from the root, with "/"."""

    token: int  # stays the same for as long as the listing does
    stamps: dict[str, Stamp]  # of files and links
    recordings: list[str]
    others: Files  # folders, and what is only watched


class _Folder(NamedTuple):
    names: list[str]
    paths: list[bytes]
    stamps: list[Stamp]
    files: dict[str, Stamp]
    children: dict[str, int]  # modes by name


_NOTHING = _Folder([], [], [], {}, {})
_GONE: Stamp = (0, 0, 0, 0, 0)
NO_LISTING = FolderContents(0, {}, [], {})


def walk(
    root: str, skipped: frozenset[str], limit: int, known: int = 0, thorough: bool = False
) -> FolderContents | None:
    """List `root`, following no link and entering no path in `skipped`; None past `limit` paths.

    If the listing's token is `known`, the caller has it already, and its content is left out.
    `thorough` adds what a revert needs beyond a recording's inputs.
    """
    memory = _memory(root, skipped, thorough)
    earlier, listing = memory[0]
    found = _Walk(root, skipped, earlier, thorough)
    if not found.run(limit):
        return None
    same_others = (found.recordings, found.others) == (listing.recordings, listing.others)
    if not same_others or _files(found.folders) != _files(earlier):
        stamps = {path: stamp for files in _files(found.folders) for path, stamp in files.items()}
        token = int.from_bytes(os.urandom(8))
        listing = FolderContents(token, stamps, found.recordings, found.others)
    memory[0] = found.folders, listing
    return NO_LISTING._replace(token=known) if listing.token == known else listing


@lru_cache(maxsize=8)
def _memory(*_walk: object) -> list[tuple[dict[str, _Folder], FolderContents]]:
    """Holds the last walk, so that a folder that looks the same costs only its system calls."""
    return [({}, NO_LISTING._replace(token=1))]


def _files(folders: dict[str, _Folder]) -> list[dict[str, Stamp]]:
    return [folder.files for folder in folders.values()]


class _Walk:
    def __init__(
        self, root: str, skipped: frozenset[str], earlier: dict[str, _Folder], thorough: bool
    ) -> None:
        self.folders: dict[str, _Folder] = {}
        self.recordings: list[str] = []
        self.others: Files = {}
        self._root = os.path.join(root, "")  # noqa: PTH118 - pathlib is slow
        self._skipped = skipped
        self._earlier = earlier
        self._thorough = thorough

    def run(self, limit: int) -> bool:
        waiting = [""]
        files = 0
        while waiting:
            prefix = waiting.pop()
            if folder := self._list(prefix):
                self.folders[prefix] = folder
                waiting += self._children_to_enter(prefix, folder)
                files += len(folder.files)
            if max(files, len(self.others)) > limit:
                return False
        return True

    def _list(self, prefix: str) -> _Folder | None:
        try:
            names = os.listdir(self._root + prefix)  # noqa: PTH208
        except OSError as error:
            log.debug("A folder cannot be listed: %s", error)
            return None
        if prefix and not _MARKERS.keys().isdisjoint(names):
            marker = next(name for name in _MARKERS if name in names)
            is_also_a_project = marker == "pyvenv.cfg" and not _ENVIRONMENT.issuperset(names)
            if not (is_also_a_project and self._thorough):
                if marker == RECORDING_HEADER:
                    self.recordings.append(prefix[:-1])
                self._watch(prefix, _MARKERS[marker])
                return None
        return self._look(prefix, names)

    def _look(self, prefix: str, names: list[str]) -> _Folder:
        earlier = self._earlier.get(prefix, _NOTHING)
        same_names = names == earlier.names
        place = self._root + prefix
        paths = earlier.paths if same_names else [os.fsencode(place + name) for name in names]
        try:
            stamps = list(map(stamp_of, map(os.lstat, paths)))
        except OSError:
            stamps = [versions.stamp_at(path) or _GONE for path in paths]
        if same_names and stamps == earlier.stamps:
            return earlier
        folder = _Folder(names, paths, stamps, {}, {})
        for name, stamp in zip(names, stamps, strict=True):
            if is_file_or_link(stamp[MODE]):
                if (name[0] != "." and stamp[SIZE]) or self._counts(prefix, name, stamp):
                    folder.files[prefix + name] = stamp
            elif stat.S_ISDIR(stamp[MODE]) and name not in IGNORED_FOLDERS:
                folder.children[name] = stamp[MODE]
        return folder

    def _counts(self, prefix: str, name: str, stamp: Stamp) -> bool:
        if name == ".git":  # it says where a worktree's repository is on this machine
            return self._thorough
        if not stamp[SIZE] and may_be_placeholder(prefix + name):
            return False
        return not is_noise(name)

    def _children_to_enter(self, prefix: str, folder: _Folder) -> list[str]:
        in_environment = bool(prefix) and f"{prefix}pyvenv.cfg" in folder.files
        entered = []
        for name, mode in folder.children.items():
            path = f"{prefix}{name}/"
            if self._root + prefix + name in self._skipped:
                continue
            if name in _WATCHED_FOLDERS or (in_environment and name in _ENVIRONMENT_FOLDERS):
                self._watch(path, _WATCHED_FOLDERS.get(name, 0))
                continue
            entered.append(path)
            # The sandbox makes `.claude` and folders in it while a command runs.
            if self._thorough and name != ".claude" and not prefix.endswith(".claude/"):
                self.others[path] = versions.folder_version(mode)
        return entered

    def _watch(self, path: str, depth: int) -> None:
        """Note the names in a folder that is left out, those nearest its top first."""
        if not self._thorough:
            return
        with suppress(OSError):  # it has gone meanwhile
            self.others[path] = versions.unkept_version(os.lstat(self._root + path))
        most = len(self.others) + MOST_WATCHED
        waiting = deque([(path, depth)] if depth else [])
        while waiting and len(self.others) < most:
            prefix, depth = waiting.popleft()
            for name in self._names_in(prefix)[: most - len(self.others)]:
                self.others[prefix + name] = versions.UNKEPT
                if depth > 1 and name.endswith("/"):
                    waiting.append((prefix + name, depth - 1))

    def _names_in(self, prefix: str) -> list[str]:
        try:
            with os.scandir(self._root + prefix) as entries:
                return [
                    f"{entry.name}/" if entry.is_dir(follow_symlinks=False) else entry.name
                    for entry in entries
                    if entry.path not in self._skipped
                    and entry.name not in IGNORED_FOLDERS
                    and not is_noise(entry.name)
                ]
        except OSError as error:
            log.debug("A folder cannot be watched: %s", error)
            return []


def is_left_out(root: Path, path: str, skipped: frozenset[str]) -> bool:
    """Whether `path` is in an environment, a cache, a recording or the like."""
    folders = [root / parent for parent in Path(path).parents[:-1]]
    return any(
        folder.name in SKIPPED_FOLDERS
        or str(folder) in skipped
        or any(os.path.lexists(folder / marker) for marker in _MARKERS)
        for folder in folders
    )


def is_noise(name: str) -> bool:
    """Whether an editor or a tool keeps a file of this name for itself."""
    is_draft = name.startswith(".") and name.endswith(_DRAFT_ENDINGS)
    return is_draft or name in _SKIPPED_FILES or name.startswith((".~", ".nfs"))


def may_be_placeholder(path: str) -> bool:
    """Whether an empty file at `path` is taken for the sandbox's."""
    folder, _, name = path.rpartition("/")
    return name in _PLACEHOLDERS or folder.endswith(".claude")
