"""What was said in one transcript, and where its turns begin and end."""

from __future__ import annotations

from contextlib import suppress

import msgspec
import stringzilla
from msgspec.structs import replace

from opencli_nb.conversation import prompts
from opencli_nb.conversation.pricing import NO_MODEL
from opencli_nb.conversation.tools import ANSWER_TOOLS, target
from opencli_nb.transcripts import rows
from opencli_nb.transcripts.decoding import UNREADABLE
from opencli_nb.transcripts.records import (
    BEST_TITLE,
    BareMessage,
    CommonBlock,
    CommonRecord,
    LoggedRequest,
    Record,
    title_rank,
)
from opencli_nb.transcripts.rows import NOTICE, CachedCall, Scanned, Text
from opencli_nb.transcripts.scan_origin import begin

_decode_request = msgspec.json.Decoder(LoggedRequest).decode
_DIGEST_BITS = (1 << 32) - 1
_KINDS = {"text": rows.ANSWER, "thinking": rows.THINKING}


class Turns:
    """The tool calls among a response's blocks go to `calls`."""

    def __init__(self, state: Scanned, calls: list[CachedCall]) -> None:
        self.starts: list[rows.TurnStart] = []
        self.endings: list[rows.TurnEnd] = []
        self.texts: list[Text] = []
        self.said = set(state.said)
        self.requests: list[bytes] = []  # the lines of those that the turn began with
        self.amends_earlier_rows = False  # then the file has to be read from its start
        self._state = state
        self._calls = calls
        self._last_answer: Text | None = None

    def add_blocks(
        self,
        record: CommonRecord,
        message: BareMessage,
        blocks: list[CommonBlock],
        offset: int,
        agent: str,
    ) -> None:
        state = self._state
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
                self.texts.append(row)
                if kind == NOTICE and not agent:
                    state.answer.interrupt()

    def _add_answer(self, row: Text) -> None:
        state = self._state
        if row.id != state.answer.response:
            state.last_answer_digests = []
        elif row.digest in state.last_answer_digests:
            return  # the line is there twice
        state.last_answer_digests.append(row.digest)
        if not state.answer.is_cut:
            self.texts.append(row)
            self._last_answer = row
        elif self._last_answer:
            self._last_answer.text += row.text
        else:
            self.amends_earlier_rows = True
        state.answer.add(row.text, row.id)
        if not row.text.isspace() or state.ending.answer:
            state.ending.answer = state.answer.text

    def add_said(self, record: Record, said: prompts.Said, text: str, offset: int) -> None:
        state = self._state
        if said == "context":
            return
        when = record.time or state.clock
        begin(state, record)
        if state.agent_id or record.is_sidechain:
            return  # a subagent's brief is the input of the call that started it
        line_id = stringzilla.hash(record.uuid)
        if record.uuid and line_id in self.said:
            return  # the line is there twice
        self.said.add(line_id)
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
            self.texts.append(row)

    def _start_turn(self, opening: int, offset: int, when: float) -> None:
        state = self._state
        if opening == rows.BY_STEERING and state.ending.outcome == rows.UNFINISHED:
            state.ending.outcome = rows.STEERED
        self.keep_ending(offset)
        state.answer.end()
        state.turn += 1
        state.clock = when
        self.starts.append(rows.TurnStart(offset, when, state.turn, state.exits))
        wants_an_answer = opening in (rows.BY_PROMPT, rows.BY_STEERING)
        outcome = rows.UNFINISHED if wants_an_answer else rows.DONE
        state.ending = rows.TurnEnd(offset, when, state.turn, outcome)

    def keep_ending(self, offset: int) -> None:
        ending = self._state.ending
        if not ending.model:  # it failed, or was stopped, before any response
            ending.model, ending.effort = _model_and_effort(self.requests)
        self.requests = []
        if self._state.whole and (ending.turn or ending.time):
            self.endings.append(replace(ending, offset=offset))


def _model_and_effort(logged_requests: list[bytes]) -> tuple[str, str]:
    for line in logged_requests:
        with suppress(*UNREADABLE):  # nothing else rests on such a line
            request = _decode_request(line)
            if request.is_of_the_main_agent:
                return request.params.model, str(request.params.output_config.effort or "")
    return "", ""
