"""A hash of a whole value that is the same in every process, for matching recordings.

A pickle would not do: its bytes depend on object identity, set order and pandas' block layout.
"""

import hashlib
import inspect
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from opencli_nb.values.pictures import figure_of, picture_of
from opencli_nb.values.summaries import as_pandas, is_a, source_of

_PLAIN = {type(None), bool, int, float, complex, str, bytes}
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_MAX_DEPTH = 100
# What can be hashed whole while a message is sent
MOST_CELLS = 400_000
MOST_COLUMNS = 200
MOST_ITEMS = 10_000  # in containers, at all depths together
MOST_BYTES = 10_000_000


def digest(value: object, inside: tuple[int, ...] = ()) -> str:
    total = hashlib.sha256()
    for part in _parts(value, inside):
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        total.update(b"%d:" % len(data))
        total.update(data)
    return total.hexdigest()


def _parts(value: Any, inside: tuple[int, ...]) -> Iterator[Any]:
    """Text and byte buffers that together determine `value`."""
    yield type(value).__name__
    if id(value) in inside or len(inside) > _MAX_DEPTH:
        return
    inside = (*inside, id(value))
    if type(value) in _PLAIN:
        yield value if isinstance(value, str | bytes) else repr(value)
    elif isinstance(value, list | tuple) and set(map(type, value)) <= _PLAIN:
        yield repr(value)
    elif isinstance(value, set | frozenset):
        yield from sorted(digest(item, inside) for item in value)
    elif is_a(value, "numpy", "ndarray") and not value.dtype.hasobject:
        yield f"{value.shape} {value.dtype}"
        yield value.tobytes()
    else:
        members = _members(value)
        yield str(len(members))
        for member in members:
            yield from _parts(member, inside)


def _members(value: Any) -> list[Any] | tuple[Any, ...]:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, Mapping):
        return [list(value), list(value.values())]
    if figure_of(value) or isinstance(value, Path):
        # A path's folder differs between machines; its picture, if it is one, was sent.
        return [picture_of(value) or str(value)]
    if is_a(value, "numpy", "ndarray"):
        return [value.shape, value.ravel().tolist()]
    table = as_pandas(value)
    if table is not None:
        value = table
    if is_a(value, "pandas", "DataFrame"):
        return [value.index, value.columns, *(_column(column) for _, column in value.items())]
    if is_a(value, "pandas", "Series"):
        return [value.name, value.index, _column(value)]
    if is_a(value, "pandas", "RangeIndex"):
        return [value.name, value.start, value.stop, value.step]
    if is_a(value, "pandas", "Index"):
        levels = (value.get_level_values(level) for level in range(value.nlevels))
        return [list(value.names), *map(_column, levels)]
    if inspect.isroutine(value) or inspect.isclass(value):
        return [source_of(value)] if inspect.isfunction(value) else [value.__qualname__]
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # a connection, a lock, a generator: only its description can be compared
        return [_ADDRESS.sub("", repr(value))]
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe[1:]]


def _column(column: Any) -> list[Any]:
    import numpy as np
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return [dtype.categories, dtype.ordered, column.array.codes]
    if isinstance(dtype, np.dtype) and dtype.kind != "f":
        return [column.to_numpy()]
    missing = np.asarray(column.isna())
    present = column.array[~missing]  # the bits of a NaN differ between processors
    if isinstance(dtype, pd.StringDtype) and dtype.storage != "python":
        import pyarrow as pa

        texts = pa.chunked_array(pa.array(present)).cast(pa.large_string()).combine_chunks()
        _, offsets, data = pa.concat_arrays([texts]).buffers()
        ends = np.frombuffer(offsets, np.int64, len(texts) + 1) if len(texts) else np.zeros(1, int)
        return [str(dtype), missing, ends, data[: ends[-1]].to_pybytes() if data else b""]
    if isinstance(dtype, pd.DatetimeTZDtype):
        present = present.tz_convert(None)
    return [str(dtype), missing, np.asarray(present)]


def is_quick_to_hash(value: Any) -> bool:
    """False for large values, and for objects whose state may reach anywhere."""
    if inspect.isfunction(value):
        return True
    if is_a(value, "numpy", "ndarray"):
        return bool(not value.dtype.hasobject and value.nbytes <= MOST_BYTES)
    if is_a(value, "pandas", "Series"):
        return _is_small_table(value.to_frame())
    if is_a(value, "pandas", "DataFrame"):
        return _is_small_table(value)
    return _is_small_and_plain(value)


def _is_small_table(frame: Any) -> bool:
    if frame.size > MOST_CELLS or frame.shape[1] > MOST_COLUMNS:
        return False
    for _, column in frame.items():
        if column.dtype == object and not set(map(type, column.to_numpy())) <= _PLAIN:
            return False
    return bool(frame.memory_usage(deep=True).sum() <= MOST_BYTES)


def _is_small_and_plain(value: object) -> bool:
    waiting: list[Any] = [value]
    items = 0
    characters = 0
    while waiting:
        item = waiting.pop()
        if type(item) in (str, bytes):
            characters += len(item)
        elif type(item) in (list, tuple, set, frozenset, dict):
            items += len(item)
            if items > MOST_ITEMS:
                return False
            waiting += item
            if type(item) is dict:
                waiting += item.values()
        elif type(item) not in _PLAIN:
            return False
    return characters <= MOST_BYTES
