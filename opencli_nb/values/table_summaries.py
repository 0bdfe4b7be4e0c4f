"""Summaries of DataFrames, Series and arrays. Large ones are sampled, and say so."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from opencli_nb.values.reprs import bounded_repr

EXACT_CELLS = 400_000  # statistics read all values of a table up to this size
EXACT_ELEMENTS = 2_000_000  # and of an array
SAMPLED_CELLS = 160_000  # and this many of a larger one
DETAILED_COLUMNS = 60
NAMED_COLUMNS = 500
EDGE_ROWS = 5  # shown from each end
WHOLE_ROWS = 30  # up to here every row is shown
VALUE_WIDTH = 80
COMMON_VALUES = 5


def describe_table(table: Any) -> str:
    if isinstance(table, pd.Index):
        table = table.to_frame(index=False)
    frame: pd.DataFrame = table.to_frame() if isinstance(table, pd.Series) else table
    rows, width = frame.shape
    shown = frame.iloc[:, :DETAILED_COLUMNS]
    columns = max(shown.shape[1], 8)
    positions = _sample(rows, EXACT_CELLS // columns, SAMPLED_CELLS // columns)
    sample = shown if positions is None else _take(shown, positions)
    basis = "all rows" if positions is None else f"a random sample of {len(sample):,} rows only"
    names = ", ".join(repr(name) for name in frame.index.names if name is not None)
    lines = [
        f"{rows:,} rows x {width:,} columns",
        f"Index: {type(frame.index).__name__} {names}".rstrip(),
        f"\nColumns (statistics from {basis}):",
        *(
            f"{name!r} ({column.dtype}): {_statistics(column)}"
            for name, column in sample.items()  # by position, as names can repeat
        ),
    ]
    if width > DETAILED_COLUMNS:
        rest = frame.iloc[:0, DETAILED_COLUMNS:NAMED_COLUMNS].dtypes
        listed = ", ".join(f"{name!r} ({dtype})" for name, dtype in rest.items())
        lines.append(f"[Cut: no statistics or rows for the other columns] {listed}")
        if width > NAMED_COLUMNS:
            lines.append(f"[Cut: {width - NAMED_COLUMNS:,} more columns]")
    return "\n".join([*lines, *_rows(shown)])


def describe_array(array: np.ndarray[Any, Any]) -> str:
    lines = [f"shape {array.shape}, dtype {array.dtype}"]
    if array.size and array.dtype.kind in "biuf":
        positions = _sample(array.size, EXACT_ELEMENTS, SAMPLED_CELLS)
        plain = array if np.ma.isMaskedArray(array) else np.asarray(array)
        if positions is None:
            values = plain.ravel()
        else:
            values = plain[np.unravel_index(positions, array.shape)]
        basis = "all values" if positions is None else f"a random sample of {len(values):,} only"
        lines.append(f"Statistics from {basis}: {_statistics(pd.Series(values))}")
    if array.ndim > 4:
        array = array[tuple(slice(0, 1) for _ in array.shape[:-4])]
        lines.append(f"[Cut: only the first block, of shape {array.shape}, is shown]")
    with np.printoptions(threshold=500, edgeitems=3, linewidth=120, precision=8):
        return "\n".join([*lines, str(array)])


def _sample(size: int, most: int, keep: int) -> np.ndarray[Any, Any] | None:
    """Seeded, so that the same data always gives the same summary."""
    if size <= most:
        return None
    generator = np.random.default_rng(0)
    return np.sort(generator.choice(size, keep, replace=False, shuffle=False))


def _take(frame: pd.DataFrame, positions: np.ndarray[Any, Any]) -> pd.DataFrame:
    """Some rows. Arrow's own `take` would first join all chunks of a column into one."""
    columns = []
    for _, column in frame.items():
        if isinstance(column.array, pd.arrays.ArrowExtensionArray):
            whole = column.array.__arrow_array__()
            parts = []
            start = 0
            for chunk in whole.chunks:
                low, high = np.searchsorted(positions, [start, start + len(chunk)])
                parts.append(chunk.take(positions[low:high] - start))
                start += len(chunk)
            columns.append(pd.Series(pa.chunked_array(parts, whole.type), dtype=column.dtype))
        else:
            columns.append(pd.Series(column.array.take(positions), dtype=column.dtype))
    return pd.DataFrame(dict(enumerate(columns))).set_axis(frame.columns, axis=1)


def _statistics(column: pd.Series[Any]) -> str:
    present = column.dropna()
    facts = [f"{len(column) - len(present):,} missing"]
    if present.empty:
        return facts[0]
    kind = column.dtype.kind
    if kind in "iufmM":
        facts += [f"min {present.min()}", f"max {present.max()}"]
    if kind in "iuf":
        numbers = present.to_numpy(dtype=float)
        with np.errstate(all="ignore"):  # infinities
            low, median, high = np.quantile(numbers, [0.25, 0.5, 0.75])
            facts += [f"mean {numbers.mean():.6g}", f"quartiles {low:.6g} {median:.6g} {high:.6g}"]
            if len(numbers) > 1:
                facts.append(f"std {numbers.std(ddof=1):.6g}")
    elif kind not in "mM":
        facts += _frequencies(present)
    return ", ".join(facts)


def _frequencies(present: pd.Series[Any]) -> list[str]:
    facts = []
    if present.dtype == object:
        kinds = {kind.__name__ for kind in set(map(type, present.to_numpy()))}
        facts.append(f"holds {' and '.join(sorted(kinds))}")
        if kinds & {"list", "dict", "set", "ndarray", "DataFrame", "Series"}:
            return facts
    try:
        counts = present.value_counts()
    except (TypeError, NotImplementedError):  # values that cannot be compared
        return facts
    counts = counts[counts > 0]
    common = counts.head(COMMON_VALUES).items()
    listed = " ".join(f"{_show(value)} ({count:,})" for value, count in common)
    return [*facts, f"{len(counts):,} distinct", f"most common {listed}"]


def _rows(frame: pd.DataFrame) -> list[str]:
    """Values are quoted, so stray spaces and numbers stored as text can be seen."""
    whole = len(frame) <= WHOLE_ROWS
    title = "All rows" if whole else f"The first and last {EDGE_ROWS} rows"
    lines = [f"\n{title}:", " | ".join(["index", *map(str, frame.columns)])]
    for part in [frame] if whole else [frame.head(EDGE_ROWS), frame.tail(EDGE_ROWS)]:
        lines += [" | ".join(map(_show, row)) for row in part.itertuples(name=None)]
    return lines


def _show(value: object) -> str:
    if isinstance(value, np.generic | pd.Timestamp | pd.Timedelta):
        return str(value)
    return bounded_repr(value, VALUE_WIDTH)
