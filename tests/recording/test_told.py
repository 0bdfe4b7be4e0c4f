"""The author hears of a turn that will not replay, and a script of all that a widget would say."""

import subprocess
import sys
import warnings

import pytest

import opencli_nb as oc
from opencli_nb.conversation.model import Step
from opencli_nb.conversation.tools import KERNEL_RUN
from opencli_nb.recording import format
from opencli_nb.testing import Reply, tool_use
from tests.agents import Recorded, Tools, notices, write
from tests.waiting import until

KEY = "sk-ant-api03-" + "Ab3" * 30
KERNEL_CODE = Step(id="k", kind="tool", tool=KERNEL_RUN, input={"code": f"key = '{KEY}'"})


@pytest.mark.parametrize(
    ("command", "fields", "told"),
    [
        (f"echo {KEY} > out.txt", {}, "in out.txt was masked"),
        (f"echo x > {KEY}.txt", {}, "in a file's name was masked"),
        (f"echo {KEY} | gzip > out.gz", {}, "out.gz was left out of the recording"),
        ("seq 1000 > big.txt", {}, "big.txt was too large"),
        ("", {"value": [KEY]}, "in its value was masked"),
        ("", {"steps": [KERNEL_CODE]}, "in the kernel was masked"),
        ("echo x > out.txt", {"options": {"mode": "read"}}, "read mode writes nothing"),
        ("echo x > out.txt; mkdir a; echo x > a/b", {}, None),
    ],
    ids=["file", "name", "archive", "size", "value", "code", "mode", "nothing"],
)
def test_the_author_is_told_exactly_when_a_clone_would_fail(
    folder, clone, monkeypatch, command, fields, told
):
    monkeypatch.setattr(format, "LARGEST_FILE", 1000)
    said = notices(Recorded(folder).ask("Go", command, **fields))
    reader = Recorded(clone({}), "only")
    again = {"options": fields.get("options"), "code": (lambda _: True, print)}
    if told is None:
        assert "will" not in said
        assert reader.ask("Go", **again).replayed
    else:
        assert "This turn will not replay" in said and told in said
        with pytest.raises(oc.ReplayError):
            reader.ask("Go", **again)


def test_the_author_is_told_of_changes_that_are_not_replayed(folder):
    turn = Recorded(folder).ask("Go", "mkdir .claude; echo x > .claude/notes.md")
    assert "will replay without its changes to .claude/" in notices(turn)


def test_empty_folders_are_replayed_within_the_folder(model, folder, clone):
    model.add(Reply(tool_use("Bash", command="mkdir -p out/plots linked/deep")))
    assert not notices(oc.Chat(record="runs/a", mode="allow-all").ask("Go").record)
    there = clone({})
    (there / "linked").symlink_to(there.parent)
    for _ in range(2):
        turn = oc.Chat(record="runs/a", mode="allow-all", replay="only", inputs=["!linked"]).ask(
            "Go"
        )
        assert (there / "out/plots").is_dir()
        assert not (there.parent / "deep").exists()
    turn.revert("out/plots/")
    assert not (there / "out/plots").exists()


def test_the_author_is_told_of_an_input_that_someone_else_changed_meanwhile(folder):
    write(folder, {"a.csv": "1"})

    def steps():
        write(folder, {"a.csv": "2"})
        yield Step(id="r", kind="tool", tool="Read", input={"file_path": "a.csv"})

    turn = Recorded(folder).ask("Go", steps=steps())
    assert "will not replay as the files are now: a.csv changed" in notices(turn)
    assert not Recorded(folder).ask("Go").replayed


def test_an_uncertain_change_is_recorded_with_its_doubt(folder, clone):
    with Tools(folder).running(command="another chat's long command"):
        live = Recorded(folder).ask("Go", "sh -c 'echo x > $0.txt' out")
    assert [change.uncertain for change in live.changes] == ["other-chat"]
    there = clone({})
    assert [change.uncertain for change in oc.Run("runs/a").turns[0].record.changes] == [
        "other-chat"
    ]
    Recorded(there, "only").ask("Go")
    assert (there / "out.txt").read_text() == "x\n"


def test_a_replay_notes_what_git_ignores_at_each_turn(folder, clone):
    commands = ["echo 1 > a.csv", "echo '*.csv' > .gitignore", "echo 2 > b.csv"]
    chat = Recorded(folder)
    for command in commands:
        chat.ask(command, command)
    chat = Recorded(clone({}), "only")
    said = [chat.ask(command).changes[0].sharing for command in commands]
    assert said == ["open", "open", "private"]


