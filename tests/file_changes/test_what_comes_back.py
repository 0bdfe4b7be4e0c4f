"""A revert restores all, or says what it cannot and changes nothing."""

import ctypes
import errno
import os
import shutil
import stat
import subprocess
import sys

import pytest

from opencli_nb.conversation.tools import ToolCall
from opencli_nb.errors import RevertError
from opencli_nb.file_changes import restoring, snapshots, store
from opencli_nb.file_changes.chat_changes import changes_by_file
from tests.agents import Tools, files_in, write

GIT = "git -c user.name=test -c user.email=test@example.org"
LARGE = "truncate -s 51M"


@pytest.fixture
def tools(folder):
    write(folder, {"a.txt": "a\n", "d/c.txt": "c\n"})
    return Tools(folder)


def shell(command):
    return subprocess.check_output(command, shell=True, text=True, stderr=subprocess.STDOUT)


def tree(folder):
    return {path: path.lstat().st_mode for path in folder.rglob("*")}


def rows(changes):
    return [(change.path, change.action) for change in changes]


def test_nothing_changes_if_a_part_cannot_come_back(tools, folder):
    shell(f"{LARGE} big.csv")
    turn = tools.turn("gzip -1 big.csv; echo 1 >> a.txt")
    after = files_in(folder)
    with pytest.raises(RevertError, match=r"Gone for good, as no copy is kept: big\.csv\.") as no:
        tools.tracker.revert(turn)
    assert files_in(folder) == after
    assert tools.tracker.revert(turn, no.value.restorable).restored == ["a.txt"]
    assert (folder / "big.csv.gz").exists()


def test_a_folder_that_was_moved_and_linked_to_comes_back(tools, folder):
    before = tree(folder)
    turn = tools.turn("mv d e; ln -s e d")
    after = tree(folder)
    with pytest.raises(RevertError, match=r"d/c\.txt"):
        tools.tracker.revert(turn, ["d/c.txt", "e/c.txt"])
    tools.tracker.revert(turn)
    assert tree(folder) == before
    tools.tracker.undo_revert(turn)
    assert tree(folder) == after


@pytest.fixture
def permissions_count():
    """Root is let into any folder, so drop that right for the length of a test."""
    if os.getuid():
        yield
        return
    libc = ctypes.CDLL(None)
    header = (ctypes.c_uint32 * 2)(0x20080522, 0)  # version 3, this thread and those it starts
    rights = (ctypes.c_uint32 * 6)()
    assert libc.capget(header, rights) == 0
    effective = rights[0]
    rights[0] &= ~0b110  # CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH
    assert libc.capset(header, rights) == 0
    yield
    rights[0] = effective
    libc.capset(header, rights)


@pytest.mark.parametrize(
    "command",
    [
        "echo 2 > d/c.txt",
        "chmod u+w d; mv d/c.txt d/e.txt; echo 1 > d/new; chmod u-w d",
        "git init -q new; echo 1 > new/x; chmod -R a-w new",
        "mkdir -m 000 closed",
    ],
)
def test_read_only_folders_do_not_stop_a_revert(permissions_count, tools, folder, command):
    shell("chmod 555 d")
    before = tree(folder), files_in(folder)
    tools.tracker.revert(tools.turn(command))
    assert (tree(folder), files_in(folder)) == before


def test_a_file_in_a_closed_folder_is_not_taken_for_removed(permissions_count, tools, folder):
    tools.shell("echo 1 > d/new")
    turn = tools.turn("chmod 000 d")
    assert "not known" in turn.changes[0].note
    with pytest.raises(RevertError, match="closed to you: d/new") as no:
        tools.tracker.revert(turn)
    tools.tracker.revert(turn, no.value.restorable)
    assert tools.tracker.revert(turn).restored == ["d/new"]
    assert not (folder / "d/new").exists()


