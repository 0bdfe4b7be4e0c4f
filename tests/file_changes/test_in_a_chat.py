"""Changes and reverts with the real `claude`."""

import pytest

import opencli_nb as oc
from opencli_nb.agent.sandbox import sandbox_problem
from opencli_nb.testing import Reply, tool_use
from tests.agents import files_in, write
from tests.waiting import until


def bash(command):
    return Reply(tool_use("Bash", command=command))


def test_a_turn_is_listed_reverted_and_the_agent_told(model, folder):
    write(folder, {"data.csv": "x\n1\n"})
    before = files_in(folder)
    model.add(
        Reply(tool_use("Write", file_path=str(folder / "clean.py"), content="print(1)\n")),
        bash("echo 2 >> data.csv"),
    )
    chat = oc.Chat("work", mode="allow-all")
    turn = chat.ask("Go")
    after = files_in(folder)
    columns = ["path", "action", "added", "source"]
    listed = [["clean.py", "added", 1, "tool"], ["data.csv", "changed", 1, "folder"]]
    assert turn.changes[columns].values.tolist() == listed
    assert turn.changes.tool_use_id.tolist() == turn.tool_calls.tool_use_id.tolist()
    assert str(turn.revert()) == "Reverted clean.py, data.csv."
    assert files_in(folder) == before
    assert chat.ask("And now?").changes.empty
    assert "Reverted clean.py, data.csv." in model.requests[-1].newest_turn
    turn.undo_revert()
    assert files_in(folder) == after
    assert oc.changes().sort_values("path")[columns].values.tolist() == listed
    assert oc.changes().turn.tolist() == [1, 1]


def test_the_lines_of_a_file_with_no_copy_are_missing_and_not_zero(model, folder):
    model.add(bash("truncate -s 60M large.csv; echo 1 > small.csv"))
    turn = oc.Chat(mode="allow-all").ask("Go")
    for changes in (turn.changes, oc.changes()):
        assert changes.sort_values("path").added.fillna(-1).tolist() == [-1, 1]


def test_edits_made_while_a_request_waits_are_the_users(model, folder):
    def approve(request):
        write(folder, {f"mine-{len(files_in(folder))}.txt": "x\n", "log.txt": "mine\n"})
        return "refused" not in request.input["command"]

    model.add(bash("chmod +x refused"), bash("echo agent >> log.txt"))
    turn = oc.Chat(mode="ask", approve=approve).send("Go").wait()
    assert turn.changes[["path", "diff"]].values.tolist() == [
        ["log.txt", "@@ -1 +1,2 @@\n mine\n+agent"]
    ]


def test_two_chats_in_one_folder_each_get_their_own(model, folder):
    waits = (
        "touch started; until [ -e theirs.txt ]; do sleep 0.05; done; rm started; date > ours.txt"
    )
    waits = waits.replace("theirs.txt", "the*.txt")
    writes = tool_use("Write", file_path=str(folder / "theirs.txt"), content="x\n")
    model.add(Reply(tool_use("Bash", command=waits), when="First"), Reply(writes, when="Second"))
    first = oc.Chat(mode="allow-all").send("First")
    until((folder / "started").exists)
    second = oc.Chat(mode="allow-all").ask("Second")
    assert second.changes.path.tolist() == ["theirs.txt"]
    assert first.wait().changes.path.tolist() == ["ours.txt"]


def test_a_stopped_or_failed_command_still_shows_what_it_did(model, folder):
    model.add(bash("echo x > failed.txt; false"), bash("echo x > stopped.txt; sleep 60"))
    turn = oc.Chat(mode="allow-all").send("Go")
    until((folder / "stopped.txt").exists)
    turn.stop()
    assert turn.wait().changes.path.tolist() == ["failed.txt", "stopped.txt"]


def test_the_sandboxs_placeholders_are_not_changes(model, folder):
    if problem := sandbox_problem():
        pytest.skip(problem)
    model.add(bash("echo x > out.txt"))
    assert oc.Chat(mode="unattended").ask("Go").changes.path.tolist() == ["out.txt"]
