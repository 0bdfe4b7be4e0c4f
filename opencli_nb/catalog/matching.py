"""Finding the rows of a column of text that contain some words, or match a pattern."""

import re
from bisect import bisect
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from stringzilla import utf8_uncased_search

from opencli_nb.catalog.cached_rows import Numbers
from opencli_nb.errors import OpencliError

MOST_CANDIDATES = 1000  # rows; with more, going from one to the next saves nothing


def as_pattern(text: str, *, regex: bool) -> str:
    return text if regex else re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def matching_rows(column: pa.ChunkedArray, text: str, *, regex: bool, case: bool) -> Numbers:
    """The regex engine always has the last word, but may be shown only the likely rows."""
    pattern = as_pattern(text, regex=regex)

    def matches(texts: pa.Array) -> Numbers:
        found = pc.match_substring_regex(texts, pattern, ignore_case=not case)
        return np.asarray(found)

    try:
        none = matches(pa.array([""], column.type))[:0]
    except pa.ArrowInvalid as error:
        raise OpencliError(f"Cannot search for that: {error}") from None
    if not regex and text.isascii():  # for other letters the scan is no quicker
        likely = dict(islice(_candidates(column, text.encode()), MOST_CANDIDATES))
        if len(likely) < MOST_CANDIDATES:
            confirmed = matches(pa.array(likely.values(), column.type))
            return np.fromiter(likely, "q").compress(confirmed)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return np.flatnonzero(np.concatenate([none, *pool.map(matches, column.chunks)]))


def _candidates(column: pa.ChunkedArray, words: bytes) -> Iterator[tuple[int, bytes]]:
    """Each row in which `words` start, in any case, and its text; one pass over all the bytes."""
    first = 0
    for chunk in column.chunks:
        _, offsets, content = chunk.buffers()
        edges = memoryview(offsets).cast("q")[chunk.offset :][: len(chunk) + 1]
        view = memoryview(content)[: edges[-1]]
        position = edges[0]
        while (found := utf8_uncased_search(view[position:], words)) >= 0:
            row = bisect(edges, position + found) - 1
            position = edges[row + 1]
            yield first + row, bytes(view[edges[row] : position])
        first += len(chunk)
