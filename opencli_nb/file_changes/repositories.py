"""Keeping the history of a folder's git repositories restorable.

Each `.git` has a mirror. Git never changes an object, so objects are hard links, which take no
room. The mirror follows ordinary work, and is called a lineage. Once history has been destroyed,
that lineage is left as it was, and a new one begins.
"""

import errno
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from opencli_nb.file_changes import git_command
from opencli_nb.file_changes.store import MB, Store, folder_key
from opencli_nb.file_changes.versions import UNKEPT, Files, lineage_of, repository_version
from opencli_nb.files import make_private_folder, write_atomically
from opencli_nb.logs import log, swallowing
from opencli_nb.stored import lock_for

MOST_REPOSITORIES = 20
LARGEST_COPIED = 1024 * MB  # for one on another disk than ours, which cannot be linked
_CLOCK_TICK = 2  # seconds, on the coarsest file systems
_NO_LINKS = (errno.EXDEV, errno.EPERM, errno.EMLINK, errno.ENOTSUP)


def is_repository_path(path: str) -> bool:
    return path == ".git/" or path.endswith("/.git/")


def keep_all(folder: Path, paths: list[str], store: Path) -> Files:
    """Bring the mirrors of these `.git` folders up to date, and return their versions."""
    return {path: _keep(folder / path, Store(store)) for path in paths}


def restore(version: str, place: Path, store: Store) -> None:
    """Put a history at `place`, which is free. Its mirror follows it again from now on."""
    lineage = lineage_of(version) or ""
    try:
        _Mirror(store.set_aside(lineage), place, room=None).update()
    except OSError:
        shutil.rmtree(place, ignore_errors=True)
        raise
    write_atomically(_pointer(place, store), lineage)


def _keep(repository: Path, store: Store) -> str:
    pointer = _pointer(repository, store)
    with swallowing(OSError), lock_for(pointer):
        lineage = _follow(repository, pointer, store)
        return repository_version(lineage, _state(store.set_aside(lineage)))
    return UNKEPT


def _follow(repository: Path, pointer: Path, store: Store) -> str:
    """Update the repository's lineage, or begin another. Returns its name."""
    lineage = pointer.read_text() if pointer.exists() else ""
    copy = store.set_aside(lineage)
    if lineage and copy.is_dir() and _is_whole(copy) == _is_whole(repository):
        mirror = _Mirror(repository, copy, room=_room(store))
        if not mirror.would_drop_objects() or _holds_history_of(repository, copy):
            mirror.update()
            os.utime(copy)
            return lineage
    lineage = os.urandom(8).hex()
    copy = store.set_aside(lineage)
    try:
        make_private_folder(copy.parent)
        _Mirror(repository, copy, room=_room(store)).update()
    except OSError:
        shutil.rmtree(copy, ignore_errors=True)
        raise
    write_atomically(pointer, lineage)
    return lineage


def _pointer(repository: Path, store: Store) -> Path:
    return store.path / "repositories" / folder_key(repository)


