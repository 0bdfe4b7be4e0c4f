"""The catalogue's tables, in Arrow, from the cached rows of one moment."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opencli_nb.catalog.arrays import Numbers
from opencli_nb.catalog.cached_rows import CachedRows, texts_or_null
from opencli_nb.catalog.columns import COUNT, MONEY, TEXT, to_table
from opencli_nb.catalog.filters import Filter
from opencli_nb.catalog.matching import matching_rows
from opencli_nb.catalog.originals import Originals
from opencli_nb.catalog.spend import SessionSums, Spend, add_up
from opencli_nb.conversation.pricing import unmarked
from opencli_nb.logs import swallowing
from opencli_nb.transcripts.paths import MODIFIED
from opencli_nb.transcripts.prices import Prices
from opencli_nb.transcripts.rows import ACTIONS, KINDS
from opencli_nb.transcripts.sealed import read_sealed, write_sealed


class Tables:
    def __init__(self, cached: CachedRows, prices: Prices) -> None:
        self.cached = cached
        self.prices = prices
        self.originals = Originals(cached)

    @cached_property
    def spend(self) -> Spend:
        return Spend(self.cached, self.originals, self.prices)

    def unpriced_models(self) -> list[str]:
        """None until something has been priced."""
        priced = vars(self).get("spend") or vars(self).get("_sums")
        return priced.unpriced_models if priced else []

    @cached_property
    def damaged_files(self) -> list[str]:
        return [file.path for file in self.cached.files if file.damaged_lines]

    def usage(self, only: Filter) -> pa.Table:
        spend = self.spend
        cached = self.cached
        rows = np.flatnonzero(only.rows(cached, spend.session, spend.time))
        places = (spend.numbers(name)[rows] for name in ("file", "offset", "time"))
        rows = rows[cached.order(*places)]
        turn = spend.numbers("turn")
        turn[~spend.is_overhead] = cached.of_turn("responses", "turn", spend.response_rows)
        columns = {
            **self._session(spend.session[rows]),
            "agent_id": _or_null(spend.text("agent").take(rows)),
            "turn": turn[rows],
            "timestamp": _timestamps(spend.time[rows]),
            "message_id": spend.text("id").take(rows),
            "branch": _or_null(spend.text("branch", of_overhead=True).take(rows)),
            "model": _named(list(map(unmarked, spend.models)), spend.model[rows]),
            "kind": _named(("response", "overhead"), spend.is_overhead[rows].view("b")),
            **{name: values[rows] for name, values in spend.tokens._asdict().items()},
            "cost_usd": spend.cost[rows],
            "unpriced_tokens": spend.unpriced[rows],
            "fast": spend.is_fast[rows],
        }
        return to_table("usage", columns)

    def messages(self, only: Filter) -> pa.Table:
        return self._messages(self._texts, only)

    def search(self, only: Filter, *, text: str, regex: bool, case: bool) -> pa.Table:
        found = matching_rows(self.cached.text("texts", "text"), text, regex=regex, case=case)
        return self._messages(self.originals.texts(found), only)

    def call_rows(self, only: Filter) -> Numbers:
        return self._chosen("calls", self.originals.calls, only)

    def change_rows(self, only: Filter) -> Numbers:
        rows = self.originals.calls
        return self._chosen("calls", rows[self.cached.numbers("calls", "action")[rows] > 0], only)

    def tool_calls(self, only: Filter) -> pa.Table:
        rows = self.call_rows(only)
        number = partial(self.cached.numbers, "calls", rows=rows)
        seconds = (number("result_time") - number("time")).clip(min=0)
        columns = {
            **self._shared_columns("calls", rows, tool_use_id="id", tool="tool", target="target"),
            "duration": _microseconds(seconds, missing=number("result_offset") < 0),
            "is_error": number("is_error") != 0,
            "denied": number("denied") != 0,
        }
        return to_table("tool_calls", columns)

    def changes(self, only: Filter) -> pa.Table:
        rows = self.change_rows(only)
        number = partial(self.cached.numbers, "calls", rows=rows)
        columns = {
            **self._shared_columns("calls", rows, tool_use_id="id", path="path"),
            "action": _named(ACTIONS, number("action")),
            "added": number("added"),
            "removed": number("removed"),
            "source": pa.repeat("tool", len(rows)),
            "uncertain": pa.repeat(False, len(rows)),
        }
        return to_table("changes", columns)

    def problems(self, only: Filter) -> pa.Table:
        cached = self.cached
        files = cached.numbers("problems", "file")
        lines = cached.numbers("problems", "line")
        modified = np.array([file.signature[MODIFIED] / 1e9 for file in cached.files])[files]
        rows = np.lexsort((lines, files))
        rows = rows[only.rows(cached, cached.numbers("problems", "session"), modified)[rows]]
        columns = {
            "path": [cached.files[file].path for file in files[rows].tolist()],
            "line": lines[rows],
            "reason": cached.text("problems", "reason", rows),
        }
        return to_table("problems", columns)

    def listed(self, only: Filter) -> Numbers:
        """The sessions that were active in the filter's period, the latest first."""
        cached = self.cached
        started = np.array([file.started for file in cached.sessions], "d")
        everyone = np.arange(len(started))
        passes = only.rows(cached, everyone, self._last_active, started)
        chosen = np.flatnonzero(cached.is_listed & passes)
        return chosen[np.argsort(-self._last_active[chosen], kind="stable")]

    @cached_property
    def sessions(self) -> dict[str, pa.Array]:
        """The columns that the transcripts alone decide, for every session."""
        sums = self._sums
        files = self.cached.sessions
        return {
            "session_id": self.cached.session_ids,
            "project": self.cached.projects,
            "title": pa.array([file.title for file in files], TEXT),
            "branch": texts_or_null(file.branch for file in files),
            "source": texts_or_null(file.entrypoint for file in files),
            "model": texts_or_null(file.model for file in files),
            "started": _timestamps(np.array([file.started for file in files], "d")),
            "last_active": _timestamps(self._last_active),
            "last_answer": texts_or_null(file.answer.text for file in files),
            "forked_from": texts_or_null(sums.parents),
            "path": texts_or_null(file.path for file in files),
            "cost_usd": pa.array(sums.cost_usd, MONEY),
            **{name: pa.array(values, COUNT) for name, values in sums.counts.items()},
        }

    @cached_property
    def _sums(self) -> SessionSums:
        path = self.cached.folder / "sums"
        basis = self.cached.basis + self.prices.basis
        sums, _ = read_sealed(path, SessionSums, basis)
        if sums is None:
            sums = add_up(self.cached, self.originals, self.spend)
            if self.cached.files:
                with swallowing(OSError):
                    write_sealed(path, sums, basis)
        return sums

    @cached_property
    def _texts(self) -> Numbers:
        return self.originals.texts(np.arange(len(self.cached.numbers("texts", "file"))))

    @cached_property
    def _last_active(self) -> Numbers:
        cached = self.cached
        latest = np.zeros(len(cached.sessions))
        np.maximum.at(latest, cached.session_of, [file.last_active for file in cached.files])
        return latest

    def _messages(self, rows: Numbers, only: Filter) -> pa.Table:
        rows = self._chosen("texts", rows, only)
        columns = self._shared_columns("texts", rows, message_id="id", text="text")
        columns["kind"] = _named(KINDS, self.cached.numbers("texts", "kind", rows))
        return to_table("messages", columns)

    def _chosen(self, table: str, rows: Numbers, only: Filter) -> Numbers:
        session = self.cached.numbers(table, "session", rows)
        time = self.cached.numbers(table, "time", rows)
        return self.cached.in_order(table, rows[only.rows(self.cached, session, time)])

    def _shared_columns(self, table: str, rows: Numbers, **texts: str) -> dict[str, Any]:
        """Where and when each row is, and some cached `texts` under their public names."""
        return {
            **self._session(self.cached.numbers(table, "session", rows)),
            "agent_id": _or_null(self.cached.text(table, "agent", rows)),
            "turn": self.cached.of_turn(table, "turn", rows),
            "timestamp": _timestamps(self.cached.numbers(table, "time", rows)),
            **{name: self.cached.text(table, column, rows) for name, column in texts.items()},
        }

    def _session(self, numbers: Numbers) -> dict[str, Any]:
        ids = self.cached.session_ids.take(numbers)
        return {"session_id": ids, "project": self.cached.projects.take(numbers)}


def _timestamps(seconds: Numbers) -> pa.Array:
    return _microseconds(seconds, missing=seconds == 0)


def _microseconds(seconds: Numbers, missing: Numbers) -> pa.Array:
    """Transcripts keep milliseconds; anything finer is an error of rounding."""
    whole = np.rint(seconds * 1000).astype("q") * 1000
    return pa.array(whole, mask=missing if missing.any() else None)


def _named(names: Sequence[str], codes: Numbers) -> pa.Array:
    return texts_or_null(names).take(codes)


def _or_null(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.equal(texts, ""), pa.scalar(None, TEXT), texts)
