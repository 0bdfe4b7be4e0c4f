"""The columns of each table, and how they become a DataFrame."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import asdict
from numpy.typing import NDArray

from opencli_nb.conversation.model import Change

Row = dict[str, Any]
ColumnTypes = dict[str, pa.DataType]

TEXT = pa.large_string()
COUNT = pa.int64()
MONEY = pa.float64()
SHARE = pa.float64()  # from 0 to 1
FLAG = pa.bool_()
TIME = pa.timestamp("us", "UTC")
SPAN = pa.duration("us")
TOKEN_COLUMNS = ("input_tokens", "output_tokens", "cache_write_tokens", "cache_read_tokens")

_SESSION = dict.fromkeys(("session_id", "project", "repo"), TEXT)
_PLACE = {**_SESSION, "agent_id": TEXT, "turn": COUNT, "timestamp": TIME}
_SPEND = {**dict.fromkeys(TOKEN_COLUMNS, COUNT), "cost_usd": MONEY, "unpriced_tokens": COUNT}

COLUMNS: dict[str, ColumnTypes] = {
    "sessions": {
        **dict.fromkeys(("session_id", "title", "project", "repo", "branch", "source"), TEXT),
        "model": TEXT,
        "status": TEXT,
        "started": TIME,
        "last_active": TIME,
        **dict.fromkeys(("prompts", "tool_calls", "open_todos"), COUNT),
        **_SPEND,
        **dict.fromkeys(("last_answer", "forked_from", "path"), TEXT),
    },
    "turns": {
        **_SESSION,
        "turn": COUNT,
        "timestamp": TIME,
        **dict.fromkeys(("kind", "prompt", "answer", "outcome"), TEXT),
        "replaced": FLAG,
        "duration": SPAN,
        **dict.fromkeys(("model", "effort"), TEXT),
        **dict.fromkeys(("tool_calls", "errors", "files"), COUNT),
        **_SPEND,
    },
    "commits": {
        **_PLACE,
        **dict.fromkeys(("tool_use_id", "action", "sha", "branch", "message", "pr"), TEXT),
        "confirmed": FLAG,
        "cost_usd": MONEY,
        "unpriced_tokens": COUNT,
    },
    "messages": {**_PLACE, "message_id": TEXT, "kind": TEXT, "text": TEXT},
    "tool_calls": {
        **_PLACE,
        **dict.fromkeys(("tool_use_id", "tool", "target"), TEXT),
        "duration": SPAN,
        "is_error": FLAG,
        "denied": FLAG,
    },
    "changes": {
        **_PLACE,
        **dict.fromkeys(("tool_use_id", "path", "action"), TEXT),
        "added": COUNT,
        "removed": COUNT,
        "source": TEXT,
        "uncertain": FLAG,
    },
    "usage": {
        **_PLACE,
        **dict.fromkeys(("message_id", "branch", "model", "kind"), TEXT),
        **_SPEND,
        "cache_write_1h_tokens": COUNT,
        "web_searches": COUNT,
        "fast": FLAG,
    },
    "todos": {**_SESSION, "text": TEXT, "status": TEXT},
    "problems": {"path": TEXT, "line": COUNT, "reason": TEXT},
}


def to_table(name: str, columns: Mapping[str, Any]) -> pa.Table:
    """From lists, NumPy arrays or Arrow arrays. Times are in microseconds."""
    types = COLUMNS[name]
    return pa.table({column: _array(columns[column], kind) for column, kind in types.items()})


def change_row(change: Change) -> Row:
    unknown = () if change.is_counted else ("added", "removed", "diff")
    return asdict(change) | {"uncertain": bool(change.uncertain)} | dict.fromkeys(unknown)


def from_rows(types: ColumnTypes, rows: list[Row]) -> pa.Table:
    """Times are in seconds. What a row lacks is null."""
    return from_lists(types, {name: [row.get(name) for row in rows] for name in types})


def from_lists(types: ColumnTypes, columns: dict[str, list[Any]]) -> pa.Table:
    """Times are in seconds."""
    arrays = {}
    for name, kind in types.items():
        values = columns[name]
        if kind in (TIME, SPAN):
            values = [None if seconds is None else round(seconds * 1e6) for seconds in values]
        arrays[name] = _array(values, kind)
    return pa.table(arrays)


def timestamps(seconds: NDArray[Any]) -> pa.Array:
    return microseconds(seconds, missing=seconds == 0)


def microseconds(seconds: NDArray[Any], missing: NDArray[Any]) -> pa.Array:
    """Transcripts keep milliseconds; anything finer is an error of rounding."""
    whole = np.rint(seconds * 1000).astype("q") * 1000
    return pa.array(whole, mask=missing if missing.any() else None)


def named(names: Sequence[str | None], codes: NDArray[Any]) -> pa.Array:
    return pa.array([name or None for name in names], TEXT).take(codes)


def or_null(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.equal(texts, ""), pa.scalar(None, TEXT), texts)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """A frame that shares nothing changeable with the table."""
    text = pd.StringDtype("pyarrow", na_value=math.nan)
    frame: pd.DataFrame = table.to_pandas(types_mapper={TEXT: text}.get, use_threads=False)
    if "uncertain" in table.column_names:  # `changes`: one dtype, whether or not a count is missing
        for name in ("added", "removed"):
            frame[name] = frame[name].astype("Int64")
    return frame


def _array(values: Any, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values.cast(kind)
    return pa.array(values, kind, from_pandas=True)
