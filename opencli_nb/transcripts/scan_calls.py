"""The results of one transcript's tool calls: how each ended, and its change, todos or commits."""

from __future__ import annotations

from typing import Any, BinaryIO

from opencli_nb import places
from opencli_nb.conversation.diffs import change_from_input, change_from_result
from opencli_nb.conversation.model import Change
from opencli_nb.conversation.steps import read_content, todos_after
from opencli_nb.conversation.tools import COMMAND_TOOLS, EDIT_TOOLS, TODO_TOOLS, ToolCall
from opencli_nb.transcripts import rows
from opencli_nb.transcripts.commits.trail import follow, is_worth_reading
from opencli_nb.transcripts.commits.tries import Ran
from opencli_nb.transcripts.decoding import as_dict, block_at, read_value
from opencli_nb.transcripts.records import CommonBlock, CommonRecord
from opencli_nb.transcripts.rows import CachedCall, Scanned


class Calls:
    def __init__(self, state: Scanned) -> None:
        self.rows: list[CachedCall] = []
        self.commits: list[rows.Commit] = []
        self._state = state
        self._first_offset = state.offset
        # Finished calls whose whole input or output is needed; it is fetched at the end.
        self._todo_calls: list[tuple[CachedCall, Any]] = []
        self._bare_edits: list[CachedCall] = []
        self._git_calls: list[tuple[CachedCall, int]] = []  # each with `edited_at` as it was

    def finish(self, file: BinaryIO) -> None:
        self._find_changes(file)
        self._find_todos(file)
        self._find_commits(file)

    def add_result(
        self, record: CommonRecord, result: CommonBlock, offset: int
    ) -> CachedCall | None:
        state = self._state
        call = state.running.pop(result.tool_use_id, None)
        if call is None:
            return None
        if call.offset < self._first_offset:
            self.rows.append(call)
        call.result_offset = offset
        call.result_time = when = record.timestamp.timestamp() if record.timestamp else call.time
        if when > state.last_active:
            state.last_active = when
        if not call.agent and call.turn == state.turn:
            state.ending.time = when
        if call.tool in COMMAND_TOOLS:
            command = call.target
            if "git" in command or "gh " in command or "glab " in command:
                self._git_calls.append((call, state.edited_at))
        details = record.tool_use_result
        if result.is_error:
            call.is_error = True
        elif call.tool in EDIT_TOOLS:
            state.edited_at = offset
            change = change_from_result(as_dict(details), state.project, with_diff=False)
            if change:
                _put_change(call, change, state.project)
            else:
                self._bare_edits.append(call)
        elif call.tool in TODO_TOOLS and not call.agent:
            self._todo_calls.append((call, details))
        return call

    def _find_changes(self, file: BinaryIO) -> None:
        state = self._state
        for call in self._bare_edits:
            result = block_at(file, call.result_offset, call.id, result=True)
            output = read_content(read_value(result[1].content))[0] if result else ""
            edit = ToolCall(call.tool, _input_of(call, file))
            if change := change_from_input(edit, output, state.project):
                _put_change(call, change, state.project)

    def _find_todos(self, file: BinaryIO) -> None:
        state = self._state
        latest = []
        for call, details in reversed(self._todo_calls):
            latest.append((call.tool, _input_of(call, file), details))
            if call.tool == "TodoWrite" and todos_after([], *latest[-1]) is not None:
                break  # it replaced the list, so earlier calls do not matter
        for each in reversed(latest):
            after = todos_after(state.todos, *each)
            if after is not None:
                state.todos = after

    def _find_commits(self, file: BinaryIO) -> None:
        if not self._git_calls:
            return
        trail = self._state.trail = self._state.trail or rows.Trail()
        for call, edited_at in self._git_calls:
            if call.denied or not is_worth_reading(trail, call):
                continue
            if found := block_at(file, call.result_offset, call.id, result=True):
                record, result = found
                ran = Ran(
                    command=call.target,
                    output=read_content(read_value(result.content))[0],
                    failed=call.is_error,
                    stopped=record.was_stopped,
                    folder=record.cwd,
                    branch="" if record.git_branch == "HEAD" else record.git_branch or "",
                    follows_an_edit=edited_at > trail.cleared_at,
                    details=record.tool_use_result,
                )
                self.commits += follow(trail, call, ran)


def _input_of(call: CachedCall, file: BinaryIO) -> dict[str, Any]:
    found = block_at(file, call.offset, call.id)
    return as_dict(read_value(found[1].input)) if found else {}


def _put_change(call: CachedCall, change: Change, project: str) -> None:
    if places.is_plan_file(change.path, project):
        return
    call.action = rows.ACTIONS.index(change.action)
    call.path = change.path
    call.added = change.added if change.is_counted else rows.UNKNOWN
    call.removed = change.removed if change.is_counted else rows.UNKNOWN
