"""Finding the rows of a column of text that contain some words, or match a pattern."""

from __future__ import annotations

import re
from bisect import bisect
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import stringzilla

from opencli_nb.errors import OpencliError
from opencli_nb.transcripts.arrays import Numbers

MOST_CANDIDATES = 100  # in one chunk; beyond that, going from one to the next saves nothing


def matching_rows(column: pa.ChunkedArray, text: str, *, regex: bool, case: bool) -> Numbers:
    """The regex engine always has the last word, but sees only rows where plain text may be."""
    pattern = text if regex else re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
    options = pc.MatchSubstringOptions(pattern, ignore_case=not case)

    def matches(texts: pa.Array) -> Numbers:
        found = pc.match_substring_regex(texts, options=options)
        return np.flatnonzero(found.to_numpy(zero_copy_only=False))

    def rows_in(chunk: pa.Array, first: int) -> Numbers:
        rows = None if regex else _candidates(chunk, text.encode())
        return first + (matches(chunk) if rows is None else rows[matches(chunk.take(rows))])

    try:
        none = matches(pa.array([""], column.type))[:0]
    except pa.ArrowInvalid as error:
        raise OpencliError(f"Cannot search for that: {error}") from None
    firsts = accumulate(map(len, column.chunks), initial=0)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return np.concatenate([none, *pool.map(rows_in, column.chunks, firsts)])


def _candidates(texts: pa.Array, words: bytes) -> Numbers | None:
    """The rows in which `words` start, in any case, from one pass over all their bytes."""
    _, offsets, content = texts.buffers()
    edges = memoryview(offsets).cast("q")[texts.offset :][: len(texts) + 1]
    view, position = memoryview(content)[: edges[-1]], edges[0]
    rows: list[int] = []
    while (found := stringzilla.utf8_uncased_search(view[position:], words)) >= 0:
        if len(rows) == MOST_CANDIDATES:
            return None
        rows.append(bisect(edges, position + found) - 1)
        position = edges[rows[-1] + 1]
    return np.array(rows, "q")
