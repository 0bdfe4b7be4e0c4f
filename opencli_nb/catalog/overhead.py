"""Spend that is on no line, such as titles and compaction: Claude Code's totals less the lines.

A `cost-state` record is written at each exit. It is a running total by model, which a resume
carries on and a fork inherits. Arrays here are indexed by exit, model and kind of token.
"""

from typing import NamedTuple

import numpy as np

from opencli_nb.catalog.cached_rows import CachedRows, Numbers, encode
from opencli_nb.catalog.originals import Originals
from opencli_nb.conversation.pricing import IN_US, Tokens, plain_model

_KINDS = len(Tokens._fields)
_WRITES, _LONG_WRITES = map(Tokens._fields.index, ("cache_write_tokens", "cache_write_1h_tokens"))
_ABOVE_ANY_COUNT = 1 << 41


class Overhead(NamedTuple):
    rows: Numbers  # of the table "totals", for the session, time and turn
    models: list[str]
    tokens: Tokens


def find_overhead(
    cached: CachedRows, originals: Originals, models: tuple[Numbers, list[str]]
) -> Overhead:
    """`models` are the responses' models: a code for each row, and the names."""
    session = cached.numbers("totals", "session")
    number = cached.numbers("totals", "exits")
    rows = np.flatnonzero(cached.main_file[session] == cached.numbers("totals", "file"))
    if not len(rows):
        return Overhead(rows, [], Tokens(*np.zeros((_KINDS, 0), "q")))
    keys, first, exit_of_row = np.unique(
        session[rows] << 32 | number[rows], return_index=True, return_inverse=True
    )
    exits = rows[first]

    codes, stated = encode(cached.text("totals", "model"))
    names = sorted({plain_model(name) for name in (*stated.to_pylist(), *models[1])})

    def column_of(some: list[str]) -> Numbers:
        return np.array([names.index(plain_model(name)) for name in some], "q")

    shape = len(exits), len(names)
    stated_tokens = Tokens(*(cached.numbers("totals", name)[rows] for name in Tokens._fields))
    claimed = _sums(exit_of_row, column_of(stated.to_pylist())[codes[rows]], stated_tokens, shape)

    # A count is a run of exits with one starting time.
    since = cached.numbers("totals", "counted_since")[exits]
    begins = np.r_[True, (np.diff(session[exits]) != 0) | (np.diff(since) != 0)]
    count = np.cumsum(begins) - 1
    inherited, since = _inheritance(cached, originals, exits, claimed, since, count)

    lines = np.concatenate([originals.responses.counted, originals.responses.repeated])
    line_keys = cached.numbers("responses", "session")[lines] << 32
    line_keys |= cached.of_turn("responses", "exits", lines)
    exit_of_line = np.searchsorted(keys, line_keys).clip(max=len(keys) - 1)
    covered = keys[exit_of_line] == line_keys
    covered &= cached.numbers("responses", "time")[lines] >= since[exit_of_line]
    lines = lines[covered]
    exit_of_line = exit_of_line[covered]
    model_of_line = column_of(models[1])[models[0][lines]]
    each = _sums(exit_of_line, model_of_line, originals.tokens(lines), shape)
    so_far = each.cumsum(axis=0)
    so_far -= (so_far - each)[begins][count]

    excess = _never_falling(_net_excess(claimed - inherited - so_far), count)
    new = excess - np.where(begins[:, None, None], 0, np.roll(excess, 1, axis=0))
    new[..., _LONG_WRITES] = np.minimum(new[..., _LONG_WRITES], new[..., _WRITES])
    at_exit, of_model = np.nonzero(new.any(axis=2))
    tokens = Tokens(*new[at_exit, of_model].T)

    # The totals do not say where requests ran. The account decides that, so the lines tell.
    line_in_us = np.array([name.endswith(IN_US) for name in models[1]], bool)[models[0][lines]]
    marks = np.where(np.isin(at_exit, exit_of_line[line_in_us]), IN_US, "").tolist()
    marked = [names[model] + mark for model, mark in zip(of_model.tolist(), marks, strict=True)]
    return Overhead(exits[at_exit], marked, tokens)


def _sums(exit_of: Numbers, model_of: Numbers, tokens: Tokens, shape: tuple[int, int]) -> Numbers:
    cell = exit_of * shape[1] + model_of
    sums = np.zeros((_KINDS, shape[0] * shape[1]), "q")
    for total, values in zip(sums, tokens, strict=True):
        np.add.at(total, cell, values)
    return sums.T.reshape(*shape, _KINDS)


def _inheritance(
    cached: CachedRows,
    originals: Originals,
    exits: Numbers,
    claimed: Numbers,
    since: Numbers,
    count: Numbers,
) -> tuple[Numbers, Numbers]:
    """What each total took over from a parent, and the time from which lines are not in that."""
    session = cached.numbers("totals", "session")[exits]
    times = cached.numbers("totals", "time")[exits]
    inherited = np.zeros_like(claimed)
    own_since = since.copy()
    parents = np.array([cached.session_number.get(p, -1) for p in originals.parents])[session]
    starts = np.searchsorted(count, np.arange(count[-1] + 2))
    for first in starts[:-1][parents[starts[:-1]] >= 0].tolist():
        forked = min(cached.sessions[session[first]].own_since, times[first] + 1)
        if not cached.sessions[session[first]].forked_from:
            forked = originals.went_own_way[session[first]]
        low, high = np.searchsorted(session, [parents[first], parents[first] + 1])
        for earlier in range(high - 1, low - 1, -1):
            same_count = since[earlier] == since[first] and times[earlier] <= forked
            if same_count and (claimed[earlier] <= claimed[first]).all():
                run = slice(first, starts[count[first] + 1])
                inherited[run] = claimed[earlier]
                own_since[run] = times[earlier] + 0.0005
                break
    return inherited, own_since


def _net_excess(difference: Numbers) -> Numbers:
    """What the totals have beyond the lines.

    Lines may name a model differently from the totals. So where one model has more on its lines
    than in its total, that comes off the largest excess, and is never counted twice.
    """
    excess = difference.clip(min=0)
    owed = (-difference).clip(min=0).sum(axis=1, keepdims=True)
    while True:
        largest = excess.max(axis=1, keepdims=True)
        paid = np.minimum(owed, largest)
        if not paid.any():
            return np.asarray(excess)
        np.put_along_axis(excess, excess.argmax(axis=1, keepdims=True), largest - paid, axis=1)
        owed -= paid


def _never_falling(excess: Numbers, count: Numbers) -> Numbers:
    """A line may be written after the total that includes it, so the least later value holds."""
    lift = count[:, None, None] * _ABOVE_ANY_COUNT
    lowest: Numbers = np.minimum.accumulate((excess + lift)[::-1], axis=0)[::-1]
    lowest -= lift
    return lowest
