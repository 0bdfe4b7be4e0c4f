"""Putting a row's values into a prompt. Nothing in a template is ever evaluated."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from opencli_nb.errors import OpencliError

Columns = Mapping[str, "pd.Series[Any] | None"]  # None where several have the name

_PLACEHOLDER = re.compile(r"\{(\{[^{}\n]*\})\}|\{([^{}\n]+)\}")
_FIELD = re.compile(
    r"(?P<name>[^\[!:]*)"
    r"(?:\[ *(?P<start>-?\d+)? *: *(?P<stop>-?\d+)? *\] *)?"
    r"(?:!(?P<conversion>[rsa]) *)?"
    r"(?::(?P<style>.*))?"
)
_CONVERSIONS: dict[str, Callable[[object], str]] = {"r": repr, "s": str, "a": ascii}
_NAME = re.compile(r"[^\W\d][\w .-]*")
# After a colon and a space comes a value, as in {n: int}, unless it can only be a format.
_SPACED_STYLE = re.compile(r" ([<>^]\d+|,?\.\d+[efg%]|,d?)")
_KEY = re.compile(r"""\s*(?:(["']).*?\1\s*:|[\w -]+\??: )""")
_LOOKUP = re.compile(r"""\s*[^\W\d]\w*(\.\w+\(|\[["'])""")
_LIST = re.compile(r"""[\w "'.…-]*(,[\w "'.…-]*)+""")


@dataclass(frozen=True)
class _Field:
    column: str
    part: slice | None = None
    conversion: str = ""
    style: str = ""

    def text_of(self, value: Any) -> str:
        if self.part:
            has_items = isinstance(value, list | tuple | np.ndarray)
            value = (value if has_items else str(value))[self.part]
        if self.conversion:
            is_numpy = isinstance(value, np.number | np.bool_)  # whose repr names NumPy
            value = str(value) if is_numpy else _CONVERSIONS[self.conversion](value)
        return format(value, self.style) if self.style else str(value)


class Template:
    """Text with `{column}` in it, which may have a slice, a conversion and a format.

    Braces that hold data, as in JSON, stay as written. Any others that seem to ask for a value
    are refused, since a model would answer even a prompt that lacks it.
    """

    def __init__(self, text: str, columns: Columns) -> None:
        self._text = text
        self._fields: dict[str, _Field] = {}
        self._values: dict[str, list[Any]] = {}
        for match in _PLACEHOLDER.finditer(text):
            if match[2] and (field := _read_field(match[2], columns)):
                self._fields[match[2]] = field
                self._values[field.column] = _values_of(field.column, columns)

    @property
    def varies(self) -> bool:
        return bool(self._fields)

    def fill(self, position: int) -> str:
        def replace(match: re.Match[str]) -> str:
            if not (field := self._fields.get(match[2])):
                return match[1] or match[0]
            value = self._values[field.column][position]
            return "" if value is None else field.text_of(value)

        return _PLACEHOLDER.sub(replace, self._text)


def _read_field(inside: str, columns: Collection[str]) -> _Field | None:
    """What a pair of braces asks for; None if it is only text."""
    literally = f"For the braces themselves, write {{{{{inside}}}}}."
    # A column's own name may hold any sign, so the longest one that fits is tried first.
    for name in sorted(columns, key=len, reverse=True):
        for written in (inside, inside.strip()):
            if written.startswith(name) and (field := _field_after(name, written[len(name) :])):
                return field
    if _KEY.match(inside) or _LIST.fullmatch(inside) or ";" in inside:
        return None
    unknown = _FIELD.fullmatch(inside.strip())
    if unknown and _NAME.fullmatch(unknown["name"]):
        known = f"There are: {', '.join(map(repr, columns))}." if columns else "There is no data."
        raise OpencliError(f"There is no column {unknown['name'].strip()!r}. {known} {literally}")
    named = [name for name in columns if _is_word_in(inside, name)]
    if named or _LOOKUP.match(inside):
        name = named[0] if named else "column"
        raise OpencliError(
            f"{{{inside}}} cannot be filled in. Write {{{name}}}, {{{name}[:200]}}, "
            f"{{{name}!r}} or {{{name}:.2f}}, or make a column of the result. {literally}"
        )
    return None


def _is_word_in(text: str, name: str) -> bool:
    return bool(_NAME.match(name) and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))


def _field_after(column: str, rest: str) -> _Field | None:
    parts = _FIELD.fullmatch(rest)
    if not parts or parts["name"].strip():
        return None
    style = parts["style"] or ""
    if style.startswith(" ") and not _SPACED_STYLE.fullmatch(style):
        return None
    part = None
    if parts["start"] or parts["stop"]:
        part = slice(*(int(end) if end else None for end in parts.group("start", "stop")))
    return _Field(column, part, parts["conversion"] or "", style)


def _values_of(name: str, columns: Columns) -> list[Any]:
    if (column := columns[name]) is None:
        raise OpencliError(f"Several columns are called {name!r}. Rename one.")
    values = zip(column.array, column.isna(), strict=True)
    return [None if missing else value for value, missing in values]
