"""What a list needs to know of a transcript, read from its two ends."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Literal

from msgspec import Struct

from opencli_nb.conversation.model import AnswerText
from opencli_nb.conversation.pricing import NO_MODEL
from opencli_nb.conversation.prompts import STARTS_A_TURN, makes_a_title, title_from_prompt
from opencli_nb.conversation.tools import ToolCall
from opencli_nb.logs import swallowing
from opencli_nb.transcripts.decoding import is_without_usage, read_line
from opencli_nb.transcripts.paths import SUFFIX
from opencli_nb.transcripts.records import (
    BEST_TITLE,
    TITLE_TYPES,
    Block,
    Record,
    title_rank,
    title_type,
)

LastStep = Literal["answer", "tool", "input"]  # "input": the model has something to answer
Ending = Literal["done", "stopped", "failed", "unfinished"]

_FIRST_BLOCK = 1 << 13
_PATIENCE = 1 << 20  # bytes to go on for a better title or an answer, once a message is found
_TITLE_ENDS = (b'title"', b'"summary"')


class Glance(Struct, kw_only=True, gc=False, array_like=True):
    session_id: str
    title: str = ""
    title_type: str = ""  # one of TITLE_TYPES, or empty for a title made from a prompt
    folder: str = ""
    entrypoint: str = ""
    last_active: float = 0
    last_answer: str = ""
    last_step: LastStep | None = None
    ending: Ending | None = None  # of the last turn, slash commands aside
    error: str = ""
    ended: bool = False  # its process has written the totals that it writes on leaving


def glance(path: str | Path) -> Glance | None:
    """None if the file cannot be read or holds no message."""
    seen = Glance(session_id=os.path.basename(path).removesuffix(SUFFIX))  # noqa: PTH119
    titles: dict[str, str] = {}
    # Making a Path costs as much as the read.
    with swallowing(OSError), open(path, "rb") as file:  # noqa: PTH123
        stat = os.fstat(file.fileno())
        _read_end(file, stat.st_size, seen, titles)
        if seen.last_step:
            _read_start(file, seen, titles)
            seen.title_type = title_type(titles)
            seen.title = titles.get(seen.title_type, seen.title)
            seen.last_active = seen.last_active or stat.st_mtime
            return seen
    return None


def last_message_time(path: Path) -> float:
    seen = Glance(session_id=path.stem)
    with path.open("rb") as file:
        _read_end(file, os.fstat(file.fileno()).st_size, seen, {})
    return seen.last_active


def _read_end(file: BinaryIO, size: int, seen: Glance, titles: dict[str, str]) -> None:
    patience = _PATIENCE
    run: list[Record] = []  # the main agent's, from its last text back to where that run began
    is_whole = False
    for lines in _lines_backwards(file, size):
        for line in lines:
            patience -= len(line) if seen.last_step else 0
            is_needless = is_whole or (run and is_without_usage(line))
            if is_needless and not any(end in line[:40] for end in _TITLE_ENDS):
                continue
            for record in reversed(read_line(line).records):
                if record.type in TITLE_TYPES:
                    titles.setdefault(record.type, record.title)
                elif not record.is_sidechain and not is_whole:
                    if not run:
                        _note_late_message(record, seen)
                    if run or _has_an_answer(record):
                        run.append(record)
                        is_whole = _ends_a_run(record)
        if is_whole or patience < 0:
            break
    seen.last_answer = _answer_in(reversed(run))


def _has_an_answer(record: Record) -> bool:
    if record.type != "assistant" or not record.message or record.message.model == NO_MODEL:
        return False
    return any(block.type == "text" and block.text.strip() for block in record.blocks())


def _ends_a_run(record: Record) -> bool:
    if any(block.type in ("tool_use", "tool_result") for block in record.blocks()):
        return True
    return record.type == "user" and record.said()[0] in STARTS_A_TURN


def _answer_in(records: Iterable[Record]) -> str:
    answer = AnswerText()
    said: set[tuple[str, str]] = set()  # by response, as its lines may be there twice
    for record in records:
        if record.type == "assistant" and record.message:
            response = record.message.id or record.uuid
            for block in record.blocks():
                is_text = block.type == "text" and block.text
                if block.type == "tool_use":
                    answer.end()
                elif is_text and record.message.model == NO_MODEL:
                    answer.interrupt()
                elif is_text and (response, block.text) not in said:
                    said.add((response, block.text))
                    answer.add(block.text, response)
        elif record.asks_for_the_rest():
            answer.cut()
        elif record.notice() or record.said()[0] != "context":
            answer.interrupt()
    return answer.text


def _note_late_message(record: Record, seen: Glance) -> None:
    step: LastStep
    if record.type == "assistant" and record.message:
        blocks = record.message.blocks()
        step = "tool" if any(block.type == "tool_use" for block in blocks) else "answer"
        if seen.ending is None:
            _note_ending(record, blocks, seen)
    elif record.type == "user":
        said, text = record.said()
        has_result = any(block.type == "tool_result" for block in record.blocks())
        if said == "context" and not has_result:
            return
        step = "input" if has_result or said in ("prompt", "background", "feedback") else "answer"
        if said == "stop":
            seen.ending = seen.ending or "stopped"
        elif said == "prompt" and makes_a_title(text):
            seen.ending = seen.ending or "unfinished"
    else:
        seen.ended |= record.type == "cost-state" and seen.last_step is None
        return
    if seen.last_step is None:
        seen.last_step = step
        seen.last_active = record.time


def _note_ending(record: Record, blocks: list[Block], seen: Glance) -> None:
    calls = (ToolCall(block.name, {}) for block in blocks if block.type == "tool_use")
    if record.is_api_error_message:
        seen.ending = "failed"
        seen.error = "\n".join(block.text for block in blocks)
    elif any(call.kind != "answer" for call in calls):  # a typed answer ends a turn well
        seen.ending = "unfinished"
    elif record.message and record.message.model != NO_MODEL:
        seen.ending = "done"


def _read_start(file: BinaryIO, seen: Glance, titles: dict[str, str]) -> None:
    early_titles: dict[str, str] = {}
    best = 0
    patience = _PATIENCE
    has_begun = False
    file.seek(0)
    for line in file:
        for record in read_line(line).records:
            seen.folder = seen.folder or record.cwd
            seen.entrypoint = seen.entrypoint or record.entrypoint
            if record.type in TITLE_TYPES:
                early_titles[record.type] = record.title
            elif best < BEST_TITLE and not record.is_sidechain and record.user_blocks():
                said, text = record.said()
                has_begun |= said in STARTS_A_TURN
                if (rank := title_rank(said, text)) > best:
                    best = rank
                    seen.title = title_from_prompt(text)
        patience -= len(line) if has_begun else 0
        has_title = titles or best == BEST_TITLE
        if patience < 0 or (seen.folder and has_title):
            break
    titles.update({**early_titles, **titles})


def _lines_backwards(file: BinaryIO, size: int) -> Iterator[list[bytes]]:
    """Whole lines, newest first, in ever larger batches."""
    end = size
    block = _FIRST_BLOCK
    rest = b""
    while end:
        start = max(0, end - block)
        file.seek(start)
        lines = (file.read(end - start) + rest).split(b"\n")
        rest = lines.pop(0) if start else b""
        yield [line for line in reversed(lines) if line]
        end = start
        block *= 2
