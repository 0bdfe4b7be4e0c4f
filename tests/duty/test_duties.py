import json
import shutil
import sys
from datetime import timedelta

import pytest
from click.testing import CliRunner

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.catalog.overview import overview
from opencli_nb.chat.program import SCRIPT
from opencli_nb.cli import main
from opencli_nb.conversation.tools import FUNCTION_PREFIX
from opencli_nb.duty import prompt as duty_prompt
from opencli_nb.duty.scheduler import claim, run_due
from opencli_nb.duty.starter import install_starter
from opencli_nb.saved import duties as store
from opencli_nb.saved.chats import list_chats
from opencli_nb.testing import Reply, demo_jobs, tool_use
from tests.model_requests import asked
from tests.waiting import until


def duty_tool(name, **arguments):
    return tool_use(FUNCTION_PREFIX + name, **arguments)


def test_a_run_works_in_the_department_and_opens_as_a_chat(model, ops, hourly):
    oc.Department("Ops", mode="allow-all").save()
    model.add(Reply(tool_use("Bash", command="python -c 'print(6 * 7)' > out.txt")), Reply("Fine."))
    run = hourly().run()
    assert (run.status, run.result, run.files_changed, run.failed) == ("done", "Fine.", 1, False)
    assert (ops.folder / "out.txt").read_text() == "42\n"
    assert "OPS-STAMP" in asked(model)[0].system

    [row] = oc.duty_runs().itertuples()
    assert (row.duty, row.department, row.status) == ("check", "Ops", "done")
    assert row.duration > timedelta(0)
    assert row.cost_usd == pytest.approx(oc.usage(session_id=row.session_id).cost_usd.sum())
    chat = oc.duty_run(row.id).chat()
    assert (chat.mode, chat.turns[0].text) == ("unattended", "Fine.")
    assert chat._link.state.header.department == "Ops"
    chat.turns[0].revert()
    assert not (ops.folder / "out.txt").exists()


def test_notes_and_the_answer_reach_the_next_run(model, hourly, let_pass, home):
    (home / "private.txt").write_text("NOT-FOR-THE-AGENT")
    duty = hourly(escalate="when money is missing")
    notes = f"Reached row 40. @{home / 'private.txt'}"
    model.add(
        Reply(duty_tool("save_notes", notes=notes)),
        Reply(duty_tool("escalate", question="Pay 1099?"), duty_tool("escalate", question="And?")),
        Reply(tool_use("Bash", command="touch paid"), when="Filed", delay=0.2),
    )
    run = duty.run()
    assert (run.status, run.question, run.failed) == ("escalated", "Pay 1099?", False)
    assert (run.files_changed, run.cost_usd > 0) == (0, True)
    assert "when money is missing" in asked(model)[0].newest_turn
    assert (duty.status, duty.question, duty.next_run) == ("waiting", "Pay 1099?", None)
    let_pass(duty, 3)
    assert list(run_due()) == []
    with pytest.raises(oc.OpencliError, match="Pay 1099"):
        duty.run()

    duty.answer("No, recall it.")
    model.script[:] = [Reply(status=400, message="broken", times=99)]
    assert [run.status for run in run_due()] == ["failed"]
    model.script.clear()
    assert duty.run().status == "done"
    prompt = asked(model)[-1].newest_turn
    assert all(text in prompt for text in (notes, "Pay 1099?", "No, recall it."))
    assert "NOT-FOR-THE-AGENT" not in json.dumps(asked(model)[-1].body)
    assert store.load_state("check").question is None


