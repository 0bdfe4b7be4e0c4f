"""Turning one transcript's new lines into rows. This is the catalogue's inner loop."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Callable
from typing import Any, BinaryIO, TypedDict
from zlib import crc32

import msgspec

from opencli_nb.conversation import prompts
from opencli_nb.conversation.diffs import change_from_input, change_from_result
from opencli_nb.conversation.model import Change
from opencli_nb.conversation.pricing import NO_MODEL
from opencli_nb.conversation.steps import read_content, todos_after
from opencli_nb.conversation.tools import EDIT_TOOLS, TARGET_KEYS, TODO_TOOLS, target
from opencli_nb.transcripts import rows
from opencli_nb.transcripts.decoding import (
    UNREADABLE,
    block_at,
    decode_record,
    read_line,
    read_value,
)
from opencli_nb.transcripts.locate import owner_of, signature
from opencli_nb.transcripts.records import (
    COMPACTED,
    TITLE_TYPES,
    UNNAMED_AGENT,
    Block,
    Message,
    Record,
    stored_title,
    user_blocks,
    was_denied,
    what_user_said,
)
from opencli_nb.transcripts.rows import Call, Problem, Response, Scanned, Text, Total, TurnStart

SMALL_FILE = 1 << 18  # bytes; one this small is read afresh after any change
SAMPLE = 1 << 12  # bytes at each end of a larger one that tell an append from a rewrite
CLOCK_TICK = 0.02  # seconds within which a second write may leave a file's times as they were

_Targets = TypedDict("_Targets", dict.fromkeys(TARGET_KEYS, Any), total=False)  # type: ignore[misc]
_decode_targets: Callable[[msgspec.Raw], Any] = msgspec.json.Decoder(_Targets).decode

# The start of a line that has no bearing on usage: a logged request, a tool's result, or
# material for the prompt. These are nine tenths of the bytes.
_without_usage = re.compile(
    rb'\{"type":"(?:api-request|file-history)'
    rb'|\{"parentUuid":[^{]*+\{(?:"role":"user","content":\[\{"(?:tool_use_id|type":"tool_result)"'
    rb'|(?<="attachment":\{)"type":"(?!queued_command))'
).match
# Signs that such a line was cut off and another record follows on it.
_CHAINED_RECORD = b'{"parentUuid":'
_END_OF_TOTALS = (b'Cost":false}\n', b'Cost":true}\n')


def scan(before: Scanned, whole: bool) -> Scan:
    """Read on from `before`, or from the start if the file is no longer what was read."""
    with open(before.path, "rb", buffering=1 << 18) as file:  # noqa: PTH123
        status = os.fstat(file.fileno())
        size, _, _, inode = before.signature
        appended = (
            before.fingerprint is not None
            and before.whole >= whole
            and SMALL_FILE < size < status.st_size
            and inode == status.st_ino
            and before.fingerprint == _fingerprint(file, before.offset)
        )
        if appended:
            state = msgspec.msgpack.decode(msgspec.msgpack.encode(before), type=Scanned)
        else:
            state = Scanned(before.id, before.path, *owner_of(before.path), whole)
        state.signature = signature(status)
        if status.st_size <= SMALL_FILE and abs(time.time() - status.st_ctime) < CLOCK_TICK:
            state.signature = (status.st_size, status.st_mtime_ns, 0, 0)  # so: look again
        result = Scan(state, appended)
        result.read(file)
        return result


def _fingerprint(file: BinaryIO, end: int) -> int:
    file.seek(0)
    head = file.read(min(end, SAMPLE))
    file.seek(max(0, end - SAMPLE))
    return crc32(file.read(min(end, SAMPLE)), crc32(head))


class Scan:
    """One pass over a file. Unless `appended`, its rows replace all earlier ones."""

    def __init__(self, state: Scanned, appended: bool) -> None:
        self.state, self.appended = state, appended
        self._responses: dict[str, Response] = {}
        self._totals: list[Total] = []
        self._turns: list[TurnStart] = []
        self._texts: list[Text] = []
        self._calls: list[Call] = []
        self._problems: list[Problem] = []
        self._first_offset = state.offset
        # Finished calls whose input is needed, with their results; it is fetched at the end.
        self._todo_calls: list[tuple[Call, Any]] = []
        self._bare_edits: list[tuple[Call, str]] = []

    def rows(self) -> dict[str, list[Any]]:
        return {
            "responses": list(self._responses.values()),
            "totals": self._totals,
            "turns": self._turns,
            "texts": self._texts,
            "calls": self._calls,
            "problems": self._problems,
        }

    def read(self, file: BinaryIO) -> None:
        state = self.state
        end, number, only_usage = state.offset, state.lines, not state.whole
        add_response, add_other = self._add_response, self._add_other
        can_read_on = True
        file.seek(end)
        for line in file:
            offset = end
            end += len(line)
            number += 1
            if line[-1] != 10:  # no newline: still being written, or saved by an editor
                records, problem = read_line(line)
                if records:
                    self._add_line(records, problem, offset, number)
                    can_read_on = False
                else:
                    end, number = offset, number - 1
                break
            if (
                only_usage
                and _without_usage(line)
                and line.find(_CHAINED_RECORD, 1) < 0
                and not line.endswith(_END_OF_TOTALS)
            ):
                continue
            try:
                record = decode_record(line)
            except UNREADABLE:
                self._add_line(*read_line(line), offset, number)
                continue
            if record.type == "assistant":
                add_response(record, offset)
            else:
                add_other(record, offset)
        state.offset, state.lines = end, number
        state.fingerprint = _fingerprint(file, end) if can_read_on and end > SMALL_FILE else None
        self._use_inputs(file)

    def _add_line(self, records: list[Record], problem: str, offset: int, number: int) -> None:
        if problem:
            self._problems.append(Problem(number, problem))
            self.state.damaged_lines += 1
        for record in records:
            add = self._add_response if record.type == "assistant" else self._add_other
            add(record, offset)

    def _begin(self, record: Record, when: float) -> None:
        """Note what holds for the whole file, until a record has said it."""
        state = self.state
        state.project = record.cwd
        state.entrypoint = state.entrypoint or record.entrypoint
        state.session_id = state.session_id or record.session_id
        if not state.started:
            state.started = state.own_since = when

    def _add_response(self, record: Record, offset: int) -> None:
        state, message = self.state, record.message
        if message is None:
            return
        when = record.timestamp.timestamp() if record.timestamp else state.clock
        if not state.project:
            self._begin(record, when)
        if when > state.last_active:
            state.last_active = when
        state.clock, state.has_messages = when, True
        agent, usage, model = state.agent_id, message.usage, message.model
        if not agent and record.is_sidechain:
            agent = record.agent_id or UNNAMED_AGENT
        if not agent:
            self._note_origin(record, when)
            if model != NO_MODEL:
                state.model = model
        if record.is_imported:
            return
        key = message.id or record.uuid or f"{state.session_id}:{offset}"
        if usage and model != NO_MODEL:
            known = self._responses.get(key)
            if known is None or (usage.output_tokens or 0) > known.output_tokens:
                self._responses[key] = Response(
                    known.offset if known else offset,
                    known.time if known else when,
                    known.turn if known else state.turn,
                    known.agent if known else agent,
                    known.exits if known else state.exits,
                    key,
                    known.branch if known else record.git_branch or "",
                    message.priced_as(),
                    *usage.numbers(),
                )
        if state.whole:
            self._add_blocks(message, key, offset, when, agent)

    def _note_origin(self, record: Record, when: float) -> None:
        state = self.state
        state.branch = record.git_branch or state.branch
        fork = record.forked_from
        origin = fork.session_id if fork else record.request_session_id or record.session_id
        if origin and origin != state.session_id:
            state.forked_from, state.own_since = origin, math.inf
        elif state.own_since == math.inf:
            state.own_since = when

    def _add_blocks(self, message: Message, key: str, offset: int, when: float, agent: str) -> None:
        state = self.state
        for index, block in enumerate(message.blocks()):
            kind = block.type
            if kind == "tool_use":
                try:
                    arguments = _decode_targets(block.input)
                except UNREADABLE:
                    arguments = _as_dict(read_value(block.input))
                call_id = block.id or f"{key}:{offset}:{index}"
                worked_on = target(arguments, state.project)
                call = Call(offset, when, state.turn, agent, index, call_id, block.name, worked_on)
                self._calls.append(call)
                state.running[call_id] = call
                continue
            if kind == "text":
                text, code = block.text, rows.NOTICE if message.model == NO_MODEL else rows.ANSWER
            else:
                text, code = block.thinking, rows.THINKING
            if not text:
                continue
            digest = crc32(text.encode(), code)
            self._texts.append(Text(offset, when, state.turn, agent, key, "", digest, code, text))
            if code == rows.ANSWER and not agent:
                if key == state.last_answer_id and text not in state.last_answer:
                    text = f"{state.last_answer}\n\n{text}"
                state.last_answer, state.last_answer_id = text, key

    def _add_other(self, record: Record, offset: int) -> None:
        kind, state = record.type, self.state
        if kind == "user" or kind == "attachment":
            blocks = user_blocks(record)
            has_result = False
            for block in blocks:
                if block.type == "tool_result":
                    has_result = True
                    if call := state.running.pop(block.tool_use_id, None):
                        self._finish(call, record, block, offset)
            if blocks and not has_result:
                self._add_said(record, *what_user_said(record, blocks), offset)
        elif kind in TITLE_TYPES:
            state.titles[kind] = stored_title(record)
        elif kind == "cost-state" and record.model_usage and not state.agent_id:
            place = offset, state.clock, state.turn, state.exits, record.start_time / 1000
            for model, totals in record.model_usage.items():
                self._totals.append(Total(*place, state.branch, model, *totals.numbers()))
            state.exits += 1
        elif record.subtype == "compact_boundary":
            self._add_said(record, "notice", COMPACTED, offset)

    def _add_said(self, record: Record, said: prompts.Said, text: str, offset: int) -> None:
        state = self.state
        if said == "context":
            return
        when = record.timestamp.timestamp() if record.timestamp else state.clock
        if not state.project:
            self._begin(record, when)
        if state.agent_id or record.is_sidechain:
            return  # a subagent's brief is the input of the call that started it
        state.last_active = max(state.last_active, when)
        state.branch = record.git_branch or state.branch
        if said in prompts.STARTS_A_TURN:
            state.turn, state.clock = state.turn + 1, when
            self._turns.append(TurnStart(offset, when, state.turn, state.exits))
        if said == "prompt":
            state.has_messages = True
            title = state.first_prompt
            if not title or (not prompts.makes_a_title(title) and prompts.makes_a_title(text)):
                state.first_prompt = prompts.title_from_prompt(text)
        if state.whole and not record.is_imported:
            code = rows.KINDS.index(said) if said in rows.KINDS else rows.NOTICE
            key = record.uuid or f"{state.session_id}:{offset}"
            copy_of = record.forked_from.message_uuid if record.forked_from else ""
            digest = crc32(text.encode(), code)
            self._texts.append(Text(offset, when, state.turn, "", key, copy_of, digest, code, text))

    def _finish(self, call: Call, record: Record, result: Block, offset: int) -> None:
        state = self.state
        if call.offset < self._first_offset:
            self._calls.append(call)
        call.result_offset = offset
        call.result_time = when = record.timestamp.timestamp() if record.timestamp else call.time
        if when > state.last_active:
            state.last_active = when
        details = record.tool_use_result
        if result.is_error:
            call.is_error, call.denied = True, was_denied(record, result)
        elif call.tool in EDIT_TOOLS:
            change = change_from_result(_as_dict(details), state.project, with_diff=False)
            if change:
                _put_change(call, change)
            else:
                self._bare_edits.append((call, read_content(read_value(result.content))[0]))
        elif call.tool in TODO_TOOLS and not call.agent:
            if call.tool == "TodoWrite":  # it replaces the list, so earlier calls do not matter
                self._todo_calls.clear()
            self._todo_calls.append((call, details))

    def _use_inputs(self, file: BinaryIO) -> None:
        state = self.state
        for call, output in self._bare_edits:
            if change := change_from_input(_input_of(call, file), output, state.project):
                _put_change(call, change)
        for call, details in self._todo_calls:
            before = [] if call.tool == "TodoWrite" else state.todos
            after = todos_after(before, call.tool, _input_of(call, file), details)
            state.todos = before if after is None else after


def _input_of(call: Call, file: BinaryIO) -> dict[str, Any]:
    found = block_at(file, call.offset, call.id)
    return _as_dict(read_value(found[1].input)) if found else {}


def _put_change(call: Call, change: Change) -> None:
    call.action, call.path = rows.ACTIONS.index(change.action), change.path
    call.added, call.removed = change.added, change.removed


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
