"""`opencli-nb doctor`: what chats would run, who would be billed, and what is in the way."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from importlib.metadata import version
from typing import Literal
from urllib.parse import urlsplit

import click

from opencli_nb import __version__, places
from opencli_nb.agent.discovery import find_claude, sign_in
from opencli_nb.agent.sandbox import has_gpu, sandbox_problem
from opencli_nb.config.settings import Settings, load_settings, settings_path, standing_secrets
from opencli_nb.errors import OpencliError

Verdict = Literal["ok", "note", "fail"]
Finding = tuple[Verdict, str, str]
_COLOURS = {"ok": "green", "note": "yellow", "fail": "red"}


@click.command()
def doctor() -> None:
    """Check Claude Code, its login and the sandbox.

    Calls no model. Exits with 1 if chats cannot work.
    """
    failed = False
    for verdict, subject, finding in _findings():
        click.echo(f"{click.style(f'{verdict:<4}', fg=_COLOURS[verdict])}  {subject:<12} {finding}")
        failed |= verdict == "fail"
    sys.exit(int(failed))


def _findings() -> Iterator[Finding]:
    libraries = [f"{n} {version(n)}" for n in ("claude-agent-sdk", "jupyterlab", "ipykernel")]
    python = f"Python {platform.python_version()} ({sys.executable})"
    yield "ok", "opencli-nb", f"{__version__} on {python}, {', '.join(libraries)}"
    settings = Settings()
    try:
        settings = load_settings()
        standing_secrets(settings)
        yield "ok", "Settings", str(settings_path())
    except OpencliError as error:
        yield "fail", "Settings", str(error)
    try:
        yield from _claude(settings.claude)
    except OpencliError as error:
        yield "fail", "Claude Code", str(error)
    if problem := sandbox_problem():
        yield "note", "Sandbox", f"Modes sandbox and unattended will not start. {problem}"
    else:
        yield "ok", "Sandbox", "works"
        if has_gpu():
            yield "note", "GPU", "Only commands that run outside the sandbox can use it."
    if git := shutil.which("git"):
        yield "ok", "Git", git
    else:
        yield "note", "Git", "not on PATH. Install it to see and revert what commands change."
    yield "ok", "Transcripts", str(places.claude_home() / "projects")


def _claude(setting: str | None) -> Iterator[Finding]:
    claude = find_claude(setting, again=True)
    yield "ok", "Claude Code", f"{claude.version} at {claude.path} ({claude.source})"
    for other in claude.passed_over:
        yield "note", "", f"{other}, so it is not used. Update it with `claude update`."
    account = sign_in(claude)
    verdict: Verdict = "note" if account.warning else "ok"
    if not account.signed_in:
        verdict = "fail"
    yield verdict, "Sign-in", f"{account}. {account.warning}" if account.warning else str(account)
    if places.in_demo():
        yield "note", "Model", "This is the demo: a script stands in for Claude."
    elif endpoint := os.environ.get("ANTHROPIC_BASE_URL"):
        host = urlsplit(endpoint).netloc.rpartition("@")[2]
        yield "note", "Model", f"ANTHROPIC_BASE_URL sends requests to {host}."
