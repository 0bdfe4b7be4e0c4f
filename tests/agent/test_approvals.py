import json
import sys
import time

import pexpect
import pytest

import opencli_nb as oc
from opencli_nb.chat import registry
from opencli_nb.render.elements import DrawOptions
from opencli_nb.render.html import turn_html
from opencli_nb.testing import Reply, tool_use
from tests.waiting import until


def run(command, **more):
    return Reply(tool_use("Bash", command=command, **more))


def test_a_request_waits_with_its_diff_before_anything_is_written(chat, model, folder, person):
    (folder / "a.py").write_text("x = 1\ny = 2\n")
    model.add(
        Reply(tool_use("Read", file_path="a.py")),
        Reply(tool_use("Edit", file_path="a.py", old_string="y = 2", new_string="y = 3")),
    )
    turn = chat.send("Edit")
    (request,) = until(lambda: chat.requests)
    assert (request.kind, chat.status) == ("edit", "approval")
    assert request.diff == "@@ -1,2 +1,2 @@\n x = 1\n-y = 2\n+y = 3"
    assert "y = 2" in (folder / "a.py").read_text()
    chat.answer(request.id, oc.Allow())
    chat.answer(request.id, oc.Deny())  # a second view, too late
    assert turn.wait(30).status == "done" and "y = 3" in (folder / "a.py").read_text()


def test_a_steps_time_leaves_out_the_wait_for_its_approval_or_anothers(chat, model, person):
    model.add(Reply(tool_use("Bash", command="touch x"), tool_use("Bash", command="ls")))
    turn = chat.send("Go")
    (request,) = until(lambda: chat.requests)
    until(lambda: len(turn.record.steps) == 2)
    until(lambda: time.time() > turn.record.steps[1].timestamp + 2.1)
    chat.answer(request.id, oc.Allow())
    steps = turn.wait(30).record.steps[:2]
    assert all(step.duration + 0.1 > step.waited > 2 for step in steps)
    for step in steps:
        step.duration = step.waited + 3
    assert turn_html(turn.record, DrawOptions()).count('"oc-time">3.0 s<') == 2


def test_a_refusal_reaches_the_agent_and_can_be_allowed_later(model, folder):
    model.add(run("touch x", description="one"), Reply("Fine."), run("touch x", description="two"))
    chat = oc.Chat(approve=lambda request: oc.Deny("Not on a Friday."))
    turn = chat.ask("Go")
    assert "Not on a Friday." in model.requests[-1].newest_turn
    assert turn.tool_calls.denied.tolist() == [True] and not (folder / "x").exists()

    chat.allow(turn.denied[0]).wait(30)
    assert (folder / "x").exists() and not turn.denied
    model.add(run("touch x"))
    assert chat.ask("Once means once").denied


def test_with_nobody_to_answer_ask_raises_and_carries_the_turn(chat, model, folder):
    model.add(run("touch x"))
    with pytest.raises(oc.AgentError, match=r"nobody could answer \(Command touch x\)") as error:
        chat.ask("Go")
    assert error.value.turn.denied[0].input == {"command": "touch x"}
    assert not (folder / "x").exists()


@pytest.mark.parametrize("approve", [lambda request: 1 / 0, lambda request: "no", sys.exit])
def test_a_broken_approve_function_refuses(model, folder, approve):
    model.add(run("touch x"))
    with pytest.raises(oc.AgentError, match="`approve` function failed"):
        oc.Chat(approve=approve).ask("Go")
    assert not (folder / "x").exists()


def test_stop_takes_a_waiting_request_away(chat, model, folder, person):
    model.add(run("touch x"))
    turn = chat.send("Go")
    until(lambda: chat.requests)
    chat.stop()
    assert turn.status == "stopped" and not chat.requests and not (folder / "x").exists()
    assert turn.record.steps[0].status == "stopped"


def test_a_grant_is_narrow_lasts_and_can_be_revoked(model, folder, home):
    asked = []
    model.add(run("python -c 1"))
    oc.Chat("work", approve=lambda request: oc.Allow(remember=True)).ask("Go")
    registry.close_all()

    chat = oc.Chat("work", approve=lambda request: bool(asked.append(request.input["command"])))
    assert [str(grant) for grant in chat.grants] == ["python commands"]
    covered = ["python -c 'print(2)' 2>&1 | tail -1"]
    beyond = ["python -c 1 && rm -rf x", "python -c $(rm x)", "python -c 1 > z", "A=1 python -c 1"]
    model.add(*map(run, covered + beyond), run("python -c 3", dangerouslyDisableSandbox=True))
    chat.ask("More")
    assert asked == [*beyond, "python -c 3"]

    chat.revoke("python")
    model.add(run("python -c 4"))
    chat.ask("Again")
    assert asked[-1] == "python -c 4" and not chat.grants
    assert not [*folder.rglob("settings*.json"), *(home / ".claude").glob("settings*.json")]


