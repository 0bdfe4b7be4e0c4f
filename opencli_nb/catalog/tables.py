"""The catalogue's tables, in Arrow, from the cached rows of one moment.

Some also draw on what is not in a transcript: processes, labels, tasks and snapshots. What only
one table needs is slow to import, so that table does it.
"""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import asdict

from opencli_nb.catalog.cached_rows import CachedRows, Numbers, texts_or_null
from opencli_nb.catalog.columns import (
    COLUMNS,
    COUNT,
    MONEY,
    TEXT,
    change_row,
    from_rows,
    microseconds,
    named,
    or_null,
    timestamps,
    to_table,
)
from opencli_nb.catalog.filters import Filter
from opencli_nb.catalog.matching import matching_rows
from opencli_nb.catalog.originals import Originals
from opencli_nb.catalog.retries import Retries
from opencli_nb.catalog.spend import SessionSums, Spend, add_up
from opencli_nb.conversation.model import Todo
from opencli_nb.conversation.pricing import unmarked
from opencli_nb.file_changes.change_log import read_changes
from opencli_nb.logs import swallowing
from opencli_nb.transcripts.paths import DESKTOP_SOURCE, MODIFIED, is_of_desktop
from opencli_nb.transcripts.prices import Prices
from opencli_nb.transcripts.rows import ACTIONS, KINDS, UNKNOWN
from opencli_nb.transcripts.sealed import read_sealed, write_sealed

if TYPE_CHECKING:
    from opencli_nb.transcripts.status import LiveSession

OPEN = ("pending", "in_progress")


class _Task(msgspec.Struct):
    id: str
    subject: str
    status: str


