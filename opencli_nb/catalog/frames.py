"""A conversation in memory as DataFrames with the catalogue's columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
from msgspec.structs import asdict

from opencli_nb.catalog.columns import TEXT, from_rows, microseconds, to_frame
from opencli_nb.conversation.model import Conversation, Step, Turn
from opencli_nb.conversation.tools import target

Turns = Iterable[Turn] | None
_Row = dict[str, Any]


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
    return to_frame(from_rows("messages", rows))


def tool_calls_frame(conversation: Conversation, turns: Turns = None) -> pd.DataFrame:
    rows = [
        {
            **place,
            **_when(step),
            "tool_use_id": step.id,
            "tool": step.tool,
            "target": target(step.input, conversation.folder),
            "duration": microseconds(step.duration),
            "is_error": step.status in ("error", "denied", "stopped"),
            "denied": step.status == "denied",
        }
        for turn, place in _places(conversation, turns)
        for step in turn.steps
        if step.kind == "tool"
    ]
    return to_frame(from_rows("tool_calls", rows))


def changes_frame(conversation: Conversation, turns: Turns = None) -> pd.DataFrame:
    """With a `diff` column too."""
    rows = []
    for turn, place in _places(conversation, turns):
        calls: dict[str | None, _Row] = {step.id: _when(step) for step in turn.steps}
        for change in turn.changes:
            row = place | calls.get(change.tool_use_id, {}) | asdict(change)
            rows.append(row | {"uncertain": bool(change.uncertain)})
    return to_frame(from_rows("changes", rows, diff=TEXT))


def usage_frame(conversation: Conversation, turns: Turns = None) -> pd.DataFrame:
    """One row for each turn, as a turn keeps only its total."""
    unknown = {"message_id": None, "branch": None, "fast": False}
    unknown_counts = {"cache_write_1h_tokens": 0, "web_searches": 0}
    rows = [
        {**place, **unknown, **unknown_counts, **asdict(turn.usage)}
        | {"model": turn.model or None, "kind": "response"}
        for turn, place in _places(conversation, turns)
        if turn.usage.tokens
    ]
    return to_frame(from_rows("usage", rows))


def _places(conversation: Conversation, turns: Turns) -> Iterator[tuple[Turn, _Row]]:
    numbers = {turn.id: number for number, turn in enumerate(conversation.turns, 1)}
    for turn in list(conversation.turns if turns is None else turns):
        place = {
            "session_id": conversation.session_id,
            "project": conversation.folder,
            "agent_id": None,
            "turn": numbers.get(turn.id, 0),
            "timestamp": microseconds(turn.started),
        }
        yield turn, place


def _when(step: Step) -> _Row:
    own_time = {"timestamp": microseconds(step.timestamp)} if step.timestamp else {}
    return {"agent_id": step.agent_id, **own_time}
