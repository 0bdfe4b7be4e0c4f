import nbformat
import psutil
import pytest
from nbformat import v4

import opencli_nb as oc
from opencli_nb.service.control import service_process
from opencli_nb.testing import Reply, tool_use
from opencli_nb.transcripts.status import live_sessions
from tests.processes import alive
from tests.waiting import until


@pytest.fixture
def notebook(ops):
    def write(*cells):
        path = ops.folder / "job.ipynb"
        nbformat.write(v4.new_notebook(cells=list(map(v4.new_code_cell, cells))), path)
        return path

    return write


def test_the_copy_runs_and_nothing_in_the_folder_takes_its_place(ops, hourly, notebook, model):
    duty = hourly(notebook=notebook("import colorsys, os", "print(os.getcwd())"))
    notebook("open('changed', 'w')")
    for module in ("colorsys", "sitecustomize", "ipykernel_launcher"):
        (ops.folder / f"{module}.py").write_text("open('planted', 'w')")
    run = duty.run()
    assert (run.status, run.result) == ("done", str(ops.folder))
    assert not (ops.folder / "changed").exists()
    assert not (ops.folder / "planted").exists()
    assert not duty.notebook.is_relative_to(ops.folder)
    assert nbformat.read(run.notebook, 4).cells[1].outputs[0].text.strip() == str(ops.folder)
    run.chat().ask("What did it print?")
    assert str(run.notebook) in model.requests[-1].system


def test_a_notebook_keeps_notes_escalates_and_fails_visibly(ops, hourly, notebook):
    cells = [
        "import opencli_nb as oc; duty = oc.this_duty()",
        "duty.save_notes(duty.notes + 'x')\nif not duty.answer: duty.escalate('Go on?')",
        "open('went-on', 'w'); raise ValueError(duty.answer)",
    ]
    duty = hourly(notebook=notebook(*cells))
    assert (duty.run().status, duty.question) == ("escalated", "Go on?")
    assert not (ops.folder / "went-on").exists()
    duty.answer("Yes.")
    run = duty.run()
    assert (run.status, run.error, duty.notes) == ("failed", "Cell 3 raised ValueError: Yes.", "xx")
    assert oc.this_duty() is None


def test_its_chats_are_unattended_in_the_department_and_share_the_budget(
    ops, hourly, notebook, model
):
    model.add(
        Reply(tool_use("Bash", command="touch inside ../beside")),
        Reply("Dear.", usage={"output_tokens": 2000}, times=20),
    )
    cells = [
        "import opencli_nb as oc, pytest",
        "with pytest.raises(oc.OpencliError, match='folder'): oc.Chat(folder='..')",
        "for _ in range(20): oc.Chat(mode='allow-all').ask('Go.')",
    ]
    run = hourly(notebook=notebook(*cells), budget_usd=0.05).run()
    assert run.status == "over-budget", run.error
    assert 0.05 <= run.cost_usd < 0.15
    assert (ops.folder / "inside").exists()
    assert not (ops.folder.parent / "beside").exists()
    assert "OPS-STAMP" in model.requests[-1].system
    assert run.chat().mode == "unattended"


def test_all_its_chats_and_turns_are_the_dutys_even_after_a_crash(hourly, notebook, model):
    def writing(name):
        return Reply(tool_use("Bash", command=f"echo 1 > {name}"))

    model.add(writing("a"), Reply("A."), writing("b"), Reply("B."), writing("c"))
    model.add(Reply("Too late.", delay=120))
    cell = "import opencli_nb as oc; oc.Chat().ask('A'); c = oc.Chat(); c.ask('B'); c.ask('C')"
    duty = hourly(notebook=notebook(cell))
    duty.start()
    until(lambda: sum(r.kind == "main" for r in model.requests) == 6, timeout=90)
    family = service_process().children(recursive=True)
    service_process().kill()
    until(lambda: not alive(family), timeout=5)
    until(lambda: not live_sessions())

    assert (duty.last_run.status, duty.last_run.files_changed) == ("crashed", 3)
    model.add(writing("mine"))
    duty.last_run.chat().ask("Carry on")
    found = {section.heading: section.items for section in oc.brief().page.sections}
    assert found["Duties that failed"][0].details == ["a +1 −0", "b +1 −0", "c +1 −0"]
    assert [item.details for item in found["Done and changed"]] == [["mine +1 −0"]]


def test_a_stopped_notebook_leaves_no_kernel(ops, hourly, notebook):
    cell = (
        "import os, time, pathlib; pathlib.Path('pid').write_text(str(os.getpid())); time.sleep(99)"
    )
    duty = hourly(notebook=notebook(cell))
    running, path = duty.start(), ops.folder / "pid"
    pid = int(until(lambda: path.exists() and path.read_text(), timeout=90))
    duty.stop()
    assert running.result(60).status == "stopped"
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b"\xff\xfe", b'{"nbformat": 4}'])
def test_what_is_no_notebook_is_refused(hourly, folder, content):
    (folder / "bad.ipynb").write_bytes(content)
    with pytest.raises(oc.OpencliError, match="is not a notebook"):
        hourly(notebook="bad.ipynb")


def test_its_limits_hold_for_a_chat_that_another_program_had(hourly, notebook, model, ops):
    mine = oc.Chat("shared", folder=ops.folder, approve=lambda request: True)
    mine.ask("Mine")
    model.add(Reply("Dear.", usage={"output_tokens": 50_000}))
    cell = "import opencli_nb as oc; c = oc.Chat('shared'); c.send('One').wait(); c.ask('Two')"
    run = hourly(notebook=notebook(cell), budget_usd=0.01).run()
    assert run.status == "over-budget" and run.chat_id == mine.id
    assert "Two" not in model.requests[-1].history
