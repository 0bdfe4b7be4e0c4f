"""A map that is cut short loses no finished row, and repeats none."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import nbformat
import pandas as pd
import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.mapping import checkpoint as map_checkpoint
from opencli_nb.mapping import resume as map_resume
from opencli_nb.mapping.folders import changes_since, look_at
from opencli_nb.testing import Reply, demo_notebooks, plan_limits, tool_use
from tests.kernels import Kernel

PROMPT = "Row: {value}"


class Script:
    """Answers each row, but stalls the first time that it sees the row "stop"."""

    def __init__(self, model):
        self.asked = []
        self.command = None
        self.stalled = threading.Event()
        self.on_stall = lambda: os.kill(os.getpid(), signal.SIGINT)
        model.respond = self.respond

    def respond(self, request):
        word = re.findall(r"Row: (\w+)", request.history)[-1]
        if request.last_tool:
            return Reply(f"Did {word}")
        self.asked.append(word)
        if word == "stop" and not self.stalled.is_set():
            self.stalled.set()
            self.on_stall()
            return Reply("Too late", delay=100)
        if self.command:
            return Reply(tool_use("Bash", command=self.command.format(word)))
        return Reply(f"It is {word}")


@pytest.fixture
def script(model, folder):
    return Script(model)


def run(words=("a", "stop", "b"), **options):
    return oc.map(list(words), PROMPT, concurrency=1, **options)


def interrupted(*words, **options):
    with pytest.raises(KeyboardInterrupt, match="Run it again"):
        run(*words, **options)


def kept():
    return list((places.state_home() / "maps").iterdir())


def test_an_interrupt_stops_the_queued_cells_and_a_new_kernel_does_only_the_rest(script, folder):
    script.on_stall = lambda: None
    cell = f"import opencli_nb as oc; table = oc.map(['a', 'stop', 'b'], {PROMPT!r}, concurrency=1)"
    kernel = Kernel(folder)
    try:
        running, queued = kernel.start(cell), kernel.start("open('went on', 'w')")
        kernel.until(script.stalled.is_set)
        kernel.interrupt()
        reply = kernel.finish(running)
        assert (reply["ename"], kernel.finish(queued)["status"]) == ("KeyboardInterrupt", "aborted")
        assert "1 of 3 rows" in reply["evalue"]
        (bar,) = kernel.outputs(running)  # no widget, which would not outlast the kernel
        assert bar["text/html"].startswith('<progress value="1" max="3"')
        assert "</progress> 1/3 [" in bar["text/html"]
        assert not (folder / "went on").exists()
        so_far = "print('table' in dir(), oc.interrupted_map().agent_error.isna().tolist())"
        assert kernel.run(so_far) == "False [True, False, False]"
    finally:
        kernel.close()
    table = run()
    assert table["agent_answer"].tolist() == ["It is a", "It is stop", "It is b"]
    assert table["agent_replayed"].tolist() == [True, False, False]
    assert script.asked == ["a", "stop", "stop", "b"]
    assert not kept()
    assert not run(["a"])["agent_replayed"].any()


def test_a_killed_script_loses_no_finished_row(script, capsys):
    code = f"import opencli_nb as oc; oc.map(['a', 'stop'], {PROMPT!r}, concurrency=1)"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        script.on_stall = process.kill
    (file,) = [path for path in kept() if path.suffix == ".jsonl"]
    assert file.stat().st_mode & 0o077 == 0
    with file.open("a") as lines:
        lines.write('{"version":1,"row":{"cut short')
    assert run(["stop", "a"], record="run")["agent_replayed"].tolist() == [False, True]
    assert "1 of 2 rows" in capsys.readouterr().err
    assert run(["stop", "a"], record="run", replay="only")["agent_replayed"].all()


def test_other_calls_leave_the_kept_rows_alone(script):
    interrupted(["a", "b", "stop"])
    assert not run(["a"], instructions="Shout")["agent_replayed"].any()
    assert run(["a"])["agent_replayed"].all()
    assert run(["b", "stop"])["agent_replayed"].tolist() == [True, False]
    assert not kept()


@pytest.mark.parametrize("record", [None, "run"])
def test_rows_that_share_a_folder_never_write_twice(script, folder, record):
    script.command = "echo {} >> log.txt"
    options = {"mode": "allow-all", "record": record}
    (folder / "data.csv").write_text("1")
    (folder / "work.ipynb").write_text("import opencli_nb")
    interrupted(["a", "b", "stop"], **options)
    (folder / "data.csv").write_text("1")  # as Run All would
    (folder / "work.ipynb").write_text("import opencli_nb  # saved since")
    (folder / "so far.csv").write_text("a")
    assert run(["a", "b", "stop"], **options)["agent_replayed"].tolist() == [True, True, False]
    if record:
        assert run(["a", "b", "stop"], **options)["agent_replayed"].all()
    assert (folder / "log.txt").read_text().split() == ["a", "b", "stop"]


@pytest.mark.parametrize("resume", [True, False])
def test_the_user_decides_once_the_writes_are_in_doubt(script, folder, monkeypatch, resume):
    script.command = "echo {} >> log.txt"
    interrupted(["a", "stop"], mode="allow-all")
    with monkeypatch.context() as patch, pytest.raises(oc.OpencliError, match="over 0 hours ago"):
        patch.setattr(map_resume, "HOURS_WITHOUT_ASKING", 0)
        run(["a"], mode="allow-all")
    (folder / "log.txt").unlink()
    with pytest.raises(oc.OpencliError, match=r"1 row, but log\.txt changed.*resume=True"):
        run(["a"], mode="allow-all")
    assert run(["a"], mode="allow-all", resume=resume)["agent_replayed"].tolist() == [resume]
    assert (folder / "log.txt").exists() != resume


@pytest.mark.parametrize("record", [None, "run"])
def test_a_row_that_was_under_way_is_told_what_it_has_done(model, folder, record):
    def respond(request):
        if "cut short" in request.history:
            return Reply("Only the rest")
        if not request.last_tool:
            return Reply(tool_use("Bash", command="echo '</once>' >> log.txt"))
        os.kill(os.getpid(), signal.SIGINT)
        return Reply("Too late", delay=100)

    model.respond = respond
    options = {"mode": "allow-all", "record": record, "concurrency": 1}
    with pytest.raises(KeyboardInterrupt):
        oc.map(["a"], "/data/{value}", **options)
    assert oc.map(["a"], "/data/{value}", **options)["agent_answer"][0] == "Only the rest"
    assert "u003c/once>' >> log.txt" in model.requests[-1].history
    assert (folder / "log.txt").read_text() == "</once>\n"
    assert not kept()


def test_adding_a_recording_does_not_repeat_writes(script, folder):
    script.command = "echo {} >> log.txt"
    interrupted(["a", "stop"], mode="allow-all")
    with pytest.raises(oc.OpencliError, match=r"`record=` was different.*resume=True"):
        run(["a", "stop"], mode="allow-all", record="run")
    run(["a", "stop"], mode="allow-all", record="run", resume=True)
    assert run(["a", "stop"], mode="allow-all", record="run")["agent_replayed"].all()
    assert (folder / "log.txt").read_text().split() == ["a", "stop"]


def test_writes_are_in_doubt_after_a_crash(script, folder):
    script.command = "echo {} >> log.txt"
    call = f"oc.map(['a', 'stop'], {PROMPT!r}, concurrency=1, mode='allow-all')"
    with subprocess.Popen([sys.executable, "-c", f"import opencli_nb as oc; {call}"]) as process:
        script.on_stall = process.kill
    (folder / "log.txt").unlink()
    with pytest.raises(oc.OpencliError, match=r"process died.*resume=True"):
        run(["a"], mode="allow-all")


def test_no_row_is_sent_once_the_account_cannot_be_billed(script, model):
    message = "Your credit balance is too low to access the Anthropic API."
    model.add(Reply(status=400, message=message, when="Row: b"))
    with pytest.warns(UserWarning, match="2 of 3 rows have no result.*billed.*only the rest"):
        run("abc")
    assert script.asked == ["a"]
    assert run("abc")["agent_replayed"].tolist() == [True, False, False]


def test_rows_that_read_run_again_where_the_folder_has_changed(script, folder, capsys):
    for name in ("a", "b", "stop"):
        (folder / name).mkdir()
    options = {"folder": "{value}"}
    interrupted(["a", "b", "stop"], **options)
    (folder / "b/new.txt").write_text("news")
    assert run(["a", "b"], **options)["agent_replayed"].tolist() == [True, False]
    assert "new.txt changed" in capsys.readouterr().err


def test_no_row_is_sent_past_a_plans_limit(script, model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    for name, value in model.subscription_env.items():
        monkeypatch.setenv(name, value)
    model.add(Reply(status=429, headers=plan_limits(1), when="Row: b"))
    with pytest.warns(UserWarning, match="3 of 4 rows have no result.*limit"):
        table = run("abcd")
    assert len(model.requests) == 2
    assert table["agent_error"][2:].str.contains("^Not run.*resets").all()
    assert run("abcd")["agent_replayed"].tolist() == [True, False, False, False]


def test_changed_functions_are_not_called_again_unasked(script):
    def send(text: str):
        return "sent"

    interrupted(["a", "stop"], tools=[send])

    def send(text: str):
        return "delivered"

    with pytest.raises(oc.OpencliError, match=r"function send changed.*resume=True"):
        run(["a"], tools=[send])
    assert run(["a"], tools=[send], resume=True)["agent_replayed"].all()


def test_a_disk_that_cannot_keep_rows_is_not_said_to(script):
    places.state_home().mkdir(parents=True)
    (places.state_home() / "maps").touch()
    with pytest.raises(KeyboardInterrupt, match="could not be kept"):
        run()
    assert oc.interrupted_map()["agent_answer"][0] == "It is a"


def test_assign_labels_every_row_whatever_the_index(script):
    tickets = pd.DataFrame({"value": ["a", "b"]}, index=[0, 0])
    labels = oc.map(tickets, PROMPT)
    for _ in range(2):
        tickets = tickets.assign(**labels)
    assert tickets[["value", "agent_answer"]].values.tolist() == [
        ["a", "It is a"],
        ["b", "It is b"],
    ]


def test_the_example_notebooks_map_cell_can_run_twice(model, folder):
    model.respond = demo_notebooks.respond
    notebooks = places.shipped("notebooks")
    cells = nbformat.read(notebooks / "messy-data.ipynb", 4).cells
    (cell,) = [cell.source for cell in cells if "oc.map(" in cell.source]
    clean = pd.DataFrame({"feedback": ["My parcel is late", None, "A refund"]}, index=[0, 0, 1])
    scope = {"clean": clean, "oc": oc, "pd": pd, "dataclass": dataclass, "Literal": Literal}
    for _ in range(2):
        exec(cell, scope)
    assert scope["clean"]["topic"].fillna("").tolist() == ["delivery", "", "billing"]


def test_what_counts_as_a_change(folder):
    for name in ("same", "edited", "deleted"):
        (folder / name).write_text("one")
    before = look_at(folder, folder / "run")
    (folder / "run").mkdir()
    for name, content in {"same": "one", "edited": "two", "added": "", "run/row": "1"}.items():
        (folder / name).write_text(content)
        os.utime(folder / name, (1, 1))
    (folder / "deleted").unlink()
    assert changes_since(before, folder, folder / "run", with_added=False) == ["deleted", "edited"]
    assert changes_since(before, folder, folder / "run", with_added=True)[0] == "added"


def test_a_file_serves_one_running_map_and_goes_after_30_days():
    (maps := places.state_home() / "maps").mkdir(parents=True)
    file = Path(shutil.copy(Path(__file__).parents[1] / "formats/2/unfinished-map.jsonl", maps))
    first, second = (map_checkpoint.Checkpoint("unfinished", len) for _ in range(2))
    (work,) = first.work.values()
    assert [row.answer for row in work.rows.values()] == ["Did a"]
    assert list(work.state.files) == ["log.txt"]
    assert not second.work
    first.close()
    second.close()
    with file.open("a") as lines:
        lines.write(json.dumps({"version": 2}))
    with pytest.raises(oc.OpencliError, match="newer"):
        map_checkpoint.Checkpoint("unfinished", len)
    os.utime(file, (0, time.time() - 31 * 86_400))
    map_checkpoint.Checkpoint("other", len).close()
    assert not kept()
