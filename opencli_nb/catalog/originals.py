"""Which of several copies of a row counts: forks and shared folders repeat history."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from opencli_nb.catalog.cached_rows import CachedRows, Numbers, encode
from opencli_nb.conversation.pricing import Tokens
from opencli_nb.transcripts.paths import MODIFIED
from opencli_nb.transcripts.rows import PROMPT, REFUTED


class Responses(NamedTuple):
    counted: Numbers  # one row for each response: the first line of its original
    repeated: Numbers  # one more for each other session that holds it
    final: Numbers  # for every row, the row with that response's final usage
    original: Numbers  # for every row, the row that counts


class Commits(NamedTuple):
    counted: Numbers  # one row for each commit: that of its original
    latest: Numbers  # for every row, the one that knows most of that commit; it may be a fork's


class Originals:
    def __init__(self, cached: CachedRows) -> None:
        self._cached = cached

    @cached_property
    def responses(self) -> Responses:
        keys = self._response_keys
        shared = self._ranked("responses", _repeated(keys))
        original = np.arange(len(keys))
        final = np.arange(len(keys))
        original[shared] = _first_of_each(keys, shared)
        output = self._cached.numbers("responses", "output_tokens")
        by_output = shared[np.argsort(-output[shared], kind="stable")]
        final[by_output] = _first_of_each(keys, by_output)
        session = self._cached.numbers("responses", "session")
        elsewhere = shared[session[shared] != session[original[shared]]]
        pairs = keys[elsewhere] * len(self._cached.sessions) + session[elsewhere]
        repeated = elsewhere[np.unique(pairs, return_index=True)[1]]
        counted = np.flatnonzero(original == np.arange(len(keys)))
        return Responses(counted, repeated, final, original)

    def tokens(self, rows: Numbers) -> Tokens:
        final = self.responses.final[rows]
        return Tokens(*(self._cached.numbers("responses", name)[final] for name in Tokens._fields))

    @cached_property
    def calls(self) -> Numbers:
        keys, _ = encode(self._cached.text("calls", "id"))
        shared = self._ranked("calls", _repeated(keys))
        unfinished = self._cached.numbers("calls", "result_offset")[shared] < 0
        return _without_copies(keys, shared[np.argsort(unfinished, kind="stable")])

    @cached_property
    def commits(self) -> Commits:
        calls, _ = encode(self._cached.text("commits", "id"))
        keys = np.unique(
            calls << 32 | self._cached.numbers("commits", "block"), return_inverse=True
        )[1]
        shared = self._ranked("commits", _repeated(keys))
        original = np.arange(len(keys))
        latest = np.arange(len(keys))
        original[shared] = _first_of_each(keys, shared)
        revisions = self._cached.numbers("commits", "revision", shared)
        by_revision = shared[np.argsort(-revisions, kind="stable")]
        latest[by_revision] = _first_of_each(keys, by_revision)
        is_refuted = self._cached.numbers("commits", "verdict", latest) == REFUTED
        return Commits(np.flatnonzero((original == np.arange(len(keys))) & ~is_refuted), latest)

    @cached_property
    def prompts(self) -> Numbers:
        return self.texts(np.flatnonzero(self._cached.numbers("texts", "kind") == PROMPT))

    def texts(self, rows: Numbers) -> Numbers:
        """Those of `rows` that count. Copies have one text, so a filter on it may go first."""
        rows = rows[self._has_messages[self._cached.numbers("texts", "session")[rows]]]
        ids = self._cached.text("texts", "id", rows)
        copy_of = self._cached.text("texts", "copy_of", rows)
        renamed = pc.not_equal(copy_of, "")
        if pc.any(renamed).as_py():
            copy_of_a_copy = pc.is_in(copy_of, ids.filter(renamed).combine_chunks())
            ids = pc.if_else(renamed, copy_of, ids).filter(pc.invert(copy_of_a_copy))
            rows = rows[~copy_of_a_copy.to_numpy()]
        exact = encode(ids)[0] << 32 | self._cached.numbers("texts", "digest")[rows]
        keys = np.unique(exact, return_inverse=True)[1]
        shared = _repeated(keys)
        return rows[_without_copies(keys, shared[self._order("texts", rows[shared])])]

    @cached_property
    def parents(self) -> list[str]:
        """Each session's `forked_from`: as stored, else whose history it repeats last."""
        responses = self.responses
        session = self._cached.numbers("responses", "session")
        rows = responses.repeated
        rows = rows[~self._cached.is_subagent[self._cached.numbers("responses", "file")[rows]]]
        rows = self._cached.in_order("responses", rows)
        owners = session[responses.original[rows]]
        found = dict(zip(session[rows].tolist(), owners.tolist(), strict=True))
        return [
            file.forked_from or (self._cached.sessions[found[n]].session_id if n in found else "")
            for n, file in enumerate(self._cached.sessions)
        ]

    @cached_property
    def went_own_way(self) -> Numbers:
        """For each session, the time of its first response that no other has, else of its file."""
        keys = self._response_keys
        session = self._cached.numbers("responses", "session")
        some_session = np.zeros(len(keys), "q")
        some_session[keys] = session
        in_several = np.zeros(len(keys), bool)
        in_several[keys[some_session[keys] != session]] = True
        own = ~in_several[keys]
        first = np.full(len(self._cached.sessions), np.inf)
        np.minimum.at(first, session[own], self._cached.numbers("responses", "time")[own])
        modified = [file.signature[MODIFIED] / 1e9 for file in self._cached.sessions]
        return np.where(np.isinf(first), modified, first)

    @cached_property
    def _response_keys(self) -> Numbers:
        return encode(self._cached.text("responses", "id"))[0]

    @cached_property
    def _has_messages(self) -> Numbers:
        return np.array([file.has_messages for file in self._cached.sessions], bool)

    @cached_property
    def _file_rank(self) -> Numbers:
        """Originals come before their copies.

        Most copies are marked, and so are younger than their original. Of two that look alike,
        the copy is the one that has something of its own last.
        """
        session = self._cached.session_of
        own_since = np.array([file.own_since for file in self._cached.sessions], "d")
        is_spare = self._cached.main_file[session] != np.arange(len(session))
        keys = (is_spare, session, self.went_own_way[session], own_since[session])
        return np.argsort(np.lexsort((*keys, self._cached.is_subagent)))

    def _order(self, table: str, rows: Numbers) -> Numbers:
        rank = self._file_rank[self._cached.numbers(table, "file")[rows]]
        return np.lexsort((self._cached.numbers(table, "offset")[rows], rank))

    def _ranked(self, table: str, rows: Numbers) -> Numbers:
        return rows[self._order(table, rows)]


def _repeated(keys: Numbers) -> Numbers:
    return np.flatnonzero(np.bincount(keys)[keys] > 1)


def _first_of_each(keys: Numbers, rows: Numbers) -> Numbers:
    """For each of `rows`, the first of them that has its key."""
    _, first, group = np.unique(keys[rows], return_index=True, return_inverse=True)
    return rows[first[group]]


def _without_copies(keys: Numbers, ranked: Numbers) -> Numbers:
    counts = np.ones(len(keys), bool)
    counts[ranked] = _first_of_each(keys, ranked) == ranked
    return np.flatnonzero(counts)
