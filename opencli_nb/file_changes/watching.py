"""Hearing from Linux where a folder has changed, so that the rest need not be looked at.

The events are read on demand. Linux queues each before the call that caused it returns, so all
that a command did is there once it has ended. A watcher with a thread could not promise that.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from opencli_nb.file_changes.open_files import OpenFiles
from opencli_nb.logs import swallowing

# On any other kind, such as NFS or FUSE, files can change without this machine's knowledge.
_LOCAL_DISKS = frozenset("btrfs ext2 ext3 ext4 f2fs overlay tmpfs xfs zfs".split())
_ALLOWANCE = Path("/proc/sys/fs/inotify/max_user_watches")
_OUR_SHARE = 8  # one part in so many, for each folder; editors need watches too


class News(NamedTuple):
    """Paths are from the root."""

    files: set[str]
    folders: set[str]  # anything in them may have changed


class Watcher:
    def __init__(self, root: str, ground: "_Ground") -> None:
        from inotify_simple import INotify, flags, masks

        self.unwatched: set[str] = set()  # folders that were added in vain
        self._root = root
        self._room = int(_ALLOWANCE.read_text()) // _OUR_SHARE
        self._events = INotify()
        changes = masks.ALL_EVENTS & ~(flags.ACCESS | flags.OPEN | flags.CLOSE_NOWRITE)
        self._mask = changes | flags.ONLYDIR | flags.DONT_FOLLOW
        self._of_a_folder = int(flags.ISDIR)
        self._overflow = int(flags.Q_OVERFLOW)
        self._watches: dict[str, int] = {}
        self._prefixes: dict[int, str] = {}
        self._open_files = OpenFiles(root)
        self._ground = ground

    def add(self, prefix: str, parent: str) -> None:
        """Watch the folder that is at `prefix` now."""
        watch = self._watch(prefix, parent)
        if watch is not None and watch == self._watches.get(prefix):
            return
        self.remove(prefix)
        if watch is None:
            self.unwatched.add(prefix)
            return
        if (earlier_name := self._prefixes.get(watch)) is not None:
            del self._watches[earlier_name]
            self.unwatched.add(earlier_name)
        self._watches[prefix] = watch
        self._prefixes[watch] = prefix

    def remove(self, prefix: str) -> None:
        self.unwatched.discard(prefix)
        if (watch := self._watches.pop(prefix, None)) is not None:
            del self._prefixes[watch]
            with suppress(OSError):  # it went with its folder
                self._events.rm_watch(watch)

    def news(self) -> News | None:
        """Since the last call. None if some may be missing; this watcher is then of no more use."""
        # In this order, since a file that is closed in between leaves an event.
        news = News(self._open_files.perhaps_written(), set())
        for watch, mask, _, name in self._events.read(timeout=0):
            if mask & self._overflow:
                return None
            prefix = self._prefixes.get(watch)
            if prefix is None:
                continue
            if not name:
                news.folders.add(prefix)
            elif mask & self._of_a_folder:
                news.folders.add(f"{prefix}{name}/")
            else:
                news.files.add(prefix + name)
        return news if _ground_of(self._root) == self._ground else None

    def _watch(self, prefix: str, parent: str) -> int | None:
        has_room = prefix in self._watches or len(self._watches) < self._room
        # Only a watch on its parent tells that a folder has moved with it.
        if not has_room or (prefix and parent not in self._watches):
            return None
        if self._root + prefix in self._ground.remote:
            return None
        with suppress(OSError):
            return int(self._events.add_watch(self._root + prefix, self._mask))
        return None


def start_watching(root: str) -> Watcher | None:
    """None where that is not possible. `root` ends in "/"."""
    if sys.platform == "linux":
        with swallowing(OSError):  # as when the user has too many watchers
            ground = _ground_of(root)
            return None if root in ground.remote else Watcher(root, ground)
    return None


class _Ground(NamedTuple):
    """What no event tells of: a folder above has moved, or something is mounted."""

    inode: int | None
    mounts: list[tuple[str, str]]  # above and in the root, with their kinds
    remote: set[str]  # the root and the mounts in it, as far as they are not local


def _ground_of(root: str) -> _Ground:
    import psutil

    everywhere = psutil.disk_partitions(all=True)
    mounts = [(os.path.join(it.mountpoint, ""), it.fstype) for it in everywhere]  # noqa: PTH118
    above = sorted((it for it in mounts if root.startswith(it[0])), key=lambda it: len(it[0]))
    within = [(place, kind) for place, kind in mounts if place.startswith(root)]
    kinds = {root: above[-1][1] if above else "", **dict(within)}
    remote = {place for place, kind in kinds.items() if kind not in _LOCAL_DISKS}
    inode = None
    with suppress(OSError):
        inode = os.lstat(root).st_ino
    return _Ground(inode, above + within, remote)
