import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opencli_nb.errors import RevertError
from tests.agents import Tools, files_in, write


@pytest.fixture
def tools(folder):
    write(folder, {"a.txt": "a\n", "b.txt": "b\n", "d/c.txt": "c\n"})
    return Tools(folder)


def test_later_work_stops_the_whole_revert_and_is_named(tools, folder):
    turn = tools.turn("echo 1 >> a.txt; rm b.txt; echo new > e.txt; echo new > f.txt")
    write(folder, {"a.txt": "mine\n", "b.txt": "mine too\n", "e.txt": "also\n"})
    before = files_in(folder)
    with pytest.raises(RevertError, match=r"since this turn: a.txt, b.txt, e.txt\."):
        tools.tracker.revert(turn)
    assert files_in(folder) == before
    assert str(tools.tracker.revert(turn, [folder / "f.txt"])) == "Reverted f.txt."
    assert [change.reverted for change in turn.changes] == [False, False, False, True]


def test_undo_refuses_too(tools, folder):
    turn = tools.turn("echo 1 >> a.txt")
    tools.tracker.revert(turn)
    assert str(tools.tracker.revert(turn)) == "Nothing to revert."
    write(folder, {"a.txt": "mine\n"})
    with pytest.raises(RevertError, match=r"since the revert: a\.txt"):
        tools.tracker.undo_revert(turn)


def test_a_users_edit_between_two_of_the_agents_survives(tools, folder):
    tools.edit("a.txt", "agent\n")
    write(folder, {"a.txt": "agent\nmine\n"})
    tools.edit("a.txt", "agent\nmine\nagent\n")
    turn = tools.finish()
    assert [(change.added, change.removed) for change in turn.changes] == [(1, 1), (1, 0)]
    with pytest.raises(RevertError, match=r"a\.txt"):
        tools.tracker.revert(turn)


def test_a_file_the_turn_left_alone_is_an_error(tools):
    with pytest.raises(RevertError, match=r"did not change b\.txt\. It changed a\.txt"):
        tools.tracker.revert(tools.turn("rm a.txt"), ["b.txt"])


def test_permissions_and_links_come_back(tools, folder):
    (folder / "a.txt").chmod(0o600)
    (folder / "link").symlink_to("b.txt")
    turn = tools.turn("rm a.txt link; chmod 755 b.txt")
    assert "from 644 to 755" in turn.changes[1].note
    tools.tracker.revert(turn)
    modes = [stat.S_IMODE((folder / name).stat().st_mode) for name in ("a.txt", "b.txt")]
    assert (modes, (folder / "link").readlink()) == ([0o600, 0o644], Path("b.txt"))


def test_nothing_is_written_through_a_later_link(tools, folder):
    turn = tools.turn("rm -r d")
    (elsewhere := folder.parent / "elsewhere").mkdir()
    (folder / "d").symlink_to(elsewhere)
    with pytest.raises(RevertError, match=r"d/c\.txt"):
        tools.tracker.revert(turn)


def test_a_rename_is_not_taken_back_onto_a_new_file(tools, folder):
    turn = tools.turn("mv a.txt z.txt")
    write(folder, {"a.txt": "mine\n"})
    with pytest.raises(RevertError, match=r"turn: a\.txt"):
        tools.tracker.revert(turn)


def test_a_revert_works_in_another_process_life(tools, folder):
    turn = tools.turn("rm a.txt")
    assert Tools(folder).tracker.revert(turn).restored == ["a.txt"]


def without_clashes(files):
    return {
        name: text
        for name, text in files.items()
        if name.partition("/")[0] not in files or "/" not in name
    }


names = st.sampled_from(["a", "b", "c", "a/a", "a/b", "b/a", "c/d/e"])
trees = st.dictionaries(names, st.sampled_from([b"", b"x\n", b"y\n", b"\0z"])).map(without_clashes)


@settings(max_examples=60)
@given(st.lists(trees, min_size=2, max_size=4))
def test_turns_revert_and_come_back_in_order(states):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        write(folder, states[0])
        tools, turns = Tools(folder), []
        for state in states[1:]:
            with tools.running(command="anything"):
                shutil.rmtree(folder)
                folder.mkdir()
                write(folder, state)
            turns.append(tools.finish())
        for turn, state in zip(reversed(turns), reversed(states[:-1]), strict=True):
            assert not tools.tracker.revert(turn).left
            assert files_in(folder) == state
        for turn, state in zip(turns, states[1:], strict=True):
            assert not tools.tracker.undo_revert(turn).left
            assert files_in(folder) == state