class Tables:
    def __init__(self, retries: Retries, prices: Prices, homes: tuple[Path, ...]) -> None:
        self.retries = retries
        self.cached = retries.cached
        self.prices = prices
        self.unreadable: list[tuple[str, str]] = []  # a file or folder, and the reason
        self._homes = homes
        self.originals = Originals(self.cached)

    @cached_property
    def spend(self) -> Spend:
        return Spend(self.cached, self.originals, self.prices)

    def unpriced_models(self) -> list[str]:
        """None until something has been priced."""
        priced = vars(self).get("spend") or vars(self).get("_sums")
        return priced.unpriced_models if priced else []

    @cached_property
    def damaged_files(self) -> list[str]:
        return [file.path for file in self.cached.files if file.damaged_lines]

    def sessions(self, only: Filter) -> pa.Table:
        from opencli_nb.saved.titles import RENAMED, Title, Titles
        from opencli_nb.transcripts.status import status_of

        rows = self._listed(only)
        columns = {name: values.take(rows) for name, values in self._session_columns.items()}
        ids = columns["session_id"].to_pylist()
        lists = _todo_lists(self.cached)
        open_todos = [sum(todo.status in OPEN for todo in lists.get(n, ())) for n in rows.tolist()]
        live = self._live()
        columns["open_todos"] = open_todos
        columns["status"] = list(map(status_of, map(live.get, ids), open_todos))
        known = Titles()
        titles = columns["title"] = columns["title"].to_pylist()
        for index, row in enumerate(rows.tolist()):
            file = self.cached.sessions[row]
            if file.session_id in known.session_ids or not titles[index].isprintable():
                in_transcript = Title(titles[index], bool(file.titles.get(RENAMED)))
                titles[index] = known.of(file.session_id, in_transcript)
        return to_table("sessions", columns)

    def turns(self, only: Filter) -> pa.Table:
        from opencli_nb.catalog.turn_table import TurnTable

        seen = _seen_in_folders(self.retries, Filter())
        return TurnTable(self.retries, self.originals, self.spend).build(only, seen, self._live())

    def commits(self, only: Filter) -> pa.Table:
        from opencli_nb.catalog.commit_table import commit_table

        return commit_table(self.retries, self.originals, self.spend, only)

    def todos(self, only: Filter) -> pa.Table:
        lists = _todo_lists(self.cached)
        rows = []
        for number in filter(lists.get, self._listed(only).tolist()):
            file = self.cached.sessions[number]
            place = {"session_id": file.session_id, "project": file.project or None}
            place["repo"] = self.cached.repos[number].as_py()
            rows += [place | asdict(todo) for todo in lists[number]]
        return from_rows(COLUMNS["todos"], rows)

    def usage(self, only: Filter) -> pa.Table:
        spend = self.spend
        cached = self.cached
        rows = np.flatnonzero(only.rows(self.retries, spend.session, spend.time))
        places = (spend.numbers(name)[rows] for name in ("file", "offset", "time"))
        rows = rows[cached.order(*places)]
        columns = {
            **self.retries.columns(spend.session[rows]),
            "agent_id": or_null(spend.text("agent").take(rows)),
            "turn": self.retries.turn(spend.session, spend.turns())[rows],
            "timestamp": timestamps(spend.time[rows]),
            "message_id": spend.text("id").take(rows),
            "branch": or_null(spend.text("branch", of_overhead=True).take(rows)),
            "model": named(list(map(unmarked, spend.models)), spend.model[rows]),
            "kind": named(("response", "overhead"), spend.is_overhead[rows].view("b")),
            **{name: values[rows] for name, values in spend.tokens._asdict().items()},
            "cost_usd": spend.cost[rows],
            "unpriced_tokens": spend.unpriced[rows],
            "fast": spend.is_fast[rows],
        }
        return to_table("usage", columns)

    def messages(self, only: Filter) -> pa.Table:
        return self._messages(self._texts, only)

    def search(self, only: Filter, *, text: str, regex: bool, case: bool) -> pa.Table:
        found = matching_rows(self.cached.text("texts", "text"), text, regex=regex, case=case)
        return self._messages(self.originals.texts(found), only)

    def search_with_tools(self, only: Filter, *, text: str, regex: bool, case: bool) -> pa.Table:
        from opencli_nb.catalog.tool_search import hits_table, query_for, search_calls

        said = self.search(only, text=text, regex=regex, case=case)  # it refuses a bad pattern
        hits = search_calls(self.cached, self.call_rows(only), query_for(text, regex, case))
        both = [said, hits_table(self.retries, hits)]
        return pa.concat_tables(both, promote_options="default").sort_by("timestamp")

    def sessions_mentioning(self, text: str) -> set[str]:
        """The ids that `search_with_tools` would give, without reading more than that takes."""
        from opencli_nb.catalog.tool_search import sessions_with

        said = self.search(Filter(), text=text, regex=False, case=False)["session_id"]
        numbers = sessions_with(self.cached, self.originals.calls, text)
        ran = self.retries.columns(numbers)["session_id"]
        return {*said.unique().to_pylist(), *ran.to_pylist()}

    def call_rows(self, only: Filter) -> Numbers:
        return self._chosen("calls", self.originals.calls, only)

    def tool_calls(self, only: Filter) -> pa.Table:
        rows = self.call_rows(only)
        number = partial(self.cached.numbers, "calls", rows=rows)
        seconds = (number("result_time") - number("time")).clip(min=0)
        columns = {
            **self.retries.shared_columns(
                "calls", rows, tool_use_id="id", tool="tool", target="target"
            ),
            "duration": microseconds(seconds, missing=number("result_offset") < 0),
            "is_error": number("is_error") != 0,
            "denied": number("denied") != 0,
        }
        return to_table("tool_calls", columns)

    def changes(self, only: Filter, *, diff: bool = False) -> pa.Table:
        calls = self.originals.calls
        rows = self._chosen("calls", calls[self.cached.numbers("calls", "action", calls) > 0], only)
        number = partial(self.cached.numbers, "calls", rows=rows)
        columns = {
            **self.retries.shared_columns("calls", rows, tool_use_id="id", path="path"),
            "action": named(ACTIONS, number("action")),
            **{n: pa.array(number(n), mask=number(n) == UNKNOWN) for n in ("added", "removed")},
            "source": pa.repeat("tool", len(rows)),
            "uncertain": pa.repeat(False, len(rows)),
        }
        table = to_table("changes", columns)
        if diff:
            from opencli_nb.catalog.payloads import read_calls

            changes = (step.change for step in read_calls(self.cached, rows))
            diffs = [change.diff if change and change.is_counted else None for change in changes]
            table = table.append_column("diff", pa.array(diffs, TEXT))
        seen = _seen_in_folders(self.retries, only).select(table.column_names)
        return pa.concat_tables([table, seen]).sort_by("timestamp") if len(seen) else table

    def problems(self, only: Filter) -> pa.Table:
        """What cannot be read at all may belong to any conversation, so no filter hides it."""
        cached = self.cached
        files = cached.numbers("problems", "file")
        lines = cached.numbers("problems", "line")
        modified = np.array([file.signature[MODIFIED] / 1e9 for file in cached.files])[files]
        rows = np.lexsort((lines, files))
        rows = rows[only.rows(self.retries, cached.numbers("problems", "session"), modified)[rows]]
        columns = {
            "path": [cached.files[file].path for file in files[rows].tolist()],
            "line": lines[rows],
            "reason": cached.text("problems", "reason", rows),
        }
        whole_files = [{"path": path, "line": 0, "reason": why} for path, why in self.unreadable]
        first = from_rows(COLUMNS["problems"], whole_files)
        return pa.concat_tables([first, to_table("problems", columns)])

    def _listed(self, only: Filter) -> Numbers:
        """The sessions that were active in the filter's period, the latest first."""
        cached = self.cached
        started, last_active = self.retries.periods
        everyone = np.arange(len(started))
        passes = only.rows(self.retries, everyone, last_active, started)
        chosen = np.flatnonzero(cached.is_listed & passes & (self.retries.conversation == everyone))
        return chosen[np.argsort(-last_active[chosen], kind="stable")]

    def _live(self) -> dict[str, "LiveSession"]:
        from opencli_nb.transcripts.status import live_sessions

        return {key: value for home in self._homes for key, value in live_sessions(home).items()}

    @cached_property
    def _session_columns(self) -> dict[str, pa.Array]:
        """The columns that the transcripts alone decide, for every session."""
        sums = self._sums
        files = self.cached.sessions
        started, last_active = self.retries.periods
        sources = (DESKTOP_SOURCE if is_of_desktop(f.path) else f.entrypoint for f in files)
        return {
            "session_id": self.cached.session_ids,
            "project": self.cached.projects,
            "repo": self.cached.repos,
            "title": pa.array([file.title for file in files], TEXT),
            "branch": texts_or_null(file.branch for file in files),
            "source": texts_or_null(sources),
            "model": texts_or_null(file.model for file in files),
            "started": timestamps(started),
            "last_active": timestamps(last_active),
            "last_answer": texts_or_null(file.answer.text for file in files),
            "forked_from": texts_or_null(sums.parents),
            "path": texts_or_null(file.path for file in files),
            "cost_usd": pa.array(sums.cost_usd, MONEY),
            **{name: pa.array(values, COUNT) for name, values in sums.counts.items()},
        }

    @cached_property
    def _sums(self) -> SessionSums:
        path = self.cached.folder / "sums"
        basis = self.cached.basis + self.prices.basis + self.retries.basis
        sums, _ = read_sealed(path, SessionSums, basis)
        if sums is None:
            sums = add_up(self.retries, self.originals, self.spend)
            if self.cached.files:
                with swallowing(OSError):
                    write_sealed(path, sums, basis)
        return sums

    @cached_property
    def _texts(self) -> Numbers:
        return self.originals.texts(np.arange(len(self.cached.numbers("texts", "file"))))

    def _messages(self, rows: Numbers, only: Filter) -> pa.Table:
        rows = self._chosen("texts", rows, only)
        columns = self.retries.shared_columns("texts", rows, message_id="id", text="text")
        columns["kind"] = named(KINDS, self.cached.numbers("texts", "kind", rows))
        return to_table("messages", columns)

    def _chosen(self, table: str, rows: Numbers, only: Filter) -> Numbers:
        session = self.cached.numbers(table, "session", rows)
        time = self.cached.numbers(table, "time", rows)
        return self.cached.in_order(table, rows[only.rows(self.retries, session, time)])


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


def _seen_in_folders(retries: Retries, only: Filter) -> pa.Table:
    cached = retries.cached
    logged = [row for row in read_changes() if row.session_id in cached.session_number]
    sessions = np.array([cached.session_number[row.session_id] for row in logged], "q")
    times = np.array([row.timestamp for row in logged], "d")
    turns = retries.turn(sessions, cached.at_time("turn", sessions, times)).tolist()
    places = pa.table(retries.columns(sessions)).to_pylist()
    rows = [
        {
            **change_row(logged[index].change),
            **places[index],
            "turn": turns[index],
            "timestamp": logged[index].timestamp,
        }
        for index in np.flatnonzero(only.rows(retries, sessions, times)).tolist()
    ]
    return from_rows(COLUMNS["changes"] | {"diff": TEXT}, rows)
