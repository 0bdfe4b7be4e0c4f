"""What only a full read of the transcripts can tell: todos and spending."""

from __future__ import annotations

from datetime import date, datetime, time, timedelta

import pandas as pd

from opencli_nb.catalog.catalog import Catalog
from opencli_nb.catalog.columns import TOKEN_COLUMNS
from opencli_nb.render import words
from opencli_nb.views.dashboard.protocol import DaySpending

DAYS_SHOWN = 14


def open_todos() -> dict[str, int]:
    todos = Catalog(quiet=True).todos()
    counts = todos.loc[todos["status"] != "completed", "session_id"].value_counts()
    return {str(session_id): int(count) for session_id, count in counts.items() if count}


def spending() -> list[DaySpending]:
    """Tokens and cost on each of the last local days, ending with today."""
    today = datetime.now().astimezone().date()
    days = [today - timedelta(days=back) for back in reversed(range(DAYS_SHOWN))]
    # Each midnight is worked out by itself, as a day on which the clocks change is not 24 hours.
    tomorrow = today + timedelta(days=1)
    edges = [datetime.combine(day, time.min).astimezone() for day in (*days, tomorrow)]
    usage = Catalog(quiet=True).usage(since=edges[0])
    tokens = usage[list(TOKEN_COLUMNS)].sum(axis=1)
    unpriced = tokens.where(usage["cost_usd"].isna(), 0)
    parts = pd.DataFrame({"tokens": tokens, "cost": usage["cost_usd"], "unpriced": unpriced})
    day_numbers = pd.to_datetime(edges, utc=True).searchsorted(usage["timestamp"], side="right") - 1
    totals = parts.groupby(day_numbers).sum().reindex(range(DAYS_SHOWN), fill_value=0)
    return [
        _day(day, int(tokens), float(cost), int(unpriced))
        for day, (tokens, cost, unpriced) in zip(days, totals.itertuples(index=False), strict=True)
    ]


def _day(day: date, tokens: int, cost: float, unpriced: int) -> DaySpending:
    price = words.dollars(cost)
    if unpriced:
        rest = f"{words.short_number(unpriced)} unpriced"
        price = rest if unpriced == tokens else f"{price} + {rest}"
    text = f"{words.short_number(tokens)} tokens · {price}"
    return DaySpending(f"{day:%a} {day.day} {day:%b}", tokens, text)
