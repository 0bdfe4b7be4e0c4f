import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import opencli_nb as oc
from opencli_nb.testing import Reply, tool_use
from opencli_nb.transcripts import status
from opencli_nb.transcripts.status import live_sessions, status_of
from tests.histories import History, assistant, call, user
from tests.terminals import Terminal
from tests.waiting import until


def state(session_id):
    return status_of(live_sessions().get(session_id))


def register(home, pid, **fields):
    path = home / f".claude/sessions/{pid}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    entry = {"pid": pid, "sessionId": "s", "startedAt": time.time() * 1000, "status": "busy"}
    path.write_text(json.dumps(entry | fields))
    return path


def test_a_terminal_goes_through_every_state_and_rests_once_killed(model, folder):
    waiting_command = "touch started; until [ -e go ]; do sleep 0.05; done"
    model.add(Reply(tool_use("Bash", command=waiting_command)), Reply("All done."))
    with Terminal(folder, "Start the job") as terminal:
        session = terminal.session_id
        until(lambda: state(session) == "approval")
        # Claude Code writes its registry entry before its transcript.
        until(lambda: oc.sessions().status.tolist() == ["approval"])
        terminal.press_until("\r", (folder / "started").exists)
        until(lambda: state(session) == "working")
        (folder / "go").touch()
        until(lambda: state(session) == "waiting")
        assert not live_sessions()[session].guessed

        os.kill(terminal.process.pid, signal.SIGKILL)  # nobody has collected it: it is a zombie
        until(lambda: state(session) == "resting")
        assert terminal.entry.exists()


def test_without_a_registry_the_transcript_and_the_folder_tell(model, folder, monkeypatch):
    older = History(user("Before"), call("Bash", command="ls"), folder=folder, days_old=1)
    model.add(Reply(tool_use("Bash", command="touch started")), Reply("All done."))
    with Terminal(folder, "Start the job") as terminal:
        session = terminal.session_id
        until(lambda: state(session) == "approval")
        monkeypatch.setattr(status, "_registry", lambda home: [])
        until(lambda: (live := live_sessions().get(session)) and live.guessed)
        assert state(session) == "working"
        assert state(older.id) == "resting"
        assert "open in another program" in oc.Chat(resume=session).notes[0]
        monkeypatch.setattr(status, "SECONDS_UNTIL_APPROVAL_IS_LIKELY", 0)
        until(lambda: state(session) == "approval")
        terminal.press_until("\r", (folder / "started").exists)
        until(lambda: state(session) == "waiting")
    assert state(session) == "resting"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"status": "shell"}, "waiting"),
        ({"status": "waiting", "waitingFor": "input needed"}, "approval"),
        ({"status": "waiting", "waitingFor": "dialog open"}, "waiting"),
        ({"procStart": "1", "startedAt": 0}, "resting"),  # the id has gone to another process
        ({"startedAt": 1000}, "resting"),
        ({"pid": -1}, "resting"),
        ({"pid": 2**70}, "resting"),
        ({"pid": "many"}, "resting"),
    ],
)
def test_registry_entries(home, fields, expected):
    path = register(home, os.getpid())
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))
    assert state("s") == expected


def test_an_unknown_status_falls_back_on_the_transcript(home):
    history = History(user("Go"))
    register(home, os.getpid(), sessionId=history.id, status="pondering")
    assert state(history.id) == "working"
    history.add(assistant("Here."))
    assert state(history.id) == "waiting"


def test_an_entry_caught_half_written_keeps_its_status(home):
    path = register(home, os.getpid())
    assert state("s") == "working"
    path.write_text('{"pid":')
    assert state("s") == "working"
    path.unlink()
    assert state("s") == "resting"


def test_of_two_holders_the_more_urgent_counts(home):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        register(home, os.getpid(), status="idle")
        register(home, other.pid, status="waiting")
        assert state("s") == "approval"
        other.communicate(b"\n")
    assert not psutil.pid_exists(other.pid)
    assert state("s") == "waiting"


def test_open_todos_count_only_without_a_process():
    live = status.LiveSession(session_id="s", pid=1, status="working")
    assert (status_of(live, 2), status_of(None, 2)) == ("working", "todos")
