"""What a copy holds, and that making one touches nothing of the user's."""

import os

import pytest

import opencli_nb as oc
from opencli_nb import places
from tests.agents import write
from tests.attempts import copies_of, git, repository, shell, state_of


def test_a_copy_has_staged_unstaged_and_untracked_work_and_its_own_branches(folder):
    repository(folder, {"staged": "1", "unstaged": "1", "deleted": "1", "same": "1", "s": "1"})
    write(folder, {"s": "stashed"})
    git(folder, "stash -q")
    git(folder, "branch other")
    write(folder, {"staged": "2"})
    git(folder, "add staged")
    write(folder, {"staged": "3", "unstaged": "2", "new/untracked": "1", "deleted": None})
    shell(folder, "mkdir empty; chmod 775 same; ln -s same link; ln -s nowhere dead")
    status = git(folder, "status --short --branch")
    before = state_of(folder)

    tries = copies_of(folder, 2)
    for attempt in tries:
        assert state_of(attempt.folder, with_git=False) == state_of(folder, with_git=False)
        assert git(attempt.folder, "status --short --branch") == status
        assert attempt.changes.empty
    for command in ("commit -qam work", "branch -D other", "switch -qc mine", "stash -u", "gc -q"):
        git(tries[0].folder, command)
    tries.discard(force=True)
    assert state_of(folder) == before
    assert list(places.copies_home().iterdir()) == []


def test_no_hook_filter_or_monitor_of_the_repository_runs(folder, tmp_path):
    repository(folder, {"a.txt": "1\n2\n3\n4\n5\n", ".gitattributes": "* filter=f merge=m diff=d"})
    trap = tmp_path / "trap"
    trap.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\ncat")
    trap.chmod(0o755)
    for hook in ("post-checkout", "post-index-change", "reference-transaction", "pre-commit"):
        (folder / ".git/hooks" / hook).symlink_to(trap)
    for key in ("filter.f.clean", "filter.f.smudge", "merge.m.driver", "core.fsmonitor"):
        git(folder, f"config {key} {trap}")
    write(folder, {"sub/new": "x"})

    for place in (folder, folder / "sub"):
        attempt = copies_of(place)[0]
        top = attempt.folder if place == folder else attempt.folder.parent
        write(top, {"a.txt": "one\n2\n3\n4\n5\n"})
        write(folder, {"a.txt": "1\n2\n3\n4\nfive\n"})
        git(top, "commit -qam work")
        assert attempt.apply().merged == ["a.txt"]
        attempt.revert()
        write(folder, {"a.txt": "1\n2\n3\n4\n5\n"})
    assert not (tmp_path / "ran").exists()


def test_ignored_data_and_environments_are_linked_and_look_ignored(folder):
    ignored = {"data/big.csv": "1", "out/a.log": "1", ".env": "A=1", "__pycache__/a.pyc": "1"}
    rules = "data/\n*.log\n.env\n__pycache__/\nCLAUDE.local.md\n"
    tracked = {".gitignore": rules, "node_modules/x.js": "1", "CLAUDE.local.md": "Mine"}
    repository(folder, ignored | tracked)
    write(folder, {".venv/pyvenv.cfg": ""})
    copy = copies_of(folder)[0].folder
    links = {str(path.relative_to(copy)) for path in copy.rglob("*") if path.is_symlink()}
    assert links == {"data", "out/a.log", ".env", ".venv", "node_modules"}
    assert (copy / "data/big.csv").read_text() == "1"
    assert (copy / "CLAUDE.local.md").read_text() == "Mine"
    assert git(copy, "status --short") == ""


def test_a_folder_below_the_top_gets_the_whole_repository(folder):
    repository(folder, {"lib/a.py": "1", "app/b.py": "1"})
    attempt = copies_of(folder / "app")[0]
    assert attempt.folder.name == "app"
    shell(attempt.folder, "echo 2 > b.py; echo 2 > ../lib/a.py")
    assert attempt.apply().applied == ["app/b.py", "lib/a.py"]
    assert (folder / "lib/a.py").read_text() == "2\n"


