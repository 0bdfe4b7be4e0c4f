"""Turning one transcript's new lines into rows. This is the catalogue's inner loop."""

from __future__ import annotations

import io
import os
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import stringzilla
from msgspec.structs import astuple, replace

from opencli_nb import places
from opencli_nb.conversation import prompts
from opencli_nb.conversation.answers import ANNOUNCEMENTS
from opencli_nb.conversation.diffs import change_from_input, change_from_result
from opencli_nb.conversation.model import Change
from opencli_nb.conversation.pricing import NO_MODEL
from opencli_nb.conversation.steps import read_content, todos_after
from opencli_nb.conversation.tools import (
    ANSWER_TOOLS,
    COMMAND_TOOLS,
    EDIT_TOOLS,
    TODO_TOOLS,
    ToolCall,
    target,
)
from opencli_nb.transcripts import rows
from opencli_nb.transcripts.commits import Ran, made_by, may_commit
from opencli_nb.transcripts.decoding import (
    UNREADABLE,
    Line,
    block_at,
    is_without_usage,
    read_line,
    read_value,
    records_in,
)
from opencli_nb.transcripts.fingerprint import BLOCK, Fingerprint, HashedFile
from opencli_nb.transcripts.paths import SUFFIX, owner_of, project_name, signature
from opencli_nb.transcripts.records import (
    BEST_TITLE,
    TITLE_TYPES,
    UNNAMED_AGENT,
    BareMessage,
    BareRecord,
    Block,
    CommonBlock,
    CommonRecord,
    LoggedRequest,
    Record,
    title_rank,
)
from opencli_nb.transcripts.rows import NOTICE, CachedCall, Response, Scanned, Text

SMALL_FILE = 1 << 18  # bytes; one this small is read afresh after any change
LONG_LINE = 1 << 16  # bytes; such a line is often a prompt with a picture, not to be parsed twice
CLOCK_TICK = 0.02  # seconds within which a second write may leave a file's times as they were

_decode_bare: Callable[[bytes], Any] = msgspec.json.Decoder(BareRecord).decode
_decode_common: Callable[[bytes], Any] = msgspec.json.Decoder(CommonRecord).decode
_decode_request = msgspec.json.Decoder(LoggedRequest).decode
_RARER_TYPES = frozenset({"user", "assistant", "cost-state", *TITLE_TYPES})
_DIGEST_BITS = (1 << 32) - 1
_KINDS = {"text": rows.ANSWER, "thinking": rows.THINKING}
_SYSTEM_NOTICES = ANNOUNCEMENTS | {"compact_boundary"}


def scan(before: Scanned, whole: bool) -> Scan:
    """Read on from `before`, or from the start if the file is no longer what was read."""
    with HashedFile(before.path) as file:
        status = os.fstat(file.fileno())
        appended = (
            before.fingerprint is not None
            and before.whole >= whole
            and file.starts_with(before.fingerprint)
        )
        if appended:
            state = msgspec.msgpack.decode(msgspec.msgpack.encode(before), type=Scanned)
        else:
            state = Scanned(before.id, before.path, *owner_of(before.path), whole)
        state.signature = signature(status)
        if abs(time.time() - status.st_ctime) < CLOCK_TICK:
            state.signature = (status.st_size, status.st_mtime_ns, 0, 0)  # so: look again
        result = Scan(state, appended)
        if appended or status.st_size > SMALL_FILE:
            with io.BufferedReader(file, BLOCK) as lines:
                result.read(lines)
        else:
            result.read(io.BytesIO(file.readall()))
            result.can_read_on = False
        result.finish(file.fingerprint)
    if result.amends_earlier_rows:
        return scan(replace(before, fingerprint=None), whole)
    return result


