"""A turn whose process dies keeps its changes, and a deleted chat its copies no longer."""

import subprocess
import sys

import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.chat.protocol import CatchUp
from opencli_nb.file_changes.store import store_path
from opencli_nb.service.control import service_process
from opencli_nb.testing import Reply, tool_use
from tests.agents import files_in, write
from tests.sessions import tell
from tests.waiting import until

WAITS = "touch ../waiting; sleep 60"


def bash(command, **more):
    return Reply(tool_use("Bash", command=command, **more))


def is_in_a_transcript(text):
    """Claude Code writes it a moment later."""
    transcripts = places.claude_home().glob("projects/**/*.jsonl")
    return any(text.encode() in path.read_bytes() for path in transcripts)


def cut_off(folder, code, how="kill"):
    script = f"import opencli_nb as oc\n{code}\ninput()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as python:
        until((folder.parent / "waiting").exists)
        until(lambda: is_in_a_transcript(WAITS))
        if how == "kill":
            python.kill()
        else:
            python.communicate(b"\n")


@pytest.mark.parametrize("how", ["kill", "exit"])
def test_a_turn_that_was_cut_off_is_stopped_and_reverts(model, folder, how):
    write(folder, {"orders.csv": "1\n", "log.txt": "a\n"})
    before = files_in(folder)
    model.add(
        bash("rm orders.csv"),
        Reply(tool_use("Write", file_path=str(folder / "new.py"), content="x\n")),
        bash(f"echo b >> log.txt; {WAITS}"),
    )
    cut_off(folder, "oc.Chat('work', mode='allow-all').send('Go')", how)
    for _ in range(2):
        assert sorted(oc.changes().path) == ["log.txt", "new.py", "orders.csv"]
        (turn,) = oc.Chat("work").turns
        assert (turn.status, len(turn.tool_calls)) == ("stopped", 3)
        listed = turn.changes[["path", "uncertain"]].values.tolist()
        assert listed == [["log.txt", True], ["new.py", False], ["orders.csv", False]]
    assert turn.revert().restored == ["new.py", "orders.csv"]
    turn.revert("log.txt")
    assert files_in(folder) == before
    assert oc.Chat("work").ask("Go on").status == "done"
    assert [turn.status for turn in oc.Chat("work").turns] == ["stopped", "done"]
    assert not [*places.ledgers_home().glob("*.json")]


def test_a_chat_that_was_open_elsewhere_meanwhile_gets_the_changes(model, folder):
    write(folder, {"orders.csv": "1\n"})
    watcher = oc.Chat("work", mode="allow-all")
    watcher.ask("Hello")
    watcher.close()
    model.add(bash("rm orders.csv"), bash(WAITS))
    cut_off(folder, "oc.Chat('work').send('Go')")
    tell(watcher, CatchUp())
    assert watcher.turns[1].revert().restored == ["orders.csv"]


def test_a_duty_that_was_cut_off_counts_its_files_and_reverts(model, folder):
    write(folder, {"orders.csv": "1\n"})
    model.add(bash("rm orders.csv"), bash("touch waiting; sleep 60"))
    oc.Department("shop", folder=folder).save()
    duty = oc.Duty("tidy", "Tidy up", department="shop", schedule="daily at 9:00").save()
    running = duty.start()
    until((folder / "waiting").exists)
    service_process().kill()
    run = running.result()
    assert (run.status, run.files_changed) == ("crashed", 2)
    assert run.chat().turns[0].revert().restored == ["orders.csv"]


def test_what_a_background_command_wrote_before_the_chat_closed_is_listed(model, folder):
    late = f"until [ -e ../go ]; do sleep 0.05; done; echo 1 > late.txt; {WAITS}"
    model.add(bash(late, run_in_background=True))
    chat = oc.Chat(mode="allow-all")
    turn = chat.ask("Go")
    (folder.parent / "go").touch()
    until((folder.parent / "waiting").exists)
    chat.close()
    assert [(c.path, c.uncertain) for c in turn.record.changes] == [("late.txt", "background")]


def test_a_refusal_names_a_later_turn_only_if_there_is_one(model, folder):
    model.add(bash("echo 1 > a; echo 1 > b"), Reply("Done."), bash("echo 2 > a"))
    chat = oc.Chat(mode="allow-all")
    first, second = chat.ask("One"), chat.ask("Two")
    with pytest.raises(oc.RevertError, match=r"this turn: a\. Revert turn 2 first"):
        first.revert()
    second.revert()
    write(folder, {"a": "mine\n"})
    with pytest.raises(oc.RevertError, match=r"this turn: a\. To revert what can be.*: b\."):
        first.revert()


def test_deleting_a_chat_deletes_the_copies_that_only_it_needed(model, folder, home):
    def kept():
        return b"".join(files_in(places.state_home()).values())

    write(folder, {"patients.csv": "Ada,flu\n", "notes.txt": "keep me\n"})
    model.add(bash("rm pat*"), Reply("Done."), bash("rm not*"))
    one, other = oc.Chat(mode="allow-all"), oc.Chat(mode="allow-all")
    one.ask("Go")
    turn = other.ask("Go")
    assert b"Ada,flu" in kept()
    one.delete()
    assert b"Ada,flu" not in kept()
    assert turn.revert().restored == ["notes.txt"]
    other.delete()
    assert not store_path(folder).exists() and b"keep me" not in kept()
    assert sorted(oc.changes().path) == ["notes.txt", "patients.csv"]
