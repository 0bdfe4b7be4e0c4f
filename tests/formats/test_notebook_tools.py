"""Version 1 of a turn's earlier cells, and the saved chat that lists them. One is reverted."""

import json
import shutil
from pathlib import Path

import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.cells.history import load_history
from opencli_nb.saved import chats
from tests.formats.test_version_1 import assert_whole, lines
from tests.notebooks import saved

SAMPLE = Path(__file__).parent / "2/notebook-tools"


@pytest.fixture
def state(home, folder):
    shutil.copy(SAMPLE / "analysis.ipynb", folder)
    state = shutil.copytree(SAMPLE / "state", places.state_home(), dirs_exist_ok=True)
    for path in state.glob("chats/*"):
        path.write_text(path.read_text().replace("/home/sample/shop", str(folder)))
    return state


def test_the_chat_opens_whole_and_its_cells_go_back(state, folder):
    (header,) = chats.list_chats()
    stored = lines(state / f"chats/{header.id}.jsonl")
    assert_whole(header, stored[-1]["header"])
    assert_whole(
        chats.load_turns(header.id), [line["turn"] for line in stored if "turn" in line][-1:]
    )
    (turn,) = oc.Chat("cells").turns
    assert sorted(turn.cells.action) == ["added", "changed", "deleted", "moved"]
    turn.undo_revert()
    assert "c" not in [cell.id for cell in saved(folder / "analysis.ipynb")]
    turn.revert()
    cells = saved(folder / "analysis.ipynb")
    assert [cell.source for cell in cells] == ["x = 20", "print(x + y)", "old = 1", "print('end')"]
    assert cells[1].outputs[0].ename == "NameError"


def test_a_newer_version_is_refused(state):
    (path,) = state.glob("cells/*.json")
    path.write_text(json.dumps({"version": 2}))
    with pytest.raises(oc.OpencliError, match="newer"):
        load_history(path.stem)
