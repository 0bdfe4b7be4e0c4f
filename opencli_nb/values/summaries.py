"""What an agent is told about a Python value. The cost does not grow with the value's size."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from opencli_nb.conversation.model import Image
from opencli_nb.values.pictures import picture_of

ITEM_LIMIT = 30_000  # characters
_MAX_DEPTH = 20


@dataclass(frozen=True)
class Summary:
    """Attached as it is, so the notebook uses it for cells and tracebacks."""

    kind: str
    text: str = ""
    image: Image | None = None


def describe(value: Any) -> Summary:
    if isinstance(value, Summary):
        return value
    if picture := picture_of(value):
        return Summary(picture.kind, image=picture.image)
    kind = type(value).__name__
    if (table := as_pandas(value)) is not None:
        from opencli_nb.values.table_summaries import describe_table

        return Summary(kind, describe_table(table))
    if is_a(value, "numpy", "ndarray"):
        from opencli_nb.values.table_summaries import describe_array

        return Summary("array", describe_array(value))
    if isinstance(value, BaseException):
        return Summary("traceback", "".join(traceback.format_exception(value)))
    if inspect.isroutine(value) or inspect.isclass(value):
        return Summary("class" if inspect.isclass(value) else "function", source_of(value))
    text = value if isinstance(value, str) else bounded_repr(value)
    if text == object.__repr__(value):  # only its class and its address
        text = _without_a_repr(value)
    return Summary(kind, text)


def _without_a_repr(value: object) -> str:
    """The attributes' values stay here: a client may hold a password that nobody meant to send."""
    kind = type(value)
    attributes = getattr(value, "__dict__", {}).items()
    listed = [f"{name} ({type(held).__name__})" for name, held in attributes if name[:1] != "_"]
    text = f"An instance of {kind.__module__}.{kind.__qualname__}, which has no repr."
    if listed:
        text += f" Its attributes, without their values: {', '.join(listed)}"
    return text


def as_pandas(value: Any) -> Any:
    """A pandas, Polars or Arrow table as pandas, over Arrow's memory; None for anything else."""
    if is_a(value, "polars", "DataFrame", "Series"):
        return value.to_pandas(use_pyarrow_extension_array=True)
    if is_a(value, "pyarrow", "Table"):
        import pandas as pd

        return value.to_pandas(types_mapper=pd.ArrowDtype)
    return value if is_a(value, "pandas", "DataFrame", "Series", "Index") else None


def is_a(value: object, module: str, *classes: str) -> bool:
    """`isinstance` that imports nothing: a library that is not loaded has made no values."""
    return isinstance(value, tuple(getattr(sys.modules.get(module), name, ()) for name in classes))


def cut(text: str, limit: int = ITEM_LIMIT) -> str:
    """At most `limit` characters. The end is kept too, as errors and totals are there."""
    if len(text) <= limit:
        return text
    kept = limit - len(cut_mark(len(text)))
    head = kept * 3 // 4
    return text[:head] + cut_mark(len(text) - kept) + text[len(text) - (kept - head) :]


def cut_mark(characters: int) -> str:
    return f"\n[… {characters:,} characters cut …]\n"


def source_of(definition: Any) -> str:
    try:
        return inspect.getsource(definition)
    except (OSError, TypeError):
        name = getattr(definition, "__qualname__", "")
    try:
        name += str(inspect.signature(definition))
    except (ValueError, TypeError):
        name += "(...)"
    return f"{name}\n{inspect.getdoc(definition) or ''}\n[The source is not available.]"


def bounded_repr(value: object, limit: int = ITEM_LIMIT) -> str:
    """A repr that stops reading a container once it has enough."""
    text = ""
    for piece in _pieces(value, limit, ()):
        text += piece
        if len(text) > limit:
            counted = isinstance(value, list | tuple | dict | set | frozenset | deque | bytes)
            mark = f"… [cut: {len(value):,} items in all]" if counted else "… [cut]"  # type: ignore[arg-type]
            return text[: limit - len(mark)] + mark
    return text


def _pieces(value: Any, limit: int, inside: tuple[int, ...]) -> Iterator[str]:
    kind = type(value)
    if id(value) in inside or len(inside) > _MAX_DEPTH:
        yield "..."
    elif kind in (str, bytes, bytearray):
        yield repr(value[:limit])
    elif kind.__module__ in ("builtins", "collections") and (ends := _brackets(value)):
        inside = (*inside, id(value))
        yield ends[0]
        for position, item in enumerate(value):
            if position:
                yield ", "
            yield from _pieces(item, limit, inside)
            if isinstance(value, Mapping):
                yield ": "
                yield from _pieces(value[item], limit, inside)
        yield ends[1]
    else:
        try:
            yield repr(value)
        except Exception as error:
            yield f"<{kind.__name__} whose repr raised {type(error).__name__}>"


def _brackets(value: Any) -> tuple[str, str] | None:
    if not isinstance(value, list | tuple | dict | set | frozenset | deque) or not value:
        return None
    if isinstance(value, tuple):
        return "(", ",)" if len(value) == 1 else ")"
    start, end = "[]" if isinstance(value, list | deque) else "{}"
    if type(value) in (list, dict, set):
        return start, end
    return f"{type(value).__name__}({start}", f"{end})"
