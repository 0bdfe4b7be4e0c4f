import json
import os
import subprocess
import sys

import pytest

from opencli_nb.errors import OpencliError, RevertError
from opencli_nb.file_changes import file_diffs, listings, snapshots, store
from opencli_nb.file_changes.change_log import log_folder, read_changes
from tests.agents import Tools, files_in, notices, write


@pytest.fixture
def tools(folder):
    write(folder, {"a.txt": "one\ntwo\n", "b.txt": "bee\n", "data/c.csv": "x\n1\n"})
    return Tools(folder)


def rows(turn):
    return [(c.path, c.action, c.added, c.removed, c.source) for c in turn.changes]


def notebook(source, outputs=()):
    cell = {"cell_type": "code", "source": source, "outputs": list(outputs), "metadata": {}}
    return json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4})


def test_every_kind_of_change_is_listed(tools):
    turn = tools.turn("echo three >> a.txt; rm b.txt; mv data/c.csv d.csv; printf 'x\\0' > p.png")
    assert rows(turn) == [
        ("a.txt", "changed", 1, 0, "folder"),
        ("b.txt", "deleted", 0, 1, "folder"),
        ("d.csv", "renamed", 0, 0, "folder"),
        ("p.png", "added", 0, 0, "folder"),
    ]
    assert turn.changes[0].diff == "@@ -1,2 +1,3 @@\n one\n two\n+three"
    assert turn.changes[1].diff == "@@ -1 +0,0 @@\n-bee"
    assert turn.changes[2].old_path == "data/c.csv"
    assert turn.changes[3].note == "Binary file, 2 bytes."


def test_a_file_gets_one_row_and_the_log_only_what_commands_did(tools):
    tools.edit("new.py", "a\n")
    tools.edit("new.py", "a\nb\n")
    tools.edit("both.py", "a\n")
    tools.shell("echo b >> both.py; echo gone > tmp")
    turn = tools.turn("rm tmp")
    assert rows(turn) == [("both.py", "added", 2, 0, "folder"), ("new.py", "added", 2, 0, "tool")]
    assert [(row.change.path, row.change.added) for row in read_changes()] == [("both.py", 1)]


def test_a_rewrite_with_the_same_size_and_time_is_seen(tools):
    turn = tools.turn("cp -p b.txt ../old; echo wasp | cut -c2- > b.txt; touch -r ../old b.txt")
    assert rows(turn) == [("b.txt", "changed", 1, 1, "folder")]


def test_environments_caches_autosaves_and_placeholders_are_left_out(tools, folder):
    noise = ["env/pyvenv.cfg", "env/lib/x.py", "data/__pycache__/x.pyc", "node_modules/x/y.js"]
    noise += [".ipynb_checkpoints/n.ipynb", ".~n.ipynb", "build/CACHEDIR.TAG", "shop.db-shm"]
    with tools.running(command="install"):
        write(folder, dict.fromkeys(noise, "x"))
        write(folder, {".bashrc": "", ".claude/settings.json": "", ".env": "A=1", "empty": ""})
    assert [change.path for change in tools.finish().changes] == [".env", "empty"]


def test_notebooks_are_compared_by_cell_source(folder):
    write(folder, {name: notebook("x = 1\ny = 2") for name in ("a.ipynb", "b.ipynb")})
    tools = Tools(folder)
    with tools.running(command="python change.py"):
        write(folder, {"a.ipynb": notebook(["x = 1\n", "y = 3"], [{"text": "noise"}])})
        write(folder, {"b.ipynb": notebook("x = 1\ny = 2", [{"text": "new"}])})
        write(folder, {"c.ipynb": notebook("z")})
    turn = tools.finish()
    assert rows(turn) == [
        ("a.ipynb", "changed", 1, 1, "folder"),
        ("b.ipynb", "changed", 0, 0, "folder"),
        ("c.ipynb", "added", 1, 0, "folder"),
    ]
    assert turn.changes[0].diff.endswith("\n x = 1\n-y = 2\n+y = 3")
    assert turn.changes[1].note == "Only outputs or metadata changed."


