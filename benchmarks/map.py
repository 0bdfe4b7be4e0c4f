"""`oc.map` beside a loop over `claude -p`, with a model that takes two seconds."""

from __future__ import annotations

import json
import os
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil

import opencli_nb as oc
from benchmarks.report import Row, seconds
from opencli_nb.agent.discovery import find_claude
from opencli_nb.testing import Reply, ScriptedModel, tool_use
from opencli_nb.values.schemas import Schema

CONCURRENCY = 8
# The loop costs the same for each row, so by default a part of it is timed and scaled up.
LOOP_ROWS = int(os.environ.get("BENCHMARK_LOOP_ROWS", "10"))


@dataclass
class Label:
    label: str


def measure(scale: int) -> Iterator[Row]:
    Path("project").mkdir()
    os.chdir("project")
    rows, delay = 100 * scale, 2.0
    with ScriptedModel(
        respond=lambda _: Reply(tool_use("StructuredOutput", label="fine"), delay=delay)
    ) as model:
        os.environ.update(model.env)
        ours, memory = _watched(lambda: _map(rows))
        loop = seconds(_loop, 1) * rows / LOOP_ROWS
        peer = "a loop over `claude -p`" + f" ({LOOP_ROWS} rows, scaled)" * (rows != LOOP_ROWS)
        job = f"Map {rows:,} rows at concurrency {CONCURRENCY}"
        yield Row(job, ours, peer=peer, theirs=loop, times_faster=5)
        yield Row(f"Peak memory of its processes, {rows:,} rows", memory, unit="MB")

        delay, rows = 0, 4 * rows
        ours, memory = _watched(lambda: _map(rows, record="run"))
        yield Row(f"Map and record {rows:,} rows with an instant model", ours)
        yield Row(f"Peak memory of its processes, {rows:,} rows", memory, unit="MB")
        yield Row(f"Replay {rows:,} rows", seconds(lambda: _map(rows, record="run", replay="only")))


def _map(rows: int, **options: str) -> None:
    data = pd.DataFrame({"text": [f"Review number {number}" for number in range(rows)]})
    frame = oc.map(data, "Classify: {text}", schema=Label, concurrency=CONCURRENCY, **options)
    assert (frame["label"] == "fine").sum() == rows


def _loop() -> None:
    """With the same savings that `map` makes: no tools and a short system prompt."""
    command = [str(find_claude(None).path), "--tools=", "--system-prompt=Classify."]
    command += ["--output-format=json", f"--json-schema={json.dumps(Schema(Label).json_schema)}"]
    for number in range(LOOP_ROWS):
        prompt = f"Classify: Review number {number}"
        printed = subprocess.check_output([*command, "-p", prompt], stdin=subprocess.DEVNULL)
        assert json.loads(printed)["structured_output"] == {"label": "fine"}


def _watched(job: Callable[[], None]) -> tuple[float, float]:
    """The job's time, and the most resident memory that its child processes had together."""
    peaks, over = [0], threading.Event()

    def watch() -> None:
        while not over.wait(0.5):
            with suppress(psutil.Error):
                children = psutil.Process().children(recursive=True)
                peaks.append(sum(child.memory_info().rss for child in children))

    threading.Thread(target=watch, daemon=True).start()
    took = seconds(job, 1)
    over.set()
    return took, max(peaks) / 2**20