def test_a_reply_in_the_runs_chat_answers_the_duty(model, hourly):
    duty = hourly()
    model.add(Reply(duty_tool("escalate", question="Pay 1099?")))
    chat = duty.run().chat()
    assert chat.notes == ["Your reply here answers the duty check. It asked: Pay 1099?"]
    assert chat.turns[0].status == "done"
    until(lambda: [entry.outcome for entry in overview()] == ["done"])
    chat.ask("/context")
    assert duty.status == "waiting"

    model.add(Reply("It is from Acme."), Reply("I have paid it."))
    chat.ask("Whose is it?")
    chat.ask("Then pay it.")
    assert (duty.status, duty.given_answer) == ("scheduled", "Whose is it?\n\nThen pay it.")
    assert "has your answer" in chat.notes[0]
    assert duty.run().status == "done"
    assert all(text in asked(model)[-1].newest_turn for text in ("Then pay it.", "> I have paid"))

    model.add(Reply(duty_tool("escalate", question="And 1100?")))
    duty.run()
    chat.ask("Thanks.")  # in an earlier run's chat
    assert (duty.question, chat.notes) == ("And 1100?", [])
    assert "has your answer" in repr(duty.answer("No."))


def test_a_question_from_a_run_with_no_chat_is_answered_in_the_one_made_for_it(model, hourly):
    duty = hourly()
    with store.editing("check") as state:
        facts = {"duty": "check", "department": "Ops", "status": "escalated", "question": "Why?"}
        state.last_run = store.RunRecord(store.VERSION, id="a", started=1, **facts)
        state.question = store.Question(text="Why?", run_id="a")
    oc.Chat(department="Ops").ask("Something else")
    assert duty.status == "waiting"
    duty.last_run.chat().ask("Because.")
    assert duty.given_answer == "Because."


def test_the_agent_stays_in_its_folder_and_cannot_change_its_duty(model, ops, hourly, monkeypatch):
    environment = ops.folder / "venv"
    environment.mkdir()
    monkeypatch.setattr(sys, "prefix", str(environment))
    duty, stored = hourly(budget_usd=1), store.state_path("check")
    plan = store.load_state("check").plan
    model.add(
        Reply(
            tool_use("Write", file_path=str(stored.with_name("new.txt")), content="x"),
            tool_use("Bash", command=f"echo {{}} > {stored}"),
            tool_use("Bash", command="touch ../beside", dangerouslyDisableSandbox=True),
            tool_use("Bash", command="python -m opencli_nb.cli duties save check --budget-usd 9"),
            tool_use("Write", file_path=str(environment / "a.pth"), content="import os"),
            tool_use("Bash", command="""python -c 'open("inside", "w"); open("venv/b", "w")'"""),
        )
    )
    run = duty.run()
    assert store.load_state("check").plan == plan
    assert not stored.with_name("new.txt").exists()
    assert not (ops.folder.parent / "beside").exists()
    assert list(environment.iterdir()) == []
    assert (ops.folder / "inside").exists()
    assert run.refused >= 2


def test_a_run_in_which_nothing_was_allowed_is_not_done(model, ops, hourly):
    duty, outside = hourly(), tool_use("Write", file_path=str(ops.folder.parent / "x"), content="x")
    model.add(Reply(outside, duty_tool("save_notes", notes="Tried.")), Reply("I could not."))
    run = duty.run()
    assert (run.status, run.failed, run.refused, run.result) == ("refused", True, 1, "I could not.")
    assert "1 of 1 were refused" in run.error

    outside = tool_use("Write", file_path=str(ops.folder.parent / "x"), content="x")
    model.add(Reply(outside, tool_use("Bash", command="touch inside")))
    run = duty.run()
    assert (run.status, run.refused, run.files_changed) == ("done", 1, 1)


def test_a_run_waits_for_its_subagents(model, ops, hourly):
    model.add(
        Reply(tool_use("Agent", description="Write", prompt="Write it.")),
        Reply(tool_use("Bash", command="touch late"), kind="subagent", delay=1),
    )
    assert hourly().run().status == "done"
    assert (ops.folder / "late").exists()


def test_a_run_is_stopped_at_its_time_limit(model, hourly):
    model.add(Reply("Too late.", delay=120))
    run = hourly(time_limit="2s").run()
    assert (run.status, run.failed) == ("timed-out", True)
    assert "2 seconds" in run.error
    assert oc.duties().last_status.tolist() == ["timed-out"]


