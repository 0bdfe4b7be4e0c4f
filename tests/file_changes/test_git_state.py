import subprocess

import pytest

from opencli_nb.file_changes.git_state import changes_since_commit, git_state
from tests.agents import files_in, write

COMMIT = "git add -A; git -c user.name=t -c user.email=t@example.org commit -qm x"


def shell(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout


def rows(folder):
    return [(c.path, c.action, c.added, c.removed) for c in changes_since_commit(folder)]


@pytest.fixture
def repository(folder):
    write(folder, {"a.txt": "a\n", "b.txt": "b\n", "sub/c.txt": "c\n", ".gitignore": "*.log\n"})
    shell(f"git init -qb work; {COMMIT}")
    return folder


def test_a_plain_folder_has_no_state(folder):
    assert (git_state(folder), changes_since_commit(folder)) == (None, [])


def test_a_repository_before_its_first_commit(folder):
    shell("git init -qb main; echo a > a; git add a; echo b > b")
    assert git_state(folder) == (str(folder), "main", "")
    assert rows(folder) == [("a", "added", 1, 0), ("b", "added", 1, 0)]


def test_changes_staged_or_not_are_listed_and_nothing_is_written(repository):
    shell("echo 2 >> a.txt; git mv b.txt z.txt; echo n > sub/new; echo x > x.log; touch sub/c.txt")
    before = files_in(repository / ".git")
    assert git_state(repository / "sub") == (
        str(repository),
        "work",
        shell("git rev-parse @").strip(),
    )
    assert rows(repository) == [
        ("a.txt", "changed", 1, 0),
        ("sub/new", "added", 1, 0),
        ("z.txt", "renamed", 0, 0),
    ]
    assert rows(repository / "sub") == [("new", "added", 1, 0)]
    assert files_in(repository / ".git") == before
    shell("echo 3 >> a.txt")
    assert changes_since_commit(repository)[0].diff == "@@ -1 +1,3 @@\n a\n+2\n+3"


def test_a_detached_work_tree(repository):
    shell("git worktree add -q --detach ../tree; rm ../tree/a.txt")
    assert git_state(repository.parent / "tree").branch == ""
    assert rows(repository.parent / "tree") == [("a.txt", "deleted", 0, 1)]


def test_nothing_that_the_folder_configures_is_run(repository):
    ran = repository.parent / "ran"
    program = repository.parent / "program"
    program.write_text(f"#!/bin/sh\ntouch {ran}\ncat\n")
    program.chmod(0o755)
    write(repository, {".gitattributes": "* filter=x diff=x\n", "a.txt": "A\n"})
    keys = ["core.fsmonitor", "core.pager", "filter.x.clean", "diff.x.textconv", "diff.external"]
    shell("; ".join(f"git config {key} {program}" for key in keys))
    assert ("a.txt", "changed", 1, 1) in rows(repository)
    assert not ran.exists()
    shell("git status < /dev/null")
    assert ran.exists()


def test_a_folder_that_is_gone_does_not_get_the_current_directorys_state(repository):
    shell("git init -q ../other")
    assert git_state(repository.parent / "other/gone") is None
