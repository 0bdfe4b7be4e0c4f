"""`oc.attempts`, with the real `claude` in its sandbox."""

import json
import signal
import sys

import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.testing import Reply, tool_use
from tests.agents import write
from tests.attempts import each_runs, repository, shell, state_of
from tests.model_requests import asked
from tests.waiting import until


def outputs(attempt):
    return "\n".join(step.output for turn in attempt.chat.turns for step in turn.record.steps)


def test_several_models_are_compared_and_one_goes_on_and_is_applied(folder, model):
    repository(folder, {"a.txt": "old\n"})
    before = state_of(folder)
    commit = "git -c user.name=A -c user.email=a@b.c commit -qam work && git branch mine"
    each_runs(model, lambda request: f"echo {request.model} > a.txt && {commit}")
    tries = oc.attempts("Mend it", models=["haiku", "sonnet"], check="grep sonnet a.txt")
    frame = tries.frame
    named = "attempt model passed files added removed cost_usd duration answer".split()
    assert list(frame.columns[: len(named)]) == named
    assert list(frame["passed"]) == [False, True]
    assert frame[["files", "added", "removed"]].to_numpy().tolist() == [[1, 1, 1]] * 2
    assert list(frame["answer"]) == ["Done."] * 2 and (frame["cost_usd"] > 0).all()
    assert "Read-only" not in outputs(tries[1]) and "-old" in tries[1].changes["diff"][0]
    assert state_of(folder) == before

    model.add(Reply(tool_use("Write", file_path=str(tries[1].folder / "b.txt"), content="b\n")))
    turn = tries[1].chat.ask("And another")
    assert tries[1].passed is None and tries[1].run_check().status == "passed"
    turn.revert()
    tries[1].chat.turns[0].revert()
    assert tries[1].changes.empty
    tries[1].chat.turns[0].undo_revert()
    assert tries[1].apply().applied == ["a.txt"]
    tries.discard()
    assert "sonnet" in (folder / "a.txt").read_text()
    assert list(tries.frame["files"]) == [1, 1]

    assert "private copy" in asked(model)[-1].system
    tries[1].chat.folder = folder
    tries[1].chat.ask("Go on here")
    assert "private copy" not in asked(model)[-1].system


def test_ignored_data_is_readable_and_not_writable(folder, model, monkeypatch, tmp_path):
    ignored = {"data/x.csv": "rows\n", ".vscode/settings.json": "{}", "CLAUDE.local.md": "Be brief"}
    repository(folder, {".gitignore": "data\n.venv\n.vscode\n*.md\n.claude\n"} | ignored)
    write(folder, {".claude/settings.local.json": "{}"})
    shell(folder, f"{sys.executable} -m venv --without-pip .venv")
    monkeypatch.chdir(tmp_path)
    before = state_of(folder)
    writes = "for f in data/x.csv data/new .venv/new; do echo 2 >> $f || echo NO; done"
    prefix = "python -c 'import sys; print(sys.prefix)'"

    def respond(request):
        return steps.pop(0)() if request.kind == "main" and steps else None

    def in_copy():
        return str(oc.load_attempts(folder=folder)[0].folder / "data/x.csv")

    steps = [
        lambda: Reply(tool_use("Bash", command=f"cat data/x.csv; {prefix}; {writes}")),
        lambda: Reply(tool_use("Read", file_path=in_copy())),
        lambda: Reply(tool_use("Write", file_path=in_copy(), content="new")),
    ]
    model.respond = respond
    attempt = oc.attempts("Try", n=1, folder=folder)[0]
    command, reading, writing = (s for s in attempt.chat.turns[0].record.steps if s.kind == "tool")
    assert command.output.startswith(f"rows\n{folder}/.venv\n") and command.output.count("NO") == 3
    assert "rows" in reading.output and writing.status in ("denied", "error")
    assert "Be brief" in asked(model)[0].system
    assert state_of(folder) == before and attempt.changes.empty