@pytest.mark.parametrize("other_disk", [False, True])
def test_large_files_are_set_aside_so_that_an_undo_has_them(tools, folder, other_disk, monkeypatch):
    def replace(source, target, real=os.replace):
        if ("aside" in str(source)) != ("aside" in str(target)):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        real(source, target)

    if other_disk:
        monkeypatch.setattr(os, "replace", replace)
    before = files_in(folder)
    turn = tools.turn(f"echo tail > a.txt; {LARGE} a.txt; {LARGE} new.bin")
    after = files_in(folder)
    for _ in range(2):
        assert tools.tracker.revert(turn).restored == ["a.txt", "new.bin"]
        assert files_in(folder) == before
        tools.tracker.undo_revert(turn)
        assert files_in(folder) == after


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9/r\xe9sum\xe9.txt"), "a\\udce9.txt"])
def test_any_name_comes_back(tools, folder, name):
    write(folder, {name: "x\n"})
    before = files_in(folder)
    turn = tools.turn("rm -r ./*")
    tools.tracker.revert(turn, [folder / name])
    assert files_in(folder) == {name: b"x\n"}
    tools.tracker.revert(turn)
    assert files_in(folder) == before


@pytest.mark.parametrize("fault", ["writing fails", "little room"])
def test_a_file_first_seen_on_a_full_disk_is_copied_once_there_is_room(tools, folder, fault):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as disk:
        if fault == "writing fails":
            disk.setattr(store.Store, "put", full)
        else:
            disk.setattr(snapshots, "LARGEST_COPY", 2)
            disk.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(9, 9, 0))
        assert tools.turn("touch -c none").changes == []
    assert tools.turn("touch -c none").changes == []
    turn = tools.turn("rm $(echo a).txt")
    assert tools.tracker.revert(turn).restored == ["a.txt"]


def test_a_failure_half_way_takes_the_rest_back(tools, folder, monkeypatch):
    def write_file(path, *rest, real=restoring.write_file):
        if path.name == "a.txt":
            raise OSError(errno.ENOSPC, "No space left on device")
        real(path, *rest)

    turn = tools.turn("mkdir out; gzip -c a.txt > out/a.gz; rm a.txt; echo 1 >> d/c.txt")
    after = files_in(folder)
    monkeypatch.setattr(restoring, "write_file", write_file)
    with pytest.raises(RevertError, match=r"Nothing was changed\. a\.txt .* no space left"):
        tools.tracker.revert(turn)
    assert files_in(folder) == after
    assert not any(change.reverted for change in turn.changes)


def test_folders_and_their_permissions_come_back_and_new_ones_go(tools, folder):
    shell("mkdir -m 700 empty private; mkdir -p kept/deep; echo s > private/key")
    before = tree(folder)
    tools.edit("made/by/tool.py", "x\n")
    turn = tools.turn(
        "rmdir empty; rm -r private; chmod 500 d; mkdir -p out/plots idle kept/deep/__pycache__;"
        "echo 1 > out/plots/a.png; chmod 555 out/plots; mkdir made/by/__pycache__; mv a.txt out"
    )
    assert rows(turn.changes) == [
        ("d/", "changed"),
        ("empty/", "deleted"),
        ("idle/", "added"),
        ("made/by/tool.py", "added"),
        ("out/a.txt", "renamed"),
        ("out/plots/a.png", "added"),
        ("private/key", "deleted"),
    ]
    shell("rmdir kept/deep/__pycache__")
    after = {path: mode for path, mode in tree(folder).items() if path.name != "__pycache__"}
    tools.tracker.revert(turn)
    assert tree(folder) == before
    tools.tracker.undo_revert(turn)
    assert tree(folder) == after


def test_a_new_folder_that_holds_later_work_stays(tools, folder):
    turn = tools.turn("mkdir out idle; echo 1 > out/a")
    write(folder, {"out/mine": "x", "idle/mine": "x"})
    report = tools.tracker.revert(turn)
    assert (report.restored, sorted(report.left)) == (["out/a"], ["idle/", "out/"])


@pytest.mark.parametrize(("checkpoint", "stays"), [("1\n", False), ("only here\n", True)])
def test_opening_a_new_file_in_jupyter_does_not_keep_its_folder(tools, folder, checkpoint, stays):
    turn = tools.turn("mkdir out; echo 1 > out/a.py")
    write(folder, {"out/.ipynb_checkpoints/a-checkpoint.py": checkpoint})
    assert ("out/" in tools.tracker.revert(turn).left) == (folder / "out").exists() == stays