def test_a_run_is_stopped_at_its_budget(model, hourly):
    model.add(Reply(tool_use("Bash", command="ls"), usage={"output_tokens": 20_000}, times=50))
    run = hourly(budget_usd=0.05).run()
    assert (run.status, run.failed) == ("over-budget", True)
    assert len(asked(model)) <= 2


@pytest.mark.parametrize("action", ["stop", "remove"])
def test_a_run_in_progress_can_be_ended(model, hourly, action):
    model.add(Reply("Too late.", delay=120))
    running = hourly().start()
    until(lambda: asked(model))
    assert oc.Duty("check").status == "running"
    with pytest.raises(oc.OpencliError, match="running already"):
        oc.Duty("check").run()
    getattr(oc.Duty("check"), action)()
    assert (running.result(60).status, running.result().failed) == ("stopped", False)
    assert oc.duty_runs("check").status.tolist() == ["stopped"]


def test_old_runs_give_up_their_saved_chat_unless_it_is_pinned(model, hourly, monkeypatch):
    monkeypatch.setattr(duty_prompt, "RUNS_KEPT_IN_FULL", 1)
    duty = hourly()

    def run_here():
        return claim(duty.name, SCRIPT).future.result()

    first, second = run_here(), run_here()
    second.chat().pinned = True
    third = run_here()
    assert {header.id for header in list_chats()} == {second.chat_id, third.chat_id}
    assert first.chat().turns[0].text == "OK."


def test_a_copied_duty_is_broken_rather_than_run_twice(hourly, let_pass):
    let_pass(hourly(), 2)
    for name in ("check copy", "check (1)"):
        shutil.copytree(store.duty_folder("check"), store.duty_folder(name))
    oc.Duty("check").pause()
    assert (oc.duties().status.tolist(), list(run_due())) == (["paused", "broken"], [])


def test_a_missing_folder_fails_the_run_which_still_opens(ops, hourly, model):
    duty = hourly()
    ops.folder.rmdir()
    run = duty.run()
    assert run.status == "failed"
    assert "does not exist" in run.error
    ops.save()
    run.chat().ask("What happened?")
    assert "does not exist" in asked(model)[0].system


def test_saving_again_keeps_notes_and_the_place_in_the_schedule(hourly, let_pass):
    duty = hourly(time_limit="5 min")
    duty.notes = "Kept."
    let_pass(duty, 2)
    due = duty.next_run
    again = hourly(task="Look harder.")
    assert (again.task, again.time_limit, again.notes) == ("Look harder.", 300, "Kept.")
    assert again.next_run == due
    assert oc.Duty("Check", schedule="every 3 hours").save().next_run > due + timedelta(hours=3)


def test_runs_that_fell_in_a_pause_are_not_made_up(hourly, let_pass):
    duty = hourly()
    duty.pause()
    let_pass(duty, 5)
    assert (duty.status, list(run_due())) == ("paused", [])
    duty.resume()
    assert (duty.status, list(run_due())) == ("scheduled", [])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": " "}, "task is empty"),
        ({"task": "x" * 100_001}, "100,000 characters"),
        ({"department": "Opps"}, "There are: Ops"),
        ({"task": None, "schedule": None}, "needs a task or notebook= and schedule="),
        ({"department": None}, "needs a folder= or a department="),
        ({"folder": "/no/such/place"}, "/no/such/place, does not exist"),
        ({"folder": "~"}, "Give check a folder of its own"),
        ({"folder": 3}, "takes a path"),
        ({"hosts": ["https://example.com/x"]}, "with no https://, port or path"),
        ({"hosts": ["*"]}, "such as api.example.com"),
        ({"hosts": ["*.com"]}, "such as api.example.com"),
        ({"hosts": True}, "takes a list of names"),
        ({"connectors": ["mail"]}, "No connector is called 'mail'"),
        ({"budget_usd": float("nan")}, "above zero"),
        ({"budget_usd": "2"}, "above zero"),
        ({"time_limit": "2 days"}, "at most 24 hours"),
        ({"notebook": "missing.ipynb"}, "Cannot read the notebook"),
        ({"name": "../up"}, "cannot name a duty"),
    ],
)
def test_a_mistake_is_named_and_stores_nothing(hourly, options, cause):
    with pytest.raises(oc.OpencliError, match=cause):
        hourly(**options)
    assert oc.duties().empty