def test_what_the_user_does_between_tools_is_not_the_agents(tools, folder):
    tools.shell("touch -c none")
    write(folder, {"a.txt": "mine\n", "notes.md": "mine\n", "b.txt": None})
    turn = tools.turn("echo agent >> a.txt")
    assert rows(turn) == [("a.txt", "changed", 1, 0, "folder")]
    tools.tracker.revert(turn)
    assert (folder / "a.txt").read_text() == "mine\n"


def test_nothing_is_put_down_to_a_command_that_only_reads(tools, folder):
    with tools.running(command="sleep 5; cat a.txt | wc -l"):
        write(folder, {"a.txt": "mine\n"})
    assert tools.finish().changes == []


def test_a_users_edit_during_an_edit_tool_is_not_listed(tools, folder):
    with tools.running("Write", file_path="new.txt"):
        write(folder, {"new.txt": "x\n", "a.txt": "mine\n"})
    assert rows(tools.finish()) == [("new.txt", "added", 1, 0, "tool")]


def test_edits_beyond_the_folder_and_through_links_are_tracked(tools, folder):
    outside = folder.parent / "outside.txt"
    outside.write_text("old\n")
    (folder / "link.txt").symlink_to(outside)
    tools.edit("link.txt", "new\n")
    turn = tools.finish()
    assert rows(turn) == [(str(outside), "changed", 1, 1, "tool")]
    tools.tracker.revert(turn)
    assert outside.read_text() == "old\n"


def test_a_large_file_is_noticed_but_not_copied(tools, folder):
    for name in ("big.bin", "moved.bin"):
        with (folder / name).open("wb") as file:
            file.truncate(51 * 2**20)
    turn = tools.turn("echo x >> big.bin; mv moved.bin there.bin; echo x >> a.txt")
    assert [(c.path, c.action) for c in turn.changes][1:] == [
        ("big.bin", "changed"),
        ("there.bin", "renamed"),
    ]
    assert sum(p.stat().st_size for p in store.store_path(folder).rglob("*")) < 2**20
    report = tools.tracker.revert(turn, [change.path for change in turn.changes])
    assert report.restored == ["a.txt", "there.bin"]
    assert "Left big.bin: no copy" in str(report)
    assert (folder / "moved.bin").exists()


def test_past_the_limit_files_that_a_tool_names_are_still_copied(folder, monkeypatch):
    monkeypatch.setattr(snapshots, "FIRST_COPY_LIMIT", 0)
    write(folder, {"data/named.csv": "1\n", "edited.csv": "2\n", "other.csv": "3\n"})
    write(folder, {"globbed.csv": "4\n"})
    tools = Tools(folder)
    tools.shell("wc data/named.csv > /dev/null; touch -c none")
    assert tools.finish().changes == []
    tools.edit("edited.csv", "x\n")
    turn = tools.turn("rm ./data/named.csv g*.csv $(echo oth)er.csv")
    with pytest.raises(RevertError, match=r"no copy is kept: other\.csv") as refusal:
        tools.tracker.revert(turn)
    assert refusal.value.restorable == ["data/named.csv", "edited.csv", "globbed.csv"]


def test_the_store_drops_its_oldest_content_first(tools, folder, monkeypatch):
    monkeypatch.setattr(store, "FOLDER_LIMIT", 500_000)
    turns = [tools.turn("head -c 100000 /dev/urandom > noise.bin") for _ in range(10)]
    objects = store.store_path(folder).glob("objects/*/*")
    assert sum(path.stat().st_size for path in objects) < 500_000
    assert tools.tracker.revert(turns[-1]).restored == ["noise.bin"]
    with pytest.raises(RevertError, match="Gone for good"):
        for turn in reversed(turns[:-1]):
            tools.tracker.revert(turn)
    assert tools.tracker.revert(tools.turn("rm a.txt")).restored == ["a.txt"]


