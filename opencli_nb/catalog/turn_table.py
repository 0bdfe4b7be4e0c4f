"""The table `turns`. Every row of `usage`, `tool_calls` and `changes` counts in exactly one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opencli_nb.catalog.cached_rows import Numbers, encode
from opencli_nb.catalog.columns import microseconds, named, timestamps, to_table
from opencli_nb.catalog.filters import Filter
from opencli_nb.catalog.originals import Originals
from opencli_nb.catalog.retries import Retries, look_up
from opencli_nb.catalog.spend import Spend, totals
from opencli_nb.transcripts import rows as stored
from opencli_nb.transcripts.status import LiveSession, has_run_since

_TURN = (1 << 32) - 1  # the part of a key that is the turn; the rest is a conversation or a file
_SHOWN_OUTCOMES = [None, None, *stored.OUTCOMES[stored.DONE :]]


class TurnTable:
    def __init__(self, retries: Retries, originals: Originals, spend: Spend) -> None:
        self._retries = retries
        self._cached = retries.cached
        self._originals = originals
        self._spend = spend

    def build(self, only: Filter, seen: pa.Table, live: Mapping[str, LiveSession]) -> pa.Table:
        """`seen` has the rows of `changes` that come from snapshots."""
        cached = self._cached
        spend = self._spend
        calls = self._originals.calls
        spend_keys = self._keys(spend.session, spend.turns())
        call_keys = self._keys_of("calls", calls)
        keys, openings, own_keys, times = self._turns(spend_keys, call_keys)
        count = len(keys)

        def place_of(wanted: Numbers) -> Numbers:
            places, is_there = look_up(keys, wanted)
            return np.where(is_there, places, -1)

        of_call = place_of(call_keys)
        sums = {
            **spend.sums(place_of(spend_keys), count),
            "tool_calls": totals(of_call, count),
            "errors": totals(of_call, count, cached.numbers("calls", "is_error", calls)),
            "files": totals(place_of(self._changed_files(call_keys, seen)), count),
        }
        rows = np.flatnonzero(only.rows(self._retries, keys >> 32, times))
        rows = rows[np.argsort(times[rows], kind="stable")]
        conversations = keys[rows] >> 32
        turns = keys[rows] & _TURN
        kinds = np.append(cached.numbers("texts", "opening"), stored.CONTINUED)[openings[rows]]
        columns = {
            **self._retries.columns(conversations),
            "turn": turns,
            "timestamp": timestamps(times[rows]),
            "kind": named(stored.OPENINGS, kinds),
            "prompt": self._prompts(openings[rows]),
            "replaced": self._retries.is_replaced(conversations, turns),
            **self._endings(own_keys[rows], times[rows], live),
            **{name: values[rows] for name, values in sums.items()},
        }
        return to_table("turns", columns)

    def _turns(self, spend_keys: Numbers, call_keys: Numbers) -> list[Numbers]:
        """In the order of their keys: those, the texts that open them, their own keys and times.

        An own key is that of a file and its turn. Work may have no prompt of its own, as in a fork
        that goes on in mid-turn. Its text is -1, and so is its own key if it is only overhead.
        """
        cached = self._cached
        spend = self._spend
        calls = self._originals.calls
        openings = self._originals.texts(np.flatnonzero(cached.numbers("texts", "opening")))
        openings = cached.in_order("texts", openings)
        keys = self._keys_of("texts", openings)

        work_keys = np.concatenate([spend_keys, call_keys])
        work_times = np.concatenate([spend.time, cached.numbers("calls", "time", calls)])
        loose = np.flatnonzero(~look_up(np.sort(keys), work_keys)[1])
        is_overhead = np.append(spend.is_overhead, np.zeros(len(calls), bool))
        loose = loose[np.lexsort((work_times[loose], is_overhead[loose]))]
        loose = loose[np.unique(work_keys[loose], return_index=True)[1]]
        files, turns = (
            np.concatenate([spend.numbers(name), cached.numbers("calls", name, calls)])[loose]
            for name in ("file", "turn")
        )
        own_keys = cached.numbers("texts", "file", openings) << 32
        own_keys |= cached.numbers("texts", "turn", openings)
        parts = [
            (keys, work_keys[loose]),
            (openings, np.full(len(loose), -1)),
            (own_keys, np.where(is_overhead[loose], -1, files << 32 | turns)),
            (cached.numbers("texts", "time", openings), work_times[loose]),
        ]
        columns = [np.concatenate(part) for part in parts]
        order = np.argsort(columns[0], kind="stable")
        return [column[order] for column in columns]

    def _endings(
        self, own_keys: Numbers, began: Numbers, live: Mapping[str, LiveSession]
    ) -> dict[str, Any]:
        cached = self._cached
        keys = cached.numbers("endings", "file") << 32 | cached.numbers("endings", "turn")
        latest_first = np.argsort(-cached.numbers("endings", "offset"))
        keys, first = np.unique(keys[latest_first], return_index=True)
        latest = latest_first[first]
        places, is_there = look_up(keys, own_keys)
        places = np.where(is_there, places, -1)
        rows = np.append(latest, -1)[places]
        ended = np.append(cached.numbers("endings", "time"), 0)[rows]
        outcomes = np.append(self._outcomes(keys, latest, live), stored.DONE)[places]
        return {
            "outcome": named(_SHOWN_OUTCOMES, outcomes),
            "duration": microseconds((ended - began).clip(min=0), ~is_there | (began == 0)),
            **{name: self._of_endings(name, rows) for name in ("model", "effort", "answer")},
        }

    def _of_endings(self, column: str, rows: Numbers) -> pa.ChunkedArray:
        """Missing where it is empty, and for the row -1."""
        texts = self._cached.text("endings", column)
        lengths = np.append(pc.binary_length(texts).to_numpy(), 0)
        return texts.take(_or_missing(np.where(lengths[rows] > 0, rows, -1)))

    def _outcomes(self, keys: Numbers, rows: Numbers, live: Mapping[str, LiveSession]) -> Numbers:
        """A turn with no end was cut short, unless its process is still there to end it."""
        cached = self._cached
        outcomes = cached.numbers("endings", "outcome", rows)
        for place in np.flatnonzero(outcomes == stored.UNFINISHED).tolist():
            file = cached.files[keys[place] >> 32]
            is_last = keys[place] & _TURN == file.turn
            if not (is_last and has_run_since(live.get(file.session_id), file.ending.time)):
                outcomes[place] = stored.STOPPED
        for place in np.flatnonzero(outcomes[:-1] == stored.STEERED)[::-1].tolist():
            outcomes[place] = outcomes[place + 1]
        return outcomes

    def _changed_files(self, call_keys: Numbers, seen: pa.Table) -> Numbers:
        """The turn's key, once for each file that it changed."""
        cached = self._cached
        calls = self._originals.calls
        is_edit = cached.numbers("calls", "action", calls) > 0
        sessions = [cached.session_number[each] for each in seen["session_id"].to_pylist()]
        seen_keys = np.array(sessions, "q") << 32 | seen["turn"].to_numpy()
        keys = np.concatenate([call_keys[is_edit], seen_keys])
        edited = cached.text("calls", "path", calls[is_edit])
        paths, _ = encode(pa.chunked_array([*edited.chunks, *seen["path"].chunks], edited.type))
        turns, turn_of = np.unique(keys, return_inverse=True)
        return np.asarray(turns[np.unique(turn_of << 32 | paths) >> 32])

    def _prompts(self, rows: Numbers) -> pa.ChunkedArray:
        """Missing for the row -1."""
        has_one = rows >= 0
        texts = self._cached.text("texts", "text", rows[has_one])
        return texts.take(_or_missing(np.where(has_one, np.cumsum(has_one) - 1, -1)))

    def _keys_of(self, table: str, rows: Numbers) -> Numbers:
        sessions = self._cached.numbers(table, "session", rows)
        return self._keys(sessions, self._cached.of_turn(table, "turn", rows))

    def _keys(self, sessions: Numbers, turns: Numbers) -> Numbers:
        shown = self._retries.conversation[sessions]
        return np.asarray(shown << 32 | self._retries.turn(sessions, turns))


def _or_missing(rows: Numbers) -> pa.Array:
    return pa.array(rows, mask=rows < 0)
