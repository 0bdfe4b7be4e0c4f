"""The tables that also draw on what is not in a transcript: processes, labels, tasks, snapshots."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import asdict

from opencli_nb.catalog.cached_rows import CachedRows
from opencli_nb.catalog.columns import TEXT, from_rows, microseconds, to_table
from opencli_nb.catalog.filters import Filter
from opencli_nb.catalog.tables import Tables
from opencli_nb.conversation.model import Todo
from opencli_nb.file_changes.change_log import read_changes
from opencli_nb.logs import swallowing

OPEN = ("pending", "in_progress")


class _Task(msgspec.Struct):
    id: str
    subject: str
    status: str


def sessions_table(tables: Tables, only: Filter, homes: Iterable[Path]) -> pa.Table:
    # Slow to import, and no other table needs them.
    from opencli_nb.saved.titles import RENAMED, Title, Titles
    from opencli_nb.transcripts.status import live_sessions, status_of

    rows = tables.listed(only)
    columns = {name: values.take(rows) for name, values in tables.sessions.items()}
    ids = columns["session_id"].to_pylist()
    lists = _todo_lists(tables.cached)
    open_todos = [sum(todo.status in OPEN for todo in lists.get(n, ())) for n in rows.tolist()]
    live = {key: value for home in homes for key, value in live_sessions(home).items()}
    columns["open_todos"] = open_todos
    columns["status"] = list(map(status_of, map(live.get, ids), open_todos))
    known = Titles()
    titles = columns["title"] = columns["title"].to_pylist()
    for index, row in enumerate(rows.tolist()):
        file = tables.cached.sessions[row]
        if file.session_id in known.session_ids or not titles[index].isprintable():
            in_transcript = Title(titles[index], bool(file.titles.get(RENAMED)))
            titles[index] = known.of(file.session_id, in_transcript)
    return to_table("sessions", columns)


def todos_table(tables: Tables, only: Filter) -> pa.Table:
    lists = _todo_lists(tables.cached)
    sessions = tables.cached.sessions
    items = [(sessions[n], todo) for n in tables.listed(only).tolist() for todo in lists.get(n, ())]
    columns = {
        "session_id": [session.session_id for session, _ in items],
        "project": [session.project or None for session, _ in items],
        "text": [todo.text for _, todo in items],
        "status": [todo.status for _, todo in items],
    }
    return to_table("todos", columns)


def _todo_lists(cached: CachedRows) -> dict[int, list[Todo]]:
    """By the session's number, for those that have one."""
    lists = {number: file.todos for number, file in enumerate(cached.sessions) if file.todos}
    # Subagents tick off their parent's tasks, which only the task files then show.
    for number in lists.keys() & set(cached.session_of[cached.is_subagent].tolist()):
        if any(todo.id and todo.status in OPEN for todo in lists[number]):
            lists[number] = _task_files(Path(cached.sessions[number].path)) or lists[number]
    return lists


def _task_files(transcript: Path) -> list[Todo]:
    todos = []
    for path in (transcript.parents[2] / "tasks" / transcript.stem).glob("*.json"):
        with swallowing(OSError, ValueError):
            task = msgspec.json.decode(path.read_bytes(), type=_Task)
            todos.append(Todo(text=task.subject, status=task.status, id=task.id))
    return sorted(todos, key=lambda todo: (len(todo.id), todo.id))


def changes_table(tables: Tables, only: Filter, *, diff: bool) -> pa.Table:
    table = tables.changes(only)
    if diff:
        from opencli_nb.catalog.payloads import read_calls

        changes = (step.change for step in read_calls(tables, tables.change_rows(only)))
        diffs = [change.diff if change else "" for change in changes]
        table = table.append_column("diff", pa.array(diffs, TEXT))
    seen = _seen_in_folders(tables, only).select(table.column_names)
    return pa.concat_tables([table, seen]).sort_by("timestamp") if len(seen) else table


def problems_table(tables: Tables, only: Filter, unreadable: list[tuple[str, str]]) -> pa.Table:
    """What cannot be read may belong to any conversation, so no filter hides it."""
    whole_files = [{"path": path, "line": 0, "reason": reason} for path, reason in unreadable]
    return pa.concat_tables([from_rows("problems", whole_files), tables.problems(only)])


def _seen_in_folders(tables: Tables, only: Filter) -> pa.Table:
    cached = tables.cached
    logged = [row for row in read_changes() if row.session_id in cached.session_number]
    sessions = np.array([cached.session_number[row.session_id] for row in logged], "q")
    times = np.array([row.timestamp for row in logged], "d")
    turns = cached.at_time("turn", sessions, times).tolist()
    rows = [
        {
            **asdict(logged[index].change),
            "uncertain": bool(logged[index].change.uncertain),
            "session_id": logged[index].session_id,
            "project": cached.sessions[sessions[index]].project,
            "turn": turns[index],
            "timestamp": microseconds(logged[index].timestamp),
        }
        for index in np.flatnonzero(only.rows(cached, sessions, times)).tolist()
    ]
    return from_rows("changes", rows, diff=TEXT)
