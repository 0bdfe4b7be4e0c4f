"""Which values can be hashed whole while a message is sent, to tell whether they have changed."""

from __future__ import annotations

import inspect
from typing import Any

from opencli_nb.chat.summaries import is_a

MOST_CELLS = 400_000  # of a table or an array
MOST_COLUMNS = 200
MOST_ITEMS = 10_000  # in containers, at all depths together
MOST_CHARACTERS = 10_000_000

_PLAIN = {type(None), bool, int, float, complex, str, bytes}


def is_quick_to_hash(value: Any) -> bool:
    """False for large values, and for objects whose state may reach anywhere."""
    if inspect.isfunction(value):
        return True
    if is_a(value, "numpy", "ndarray"):
        return bool(value.size <= MOST_CELLS and _holds_plain_values(value))
    if is_a(value, "pandas", "DataFrame"):
        if value.size > MOST_CELLS or value.shape[1] > MOST_COLUMNS:
            return False
        return all(_holds_plain_values(column) for _, column in value.items())
    if is_a(value, "pandas", "Series"):
        return bool(value.size <= MOST_CELLS and _holds_plain_values(value))
    return _is_small_and_plain(value)


def _holds_plain_values(column: Any) -> bool:
    if column.dtype != object:
        return True
    import numpy as np

    return set(map(type, np.asarray(column).flat)) <= _PLAIN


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
    return characters <= MOST_CHARACTERS
