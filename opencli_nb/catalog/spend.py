"""Every response and every piece of overhead, with its price."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pyarrow as pa

from opencli_nb.catalog.arrays import Numbers
from opencli_nb.catalog.cached_rows import CachedRows
from opencli_nb.catalog.originals import Originals
from opencli_nb.catalog.overhead import find_overhead
from opencli_nb.conversation.pricing import FAST, IN_US, Tokens
from opencli_nb.transcripts.prices import Prices


class Spend:
    """Parallel arrays: first the responses, in `response_rows`, then the `overhead_rows`."""

    def __init__(self, cached: CachedRows, originals: Originals, prices: Prices) -> None:
        self._cached = cached
        codes, names = cached.codes("responses", "model")
        overhead = find_overhead(cached, originals, (codes, names.to_pylist()))
        self.response_rows, self.overhead_rows = originals.responses.counted, overhead.rows
        self.models: list[str] = list(dict.fromkeys([*names.to_pylist(), *overhead.models]))
        numbers = {model: number for number, model in enumerate(self.models)}
        self.model = np.concatenate(
            [
                codes[originals.responses.final[self.response_rows]],
                np.array([numbers[model] for model in overhead.models], "q"),
            ]
        )
        both = zip(originals.tokens(self.response_rows), overhead.tokens, strict=True)
        self.tokens = Tokens(*map(np.concatenate, both))
        self.session = self._both(cached.session("responses"), cached.session("totals"))
        self.time = self.numbers("time")
        self.is_overhead = np.arange(len(self.model)) >= len(self.response_rows)
        self.cost = self._costs(prices)
        everything = self.tokens.context + self.tokens.output_tokens
        self.unpriced: Numbers = np.where(np.isnan(self.cost), everything, 0)

    def numbers(self, column: str) -> Numbers:
        return self._both(*(self._cached.numbers(t, column) for t in ("responses", "totals")))

    def text(self, column: str, *, of_overhead: bool = False) -> pa.ChunkedArray:
        responses = self._cached.text("responses", column, self.response_rows)
        if of_overhead:
            overhead = self._cached.text("totals", column).take(self.overhead_rows).chunks
        else:
            overhead = [pa.nulls(len(self.overhead_rows), responses.type)]
        return pa.chunked_array([*responses.chunks, *overhead], responses.type)

    @cached_property
    def unpriced_models(self) -> list[str]:
        codes = np.unique(self.model[self.unpriced > 0])
        return sorted({self.models[code].removesuffix(IN_US) for code in codes})

    @cached_property
    def is_fast(self) -> Numbers:
        fast = [model.removesuffix(IN_US).endswith(FAST) for model in self.models]
        return np.take(fast, self.model).astype(bool)

    def _both(self, of_responses: Numbers, of_totals: Numbers) -> Numbers:
        return np.concatenate([of_responses[self.response_rows], of_totals[self.overhead_rows]])

    def _costs(self, prices: Prices) -> Numbers:
        cost = np.full(len(self.model), np.nan)
        # Overhead adds up many requests, so its size says nothing of the price for long contexts.
        context = np.where(self.is_overhead, 0, self.tokens.context)
        for code, model in enumerate(self.models):
            unsettled = np.flatnonzero(self.model == code)
            for rates in reversed(prices.rates(model)):
                hold = rates.hold(self.time[unsettled], context[unsettled])
                rows, unsettled = unsettled[hold], unsettled[~hold]
                cost[rows] = rates.cost(Tokens(*(values[rows] for values in self.tokens)))
        return cost
