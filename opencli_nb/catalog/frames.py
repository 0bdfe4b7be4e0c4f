"""A conversation in memory as DataFrames with the catalogue's columns."""

from collections.abc import Iterable, Iterator

import pandas as pd
import pyarrow as pa
from msgspec.structs import asdict

from opencli_nb.catalog.columns import (
    COLUMNS,
    COUNT,
    FLAG,
    TEXT,
    Row,
    change_row,
    from_rows,
    to_frame,
)
from opencli_nb.catalog.repos import repos_of
from opencli_nb.conversation.model import CellChange, Conversation, Step, Turn
from opencli_nb.conversation.tools import target
from opencli_nb.masking.shown_tables import shown_table

Turns = Iterable[Turn] | None


def messages_frame(conversation: Conversation, turns: Turns = None) -> pd.DataFrame:
    rows = []
    for turn, place in _places(conversation, turns):
        if turn.prompt:
            rows.append(place | {"message_id": turn.id, "kind": "prompt", "text": turn.prompt})
        for step in turn.steps:
            if step.kind != "tool" and step.text:
                kind = "answer" if step.kind == "text" else step.kind
                row = {"message_id": step.id, "kind": kind, "text": step.text}
                rows.append(place | _when(step) | row)
    return frame_of(COLUMNS["messages"], rows)


def tool_calls_frame(conversation: Conversation, turns: Turns = None) -> pd.DataFrame:
    rows = [
        {
            **place,
            **_when(step),
            "tool_use_id": step.id,
            "tool": step.tool,
            "target": target(step.input, conversation.folder),
            "duration": step.duration,
            "is_error": step.status in ("error", "denied", "stopped"),
            "denied": step.status == "denied",
        }
        for turn, place in _places(conversation, turns)
        for step in turn.steps
        if step.kind == "tool"
    ]
    return frame_of(COLUMNS["tool_calls"], rows)


def changes_frame(conversation: Conversation, turns: Turns = None) -> pd.DataFrame:
    """With a `diff` column too."""
    rows = []
    for turn, place in _places(conversation, turns):
        calls: dict[str | None, Row] = {step.id: _when(step) for step in turn.steps}
        for change in turn.changes:
            rows.append(place | calls.get(change.tool_use_id, {}) | change_row(change))
    return frame_of(COLUMNS["changes"] | {"diff": TEXT}, rows)


def cells_frame(changes: Iterable[CellChange]) -> pd.DataFrame:
    columns = {**dict.fromkeys(("name", "path", "id"), TEXT), "number": COUNT, "action": TEXT}
    columns |= {"added": COUNT, "removed": COUNT, "reverted": FLAG}
    rows = [asdict(change) | {"name": change.name} for change in changes]
    return frame_of(columns | {"diff": TEXT}, rows)


def usage_frame(conversation: Conversation, turns: Turns = None) -> pd.DataFrame:
    """One row for each turn, as a turn keeps only its total."""
    unknown = {"fast": False, "cache_write_1h_tokens": 0, "web_searches": 0}
    rows = [
        place | unknown | asdict(turn.usage) | {"model": turn.model or None, "kind": "response"}
        for turn, place in _places(conversation, turns)
        if turn.usage.tokens
    ]
    return frame_of(COLUMNS["usage"], rows)


def _places(conversation: Conversation, turns: Turns) -> Iterator[tuple[Turn, Row]]:
    numbers = {turn.id: number for number, turn in enumerate(conversation.turns, 1)}
    for turn in list(conversation.turns if turns is None else turns):
        place = {
            "session_id": conversation.session_id,
            "project": conversation.folder,
            "turn": numbers.get(turn.id, 0),
            "timestamp": turn.started,
        }
        yield turn, place


def _when(step: Step) -> Row:
    own_time = {"timestamp": step.timestamp} if step.timestamp else {}
    return {"agent_id": step.agent_id, **own_time}


def frame_of(columns: dict[str, pa.DataType], rows: list[Row]) -> pd.DataFrame:
    if "repo" in columns:
        repos = repos_of(row["project"] for row in rows)
        rows = [row | {"repo": repos[row["project"]] or None} for row in rows]
    return shown_table(to_frame(from_rows(columns, rows)))
