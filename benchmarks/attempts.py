"""Starting three attempts on a repository, beside `git worktree add`, and applying one."""

from __future__ import annotations

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import opencli_nb as oc
from benchmarks.report import Row, seconds
from opencli_nb.testing import Reply, ScriptedModel, tool_use

COUNT = 3
GIT = "git -c user.name=A -c user.email=a@example.com -c gc.auto=0"


def measure(scale: int) -> Iterator[Row]:
    files = 10_000 * scale
    repeats = 5 if scale == 1 else 1
    _make_repository(Path("project"), files)
    os.chdir("project")
    edit = Reply(tool_use("Bash", command="echo more >> d0/f0.py"))
    with ScriptedModel(respond=lambda r: Reply("Done.") if r.last_tool else edit) as model:
        os.environ.update(model.env)
        runs = [_run(model) for _ in range(1 + repeats)]
        first, *later = (times for _, times in runs)
        started, asked, done = map(statistics.median, zip(*later, strict=True))
        theirs = statistics.median(_worktrees(number) for number in range(repeats))
        size = f"{COUNT} attempts on {files:,} files"
        limit = 2 * scale
        peer = f"{COUNT} times `git worktree add`"
        yield Row(f"{size}: copied and sent", started, peer=peer, theirs=theirs, limit=limit)
        yield Row(f"{size}: the model has all requests", asked, limit=limit)
        yield Row(f"{size}: the same, as a process's first call", first[1], limit=limit)
        yield Row(f"{size}: each has run a command and answered", done)
        tries = runs[-1][0]
        assert list(tries.frame["files"]) == [1] * COUNT
        yield Row("Their table", seconds(lambda: tries.frame))
        yield Row("Apply one", seconds(tries[0].apply, 1))
        yield Row("Discard them", seconds(tries.discard, 1))
        checked = oc.attempts("Add a line", n=1, check="true")[0]
        yield Row("A check that does nothing, with its copy", seconds(checked.run_check, 3))
        assert checked.passed


def _make_repository(folder: Path, files: int) -> None:
    for number in range(files):
        path = folder / f"d{number // 50}/f{number % 50}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 200)
    commands = f"{GIT} init -q && {GIT} add -A && {GIT} commit -qm first && {GIT} gc -q"
    subprocess.run(commands, shell=True, cwd=folder, check=True)
    (folder / "d1/f1.py").write_text("uncommitted\n")


def _run(model: ScriptedModel) -> tuple[oc.Attempts, tuple[float, float, float]]:
    os.sync()  # so that no run pays for the writes of the one before
    model.requests.clear()
    start = time.time()
    tries = oc.attempts("Add a line", n=COUNT, wait=False)
    started = time.time() - start
    tries.wait()
    done = time.time() - start
    firsts = [r.at for r in model.requests if r.kind == "main" and not r.last_tool]
    assert len(firsts) == COUNT
    return tries, (started, max(firsts) - start, done)


def _worktrees(run: int) -> float:
    os.sync()
    commands = [f"git worktree add -q --detach ../tree-{run}-{number}" for number in range(COUNT)]
    return seconds(lambda: subprocess.run(" && ".join(commands), shell=True, check=True), 1)
