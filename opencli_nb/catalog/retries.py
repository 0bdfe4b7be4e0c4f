"""A retry goes on in a new transcript. The tables show it and those before as one conversation."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, json

from opencli_nb import places
from opencli_nb.catalog.cached_rows import CachedRows, Numbers
from opencli_nb.catalog.columns import or_null, timestamps
from opencli_nb.logs import swallowing


class Retried(NamedTuple):
    session_id: str
    successor: str  # the one that stands in its place
    left_at: float


class _Replaced(Struct):
    session_id: str | None = None


def retried_sessions() -> list[Retried]:
    """Only a saved chat knows. Its other earlier conversations, as before `/clear`, stay apart."""
    replaced = set()
    for path in (places.state_home() / "replaced").glob("*.json"):
        with swallowing(OSError, ValueError):  # bringing those turns back says what is wrong
            replaced.add(_session_in(path))
    if not replaced:
        return []
    from opencli_nb.saved.chats import list_chats  # slow to import

    found = []
    for chat in list_chats():
        successor = chat.session_id
        for earlier in reversed(chat.earlier_session_ids):
            if earlier not in replaced:
                successor = earlier
            elif successor:
                found.append(
                    Retried(earlier, successor, chat.left_at.get(earlier, chat.last_active))
                )
    return sorted(found)


@lru_cache(maxsize=100_000)
def _session_in(path: Path) -> str | None:
    """Such a file never changes."""
    return json.decode(path.read_bytes(), type=_Replaced).session_id


class Retries:
    """A session is one transcript. Its rows are shown under its `conversation`."""

    def __init__(self, cached: CachedRows, retried: list[Retried]) -> None:
        self.cached = cached
        self.retried = retried
        self.conversation = np.arange(len(cached.sessions))
        self._parts: dict[int, list[int]] = {}  # of each conversation that has several
        numbers = cached.session_number
        for session_id, successor, left_at in retried:
            if session_id not in numbers or successor not in numbers:
                continue
            part = numbers[session_id]
            whole = numbers[successor]
            has_gone_on = cached.sessions[part].last_active > left_at  # in a terminal, say
            if cached.is_listed[whole] and not has_gone_on:
                self.conversation[part] = whole
                self._parts.setdefault(whole, [whole]).append(part)
        self.basis = repr(self._parts).encode()

    def columns(self, sessions: Numbers) -> dict[str, Any]:
        cached = self.cached
        shown = self.conversation[sessions]
        projects = cached.projects.take(shown)
        are_alike = cached.repos.equals(cached.projects)  # then one copy serves both
        repos = projects if are_alike else cached.repos.take(shown)
        return {"session_id": cached.session_ids.take(shown), "project": projects, "repo": repos}

    def shared_columns(self, table: str, rows: Numbers, **texts: str) -> dict[str, Any]:
        """Where and when each row is, and some cached `texts` under their public names."""
        cached = self.cached
        sessions = cached.numbers(table, "session", rows)
        return {
            **self.columns(sessions),
            "agent_id": or_null(cached.text(table, "agent", rows)),
            "turn": self.turn(sessions, cached.of_turn(table, "turn", rows)),
            "timestamp": timestamps(cached.numbers(table, "time", rows)),
            **{name: cached.text(table, column, rows) for name, column in texts.items()},
        }

    def turn(self, sessions: Numbers, turns: Numbers) -> Numbers:
        """As after a rewind, turns are counted in the order in which they began."""
        if not self._parts:
            return turns
        keys, numbers = self._renumbered
        places, is_known = look_up(keys, sessions << 32 | turns)
        return np.where(is_known, numbers[places], turns)

    def is_replaced(self, conversations: Numbers, turns: Numbers) -> Numbers:
        """Whether a turn, by its number in the tables, is missing from the latest transcript."""
        keys, numbers = self._renumbered
        standing = keys >> 32 << 32 | numbers
        is_retried = np.isin(conversations, list(self._parts)) & (turns > 0)
        return np.asarray(is_retried & ~np.isin(conversations << 32 | turns, standing))

    def parents(self, of_sessions: list[str]) -> list[str]:
        """A retry is no fork, but the conversation may have begun as one."""
        cached = self.cached
        parents = list(of_sessions)
        for whole, parts in self._parts.items():
            own = {"", *(cached.sessions[part].session_id for part in parts)}
            parents[whole] = next((parents[n] for n in parts if parents[n] not in own), "")
        shown = {
            cached.sessions[part].session_id: cached.sessions[whole].session_id
            for whole, parts in self._parts.items()
            for part in parts
        }
        return [shown.get(parent, parent) for parent in parents]

    @cached_property
    def periods(self) -> tuple[Numbers, Numbers]:
        """When each conversation started, and when it was last active."""
        started = np.array([file.started for file in self.cached.sessions], "d")
        last_active = self.cached.last_active.copy()
        for whole, parts in self._parts.items():
            started[whole] = started[parts].min()
            last_active[whole] = last_active[parts].max()
        return started, last_active

    @cached_property
    def _renumbered(self) -> tuple[Numbers, Numbers]:
        """Sorted keys of a session and its own turn, and that turn's number in the tables."""
        cached = self.cached
        files, sessions, turns, times = (
            cached.numbers("turns", name) for name in ("file", "session", "turn", "time")
        )
        shown = self.conversation[sessions]
        rows = np.flatnonzero(
            np.isin(shown, list(self._parts)) & (cached.main_file[sessions] == files)
        )
        counted: dict[int, dict[tuple[float, int], int]] = {whole: {} for whole in self._parts}
        numbers = {-1: 0}  # so that it is never empty
        for row in rows[np.lexsort((turns[rows], times[rows]))].tolist():
            known = counted[shown[row]]  # a copied turn has the time and number of its original
            number = known.setdefault((times[row], turns[row]), len(known) + 1)
            numbers[sessions[row] << 32 | turns[row]] = number
        keys = sorted(numbers)
        return np.array(keys, "q"), np.array([numbers[key] for key in keys], "q")


def look_up(keys: Numbers, wanted: Numbers) -> tuple[Numbers, Numbers]:
    """The first place of each among the sorted `keys`, and whether it is really there."""
    if not len(keys):
        return np.zeros(len(wanted), "q"), np.zeros(len(wanted), bool)
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return places, keys[places] == wanted
