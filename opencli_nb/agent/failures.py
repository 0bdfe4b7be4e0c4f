"""What went wrong with `claude`, in plain words and with the remedy."""

import shlex
import signal
import sys
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from opencli_nb.agent.copied_folders import copy_name_of
from opencli_nb.conversation.model import Json

CONTEXT_STAYS_FULL = (
    "Summarising cannot free enough room, because tools or their results fill the context. "
    "Switch off some connectors, or start a new chat."
)
SIGN_IN = "authentication_failed"
USAGE_LIMIT = "usage_limit"
CEILING = "ceiling"  # ours: the turn was not started
_CAUSES = {
    SIGN_IN: "Claude Code is not signed in, or its key was refused",
    USAGE_LIMIT: "Your plan's usage limit was reached",
    "billing_error": "The account cannot be billed",
    "rate_limit": "The rate limit was reached",
    "overloaded": "Claude is overloaded",
    "server_error": "Claude is overloaded or cannot be reached",
}
_REMEDIES = {
    USAGE_LIMIT: "Wait, then send the message again.",
    "billing_error": "Check its plan or credit; `{doctor}` shows which account is in use.",
    "rate_limit": "Wait, then send the message again.",
    "overloaded": "Send the message again in a moment.",
    "server_error": "Send the message again in a moment.",
}
_KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")


def missing_folder(folder: Path) -> str:
    if copy_name_of(folder):
        return "This chat's copy has been discarded. To go on, choose another folder for it."
    return f"The folder {folder} does not exist. Create it, or choose another for this chat."


def sign_in_remedy(claude: Path, account: Json) -> str:
    """Signing in is no help against a key, which outranks a login. `account` is `claude`'s own."""
    sources = (account.get("apiKeySource"), account.get("tokenSource"))
    if variable := next((name for name in _KEY_VARIABLES if name in sources), None):
        return (
            f"Correct or remove {variable}, in the environment or in Claude Code's settings.json, "
            "then restart Jupyter or your program."
        )
    if "apiKeyHelper" in sources:
        return "Check the program that `apiKeyHelper` names in Claude Code's settings.json."
    if (provider := account.get("apiProvider", "firstParty")) != "firstParty":
        return f"Renew your credentials for {provider}, then send the message again."
    # By its whole path: a terminal's PATH need not be ours.
    login = shlex.join([str(claude), "auth", "login"])
    return f"Run `{login}` in a terminal, then send the message again."


def retry_cause(event: Json, resets_at: float | None, sign_in: str) -> str:
    """Why Claude Code is about to repeat a request. `sign_in` is the `sign_in_remedy`."""
    kind = event.get("error", "")
    if kind == SIGN_IN:
        return f"{_CAUSES[kind]}. {sign_in}"
    if kind in _CAUSES:
        return f"{_CAUSES[kind]}.{reset_words(resets_at)}"
    if status := event.get("error_status"):
        return f"The request failed with status {status}."
    return "The connection to Claude failed or timed out."


def turn_failure(
    result: Json, kind: str, retries: int, resets_at: float | None, sign_in: str
) -> str:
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
    remedy = sign_in if kind == SIGN_IN else _REMEDIES[kind].format(doctor=_doctor())
    return f"{_CAUSES[kind]}{tried}.{reset_words(resets_at)} {remedy} (It said: {said})"


def process_failure(error: Exception | None, stderr: Iterable[str], *, started: bool) -> str:
    if "maximum buffer size" in str(error):
        return (
            "A tool's result was too large to receive. Ask for a smaller part of it; "
            "the next message continues the conversation."
        )
    reason = " ".join(stderr)[-1500:] or _how_it_ended(error)
    if started:
        return f"Claude Code ended unexpectedly ({reason}). The next message resumes the chat."
    return f"Claude Code could not start: {reason}. `{_doctor()}` checks the installation."


def _how_it_ended(error: Exception | None) -> str:
    exit_code = getattr(error, "exit_code", None)
    if exit_code in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return "it was killed, perhaps for lack of memory"
    if exit_code:
        return f"exit code {exit_code}"
    return str(error or "no reason given").partition("\n")[0]


def _doctor() -> str:
    """The command as any terminal can run it, whatever its PATH."""
    script = Path(sys.executable).with_name("opencli-nb")
    program = [str(script)] if script.exists() else [sys.executable, "-m", "opencli_nb.cli"]
    return shlex.join([*program, "doctor"])


def waiting_words(resets_at: float) -> str:
    return f"Waiting for your plan's limit.{reset_words(resets_at)}"


def reset_words(resets_at: float | None) -> str:
    if resets_at is None:
        return ""
    return f" It resets {datetime.fromtimestamp(resets_at).astimezone():%a at %H:%M %Z}."
