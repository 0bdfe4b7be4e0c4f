"""Attempts as DataFrames."""

import pandas as pd

from opencli_nb.attempting.applying import standing_application
from opencli_nb.attempting.records import Record
from opencli_nb.attempting.summary import Summary
from opencli_nb.attempting.undone import as_it_stands
from opencli_nb.catalog.columns import COUNT, FLAG, MONEY, SPAN, TEXT, TIME, Row
from opencli_nb.catalog.frames import frame_of

_ATTEMPTS = {
    "attempt": COUNT,
    "model": TEXT,
    "passed": FLAG,
    "files": COUNT,
    "added": COUNT,
    "removed": COUNT,
    "cost_usd": MONEY,
    "duration": SPAN,
    "answer": TEXT,
    "status": TEXT,
    "applied": FLAG,
    "error": TEXT,
}
_SETS = {
    "id": TEXT,
    "started": TIME,
    "folder": TEXT,
    "prompt": TEXT,
    "attempts": COUNT,
    "copies": COUNT,
    "applied": FLAG,
}


def attempts_frame(summaries: list[Summary]) -> pd.DataFrame:
    frame = frame_of(_ATTEMPTS, [*map(_row, summaries)])
    frame["passed"] = pd.array([summary.passed for summary in summaries], dtype="boolean")
    return frame


def sets_frame(records: list[Record]) -> pd.DataFrame:
    rows = [
        {
            "id": record.id,
            "started": record.created_at,
            "folder": record.folder,
            "prompt": record.prompt,
            "attempts": len(record.attempts),
            "copies": sum(not attempt.discarded_at for attempt in record.attempts),
            "applied": _has_an_apply(record),
        }
        for record in records
    ]
    return frame_of(_SETS, rows)


def _has_an_apply(record: Record) -> bool:
    numbers = range(len(record.attempts))
    record = as_it_stands(record, numbers)
    return any(standing_application(record, number) for number in numbers)


def _row(summary: Summary) -> Row:
    row: Row = {
        "attempt": summary.number,
        "model": summary.model,
        "cost_usd": summary.cost_usd,
        "duration": summary.duration,
        "answer": summary.answer,
        "status": summary.status,
        "applied": summary.is_applied,
        "error": summary.error or None,
    }
    if summary.changes is not None:
        row["files"] = len(summary.changes)
        row["added"] = sum(change.added for change in summary.changes)
        row["removed"] = sum(change.removed for change in summary.changes)
    return row
