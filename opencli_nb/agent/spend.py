"""What a process has spent, by its own count and by ours."""

from typing import NamedTuple

from opencli_nb.conversation.model import Json, Usage
from opencli_nb.conversation.pricing import NO_MODEL, Tokens

_TOKEN_KEYS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_write_tokens": "cacheCreationInputTokens",
    "cache_read_tokens": "cacheReadInputTokens",
}


class Response(NamedTuple):
    model: str
    tokens: Tokens
    id: str


class Unreported:
    """The responses since the last result. A process that is killed never reports them."""

    def __init__(self) -> None:
        self._responses: dict[str, tuple[str, Json]] = {}
        self._streaming = ""

    def __bool__(self) -> bool:
        return bool(self._responses)

    def add(self, body: Json, *, is_streamed: bool = False) -> None:
        if body.get("usage") and body.get("model") != NO_MODEL:
            response_id = body.get("id", "")
            self._responses.setdefault(response_id, (body.get("model", ""), dict(body["usage"])))
            if is_streamed:
                self._streaming = response_id

    def finish(self, usage: Json) -> Tokens | None:
        """The streamed response has ended with these counts. Returns all of its tokens."""
        if self._streaming not in self._responses:
            return None
        _, known = self._responses[self._streaming]
        known.update({key: count for key, count in usage.items() if count})
        return _tokens(known)

    def take(self) -> list[Response]:
        taken = [
            Response(model, _tokens(usage), response_id)
            for response_id, (model, usage) in self._responses.items()
        ]
        self._responses.clear()
        return taken


def add_reported(usage: Usage, by_model: Json) -> None:
    """Claude Code's own count, which has subagents and summaries in it."""
    usage.cost_usd = usage.cost_usd or 0.0
    for spent in by_model.values():
        for ours, theirs in _TOKEN_KEYS.items():
            setattr(usage, ours, getattr(usage, ours) + spent.get(theirs, 0))
        if spent.get("costBasis") == "unknown":
            usage.unpriced_tokens += sum(spent.get(key, 0) for key in _TOKEN_KEYS.values())
        else:
            usage.cost_usd += spent.get("costUSD", 0)
    if usage.unpriced_tokens and not usage.cost_usd:
        usage.cost_usd = None


def _tokens(usage: Json) -> Tokens:
    by_duration = usage.get("cache_creation") or {}
    return Tokens(
        input_tokens=usage.get("input_tokens") or 0,
        output_tokens=usage.get("output_tokens") or 0,
        cache_write_tokens=usage.get("cache_creation_input_tokens") or 0,
        cache_read_tokens=usage.get("cache_read_input_tokens") or 0,
        cache_write_1h_tokens=by_duration.get("ephemeral_1h_input_tokens") or 0,
    )
