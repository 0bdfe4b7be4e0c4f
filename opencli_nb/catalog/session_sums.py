"""Each session's counts, tokens and cost. They take every row to work out, so they are kept."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from opencli_nb.catalog.arrays import Numbers
from opencli_nb.catalog.cached_rows import CachedRows
from opencli_nb.catalog.columns import TOKEN_COLUMNS
from opencli_nb.catalog.originals import Originals
from opencli_nb.catalog.spend import Spend

_PARTS_OF_A_DOLLAR = 1e11  # whole numbers add up the same in any order


class SessionSums(Struct):
    counts: dict[str, list[int]]
    cost_usd: list[float | None]
    parents: list[str]
    unpriced_models: list[str]


def add_up(cached: CachedRows, originals: Originals, spend: Spend) -> SessionSums:
    def total(session: Numbers, values: Numbers | int = 1) -> list[int]:
        sums = np.zeros(len(cached.sessions), "q")
        np.add.at(sums, session, values)
        return list(sums.tolist())

    counts = {
        "prompts": total(cached.session("texts")[originals.prompts]),
        "tool_calls": total(cached.session("calls")[originals.calls]),
        **{name: total(spend.session, getattr(spend.tokens, name)) for name in TOKEN_COLUMNS},
        "unpriced_tokens": total(spend.session, spend.unpriced),
    }
    parts = total(
        spend.session, np.rint(np.nan_to_num(spend.cost) * _PARTS_OF_A_DOLLAR).astype("q")
    )
    cost = [
        part / _PARTS_OF_A_DOLLAR if part or not unpriced else None
        for part, unpriced in zip(parts, counts["unpriced_tokens"], strict=True)
    ]
    return SessionSums(counts, cost, originals.parents, spend.unpriced_models)
