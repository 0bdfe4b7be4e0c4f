"""A repr that stops reading a container once it has enough."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

_MAX_DEPTH = 20
_CONTAINERS = (list, tuple, dict, set, frozenset, deque)


def bounded_repr(value: object, limit: int) -> str:
    text = ""
    for piece in _pieces(value, limit, ()):
        text += piece
        if len(text) > limit:
            mark = "… [cut]"
            if isinstance(value, (*_CONTAINERS, bytes)):
                mark = f"… [cut: {len(value):,} items in all]"
            return text[: limit - len(mark)] + mark
    return text


def _pieces(value: Any, limit: int, inside: tuple[int, ...]) -> Iterator[str]:
    kind = type(value)
    is_standard = kind.__module__ in ("builtins", "collections")
    if id(value) in inside or len(inside) > _MAX_DEPTH:
        yield "..."
    elif kind in (str, bytes, bytearray):
        yield repr(value[:limit])
    elif is_standard and isinstance(value, _CONTAINERS) and value:
        inside = (*inside, id(value))
        opening, closing = _brackets(value)
        yield opening
        for position, item in enumerate(value):
            if position:
                yield ", "
            yield from _pieces(item, limit, inside)
            if isinstance(value, Mapping):
                yield ": "
                yield from _pieces(value[item], limit, inside)
        yield closing
    else:
        try:
            yield repr(value)
        except Exception as error:
            yield f"<{kind.__name__} whose repr raised {type(error).__name__}>"


def _brackets(value: Any) -> tuple[str, str]:
    if isinstance(value, tuple):
        return "(", ",)" if len(value) == 1 else ")"
    start, end = "[]" if isinstance(value, list | deque) else "{}"
    if type(value) in (list, dict, set):
        return start, end
    return f"{type(value).__name__}({start}", f"{end})"
