"""Turns in a folder that is large enough to be watched, with the real `claude`."""

import sys
import threading
import time
from contextlib import nullcontext

import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.file_changes import tracking
from opencli_nb.file_changes.attribution import CLOCK_SLACK
from opencli_nb.file_changes.listings import WORTH_WATCHING, Listing
from opencli_nb.file_changes.snapshots import snapshots_of
from tests.agents import Tools, files_in, write
from tests.file_changes.test_cut_off import WAITS, bash, cut_off
from tests.waiting import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of changes")


@pytest.fixture(autouse=True)
def large(folder):
    write(folder, {f"part-{n % 10}/{n}.csv": "row\n" for n in range(WORTH_WATCHING)})
    for _ in range(2):
        snapshots_of(folder).refresh()
    assert snapshots_of(folder).is_watched


def listed(turn):
    return turn.changes[["path", "action", "uncertain"]].values.tolist()


def test_only_the_agents_changes_are_listed_and_reverted(model, folder):
    chat = oc.Chat(mode="allow-all")
    for number in (1, 2):
        write(folder, {"part-1/1.csv": f"mine {number}\n", "notes.md": f"{number}\n"})
        before = files_in(folder)
        model.add(bash("echo x >> part-1/1.csv; mkdir -p a/b; echo y > a/b/c"), bash("rm */2.csv"))
        turn = chat.ask("Go")
        assert listed(turn) == [
            ["a/b/c", "added", False],
            ["part-1/1.csv", "changed", False],
            ["part-2/2.csv", "deleted", False],
        ]
        turn.revert()
        assert files_in(folder) == before


def test_an_edit_between_two_commands_is_the_users_however_soon_they_follow(folder):
    tools = Tools(folder)
    tools.shell("echo x >> part-1/1.csv")
    write(folder, {"part-2/2.csv": "mine\n"})
    turn = tools.turn("echo x >> part-3/3.csv")
    assert [change.path for change in turn.changes] == ["part-1/1.csv", "part-3/3.csv"]


def test_a_write_through_a_new_link_to_a_file_that_is_named(model):
    model.add(bash("ln part-3/3.csv ../link; echo x >> ../link"))
    assert listed(oc.Chat(mode="allow-all").ask("Go")) == [["part-3/3.csv", "changed", False]]


def test_a_write_that_the_system_does_not_tell_of_is_added_afterwards(model, folder):
    write(folder.parent, {"script": "ln part-3/3.csv ../link; echo x >> ../link; rm ../link"})
    before = files_in(folder)
    model.add(bash("sh ../script"))
    chat = oc.Chat("work", mode="allow-all")
    turn = chat.ask("Go")
    write(folder, {"part-4/4.csv": "mine\n"})
    until(lambda: len(turn.changes))
    chat.close()
    assert not [*places.ledgers_home().glob("*.json")]
    (saved,) = oc.Chat("work").turns
    assert listed(saved) == [["part-3/3.csv", "changed", False]]
    assert oc.changes().path.tolist() == ["part-3/3.csv"]
    saved.revert()
    assert {path for path, _ in files_in(folder).items() - before.items()} == {"part-4/4.csv"}


@pytest.mark.parametrize("how", ["kill", "exit"])
def test_a_turn_that_was_cut_off(model, folder, how):
    before = files_in(folder)
    model.add(bash(f"echo x >> part-1/1.csv; {WAITS}"))
    cut_off(folder, "oc.Chat('work', mode='allow-all').send('Go')", how)
    (ledger,) = places.ledgers_home().glob("*.json")
    assert ledger.stat().st_size < 10_000
    (turn,) = oc.Chat("work").turns
    assert listed(turn) == [["part-1/1.csv", "changed", True]]
    turn.revert("part-1/1.csv")
    assert files_in(folder) == before
    assert not [*places.ledgers_home().glob("*-*")]


def test_the_users_write_that_the_system_did_not_tell_of_outlasts_a_revert(folder):
    tools = Tools(folder)
    tools.turn("touch first")
    (folder.parent / "link").hardlink_to(folder / "part-3/3.csv")
    write(folder.parent, {"link": "my row\n"})
    tools.tracker.begin("second")
    tools.tracker.revert(tools.turn("find . -name '3.c*' | xargs sed -i s/row/line/"))
    assert (folder / "part-3/3.csv").read_text() == "my row\n"


@pytest.mark.parametrize("finder", ["the next command", "another chat"])
def test_an_untold_write_is_listed_whichever_look_finds_it(folder, finder):
    write(folder.parent, {"script": "ln part-3/3.csv ../link; echo x >> ../link"})
    tools = Tools(folder)
    tools.shell("sh ../script")
    if finder == "another chat":
        snapshots_of(folder).refresh()
    else:
        tools.shell("cp part-3/3.csv ../copy")
    turn = tools.finish()
    tools.tracker.audit(turn, "session", 1)
    assert [change.path for change in turn.changes] == ["part-3/3.csv"]


@pytest.mark.parametrize("is_swept", ["before the command", "during it"])
def test_in_a_very_large_folder_a_sweep_finds_the_users_untold_write(folder, monkeypatch, is_swept):
    monkeypatch.setattr(tracking, "_MOST_WAITED_FOR", 0)
    may_sweep = threading.Event()
    suspects = Listing.suspects
    monkeypatch.setattr(Listing, "suspects", lambda self: may_sweep.wait(30) and suspects(self))
    tools = Tools(folder)
    link = folder.parent / "link"
    link.hardlink_to(folder / "part-3/3.csv")
    link.write_text("mine\n")
    written = link.stat().st_ctime
    link.unlink()
    until(lambda: time.time() > written + 5 * CLOCK_SLACK)
    tools.tracker.begin("turn")
    with tools.running(command="make") if is_swept == "during it" else nullcontext():
        may_sweep.set()
        tools.tracker._sweep.join()
    turn = tools.turn("for each in *3; do echo x >> $each/3.csv; done")
    assert [change.diff for change in turn.changes] == ["@@ -1 +1,2 @@\n mine\n+x"]


def test_an_edit_just_after_a_command_is_not_taken_for_an_untold_write(folder):
    tools = Tools(folder)
    for number in range(10):
        tools.shell("sh -c :")
        write(folder, {"part-2/2.csv": f"mine {number}\n"})
    turn = tools.finish()
    assert not tools.tracker.audit(turn, "session", 1)
    assert not turn.changes
