"""What a chat's commands did between two looks at its folder.

A difference is taken out only where someone else has reported writing exactly that. Where someone
may have written it, it stays, with a doubt.
"""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil
from jupyter_core.paths import jupyter_runtime_dir
from msgspec import Struct
from msgspec.structs import replace

from opencli_nb.conversation.model import Doubt
from opencli_nb.file_changes import versions
from opencli_nb.file_changes.activity import Presence, Write
from opencli_nb.file_changes.announcements import name_of
from opencli_nb.file_changes.listings import own_folders
from opencli_nb.file_changes.repositories import is_repository_path
from opencli_nb.file_changes.snapshots import Snapshots
from opencli_nb.file_changes.survey import Survey
from opencli_nb.file_changes.versions import UNKEPT, folders_above, on_disk
from opencli_nb.file_changes.walk import is_left_out, is_noise, may_be_placeholder
from opencli_nb.logs import swallowing

CLOCK_SLACK = 0.02  # a file's time lags behind the clock by up to a tick


def is_within(moment: float, spans: Iterable[tuple[float, float]]) -> bool:
    """`moment` is a file's time."""
    return any(start - CLOCK_SLACK <= moment <= end for start, end in spans)


class FolderLook(Survey, kw_only=True):
    """Each path was as it says at some moment from `start` to `end`."""

    start: float
    end: float


class Difference(Struct, omit_defaults=True):
    path: str
    before: str | None
    after: str | None
    time: float  # by when it had happened
    doubt: Doubt = ""
    step_id: str | None = None
    by_edit_tool: bool = False
    among: list[str] = []  # the steps that may have made it, if there are several

    @property
    def calls(self) -> list[str]:
        return [self.step_id] if self.step_id else self.among


