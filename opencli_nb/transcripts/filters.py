"""`since`, `until`, `project` and `session_id`, as every table takes them."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import date, timedelta, tzinfo
from pathlib import Path

import numpy as np
import pandas as pd

from opencli_nb.errors import OpencliError
from opencli_nb.transcripts.arrays import Numbers
from opencli_nb.transcripts.locate import only_match
from opencli_nb.transcripts.snapshot import Snapshot

When = str | date | timedelta | np.datetime64 | None
Folders = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
Ids = str | Iterable[str] | None

_AGO = re.compile(r"(\d+(?:\.\d+)?) *(m|min|minutes?|h|hours?|d|days?|w|weeks?)(?: ago)?")
_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


class Filter:
    def __init__(
        self,
        since: When = None,
        until: When = None,
        project: Folders = None,
        session_id: Ids = None,
    ) -> None:
        self.since = -math.inf if since is None else moment(since, "since").timestamp()
        self.until = math.inf if until is None else moment(until, "until").timestamp()
        self._projects = None if project is None else _spellings(as_texts(project, "project"))
        self._ids = None if session_id is None else as_texts(session_id, "session_id")

    def rows(
        self, snapshot: Snapshot, session: Numbers, time: Numbers, began: Numbers | None = None
    ) -> Numbers:
        """Which rows pass. One that lasts from `began` to `time` passes if any of it does."""
        passed = (time >= self.since) & ((time if began is None else began) < self.until)
        if self._projects is not None:
            projects = {file.project for file in snapshot.sessions}
            wanted = set(filter(self.has_project, projects))
            passed &= np.array([f.project in wanted for f in snapshot.sessions], bool)[session]
        if self._ids is not None:
            numbers = snapshot.session_number
            passed &= np.isin(session, [numbers[each] for each in self.ids_among(numbers)])
        return passed

    def has_project(self, project: str) -> bool:
        names = (project, project.replace("\\", "/").rpartition("/")[2])
        return self._projects is None or not self._projects.isdisjoint(names)

    def ids_among(self, known: Collection[str]) -> set[str]:
        """The known ids that pass; a prefix must not fit several."""
        if self._ids is None:
            return set(known)
        return {
            given if given in known else only_match(given, known, "conversation")
            for given in self._ids
            if given in known or (given and any(each.startswith(given) for each in known))
        }


def moment(value: When, name: str, zone: str | tzinfo = "UTC") -> pd.Timestamp:
    """A date or time, in `zone` unless it says otherwise; or a span, meaning that long ago."""
    if isinstance(value, str) and (ago := _AGO.fullmatch(value.strip().lower())):
        value = timedelta(seconds=min(float(ago[1]) * _SECONDS[ago[2][0]], 3e9))
    if isinstance(value, timedelta):
        return pd.Timestamp.now("UTC") - abs(value)
    with suppress(ValueError):
        if isinstance(value, str | date | np.datetime64) and pd.notna(time := pd.Timestamp(value)):
            return time if time.tzinfo else time.tz_localize(zone, True, "shift_forward")
    raise OpencliError(f'{name}={value!r} is not a time. Give one like "2026-03-01" or "7d".')


def as_texts(value: object, name: str) -> list[str]:
    """One string or path, or several."""
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise OpencliError(f"{name}= takes a string or a list of strings, not {value!r:.80}.")
    return list(map(str, items))


def _spellings(projects: list[str]) -> set[str]:
    """As typed, since it may be another machine's, and as a path from here."""
    here = (str(Path(os.path.expanduser(project)).resolve()) for project in projects)  # noqa: PTH111
    return {*projects, *(project.rstrip("/\\") for project in projects if len(project) > 1), *here}
