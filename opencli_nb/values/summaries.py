"""What an agent is told about a Python value. The cost does not grow with the value's size."""

import inspect
import sys
import traceback
from dataclasses import dataclass
from typing import Any

from opencli_nb.conversation.model import Image
from opencli_nb.text import encodable
from opencli_nb.values.pictures import picture_of
from opencli_nb.values.reprs import bounded_repr

ITEM_LIMIT = 30_000  # characters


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
    table = as_pandas(value)
    if table is not None:
        from opencli_nb.values.table_summaries import describe_table

        return Summary(kind, describe_table(table))
    if is_a(value, "numpy", "ndarray"):
        from opencli_nb.values.table_summaries import describe_array

        return Summary("array", describe_array(value))
    if isinstance(value, BaseException):
        return Summary("traceback", "".join(traceback.format_exception(value)))
    if inspect.isroutine(value) or inspect.isclass(value):
        return Summary("class" if inspect.isclass(value) else "function", source_of(value))
    text = value if isinstance(value, str) else bounded_repr(value, ITEM_LIMIT)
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
    """At most `limit` characters, fit to send. The end is kept, as errors and totals are there."""
    if len(text) <= limit:
        return encodable(text)
    kept = limit - len(cut_mark(len(text)))
    head = kept * 3 // 4
    return encodable(text[:head] + cut_mark(len(text) - kept) + text[len(text) - (kept - head) :])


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
