"""Which of the values that a user's function refers to are part of the question."""

from __future__ import annotations

import ast
import datetime
import logging
from collections.abc import Container
from decimal import Decimal
from typing import Any

from opencli_nb.secret_names import is_secret_variable, name_kind
from opencli_nb.values.summaries import is_a

log = logging.getLogger(__name__)

_SIMPLE = (bool, int, float, complex, Decimal, datetime.date, datetime.timedelta)
_MAX_DEPTH = 20
_CHANGES_AND_GIVES = frozenset({"pop", "popitem", "setdefault"})
# Tables have methods of these names too, which give a new table.
_ONLY_CHANGES = frozenset(
    {"add", "append", "clear", "discard", "extend", "insert", "remove", "reverse", "sort", "update"}
)


def data_in(name: str, value: Any, inside: tuple[int, ...] = ()) -> Any:
    """`value` without what differs between machines: credentials, paths and connections.

    None if nothing is left.
    """
    if isinstance(value, _SIMPLE) or _is_a_table(value):
        return value
    if id(value) in inside or len(inside) > _MAX_DEPTH:
        return None
    if isinstance(value, str):
        return None if _is_personal(name, value) else value
    inside = (*inside, id(value))
    if isinstance(value, dict):
        return {
            key: data_in(key if isinstance(key, str) else "", item, inside)
            for key, item in list(value.items())
        }
    if isinstance(value, list | tuple):
        return [data_in(name, item, inside) for item in value]
    if isinstance(value, set | frozenset):
        return frozenset(item for item in value if data_in("", item, inside) is not None)
    return None


def changed_names(source: str, own: Container[str]) -> set[str]:
    """The variables and attributes that a function changes in place, as in `seen.append(x)`.

    `own` are its local variables.
    """
    try:
        tree = ast.parse(source)
    except SyntaxError as error:  # a lambda in the middle of a statement
        log.debug("Cannot tell what a function changes: %s", error)
        return set()
    names = set()
    for target in map(_changed_by, ast.walk(tree)):
        part = target
        while isinstance(part, ast.Subscript | ast.Attribute):
            if isinstance(part, ast.Attribute):
                names.add(part.attr)
            part = part.value
        if isinstance(part, ast.Name) and part.id not in own:
            names.add(part.id)
    return names


def _changed_by(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store()):
            return node
        case ast.Call(ast.Attribute(target, method)) if method in _CHANGES_AND_GIVES:
            return target
        case ast.Expr(ast.Call(ast.Attribute(target, method), _, keywords)):
            in_place = any(keyword.arg == "inplace" for keyword in keywords)
            if in_place or method in _ONLY_CHANGES:
                return target
    return None


def _is_personal(name: str, text: str) -> bool:
    # By its name, since another machine may have an empty text in a credential's place.
    if name_kind(name) or name.lower() == "authorization":
        return True
    return text.startswith(("/", "~/")) or is_secret_variable(name, text)


def _is_a_table(value: object) -> bool:
    return (
        is_a(value, "pandas", "DataFrame", "Series", "Index")
        or is_a(value, "numpy", "ndarray", "number")
        or is_a(value, "polars", "DataFrame", "Series")
        or is_a(value, "pyarrow", "Table")
    )
