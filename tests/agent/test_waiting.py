"""What a chat says while the model is silent, overloaded or refuses its key."""

import re
import shlex
import subprocess

import pytest

import opencli_nb as oc
from opencli_nb.testing import Reply, plan_limits, tool_use
from tests.waiting import until


@pytest.fixture
def activities(chat, monkeypatch):
    """All that the status line has said. Silence is mentioned after a second."""
    monkeypatch.setattr("opencli_nb.agent.waiting.SILENT_SECONDS", 1)
    said = []
    chat._link.subscribe(lambda event: chat.activity in said or said.append(chat.activity))
    return said


@pytest.mark.parametrize("silent", [Reply(delay=600), Reply("So far", cut="silence")])
def test_silence_is_said_and_stays_as_the_cause_after_a_stop(chat, model, activities, silent):
    model.add(silent)
    turn = chat.send("Go")
    until(lambda: "has sent nothing for" in chat.activity)
    turn.stop()
    assert turn.status == "stopped" and chat.activity == ""
    assert re.fullmatch(r"The model had sent nothing for \d+ s\.", turn.error)
    assert chat.ask("Again").error == ""


def test_a_slow_tool_is_no_silence(chat, model, activities):
    chat.mode = "allow-all"
    model.add(Reply(tool_use("Bash", command="sleep 1.5")), Reply(delay=600))
    turn = chat.send("Go")
    until(lambda: "has sent nothing for" in chat.activity)
    assert [step.status for step in turn.record.steps] == ["done"]


def test_the_wait_for_a_retry_counts_down(chat, model, activities):
    model.add(Reply(status=429, headers={"retry-after": "2"}), Reply(delay=600))
    turn = chat.send("Go")
    until(lambda: "no answer" in chat.activity)
    turn.stop()
    told = [text.removeprefix("The rate limit was reached. ") for text in activities if text]
    countdown = [f"Retrying in {seconds} s (1 of 10)…" for seconds in (2, 1)]
    now = told.index("Retrying now (1 of 10)…")
    assert told[now - 2 : now] == countdown
    assert turn.error.startswith("The rate limit was reached.")


def test_a_subagents_retry_shows_until_it_goes_through(chat, model, activities):
    task = tool_use("Agent", description="Look", prompt="Look", run_in_background=False)
    model.add(Reply(task), Reply(status=529, kind="subagent"))
    assert chat.ask("Go").error == chat.activity == ""
    assert "A subagent is held up. Claude is overloaded. Retrying in 1 s (1 of 10)…" in activities


@pytest.mark.parametrize("background", [False, True])
def test_a_subagents_silence_is_said_but_not_its_slow_tool(chat, model, activities, background):
    chat.mode = "allow-all"
    model.add(
        Reply(tool_use("Agent", description="Look", prompt="Look", run_in_background=background)),
        Reply(tool_use("Bash", command="sleep 1.5"), kind="subagent"),
        Reply(delay=600, kind="subagent"),
    )
    turn = chat.send("Go")
    until(lambda: any(step.tool == "Bash" for step in turn.record.steps))
    until(lambda: chat.activity.startswith("A subagent has sent nothing for"))
    assert [step.status for step in turn.record.steps if step.tool == "Bash"] == ["done"]
    chat.stop()
    until(lambda: chat.activity == "")
    assert turn.error.startswith("A subagent had sent nothing") != background


def test_a_refused_key_gets_its_remedy_at_once_and_is_not_tried_for_minutes(
    chat, model, activities
):
    model.add(refusal := Reply(status=401, times=20))
    with pytest.raises(oc.AgentError, match="Correct or remove ANTHROPIC_API_KEY") as error:
        chat.ask("Go")
    assert re.search(r"remove ANTHROPIC_API_KEY.*\(1 of 10\)", next(filter(None, activities)))
    assert (error.value.turn.status, len(model.requests)) == ("failed", 3)
    assert error.value.turn.record.failure == "authentication_failed"
    refusal.times = 0
    assert chat.ask("Again").text == "OK."


def test_the_command_that_signs_in_runs_whatever_the_path(folder):
    error = oc.Chat().send("Go").wait().error
    command = shlex.split(re.search("`(.+ auth login)`", error)[1])
    usage = subprocess.check_output([*command, "--help"], env={"HOME": str(folder)}, text=True)
    assert "auth login" in usage


def test_a_plan_at_its_limit_is_told_from_a_rate_limit(chat, model, monkeypatch):
    for name, value in model.subscription_env.items():
        monkeypatch.setenv(name, value)
    model.add(Reply(status=429, headers=plan_limits(five_hour=1)))
    turn = chat.send("Go").wait()
    assert turn.record.failure == "usage_limit"
    assert turn.error.startswith("Your plan's usage limit was reached. It resets")
