"""The cache's data files: rows stored column by column, each column with a checksum.

A column is a plain array in Arrow's memory layout (for text, the lengths and then the bytes).
So a worker writes it without importing NumPy or Arrow, which would take longer than its job,
and a query reads, and checks, only the columns that it needs.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from struct import pack
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, fields
from xxhash import xxh3_64, xxh3_64_intdigest

from opencli_nb.transcripts.rows import ROW_TYPES

ROWS_AT_ONCE = 500
TEXT = "text"
LENGTHS = ".lengths"
SUFFIX = ".columns"
_CODES = {int: "q", float: "d", bool: "b", str: TEXT}

# By table and column: the type code of `struct`, or TEXT.
LAYOUT = {
    table: {"file": "q", **{field.name: _CODES[field.type] for field in fields(row)}}
    for table, row in ROW_TYPES.items()
}


class DamagedCache(Exception):
    """A part of the cache is missing or is not what was written. It names the segment."""


class Segment(Struct, gc=False, array_like=True):
    name: str
    level: int  # how many merges made it
    files: list[int]
    parts: dict[str, tuple[int, int, int]]  # by "table.column": start, size and checksum


class SegmentBuilder:
    """Packs rows soon after they are made, while the processor still has them at hand."""

    def __init__(self) -> None:
        self._files: list[int] = []
        self._rows: dict[str, list[Struct]] = {table: [] for table in LAYOUT}
        self._file_of_row: dict[str, list[int]] = {table: [] for table in LAYOUT}
        self._columns: defaultdict[str, list[bytes]] = defaultdict(list)

    def add(self, file: int, rows: dict[str, list[Any]]) -> None:
        for table, new in rows.items():
            if new:
                self._file_of_row[table] += [file] * len(new)
                self._rows[table] += new
                if len(self._rows[table]) >= ROWS_AT_ONCE:
                    self._pack(table)
        if any(rows.values()):
            self._files.append(file)

    def write(self, folder: str, level: int) -> Segment | None:
        for table in LAYOUT:
            self._pack(table)
        columns = self._columns.items()
        return write_segment(folder, level, self._files, columns) if self._files else None

    def _pack(self, table: str) -> None:
        rows = self._rows[table]
        self._rows[table] = []
        if rows:
            self._columns[f"{table}.file"].append(pack(f"{len(rows)}q", *self._file_of_row[table]))
            self._file_of_row[table] = []
        layout = [(f"{table}.{name}", code) for name, code in LAYOUT[table].items()][1:]
        for start in range(0, len(rows), ROWS_AT_ONCE):
            columns = zip(*map(astuple, rows[start : start + ROWS_AT_ONCE]), strict=True)
            for (name, code), values in zip(layout, columns, strict=True):
                if code == TEXT:
                    content, lengths = _encoded(values)
                    self._columns[name + LENGTHS].append(pack(f"{len(values)}i", *lengths))
                else:
                    content = pack(f"{len(values)}{code}", *values)
                self._columns[name].append(content)


def _encoded(texts: tuple[str, ...]) -> tuple[bytes, Iterable[int]]:
    if all(map(str.isascii, texts)):
        return "".join(texts).encode(), map(len, texts)
    encoded = list(map(str.encode, texts))
    return b"".join(encoded), map(len, encoded)


def write_segment(
    folder: str, level: int, files: list[int], columns: Iterable[tuple[str, list[Any]]]
) -> Segment:
    """No reader knows of the file until the index names it, so it is written in place."""
    segment = Segment(os.urandom(8).hex() + SUFFIX, level, files, {})
    path = f"{folder}{os.sep}{segment.name}"
    start = 0
    with open(path, "xb", 1 << 18, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        for name, pieces in columns:
            size = 0
            hasher = xxh3_64()
            for piece in pieces:
                size += file.write(piece)
                hasher.update(memoryview(piece).cast("B"))
            segment.parts[name] = start, size, hasher.intdigest()
            start += size
    return segment


def read_part(folder: str, segment: Segment, name: str) -> bytes:
    if name not in segment.parts:
        return b""
    start, size, checksum = segment.parts[name]
    try:
        with open(f"{folder}{os.sep}{segment.name}", "rb", buffering=64) as file:  # noqa: PTH123
            file.seek(start)
            content = file.read(size)
    except OSError as error:
        raise DamagedCache(segment.name) from error
    if len(content) != size or xxh3_64_intdigest(content) != checksum:
        raise DamagedCache(segment.name)
    return content
