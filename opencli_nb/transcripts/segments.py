"""The cache's data files: rows stored column by column, each column with a checksum.

A column is a plain array in Arrow's memory layout (for text, the lengths and then the bytes).
So a worker writes it without importing NumPy or Arrow, which would take longer than its job,
and a query reads, and checks, only the columns that it needs.
"""

from __future__ import annotations

import os
from array import array
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any
from zlib import crc32

from msgspec import Struct
from msgspec.structs import fields

from opencli_nb.transcripts.rows import ROW_TYPES

TEXT = "text"
LENGTHS = ".lengths"
SUFFIX = ".columns"
_CODES = {int: "q", float: "d", bool: "b", str: TEXT}

# By table and column: the type code of `array`, or TEXT.
LAYOUT = {
    table: {"file": "q", **{field.name: _CODES[field.type] for field in fields(row)}}
    for table, row in ROW_TYPES.items()
}


class DamagedCache(Exception):
    """A part of the cache is missing or is not what was written."""

    def __init__(self, segment: str) -> None:
        self.segment = segment


class Segment(Struct, gc=False, array_like=True):
    name: str
    level: int  # how many merges made it
    files: list[int]
    parts: dict[str, tuple[int, int, int]]  # by "table.column": start, size and checksum


class SegmentBuilder:
    def __init__(self) -> None:
        self._files: list[int] = []
        self._rows: dict[str, list[Any]] = {table: [] for table in LAYOUT}
        self._owners = {table: array("q") for table in LAYOUT}

    def add(self, file: int, rows: dict[str, list[Any]]) -> None:
        for table, new in rows.items():
            self._rows[table] += new
            self._owners[table] += array("q", [file]) * len(new)
        if any(rows.values()):
            self._files.append(file)

    def write(self, folder: str, level: int) -> Segment | None:
        return write_segment(folder, level, self._files, self._columns()) if self._files else None

    def _columns(self) -> Iterator[tuple[str, Any]]:
        for table, rows in self._rows.items():
            for column, code in LAYOUT[table].items() if rows else ():
                name, values = f"{table}.{column}", map(attrgetter(column), rows)
                if column == "file":
                    yield name, self._owners[table]
                elif code == TEXT:
                    encoded = list(map(str.encode, values))
                    yield name + LENGTHS, array("q", list(map(len, encoded)))
                    yield name, b"".join(encoded)
                else:
                    yield name, array(code, list(values))


def write_segment(
    folder: str, level: int, files: list[int], columns: Iterable[tuple[str, Any]]
) -> Segment:
    """No reader knows of the file until the index names it, so it is written in place."""
    segment = Segment(os.urandom(8).hex() + SUFFIX, level, files, {})
    path = f"{folder}{os.sep}{segment.name}"
    start = 0
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        for name, content in columns:
            size = file.write(content)
            segment.parts[name] = start, size, crc32(content)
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
    if len(content) != size or crc32(content) != checksum:
        raise DamagedCache(segment.name)
    return content
