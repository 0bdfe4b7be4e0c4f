"""Plan mode. That it only reads is in the table of tests/agent/test_modes.py."""

from pathlib import Path

import nbformat
import pytest

import opencli_nb as oc
from opencli_nb.testing import Reply, tool_use
from opencli_nb.transcripts.locate import find_transcript
from opencli_nb.transcripts.reader import read_conversation
from tests.model_requests import asked
from tests.notebooks import edit, make_notebook, read, replace, tool_steps
from tests.plans import PLAN, planner
from tests.waiting import until


@pytest.fixture(autouse=True)
def plans(model):
    model.respond = planner


def test_a_plan_is_commented_on_and_then_approved_into_a_mode(model, folder, person):
    chat = oc.Chat(mode="plan")
    turn = chat.send("Convert")
    (first,) = until(lambda: chat.requests)
    assert (first.kind, first.call.plan, first.modes[0]) == ("plan", PLAN, "ask")
    chat.answer(first.id, oc.Deny("Shorter"))
    (second,) = until(lambda: [request for request in chat.requests if request.id != first.id])
    assert (second.call.plan, chat.mode) == ("Just convert", "plan")
    chat.answer(second.id, oc.Allow(mode="edit"))
    assert turn.wait().check().plan == "Just convert"
    assert chat.mode == "edit" and list(turn.changes.path) == ["done.txt"] and not turn.denied
    chat.close()
    assert [Path(path).name for path in oc.changes().path] == ["done.txt"]
    (read_back,) = read_conversation(find_transcript(chat.session_id)).turns
    assert [change.path for change in read_back.changes] == ["done.txt"]


def test_a_script_gets_the_plan_and_can_approve_it_later(model, folder):
    chat = oc.Chat(mode="edit")
    turn = chat.ask("/plan Convert")
    assert (turn.prompt, turn.plan, chat.mode) == ("Convert", PLAN, "plan")
    chat.close()
    chat.allow(turn.denied[0]).wait().check()
    assert chat.mode == "edit" and (folder / "done.txt").exists()
    assert turn.plan == PLAN

    assert turn.retry().plan == PLAN
    assert chat.mode == "plan" and not (folder / "done.txt").exists()


def test_a_bare_command_only_sets_the_mode_and_leaving_it_tells_the_agent(chat, model):
    chat.ask("/plan")
    assert chat.mode == "plan" and not model.requests
    chat.ask("Convert")
    chat.mode = "read"
    model.respond = None
    chat.ask("Never mind")
    assert "Exited Plan Mode" in asked(model)[-1].newest_turn


def test_a_command_reads_in_the_sandbox_unless_a_rule_asks_about_it(model, folder, claude_settings):
    claude_settings(permissions={"ask": ["Bash(perl *)"]})
    for command in ("python -c 'print(6 * 7)'", "perl -e 1"):
        model.add(Reply(tool_use("Bash", command=command)))
    python, perl, _ = oc.Chat(mode="plan").ask("Look").record.steps
    assert (python.output, perl.status) == ("42", "denied")


@pytest.mark.parametrize(("rules", "outcome"), [([], "done"), (["mcp__python"], "denied")])
def test_it_reads_cells_and_calls_functions_as_in_read_mode(
    model, folder, claude_settings, rules, outcome
):
    def count_rows() -> int:
        """How many there are."""
        return 3

    claude_settings(permissions={"ask": rules})
    nbformat.write(make_notebook("x = 1"), folder / "a.ipynb")
    model.add(read(), Reply(tool_use("mcp__python__count_rows")), edit(replace("a", "x = 2")))
    chat = oc.Chat(mode="plan", notebook=folder / "a.ipynb", tools=[count_rows])
    steps = tool_steps(chat.send("Look").wait())
    assert [step.status for step in steps] == ["done", outcome, "denied"]


def test_a_turn_says_that_haiku_does_not_do_the_planning(model, folder):
    turn = oc.Chat(mode="plan", model="haiku").ask("Convert")
    (notice,) = (step.text for step in turn.record.steps if step.kind == "notice")
    assert "sonnet" in asked(model)[0].model and "plans with claude-sonnet" in notice
