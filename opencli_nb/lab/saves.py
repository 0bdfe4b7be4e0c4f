"""Reporting what people do to files in Jupyter, so that no chat takes it for its agent's work."""

import atexit
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jupyter_server.services.contents.fileio import FileManagerMixin

from opencli_nb.file_changes import activity, announcements
from opencli_nb.file_changes.activity import Presence
from opencli_nb.file_changes.announcements import MOST_PATHS, Announcement, name_of
from opencli_nb.file_changes.tree import walk
from opencli_nb.file_changes.versions import is_unkept, printable


def report_saves(manager: Any) -> None:
    """`manager` is the server's contents manager. One that keeps no files here is left alone."""
    if not isinstance(manager, FileManagerMixin):
        return
    reporter = _Reporter(manager)
    root = name_of(reporter.root, folder=True)
    atexit.register(activity.withdraw, activity.announce(Presence(role="jupyter", place=root)))


class _Reporter:
    def __init__(self, manager: Any) -> None:
        self._manager = manager
        self.root = Path(manager.root_dir).resolve()
        self._saving: dict[Path, Announcement] = {}
        manager.register_pre_save_hook(self._before_saving)
        manager.register_post_save_hook(self._after_saving)
        # These have no hooks.
        self._wrap("delete_file", lambda path: self._moving(path, path))
        self._wrap("rename_file", self._moving)
        self._wrap("restore_checkpoint", lambda checkpoint_id, path: self._moving(path, path))
        self._wrap("copy", self._copying)

    def _before_saving(self, model: dict[str, Any], path: str, **_: object) -> None:
        with self._never_failing():
            file = self._place(path).resolve()
            self._end_saving(file)  # one that failed has had no end
            name = name_of(file, folder=model.get("type") == "directory")
            self._saving[file] = Announcement(announcements.with_missing_folders(name), "editor")

    def _after_saving(self, os_path: str, **_: object) -> None:
        with self._never_failing():
            self._end_saving(Path(os_path).resolve())

    def _end_saving(self, file: Path) -> None:
        if announcement := self._saving.pop(file, None):
            announcement.end()

    def _moving(self, old_path: str, new_path: str) -> Announcement:
        old = self._place(old_path)
        new = self._place(new_path)
        if old.is_symlink() or not old.is_dir():
            return Announcement([name_of(old), name_of(new)], "editor")
        ends = [name_of(old, folder=True), name_of(new, folder=True)]
        listing = walk(str(old), frozenset(), MOST_PATHS, thorough=True)
        if listing is None or any(map(is_unkept, listing.others.values())):
            return Announcement(ends, "editor", exactly=False)
        inside = ["", *map(printable, [*listing.stamps, *listing.others])]
        return Announcement([end + name for end in ends for name in inside], "editor")

    def _copying(self, from_path: str, to_path: str | None = None) -> Announcement | None:
        """A file is copied by saving it. A folder is not, and Jupyter picks the copy's name."""
        source = self._place(from_path)
        if not source.is_dir():
            return None
        place = source if to_path is None else self._place(to_path)
        holder = place if to_path is not None and place.is_dir() else place.parent
        return Announcement([name_of(holder, folder=True)], "editor", exactly=False)

    def _place(self, path: str) -> Path:
        """With no link in the folders above it, as chats know it."""
        place = self.root / path.strip("/")
        return Path(os.path.realpath(place.parent)) / place.name

    def _wrap(self, name: str, begin: Callable[..., Announcement | None]) -> None:
        method = getattr(self._manager, name)

        @contextmanager
        def reporting(*arguments: Any, **named: Any) -> Iterator[None]:
            announcement = None
            with self._never_failing():
                announcement = begin(*arguments, **named)
            try:
                yield
            finally:
                with self._never_failing():
                    if announcement:
                        announcement.end()

        def plain(*arguments: Any, **named: Any) -> Any:
            with reporting(*arguments, **named):
                return method(*arguments, **named)

        async def awaited(*arguments: Any, **named: Any) -> Any:
            with reporting(*arguments, **named):
                return await method(*arguments, **named)

        wrapper = awaited if inspect.iscoroutinefunction(method) else plain
        setattr(self._manager, name, functools.wraps(method)(wrapper))

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        """No fault of ours may cost someone a save."""
        try:
            yield
        except Exception:
            self._manager.log.exception("opencli-nb could not report a change to its chats")
