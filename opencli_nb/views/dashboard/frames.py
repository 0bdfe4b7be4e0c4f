"""The list as a DataFrame, and a DataFrame as a list."""

from collections.abc import Iterable

import pandas as pd

from opencli_nb.catalog.overview import UNTITLED, Entry
from opencli_nb.errors import OpencliError
from opencli_nb.masking.shown_tables import shown_table

_COLUMNS = (
    "session_id title project repo status last_active open_todos last_answer outcome error "
    "hidden pinned unseen department group source owner chat_id duty"
).split()
_DTYPES = {"last_active": float, "open_todos": int, "hidden": bool, "pinned": bool, "unseen": bool}


def frame_of(entries: Iterable[Entry]) -> pd.DataFrame:
    rows = sorted(entries, key=lambda entry: (entry.rank, -entry.last_active))
    columns = {}
    for name in _COLUMNS:
        values = [getattr(entry, name) for entry in rows]
        if name in _DTYPES:
            columns[name] = pd.Series(values, dtype=_DTYPES[name])
        else:
            columns[name] = pd.Series([value or None for value in values], dtype="string")
    columns["repo"] = columns["repo"].fillna(columns["project"])
    microseconds = (columns["last_active"] * 1e6).round().astype("int64")
    columns["last_active"] = pd.to_datetime(microseconds, unit="us", utc=True).dt.as_unit("us")
    return shown_table(pd.DataFrame(columns))


def picked_from(rows: object) -> dict[str, Entry]:
    """What the rows say of each conversation, for those whose transcript is not here."""
    frame = rows.to_frame() if isinstance(rows, pd.Series) else rows
    if isinstance(frame, pd.DataFrame) and "session_id" not in frame.columns:
        frame = frame.reset_index(allow_duplicates=True)
    if not isinstance(frame, pd.DataFrame) or "session_id" not in frame.columns:
        raise OpencliError(
            "Dashboard() takes a DataFrame with a session_id column, such as rows of oc.sessions()."
        )
    keys = frame["session_id"].astype("string")
    if "chat_id" in frame.columns:
        keys = keys.fillna(frame["chat_id"].astype("string"))
    chosen = (keys.notna() & ~keys.duplicated()).to_numpy()
    frame = frame[chosen]

    def texts(column: str) -> list[str]:
        if column not in frame:
            return [""] * len(frame)
        return list(frame[column].astype("string").fillna(""))

    times = [0.0] * len(frame)
    if "last_active" in frame:
        moments = pd.to_datetime(frame["last_active"], utc=True, errors="coerce")
        times = list((moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().fillna(0))
    return {
        key: Entry(
            key=key,
            session_id=key,
            title=title or UNTITLED,
            project=project,
            repo=repo,
            status="resting",
            last_answer=answer,
            last_active=when,
        )
        for key, when, title, project, repo, answer in zip(
            keys[chosen],
            times,
            *map(texts, ("title", "project", "repo", "last_answer")),
            strict=True,
        )
    }