def test_a_replayed_answer_is_the_live_one_or_an_error(model, folder, home):
    model.add(Reply(f"It is in {home}/data/a.csv."), Reply(f"It is {KEY}."))
    with oc.Chat(record="runs/a") as chat:
        where = chat.ask("Where?").text
        with pytest.warns(oc.ChatWarning, match="no `text` when it is replayed"):
            chat.ask("Which key?")
    assert str(home) not in (folder / "runs/a/turns/001.json").read_text()
    assert oc.Run("runs/a").turns[0].text == "It is in ~/data/a.csv."

    chat = oc.Chat(record="runs/a", replay="only")
    assert chat.ask("Where?").text == where
    with pytest.warns(oc.ChatWarning, match="answer was masked"):
        turn = chat.ask("Which key?")
    with pytest.raises(oc.ReplayError, match="not the real one"):
        _ = turn.text
    assert "[masked:" in turn.record.text and "[masked:" in repr(turn)
    with pytest.warns(oc.ChatWarning, match="answer was masked"):
        _ = oc.Run("runs/a").turns[1].text

    older = folder / "runs/a/turns/002.json"
    older.write_text(older.read_text().replace('"version": 3,', ""))
    chat = oc.Chat(record="runs/a", replay="only")
    chat.ask("Where?")
    with pytest.warns(oc.ChatWarning, match="answer was masked"):
        assert "[masked:" in chat.ask("Which key?").text


def test_a_script_hears_why_a_turn_runs_live_and_nothing_otherwise(model, folder):
    with warnings.catch_warnings(action="error", category=oc.ChatWarning):
        for _ in range(2):
            oc.Chat(record="runs/a").ask("One")
    with pytest.warns(oc.ChatWarning, match="Running live from turn 1 on: the prompt changed"):
        oc.Chat(record="runs/a").ask("Two")


@pytest.mark.skipif(sys.platform != "linux", reason="mounts are made with bubblewrap")
def test_a_script_that_never_waits_hears_of_a_full_disk(model, folder):
    script = """
import contextlib, pathlib, opencli_nb as oc
with contextlib.suppress(OSError):
    pathlib.Path("runs/filler").write_bytes(bytes(10_000))
oc.Chat(record="runs/a").send("Go").future.result()
"""
    (folder / "runs").mkdir()
    mount = ["--dev-bind", "/", "/", "--size", "4096", "--tmpfs", folder / "runs"]
    command = ["bwrap", *mount, sys.executable, "-c", script]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "ChatWarning: This turn was not recorded" in ended.stderr
    assert "Free some space" in ended.stderr


def test_a_zip_keeps_a_stopped_turn_and_says_what_follows(model, folder, clone):
    model.add(
        Reply("Ready."),
        Reply(tool_use("Bash", command="echo half > half.txt; sleep 60")),
        Reply("Finished."),
    )
    with oc.Chat(record="runs/a", mode="allow-all") as chat:
        chat.ask("One")
        stopped = chat.send("Two")
        until(lambda: (folder / "half.txt").exists() and (folder / "half.txt").read_text())
        with pytest.warns(oc.ChatWarning, match=r"was stopped.*changes to half\.txt are in place"):
            stopped.stop()
        chat.ask("Three")
    note = oc.export(chat, "runs/shared.zip").note
    assert "Turn 2 was stopped, so it cannot be replayed. Later turns" in note

    clone({})
    oc.export(oc.Run("runs/shared.zip"), "runs/again.zip")
    run = oc.Run("runs/again.zip")
    told = [(turn.prompt, turn.status) for turn in run.turns]
    assert told == [("One", "done"), ("Two", "stopped"), ("Three", "done")]
    assert run.changes().path.tolist() == ["half.txt"]
    chat = oc.Chat(record="runs/again.zip", mode="allow-all")
    assert chat.ask("One").replayed
    write(chat.folder, {"half.txt": "half\n"})
    assert chat.ask("Three").replayed
    chat.ask("Four")
    assert [turn.prompt for turn in oc.Run("runs/again").turns] == ["One", "Two", "Three", "Four"]


def test_a_zip_has_its_own_chats_turns_and_says_what_its_masks_break(model, folder):
    model.add(Reply(tool_use("Bash", command="echo heron > out.txt")))
    with oc.Chat(record="runs/a", mode="allow-all") as first:
        first.ask("One")
    note = oc.export(first, "runs/a.zip", patterns="heron").note
    assert "Turn 1 will not replay unless its files are in place" in note

    Recorded(folder).ask("Another")
    assert "None of its turns is recorded" in oc.export(first, "runs/a.zip").note
    assert [turn.prompt for turn in oc.Run("runs/a.zip").turns] == ["One"]
