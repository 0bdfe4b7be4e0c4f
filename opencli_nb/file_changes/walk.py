"""Which files of a folder count, and how each looks from the outside."""

import os
import stat
from collections import deque
from contextlib import suppress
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
MARKERS = {RECORDING_HEADER: _ANY_DEPTH, "conda-meta": 1, "pyvenv.cfg": 1, "CACHEDIR.TAG": 1}
MOST_WATCHED = 2000  # names in one such folder
SKIPPED_FOLDERS = IGNORED_FOLDERS | set(_WATCHED_FOLDERS)
_ENVIRONMENT_FOLDERS = frozenset("bin etc include Include lib lib64 Lib man Scripts share".split())
_ENVIRONMENT = _ENVIRONMENT_FOLDERS | {"pyvenv.cfg", ".gitignore", ".lock", "CACHEDIR.TAG"}

_SKIPPED_FILES = frozenset(
    {".DS_Store", ".jupyter_ystore.db", ".jupyter_ystore.db-journal", ".coverage"}
)
_INDEXES = (".db-shm", ".sqlite-shm", ".sqlite3-shm")  # SQLite writes these even to read
_DRAFT_ENDINGS = (".swp", ".swx", ".tmp")
# While a sandboxed command runs, Claude Code puts an empty file at each of these that is free.
_PLACEHOLDERS = frozenset(
    {
        *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zprofile", ".ripgreprc"),
        *(".gitconfig", ".gitmodules", ".mcp.json", ".idea", ".vscode", ".claude"),
    }
)


class Folder(NamedTuple):
    """What one folder adds to a listing. Paths are from the root, and a folder's ends in "/"."""

    files: dict[str, Stamp]  # and links
    others: Files  # folders, and what is only watched
    children: dict[str, int | None]  # with the depth of those that are only watched
    hard_linked: set[str]
    marker: str | None = None  # the name that makes it an environment or the like


class _Sight(NamedTuple):
    names: list[str]
    paths: list[bytes]
    stamps: list[Stamp]
    folder: Folder


class FolderReader:
    """Reads the folders in `root`, following no link and entering no path in `skipped`.

    `thorough` adds what a revert needs beyond a recording's inputs.
    """

    def __init__(self, root: str, skipped: frozenset[str], thorough: bool) -> None:
        self.root = os.path.join(root, "")  # noqa: PTH118 - pathlib is slow
        self._skipped = skipped
        self._thorough = thorough
        self._sights: dict[str, _Sight] = {}

    def read(self, prefix: str, depth: int | None) -> Folder | None:
        """None if it cannot be listed. One that looks the same costs only its system calls."""
        if depth is not None:
            return Folder({}, self._watched(prefix, depth), {}, set())
        try:
            names = os.listdir(self.root + prefix)  # noqa: PTH208
        except OSError as error:
            log.debug("A folder cannot be listed: %s", error)
            return None
        marker = None
        if prefix and not MARKERS.keys().isdisjoint(names):
            marker = next(name for name in MARKERS if name in names)
            is_also_a_project = marker == "pyvenv.cfg" and not _ENVIRONMENT.issuperset(names)
            if not (is_also_a_project and self._thorough):
                return Folder({}, self._watched(prefix, MARKERS[marker]), {}, set(), marker)
        return self._look(prefix, names, marker)

    def read_again(self, folder: Folder, prefix: str, name: str) -> None:
        """Bring one file of `folder` up to date, in place."""
        self.forget(prefix)
        folder.files.pop(prefix + name, None)
        folder.hard_linked.discard(prefix + name)
        if status := _status(os.fsencode(self.root + prefix + name)):
            self._add_file(folder, prefix, name, status)

    def forget(self, prefix: str) -> None:
        self._sights.pop(prefix, None)

    def _look(self, prefix: str, names: list[str], marker: str | None) -> Folder:
        earlier = self._sights.get(prefix)
        if earlier and earlier.names == names:
            paths = earlier.paths
        else:
            earlier = None
            paths = [os.fsencode(self.root + prefix + name) for name in names]
        with suppress(OSError):  # one has gone meanwhile
            if earlier and earlier.stamps == list(map(stamp_of, map(os.lstat, paths))):
                return earlier.folder
        folder = Folder({}, {}, {}, set(), marker)
        stamps = []
        for name, status in zip(names, map(_status, paths), strict=True):
            if status is None:
                continue
            if stat.S_ISDIR(status.st_mode):
                self._add_child(folder, prefix, name, status.st_mode)
            stamps.append(self._add_file(folder, prefix, name, status))
        self._sights[prefix] = _Sight(names, paths, stamps, folder)
        return folder

    def _add_file(self, folder: Folder, prefix: str, name: str, status: os.stat_result) -> Stamp:
        stamp = stamp_of(status)
        if is_file_or_link(stamp[MODE]) and not (self._thorough and name.endswith(_INDEXES)):
            if status.st_nlink > 1:
                folder.hard_linked.add(prefix + name)
            if (name[0] != "." and stamp[SIZE]) or self._counts(prefix, name, stamp):
                folder.files[prefix + name] = stamp
        return stamp

    def _counts(self, prefix: str, name: str, stamp: Stamp) -> bool:
        if name == ".git":  # it says where a worktree's repository is on this machine
            return self._thorough
        if not stamp[SIZE] and may_be_placeholder(prefix + name):
            return False
        return not is_noise(name)

    def _add_child(self, folder: Folder, prefix: str, name: str, mode: int) -> None:
        if name in IGNORED_FOLDERS or self.root + prefix + name in self._skipped:
            return
        path = f"{prefix}{name}/"
        if name in _WATCHED_FOLDERS or (folder.marker and name in _ENVIRONMENT_FOLDERS):
            folder.children[path] = _WATCHED_FOLDERS.get(name, 0)
            return
        folder.children[path] = None
        # The sandbox makes `.claude` and folders in it while a command runs.
        if self._thorough and name != ".claude" and not prefix.endswith(".claude/"):
            folder.others[path] = versions.folder_version(mode)

    def _watched(self, path: str, depth: int) -> Files:
        """The names in a folder that is left out, those nearest its top first."""
        found: Files = {}
        if not self._thorough:
            return found
        with suppress(OSError):  # it has gone meanwhile
            found[path] = versions.unkept_version(os.lstat(self.root + path))
        most = len(found) + MOST_WATCHED
        waiting = deque([(path, depth)] if depth else [])
        while waiting and len(found) < most:
            prefix, depth = waiting.popleft()
            for name in self._names_in(prefix)[: most - len(found)]:
                found[prefix + name] = versions.UNKEPT
                if depth > 1 and name.endswith("/"):
                    waiting.append((prefix + name, depth - 1))
        return found

    def _names_in(self, prefix: str) -> list[str]:
        try:
            with os.scandir(self.root + prefix) as entries:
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


def _status(path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def is_left_out(root: Path, path: str, skipped: frozenset[str]) -> bool:
    """Whether `path` is in an environment, a cache, a recording or the like."""
    folders = [root / parent for parent in Path(path).parents[:-1]]
    return any(
        folder.name in SKIPPED_FOLDERS
        or str(folder) in skipped
        or any(os.path.lexists(folder / marker) for marker in MARKERS)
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