@dataclass
class Comparison:
    """Of two looks. `present` are the others, and `notebook` is the one being edited."""

    snapshots: Snapshots
    earlier: FolderLook
    now: FolderLook
    present: list[Presence]
    notebook: Path | None

    def __post_init__(self) -> None:
        self._folder = self.snapshots.folder
        self._root = name_of(self._folder, folder=True)
        self._writers = [presence for presence in self.present if presence.role == "writer"]
        # A Jupyter server reports its saves only if this package is installed beside it.
        self._servers = [presence for presence in self.present if presence.role == "jupyter"]

    def differences(self, writes: list[Write]) -> list[Difference]:
        """`writes` are the others'."""
        by_path: dict[str, list[Write]] = defaultdict(list)
        for write in sorted(writes, key=lambda write: write.end):
            if write.path.startswith(self._root) and write.path != self._root:
                by_path[write.path.removeprefix(self._root)].append(write)
        paths = self.earlier.differing(self.now)
        # A save that a command has overwritten may leave no difference behind.
        paths.update(filter(self._would_be_seen, by_path))
        found = []
        for path in sorted(paths):
            if self._only_came_into_view_or_left_it(path):
                continue
            if steps := list(self._explained(path, by_path.get(path, []))):
                is_one_write = path in self.now and path not in by_path
                doubt = self._rival(path, is_one_write=is_one_write) or self._unreported_save(path)
                found += [replace(step, doubt=step.doubt or doubt) for step in steps]
        return found

    def _explained(self, path: str, writes: list[Write]) -> Iterator[Difference]:
        """The steps from one look to the next that the others' `writes` leave over."""
        contents = {unread: read for write in writes for unread, read in write.contents.items()}

        def known(version: str | None) -> str | None:
            return self.snapshots.as_read(version and contents.get(version, version))

        before = known(self.earlier.get(path))
        after = known(self.now.get(path))
        if may_be_placeholder(path):  # looks pass over it while it is empty
            if before is None and writes and versions.is_empty(writes[0].before or UNKEPT):
                before = writes[0].before
            if after is None and (before or writes):
                after = self.snapshots.look(path)
        writes = self._between(writes, before, after)
        if writes and not self._line_up(writes, before, after):
            if before != after:
                yield Difference(path, before, after, self.now.start, writes[0].doubt or "editor")
            return
        for index, write in enumerate(writes):
            reached = write.after if write.doubt else write.before
            if reached != before:
                # Another chat tells only how it last found the file, and not the steps on the way.
                doubt: Doubt = next((later.doubt for later in writes[index:] if later.doubt), "")
                yield Difference(path, before, reached, write.start, doubt)
            before = write.after
        if before != after:
            yield Difference(path, before, after, self.now.start)

    def _between(self, writes: list[Write], before: str | None, after: str | None) -> list[Write]:
        """Leave out those that the first look had seen, or that the second had yet to see."""
        writes = [write for write in writes if write.doubt or write.start <= self.now.end]
        for index in reversed(range(len(writes))):
            if writes[index].start <= self.earlier.end and writes[index].after == before:
                writes = writes[index + 1 :]
                break
        while writes and writes[-1].end >= self.now.start:
            last = writes[-1]
            if last.doubt or last.after == after or last.before != after:
                break
            writes.pop()
        return writes

    def _line_up(self, writes: list[Write], before: str | None, after: str | None) -> bool:
        """A look that was taken during a write may have seen anything, even half a file."""
        first = writes[0]
        if first.start <= self.earlier.end and (first.doubt or first.before != before):
            return False
        return writes[-1].end < self.now.start or writes[-1].after == after

    def _rival(self, path: str, *, is_one_write: bool) -> Doubt:
        """The doubt that a writer casts who has not said what it wrote."""
        writers = [writer for writer in self._writers if writer.covers(self._root + path)]
        if not writers:
            return ""
        latest = _changed_by(self._folder, path)
        # For one write, only the moment counts at which the file was last written.
        earliest = latest - CLOCK_SLACK if is_one_write else self.earlier.start
        for writer in writers:
            if writer.start <= latest and (writer.end is None or writer.end >= earliest):
                return writer.doubt
        return ""

    def _unreported_save(self, path: str) -> Doubt:
        file = self._folder / on_disk(path)
        if file == self.notebook:
            is_reported = any(server.covers(name_of(file)) for server in self._servers)
            return "" if is_reported else "editor"
        if not self._a_silent_server_runs:
            return ""
        # JupyterLab makes a checkpoint of each file that it opens.
        checkpoint = file.parent / ".ipynb_checkpoints" / f"{file.stem}-checkpoint{file.suffix}"
        return "editor" if checkpoint.exists() else ""

    @cached_property
    def _a_silent_server_runs(self) -> bool:
        reporting = {server.pid for server in self._servers}
        for record in Path(jupyter_runtime_dir()).glob("jpserver-*.json"):
            with swallowing(ValueError, OSError, psutil.Error):  # it has ended
                server = psutil.Process(int(record.stem.removeprefix("jpserver-")))
                wrote_the_record = server.create_time() < record.stat().st_mtime + 2
                if wrote_the_record and server.pid not in reporting:
                    return True
        return False

    def _would_be_seen(self, path: str) -> bool:
        if path in self.now:
            return True
        if is_noise(Path(path).name) or is_repository_path(path):
            return False
        a_file_in_it = f"{path}file" if path.endswith("/") else path
        return not is_left_out(self._folder, on_disk(a_file_in_it), own_folders())

    def _only_came_into_view_or_left_it(self, path: str) -> bool:
        """Such as the files of a folder that has been closed, or has become an environment."""
        if _is_out_of_view(path, self.now):
            file = self._folder / on_disk(path)
            return os.path.lexists(file) or versions.is_out_of_reach(file)
        if _is_out_of_view(path, self.earlier):
            return _changed_by(self._folder, path) < self.earlier.start + CLOCK_SLACK
        return False


def _changed_by(folder: Path, path: str) -> float:
    """The latest time at which a path can have been written or removed."""
    file = folder / on_disk(path)
    for place in (file, *file.parents):
        if stamp := versions.stamp_at(place):
            return stamp[versions.CHANGED] / 1e9 + CLOCK_SLACK
    return math.inf


def _is_out_of_view(path: str, files: Survey) -> bool:
    if path in files:
        return False
    above = filter(None, map(files.get, folders_above(path)))
    return any(versions.is_unkept(version) or versions.is_closed(version) for version in above)
