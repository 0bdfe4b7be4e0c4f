"""Duties, the brief and tidying, against an instant scripted model."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from os import environ
from pathlib import Path

import nbformat
from nbformat import v4

import opencli_nb as oc
from benchmarks.report import Row, seconds
from opencli_nb import places
from opencli_nb.agent.discovery import find_claude
from opencli_nb.duty.scheduler import run_due
from opencli_nb.saved import duties as store
from opencli_nb.testing import ScriptedModel, demo_jobs
from opencli_nb.testing.corpus import generate

OURS = (sys.executable, "-m", "opencli_nb.cli")


def measure(scale: int) -> Iterator[Row]:
    department = oc.Department("Ops").save()
    with ScriptedModel(respond=demo_jobs.respond) as model:
        environ.update(model.env)
        yield from running(department)
        yield from keeping(department, duties=20 * scale, runs_each=500)
        yield from briefing(sessions=200 * scale, megabytes=100 * scale)


def running(department: oc.Department) -> Iterator[Row]:
    folder = department.folder
    duty = oc.Duty("prompt", "Look around.", department=department, schedule="daily").save()
    yield Row(
        "A prompt duty's run, with its sandbox, snapshot and record",
        seconds(lambda: succeed(duty)),
        peer="`claude -p`",
        theirs=seconds(command(find_claude(None).path, "-p", "Look around.", folder=folder)),
    )
    yield Row("`opencli-nb duties run NAME`", seconds(command(*OURS, "duties", "run", "prompt"), 3))
    yield Row("Opening a run as a chat", seconds(duty.history()[0].chat, 1))

    path = folder / "job.ipynb"
    cells = [v4.new_code_cell(f"{n} * 2") for n in range(20)]
    nbformat.write(v4.new_notebook(cells=cells), path)
    duty = oc.Duty("notebook", notebook=path, department=department, schedule="daily").save()
    yield Row(
        "A notebook duty's run, 20 cells",
        seconds(lambda: succeed(duty), 3),
        peer="`jupyter execute`",
        theirs=seconds(command("jupyter", "execute", path, folder=folder), 3),
    )


def keeping(department: oc.Department, duties: int, runs_each: int) -> Iterator[Row]:
    now = time.time()
    for number in range(duties):
        duty = oc.Duty(f"d{number}", "Go.", department=department, schedule="yearly").save()
        facts = {"duty": duty.name, "department": "Ops", "result": "All is well. " * 30}
        for age in range(runs_each, 0, -1):
            start = now - age * 3600
            times = {"started": start, "finished": start + 60}
            store.log_run(store.RunRecord(1, id=f"{number}-{age}", status="done", **facts, **times))
    size, runs = f"{duties:,} duties", f"{duties * runs_each:,} runs"
    yield Row("`Department.save()`", seconds(department.save))
    yield Row("`Duty.save()`", seconds(duty.save))
    yield Row("`pause()` and `resume()`", seconds(lambda: (duty.pause(), duty.resume())))
    yield Row(f"A scheduler's look with nothing due, {size}", seconds(lambda: list(run_due())))
    yield Row(f"`duties run` with nothing due, {size}", seconds(command(*OURS, "duties", "run")))
    yield Row(f"`oc.duties()`, {size}", seconds(oc.duties))
    yield Row(f"`duties list`, {size}", seconds(command(*OURS, "duties", "list"), 3))
    yield Row(f"`oc.duty_runs()`, {runs}", seconds(oc.duty_runs))
    yield Row(f"`oc.duty_run(id)`, {runs}", seconds(lambda: oc.duty_run("0-1")))
    yield Row(f"`duties runs`, {runs}", seconds(command(*OURS, "duties", "runs"), 3))


def briefing(sessions: int, megabytes: int) -> Iterator[Row]:
    generate(places.claude_home(), sessions, megabytes)
    size = f"{sessions:,} conversations, {megabytes:,} MB"
    yield Row(f"`oc.brief()`, no cache, {size}", seconds(oc.brief, 1))
    yield Row(f"`oc.brief()`, {size}", seconds(oc.brief))
    yield Row(f"`opencli-nb brief`, {size}", seconds(command(*OURS, "brief"), 3))
    yield Row("`oc.brief(summary=True)`", seconds(lambda: oc.brief(summary=True), 3))
    yield Row("`oc.tidy()`", seconds(oc.tidy, 3))
    tidying = oc.tidy()
    job = f"Applying and undoing {len(tidying.proposals)} proposals"
    yield Row(job, seconds(lambda: (tidying.apply(), tidying.undo())))


def succeed(duty: oc.Duty) -> None:
    if (run := duty.run()).status != "done":
        raise RuntimeError(run.error)


def command(*words: str | Path, folder: Path | None = None) -> Callable[[], object]:
    return lambda: subprocess.run(
        words, cwd=folder, check=True, stdin=subprocess.DEVNULL, capture_output=True
    )
