"""Making a zip with inputs, and replaying it into an empty folder."""

from __future__ import annotations

import io
import itertools
import os
import random
import subprocess
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import opencli_nb as oc
from benchmarks.replay import fill, respond, run_all
from benchmarks.report import Row, seconds
from opencli_nb.testing import ScriptedModel

TURNS = 5
OPEN = [sys.executable, "-m", "opencli_nb.cli", "open", "--no-lab"]


def measure(scale: int) -> Iterator[Row]:
    with ScriptedModel(respond=respond) as model:
        os.environ.update(model.env)
        for count in (20 * scale, 2_000 * scale):
            folder = Path(f"files-{count}").resolve()
            fill(folder, count)
            yield from _hand_over(folder, f"{count:,} small files")
        folder = Path("table").resolve()
        _write_table(folder / "orders.csv", megabytes=20 * scale)
        yield from _hand_over(folder, f"a table of {20 * scale} MB")


def _hand_over(folder: Path, inputs: str) -> list[Row]:
    run_all(folder, TURNS, "never")
    path = folder.with_suffix(".zip")
    places = (f"{folder}-{number}" for number in itertools.count())
    jobs = {
        "`oc.export(inputs=True)`": lambda: oc.export(folder / "runs/a", path, inputs=True),
        "`Run.replay`": lambda: oc.Run(path).replay(next(places)),
        "`opencli-nb open`": lambda: subprocess.check_output([*OPEN, str(path)]),
    }
    with redirect_stdout(io.StringIO()):
        return [Row(f"{name}, {inputs}", seconds(job, 3)) for name, job in jobs.items()]


def _write_table(path: Path, megabytes: int) -> None:
    numbers = random.Random(0)
    path.parent.mkdir()
    with path.open("w") as file:
        while file.tell() < megabytes * 10**6:
            orders = (numbers.randrange(10**8) for _ in range(1000))
            file.writelines(f"{n},2026-03-{n % 28 + 1:02},north,{n % 9999 / 100}\n" for n in orders)
