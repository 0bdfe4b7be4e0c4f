"""`since`, `until`, `project` and `session_id`, as every table takes them."""

import inspect
import math
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import numpy as np

from opencli_nb.catalog.cached_rows import Numbers
from opencli_nb.catalog.moments import When, moment
from opencli_nb.catalog.retries import Retries
from opencli_nb.errors import OpencliError
from opencli_nb.transcripts.locate import only_match

Folders = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
Ids = str | Iterable[str] | None
F = TypeVar("F", bound=Callable[..., Any])

_DESCRIPTIONS = """
    since: The first moment to include: a date or time, in UTC unless it has a zone, "today", or
        a span before now, such as "7d".
    until: The first moment to leave out, in the same forms.
    project: A folder or its last name, or a list of them. A repository includes its worktrees.
    session_id: An id or a unique prefix, or a list of them."""


class Filters(TypedDict, total=False):
    since: When
    until: When
    project: Folders
    session_id: Ids


def filtered(method: F) -> F:
    """Spell out `**filters` in a method's signature and `Args`, for `help` and Shift-Tab."""
    signature = inspect.signature(method)
    *own, _ = signature.parameters.values()
    _, *filters = inspect.signature(Filter.__init__).parameters.values()
    vars(method)["__signature__"] = signature.replace(parameters=[*own, *filters])
    summary, _, described = (inspect.getdoc(method) or "").partition("\n\nArgs:")
    method.__doc__ = f"{summary}\n\nArgs:{described}{_DESCRIPTIONS}"
    return method


class Filter:
    def __init__(
        self,
        *,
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
        self, retries: Retries, session: Numbers, time: Numbers, began: Numbers | None = None
    ) -> Numbers:
        """Which rows pass. One that lasts from `began` to `time` passes if any of it does."""
        cached = retries.cached
        session = retries.conversation[session]
        passed = (time >= self.since) & ((time if began is None else began) < self.until)
        if self._projects is not None:
            folders = list(zip(cached.projects.to_pylist(), cached.repos.to_pylist(), strict=True))
            wanted = {
                pair for pair in set(folders) if any(map(self.has_project, filter(None, pair)))
            }
            passed &= np.array([pair in wanted for pair in folders], bool)[session]
        if self._ids is not None:
            numbers = cached.session_number
            chosen = [numbers[each] for each in self.ids_among(numbers)]
            passed &= np.isin(session, retries.conversation[chosen])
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
