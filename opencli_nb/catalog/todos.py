"""Each conversation's todo list as it stands."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import msgspec

from opencli_nb.catalog.cached_rows import CachedRows
from opencli_nb.conversation.model import Todo

OPEN = ("pending", "in_progress")


class _Task(msgspec.Struct):
    id: str
    subject: str
    status: str


def todo_lists(cached: CachedRows) -> dict[int, list[Todo]]:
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
        with suppress(OSError, ValueError):
            task = msgspec.json.decode(path.read_bytes(), type=_Task)
            todos.append(Todo(text=task.subject, status=task.status, id=task.id))
    return sorted(todos, key=lambda todo: (len(todo.id), todo.id))
