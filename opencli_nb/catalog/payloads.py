"""A tool call's full input and output, read from its transcript on request."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from opencli_nb.catalog.cached_rows import CachedRows, Numbers
from opencli_nb.catalog.columns import TEXT, to_frame
from opencli_nb.conversation.model import Step
from opencli_nb.errors import OpencliError
from opencli_nb.transcripts.decoding import block_at, saved_output
from opencli_nb.transcripts.locate import only_match
from opencli_nb.transcripts.paths import outputs_folder
from opencli_nb.transcripts.reader import put_result, step_of
from opencli_nb.transcripts.rows import Scanned


def with_payloads(calls: pa.Table, steps: list[Step]) -> pd.DataFrame:
    outputs = pa.array([step.output for step in steps], TEXT)
    frame = to_frame(calls.append_column("output", outputs))
    inputs = pd.Series([step.input for step in steps], dtype=object)
    frame.insert(len(frame.columns) - 1, "input", inputs)
    return frame


def find_call(cached: CachedRows, originals: Numbers, prefix: str) -> Step:
    rows = np.flatnonzero(pc.starts_with(cached.text("calls", "id"), prefix).to_numpy())
    rows = rows[np.isin(rows, originals)]
    ids = cached.text("calls", "id", rows).to_pylist()
    call_id = only_match(prefix, ids, "tool call")
    return read_calls(cached, rows[[ids.index(call_id)]])[0]


def read_calls(cached: CachedRows, rows: Numbers) -> list[Step]:
    """The steps for some rows of the table "calls"."""
    texts = (cached.text("calls", name, rows).to_pylist() for name in ("id", "agent"))
    places = (cached.numbers("calls", name)[rows] for name in ("file", "offset", "result_offset"))
    steps = []
    for call_id, agent, number, offset, result_offset in zip(*texts, *places, strict=True):
        source = cached.files[number]
        try:
            with Path(source.path).open("rb") as file:
                call = block_at(file, offset, call_id)
                result = block_at(file, result_offset, call_id, result=True)
        except OSError as error:
            raise _gone(source, call_id) from error
        step = step_of(call[1], call_id) if call else None
        if not (call and step):
            raise _gone(source, call_id)
        step.agent_id = agent or None
        step.timestamp = call[0].time or None
        if result:
            put_result(step, *result, source.project)
            main = cached.sessions[cached.session_of[number]]
            step.output = saved_output(result[0], Path(outputs_folder(main.path))) or step.output
        steps.append(step)
    return steps


def _gone(file: Scanned, call_id: str) -> OpencliError:
    return OpencliError(f"{file.path} no longer holds the call {call_id}. Ask for the table again.")
