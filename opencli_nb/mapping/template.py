"""Putting a row's values into a prompt. Nothing in a template is ever evaluated."""

from __future__ import annotations

import ast
import re
import warnings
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
_SURELY_A_STYLE = re.compile(r" ?([<>^]\d+|[+,]*\.\d+[efg%]|,d?|0\d+d|%[a-zA-Z].*)")
_KEY = re.compile(r"""\s*(?:(["']).*?\1\s*:|[\w -]+\??: )""")
_ROW_LOOKUP = re.compile(r"""(row|df)\[["']""")
_LIST = re.compile(r"""[\w "'.…-]*([,|][\w "'.…-]*)+""")
_LATEX_BEFORE = re.compile(r"([_^]|\\[a-zA-Z]+(\[\w+\])?(\{.*\})?)\Z")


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

    Braces that hold data, code or LaTeX stay as written. Any others that seem to ask for a value
    are refused, since a model would answer even a prompt that lacks it.
    """

    def __init__(self, text: str, columns: Columns) -> None:
        self._text = text
        self._fields: dict[str, _Field] = {}
        self._values: dict[str, list[Any]] = {}
        others = []
        for match in _PLACEHOLDER.finditer(text):
            if not match[2]:
                continue
            if field := _read_field(match[2], columns):
                self._fields[match[2]] = field
                self._values[field.column] = _values_of(field.column, columns)
            else:
                others.append(match)
        spaced = any(written.startswith(" ") for written in self._fields)
        for match in others:
            _refuse_a_request(match, columns, spaced=spaced)

    @property
    def varies(self) -> bool:
        return bool(self._fields)

    def fill(self, position: int) -> str:
        def replace(match: re.Match[str]) -> str:
            field = self._fields.get(match[2])
            if not field:
                return match[1] or match[0]
            value = self._values[field.column][position]
            return "" if value is None else field.text_of(value)

        return _PLACEHOLDER.sub(replace, self._text)


def _read_field(inside: str, columns: Collection[str]) -> _Field | None:
    # A column's own name may hold any sign, so the longest one that fits is tried first.
    for name in sorted(columns, key=len, reverse=True):
        for written in (inside, inside.strip()):
            if field := _field_of(name, written):
                # As in {n: int} and { n:1 }, a space means data, unless it can only be a format.
                is_spaced = written != inside or field.style.startswith(" ")
                if not (field.style and is_spaced) or _SURELY_A_STYLE.fullmatch(field.style):
                    return field
    return None


def _refuse_a_request(braces: re.Match[str], columns: Collection[str], *, spaced: bool) -> None:
    """Raise unless the braces are only text. `spaced`: the template writes fields as { column }."""
    inside = braces[2]
    code = inside.strip()
    if _KEY.match(inside) or _LIST.fullmatch(inside) or ";" in inside:
        return
    literally = f"For the braces themselves, write {{{{{inside}}}}}."
    looks_like_a_field = spaced or not inside[0].isspace()  # unlike a block of code
    unknown = _FIELD.fullmatch(code)
    if looks_like_a_field and unknown and _NAME.fullmatch(unknown["name"]):
        raise OpencliError(
            f"There is no column {unknown['name'].strip()!r}. "
            f"There are: {', '.join(map(repr, columns))}. {literally}"
        )
    named = [name for name in columns if re.match(rf"{re.escape(name)}(\[|!|\.[^\W\d])", code)]
    before = braces.string[max(0, braces.start() - 80) : braces.start()]
    if looks_like_a_field and not _LATEX_BEFORE.search(before):
        named += [name for name in _names_in(code) if name in columns]
        named += ["column"] if _ROW_LOOKUP.match(code) else []
    if named:
        name = named[0]
        raise OpencliError(
            f"{{{inside}}} cannot be filled in. Write {{{name}}}, {{{name}[:200]}}, "
            f"{{{name}!r}} or {{{name}:.2f}}, or make a column of the result. {literally}"
        )


def _names_in(code: str) -> list[str]:
    """The variables, attributes and keys that it would use in an f-string, if it is code."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(f"f'''{{{code}}}'''")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    names = []
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name):
                names.append(name)
            case ast.Subscript(slice=ast.Constant(value=str(name))):
                names.append(name)
    return names


def _field_of(column: str, written: str) -> _Field | None:
    parts = written.startswith(column) and _FIELD.fullmatch(written, len(column))
    if not parts or parts["name"].strip():
        return None
    part = None
    if parts["start"] or parts["stop"]:
        part = slice(*(int(end) if end else None for end in parts.group("start", "stop")))
    return _Field(column, part, parts["conversion"] or "", parts["style"] or "")


def _values_of(name: str, columns: Columns) -> list[Any]:
    column = columns[name]
    if column is None:
        raise OpencliError(f"Several columns are called {name!r}. Rename one.")
    values = zip(column.array, column.isna(), strict=True)
    return [None if missing else value for value, missing in values]
