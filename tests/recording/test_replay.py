"""Recording and replaying with the real `claude`."""

import json
import os
from dataclasses import dataclass

import pandas as pd
import pytest

import opencli_nb as oc
from opencli_nb.testing import Reply, tool_use
from opencli_nb.transcripts.locate import find_transcript
from opencli_nb.transcripts.reader import read_conversation
from tests.agents import files_in, notices, write

KEY = "sk-ant-api03-" + "Ab3" * 30


def replayed(chat):
    return [turn.replayed for turn in chat.turns]


def calls(model):
    return len([request for request in model.requests if request.kind == "main"])


def test_a_second_run_all_calls_no_model(run_all, model, folder):
    first = run_all(name="named")
    texts, files, paid = [turn.text for turn in first.turns], files_in(folder), calls(model)
    assert replayed(first) == [False] * 3
    for name in ("named", None):
        again = run_all(name=name)
        assert replayed(again) == [True] * 3
        assert ([turn.text for turn in again.turns], files_in(folder)) == (texts, files)
    assert calls(model) == paid
    assert "3 input files. Not checked" in again.turns[0].record.replayed.checked
    run_all(["Count"])
    assert (folder / "count.txt").read_text() == "3\n"


def test_a_clone_gets_the_files_and_continues_with_the_history(run_all, clone, model, folder):
    inputs = files_in(folder)
    first = run_all()
    there = clone(inputs)
    chat = run_all(replay="only")
    assert files_in(there) == files_in(folder)
    assert chat.changes.path.tolist() == first.changes.path.tolist()
    chat.turns[1].revert()
    assert files_in(there) == {**inputs, "count.txt": b"3\n", "plot.png": b"P\0"}

    chat = run_all(["Count", "Extend", "Sum up", "What next?"])
    assert replayed(chat) == [True, True, True, False]
    history = json.dumps(model.requests[-1].body["messages"])
    earlier = ["Count", "wc -l < data.csv", first.turns[0].text, "Extend", first.turns[2].text]
    assert sorted(earlier, key=history.index) == earlier
    assert len(oc.usage()) == 1
    assert (
        replayed(run_all(["Count", "Extend", "Sum up", "What next?"], replay="only")) == [True] * 4
    )


def test_a_change_runs_live_from_there_and_keeps_the_old_recording(run_all, folder):
    old = [turn.text for turn in run_all().turns]
    chat = run_all(["Count", "Think", "Sum up"])
    assert replayed(chat) == [True, False, False]
    assert "live from turn 2 on: the prompt changed from 'Extend'" in notices(chat.turns[1].record)
    run = oc.Run("runs/a")
    assert [turn.prompt for turn in run.turns] == ["Count", "Think", "Sum up"]
    assert notices(run.turns[1].record) == ""
    assert [turn.text for turn in oc.Run(run.previous[0]).turns] == old
    assert "changes to data.csv are still in place" in notices(chat.turns[1].record)
    assert replayed(run_all(["Count", "Think", "Sum up"], replay="only")) == [True] * 3
    assert len(list((folder / "runs/a/files").glob("[0-9a-f]*"))) == 2


def test_only_names_what_changed(run_all, model, folder, monkeypatch):
    run_all(["Sum up"])
    paid = calls(model)
    with pytest.raises(oc.ReplayError, match="option mode changed from allow-all to read"):
        run_all(["Sum up"], mode="read", replay="only")
    with pytest.raises(oc.ReplayError, match="option instructions changed"):
        run_all(["Sum up"], instructions="Be brief.", replay="only")
    monkeypatch.setenv("OPENCLI_NB_REPLAY", "only")
    with pytest.raises(oc.ReplayError, match=r"ends after turn 1.*OPENCLI_NB_REPLAY"):
        run_all(["Sum up", "More"], replay="never")
    with pytest.raises(oc.ReplayError, match="nothing is recorded"):
        run_all(["Sum up"], record="runs/b")
    write(folder, {"data.csv": "n\n9\n", "rules.md": None, "CLAUDE.md": "x"})
    named = r"changed input: data\.csv; missing input: rules\.md; new input: CLAUDE\.md"
    with pytest.raises(oc.ReplayError, match=named):
        run_all(["Sum up"])
    assert calls(model) == paid


def test_never_records_afresh_and_a_clone_still_gets_the_files(run_all, clone, folder):
    inputs = files_in(folder)
    run_all(["Count"])
    assert replayed(run_all(["Count"], replay="never")) == [False]
    there = clone(inputs)
    run_all(["Count"], replay="only")
    assert files_in(there) == files_in(folder)


