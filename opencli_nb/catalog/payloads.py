"""A tool call's full input and output, read from its transcript on request."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

import numpy as np
import pyarrow.compute as pc

from opencli_nb.catalog.arrays import Numbers
from opencli_nb.catalog.tables import Tables
from opencli_nb.conversation.model import Step
from opencli_nb.errors import OpencliError
from opencli_nb.transcripts.decoding import block_at, read_line
from opencli_nb.transcripts.locate import only_match
from opencli_nb.transcripts.reader import put_result, step_of
from opencli_nb.transcripts.records import Block, Record
from opencli_nb.transcripts.rows import Scanned


def find_call(tables: Tables, prefix: str) -> Step:
    cached = tables.cached
    rows = np.flatnonzero(pc.starts_with(cached.text("calls", "id"), prefix).to_numpy())
    rows = rows[np.isin(rows, tables.originals.calls)]
    ids = cached.text("calls", "id", rows).to_pylist()
    call_id = only_match(prefix, ids, "tool call")
    return read_calls(tables, rows[[ids.index(call_id)]])[0]


def read_calls(tables: Tables, rows: Numbers) -> list[Step]:
    """The steps for some rows of the table "calls"."""
    cached = tables.cached
    texts = (cached.text("calls", name, rows).to_pylist() for name in ("id", "agent"))
    numbers = (
        cached.numbers("calls", n)[rows].tolist() for n in ("file", "offset", "result_offset")
    )
    steps = []
    for call_id, agent, file, offset, result_offset in zip(*texts, *numbers, strict=True):
        source = cached.files[file]
        main = cached.sessions[cached.session_of[file]]
        steps.append(_read_call(source, main, call_id, agent, offset, result_offset))
    return steps


def _read_call(
    source: Scanned, main: Scanned, call_id: str, agent: str, offset: int, result_offset: int
) -> Step:
    with suppress(OSError), Path(source.path).open("rb") as file:
        call = block_at(file, offset, call_id) or _unnamed_call(file, offset, call_id)
        if call and (step := step_of(call[1], call_id)):
            step.agent_id = agent or None
            step.timestamp = call[0].timestamp.timestamp() if call[0].timestamp else None
            if result_offset >= 0 and (
                result := block_at(file, result_offset, call_id, result=True)
            ):
                put_result(step, *result, source.project)
                step.output = _saved_output(result[0], main) or step.output
            return step
    raise OpencliError(
        f"{source.path} no longer holds the call {call_id}. Ask for the table again."
    )


def _unnamed_call(file: BinaryIO, offset: int, call_id: str) -> tuple[Record, Block] | None:
    """A call that has no id of its own is listed under its place in the line."""
    file.seek(offset)
    for record in read_line(file.readline()).records:
        for index, block in enumerate(record.message.blocks() if record.message else ()):
            if block.type == "tool_use" and call_id.endswith(f":{offset}:{index}"):
                return record, block
    return None


def _saved_output(result: Record, main: Scanned) -> str | None:
    """A large output is kept beside the transcript. Only its name is taken from the record."""
    match result.tool_use_result:
        case {"persistedOutputPath": str(saved)}:
            folder = Path(main.path).with_suffix("") / "tool-results"
            path = folder / PureWindowsPath(saved).name
            with suppress(OSError, ValueError):
                if path.is_file() and path.resolve().is_relative_to(folder.parent.parent.resolve()):
                    return path.read_text("utf-8", errors="replace")
    return None
