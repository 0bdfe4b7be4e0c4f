"""List prices, and what a response's tokens cost at them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from opencli_nb.conversation.model import Usage
from opencli_nb.errors import OpencliError

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

OwnPrices = Mapping[str, Mapping[str, float]]
FAST = ":fast"  # after a model's name, for the prices of its fast mode
IN_US = "<us>"  # after that, for inference that was kept in the US
US_SURCHARGE = 1.1  # on tokens, not on searches
NO_MODEL = "<synthetic>"  # Claude Code's own words, stored as if a model had said them

_LIBRARY_NAMES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "cache_read": "cache_read_mtok",
    "web_search": "web_searches_kcount",
}

# As gateways write it, after their own prefixes: "claude-sonnet-4.5", "claude-4.5-sonnet:beta".
_GATEWAY_CLAUDE = re.compile(r"(?:anthropic-+|databricks-)?(claude-[\w.-]+)(?::\w+)?")
_VERSION_FIRST = re.compile(r"claude-(\d(?:-\d)?)-([a-z]+)")


class Tokens(NamedTuple):
    """Numbers for one response, or arrays for many."""

    input_tokens: Any = 0
    output_tokens: Any = 0
    cache_write_tokens: Any = 0
    cache_read_tokens: Any = 0
    cache_write_1h_tokens: Any = 0  # a part of `cache_write_tokens`
    web_searches: Any = 0

    @property
    def context(self) -> Any:
        return self.input_tokens + self.cache_write_tokens + self.cache_read_tokens


class Rates(Struct, frozen=True):
    """Dollars for a million tokens or a thousand searches.

    They hold from the time `since`, for a context of at least `context` tokens. In a model's
    list, the last rates that hold are the ones to pay.
    """

    input: float
    output: float
    cache_write: float
    cache_write_1h: float
    cache_read: float
    web_search: float
    since: float = 0
    context: int = 0

    def hold(self, when: Any, context: Any) -> Any:
        return (when >= self.since) & (context >= self.context)

    def in_us(self) -> Rates:
        for_tokens = _LIBRARY_NAMES.keys() - {"web_search"}
        return replace(self, **{name: getattr(self, name) * US_SURCHARGE for name in for_tokens})

    def cost(self, tokens: Tokens) -> Any:
        return (
            tokens.input_tokens * self.input
            + tokens.output_tokens * self.output
            + tokens.cache_write_tokens * self.cache_write
            + tokens.cache_write_1h_tokens * (self.cache_write_1h - self.cache_write)
            + tokens.cache_read_tokens * self.cache_read
        ) / 1e6 + tokens.web_searches * (self.web_search / 1e3)


def add_response(total: Usage, tokens: Tokens, rates: list[Rates], when: float) -> None:
    """Add one response to a total. With no rates, its tokens count as unpriced."""
    total.input_tokens += tokens.input_tokens
    total.output_tokens += tokens.output_tokens
    total.cache_write_tokens += tokens.cache_write_tokens
    total.cache_read_tokens += tokens.cache_read_tokens
    due = next((each for each in reversed(rates) if each.hold(when, tokens.context)), None)
    if due:
        total.cost_usd = (total.cost_usd or 0) + due.cost(tokens)
    else:
        total.unpriced_tokens += tokens.context + tokens.output_tokens


def unmarked(model: str) -> str:
    """The name as the API gave it."""
    return model.removesuffix(IN_US).removesuffix(FAST)


def plain_model(model: str) -> str:
    """The name without our marks, or the "[1m]" that asks for a longer context."""
    return re.sub(r"\[\w+\]$", "", unmarked(model))


def own_rates(prices: OwnPrices) -> dict[str, list[Rates]]:
    """A user's prices by model, checked."""
    for model, given in prices.items():
        if not (
            isinstance(given, Mapping)
            and {"input", "output"} <= set(given) <= set(_LIBRARY_NAMES)
            and all(isinstance(price, int | float) and price >= 0 for price in given.values())
        ):
            raise OpencliError(
                f"The prices for {model} are {given!r}. Give `input` and `output` in dollars per "
                "million tokens, and if you like `cache_write`, `cache_write_1h`, `cache_read` "
                "and `web_search` (per thousand)."
            )
    return {model: [_filled(given)] for model, given in prices.items()}


def list_rates(model: str) -> list[Rates]:
    """A model's published prices over time; none if it is unknown. Slow on the first call."""
    known = _find_model(plain_model(model).lower())
    if known is None:
        return []
    speed = {"speed": "fast"} if model.endswith(FAST) else None
    variants = [variant for variant in known.price_variants or () if variant.when == speed]
    if speed and not variants:
        return []
    conditions = [*(known.prices if isinstance(known.prices, list) else ()), *variants]
    always = date(1970, 1, 1)
    days = {always, *(getattr(each.constraint, "start_date", always) for each in conditions)}
    starts = [datetime.combine(day, time(), UTC) for day in sorted(days)]
    return [rates for start in starts for rates in _tiers(known.get_prices(start, speed), start)]


def _find_model(name: str) -> ModelInfo | None:
    from genai_prices.data_snapshot import get_snapshot

    for provider, spelling in _listings(name):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(spelling, None, provider, None)[1]
    return None


def _listings(name: str) -> Iterator[tuple[str | None, str]]:
    """The providers that may list a model, each with its name there; the likeliest first."""
    route, _, last = name.rpartition("/")
    if "anthropic." in name:
        yield "aws", name
    elif "@" in last:
        yield "google", name
    elif not route:
        yield None, name
    if claude := _GATEWAY_CLAUDE.fullmatch(last):
        dashed = claude[1].replace(".", "-")
        yield "anthropic", dashed
        yield "anthropic", _VERSION_FIRST.sub(r"claude-\2-\1", dashed)
    elif route:
        yield route.rpartition("/")[2], last
        yield "openrouter", name.removeprefix("openrouter/")


def _tiers(published: object, start: datetime) -> list[Rates]:
    prices: dict[str, Any] = {
        ours: price
        for ours, theirs in _LIBRARY_NAMES.items()
        if (price := getattr(published, theirs, None)) is not None
    }
    edges = {tier.start + 1 for price in prices.values() for tier in getattr(price, "tiers", ())}
    return [
        _filled({name: _at(price, edge) for name, price in prices.items()}, start.timestamp(), edge)
        for edge in sorted({0, *edges})
    ]


def _at(price: Any, context: int) -> float:
    passed = [tier.price for tier in getattr(price, "tiers", ()) if context > tier.start]
    return float(passed[-1] if passed else getattr(price, "base", price))


def _filled(prices: Mapping[str, float], since: float = 0, context: int = 0) -> Rates:
    """Cached tokens with no price of their own cost what other input does."""
    plain = prices.get("input", 0)
    write = prices.get("cache_write", plain)
    free = {"input": 0, "output": 0, "web_search": 0}
    cached = {"cache_write": write, "cache_write_1h": write, "cache_read": plain}
    return Rates(**{**free, **cached, **prices}, since=since, context=context)
