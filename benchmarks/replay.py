"""Recording a long run with the real `claude`, replaying it, and reading it."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import opencli_nb as oc
from benchmarks.report import Row, seconds
from opencli_nb.testing import ModelRequest, Reply, ScriptedModel, tool_use

ANSWER = "The **totals** agree with the ledger, apart from the rows in the report. " * 12
COLD = """
import time; start = time.perf_counter()
import opencli_nb as oc
chat = oc.Chat(folder={folder!r}, mode="allow-all", record={folder!r} + "/runs/a", replay="only")
for number in range({turns}):
    chat.ask(f"Check batch {{number}}")
print(time.perf_counter() - start)
"""


def measure(scale: int) -> Iterator[Row]:
    turns, folder = 50 * scale, Path("project").resolve()
    fill(folder, 200)
    with ScriptedModel(respond=respond) as model:
        os.environ.update(model.env)
        live = seconds(lambda: run_all(folder, turns, "never"), 1)
        peer = {"peer": "live, with an instant model", "theirs": live}
        limit = 1.0 * scale
        job = f"Replay {turns} turns that each write two files"
        again = seconds(lambda: run_all(folder, turns, "only"), 3)
        yield Row(f"{job}, where they ran", again, limit=limit, **peer)
        clone = cloned(folder, "clone")
        yield Row(
            f"{job}, in a clone", seconds(lambda: run_all(clone, turns, "only"), 1), limit=limit
        )
        code = COLD.format(folder=str(cloned(folder, "cold")), turns=turns)
        cold = float(subprocess.check_output([sys.executable, "-c", code]))
        yield Row(f"{job}, in a clone and a new process, with imports", cold, limit=limit)

        run = oc.Run(folder / "runs/a")
        yield Row(f"Open a run of {turns} turns", seconds(lambda: oc.Run(run.path)))
        yield Row("Show it", seconds(lambda: oc.Run(run.path)._repr_html_()))
        yield Row("Its tool calls as a table", seconds(lambda: oc.Run(run.path).tool_calls()))
        yield Row("Compare it with another", seconds(lambda: run.compare(clone / "runs/a")))
        yield Row("Open it as a chat to continue", seconds(lambda: run.resume(folder=clone), 3))
        yield Row("Verify it, live", seconds(lambda: run.verify(mode="allow-all"), 1), **peer)

        wide = Path("wide").resolve()
        fill(wide, 10_000)
        run_all(wide, 5, "never")
        each = seconds(lambda: run_all(wide, 5, "only"), 3) / 5
        yield Row("Replay one turn that has 10,000 input files", each)


def respond(request: ModelRequest) -> Reply:
    if request.last_tool:
        return Reply(ANSWER)
    batch = request.newest_turn.rpartition("Check batch ")[2].split()[0]
    command = (
        f"mkdir -p out; seq 500 | sed s/^/{batch},/ | tee out/{batch}.csv; echo {batch} >> log"
    )
    return Reply("I'll run the checks.", tool_use("Bash", command=command))


def run_all(folder: Path, turns: int, replay: str) -> None:
    with oc.Chat(folder=folder, mode="allow-all", record=folder / "runs/a", replay=replay) as chat:
        for number in range(turns):
            chat.ask(f"Check batch {number}")


def fill(folder: Path, count: int) -> None:
    for number in range(count):
        path = folder / "data" / str(number // 100) / f"{number}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number},12.50\n" * 200)


def cloned(folder: Path, name: str) -> Path:
    return shutil.copytree(
        folder, folder.with_name(name), ignore=shutil.ignore_patterns("out", "log")
    )