def test_what_has_no_copy_moves_back(tools, folder):
    write(folder, {"web/node_modules/x/y.js": "x", "web/.cache/a": "x", "web/app.js": "y"})
    before = tree(folder)
    turn = tools.turn("mv web site")
    assert {change.action for change in turn.changes} == {"renamed"}
    write(folder, {"site/.cache/a": "used since"})
    tools.tracker.revert(turn)
    assert tree(folder) == before
    tools.tracker.undo_revert(turn)
    assert (folder / "site/node_modules/x/y.js").exists() and not (folder / "web").exists()


def test_a_folders_name_stands_for_its_files(tools, folder):
    turn = tools.turn("echo 1 >> a.txt; echo 1 >> d/c.txt; echo 1 > d/e.txt")
    assert tools.tracker.revert(turn, ["d"]).restored == ["d/c.txt", "d/e.txt"]
    assert tools.tracker.undo_revert(turn, ["d/e.txt"]).restored == ["d/e.txt"]
    assert [change.reverted for change in turn.changes] == [False, True, False]


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        ("rm -r .cache", ".cache/"),
        ("rm .cache/models/a/weights", ".cache/models/a/weights"),
        ("rm -r runs", "runs/first/"),
        ("rm runs/first/turns/001.json", "runs/first/turns/001.json"),
        ("rm -r env", "env/"),
        ("rm -r web", "web/node_modules/"),
        ("rm -r .hg", ".hg/"),
    ],
)
def test_what_snapshots_leave_out_is_said_to_be_gone(tools, folder, command, lost):
    names = [".cache/models/a/weights", "runs/first/opencli-run.json", "runs/first/turns/001.json"]
    names += ["env/pyvenv.cfg", "env/lib/x.py", "web/node_modules/x/y.js", ".hg/store/x"]
    write(folder, dict.fromkeys(names, "x"))
    assert tools.tracker.unrestorable(ToolCall("Bash", {"command": command})) == [lost]
    turn = tools.turn(command)
    assert rows(turn.changes) == [(lost, "deleted")]
    with pytest.raises(RevertError, match=f"Gone for good, as no copy is kept: {lost}"):
        tools.tracker.revert(turn)


def test_a_cache_that_the_turn_made_is_no_loss(tools):
    tools.shell("mkdir -p .cache/x; touch .cache/x/y")
    assert tools.turn("rm -r .cache").changes == []


def test_files_beside_an_environment_come_back(tools, folder):
    write(folder, {"p/pyvenv.cfg": "x", "p/lib/x.py": "x", "p/work.py": "1", "p/data/a.csv": "2"})
    before = files_in(folder)
    turn = tools.turn("rm -r p/data; echo 2 > p/work.py; touch p/lib/new.py")
    assert rows(turn.changes) == [("p/data/a.csv", "deleted"), ("p/work.py", "changed")]
    tools.tracker.revert(turn)
    assert files_in(folder) == before | {"p/lib/new.py": b""}


def test_a_card_names_only_what_has_no_copy(tools, folder):
    shell(f"mkdir raw; {LARGE} raw/big.csv 'my big.csv'")

    def warned(command):
        return tools.tracker.unrestorable(ToolCall("Bash", {"command": command}))

    assert warned("rm a.txt; pytest .") == warned("head raw/big.csv") == []
    for command in ("rm -r raw", "gzip raw/*.csv", "cd raw && rm big.csv", f"rm {folder}/raw/b*"):
        assert warned(command) == ["raw/big.csv"]
    assert warned("rm my\\ big.csv") == warned("""python -c "f('my big.csv')" """) == ["my big.csv"]
    assert tools.tracker.unrestorable(ToolCall("Write", {"file_path": "raw/big.csv"})) == [
        "raw/big.csv"
    ]


