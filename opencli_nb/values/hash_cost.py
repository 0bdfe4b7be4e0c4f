"""Which values can be hashed whole while a message is sent, to tell whether they have changed."""

from __future__ import annotations

import inspect
from typing import Any

from opencli_nb.values.summaries import is_a

MOST_CELLS = 400_000
MOST_COLUMNS = 200
MOST_ITEMS = 10_000  # in containers, at all depths together
MOST_BYTES = 10_000_000

_PLAIN = {type(None), bool, int, float, complex, str, bytes}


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
    items = characters = 0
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
