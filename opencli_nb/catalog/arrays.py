"""A segment's columns as NumPy and Arrow arrays, and new segments from old ones."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from opencli_nb.catalog.segments import LAYOUT, LENGTHS, TEXT, Segment, read_part, write_segment

Numbers = NDArray[Any]


class LoadedSegment:
    """Reads each column once, when it is first needed."""

    def __init__(self, folder: str, segment: Segment) -> None:
        self.folder = folder
        self.segment = segment
        self._columns: dict[str, Any] = {}

    def column(self, table: str, column: str) -> Any:
        """An Arrow array of text, or a NumPy array of numbers."""
        name = f"{table}.{column}"
        if name not in self._columns:
            content = read_part(self.folder, self.segment, name)
            code = LAYOUT[table][column]
            values = self._text(name, content) if code == TEXT else np.frombuffer(content, code)
            self._columns[name] = values
        return self._columns[name]

    def _text(self, name: str, content: bytes) -> pa.Array:
        lengths = np.frombuffer(read_part(self.folder, self.segment, name + LENGTHS), "i")
        offsets = np.zeros(len(lengths) + 1, "q")
        lengths.cumsum(out=offsets[1:])
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
        return pa.Array.from_buffers(pa.large_string(), len(lengths), buffers)


def rewrite(sources: list[LoadedSegment], without: set[int], level: int) -> Segment | None:
    """One segment with the rows of `sources`, less those of some files."""
    files = sorted({file for source in sources for file in source.segment.files} - without)
    if not files:
        return None
    return write_segment(sources[0].folder, level, files, _kept_columns(sources, files))


def _kept_columns(sources: list[LoadedSegment], files: list[int]) -> Iterator[tuple[str, Any]]:
    for table, columns in LAYOUT.items():
        keep = np.isin(np.concatenate([source.column(table, "file") for source in sources]), files)
        if not keep.any():
            continue
        for column, code in columns.items():
            name = f"{table}.{column}"
            parts = [source.column(table, column) for source in sources]
            if code == TEXT:
                text = pa.concat_arrays(parts).filter(keep)
                offsets = np.frombuffer(text.buffers()[1], "q", len(text) + 1)
                yield name + LENGTHS, [np.diff(offsets).astype("i")]
                yield name, [memoryview(text.buffers()[2])[: offsets[-1]]]
            else:
                yield name, [np.concatenate(parts)[keep]]
