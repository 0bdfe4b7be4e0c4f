"""`history.ipynb` runs on a history of any size."""

import time
from datetime import UTC, datetime, timedelta

import nbformat
import pytest
from nbclient import NotebookClient

from opencli_nb import places
from opencli_nb.agent import plan_readings
from opencli_nb.conversation.model import BACKGROUND_ENTRYPOINT
from tests.notebooks import printed
from tests.transcript_lines import Transcript, call


def run(*more):
    notebook = nbformat.read(places.shipped("notebooks") / "history.ipynb", 4)
    notebook.cells += [nbformat.v4.new_code_cell(source) for source in more]
    cells = [cell for cell in NotebookClient(notebook).execute().cells if cell.cell_type == "code"]
    assert not [out for cell in cells for out in cell.outputs if out.get("name") == "stderr"]
    return cells


@pytest.mark.parametrize(("demo", "first_words"), [("", "0 conversations"), ("1", "Generated")])
def test_it_runs_with_no_history_and_in_the_demo(folder, monkeypatch, demo, first_words):
    monkeypatch.setenv("OPENCLI_NB_DEMO", demo)
    assert printed(run()[0]).startswith(first_words)


def test_a_failed_commands_output_is_shown_without_its_secrets(config, folder):
    key = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    log = Transcript(config, start=datetime.now(UTC) - timedelta(hours=1)).turn()
    log.answer(call("Bash", "push", command="git push"))
    log.result("push", f"Rejected {key}", is_error=True)
    [shown] = [str(cell.outputs) for cell in run() if "latest failure" in cell.source]
    assert "Rejected [masked:github-token]" in shown and key not in shown


def test_background_runs_are_in_the_money_and_in_no_count(config, folder):
    for name in ("mine", "row"):
        log = Transcript(config, name, start=datetime.now(UTC) - timedelta(hours=1)).turn()
        log.prompt("Commit")
        log.commit("Fix")
    log.path.write_text(log.path.read_text().replace('"cli"', f'"{BACKGROUND_ENTRYPOINT}"'))
    reading = plan_readings.Reading(1, seen_at=time.time(), home=str(config), account="")
    reading.windows = {"five_hour": plan_readings.Window(0.4)}
    plan_readings.keep(reading)
    cells = run(
        "print(*{*sessions.session_id, *asked.session_id, *made.session_id, *calls.session_id})",
        "print(*bad.prompt, usage.session_id.nunique(), *top.lines[1].get_ydata())",
    )
    assert printed(cells[0]).startswith("1 conversations and 1 background runs")
    assert [printed(cell) for cell in cells[-2:]] == ["mine\n", "Commit 2 40.0\n"]
