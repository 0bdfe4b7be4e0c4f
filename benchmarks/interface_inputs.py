"""Inputs of other shapes than the other benchmarks have: flat, wide, small and not ASCII."""

from __future__ import annotations

import time
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import nbformat
from nbformat import v4

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.saved import duties
from tests.notebooks import make_notebook
from tests.transcript_lines import Transcript

WORDS = "Größe der Stichprobe 売上の集計 выручка по регионам 📈"
SUBAGENTS = 12  # in every twentieth conversation


def conversations(folder: Path, count: int) -> None:
    """All of one project and of the last six days, each with an edit and a commit."""
    now = datetime.now(UTC)
    for number in range(count):
        start = now - timedelta(hours=1, days=6 * number / count)
        session = Transcript(places.claude_home(), str(uuid.uuid4()), str(folder), start=start)
        session.prompt(f"Frage {number}: {WORDS * 4}")
        session.use("Bash", output=f"Zeile{number}x {WORDS * 40}", command="cat 売上.csv")
        session.edit(f"集計_{number}.py")
        session.commit(f"{WORDS} {number}")
        for agent in range(0 if number % 20 else SUBAGENTS):
            session.subagent(f"a{number}x{agent}").turn(WORDS, WORDS)
        session.answer(f"{WORDS} " * 10)


def wide_answer(number: int) -> str:
    """A table of 20 columns, a formula and a long line of code."""
    rows = [[f"列{column}" for column in range(20)], ["---"] * 20]
    rows += [[f"{number * row + column:,}" for column in range(20)] for row in range(8)]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    code = f"werte = {list(range(number, number + 150))}"
    return f"{WORDS} $x_{{{number}}}^2$\n\n{table}\n\n```python\n{code}\n```\n\nEnde{number}x"


def small_cells(count: int) -> nbformat.NotebookNode:
    notebook = make_notebook()
    for number in range(count):
        if number % 5 == 4:
            cell = v4.new_markdown_cell(f"{WORDS} {number}", id=f"c{number}")
        else:
            cell = v4.new_code_cell(f"größe_{number} = {number}", id=f"c{number}")
        notebook.cells.append(cell)
    return notebook


def flat_files(folder: Path, count: int) -> None:
    folder.mkdir(exist_ok=True)
    for number in range(count):
        text = f"alt;{number};{WORDS * 8}\n" * 5
        (folder / f"Messung {number} 測定.csv").write_text(text, "utf-8")


def duties_with_runs(count: int) -> None:
    """Many duties with few runs each."""
    department = oc.Department("Büro").save()
    for number in range(count):
        duty = oc.Duty(f"d{number}", WORDS, department=department, schedule="yearly").save()
        facts = {"duty": duty.name, "department": department.name, "result": WORDS * 20}
        for age in range(10, 0, -1):
            start = time.time() - age * 3600
            times = {"started": start, "finished": start + 60}
            run = duties.RunRecord(1, id=f"{number}-{age}", status="done", **facts, **times)
            duties.log_run(run)
