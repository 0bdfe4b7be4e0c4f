import os
import signal
import subprocess
import sys
import time

import pytest

import opencli_nb as oc
from opencli_nb.chat.protocol import SetFolder, Warm
from opencli_nb.config.settings import save_settings
from opencli_nb.testing import Reply, tool_use
from tests.processes import alive, claude_of, family_with_sleep
from tests.sessions import tell
from tests.waiting import until


def test_not_signed_in(folder):
    with pytest.raises(oc.AgentError, match=r"not signed in.*claude auth login") as error:
        oc.Chat().ask("Keep this prompt")
    assert error.value.turn.prompt == "Keep this prompt"


@pytest.mark.parametrize(("status", "cause"), [(429, "rate limit"), (529, "overloaded")])
def test_retries_show_and_the_chat_goes_on(chat, model, monkeypatch, status, cause):
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "1")
    shown = []
    chat._link.subscribe(lambda event: shown.append(chat.activity))
    model.add(refusal := Reply(status=status, times=20))
    with pytest.raises(oc.AgentError, match=f"{cause}.*after 1 retry"):
        chat.ask("Go")
    assert any("Retrying" in text and "(1 of 1)" in text for text in shown)
    refusal.times = 0
    assert chat.ask("Again").text == "OK."


def test_a_rate_limit_names_its_reset_time(chat, model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "scripted")
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
    reset = int(time.time()) + 7200
    headers = {"status": "rejected", "reset": str(reset), "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in headers.items()}
    model.add(Reply(status=429, headers=headers, times=20))
    with pytest.raises(
        oc.AgentError, match=time.strftime("resets %a at %H:%M", time.localtime(reset))
    ):
        chat.ask("Go")


def test_a_missing_folder_can_be_replaced(model, folder):
    chat = oc.Chat(folder=folder / "gone")
    assert "does not exist" in chat.notes[0]
    with pytest.raises(oc.AgentError, match="gone does not exist"):
        chat.ask("Go")
    chat.folder = folder
    assert chat.ask("Go").text == "OK." and not chat.notes
    with pytest.raises(oc.OpencliError, match="keeps its folder"):
        chat.folder = folder.parent


def test_a_tilde_without_its_slash_is_named_as_a_missing_folder(chat):
    with pytest.raises(oc.OpencliError, match="~reports does not exist"):
        tell(chat, SetFolder("~reports"))
    with pytest.raises(oc.OpencliError, match="~reports does not exist"):
        chat.folder = "~reports"


def test_a_missing_claude_is_named(chat):
    save_settings(claude="/no/such/claude")
    with pytest.raises(oc.AgentError, match="/no/such/claude"):
        chat.ask("Go")


def test_large_results_arrive_and_oversized_ones_are_explained(model, folder, monkeypatch):
    (folder / "big.txt").write_text("start\n" + "filler line\n" * 200_000)
    edit = tool_use("Edit", file_path="big.txt", old_string="start", new_string="start!")
    script = [Reply(tool_use("Read", file_path="big.txt", limit=5)), Reply(edit)]
    model.add(*script)
    chat = oc.Chat(mode="edit")
    assert chat.ask("Edit").changes.added.tolist() == [1]

    chat.close()
    monkeypatch.setattr("opencli_nb.agent.process.LARGEST_MESSAGE", 1_000_000)
    for reply in script:
        reply.times = 1
    with pytest.raises(oc.AgentError, match="too large to receive"):
        chat.ask("Edit again")
    assert chat.ask("Still there?").text == "OK."


def test_the_budget_stops_a_turn_and_counts_across_processes(model, folder):
    chat = oc.Chat(budget_usd=0.003)
    chat.ask("One")
    chat.ask("Two")
    chat.close()
    chat.ask("Three")
    model.add(Reply(tool_use("Bash", command="ls"), times=50))
    for _ in range(2):
        with pytest.raises(oc.AgentError, match="Raise `budget_usd`"):
            chat.ask("Loop")
    assert 0.003 <= sum(turn.cost_usd or 0 for turn in chat.turns) < 0.0045


def test_a_killed_claude_leaves_no_command_and_the_next_message_resumes(model, folder):
    chat = oc.Chat(mode="allow-all")
    chat.ask("Remember the albatross")
    session_id, claude = chat.session_id, claude_of(chat)
    model.add(Reply(tool_use("Bash", command="sleep 600")))
    turn = chat.send("Work")
    family = until(lambda: family_with_sleep(claude.pid))
    claude.kill()
    assert "ended unexpectedly" in turn.wait(30).error
    until(lambda: not alive(family), timeout=5)
    chat.ask("What was it?")
    assert "albatross" in str(model.requests[-1].body) and chat.session_id == session_id


def test_an_idle_process_ends_and_resumes(chat, model):
    save_settings(idle_minutes=0.002)
    chat.ask("Remember the albatross")
    until(lambda: chat.status == "resting")
    chat.ask("What was it?")
    assert "albatross" in str(model.requests[-1].body)


def test_a_warm_process_serves_the_first_message(chat):
    tell(chat, Warm())
    until(lambda: chat.confined is not None)
    warmed = claude_of(chat)
    chat.ask("Go")
    assert claude_of(chat) == warmed
    chat.close()
    assert not alive([warmed])


def test_nothing_survives_a_killed_parent(model, folder, tmp_path, monkeypatch):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    model.add(Reply(tool_use("Bash", command="setsid nohup sleep 600 >/dev/null 2>&1 & sleep 600")))
    script = "import opencli_nb as oc; oc.Chat(mode='allow-all').ask('Go')"
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        family = until(lambda: family_with_sleep(parent.pid), timeout=90)
        parent.kill()
    until(lambda: not alive(family), timeout=5)
    assert not list(scratch.glob("opencli-nb*/*"))


def test_an_interrupt_of_the_process_group_stops_only_the_turn(model, folder):
    model.add(Reply("word " * 2000, chunk_delay=1))
    script = """
import opencli_nb as oc
from opencli_nb.chat.protocol import Warm
from tests.sessions import tell
chat = oc.Chat()
def hear(event):
    if hasattr(event, "step") and event.step.text:
        print("streaming", flush=True)
chat._link.subscribe(hear)
try:
    chat.ask("Go")
except KeyboardInterrupt:
    pid = chat._link.session._queue.connection.pid
    said = chat.turns[0].status, chat.ask("Again").text
    print(*said, pid == chat._link.session._queue.connection.pid)
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as parent:
        parent.stdout.readline()
        os.killpg(parent.pid, signal.SIGINT)
        assert parent.stdout.read().splitlines()[-1] == "stopped OK. True"