def _room(store: Store) -> int:
    return min(LARGEST_COPIED, shutil.disk_usage(store.path).free // 4)


def _is_whole(repository: Path) -> bool:
    return all((repository / name).exists() for name in ("HEAD", "objects", "refs"))


def _holds_history_of(repository: Path, copy: Path) -> bool:
    """Whether all that the copy's branches, tags and stash reach is still there, as after a gc."""
    try:
        old = git_command.git_in(copy, GIT_DIR=str(copy))
        new = git_command.git_in(repository, GIT_DIR=str(repository))
        tips = set(git_command.run(old, "rev-parse", "--all").decode().split())
        options = ("--objects", "--quiet", "--missing=allow-promisor")
        git_command.run(new, "rev-list", *options, "--all", *tips)
    except git_command.GitFailed as error:
        log.info("%s has lost some of its history: %s", repository, error)
        return False
    return True


def _state(copy: Path) -> str:
    """Changes with every commit, but not with a mere `git status`."""
    digest = hashlib.sha256()
    for file in [copy / "HEAD", copy / "packed-refs", *sorted(copy.glob("refs/**/*"))]:
        with suppress(OSError):  # a folder, or no packed refs
            digest.update(os.fsencode(file.relative_to(copy)) + file.read_bytes())
    return digest.hexdigest()[:16]


class _Mirror:
    """The differences between two `.git` folders, and the way to remove them."""

    def __init__(self, source: Path, copy: Path, room: int | None) -> None:
        self._source = source
        self._copy = copy
        self._room = room
        self._new: list[str] = []  # files
        self._gone: list[str] = []
        self._folders: dict[str, int] = {}  # those that were looked into, with their times
        self._compare("", source.stat().st_mtime_ns)

    def would_drop_objects(self) -> bool:
        return any(map(_is_in_objects, self._gone))

    def update(self) -> None:
        self._check_room()
        for path in self._gone:
            gone = self._copy / path
            if gone.is_dir() and not gone.is_symlink():
                shutil.rmtree(gone)
            else:
                gone.unlink()
        for path in self._folders:
            (self._copy / path).mkdir(parents=True, exist_ok=True)
        for path in self._new:
            with suppress(FileNotFoundError):  # git has packed or replaced it meanwhile
                self._bring(path)
        for path, modified in self._folders.items():
            # A folder that gains an object within one tick of its clock keeps its time.
            if _holds_loose_objects(path) and time.time() - modified / 1e9 > _CLOCK_TICK:
                os.utime(self._copy / path, ns=(modified, modified))

    def _compare(self, prefix: str, modified: int) -> None:
        self._folders[prefix] = modified
        wanted = dict(_entries(self._source / prefix))
        present = dict(_entries(self._copy / prefix)) if (self._copy / prefix).is_dir() else {}
        self._gone += [prefix + name for name in present.keys() - wanted.keys()]
        for name, entry in wanted.items():
            path = prefix + name
            copied = present.get(name)
            if copied and _holds_loose_objects(prefix):
                continue
            status = entry.stat(follow_symlinks=False)
            same = copied is not None and _look_alike(status, copied.stat(follow_symlinks=False))
            if name.endswith("/") and not (same and _holds_loose_objects(path)):
                self._compare(path, status.st_mtime_ns)
            elif not same:
                self._new.append(path)

    def _check_room(self) -> None:
        same_disk = self._source.stat().st_dev == self._copy.parent.stat().st_dev
        if self._room is None or same_disk:
            return
        if sum((self._source / path).lstat().st_size for path in self._new) > self._room:
            raise OSError(errno.EFBIG, "it is on another disk, and too large to copy")

    def _bring(self, path: str) -> None:
        source = self._source / path
        copy = self._copy / path
        copy.unlink(missing_ok=True)
        if _is_in_objects(path):
            try:
                os.link(source, copy, follow_symlinks=False)
                return
            except OSError as error:
                if error.errno not in _NO_LINKS:
                    raise
        shutil.copy2(source, copy, follow_symlinks=False)


def _entries(folder: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """By name, with "/" after a folder's. Locks and drafts belong to a git that is at work."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield f"{entry.name}/", entry
            elif entry.is_symlink() or entry.is_file():
                is_draft = entry.name.endswith(".lock") or entry.name.startswith(("tmp_", ".tmp-"))
                if not is_draft:
                    yield entry.name, entry


def _look_alike(one: os.stat_result, other: os.stat_result) -> bool:
    is_folder = stat.S_ISDIR(one.st_mode)
    return one.st_mtime_ns == other.st_mtime_ns and (is_folder or one.st_size == other.st_size)


def _is_in_objects(path: str) -> bool:
    """Submodules and Git LFS have objects of their own."""
    return "objects" in path.split("/")[:-1]


def _holds_loose_objects(folder: str) -> bool:
    return folder.startswith("objects/") and len(folder) == len("objects/00/")
