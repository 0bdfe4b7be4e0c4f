"""Who changed and spent what in a brief's period: a duty's run, or the user in a conversation.

A run's chat can be continued, so a conversation is shared out by time. Files come from the saved
chat where there is one, as only that knows of reverts and of a turn that was cut short.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from opencli_nb.catalog.overview import Entry
from opencli_nb.conversation.model import Change, Turn
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.render.words import dollars, short_number
from opencli_nb.saved.chats import load_turns
from opencli_nb.saved.duties import RunRecord


class CostAndTokens(NamedTuple):
    cost: float = 0
    unpriced: int = 0
    tokens: int = 0

    def __str__(self) -> str:
        rest = f" + {short_number(self.unpriced)} unpriced tokens" if self.unpriced else ""
        return dollars(self.cost) + rest


class TimedChange(NamedTuple):
    project: str
    started: float  # the turn's times, where the change has none of its own
    ended: float
    change: Change


class Period:
    """`usage` and `changes` are the catalogue's tables from `since` on."""

    def __init__(
        self,
        usage: pd.DataFrame,
        changes: pd.DataFrame,
        entries: list[Entry],
        runs: list[RunRecord],
        since: float,
    ) -> None:
        self._since = since
        self._turns_by_chat = functools.cache(_saved_turns)
        self._entries = {key: entry for entry in entries for key in (*entry.session_ids, entry.key)}
        self._runs: defaultdict[str, list[RunRecord]] = defaultdict(list)
        for run in runs:
            for entry in self._entries_of(run):
                self._runs[entry.key].append(run)
        self._responses = defaultdict(list)
        rows = _timed_rows(
            usage.fillna({"cost_usd": 0}), "session_id", "cost_usd", "unpriced_tokens"
        )
        for when, session_id, cost, unpriced in rows:
            self._responses[session_id].append((when, cost, unpriced))
        self._logged: defaultdict[str, list[TimedChange]] = defaultdict(list)
        self._session_of_call: dict[str | None, str] = {}
        for session_id, edit in _edits_in(changes):
            self._logged[session_id].append(edit)
            if edit.change.tool_use_id:
                self._session_of_call[edit.change.tool_use_id] = session_id

    def has_own_part(self, entry: Entry) -> bool:
        """Whether anything happened in it in the period that was not a duty's run."""
        if entry.last_active < self._since:
            return False
        if entry.key not in self._runs:
            return True
        return bool(self._own_turns(entry) or self._own_responses(entry))

    def overtaken_turn(self, entry: Entry) -> Turn | None:
        """The user's last turn, if a run has gone on in the same chat since."""
        own = self._own_turns(entry) if entry.key in self._runs else []
        if own and own[-1] is not self._turns(entry)[-1]:
            return own[-1]
        return None

    def spent_in(self, entry: Entry) -> CostAndTokens:
        responses = self._own_responses(entry)
        cost = sum(cost for _, cost, _ in responses)
        return CostAndTokens(cost, sum(unpriced for _, _, unpriced in responses))

    def edits_in(self, entry: Entry) -> list[TimedChange]:
        recent = (edit for edit in self._edits(entry) if edit.ended >= self._since)
        return [edit for edit in recent if not self._in_a_run(entry, edit.started)]

    def edits_of(self, runs: list[RunRecord]) -> list[TimedChange]:
        edits = []
        for run in runs:
            for entry in self._entries_of(run):
                end = run.lasted_until(self._turns(entry))
                edits += [edit for edit in self._edits(entry) if run.started <= edit.started < end]
        return sorted(edits, key=lambda edit: edit.started)

    def changed_files(self) -> int:
        """By anyone, background runs included."""
        active = {e.key: e for e in self._entries.values() if e.last_active >= self._since}
        edits = [edit for entry in active.values() for edit in self._edits(entry)]
        for session_id in self._logged.keys() - self._entries.keys():
            edits += self._logged[session_id]
        recent = (edit for edit in edits if edit.ended >= self._since)
        files = {(edit.project, edit.change.path) for edit in recent if not edit.change.reverted}
        return sum(not path.endswith("/") for _, path in files)

    def _entries_of(self, run: RunRecord) -> list[Entry]:
        last = self._entries.get(run.chat_id or "") or self._entries.get(run.session_id or "")
        return list(filter(None, [*map(self._entries.get, run.other_chat_ids), last]))

    def _in_a_run(self, entry: Entry, moment: float) -> bool:
        runs = self._runs.get(entry.key, ())
        return any(run.started <= moment < run.lasted_until(self._turns(entry)) for run in runs)

    def _own_turns(self, entry: Entry) -> list[Turn]:
        recent = (turn for turn in self._turns(entry) if _end_of(turn) >= self._since)
        return [turn for turn in recent if not self._in_a_run(entry, turn.started or 0)]

    def _own_responses(self, entry: Entry) -> list[tuple[float, float, int]]:
        responses = (row for key in entry.session_ids for row in self._responses.get(key, ()))
        return [row for row in responses if not self._in_a_run(entry, row[0])]

    def _edits(self, entry: Entry) -> list[TimedChange]:
        """The saved chat's, and those that its transcript has gained since, in a terminal."""
        session_ids = entry.session_ids
        logged = [edit for key in session_ids for edit in self._logged.get(key, ())]
        turns = self._turns(entry)
        if not turns:
            return logged
        edits = []
        calls: set[str | None] = {None}
        for turn in turns:
            calls.update(step.id for step in turn.steps)
            for change in turn.changes:
                calls.add(change.tool_use_id)
                made_in = self._session_of_call.get(change.tool_use_id)
                if made_in is None or made_in in session_ids:  # else this chat is a fork of that
                    edits.append(
                        TimedChange(entry.project, turn.started or 0, _end_of(turn), change)
                    )
        return edits + [edit for edit in logged if edit.change.tool_use_id not in calls]

    def _turns(self, entry: Entry) -> list[Turn]:
        return self._turns_by_chat(entry.chat_id) if entry.chat_id else []


def _saved_turns(chat_id: str) -> list[Turn]:
    with swallowing(OpencliError, OSError):  # its transcript tells most of the same
        return load_turns(chat_id)
    return []


def rows_of(frame: pd.DataFrame, *columns: str) -> Iterator[tuple[Any, ...]]:
    return zip(*(frame[column].tolist() for column in columns), strict=True)


def _timed_rows(frame: pd.DataFrame, *columns: str) -> Iterator[tuple[Any, ...]]:
    seconds = (frame["timestamp"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return rows_of(frame.assign(seconds=seconds), "seconds", *columns)


def _edits_in(changes: pd.DataFrame) -> Iterator[tuple[str, TimedChange]]:
    columns = "session_id", "project", "tool_use_id", "path", "action", "added", "removed"
    filled = changes.fillna({"project": "", "tool_use_id": "", "added": 0, "removed": 0})
    rows = _timed_rows(filled.assign(is_counted=changes["added"].notna()), *columns, "is_counted")
    for when, session_id, project, call, path, action, added, removed, is_counted in rows:
        change = Change(
            path=path,
            action=action,
            added=added,
            removed=removed,
            is_counted=is_counted,
            tool_use_id=call or None,
        )
        yield session_id, TimedChange(project, when, when, change)


def _end_of(turn: Turn) -> float:
    """A turn that was cut short has no duration."""
    times = [step.timestamp or 0 for step in turn.steps[-1:]]
    return max([(turn.started or 0) + (turn.duration or 0), *times])