def test_a_folder_that_its_repository_ignores_is_copied_plainly(folder):
    repository(folder, {".gitignore": "scratch/", "scratch/a": "1"})
    copy = copies_of(folder / "scratch")[0].folder
    assert os.listdir(copy) == ["a"] and not (copy / "a").is_symlink()  # noqa: PTH208


@pytest.mark.parametrize("setup", ["true", "git init -q", "git init -q && git add a"])
def test_without_a_commit_or_a_repository(folder, setup):
    write(folder, {"a": "1", ".gitignore": "data", "data/x": "1"})
    shell(folder, setup)
    attempt = copies_of(folder)[0]
    assert (attempt.folder / "data").is_symlink()
    if setup != "true":
        assert git(attempt.folder, "status --short") == git(folder, "status --short")
    write(attempt.folder, {"a": "2"})
    assert attempt.apply().applied == ["a"]


def test_a_detached_worktree_is_copied_with_its_history(folder, tmp_path):
    repository(folder, {"a": "1"})
    git(folder, f"worktree add -q --detach {tmp_path}/tree")
    copy = copies_of(tmp_path / "tree")[0].folder
    assert (copy / ".git").is_dir()
    assert git(copy, "log --format=%s") == "first\n"
    assert git(copy, "status --short") == ""


def test_submodules_come_with_their_work_and_take_changes(folder, tmp_path):
    repository(tmp_path / "library", {"code.py": "1", ".gitignore": "cache/"})
    repository(folder, {"a": "1"})
    git(folder, f"submodule -q add {tmp_path}/library vendor")
    git(folder, "commit -qm vendor")
    write(folder, {"vendor/code.py": "2", "vendor/cache/x": "1"})
    before = state_of(folder / ".git")
    attempt = copies_of(folder)[0]
    assert (attempt.folder / "vendor/cache").is_symlink()
    assert git(attempt.folder, "status --short") == " m vendor\n"
    write(attempt.folder, {"vendor/code.py": "3"})
    git(attempt.folder / "vendor", "commit -qam three")
    assert attempt.apply().applied == ["vendor/code.py"]
    assert state_of(folder / ".git") == before


def test_a_link_that_leads_out_of_the_folder_still_gets_there(folder, tmp_path):
    write(tmp_path, {"shared/x": "far"})
    (folder / "shared").symlink_to("../shared")
    repository(folder, {})
    attempt = copies_of(folder)[0]
    assert (attempt.folder / "shared/x").read_text() == "far"
    assert attempt.changes.empty and git(attempt.folder, "status --short") == ""


def test_large_files_are_linked_and_too_much_is_refused(folder, model, monkeypatch):
    write(folder, {"large": "x" * 200, "small": "x" * 50})
    monkeypatch.setattr("opencli_nb.attempting.listing.LARGEST_COPY", 100)
    assert (copies_of(folder)[0].folder / "large").is_symlink()
    monkeypatch.setattr("opencli_nb.attempting.listing.FIRST_COPY_LIMIT", 10)
    with pytest.raises(oc.OpencliError, match=r"Name its data in a \.gitignore"):
        oc.attempts("Try")
    assert len(oc.kept_attempts()) == 1


def test_many_files_with_odd_names(folder):
    names = [f"d{n % 7}/f{n}" for n in range(1500)] + ["a b", "é\n", os.fsdecode(b"\xff"), "[x]"]
    repository(folder, {name: f"{name!r}\n" for name in names})
    attempt = copies_of(folder)[0]
    assert state_of(attempt.folder, with_git=False) == state_of(folder, with_git=False)
    write(attempt.folder, dict.fromkeys(names[-150:], "new\n"))
    assert attempt.changes["removed"].sum() == 150
    attempt.apply()
    assert state_of(attempt.folder, with_git=False) == state_of(folder, with_git=False)
