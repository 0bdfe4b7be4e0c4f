"""Searching the input and output of tool calls where they lie, here or in a worker."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import re2
from msgspec import Struct, msgpack
from stringzilla import find, utf8_uncased_search

from opencli_nb.conversation.steps import read_content
from opencli_nb.logs import swallowing
from opencli_nb.transcripts.decoding import block_in, read_value, saved_output

_BUFFER = 1 << 16
_SAVED = b'"persistedOutputPath"'


class Query(Struct, frozen=True):
    pattern: str  # in RE2 syntax
    case: bool
    clues: list[str]  # unless there are none, every match has one; JSON need not escape them
    first_only: bool = False  # of each file


class Calls(Struct, gc=False):
    """Those of one file, in its order."""

    path: str
    outputs_folder: str
    rows: list[int]
    ids: list[str]
    offsets: list[int]
    result_offsets: list[int]


class Hit(Struct, gc=False, array_like=True):
    row: int
    is_output: bool
    text: str


class Job(Struct):
    query: Query
    files: list[Calls]


def run_job(job: Job) -> list[Hit]:
    options = re2.Options()
    options.case_sensitive = job.query.case
    matches = re2.compile(job.query.pattern.encode(), options).search
    hits = []
    for calls in job.files:
        with swallowing(OSError):  # it has just been deleted, as the next table will show
            for hit in _likely(calls, job.query):
                if hit.text and matches(hit.text.encode()):
                    hits.append(hit)
                    if job.query.first_only:
                        break
    return hits


def run_packed(job: bytes) -> bytes:
    return msgpack.encode(run_job(msgpack.decode(job, type=Job)))


def input_text(value: Any) -> str:
    """The texts among a call's arguments, a line apart, without their names."""
    texts = []
    waiting = [value]
    while waiting:
        part = waiting.pop()
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, dict | list):
            waiting += reversed(part.values() if isinstance(part, dict) else part)
    return "\n".join(texts)


def _clue_test(query: Query) -> Callable[[bytes], bool]:
    place_in: Callable[[bytes, bytes], int] = find if query.case else utf8_uncased_search
    clues = [clue.encode() for clue in query.clues]
    if not all(map(bytes.isascii, clues)):
        clues.append(b"\\u")  # a program that rewrote the file may have escaped them

    def has_a_clue(line: bytes) -> bool:
        for clue in clues:
            if place_in(line, clue) >= 0:
                return True
        return not clues

    return has_a_clue


def _likely(calls: Calls, query: Query) -> Iterator[Hit]:
    """Only a line that has a clue is parsed."""
    has_a_clue = _clue_test(query)
    folder = Path(calls.outputs_folder)
    has_saved_outputs = folder.is_dir()
    places = zip(calls.rows, calls.ids, calls.offsets, calls.result_offsets, strict=True)
    with io.BufferedReader(io.FileIO(calls.path), _BUFFER) as file:
        for row, call_id, offset, result_offset in places:
            file.seek(offset)
            line = file.readline()
            if has_a_clue(line) and (call := block_in(line, offset, call_id)):
                yield Hit(row, False, input_text(read_value(call[1].input)))
            if result_offset < 0:
                continue
            file.seek(result_offset)
            line = file.readline()
            is_likely = has_a_clue(line) or (has_saved_outputs and find(line, _SAVED) >= 0)
            if is_likely and (result := block_in(line, result_offset, call_id, result=True)):
                saved = saved_output(result[0], folder)
                yield Hit(row, True, saved or read_content(read_value(result[1].content))[0])
