"""Comparing the reader of one conversation with the bulk scan, through the tables."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest

import opencli_nb as oc
from opencli_nb.catalog.columns import TOKEN_COLUMNS
from opencli_nb.transcripts.reader import read_conversation

TABLES = ("messages", "tool_calls", "changes", "usage", "todos")
KINDS = {"text": "answer", "thinking": "thinking", "summary": "summary"}


def assert_readers_agree(home):
    """Returns how many conversations it compared.

    The tables count a fork's history with its original, so a fork's turn comes once that is gone.
    """
    compared = 0
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(home / "projects", Path(copy, "projects"))
        catalog = oc.Catalog(copy, quiet=True)
        while not (sessions := catalog.sessions()).empty:
            tables = {name: records(getattr(catalog, name)()) for name in TABLES}
            for session in records(sessions[~sessions.forked_from.isin(sessions.session_id)]):
                own = {
                    name: [row for row in rows if row.session_id == session.session_id]
                    for name, rows in tables.items()
                }
                read = as_read(read_conversation(session.path), own["messages"])
                for aspect, scanned in as_scanned(session, **own).items():
                    assert read[aspect] == scanned, f"{aspect}: {read[aspect]} != {scanned}"
                Path(session.path).unlink()
                compared += 1
    return compared


def records(table):
    return list(table.astype(object).where(table.notna(), None).itertuples())


def as_scanned(session, messages, tool_calls, changes, usage, todos):
    def place(row):
        return row.agent_id or row.turn

    def outcome(row):
        if row.duration is None:
            return "no result"
        return "denied" if row.denied else "error" if row.is_error else "done"

    responses = [row for row in usage if row.kind == "response"]  # overhead is in no turn
    return {
        "title": session.title,
        "folder": session.project or "",
        "last answer": session.last_answer or "",
        "prompts": [(row.turn, row.text) for row in messages if row.kind == "prompt"],
        "texts": Counter((place(r), r.kind, r.text) for r in messages if r.kind in KINDS.values()),
        "tool calls": {row.tool_use_id: (place(row), row.tool, outcome(row)) for row in tool_calls},
        "changes": {
            r.tool_use_id: (r.path, r.action, r.added or 0, r.removed or 0) for r in changes
        },
        "tokens": [
            sum(getattr(row, name) for row in responses)
            for name in (*TOKEN_COLUMNS, "unpriced_tokens")
        ],
        "cost": pytest.approx(sum(row.cost_usd or 0 for row in responses)),
        "todos": [(row.text, row.status) for row in todos],
    }


def as_read(conversation, messages):
    turns = conversation.turns
    # What comes before the first prompt is turn 0. A command is a turn's prompt, but a notice.
    openings = {row.message_id: row for row in messages}
    first = 1 if turns[0].id in openings and openings[turns[0].id].turn else 0
    commands = {key for key, row in openings.items() if row.kind == "notice"}
    steps = [(s.agent_id or n, s) for n, turn in enumerate(turns, first) for s in turn.steps]

    def outcome(step):
        if step.duration is None:
            return "no result"
        return "error" if step.status == "stopped" else step.status

    todos = next((turn.todos for turn in reversed(turns) if turn.todos), [])
    return {
        "title": conversation.title,
        "folder": conversation.folder,
        "last answer": next((turn.text for turn in reversed(turns) if turn.text), ""),
        "prompts": [
            (number, turn.prompt)
            for number, turn in enumerate(turns, first)
            if (turn.prompt or turn.attachments) and turn.id not in commands
        ],
        "texts": Counter((at, KINDS[s.kind], s.text) for at, s in steps if s.kind in KINDS),
        "tool calls": {s.id: (at, s.tool, outcome(s)) for at, s in steps if s.kind == "tool"},
        "changes": {
            change.tool_use_id: (change.path, change.action, change.added, change.removed)
            for turn in turns
            for change in turn.changes
        },
        "tokens": [
            sum(getattr(turn.usage, name) for turn in turns)
            for name in (*TOKEN_COLUMNS, "unpriced_tokens")
        ],
        "cost": sum(turn.usage.cost_usd or 0 for turn in turns),
        "todos": [(todo.text, todo.status) for todo in todos],
    }
