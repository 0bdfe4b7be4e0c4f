"""Turns in a folder that is large enough to be watched, with the real `claude`."""

import subprocess
import sys

import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.file_changes.listings import WORTH_WATCHING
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


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "sys.exit()"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_an_untold_write_is_listed_once_if_python_ends_at_the_audit(model, folder, ending, when):
    write(folder.parent, {"script": "ln part-3/3.csv ../link; echo x >> ../link; rm ../link"})
    before = files_in(folder)
    model.add(bash("sh ../script"))
    script = f"""
import os, sys, threading
import opencli_nb as oc
from opencli_nb.file_changes.tracking import Tracker

reached = threading.Event()
audit = Tracker.audit

def skipped(*arguments):
    reached.set()

def cut_short(self, *arguments):
    if {when!r} == "before":
        self.write_down = skipped
        return self.write_down()
    has_found = audit(self, *arguments)
    self.write_down = skipped  # which follows once the turn is saved
    return has_found

Tracker.audit = cut_short
oc.Chat("work", mode="allow-all").ask("Go")
assert reached.wait(30)
{ending}
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode in (0, -9)
    write(folder, {"part-4/4.csv": "mine\n"})
    (turn,) = oc.Chat("work").turns
    assert turn.changes.path.tolist() == oc.changes().path.tolist() == ["part-3/3.csv"]
    turn.revert("part-3/3.csv")
    assert {path for path, _ in files_in(folder).items() - before.items()} == {"part-4/4.csv"}


def test_an_edit_just_after_a_command_is_not_taken_for_an_untold_write(folder):
    tools = Tools(folder)
    for number in range(10):
        tools.shell("sh -c :")
        write(folder, {"part-2/2.csv": f"mine {number}\n"})
    turn = tools.finish()
    assert not tools.tracker.audit(turn, "session", 1)
    assert not turn.changes
