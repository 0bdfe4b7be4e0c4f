"""Turning one transcript's new lines into rows. This is the catalogue's inner loop."""

from __future__ import annotations

import io
import os
import time
from collections.abc import Callable
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import replace

from opencli_nb.conversation.answers import ANNOUNCEMENTS
from opencli_nb.conversation.pricing import NO_MODEL
from opencli_nb.transcripts import rows
from opencli_nb.transcripts.decoding import (
    UNREADABLE,
    Line,
    as_dict,
    is_without_usage,
    read_line,
    read_value,
)
from opencli_nb.transcripts.fingerprint import BLOCK, Fingerprint, HashedFile
from opencli_nb.transcripts.paths import owner_of, signature
from opencli_nb.transcripts.records import (
    TITLE_TYPES,
    UNNAMED_AGENT,
    BareMessage,
    BareRecord,
    Block,
    CommonBlock,
    CommonRecord,
    Record,
)
from opencli_nb.transcripts.rows import Response, Scanned
from opencli_nb.transcripts.scan_calls import Calls
from opencli_nb.transcripts.scan_origin import begin, note_origin
from opencli_nb.transcripts.scan_turns import Turns

SMALL_FILE = 1 << 18  # bytes; one this small is read afresh after any change
LONG_LINE = 1 << 16  # bytes; such a line is often a prompt with a picture, not to be parsed twice
CLOCK_TICK = 0.02  # seconds within which a second write may leave a file's times as they were

_decode_bare: Callable[[bytes], Any] = msgspec.json.Decoder(BareRecord).decode
_decode_common: Callable[[bytes], Any] = msgspec.json.Decoder(CommonRecord).decode
_RARER_TYPES = frozenset({"user", "assistant", "cost-state", *TITLE_TYPES})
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
        self._problems: list[rows.Problem] = []
        self._calls = Calls(state)
        self._turns = Turns(state, self._calls.rows)
        self.can_read_on = True

    @property
    def amends_earlier_rows(self) -> bool:
        return self._turns.amends_earlier_rows

    def rows(self) -> dict[str, list[Any]]:
        return {
            "responses": list(self._responses.values()),
            "totals": self._totals,
            "turns": self._turns.starts,
            "endings": self._turns.endings,
            "texts": self._turns.texts,
            "commits": self._calls.commits,
            "calls": self._calls.rows,
            "problems": self._problems,
        }

    def read(self, file: BinaryIO) -> None:
        state = self.state
        end = state.offset
        number = state.lines
        only_usage = not state.whole
        decode = _decode_bare if only_usage else _decode_common
        add_blocks = self._turns.add_blocks
        add_result = self._calls.add_result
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
                        add_blocks(record, message, message.content, offset, agent)
                    continue
            elif kind == "user" and message and not only_usage:
                blocks = message.content
                only = blocks[0] if type(blocks) is list and len(blocks) == 1 else None
                if only and only.type == "tool_result" and not only.is_error:
                    add_result(record, only, offset)
                    continue
            elif kind == "api-request" and not state.ending.model:
                self._turns.requests.append(line)
            is_queued = record.attachment and record.attachment.type == "queued_command"
            if kind in _RARER_TYPES or record.subtype in _SYSTEM_NOTICES or is_queued:
                self._add_line(read_line(line), offset, number)
        if end > state.offset:
            self._turns.keep_ending(end - 1)  # before any that the next read gives
        state.offset = end
        state.lines = number
        self._calls.finish(file)

    def finish(self, fingerprint: Fingerprint) -> None:
        """Keep what it takes to read on, unless the next read starts afresh anyway."""
        state = self.state
        if self.can_read_on and state.offset > SMALL_FILE:
            state.fingerprint = fingerprint
            state.said = tuple(self._turns.said)
        else:
            state.fingerprint = None
            state.said = ()
            state.trail = None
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
            begin(state, record)
            message.id = message.id or record.uuid or f"{state.session_id}:{offset}"
            agent = self._add_response(record, message, offset)
            if state.whole and not record.is_imported:
                common = list(map(_as_common, message.blocks()))
                self._turns.add_blocks(record, message, common, offset, agent)
                if record.is_api_error_message and not agent:
                    state.ending.outcome = rows.LIMIT if record.hit_the_limit() else rows.FAILED
                    state.ending.time = state.clock
        elif results:
            for result in results:
                if call := self._calls.add_result(record, result, offset):
                    call.denied = record.denies(result)
        elif record.asks_for_the_rest() and not (state.agent_id or record.is_sidechain):
            state.answer.cut()
        elif blocks:
            self._turns.add_said(record, *record.said(), offset)
        elif record.type in TITLE_TYPES:
            state.titles[record.type] = record.title
        elif record.type == "cost-state" and record.model_usage and not state.agent_id:
            place = offset, state.clock, state.turn, state.exits, state.branch
            for model, totals in record.model_usage.items():
                numbers: Any = (*totals.numbers(), record.start_time / 1000)
                self._totals.append(rows.Total(*place, model, *numbers))
            state.exits += 1
        elif record.type == "system" and record.notice():
            self._turns.add_said(record, "notice", record.notice(), offset)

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
                note_origin(state, record, message.model, when)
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


def _is_finished(line: Line, content: bytes) -> bool:
    """Half a record may end in a whole object, but not in one with a record's own fields."""
    if not line.problem:
        return bool(line.records)
    return b"\0" in content or any(record.session_id for record in line.records)


def _as_common(block: Block) -> CommonBlock:
    arguments: Any = as_dict(read_value(block.input))
    return CommonBlock(block.type, block.text, block.thinking, block.id, block.name, arguments)