class Scan:
    """One pass over a file. Unless `appended`, its rows replace all earlier ones."""

    def __init__(self, state: Scanned, appended: bool) -> None:
        self.state = state
        self.appended = appended
        self._responses: dict[str, Response] = {}
        self._totals: list[rows.Total] = []
        self._turns: list[rows.TurnStart] = []
        self._endings: list[rows.TurnEnd] = []
        self._texts: list[Text] = []
        self._commits: list[rows.Commit] = []
        self._calls: list[CachedCall] = []
        self._problems: list[rows.Problem] = []
        self._said = set(state.said)
        self._first_offset = state.offset
        self._last_answer: Text | None = None
        self.can_read_on = True
        self.amends_earlier_rows = False  # then the file has to be read from its start
        # Finished calls whose whole input is needed; it is fetched at the end.
        self._todo_calls: list[tuple[CachedCall, Any]] = []
        self._bare_edits: list[CachedCall] = []
        self._git_calls: list[CachedCall] = []
        self._requests: list[bytes] = []  # the lines of those that the turn began with

    def rows(self) -> dict[str, list[Any]]:
        return {
            "responses": list(self._responses.values()),
            "totals": self._totals,
            "turns": self._turns,
            "endings": self._endings,
            "texts": self._texts,
            "commits": self._commits,
            "calls": self._calls,
            "problems": self._problems,
        }

    def read(self, file: BinaryIO) -> None:
        state = self.state
        end = state.offset
        number = state.lines
        only_usage = not state.whole
        decode = _decode_bare if only_usage else _decode_common
        file.seek(end)
        for line in file:
            offset = end
            end += len(line)
            number += 1
            if line[-1] != 10:  # no newline: still being written, or saved by an editor
                last = read_line(line)
                if _is_finished(last, line):
                    self._add_line(last, offset, number)
                    self.can_read_on = False
                else:
                    end = offset
                    number -= 1
                break
            if only_usage and is_without_usage(line):
                continue
            if end - offset > LONG_LINE:
                self._add_line(read_line(line), offset, number)
                continue
            # Responses and results that went well are most lines, and need few of the fields.
            try:
                record = decode(line)
            except UNREADABLE:
                self._add_line(read_line(line), offset, number)
                continue
            kind = record.type
            message = record.message
            if kind == "assistant" and message and message.id and state.project:
                if only_usage or (type(message.content) is list and message.model != NO_MODEL):
                    agent = self._add_response(record, message, offset)
                    if not (only_usage or record.is_imported):
                        self._add_blocks(record, message, message.content, offset, agent)
                    continue
            elif kind == "user" and message and not only_usage:
                blocks = message.content
                only = blocks[0] if type(blocks) is list and len(blocks) == 1 else None
                if only and only.type == "tool_result" and not only.is_error:
                    self._add_result(record, only, offset)
                    continue
            elif kind == "api-request" and not state.ending.model:
                self._requests.append(line)
            is_queued = record.attachment and record.attachment.type == "queued_command"
            if kind in _RARER_TYPES or record.subtype in _SYSTEM_NOTICES or is_queued:
                self._add_line(read_line(line), offset, number)
        state.offset = end
        state.lines = number
        if end > self._first_offset:
            self._keep_ending(end - 1)  # before any that the next read gives
        self._use_inputs(file)
        self._find_commits(file)

    def finish(self, fingerprint: Fingerprint) -> None:
        """Keep what it takes to read on, unless the next read starts afresh anyway."""
        state = self.state
        if self.can_read_on and state.offset > SMALL_FILE:
            state.fingerprint = fingerprint
            state.said = tuple(self._said)
        else:
            state.fingerprint = None
            state.said = ()
            state.ending.answer = ""

    def _add_line(self, line: Line, offset: int, number: int) -> None:
        if line.problem:
            self._problems.append(rows.Problem(number, line.problem))
            self.state.damaged_lines += 1
        for record in line.records:
            self._add_record(record, offset)

    def _add_record(self, record: Record, offset: int) -> None:
        state = self.state
        message = record.message
        blocks = record.user_blocks()
        results = [block for block in blocks if block.type == "tool_result"]
        if record.type == "assistant" and message:
            self._begin(record)
            message.id = message.id or record.uuid or f"{state.session_id}:{offset}"
            agent = self._add_response(record, message, offset)
            if state.whole and not record.is_imported:
                common = list(map(_as_common, message.blocks()))
                self._add_blocks(record, message, common, offset, agent)
                if record.is_api_error_message and not agent:
                    state.ending.outcome = rows.LIMIT if record.hit_the_limit() else rows.FAILED
                    state.ending.time = state.clock
        elif results:
            for result in results:
                if call := self._add_result(record, result, offset):
                    call.denied = record.denies(result)
        elif record.asks_for_the_rest() and not (state.agent_id or record.is_sidechain):
            state.answer.cut()
        elif blocks:
            self._add_said(record, *record.said(), offset)
        elif record.type in TITLE_TYPES:
            state.titles[record.type] = record.title
        elif record.type == "cost-state" and record.model_usage and not state.agent_id:
            place = offset, state.clock, state.turn, state.exits, state.branch
            for model, totals in record.model_usage.items():
                numbers: Any = (*totals.numbers(), record.start_time / 1000)
                self._totals.append(rows.Total(*place, model, *numbers))
            state.exits += 1
        elif record.type == "system" and record.notice():
            self._add_said(record, "notice", record.notice(), offset)

    def _begin(self, record: Record) -> None:
        """Note what holds for the whole file, from the first record that says it."""
        state = self.state
        if not state.project:
            state.entrypoint = state.entrypoint or record.entrypoint
            state.session_id = state.session_id or record.session_id
            state.project = _project_of(state, record.cwd)
        if not state.started and record.timestamp:
            state.started = state.own_since = record.time

    def _add_response(self, record: BareRecord, message: BareMessage, offset: int) -> str:
        """Count it, and return the subagent's id if it is one's."""
        state = self.state
        key = message.id
        when = state.clock = record.timestamp.timestamp() if record.timestamp else state.clock
        if when > state.last_active:
            state.last_active = when
        agent = (record.agent_id or UNNAMED_AGENT) if record.is_sidechain else ""
        agent = state.agent_id or agent
        if key != state.last_response:
            state.last_response = key
            state.has_messages = True
            if not agent:
                self._note_origin(record, message.model, when)
        usage = message.usage
        if usage is None or message.model == NO_MODEL or record.is_imported:
            return agent
        known = self._responses.get(key)
        if known is None:
            branch = record.git_branch or ""
            numbers = usage.priced_numbers(message.model)
            known = Response(offset, when, state.turn, state.exits, branch, *numbers, agent, key)
            self._responses[key] = known
        elif (usage.output_tokens or 0) > known.output_tokens:
            self._responses[key] = known.with_numbers(key, usage.priced_numbers(message.model))
        if usage.iterations:
            for advice_key, numbers in usage.advice(key).items():
                advice = known.with_numbers(advice_key, numbers)
                earlier = self._responses.get(advice_key)
                if earlier is None or advice.output_tokens > earlier.output_tokens:
                    self._responses[advice_key] = advice
        return agent

    def _note_origin(self, record: BareRecord, model: str, when: float) -> None:
        state = self.state
        if model != NO_MODEL:
            state.model = model
        if record.git_branch:
            state.branch = record.git_branch
        fork = record.forked_from
        origin = fork.session_id if fork else record.request_session_id or record.session_id
        if origin and origin != state.session_id:
            state.forked_from = origin
            state.own_since = inf
        elif state.own_since == inf:
            state.own_since = when

    def _add_blocks(
        self,
        record: CommonRecord,
        message: BareMessage,
        blocks: list[CommonBlock],
        offset: int,
        agent: str,
    ) -> None:
        state = self.state
        key = message.id
        when = state.clock
        ending = state.ending
        is_notice = message.model == NO_MODEL
        if not (agent or is_notice):
            ending.time = when
            if key != state.last_calling:  # else this response has called a tool already
                ending.model = message.model
                ending.effort = f"{record.effort or ''}"
                ending.outcome = rows.DONE
        for index, block in enumerate(blocks):
            if block.type == "tool_use":
                call_id = block.id or f"{key}:{offset}:{index}"
                worked_on = target(block.input, state.project) if block.input else ""
                call = CachedCall(
                    offset, when, state.turn, agent, index, call_id, block.name, worked_on
                )
                self._calls.append(call)
                state.running[call_id] = call
                if not agent:
                    state.answer.end()
                    if block.name not in ANSWER_TOOLS:  # a typed answer ends a turn well
                        state.last_calling = key
                        ending.outcome = rows.UNFINISHED
            elif block.type in _KINDS and (block.text or block.thinking):
                text = block.text or block.thinking
                kind = NOTICE if is_notice else _KINDS[block.type]
                digest = stringzilla.hash(text, kind) & _DIGEST_BITS
                row = Text(offset, when, state.turn, agent, key, "", digest, kind, text)
                if kind == rows.ANSWER and not agent:
                    self._add_answer(row)
                    continue
                self._texts.append(row)
                if kind == NOTICE and not agent:
                    state.answer.interrupt()

    def _add_answer(self, row: Text) -> None:
        state = self.state
        if row.id != state.answer.response:
            state.last_answer_digests = []
        elif row.digest in state.last_answer_digests:
            return  # the line is there twice
        state.last_answer_digests.append(row.digest)
        if not state.answer.is_cut:
            self._texts.append(row)
            self._last_answer = row
        elif self._last_answer:
            self._last_answer.text += row.text
        else:
            self.amends_earlier_rows = True
        state.answer.add(row.text, row.id)
        if not row.text.isspace() or state.ending.answer:
            state.ending.answer = state.answer.text

    def _add_said(self, record: Record, said: prompts.Said, text: str, offset: int) -> None:
        state = self.state
        if said == "context":
            return
        when = record.time or state.clock
        self._begin(record)
        if state.agent_id or record.is_sidechain:
            return  # a subagent's brief is the input of the call that started it
        line_id = stringzilla.hash(record.uuid)
        if record.uuid and line_id in self._said:
            return  # the line is there twice
        self._said.add(line_id)
        state.last_active = max(state.last_active, when)
        state.branch = record.git_branch or state.branch
        state.answer.interrupt()
        opening = rows.CONTINUED
        if said in prompts.STARTS_A_TURN:
            opening = rows.BY_STEERING if record.attachment else rows.OPENINGS.index(said)
            self._start_turn(opening, offset, when)
        elif said == "stop":
            state.ending.outcome = rows.STOPPED
            state.ending.time = when
        if said == "prompt":
            state.has_messages = True
        if state.title_rank < BEST_TITLE and (rank := title_rank(said, text)) > state.title_rank:
            state.title_rank = rank
            state.first_prompt = prompts.title_from_prompt(text)
        if state.whole and not record.is_imported:
            code = rows.KINDS.index(said) if said in rows.KINDS else NOTICE
            key = record.uuid or f"{state.session_id}:{offset}"
            copy_of = record.forked_from.message_uuid if record.forked_from else ""
            digest = stringzilla.hash(text, code) & _DIGEST_BITS
            row = Text(offset, when, state.turn, "", key, copy_of, digest, code, text, opening)
            self._texts.append(row)

    def _start_turn(self, opening: int, offset: int, when: float) -> None:
        state = self.state
        if opening == rows.BY_STEERING and state.ending.outcome == rows.UNFINISHED:
            state.ending.outcome = rows.STEERED
        self._keep_ending(offset)
        state.answer.end()
        state.turn += 1
        state.clock = when
        self._turns.append(rows.TurnStart(offset, when, state.turn, state.exits))
        wants_an_answer = opening in (rows.BY_PROMPT, rows.BY_STEERING)
        outcome = rows.UNFINISHED if wants_an_answer else rows.DONE
        state.ending = rows.TurnEnd(offset, when, state.turn, outcome)

    def _keep_ending(self, offset: int) -> None:
        ending = self.state.ending
        if not ending.model:  # it failed, or was stopped, before any response
            ending.model, ending.effort = _model_and_effort(self._requests)
        self._requests = []
        if self.state.whole and (ending.turn or ending.time):
            self._endings.append(replace(ending, offset=offset))

    def _add_result(
        self, record: CommonRecord, result: CommonBlock, offset: int
    ) -> CachedCall | None:
        state = self.state
        call = state.running.pop(result.tool_use_id, None)
        if call is None:
            return None
        if call.offset < self._first_offset:
            self._calls.append(call)
        call.result_offset = offset
        call.result_time = when = record.timestamp.timestamp() if record.timestamp else call.time
        if when > state.last_active:
            state.last_active = when
        if not call.agent and call.turn == state.turn:
            state.ending.time = when
        if call.tool in COMMAND_TOOLS and may_commit(call.target):
            self._git_calls.append(call)
        details = record.tool_use_result
        if result.is_error:
            call.is_error = True
        elif call.tool in EDIT_TOOLS:
            change = change_from_result(_as_dict(details), state.project, with_diff=False)
            if change:
                _put_change(call, change, state.project)
            else:
                self._bare_edits.append(call)
        elif call.tool in TODO_TOOLS and not call.agent:
            self._todo_calls.append((call, details))
        return call

    def _use_inputs(self, file: BinaryIO) -> None:
        state = self.state
        for call in self._bare_edits:
            result = block_at(file, call.result_offset, call.id, result=True)
            output = read_content(read_value(result[1].content))[0] if result else ""
            edit = ToolCall(call.tool, _input_of(call, file))
            if change := change_from_input(edit, output, state.project):
                _put_change(call, change, state.project)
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
        for call in self._git_calls:
            found = block_at(file, call.result_offset, call.id, result=True)
            if not found or call.denied:
                continue
            record, result = found
            ran = Ran(
                command=call.target,
                output=read_content(read_value(result.content))[0],
                failed=call.is_error,
                folder=record.cwd,
                branch="" if record.git_branch == "HEAD" else record.git_branch or "",
                details=record.tool_use_result,
            )
            place = call.result_offset, call.result_time, call.turn, call.agent
            for number, made in enumerate(made_by(ran)):
                self._commits.append(rows.Commit(*place, number, call.id, *astuple(made)))


