"""Removing what Claude Code's sandbox leaves in a folder.

To keep a command from making a file that configures programs, the sandbox puts an empty one in its
place. Some stay for good, and all do when `claude` is killed.

Before a command, the names that are free go on a list, which all chats in the folder share. Only
what is on it, and still empty, is ever removed. Removing a placeholder that is in use would lift
its protection, so each turn with a command holds a shared lock on the folder, and the last one out
clears up. The guard loads this file by its path, so it imports nothing of ours.
"""

import fcntl
import logging
import os
import re
import stat
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

_STAGING = ".claude/.cc-writes"
_IN_A_FOLDER = f"""
    .bash_profile .bashrc .gitconfig .gitmodules .idea .mcp.json .profile .ripgreprc .vscode
    .zprofile .zshrc .claude {_STAGING} .claude/agents .claude/commands .claude/hooks
    .claude/launch.json .claude/loop.md .claude/output-styles .claude/routines
    .claude/scheduled_tasks.json .claude/settings.json .claude/settings.local.json .claude/skills
    .claude/workflows
    """.split()
# Claude Code also makes some of these when it starts, for good. Those are writable, and stay.
_IN_GIT = """
    NOTES_MERGE_WORKTREE branches config.lock config.worktree glab-cli hooks remotes worktrees
    objects/info/alternates
    """.split()
_TRIES_TO_LOCK = 200

_log = logging.getLogger(__name__)


class Litter:
    """One process's part in keeping a folder clean. Its methods block, and none raises."""

    def __init__(self, folder: Path, free_names: Path) -> None:
        self._folder = folder
        self._free_names = free_names
        self._release: Callable[[], object] | None = None  # of our lock

    @property
    def expected(self) -> bool:
        return self._release is not None or os.path.lexists(self._free_names)

    def before_command(self, cwd: Path, git_folders: Iterable[Path]) -> None:
        below = [place for place in (cwd, *cwd.parents) if self._folder in place.parents]
        paths = [place / name for place in (self._folder, *below) for name in _IN_A_FOLDER]
        for git in git_folders:
            paths += [git / name for name in _IN_GIT]
            paths += [git.parent / ".claude", git.parent / _STAGING]
        try:
            if self._release is None:
                self.clear()  # after a crash of the whole machine
                lock = os.open(self._folder, os.O_RDONLY)
                # Also as Python exits, so that the guard can clear up.
                self._release = weakref.finalize(self, _unlock, lock)
                _lock_shared(lock)
        except OSError as error:
            _log.info("%s cannot be locked: %s", self._folder, error)
        try:
            free = {path for path in paths if not os.path.lexists(path)}
            free |= {path for path in paths if path.match(_STAGING)}  # never the user's own
            self._note(free - self._listed())
        except OSError as error:
            _log.info("The sandbox's placeholders in %s will stay: %s", self._folder, error)

    def clear(self) -> None:
        """Give up our lock, and clear up unless a command may still be running."""
        if release := self._release:
            self._release = None
            release()
        if not os.path.lexists(self._free_names):
            return
        try:
            lock = os.open(self._folder, os.O_RDONLY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._remove_listed()
            finally:
                _unlock(lock)
        except OSError as error:
            _log.debug("%s is not cleared up now: %s", self._folder, error)

    def _remove_listed(self) -> None:
        present = [path for path in self._listed() if os.path.lexists(path)]
        if present and _mount_points().intersection(present):
            return  # a background command, or one from a terminal's `claude`
        for path in sorted(present, reverse=True):  # a folder's content before itself
            with suppress(OSError):  # it is not empty, so not a placeholder
                _remove_if_placeholder(path)
        self._free_names.unlink(missing_ok=True)

    def _listed(self) -> set[Path]:
        try:
            names = self._free_names.read_bytes().split(b"\0")[:-1]
        except FileNotFoundError:
            return set()
        return {Path(os.fsdecode(name)) for name in names}

    def _note(self, paths: set[Path]) -> None:
        if paths:
            self._free_names.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with self._free_names.open("ab", buffering=0) as file:
                file.write(b"".join(os.fsencode(path) + b"\0" for path in paths))


def _lock_shared(descriptor: int) -> None:
    """Wait for a chat that is clearing up, but not for ever: any program can lock a folder."""
    for _ in range(_TRIES_TO_LOCK):
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return
        time.sleep(0.01)


def _unlock(descriptor: int) -> None:
    with suppress(OSError):  # this disk has no locks
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # a fork may have a copy, which closing would miss
    os.close(descriptor)


def _remove_if_placeholder(path: Path) -> None:
    if path.parent.resolve() != path.parent:
        return  # a link has taken a folder's place, and may lead anywhere
    found = path.lstat()
    is_empty_file = stat.S_ISREG(found.st_mode) and found.st_size == 0
    if is_empty_file and not found.st_mode & stat.S_IWUSR:
        path.unlink()
    elif stat.S_ISDIR(found.st_mode) and path.name in (".claude", ".cc-writes"):
        path.rmdir()


def _mount_points() -> set[Path]:
    """What any running sandbox has mounted something on. Only Linux has these."""
    points: set[bytes] = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended
            if (process / "comm").read_bytes() == b"bwrap\n":
                table = (process / "mountinfo").read_bytes()
                points.update(line.split(b" ")[4] for line in table.splitlines())
    unescaped = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), p) for p in points)
    return {Path(os.fsdecode(point)) for point in unescaped}