def test_hidden_secrets_stay_hidden(folder, model, home, monkeypatch, claude_settings):
    claude_settings(permissions={"deny": [f"Read(/{folder}/notes/**)", "Read(*.pem)"]})
    denied = json.dumps({"permissions": {"deny": ["Read(./.env)"]}})
    repository(folder, {".gitignore": ".env", ".claude/settings.json": denied, "open": "plain"})
    names = [".env", "key.json", "notes/private", "deep/a.pem"]
    write(folder, dict.fromkeys(names, "secret-value"))
    write(home, {".ssh/id": "secret-value"})
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(folder / "key.json"))
    paths = " ".join([*names, *(f"{folder}/{name}" for name in names), "~/.ssh/id", "open"])
    command = f"python -c 'import os; os.system(\"cat {paths}; grep -rs secret ~/.opencli\")'"
    each_runs(model, command)
    attempt = oc.attempts("Try", n=1, check=command)[0]
    for output in (outputs(attempt), attempt.check.output):
        assert "plain" in output and "secret-value" not in output


def test_a_copy_is_as_trusted_as_its_folder(folder, model):
    write(folder, {".mcp.json": '{"mcpServers": {"x": {"command": "true"}}}'})
    chat = oc.attempts("Try", n=1)[0].chat
    assert chat.untrusted
    oc.Chat().trust_folder()
    assert not chat.untrusted


def test_an_interrupt_stops_them_and_another_process_finds_their_work(folder, model, program):
    each_runs(model, "echo half > made.txt; sleep 600")
    other = program()
    other.start("oc.attempts('Try', n=2, check='true')")
    until(lambda: len(list(places.copies_home().glob("*/*/made.txt"))) == 2)
    with pytest.raises(oc.ApplyError, match="still at work"):
        oc.load_attempts()[0].apply()
    with pytest.raises(oc.OpencliError, match="still at work"):
        oc.load_attempts().discard(force=True)
    other.process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt: The attempts were stopped" in other.process.stdout.readline()
    other.kill()
    tries = oc.load_attempts()
    until(lambda: list(tries.frame["status"]) == ["stopped"] * 2)
    assert tries.frame["passed"].isna().all()
    assert tries[1].apply().applied == ["made.txt"]


def test_a_killed_check_counts_as_stopped(folder, model, program):
    other = program()
    other.start("oc.attempts('Try', n=1, check='touch began; sleep 600')")
    until(lambda: list(places.copies_home().glob("*/*/began")))
    attempt = oc.load_attempts()[0]
    assert attempt.status == "checking"
    other.kill()
    until(lambda: attempt.status == "done")
    assert attempt.check.status == "stopped" and attempt.passed is None


def test_without_waiting_and_stopping_a_check(folder, model):
    tries = oc.attempts("Try", n=1, check="sleep 600", wait=False)
    until(lambda: tries[0].check)
    with pytest.raises(TimeoutError):
        tries.wait(0.05)
    tries.stop()
    assert tries.wait()[0].check.status == "stopped"


def test_one_that_fails_does_not_end_the_others(folder, model):
    model.respond = lambda r: Reply(status=403, message="No") if "haiku" in r.model else None
    frame = oc.attempts("Try", models=["haiku", "sonnet"], check="true").frame
    assert list(frame["status"]) == ["failed", "done"]
    assert frame["passed"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"n": 0}, "from 1 to 16"),
        ({"n": 1, "models": ["a", "b"]}, "Leave out `n`"),
        ({"models": [3]}, "takes names"),
        ({"check": ["pytest"]}, "shell command"),
        ({"check_timeout": 0}, "above zero"),
        ({"mode": "yolo"}, "no mode"),
        ({"folder": "missing"}, "missing"),
        ({"prompt": " "}, "must be some text"),
    ],
)
def test_bad_arguments_leave_nothing_behind(folder, arguments, words):
    with pytest.raises(oc.OpencliError, match=words):
        oc.attempts(**{"prompt": "Try"} | arguments)
    assert oc.kept_attempts().empty and not places.copies_home().exists()
    with pytest.raises(oc.OpencliError, match="No attempts are kept"):
        oc.load_attempts()


def test_instructions_above_the_repository_reach_the_agent_once(folder, model):
    write(folder, {"CLAUDE.md": "Count zebras."})
    project = repository(folder / "project", {"CLAUDE.md": "Count okapis."})
    oc.attempts("Try", n=1, folder=project)
    sent = str(asked(model)[0].body)
    assert (sent.count("Count zebras."), sent.count("Count okapis.")) == (1, 1)