@pytest.mark.parametrize(
    ("command", "listed"),
    [
        ("rm -rf .git", [(".git/", "deleted")]),
        ("rm -rf .git/objects", [(".git/", "changed")]),
        (
            f"rm -rf .git; git init -q; {GIT} commit -q --allow-empty -m anew",
            [(".git/", "changed")],
        ),
        ("rm -rf d", [("d/.git/", "deleted"), ("d/c.txt", "deleted")]),
    ],
)
def test_git_history_comes_back(tools, folder, command, listed):
    shell(f"cd d; git init -q; git add .; {GIT} commit -qm inner")
    shell(f"git init -q; git add a.txt; {GIT} commit -qm one; git gc -q")
    shell(f"echo 2 >> a.txt; {GIT} commit -qam two; echo 3 >> a.txt; {GIT} stash -q")
    tools.shell(f"{GIT} commit -q --allow-empty -m 'in the same turn'")
    history = "git fsck && git log --all && git status -s && git -C d log"
    before = shell(history)
    turn = tools.turn(command)
    assert rows(turn.changes) == listed
    for _ in range(2):
        tools.tracker.revert(turn)
        assert shell(history) == before
        tools.tracker.undo_revert(turn)
        assert "two" not in shell("git log 2>&1; true") or not (folder / "d").exists()


def test_ordinary_git_work_is_no_change_and_objects_take_no_room(tools, folder):
    shell(f"git init -q; git add .; {GIT} commit -qm one")
    work = f"git switch -qc b; {GIT} commit -q --allow-empty -m two; git gc -q --prune=now"
    assert tools.turn(work).changes == []
    (pack,) = folder.glob(".git/objects/pack/*.pack")
    assert pack.stat().st_nlink == 2
    assert len([*store.store_path(folder).glob("aside/*")]) == 1


def test_a_new_repository_goes_unless_it_has_later_commits(tools, folder):
    tools.shell("git init -q new; echo 1 > new/x")
    turn = tools.turn(f"cd new; git add .; {GIT} commit -qm one")
    assert rows(turn.changes) == [("new/.git/", "added"), ("new/x", "added")]
    tools.tracker.revert(turn)
    assert not (folder / "new").exists()
    tools.tracker.undo_revert(turn)
    shell(f"cd new; {GIT} commit -q --allow-empty -m mine")
    with pytest.raises(RevertError, match=r"Changed since this turn: new/\.git/"):
        tools.tracker.revert(turn)


def test_a_later_chmod_of_a_folder_stays(tools, folder):
    turn = tools.turn("chmod 700 d")
    (folder / "d").chmod(0o750)
    tools.tracker.revert(turn)
    assert stat.S_IMODE((folder / "d").stat().st_mode) == 0o750


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (["echo 1 > n", "rm n"], []),
        (["echo 1 > n", "mv n m"], [("m", "added", None, 1, 0)]),
        (["echo 1 > n", "echo 2 > n"], [("n", "added", None, 1, 0)]),
        (["rm a.txt", "echo a > a.txt"], []),
        (["rm a.txt", "printf 'a\\nb\\n' > a.txt"], [("a.txt", "changed", None, 1, 0)]),
        (["mv a.txt b", "mv b c", "echo 2 >> c"], [("c", "renamed", "a.txt", 1, 0)]),
        (["mv a.txt b", "rm b"], [("a.txt", "deleted", None, 0, 1)]),
        (["mv a.txt b", "mv b a.txt"], []),
        (["rm a.txt", "echo 1 > n", "mv n a.txt"], [("a.txt", "changed", None, 1, 1)]),
    ],
)
def test_a_chats_changes_add_up(tools, folder, commands, expected):
    found = changes_by_file([*map(tools.turn, commands)], store.store_path(folder))
    assert [(c.path, c.action, c.old_path, c.added, c.removed) for c in found] == expected


def test_a_chats_changes_leave_out_what_the_user_did_between_turns(tools, folder):
    first = tools.turn("echo 1 >> a.txt")
    shell("echo mine >> a.txt")
    (row,) = changes_by_file([first, tools.turn("echo 2 >> a.txt")], store.store_path(folder))
    assert row.added == 2 and "+mine" not in row.diff