def test_stores_of_other_folders_go_when_all_are_too_large(tools, folder, monkeypatch):
    monkeypatch.setattr(store, "TOTAL_LIMIT", 3 * 2**20)
    tools.turn("head -c 2000000 /dev/urandom > noise.bin")
    (other := folder.parent / "other").mkdir()
    Tools(other).turn("head -c 2000000 /dev/urandom > noise.bin")
    assert not store.store_path(folder).exists()
    assert tools.tracker.revert(tools.turn("rm noise.bin")).restored == ["noise.bin"]


def test_many_files_go_through_a_worker(folder, monkeypatch):
    monkeypatch.setattr(snapshots, "WORTH_WATCHING", 1000)  # as where nothing can be watched
    write(folder, {f"d{n % 7}/{n}.txt": f"{n}\n" for n in range(1200)})
    before, tools = files_in(folder), Tools(folder)
    tools.shell("sed -i s/$/x/ d1/*")
    tools.shell("echo made > new.txt")
    tools.edit("new.txt", "edited\n")
    turn = tools.turn("rm -r d2")
    assert (len(turn.changes), turn.changes[-1].action) == (172 + 172 + 1, "added")
    assert turn.changes[0].diff == "@@ -1 +1 @@\n-1\n+1x"
    tools.tracker.revert(turn)
    assert files_in(folder) == before


def test_too_many_files_are_reported_and_edit_tools_still_tracked(tools, monkeypatch):
    monkeypatch.setattr(listings, "MOST_FILES", 2)
    monkeypatch.setattr(snapshots.workers, "FEW_FILES", 0)
    tools.edit("x.txt", "x\n")
    turn = tools.turn("touch y.txt")
    assert rows(turn) == [("x.txt", "added", 1, 0, "tool")]
    assert "more than 2 files" in notices(turn)


def test_long_diffs_are_cut_but_counted(tools, folder):
    write(folder, {"long.csv": "".join(f"row {n}\n" for n in range(60_000))})
    changed, added = tools.turn("sed -i 's/0$/0!/' long.csv; seq 100000 > new.csv").changes
    assert (changed.added, changed.removed, added.added) == (6000, 6000, 100_000)
    assert changed.diff.startswith("@@ -1,4 +1,4 @@\n-row 0\n+row 0!\n")
    assert added.diff.startswith("@@ -0,0 +1,100000 @@\n+1\n")
    assert all("cut" in c.note and len(c.diff) <= file_diffs.LONGEST_DIFF for c in (changed, added))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_files_do_no_harm(tools, folder):
    with tools.running(command="odd"):
        os.mkfifo(folder / "pipe")
        (folder / "loop").symlink_to(".")
        write(folder, {os.fsdecode(b"caf\xe9"): b"caf\xe9\n", "new\nline": "x"})
    turn = tools.finish()
    assert [change.path for change in turn.changes] == ["caf\\udce9", "loop", "new\nline"]
    assert tools.tracker.revert(turn).restored == ["caf\\udce9", "loop", "new\nline"]


def test_the_users_repository_is_not_touched(tools, folder):
    subprocess.run("git init -q; echo '*.csv' > .gitignore; git add .", shell=True, check=True)
    before = files_in(folder / ".git")
    turn = tools.turn("echo 2 >> data/c.csv")
    assert rows(turn) == [("data/c.csv", "changed", 1, 0, "folder")]
    tools.tracker.revert(turn)
    assert files_in(folder / ".git") == before


def test_newer_stores_and_logs_are_refused(tools, folder):
    tools.turn("touch x")
    (store.store_path(folder) / "store.json").write_text('{"version": 2}')
    assert "newer opencli-nb" in notices(tools.turn("touch y"))
    (log_folder() / "later.jsonl").write_text('{"version": 3}\n')
    with pytest.raises(OpencliError, match="newer"):
        read_changes()


def test_a_file_that_an_edit_tool_wrote_is_no_rename(tools):
    tools.edit("alike.txt", "bee\n")
    assert [row[:2] for row in rows(tools.turn("mv b.txt z.txt"))] == [
        ("alike.txt", "added"),
        ("z.txt", "renamed"),
    ]
