"""Duties and their runs as DataFrames, with the catalogue's types."""

from __future__ import annotations

from typing import Any

import pandas as pd
import pyarrow as pa
from msgspec import structs

from opencli_nb.catalog.columns import COUNT, MONEY, SPAN, TEXT, TIME, microseconds, to_frame
from opencli_nb.duty.scheduler import next_due
from opencli_nb.masking.shown_tables import shown_table
from opencli_nb.saved.duties import DutyState, RunRecord

_DUTIES = {
    **dict.fromkeys(("name", "department", "kind", "schedule", "status"), TEXT),
    **dict.fromkeys(("next_run", "last_run"), TIME),
    **dict.fromkeys(("last_status", "question", "problem", "task"), TEXT),
    "time_limit": SPAN,
    "budget_usd": MONEY,
}
_RUNS = {
    **dict.fromkeys(("id", "duty", "department", "status"), TEXT),
    **dict.fromkeys(("due", "started", "finished"), TIME),
    **dict.fromkeys(("result", "error", "question"), TEXT),
    **dict.fromkeys(("refused", "files_changed"), COUNT),
    "cost_usd": MONEY,
    "session_id": TEXT,
}


def duties_frame(found: dict[str, tuple[DutyState | None, str | None]]) -> pd.DataFrame:
    """From each duty's state, or the problem with reading it."""
    rows: list[dict[str, object]] = []
    for name, (state, problem) in found.items():
        if problem:
            rows.append({"name": name, "status": "broken", "problem": problem})
        elif state:
            row = structs.asdict(state.plan)
            row.update(status=state.status, question=state.open_question, next_run=next_due(state))
            if state.last_run:
                row.update(last_run=state.last_run.started, last_status=state.last_run.status)
            rows.append(row)
    return _frame({name: [row.get(name) for row in rows] for name in _DUTIES}, _DUTIES)


def runs_frame(runs: list[RunRecord]) -> pd.DataFrame:
    frame = _frame({name: [getattr(run, name) for run in runs] for name in _RUNS}, _RUNS)
    frame.insert([*_RUNS].index("result"), "duration", frame["finished"] - frame["started"])
    return frame


def _frame(columns: dict[str, list[Any]], types: dict[str, pa.DataType]) -> pd.DataFrame:
    def array(values: list[Any], kind: pa.DataType) -> pa.Array:
        if kind == TEXT:
            return pa.array([text or None for text in values], kind)
        return pa.array([*map(microseconds, values)] if kind in (TIME, SPAN) else values, kind)

    table = pa.table({name: array(columns[name], kind) for name, kind in types.items()})
    return shown_table(to_frame(table))
