"""A run as tables with the catalogue's columns, and two runs side by side."""

from itertools import zip_longest
from pathlib import Path

import pandas as pd
from msgspec.structs import asdict

from opencli_nb.catalog import frames
from opencli_nb.catalog.columns import COLUMNS, TOKEN_COLUMNS
from opencli_nb.conversation.model import Conversation, Todo, Turn
from opencli_nb.file_changes.private_files import withheld_paths
from opencli_nb.masking.shown_tables import shown_table
from opencli_nb.recording.format import RecordedTurn, differing
from opencli_nb.text import name_some
from opencli_nb.transcripts.status import status_of

_FRAMES = {
    "messages": frames.messages_frame,
    "tool_calls": frames.tool_calls_frame,
    "changes": frames.changes_frame,
    "usage": frames.usage_frame,
}
_COMPARED = {
    "turn": "int64",
    "prompt": "string",
    "same": "bool",
    "same_answer": "bool",
    "same_value": "bool",
    "same_files": "bool",
    "different_files": "object",
    "answer": "string",
    "other_answer": "string",
    "cost_usd": "float64",
    "other_cost_usd": "float64",
    "note": "string",
}


def table(name: str, conversation: Conversation, turns: list[Turn] | None) -> pd.DataFrame:
    if name != "todos":
        return _FRAMES[name](conversation, turns)
    rows = [_place(conversation) | asdict(todo) for todo in _todos(conversation)]
    return frames.frame_of(COLUMNS["todos"], rows)


def sessions(conversation: Conversation, cost_usd: float | None, path: Path) -> pd.DataFrame:
    turns = conversation.turns
    last = turns[-1] if turns else Turn(id="")
    open_todos = sum(todo.status != "completed" for todo in _todos(conversation))
    counts = (*TOKEN_COLUMNS, "unpriced_tokens")
    row = {
        **_place(conversation),
        **{name: sum(getattr(turn.usage, name) for turn in turns) for name in counts},
        "title": conversation.title,
        "source": "recording",
        "model": last.model or None,
        "status": status_of(None, open_todos),
        "started": turns[0].started if turns else None,
        "last_active": last.started and last.started + (last.duration or 0),
        "prompts": sum(bool(turn.prompt) for turn in turns),
        "tool_calls": sum(step.kind == "tool" for turn in turns for step in turn.steps),
        "open_todos": open_todos,
        "cost_usd": cost_usd,
        "last_answer": last.text,
        "path": str(path),
    }
    return frames.frame_of(COLUMNS["sessions"], [row])


def _place(conversation: Conversation) -> dict[str, object]:
    return {"session_id": conversation.session_id, "project": conversation.folder}


def _todos(conversation: Conversation) -> list[Todo]:
    return next((turn.todos for turn in reversed(conversation.turns) if turn.todos), [])


def compare(
    one: list[RecordedTurn], other: list[RecordedTurn], notes: dict[int, str]
) -> pd.DataFrame:
    pairs = enumerate(zip_longest(one, other), 1)
    rows = [_row(number, *pair, notes.get(number, "")) for number, pair in pairs]
    return shown_table(pd.DataFrame(rows, columns=list(_COMPARED)).astype(_COMPARED))


def _row(
    number: int, one: RecordedTurn | None, other: RecordedTurn | None, note: str
) -> dict[str, object]:
    ours, theirs = (recorded.turn if recorded else Turn(id="") for recorded in (one, other))
    files = differing(_files(one), _files(other))
    both = bool(one and other)
    same = {
        "same_answer": both and ours.text == theirs.text,
        "same_value": both and ours.value == theirs.value,
        "same_files": both and not files,
    }
    if not both:
        note = note or f"Only {'this' if one else 'the other'} run has this turn."
    elif ours.prompt != theirs.prompt:
        note = f"The prompts differ. {note}"
    exported = [recorded.turn for recorded in (one, other) if recorded and recorded.key is None]
    private = withheld_paths(exported)
    if both and private:
        note += f" Only the line counts of {name_some(private)} could be compared."
    return {
        "turn": number,
        "prompt": ours.prompt or theirs.prompt,
        "same": all(same.values()),
        **same,
        "different_files": files,
        "answer": ours.text if one else None,
        "other_answer": theirs.text if other else None,
        "cost_usd": ours.usage.cost_usd,
        "other_cost_usd": theirs.usage.cost_usd,
        "note": note.strip(),
    }


def _files(recorded: RecordedTurn | None) -> dict[str, str | None]:
    """What a turn left in each file that it changed. An export knows only the diffs."""
    if recorded is None:
        return {}
    if recorded.key is None:
        changes = recorded.turn.changes
        return {c.path: f"{c.action} +{c.added} -{c.removed} {c.diff}" for c in changes}
    return {out.path: out.stored if out.portable else out.after for out in recorded.outputs}
