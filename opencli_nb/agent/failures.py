"""What went wrong with `claude`, in plain words and with the remedy."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from opencli_nb.conversation.model import Json

CONTEXT_STAYS_FULL = (
    "Summarising cannot free enough room, because tools or their results fill the context. "
    "Switch off some connectors, or start a new chat."
)
_CAUSES = {
    "authentication_failed": "Claude Code is not signed in, or its key was refused",
    "billing_error": "The account cannot be billed",
    "rate_limit": "The rate limit was reached",
    "server_error": "Claude is overloaded or cannot be reached",
}
_REMEDIES = {
    "authentication_failed": "Run `claude auth login` in a terminal, or `opencli-nb doctor`.",
    "billing_error": "Check its plan or credit; `opencli-nb doctor` shows which account is in use.",
    "rate_limit": "Wait, then send the message again.",
    "server_error": "Send the message again in a moment.",
}


def missing_folder(folder: Path) -> str:
    return f"The folder {folder} does not exist. Create it, or choose another for this chat."


def retrying(event: Json, resets_at: float | None) -> str:
    cause = _CAUSES.get(event.get("error", ""), "The request failed")
    wait = round(event.get("retry_delay_ms", 0) / 1000)
    attempt = f"{event.get('attempt')} of {event.get('max_retries')}"
    return f"{cause}.{_reset(resets_at)} Retrying in {wait} s ({attempt})…"


def turn_failure(result: Json, kind: str, retries: int, resets_at: float | None) -> str:
    """`kind` is the error that the last assistant message named, if any."""
    said = result.get("result") or " ".join(result.get("errors") or ()) or result["subtype"]
    if result["subtype"] == "error_max_budget_usd":
        return "The budget is spent. Raise `budget_usd` to go on."
    if result["subtype"] == "error_max_structured_output_retries":
        return f"The agent gave no value that fits the schema. Simplify it, or ask again. {said}"
    if "Autocompact is thrashing" in said:
        return CONTEXT_STAYS_FULL
    if kind not in _CAUSES:
        return f"Claude Code reported an error: {said}"
    tried = f", even after {retries} {'retry' if retries == 1 else 'retries'}" if retries else ""
    return f"{_CAUSES[kind]}{tried}.{_reset(resets_at)} {_REMEDIES[kind]} (It said: {said})"


def process_failure(error: Exception | None, stderr: Iterable[str], *, started: bool) -> str:
    if "maximum buffer size" in str(error):
        return (
            "A tool's result was too large to receive. Ask for a smaller part of it; "
            "the next message continues the conversation."
        )
    reason = " ".join(stderr)[-1500:] or str(error or "no reason given").partition("\n")[0]
    if started:
        return f"Claude Code ended unexpectedly ({reason}). The next message resumes the chat."
    return f"Claude Code could not start: {reason}. `opencli-nb doctor` checks the installation."


def _reset(resets_at: float | None) -> str:
    if resets_at is None:
        return ""
    return f" It resets {datetime.fromtimestamp(resets_at).astimezone():%a at %H:%M %Z}."