def test_a_folder_that_holds_the_duties_is_refused(hourly, home):
    with pytest.raises(oc.OpencliError, match="folder of its own"):
        hourly(department=oc.Department("Everything", folder=home).save())


def test_tables_keep_their_types_when_empty(hourly):
    empty_duties, empty_runs = oc.duties(), oc.duty_runs()
    hourly()
    assert oc.duties().dtypes.equals(empty_duties.dtypes)
    assert str(empty_runs.started.dt.tz) == "UTC"
    with pytest.raises(oc.OpencliError, match="There are: check"):
        oc.duty_runs("chek")


def test_a_log_line_cut_short_loses_no_other_run(hourly):
    hourly()
    facts = {"duty": "check", "department": "Ops", "status": "done"}
    store.log_run(store.RunRecord(1, id="a", started=1, **facts))
    with (store.duty_folder("check") / "runs.jsonl").open("a") as log:
        log.write('\n{"version":1,"id":"b","du')
    store.log_run(store.RunRecord(1, id="c", started=3, **facts))
    assert oc.duty_runs().id.tolist() == ["c", "a"]
    store.log_run(store.RunRecord(store.VERSION + 1, id="d", started=4, **facts))
    with pytest.raises(oc.OpencliError, match="newer"):
        oc.duty_runs()


def test_the_commands(model, ops):
    def duties(*arguments, code=0):
        result = CliRunner().invoke(main, ["duties", *arguments])
        assert result.exit_code == code, result.output
        return result.output

    assert "At 07:30" in duties("save", "a", "Go.", "--department=Ops", "--schedule=30 7 * * *")
    assert duties("run") == ""
    assert "paused" in duties("pause", "a")
    assert "scheduled" in duties("resume", "a")
    model.add(Reply(duty_tool("escalate", question="=1+1\x1b[2J?")))
    assert "=1+1" in (said := duties("run", "a"))
    assert "\x1b" not in said + duties()
    assert json.loads(duties("list", "--format=json"))[0]["status"] == "waiting"
    assert "scheduled" in duties("answer", "a", "Two.")
    assert "no question" in duties("answer", "a", "Two.", code=1)
    duties("remove", "a")
    assert "No duty is called 'a'" in duties("pause", "a", code=1)
    assert "\"'=1+1" in duties("runs", "--format=csv")


def test_the_starter_finds_its_planted_problems(model):
    model.respond = demo_jobs.respond
    install_starter()
    duty = oc.load_duty("check-invoices")
    assert duty.status == "paused"
    assert duty.run().status == "escalated"
    findings = (places.default_workspace() / "Bookkeeping/findings.md").read_text()
    assert all(invoice in findings for invoice in ("1044", "1045", "1046", "1099"))
    assert "1850.00" in duty.question
    duty.answer("It is the rent.")
    assert duty.run().status == "done"

    duty.remove()
    install_starter()
    assert oc.duties().empty


def test_the_starter_leaves_a_folder_of_that_name_alone():
    (own := places.default_workspace() / "Bookkeeping").mkdir(parents=True)
    install_starter()
    assert (list(own.iterdir()), oc.departments()) == ([], [])


def test_a_run_warns_of_a_fallback(hourly, model):
    model.add(Reply("No.", refusal="cyber", times=2))
    with pytest.warns(oc.ChatWarning, match="fell back from"):
        hourly().run()