def _project_of(state: Scanned, cwd: str) -> str:
    """A subagent starts wherever its parent had moved to, but works in its parent's project."""
    if not (state.agent_id and cwd):
        return cwd
    home, _, inside = state.path.rpartition(f"{os.sep}projects{os.sep}")
    name = inside.partition(os.sep)[0]
    if name == project_name(cwd):
        return cwd
    try:
        parent = records_in(Path(home, "projects", name, Path(state.session_id + SUFFIX).name))
        return next((record.cwd for record in parent if record.cwd), cwd)
    except (OSError, ValueError):  # it has none, so it stands for the conversation itself
        return cwd


def _model_and_effort(logged_requests: list[bytes]) -> tuple[str, str]:
    for line in logged_requests:
        with suppress(*UNREADABLE):  # nothing else rests on such a line
            request = _decode_request(line)
            if request.is_of_the_main_agent:
                return request.params.model, str(request.params.output_config.effort or "")
    return "", ""


def _is_finished(line: Line, content: bytes) -> bool:
    """Half a record may end in a whole object, but not in one with a record's own fields."""
    if not line.problem:
        return bool(line.records)
    return b"\0" in content or any(record.session_id for record in line.records)


def _as_common(block: Block) -> CommonBlock:
    arguments: Any = _as_dict(read_value(block.input))
    return CommonBlock(block.type, block.text, block.thinking, block.id, block.name, arguments)


def _input_of(call: CachedCall, file: BinaryIO) -> dict[str, Any]:
    found = block_at(file, call.offset, call.id)
    return _as_dict(read_value(found[1].input)) if found else {}


def _put_change(call: CachedCall, change: Change, project: str) -> None:
    if places.is_plan_file(change.path, project):
        return
    call.action = rows.ACTIONS.index(change.action)
    call.path = change.path
    call.added = change.added
    call.removed = change.removed


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
