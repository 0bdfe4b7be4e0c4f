"""The notebook tools on 500 cells and 50 MB, as a file and open in real JupyterLab."""

from __future__ import annotations

import base64
import io
import os
import random
import statistics
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbformat import v4
from PIL import Image
from playwright.sync_api import Page

import opencli_nb as oc
from benchmarks.report import Row
from opencli_nb.cells.labs import open_notebooks
from opencli_nb.testing import ScriptedModel
from tests.jupyterlab import running_lab
from tests.notebooks import edit, insert, make_notebook, read, run_cells, tool_steps
from tests.panels import open_notebook
from tests.waiting import until

REPEATS = 5
MS_TO_SETTLE = 1000  # in which what a call has set off still counts as its freeze
MS_TO_DRAW = 8000  # JupyterLab draws the cells that are out of view while it is idle
WATCHING = """() => {
  window.freezes = [];
  const note = (list) => freezes.push(...list.getEntries().map((task) => task.duration / 1000));
  new PerformanceObserver(note).observe({ type: "longtask" });
}"""
CALLS = {
    "Read": read,
    "Insert a cell": lambda: edit(insert("c250", "x = 1")),
    "Insert a cell and run it": lambda: edit(insert("c250", "print(1)"), run=True),
    "Run a cell": lambda: run_cells(["c4"]),
}


def large_notebook(cells: int) -> nbformat.NotebookNode:
    picture = io.BytesIO()
    Image.frombytes("RGB", (200, 160), random.Random(0).randbytes(96_000)).save(picture, "png")
    shown = {"image/png": base64.b64encode(picture.getvalue()).decode()}
    notebook = make_notebook()
    for number in range(cells):
        cell = v4.new_code_cell(f"value_{number} = {number}\n" * 10, id=f"c{number}")
        cell.outputs = [v4.new_output("stream", text=f"{'0123456789' * 8}\n" * 50)]
        if number % 4:
            cell.outputs.append(v4.new_output("display_data", shown))
        notebook.cells.append(cell)
    return notebook


def measure(scale: int) -> Iterator[Row]:
    folder = Path("project").resolve()
    folder.mkdir()
    path = folder / "large.ipynb"
    nbformat.write(large_notebook(500 * scale), path)
    with ScriptedModel() as model:
        os.environ.update(model.env)
        yield from timed_calls(model, path, None)
        with running_lab(Path("lab").resolve(), root=folder, inherit=True) as lab:
            open_notebook(lab, None, path.name)
            until(lambda: path in open_notebooks())
            lab.page.wait_for_timeout(MS_TO_DRAW)
            lab.page.evaluate(WATCHING)
            yield from timed_calls(model, path, lab.page)
            lab.page.evaluate("notebookPanel.context.save()")
            yield Row("Longest freeze of JupyterLab's own save", longest_freeze(lab.page))


def timed_calls(model: ScriptedModel, path: Path, page: Page | None) -> Iterator[Row]:
    with oc.Chat(folder=path.parent, notebook=path, mode="allow-all") as chat:
        for job, call in CALLS.items():
            times = []
            for _ in range(REPEATS):
                model.add(call())
                (step,) = tool_steps(chat.ask(job))
                assert step.status == "done", step.output
                times.append(step.duration)
            yield Row(f"{job}, {'in a page' if page else 'in the file'}", statistics.median(times))
            if page:
                yield Row(f"{job}: the page's longest freeze", longest_freeze(page))


def longest_freeze(page: Page) -> float:
    """Since the last call. The browser reports none under 50 ms."""
    page.wait_for_timeout(MS_TO_SETTLE)
    return float(page.evaluate("Math.max(0, ...freezes.splice(0))"))
