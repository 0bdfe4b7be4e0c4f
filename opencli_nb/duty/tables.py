"""Duties and their runs as DataFrames, with the catalogue's types."""

from typing import Any

import pandas as pd
from msgspec import structs

from opencli_nb.catalog import columns
from opencli_nb.catalog.columns import (
    COUNT,
    FLAG,
    MONEY,
    SHARE,
    SPAN,
    TEXT,
    TIME,
    ColumnTypes,
    Row,
    from_lists,
)
from opencli_nb.duty.duties import look_up
from opencli_nb.duty.scheduler import next_due
from opencli_nb.masking.shown_tables import shown_table
from opencli_nb.saved import duties as store
from opencli_nb.saved.departments import checked_name

_DUTIES = {
    **dict.fromkeys(("name", "department", "folder", "kind", "schedule", "status"), TEXT),
    **dict.fromkeys(("next_run", "last_run"), TIME),
    **dict.fromkeys(("last_status", "question", "problem", "task"), TEXT),
    "time_limit": SPAN,
    "budget_usd": MONEY,
    **dict.fromkeys(("hosts", "connectors"), TEXT),
    "ceiling": SHARE,
    "overage": FLAG,
}
_RUNS = {
    **dict.fromkeys(("id", "duty", "department", "folder", "status"), TEXT),
    **dict.fromkeys(("due", "started", "finished"), TIME),
    **dict.fromkeys(("result", "error", "question"), TEXT),
    **dict.fromkeys(("refused", "files_changed"), COUNT),
    "cost_usd": MONEY,
    "session_id": TEXT,
}


def duties() -> pd.DataFrame:
    """One row for each duty."""
    rows: list[Row] = []
    for name in store.stored_names():
        state, problem = look_up(name)
        if problem:
            rows.append({"name": name, "status": "broken", "problem": problem})
        elif state:
            row = structs.asdict(state.plan)
            row.update(hosts=", ".join(row["hosts"]), connectors=", ".join(row["connectors"]))
            row.update(status=state.status, question=state.open_question, next_run=next_due(state))
            if state.last_run:
                row.update(last_run=state.last_run.started, last_status=state.last_run.status)
            rows.append(row)
    return _frame(_DUTIES, {name: [row.get(name) for row in rows] for name in _DUTIES})


def duty_runs(name: str | None = None) -> pd.DataFrame:
    """One row for each run, newest first. `oc.duty_run(id)` opens one.

    Args:
        name: The duty whose runs to list. The default is all of them.
    """
    if name is None:
        runs = store.read_all_runs()
    else:
        name = checked_name(name, "duty")
        if not store.duty_folder(name).is_dir():
            store.no_such_duty(name)
        runs = store.read_runs(name)
    frame = _frame(_RUNS, {column: [getattr(run, column) for run in runs] for column in _RUNS})
    frame.insert([*_RUNS].index("result"), "duration", frame["finished"] - frame["started"])
    return frame


def _frame(types: ColumnTypes, lists: dict[str, list[Any]]) -> pd.DataFrame:
    for name, kind in types.items():
        if kind == TEXT:
            lists[name] = [text or None for text in lists[name]]
    return shown_table(columns.to_frame(from_lists(types, lists)))
