"""The cached rows of some config directories at one moment, as whole columns."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from opencli_nb.catalog.cache import Cache
from opencli_nb.catalog.repos import repos_of
from opencli_nb.catalog.segments import LAYOUT
from opencli_nb.transcripts.rows import Scanned

Numbers = NDArray[Any]
_TIME_BITS = 42  # milliseconds until the year 2109


class CachedRows:
    """Files and sessions are numbered by their place in `files` and `sessions`."""

    def __init__(self, caches: list[Cache]) -> None:
        self._indexes = [cache.index for cache in caches]
        self.folder = caches[0].folder
        self.basis = b"".join(cache.seal for cache in caches)
        self.files: list[Scanned] = []
        self._segments = []
        for cache in caches:
            files = [cache.index.files[path] for path in sorted(cache.index.files)]
            ids = np.array([file.id for file in files], "q")
            numbers = np.zeros(ids.max(initial=0) + 1, "q")
            numbers[ids] = len(self.files) + np.arange(len(files))
            self._segments += [(segment, numbers) for segment in cache.segments()]
            self.files += files
        # Each session's main file; of several copies, the one that went on longest.
        main: dict[str, int] = {}
        for number, file in enumerate(self.files):
            other = main.get(file.session_id)
            if other is None or _standing(file) > _standing(self.files[other]):
                main[file.session_id] = number
        self.main_file = np.array(list(main.values()), "q")
        self.sessions = [self.files[number] for number in main.values()]
        self.session_number = {session_id: number for number, session_id in enumerate(main)}
        self.session_of = np.array([self.session_number[f.session_id] for f in self.files], "q")
        self.is_subagent = np.array([bool(file.agent_id) for file in self.files], bool)
        self._columns: dict[tuple[str, str], Numbers] = {}

    def is_of(self, caches: list[Cache]) -> bool:
        return all(cache.index is index for cache, index in zip(caches, self._indexes, strict=True))

    def numbers(self, table: str, column: str, rows: Numbers | None = None) -> Numbers:
        """A column of the table's, or "session": that of each row's file."""
        if (table, column) not in self._columns:
            self._columns[table, column] = self._joined(table, column)
        whole = self._columns[table, column]
        return whole if rows is None else whole[rows]

    def _joined(self, table: str, column: str) -> Numbers:
        if column == "session":
            return self.session_of.take(self.numbers(table, "file"))
        parts = [np.empty(0, LAYOUT[table][column])]
        for segment, file_numbers in self._segments:
            part = segment.column(table, column)
            parts.append(file_numbers[part] if column == "file" else part)
        return np.concatenate(parts)

    def text(self, table: str, column: str, rows: Numbers | None = None) -> pa.ChunkedArray:
        """A column of text, or some of its rows, each at most once."""
        parts = [segment.column(table, column) for segment, _ in self._segments]
        whole = pa.chunked_array([part for part in parts if len(part)], pa.large_string())
        if rows is None:
            return whole
        if len(rows) > len(whole) // 4:
            return whole.take(rows)
        # Taking joins all the chunks first, which for a few rows is nearly all the work.
        wanted = np.zeros(len(whole), bool)
        wanted[rows] = True
        return whole.filter(wanted).take(np.searchsorted(np.flatnonzero(wanted), rows))

    def of_turn(self, table: str, column: str, rows: Numbers) -> Numbers:
        """`turn` or `exits`. A subagent's file knows neither, so its parent's then counts."""
        values = self.numbers(table, column, rows)
        inner = np.flatnonzero(self.is_subagent[self.numbers(table, "file")[rows]])
        sessions = self.numbers(table, "session")[rows[inner]]
        times = self.numbers(table, "time")[rows[inner]]
        values[inner] = self.at_time(column, sessions, times)
        return values

    def at_time(self, column: str, sessions: Numbers, times: Numbers) -> Numbers:
        """A column of the turn that each session was in at each time; 0 before the first."""
        order, keys = self._turn_starts
        if not len(order):
            return np.zeros(len(sessions), "q")
        files = self.main_file[sessions]
        found = np.searchsorted(keys, with_time(files, times), side="right") - 1
        same_file = (found >= 0) & (keys[found] >> _TIME_BITS == files)
        return np.where(same_file, self.numbers("turns", column)[order[found]], 0)

    def in_order(self, table: str, rows: Numbers) -> Numbers:
        files, offsets, times = (self.numbers(table, n, rows) for n in ("file", "offset", "time"))
        if "block" in LAYOUT[table]:
            offsets += self.numbers(table, "block", rows)
        return rows[self.order(files, offsets, times)]

    def order(self, files: Numbers, offsets: Numbers, times: Numbers) -> Numbers:
        """By time. Ties go by place on disk, so that the history of the cache does not show."""
        return np.lexsort((self._file_starts[files] + offsets, times))

    @cached_property
    def session_ids(self) -> pa.Array:
        return texts_or_null(self.session_number)

    @cached_property
    def projects(self) -> pa.Array:
        return texts_or_null(file.project for file in self.sessions)

    @cached_property
    def repos(self) -> pa.Array:
        found = repos_of(file.project for file in self.sessions)
        return texts_or_null(found[file.project] for file in self.sessions)

    @cached_property
    def is_listed(self) -> Numbers:
        """Which sessions are conversations: not empty, and not a subagent left alone."""
        return np.array([file.has_messages and not file.agent_id for file in self.sessions], bool)

    @cached_property
    def last_active(self) -> Numbers:
        """Of each session, with its subagents."""
        latest = np.zeros(len(self.sessions))
        np.maximum.at(latest, self.session_of, [file.last_active for file in self.files])
        return latest

    @cached_property
    def _file_starts(self) -> Numbers:
        return np.cumsum([0, *(file.offset for file in self.files)])

    @cached_property
    def _turn_starts(self) -> tuple[Numbers, Numbers]:
        keys = with_time(self.numbers("turns", "file"), self.numbers("turns", "time"))
        order = np.lexsort((self.numbers("turns", "turn"), keys))
        return order, keys[order]


def encode(texts: pa.ChunkedArray) -> tuple[Numbers, pa.Array]:
    """A number for each distinct text, and those texts."""
    if not len(texts):
        return np.empty(0, "q"), pa.array([], pa.large_string())
    chunks = texts.dictionary_encode().chunks  # they share one dictionary
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks], dtype="q")
    return codes, chunks[-1].dictionary


def texts_or_null(texts: Iterable[str]) -> pa.Array:
    return pa.array([text or None for text in texts], pa.large_string())


def _standing(file: Scanned) -> tuple[bool, bool, float, int]:
    return not file.agent_id, file.has_messages, file.clock, file.offset


def with_time(numbers: Numbers, times: Numbers) -> Numbers:
    """Keys that sort by the number of a file or a session, and then by time."""
    milliseconds = np.rint(times * 1000).astype("q").clip(0, (1 << _TIME_BITS) - 1)
    keys: Numbers = numbers << _TIME_BITS | milliseconds
    return keys
