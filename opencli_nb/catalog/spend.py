"""Every response and every piece of overhead, with its price, and each session's sums."""

import math
from functools import cached_property

import numpy as np
import pyarrow as pa
from msgspec import Struct

from opencli_nb.catalog.cached_rows import CachedRows, Numbers, encode
from opencli_nb.catalog.columns import TOKEN_COLUMNS
from opencli_nb.catalog.originals import Originals
from opencli_nb.catalog.overhead import find_overhead
from opencli_nb.catalog.retries import Retries
from opencli_nb.conversation.pricing import FAST, IN_US, Tokens
from opencli_nb.transcripts.prices import Prices

_PARTS_OF_A_DOLLAR = 1e11  # whole numbers add up the same in any order


class Spend:
    """Parallel arrays: first the responses, in `response_rows`, then the `overhead_rows`."""

    def __init__(self, cached: CachedRows, originals: Originals, prices: Prices) -> None:
        self._cached = cached
        codes, names = encode(cached.text("responses", "model"))
        overhead = find_overhead(cached, originals, (codes, names.to_pylist()))
        self.response_rows = originals.responses.counted
        self.overhead_rows = overhead.rows
        self.models: list[str] = list(dict.fromkeys([*names.to_pylist(), *overhead.models]))
        numbers = {model: number for number, model in enumerate(self.models)}
        of_responses = codes[originals.responses.final[self.response_rows]]
        of_overhead = np.array([numbers[model] for model in overhead.models], "q")
        self.model = np.concatenate([of_responses, of_overhead])
        both = zip(originals.tokens(self.response_rows), overhead.tokens, strict=True)
        self.tokens = Tokens(*map(np.concatenate, both))
        self.session = self.numbers("session")
        self.time = self.numbers("time")
        self.is_overhead = np.arange(len(self.model)) >= len(self.response_rows)
        self.cost = self._costs(prices)
        everything = self.tokens.context + self.tokens.output_tokens
        self.unpriced: Numbers = np.where(np.isnan(self.cost), everything, 0)

    def numbers(self, column: str) -> Numbers:
        of_responses = self._cached.numbers("responses", column)[self.response_rows]
        of_totals = self._cached.numbers("totals", column)[self.overhead_rows]
        return np.concatenate([of_responses, of_totals])

    def text(self, column: str, *, of_overhead: bool = False) -> pa.ChunkedArray:
        responses = self._cached.text("responses", column, self.response_rows)
        if of_overhead:
            overhead = self._cached.text("totals", column).take(self.overhead_rows).chunks
        else:
            overhead = [pa.nulls(len(self.overhead_rows), responses.type)]
        return pa.chunked_array([*responses.chunks, *overhead], responses.type)

    def turns(self) -> Numbers:
        turn = self.numbers("turn")
        turn[~self.is_overhead] = self._cached.of_turn("responses", "turn", self.response_rows)
        return turn

    def sums(self, group: Numbers, count: int) -> dict[str, Numbers]:
        """The columns of tokens and cost, added up as in `totals`."""
        sums = {name: totals(group, count, getattr(self.tokens, name)) for name in TOKEN_COLUMNS}
        unpriced = totals(group, count, self.unpriced)
        in_parts = np.rint(np.nan_to_num(self.cost) * _PARTS_OF_A_DOLLAR).astype("q")
        parts = totals(group, count, in_parts)
        cost = np.where((parts == 0) & (unpriced > 0), np.nan, parts / _PARTS_OF_A_DOLLAR)
        return sums | {"cost_usd": cost, "unpriced_tokens": unpriced}

    @cached_property
    def unpriced_models(self) -> list[str]:
        codes = np.unique(self.model[self.unpriced > 0])
        return sorted({self.models[code].removesuffix(IN_US) for code in codes})

    @cached_property
    def is_fast(self) -> Numbers:
        fast = [model.removesuffix(IN_US).endswith(FAST) for model in self.models]
        return np.take(fast, self.model).astype(bool)

    def _costs(self, prices: Prices) -> Numbers:
        cost = np.full(len(self.model), np.nan)
        # Overhead adds up many requests, so its size says nothing of the price for long contexts.
        context = np.where(self.is_overhead, 0, self.tokens.context)
        for code, model in enumerate(self.models):
            unsettled = np.flatnonzero(self.model == code)
            for rates in reversed(prices.rates(model)):
                hold = rates.hold(self.time[unsettled], context[unsettled])
                rows = unsettled[hold]
                unsettled = unsettled[~hold]
                cost[rows] = rates.cost(Tokens(*(values[rows] for values in self.tokens)))
        return cost


class SessionSums(Struct):
    """They take every row to work out, so they are kept on disk."""

    counts: dict[str, list[int]]
    cost_usd: list[float | None]
    parents: list[str]
    unpriced_models: list[str]


def add_up(retries: Retries, originals: Originals, spend: Spend) -> SessionSums:
    cached = retries.cached
    count = len(cached.sessions)
    conversation = retries.conversation
    sums = spend.sums(conversation[spend.session], count)
    cost = [None if math.isnan(each) else each for each in sums.pop("cost_usd").tolist()]
    for name, table, rows in (
        ("prompts", "texts", originals.prompts),
        ("tool_calls", "calls", originals.calls),
    ):
        sums[name] = totals(conversation[cached.numbers(table, "session", rows)], count)
    counts = {name: values.tolist() for name, values in sums.items()}
    return SessionSums(counts, cost, retries.parents(originals.parents), spend.unpriced_models)


def totals(group: Numbers, count: int, values: Numbers | int = 1) -> Numbers:
    """The sum for each of `count` groups. What is in the group -1 is left out."""
    sums = np.zeros(count + 1, "q")
    np.add.at(sums, group, values)
    return sums[:count]
