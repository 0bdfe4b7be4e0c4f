"""The private file in which a running `map` keeps its finished rows until it can return them."""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from filelock import BaseFileLock

from opencli_nb import places
from opencli_nb.durations import DAY
from opencli_nb.files import PRIVATE, append_lines, make_private_folder, write_atomically, writing
from opencli_nb.logs import log, swallowing
from opencli_nb.mapping.folders import Files
from opencli_nb.mapping.journal import FinishedRow
from opencli_nb.stored import Versioned, refuse_newer, try_lock

VERSION = 1
SECONDS_KEPT = 30 * DAY


class EarlierCall(msgspec.Struct):
    """What a row had done when it was cut short, so that it is not done twice."""

    key: str  # of its row
    id: str
    text: str
    time: float


class CheckpointLine(Versioned, kw_only=True, omit_defaults=True):
    """A finished row, a call of an unfinished one, or else how their folder stands."""

    folder: str = ""  # empty for rows without built-in tools
    row: FinishedRow | None = None
    call: EarlierCall | None = None
    ended: str = ""  # the key of a row that has finished, and is kept only by its own recording
    files: Files | None = None  # as the rows found or left them
    record: str = ""  # where they were recorded
    writing: bool = False  # rows were changing the folder, so `files` is not known
    complete: bool = False  # the map returned, and its rows are kept only to spare their writes


@dataclass
class FolderWork:
    """What was done in one folder."""

    rows: dict[str, FinishedRow] = field(default_factory=dict)  # by key
    begun: dict[str, dict[str, EarlierCall]] = field(default_factory=dict)  # by key, then by id
    state: CheckpointLine = field(default_factory=lambda: CheckpointLine(VERSION))  # the folder's

    @property
    def started(self) -> set[str]:
        """The keys of the rows that have finished or begun."""
        return self.rows.keys() | self.begun.keys()

    def forget(self, key: str) -> None:
        self.rows.pop(key, None)
        self.begun.pop(key, None)

    def follow(self, line: CheckpointLine) -> None:
        if line.row:
            self.forget(line.row.key)
            self.rows[line.row.key] = line.row
        elif line.call:
            self.begun.setdefault(line.call.key, {})[line.call.id] = line.call
        elif line.ended:
            self.forget(line.ended)
        else:
            self.state = line


class Checkpoint:
    """Not thread-safe. If it cannot be written the map goes on, and `problem` says why."""

    def __init__(self, job: str, worth: Callable[[dict[str, FolderWork]], int]) -> None:
        """Take over the job's file that is worth most and that no running map holds, if any."""
        self.work: dict[str, FolderWork] = defaultdict(FolderWork)
        self.problem = ""
        self._folder = places.state_home() / "maps"
        self._path = self._folder / f"{job}-{uuid.uuid4().hex[:12]}.jsonl"
        self._lock: BaseFileLock | None = None
        with self._going_on_regardless():
            make_private_folder(self._folder)
            self._forget_old()
            self._take_best(job, worth)
            self._lock = self._lock or try_lock(self._path)

    def add(self, folder: str, **fields: Any) -> None:
        """Note what a `CheckpointLine` with these fields says."""
        line = CheckpointLine(VERSION, folder=folder, **fields)
        self.work[folder].follow(line)
        with self._going_on_regardless():
            self._path.touch(PRIVATE)
            append_lines(self._path, msgspec.json.encode(line) + b"\n")

    def rewrite(self) -> None:
        """Make the file hold just `work`."""
        lines = [line for folder, work in self.work.items() for line in _lines_of(folder, work)]
        with self._going_on_regardless():
            if lines:
                write_atomically(self._path, msgspec.json.Encoder().encode_lines(lines))
            else:
                self._path.unlink(missing_ok=True)

    def close(self) -> None:
        if not any(work.started for work in self.work.values()):
            self.rewrite()
        if self._lock:
            _let_go(self._path, self._lock)

    def _take_best(self, job: str, worth: Callable[[dict[str, FolderWork]], int]) -> None:
        best = 0
        for path in sorted(self._folder.glob(f"{job}-*.jsonl")):
            lock = try_lock(path)
            if not lock:
                continue
            try:
                work = read_work(path)
            except BaseException:
                lock.release()
                raise
            if worth(work) <= best:
                _let_go(path, lock)
                continue
            if self._lock:
                self._lock.release()
            best = worth(work)
            self.work = work
            self._path = path
            self._lock = lock

    def _forget_old(self) -> None:
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):  # another map was quicker
                is_old = path.stat().st_mtime < time.time() - SECONDS_KEPT
                lock = is_old and try_lock(path)
                if lock:
                    path.unlink()
                    _let_go(path, lock)

    @contextmanager
    def _going_on_regardless(self) -> Iterator[None]:
        try:
            with writing(self._path):
                yield
        except (OSError, UnicodeError) as error:
            self.problem = str(error)


def read_work(path: Path) -> dict[str, FolderWork]:
    """By folder. A damaged line costs only its row, which runs again."""
    found: dict[str, FolderWork] = defaultdict(FolderWork)
    with suppress(FileNotFoundError), path.open("rb") as file:
        for text in file:
            try:
                refuse_newer(msgspec.json.decode(text, type=Versioned).version, VERSION, path)
                line = msgspec.json.decode(text, type=CheckpointLine)
            except (ValueError, RecursionError) as error:
                log.warning("A line of %s is passed over: %s", path, error)
                continue
            found[line.folder].follow(line)
    return found


def _lines_of(folder: str, work: FolderWork) -> Iterator[CheckpointLine]:
    if not work.started:
        return
    yield msgspec.structs.replace(work.state, folder=folder)
    for row in work.rows.values():
        yield CheckpointLine(VERSION, folder=folder, row=row)
    for calls in work.begun.values():
        for call in calls.values():
            yield CheckpointLine(VERSION, folder=folder, call=call)


def _let_go(path: Path, lock: BaseFileLock) -> None:
    lock.release()
    if not path.exists():  # names are never used again, so nobody has a use for the lock
        with swallowing(OSError):
            path.with_suffix(".lock").unlink()