def test_a_live_turn_that_fails_leaves_the_recording_alone(run_all, model, folder):
    run_all(["Sum up"])
    recording = files_in(folder / "runs")
    model.add(Reply(status=400, times=999))
    with pytest.raises(oc.AgentError):
        run_all(["Something else"])
    assert files_in(folder / "runs") == recording


def test_typed_values_and_whole_attachments(model, folder):
    @dataclass
    class Total:
        total: int

    def ask(frame, **options):
        chat = oc.Chat(record="runs/a", **options)
        return chat.ask("Add up", attach={"df": frame}, schema=Total)

    frame = pd.DataFrame({"n": range(5000), "word": "same"})
    model.add(Reply(tool_use("StructuredOutput", total=7)))
    ask(frame)
    turn = ask(frame.copy(), replay="only")
    assert (turn.value, turn.replayed) == (Total(7), True)
    frame.loc[[2000, 2001], "n"] = [2001, 2000]
    with pytest.raises(oc.ReplayError, match="attachment df changed"):
        ask(frame, replay="only")


def test_paths_follow_the_folder(model, folder, clone):
    script = tool_use("Write", file_path=str(folder / "run.sh"), content=f"cd {folder}/data\n")
    model.add(Reply(script), Reply(f"It is in {folder}/run.sh."))
    with oc.Chat(record="runs/a", mode="edit") as chat:
        chat.ask(f"Work in {folder}"), chat.ask("Thanks")
    assert str(folder).encode() not in b"".join(files_in(folder / "runs").values())
    there = clone({})
    for _ in range(2):
        chat = oc.Chat(record="runs/a", mode="edit", replay="only")
        assert chat.ask(f"Work in {there}").text == f"It is in {there}/run.sh."
        assert chat.ask("Thanks").replayed
        assert (there / "run.sh").read_text() == f"cd {there}/data\n"


def test_secrets_are_masked_and_never_pass_as_real(model, folder, clone):
    model.add(Reply(tool_use("Bash", command=f"echo {KEY} | tee key.txt")), Reply(f"It is {KEY}"))
    live = oc.Chat(record="runs/a", mode="allow-all").ask(f"Use {KEY}")
    assert KEY in live.text
    assert "Masked: anthropic-key" in notices(live.record)
    assert b"Ab3Ab3" not in b"".join(files_in(folder / "runs").values())
    turn = oc.Chat(record="runs/a", mode="allow-all").ask(f"Use {KEY}")
    assert (turn.replayed, (folder / "key.txt").read_text()) == (True, f"{KEY}\n")
    with pytest.raises(oc.ReplayError, match="prompt changed"):
        oc.Chat(record="runs/a", mode="allow-all", replay="only").ask(f"Use {KEY}x")
    there = clone({})
    with pytest.raises(oc.ReplayError, match=r"key\.txt was masked"):
        oc.Chat(record="runs/a", mode="allow-all").ask(f"Use {KEY}")
    assert not os.path.lexists(there / "key.txt")


def test_a_summarised_history_continues_from_its_summary(model, folder):
    model.add(Reply("Long ago."), Reply("<summary>In short: herons.</summary>", kind="compact"))
    for prompts in (["First", "/compact", "Second"], ["First", "/compact", "Second", "Third"]):
        with oc.Chat(record="runs/a") as chat:
            for prompt in prompts:
                chat.ask(prompt)
    assert replayed(chat) == [True, True, True, False]
    history = json.dumps(model.requests[-1].body["messages"])
    assert "herons" in history and "Second" in history and "Long ago" not in history
    shown = read_conversation(find_transcript(chat.session_id))
    assert [turn.prompt for turn in shown.turns] == prompts


def test_a_subagents_work_is_part_of_the_recorded_turn(model, folder, clone):
    model.add(
        Reply(
            tool_use("Agent", description="Help", prompt="Make it", subagent_type="general-purpose")
        ),
        Reply(tool_use("Bash", command="echo x > made.txt"), kind="subagent"),
    )
    live = oc.Chat(record="runs/a", mode="allow-all").ask("Delegate")
    assert live.changes.agent_id.notna().tolist() == [True]
    there = clone({})
    turn = oc.Chat(record="runs/a", mode="allow-all", replay="only").ask("Delegate")
    assert turn.tool_calls.agent_id.notna().tolist() == [False, True]
    assert files_in(there) == {"made.txt": b"x\n"}