def test_a_grant_for_edits_stays_in_the_folder(model, folder):
    asked = []

    def approve(request):
        asked.append((request.kind, bool(request.grants)))
        return oc.Allow(remember=True) if len(asked) == 1 else False

    names = ["a.txt", "b.txt", "../c.txt", ".git/config"]
    model.add(*(Reply(tool_use("Write", file_path=name, content="x")) for name in names))
    turn = oc.Chat(approve=approve).ask("Write")
    assert asked == [("edit", True), ("write-outside", False), ("write-outside", False)]
    assert turn.changes.path.tolist() == ["a.txt", "b.txt"]


def test_only_outside_true_leaves_the_sandbox(model, folder):
    escape = run("touch ../escaped", dangerouslyDisableSandbox=True)
    escape.times = 1
    model.add(escape)
    chat = oc.Chat(approve=lambda request: True)
    (request,) = chat.ask("Go").denied
    assert request.kind == "unsandboxed" and not (folder / "../escaped").exists()
    with pytest.raises(oc.OpencliError, match="outside=True"):
        chat.allow(request)
    escape.times = 1
    chat.allow(request, oc.Allow(outside=True)).wait(30)
    assert (folder / "../escaped").exists()


def test_questions_and_plans(model, folder, home):
    options = [{"label": name, "description": name} for name in ("Bar", "Line")]
    question = {"question": "Which?", "header": "Plot", "options": options, "multiSelect": False}
    model.add(
        Reply(tool_use("AskUserQuestion", questions=[question])),
        Reply(tool_use("EnterPlanMode")),
        Reply(tool_use("ExitPlanMode")),
        Reply(tool_use("Write", file_path="plot.py", content="")),
    )
    kinds = []

    def approve(request):
        kinds.append(request.kind)
        return oc.Allow(answers={"Which?": "Line"}) if request.kind == "question" else True

    turn = oc.Chat(mode="edit", approve=approve).ask("Plot")
    assert "Line" in turn.record.steps[0].output
    assert kinds == ["question", "plan"] and (folder / "plot.py").exists()


def test_the_running_notebook_is_never_edited(model, folder, monkeypatch):
    notebook = folder / "open.ipynb"
    notebook.write_text(content := json.dumps({"cells": []}))
    monkeypatch.setattr("opencli_nb.chat.setup.Kernel.notebook_path", lambda _: notebook)
    model.add(
        Reply(tool_use("Read", file_path="open.ipynb")),
        Reply(tool_use("Write", file_path="open.ipynb", content="{}")),
        run("echo {} > open.ipynb"),
    )
    turn = oc.Chat(mode="sandbox").ask("Add a cell")
    assert "put the code in your answer" in turn.record.steps[1].output
    assert notebook.read_text() == content and not turn.denied


def test_a_terminal_prompts_and_shows_escapes_as_text(model, folder):
    model.add(Reply(tool_use("Write", file_path="x", content="\x1b[2Jhidden")))
    script = "import opencli_nb as oc; print('->', oc.Chat().ask('Go').status)"
    with pexpect.spawn(sys.executable, ["-c", script], timeout=90, encoding="utf-8") as terminal:
        terminal.expect_exact("Allow? [y]es, [a]lways allow file edits in this folder")
        assert "+\\x1b[2Jhidden" in terminal.before
        terminal.sendline("y")
        terminal.expect_exact("-> done")
    assert (folder / "x").exists()


def test_a_terminal_stops_asking_what_was_answered_elsewhere(model, folder):
    model.add(Reply(tool_use("Write", file_path="x", content="x")))
    script = "import opencli_nb as oc; print('->', oc.Chat('job').ask('Go').status)"
    with pexpect.spawn(sys.executable, ["-c", script], timeout=30, encoding="utf-8") as terminal:
        terminal.expect_exact("Allow? ")
        chat = oc.Chat("job")
        chat.answer(chat.requests[0].id, oc.Allow())
        terminal.expect_exact("It no longer waits")
        terminal.expect_exact("-> done")
    assert (folder / "x").exists()
