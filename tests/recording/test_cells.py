"""Recording and replaying what an agent did to a notebook's cells."""

import json
import tempfile
import uuid
import warnings
from pathlib import Path

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb.cells.history import TurnHistory
from opencli_nb.conversation.model import Turn
from opencli_nb.recording.cell_replay import replay_cells
from opencli_nb.recording.cell_states import CellStates, source_id
from opencli_nb.recording.format import NotebookVisit, RecordedCell, RecordedTurn
from opencli_nb.testing import Reply
from tests.agents import files_in, write
from tests.notebooks import (
    delete,
    edit,
    insert,
    make_notebook,
    move,
    printed,
    read,
    replace,
    run_cells,
    saved,
)

KEY = "sk-ant-api03-" + "Ab3" * 30
WRITES = "open('ran.txt', 'a').write('once')\nprint(x + 1)"


def run_all(prompts=("Mend", "Chat", "Tidy"), **options):
    options = {"notebook": "analysis.ipynb", "mode": "edit", **options}
    chat = oc.Chat(record="runs/a", **options)
    return [chat.ask(prompt) for prompt in prompts]


def test_edits_and_runs_replay_to_the_same_bytes_and_no_cell_runs(model, folder, clone):
    nbformat.write(make_notebook("x = 20", "print(y)", "print('end')"), "analysis.ipynb")
    inputs = files_in(folder)
    model.add(read(), run_cells(["a"]), edit(replace("b", WRITES), insert("b", "x"), run=True))
    model.add(Reply("Mended."), Reply("Hello."), edit(move("c", None), delete("a")), Reply("Done."))
    with warnings.catch_warnings(action="error", category=oc.ChatWarning):
        run_all(approve=lambda request: True)
    paid = len(model.requests)
    left = files_in(folder)
    assert [printed(cell) for cell in saved("analysis.ipynb")] == ["", "21\n", ""]

    def replay():
        turns = run_all(replay="only")  # with nobody to approve a run
        assert files_in(Path.cwd()) == left
        return turns

    replay()
    clone(inputs)
    turns = replay()
    assert list(turns[0].cells["action"]) == ["changed", "added"]
    turns[2].revert()
    assert saved("analysis.ipynb")[0].source == "x = 20"
    replay()

    # Jupyter's own saves do not count, but a changed cell does.
    notebook = json.loads(left["analysis.ipynb"])
    notebook["metadata"]["language_info"] = {"name": "python"}
    write(Path.cwd(), {"analysis.ipynb": json.dumps(notebook)})
    assert all(turn.replayed for turn in run_all(replay="only"))
    notebook["cells"][0]["source"] = "print('mine')"
    write(Path.cwd(), {"analysis.ipynb": json.dumps(notebook)})
    with pytest.raises(oc.ReplayError, match=r"cell 1 of analysis\.ipynb changed"):
        run_all(replay="only")
    assert len(model.requests) == paid


def test_a_masked_cell_is_never_written_and_cells_beyond_the_folder_are_told_of(model, folder):
    model.add(edit(insert(None, f"key = '{KEY}'")), edit(insert(None, "1"), path="../far.ipynb"))
    told = r"in a cell of analysis\.ipynb was masked.*without its changes to .*far\.ipynb"
    with pytest.warns(oc.ChatWarning, match=told):
        run_all(["Mend"], mode="allow-all")
    assert KEY.encode() not in b"".join(files_in(folder / "runs").values())
    write(folder, {"analysis.ipynb": None})
    with pytest.raises(oc.ReplayError, match="mask must not pass as real"):
        run_all(["Mend"], mode="allow-all")
    assert not files_in(folder)


notebooks = st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from(["", "1", "2"])))


@settings(max_examples=60)
@given(notebooks.map(dict), notebooks.map(dict))
def test_any_cells_become_any_others(found, left):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        notebook = make_notebook(*found.values())
        for cell, id_ in zip(notebook.cells, found, strict=True):
            cell.id = id_
        nbformat.write(notebook, folder / "n.ipynb")
        visit = NotebookVisit(
            path="n.ipynb",
            found={id_: source_id(source, folder) for id_, source in found.items()},
            left={id_: source_id(source, folder) for id_, source in left.items()},
            cells=[RecordedCell(id=id_, source=text, edited=True) for id_, text in left.items()],
            removed=[id_ for id_ in found if id_ not in left],
        )
        turn = Turn(id=uuid.uuid4().hex)
        states = CellStates([RecordedTurn(recorded_at=0, turn=turn, notebooks=[visit])], folder)
        for _ in range(2):
            assert not states.misfit(0, visit)
            replay_cells(states, visit, turn, folder, TurnHistory(1))
            assert [(c.id, c.source) for c in saved(folder / "n.ipynb")] == list(left.items())
