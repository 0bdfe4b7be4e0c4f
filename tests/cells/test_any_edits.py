"""Any edits of any notebook are made as asked, and can be taken back."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import nbformat
from hypothesis import given, settings
from hypothesis import strategies as st

from opencli_nb.agent import runner
from opencli_nb.cells.focus import BUDGET, FocusTeller
from opencli_nb.cells.model import Cell, Focus
from opencli_nb.cells.reading import show
from opencli_nb.cells.reverting import CellReverter
from opencli_nb.cells.tools import NotebookTools
from opencli_nb.conversation.model import Turn
from opencli_nb.file_changes.reports import RevertReport
from tests.notebooks import delete, insert, make_notebook, move, replace, saved


class Chat:
    def __init__(self, path):
        self.folder = path.parent
        self.turn = Turn(id="turn")
        self.notebook_named = lambda _: path
        self.turn_that_edits = lambda _: self.turn
        self.cells_changed = lambda _: None
        self.lives_in = lambda _: False
        self.after_renames = lambda notebook: notebook


def revert(chat, *, undo):
    reverter = CellReverter(chat.turn, chat.folder, undo)
    report = RevertReport(undo)
    runner.submit(reverter.carry_out(reverter.named([])[0], report)).result()
    assert not report.left


@settings(max_examples=150)
@given(st.integers(0, 5), st.data())
def test_edits_over_several_calls_are_made_and_taken_back(count, data):
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, HOME=folder):
        path = Path(folder, "n.ipynb")
        nbformat.write(make_notebook(*(f"old {n}" for n in range(count))), path)
        before = saved(path)
        chat = Chat(path)
        read, edit, _ = NotebookTools(chat).offered(may_edit=True)
        runner.submit(read.run({})).result()
        for call in range(data.draw(st.integers(1, 3))):
            now = [[cell.id, cell.source] for cell in saved(path)]
            edits = [draw_edit(data, now, f"new {call} {n}") for n in range(data.draw(SOME))]
            result = runner.submit(edit.run({"edits": edits})).result()
            assert not result.is_error, result.text
            assert sorted(cell.source for cell in saved(path)) == sorted(text for _, text in now)
            known = [id_ for id_, _ in now if id_]
            assert [cell.id for cell in saved(path) if cell.id in known] == known
        after = saved(path)
        assert len({change.name for change in chat.turn.cells}) == len(chat.turn.cells)
        revert(chat, undo=False)
        assert saved(path) == before
        revert(chat, undo=True)
        assert saved(path) == after


SOME = st.integers(1, 4)


def draw_edit(data, now, text):
    """Also makes it in `now`, where a new cell has no id yet."""
    ids = [id_ for id_, _ in now if id_]
    op = data.draw(st.sampled_from(["insert", "replace", "delete", "move"] if ids else ["insert"]))
    if op == "insert":
        now.append([None, text])
        return insert(data.draw(st.sampled_from([None, *ids])), text)
    id_ = data.draw(st.sampled_from(ids))
    cell = next(cell for cell in now if cell[0] == id_)
    if op == "replace":
        cell[1] = text
        return replace(id_, text)
    now.remove(cell)
    if op == "delete":
        return delete(id_)
    after = data.draw(st.sampled_from([None, *(other for other in ids if other != id_)]))
    now.insert([each[0] for each in now].index(after) + 1 if after else 0, cell)
    return move(id_, after)


@given(st.lists(st.integers(0, 30_000), max_size=40), st.integers(1, 60), st.integers(2000, 40_000))
def test_what_is_shown_fits_and_what_counts_as_shown_is_there(sizes, copies, budget):
    cells = [
        Cell(id=f"id-{n}", source=f"<{n}>" + "x" * size) for n, size in enumerate(sizes * copies)
    ]
    shown = show(cells, cells[::-1], budget=budget)
    assert len(shown.text) <= budget
    assert all(cell.source in shown.text for cell in shown.whole)


def test_a_focus_is_sent_again_only_as_far_as_it_has_changed():
    cells = [Cell(id=f"id-{n}", source=f"value_{n} = 1\n" * 30) for n in range(300)]
    teller = FocusTeller()

    def told(**more):
        focus = Focus(path="/a.ipynb", cells=cells, **{"active": "id-150", **more})
        return teller.tell(focus, "a.ipynb")[0]

    first = told().text
    assert cells[150].source in first and "id-299" in first and len(first) < BUDGET + 500
    assert told().unchanged
    cells[7] = Cell(id="id-7", source="typed = 1")
    del cells[9]
    news = told().text
    assert "typed = 1" in news and "then: id-9" in news and "value_" not in news
    elsewhere = told(active="id-290", selection="value").text
    assert "value_290" in elsewhere and "value_150" not in elsewhere and "<selected>" in elsewhere
    teller.forget()
    assert cells[149].source in told().text


def test_a_notebook_that_is_only_named_is_not_taken_for_the_default():
    assert "Give it as `path`" in FocusTeller().tell(Focus(path="/b.ipynb"), "b.ipynb")[0].text
