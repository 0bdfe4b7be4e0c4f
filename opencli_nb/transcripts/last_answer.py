"""The last answer of a transcript, for a reader that goes backwards from its end."""

from __future__ import annotations

from opencli_nb.conversation.answers import Answer
from opencli_nb.conversation.pricing import NO_MODEL
from opencli_nb.conversation.prompts import STARTS_A_TURN
from opencli_nb.transcripts.records import (
    Record,
    asks_for_the_rest,
    system_notice,
    user_blocks,
    what_user_said,
)


class LastAnswer:
    """Give it the main agent's records, newest first, until it `is_whole`."""

    def __init__(self) -> None:
        self.is_found = False  # its end, at least
        self.is_whole = False
        self._records: list[Record] = []

    def add(self, record: Record) -> None:
        self.is_found = self.is_found or any(_texts(record))
        if self.is_found:
            self._records.append(record)
            self.is_whole = _ends_a_run(record)

    @property
    def text(self) -> str:
        answer = Answer()
        said: set[tuple[str, str]] = set()  # by response, as its lines may be there twice
        for record in reversed(self._records):
            _follow(record, answer, said)
        return answer.text


def _texts(record: Record) -> list[str]:
    message = record.message
    if record.type != "assistant" or not message or message.model == NO_MODEL:
        return []
    return [block.text.strip() for block in message.blocks() if block.type == "text"]


def _ends_a_run(record: Record) -> bool:
    blocks = record.message.blocks() if record.message else []
    if any(block.type in ("tool_use", "tool_result") for block in blocks):
        return True
    return record.type == "user" and what_user_said(record, blocks)[0] in STARTS_A_TURN


def _follow(record: Record, answer: Answer, said: set[tuple[str, str]]) -> None:
    if record.type == "assistant" and (message := record.message):
        response = message.id or record.uuid
        for block in message.blocks():
            if block.type == "tool_use":
                answer.end()
            elif block.type != "text" or not block.text:
                continue
            elif message.model == NO_MODEL:
                answer.interrupt()
            elif (response, block.text) not in said:
                said.add((response, block.text))
                answer.add(block.text, response)
    elif asks_for_the_rest(record):
        answer.cut()
    elif system_notice(record) or what_user_said(record, user_blocks(record))[0] != "context":
        answer.interrupt()
