"""A change is left out only when someone else has owned up to it."""

import json
import os
import subprocess
import sys

import pytest
from jupyter_core.paths import jupyter_runtime_dir
from jupyter_server.services.contents.largefilemanager import AsyncLargeFileManager

from opencli_nb.agent import runner
from opencli_nb.file_changes import snapshots
from opencli_nb.lab.saves import report_saves
from tests.agents import Tools, files_in, write
from tests.file_changes.mix import jupyter, save

NOTEBOOK = {"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}


@pytest.fixture
def tools(folder):
    write(folder, {"train.py": "one\n", "data.csv": "x\n", "lib/util.py": "one\n"})
    return Tools(folder)


def doubts(turn):
    return {change.path: change.uncertain for change in turn.changes}


def test_checkpoints_hide_nothing(tools, folder):
    write(folder, {".ipynb_checkpoints/train-checkpoint.py": "one\n"})
    turn = tools.turn("find . -name '*.py' | xargs sed -i s/one/two/")
    assert doubts(turn) == {"lib/util.py": "", "train.py": ""}
    assert tools.tracker.revert(turn).restored == ["lib/util.py", "train.py"]


def test_cleared_outputs_are_listed_and_come_back(tools, folder):
    output = {"output_type": "stream", "name": "stdout", "text": "hours of work"}
    cell = {"cell_type": "code", "id": "a", "source": "1", "metadata": {}, "execution_count": 1}
    write(folder, {"a.ipynb": json.dumps(NOTEBOOK | {"cells": [cell | {"outputs": [output]}]})})
    before = files_in(folder)
    turn = tools.turn(f"{sys.executable} -m nbconvert --clear-output --inplace *.ipynb")
    assert doubts(turn) == {"a.ipynb": ""}
    tools.tracker.revert(turn)
    assert files_in(folder) == before


def test_all_that_is_done_in_jupyter_stays_out_of_the_list(tools, folder):
    manager = jupyter(folder)
    with tools.running(command="python train.py"):
        save(manager, "train.py", "mine\n")
        manager.new_untitled(type="notebook")
        manager.rename("Untitled.ipynb", "idea.ipynb")
        manager.new_untitled(type="directory")
        manager.rename("lib", "src")
        manager.copy("data.csv")
        manager.delete("data.csv")
        manager.create_checkpoint("train.py")
        save(manager, "train.py", "second thoughts\n")
        manager.restore_checkpoint("checkpoint", "train.py")
        write(folder, {"model.bin": "trained\n"})
    mine = files_in(folder)
    turn = tools.finish()
    assert doubts(turn) == {"model.bin": ""}
    tools.tracker.revert(turn)
    assert files_in(folder) == {path: mine[path] for path in mine if path != "model.bin"}


def test_uploads_renames_and_copied_folders_of_the_usual_server(tools, folder):
    manager = AsyncLargeFileManager(root_dir=str(folder))
    report_saves(manager)

    async def work():
        for chunk in (1, 2, -1):
            piece = {"type": "file", "format": "text", "content": "abc", "chunk": chunk}
            await manager.save(piece, "upload.txt")
        await manager.rename("upload.txt", "named.txt")
        await manager.copy("lib", "")

    with tools.running(command="make"):
        runner.submit(work()).result()
    assert (folder / "named.txt").read_text() == "abcabcabc"
    assert doubts(tools.finish()) == {"lib-Copy1/util.py": "editor"}


@pytest.mark.parametrize("written", ["agent\n", "one\n", None])
def test_overwriting_a_save_is_a_change_from_that_save(tools, folder, written):
    manager = jupyter(folder)
    with tools.running(command="python train.py"):
        save(manager, "train.py", "mine\n")
        write(folder, {"train.py": written})
    turn = tools.finish()
    assert doubts(turn) == {"train.py": ""} and "-mine" in turn.changes[0].diff
    tools.tracker.revert(turn)
    assert (folder / "train.py").read_text() == "mine\n"


def test_a_save_of_a_file_that_had_no_copy_is_not_the_agents(folder, monkeypatch):
    monkeypatch.setattr(snapshots, "FIRST_COPY_LIMIT", 0)
    write(folder, {"notes.md": "old\n"})
    manager, tools = jupyter(folder), Tools(folder)
    with tools.running(command="make"):
        save(manager, "notes.md", "mine\n")
    assert tools.finish().changes == []


def test_saves_are_not_copied_while_no_turn_runs(tools, folder, home):
    tools.turn("touch x")
    save(jupyter(folder), "train.py", "private thoughts\n")
    assert not any(b"private thoughts" in content for content in files_in(home).values())


def test_a_server_that_reports_nothing_casts_doubt_on_what_it_has_opened(tools, folder):
    write(folder, {".ipynb_checkpoints/train-checkpoint.py": "one\n"})
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as server:
        write(folder / jupyter_runtime_dir(), {f"jpserver-{server.pid}.json": "{}"})
        turn = tools.turn("echo 1 >> train.py; echo 1 >> data.csv")
    assert doubts(turn) == {"data.csv": "", "train.py": "editor"}
    assert doubts(tools.turn("echo 2 >> train.py")) == {"train.py": ""}


def test_the_running_notebook_is_uncertain_unless_its_saves_are_reported(folder):
    tools = Tools(folder, folder / "me.ipynb")
    assert doubts(tools.turn("echo 1 > me.ipynb")) == {"me.ipynb": "editor"}
    jupyter(folder)
    assert doubts(tools.turn("echo 2 > me.ipynb")) == {"me.ipynb": ""}


def test_naming_a_file_does_not_claim_it_from_another_chat(tools, folder):
    other = Tools(folder)
    with tools.running(command="python train.py data.csv") as step_id:
        with other.running(command="python clean.py"):
            write(folder, {"data.csv": "clean\n"})
        other.edit("edited.txt", "x\n")
        write(folder, {"model.bin": "x\n"})
    ours = tools.finish()
    assert doubts(ours) == {"data.csv": "other-chat", "model.bin": ""}
    assert [change.tool_use_id for change in ours.changes] == [None, step_id]
    assert doubts(other.finish()) == {"data.csv": "other-chat", "edited.txt": ""}


def test_a_chat_in_a_subfolder_and_its_revert_are_told_apart(tools, folder):
    inner = Tools(folder / "lib")
    earlier = inner.turn("echo two > util.py")
    with tools.running(command="make"):
        inner.tracker.revert(earlier)
        inner.edit("new.py", "x\n")
        write(folder, {"lib/new.py": "overwritten\n"})
    turn = tools.finish()
    assert doubts(turn) == {"lib/new.py": ""}
    tools.tracker.revert(turn)
    assert (folder / "lib/new.py").read_text() == "x\n"


def test_a_background_commands_files_are_reverted_only_by_name(tools, folder):
    with tools.running(command="python train.py", run_in_background=True):
        pass
    write(folder, {"model.txt": "x\n"})
    turn = tools.finish()
    assert doubts(turn) == {"model.txt": "background"}
    assert "pass its name" in tools.tracker.revert(turn).left["model.txt"]
    assert tools.tracker.revert(turn, ["model.txt"]).restored == ["model.txt"]


def test_a_file_that_leaves_or_enters_the_view_has_not_changed(tools, folder):
    write(folder, {"out/a.txt": "x\n"})
    assert tools.turn("touch out/CACHEDIR.TAG").changes == []
    os.utime(folder / "out/a.txt")
    tools.turn("sleep 0.05; touch -c none")  # a file's clock is that coarse
    assert doubts(tools.turn("rm out/CACHEDIR.TAG")) == {"out/CACHEDIR.TAG": ""}


def test_an_emptied_file_is_not_taken_for_a_placeholder(tools, folder):
    write(folder, {".bashrc": "alias x=y\n"})
    turn = tools.turn(": > .bashrc")
    assert [(change.path, change.action) for change in turn.changes] == [(".bashrc", "changed")]
    tools.tracker.revert(turn)
    assert (folder / ".bashrc").read_text() == "alias x=y\n"
