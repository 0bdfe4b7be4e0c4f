"""Exports, beside claude-code-log, and the masking that each of them includes.

The peer runs if it is on PATH (`pipx install claude-code-log`), or if BENCHMARK_CLAUDE_CODE_LOG
names it.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import opencli_nb as oc
from benchmarks.report import Row, seconds
from opencli_nb import places
from opencli_nb.masking.redaction import Redactor
from opencli_nb.render.markdown import markdown_html
from opencli_nb.sharing.export import FORMATS
from opencli_nb.testing.corpus import generate
from opencli_nb.transcripts.reader import read_conversation

PEER = "claude-code-log"
OURS = [sys.executable, "-m", "opencli_nb.cli", "export"]


def measure(scale: int) -> Iterator[Row]:
    peer = os.environ.get("BENCHMARK_CLAUDE_CODE_LOG") or shutil.which(PEER)
    for megabytes in (1 * scale, 50 * scale):
        transcript, size = _conversation(megabytes), f"{megabytes} MB conversation"
        ours = seconds(partial(_run, [*OURS, transcript.stem, "ours.html"]), 3)
        theirs = None
        if peer and megabytes <= 100:
            command = [peer, str(transcript), "--no-cache", "--output", "theirs.html"]
            theirs = seconds(partial(_run, command), 3 if megabytes < 10 else 1)
        yield Row(f"`opencli-nb export`, HTML, {size}", ours, "s", PEER, theirs, times_faster=5)
        limit = 5 if megabytes == 50 else None
        for suffix, name in FORMATS.items():
            took = seconds(partial(_export, transcript.stem, f"out{suffix}"), 3)
            yield Row(f"`oc.export`, {name.lower()} (`{suffix}`), {size}", took, limit=limit)
        conversation = read_conversation(transcript)
        yield Row(f"Masking alone, {size}", seconds(partial(Redactor().value, conversation), 3))


def _conversation(megabytes: int) -> Path:
    """In the earlier format, which has no request log: all of its bytes are there to be drawn."""
    shutil.rmtree(places.claude_home(), ignore_errors=True)
    end = datetime(2026, 12, 1, tzinfo=UTC)
    generate(places.claude_home(), 1, megabytes, seed=megabytes, end=end, current=0)
    return max(places.claude_home().glob("projects/*/*.jsonl"), key=lambda p: p.stat().st_size)


def _export(session_id: str, name: str) -> None:
    markdown_html.cache_clear()
    oc.export(session_id, name)


def _run(command: list[str]) -> None:
    Path("theirs.html").unlink(missing_ok=True)  # the peer skips a page that is up to date
    subprocess.run(command, check=True, capture_output=True)
