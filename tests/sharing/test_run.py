import json

import pytest

import opencli_nb as oc
from opencli_nb.agent.sandbox import sandbox_problem
from opencli_nb.testing import Reply, tool_use
from tests.agents import Recorded, files_in, write


def test_a_run_has_the_catalogues_tables(run_all):
    chat, run = run_all(), oc.Run("runs/a")
    for name in ("sessions", "messages", "tool_calls", "changes", "usage", "todos"):
        ours, catalogue = getattr(run, name)(), getattr(oc, name)()
        assert ours.dtypes[catalogue.columns].to_dict() == catalogue.dtypes.to_dict()
    assert run.tool_calls().tool_use_id.tolist() == oc.tool_calls().tool_use_id.tolist()
    assert run.changes().path.tolist() == chat.changes.path.tolist()
    assert run.cost_usd == pytest.approx(oc.usage().cost_usd.sum())
    assert run.sessions()[["title", "prompts", "tool_calls"]].values.tolist() == [["Count", 3, 2]]
    assert chat.turns[2].text in run._repr_html_()


def test_verify_reruns_in_a_scratch_copy_of_the_original_inputs(run_all, model, folder):
    if problem := sandbox_problem():
        pytest.skip(problem)
    texts = [turn.text for turn in run_all().turns]
    files, recording = files_in(folder), files_in(folder / "runs")
    model.add(Reply(tool_use("Bash", command="touch extra"), when="Sum up"))
    table = oc.Run("runs/a").verify(keep="../again")
    assert table.different_files.tolist() == [[], [], ["extra"]]
    assert table.answer.tolist() == texts
    assert not table.same_answer.any() and table.other_cost_usd.gt(0).all()
    assert (files_in(folder), files_in(folder / "runs")) == (files, recording)
    assert oc.Run("runs/a").compare("../again").equals(table)
    assert oc.Run("runs/a").compare("runs/a").same.all()


def test_verify_sends_attachments_and_schemas_again(model, folder, clone):
    write(folder, {"a.csv": "1"})
    chat = oc.Chat(record="runs/a", mode="read")
    chat.ask("List", attach={"n": [41, 42]}, schema=list[int])
    clone({"a.csv": "2"})
    sent = len(model.requests)
    row = oc.Run("runs/a").verify().iloc[0]
    assert (row.same, row.note) == (True, "Inputs not as recorded: a.csv.")
    assert "[41, 42]" in model.requests[sent].newest_turn


def test_verify_does_not_take_its_mode_from_the_recording(model, folder):
    far = folder.parent / "far.txt"
    model.add(Reply(tool_use("Write", file_path=str(far), content="x")))
    oc.Chat(record="runs/a", mode="allow-all").ask("Write")
    far.unlink()
    model.add(Reply(tool_use("Write", file_path=str(far), content="x")))
    oc.Run("runs/a").verify()
    assert not far.exists()


def test_verify_refuses_early_when_an_original_is_lost(folder, clone):
    write(folder, {"a.csv": "1\n"})
    Recorded(folder).ask("Change", "echo 2 >> a.csv")
    clone(files_in(folder))
    with pytest.raises(oc.ReplayError, match=r"run itself changed a\.csv"):
        oc.Run("runs/a").verify()


def test_runs_of_different_lengths_compare(folder):
    Recorded(folder, record="runs/a").ask("One", value=1)
    longer = Recorded(folder, record="runs/b")
    longer.ask("One", value=2), longer.ask("Two")
    table = oc.Run("runs/a").compare("runs/b")
    assert table[["same_answer", "same_value"]].values.tolist() == [[True, False], [False, False]]
    assert table.note[1] == "Only the other run has this turn."


def test_a_colleague_continues_a_zip_of_any_chat(model, folder, clone):
    model.add(Reply("The word is heron."))
    chat = oc.Chat()
    chat.ask("Pick a word")
    oc.export(chat, "runs/shared.zip")
    clone({})
    run = oc.Run("runs/shared.zip")
    continued = run.resume()
    continued.ask("Which was it?")
    assert "The word is heron." in json.dumps(model.requests[-1].body["messages"])
    assert [turn.prompt for turn in continued.turns] == ["Pick a word", "Which was it?"]
    with pytest.raises(oc.ReplayError, match="was not recorded"):
        run.verify()


def test_a_zip_of_a_recorded_run_replays(run_all, folder, clone):
    inputs = files_in(folder)
    run_all()
    oc.export(oc.Run("runs/a"), "runs/shared.zip")
    there = clone(inputs)
    run_all(record="runs/shared.zip", replay="only")
    assert files_in(there) == files_in(folder)


def test_a_run_exports_as_it_was_opened_though_it_was_recorded_again(folder):
    Recorded(folder).ask("One", answer="What was reviewed.")
    run = oc.Run("runs/a")
    Recorded(folder, replay="never").ask("One", answer="What nobody has read.")
    text = oc.export(run, "reviewed.md").path.read_text()
    assert "What was reviewed." in text
    assert "nobody" not in text
