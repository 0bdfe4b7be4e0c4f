"""The notebook tools with no page open."""

import json

import nbformat
import psutil
import pytest
from nbformat import v4

import opencli_nb as oc
from opencli_nb.cells.reading import BUDGET
from opencli_nb.chat import registry
from opencli_nb.render.cards import card_html
from opencli_nb.testing import Reply, tool_use
from tests.model_requests import asked, offered
from tests.notebooks import (
    ENDLESS,
    PLOT,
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
    tool_steps,
)
from tests.processes import alive
from tests.waiting import until


@pytest.fixture
def path(folder):
    notebook = make_notebook("x = 20", "print(x + y)", "print('end')")
    notebook.cells[1].outputs = [v4.new_output("stream", text="the old output\n")]
    notebook.cells[1].execution_count = 7
    nbformat.write(notebook, folder / "analysis.ipynb")
    return folder / "analysis.ipynb"


def allowing(path, **options):
    return oc.Chat(notebook=path, approve=lambda request: True, **options)


def sources(path):
    return [cell.source for cell in saved(path)]


def kernels():
    children = psutil.Process().children()
    return [child for child in alive(children) if "ipykernel_launcher" in child.cmdline()]


def test_one_call_mends_a_cell_adds_a_plot_and_runs_both(model, path):
    requests = []
    model.add(read(), edit(replace("b", "x = 20; print(x + 1)"), insert("b", PLOT), run=True))
    chat = oc.Chat(notebook=path.name, approve=lambda request: not requests.append(request))
    turn = chat.ask("Fix it, and plot")
    reading, editing = tool_steps(turn)
    assert "print(x + y)" in reading.output and "the old output" in reading.output
    assert "21" in editing.output and len(editing.images) == 1
    assert editing.images[0].data in str(asked(model)[-1].body)

    (request,) = requests
    card = card_html(request, str(path.parent))
    assert request.kind == "kernel-run" and "Change and run cells?" in card
    assert "print(x + y" in card and "plt.plot" in card
    _, mended, plot, _ = saved(path)
    assert printed(mended) == "21\n" and "image/png" in plot.outputs[0].data
    assert turn.cells[["number", "action"]].to_numpy().tolist() == [[2, "changed"], [3, "added"]]
    assert turn.changes.empty

    (kernel,) = kernels()
    chat.close()
    assert not alive([kernel])


def test_a_revert_restores_cells_with_outputs_and_leaves_the_users_edits(model, path):
    before = saved(path)
    edits = replace("b", "print(1)"), delete("a"), insert("c", "# Notes", type="markdown")
    model.add(read(), edit(*edits), edit(move("c", None)))
    chat = allowing(path, name="job")
    chat.ask("Go")
    assert sources(path) == ["print('end')", "print(1)", "# Notes"]
    notebook = nbformat.read(path, 4)
    notebook.cells.insert(2, v4.new_code_cell("mine = 1", id="mine"))
    nbformat.write(notebook, path)
    with_mine = saved(path)

    registry.close_all()
    turn = oc.Chat("job").turns[0]
    assert len(turn.revert().restored) == 4 and turn.cells.reverted.all()
    assert [cell for cell in saved(path) if cell.id != "mine"] == before
    assert "mine = 1" in sources(path)
    turn.undo_revert()
    assert saved(path) == with_mine
    turn.revert("analysis.ipynb old cell 1")
    assert sources(path)[0] == "x = 20" and "print(1)" in sources(path)


def test_a_revert_that_would_lose_work_changes_neither_cells_nor_files(model, path, folder):
    writing = Reply(tool_use("Write", file_path="a.txt", content="x"))
    model.add(read(), edit(replace("a", "x = 1"), replace("b", "print(1)")), writing)
    turn = allowing(path).ask("Go")
    path.write_text(path.read_text().replace("print(1)", "print(1, 'mine')"))
    with pytest.raises(oc.RevertError, match=r"cell 2 \(it has changed since") as refusal:
        turn.revert()
    assert sources(path)[0] == "x = 1" and (folder / "a.txt").exists()
    turn.revert(*refusal.value.restorable)
    assert sources(path)[:2] == ["x = 20", "print(1, 'mine')"] and not (folder / "a.txt").exists()


def test_an_edit_to_a_cell_that_has_changed_is_refused_whole_with_the_new_source(model, path):
    cards = []
    chat = oc.Chat(notebook=path, approve=lambda request: not cards.append(request))
    model.add(read())
    chat.ask("Look")
    path.write_text(path.read_text().replace("x + y", "x + mine"))
    both = insert(None, "import os"), replace("b", "print(x)")
    model.add(edit(*both))
    assert "print(x + mine)" in tool_steps(chat.ask("Edit"))[0].output
    assert len(saved(path)) == 3 and not cards
    model.add(edit(*both))
    assert len(chat.ask("Again").cells) == 2


def test_a_change_made_while_the_card_waits_is_not_overwritten(model, path):
    def approve_after_typing(request):
        path.write_text(path.read_text().replace("x + y", "x + mine"))
        return True

    model.add(read(), edit(replace("b", "print(x)")))
    turn = oc.Chat(notebook=path, approve=approve_after_typing).ask("Go")
    assert tool_steps(turn)[1].status == "error" and sources(path)[1] == "print(x + mine)"
    assert turn.cells.empty


@pytest.mark.parametrize(
    ("mode", "kinds", "statuses"),
    [
        ("read", [], ["done", "denied", "denied"]),
        ("ask", ["edit", "kernel-run"], ["done", "denied", "denied"]),
        ("edit", ["kernel-run"], ["done", "done", "denied"]),
        ("sandbox", ["kernel-run"], ["done", "done", "denied"]),
        ("unattended", [], ["done", "done", "denied"]),
    ],
)
def test_the_modes_hold(model, path, mode, kinds, statuses):
    heard = []
    model.add(read(), edit(insert("a", "y = 1")), run_cells(["a"]))
    turn = oc.Chat(notebook=path, mode=mode, approve=lambda r: bool(heard.append(r.kind))).ask("Go")
    assert (heard, [step.status for step in tool_steps(turn)]) == (kinds, statuses)
    assert len(saved(path)) == 3 + (statuses[1] == "done") and not kernels()


def test_a_grant_is_for_one_notebook_and_others_ask_as_files_do(model, path, folder, tmp_path):
    for other in (folder / "other.ipynb", tmp_path / "far.ipynb"):
        nbformat.write(make_notebook("secret = 1"), other)
    (folder / "link.ipynb").symlink_to(tmp_path / "far.ipynb")
    heard = []

    def approve(request):
        heard.append(request.kind)
        return len(heard) == 1 and oc.Allow(remember=True)

    model.add(run_cells(["a"]), edit(insert("a", "print(x)"), run=True))
    model.add(run_cells(["a"], path="other.ipynb"), read(path="link.ipynb"))
    model.add(edit(insert(None, "1"), path="../far.ipynb"))
    chat = oc.Chat(notebook=path, mode="edit", approve=approve)
    steps = tool_steps(chat.ask("Go"))
    assert heard == ["kernel-run", "kernel-run", "read", "write-outside"]
    assert "20" in steps[1].output and "secret" not in steps[3].output
    assert [*map(str, chat.grants)] == ["running cells of analysis.ipynb"]


def test_a_restart_and_run_all_stops_at_the_first_error(model, path):
    model.add(edit(insert(None, "y = 1"), run=True), run_cells(["a", "b"]))
    chat = allowing(path)
    assert "21" in tool_steps(chat.ask("Go"))[1].output
    notebook = nbformat.read(path, 4)
    notebook.cells[0].source = "%%claude\nWould this ever end?"
    nbformat.write(notebook, path)
    model.add(run_cells("all", restart=True))
    (step,) = tool_steps(chat.ask("Check"))
    assert step.status == "error" and "NameError" in step.output and "left out: 1" in step.output
    assert [cell.execution_count for cell in saved(path)[1:]] == [1, 2, None]


def test_stop_interrupts_the_cell_and_keeps_what_it_printed(model, path, folder):
    slow = "import time; print('begun', flush=True); open('begun', 'w').close(); time.sleep(600)"
    model.add(edit(insert("a", slow), run=True))
    chat = allowing(path)
    turn = chat.send("Go")
    until((folder / "begun").exists, 60)
    turn.stop()
    assert len(turn.cells) == 1
    until(lambda: printed(saved(path)[1]) == "begun\n")
    assert saved(path)[1].outputs[-1].ename == "KeyboardInterrupt"
    model.add(run_cells(["c"]))
    assert "end" in tool_steps(chat.ask("Again"))[0].output


def test_a_cell_that_asks_fails_and_an_endless_one_is_interrupted(model, path):
    model.add(edit(insert("a", "input()"), run=True), edit(insert("a", ENDLESS), run=True))
    asking, endless = tool_steps(allowing(path).ask("Go"))
    assert "StdinNotImplementedError" in asking.output and "no variables" in asking.output
    assert "lines a second" in endless.output and path.stat().st_size < 5_000_000
    assert printed(saved(path)[1]).startswith("0\n1\n")


def test_outputs_are_cleared_updated_and_overwritten_as_in_a_page(model, path):
    source = """from IPython.display import clear_output, display
print("gone", flush=True); clear_output(wait=True)
shown = display(1, display_id=True)
for n in range(3): print(f"\\r{n}%", end="", flush=True)
shown.update(2)"""
    model.add(edit(insert("a", source), run=True))
    allowing(path).ask("Go")
    display, stream = saved(path)[1].outputs
    assert (display.data["text/plain"], stream.text) == ("2", "2%")


def test_a_notebook_that_has_gone_is_not_made_again_or_taken_for_another(model, path, folder):
    model.add(edit(insert("a", "1")))
    chat = allowing(path)
    turn = chat.ask("Go")
    path.rename(folder / "other.ipynb")
    model.add(edit(insert(None, "2")))
    assert "moved or deleted" in tool_steps(chat.ask("More"))[0].output and not path.exists()
    nbformat.write(v4.new_notebook(cells=[v4.new_code_cell("new")]), path)
    with pytest.raises(oc.RevertError, match="changed since"):
        turn.revert()


def test_a_kernel_that_dies_or_is_missing_is_reported(model, path, folder):
    nbformat.write(make_notebook("1", kernel="julia"), folder / "j.ipynb")
    model.add(edit(insert("a", "import os; os._exit(1)"), run=True), run_cells(["c"]))
    model.add(run_cells("all", path="j.ipynb"))
    died, again, missing = tool_steps(allowing(path).ask("Go"))
    assert "kernel died" in died.output and "end" in again.output
    assert "julia, is not installed" in missing.output


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (edit(insert("a", "1"), delete("nope")), "no cell with the id 'nope'"),
        (edit({"op": "replace", "id": "a"}), "missing required field `source`"),
        (edit(move("a", "a")), "no cell with the id"),
        (read(path="notes.txt"), "ends in .ipynb"),
        (read(path="missing.ipynb"), "No such file"),
        (edit(insert(None, "1"), path="damaged.ipynb"), "is damaged"),
    ],
)
def test_a_bad_call_names_its_cause_and_changes_nothing(model, path, folder, call, cause):
    (folder / "damaged.ipynb").write_text('{"cells": [<<<<<<< HEAD')
    before = {file: file.read_bytes() for file in folder.iterdir()}
    model.add(call)
    assert cause in tool_steps(allowing(path, mode="edit").ask("Go"))[0].output
    assert all(file.read_bytes() == content for file, content in before.items())


def test_a_notebook_is_made_and_an_old_one_gets_ids(model, folder):
    old = {"cells": [{"cell_type": "markdown", "metadata": {}, "source": ["Größe\r\n", "😀"]}]}
    old |= {"metadata": {"mine": 1}, "nbformat": 4, "nbformat_minor": 2}
    (folder / "old.ipynb").write_text(json.dumps(old), encoding="utf-8-sig")
    (folder / "old.ipynb").chmod(0o664)
    model.add(edit(insert(None, "1"), insert(None, "2")))
    model.add(edit(insert("cell-0", "3"), path="old.ipynb"))
    allowing("new.ipynb").ask("Go")
    assert sources(folder / "new.ipynb") == ["1", "2"]
    assert sources(folder / "old.ipynb") == ["Größe\r\n😀", "3"]
    assert (folder / "old.ipynb").stat().st_mode & 0o777 == 0o664


def test_a_huge_notebook_is_read_within_the_budget(model, folder):
    cells = [v4.new_code_cell(f"value_{n} = compute({n})\n" * 20) for n in range(500)]
    for cell in cells:
        cell.outputs = [v4.new_output("stream", text="0123456789" * 10_000)]
    cells[321].outputs = [v4.new_output("error", ename="KeyError", evalue="'prize'", traceback=[])]
    (folder / "big.ipynb").write_text(json.dumps(v4.new_notebook(cells=cells)))
    model.add(read(), read(cells=["#400-401"]))
    whole, part = tool_steps(allowing("big.ipynb").ask("Look"))
    assert len(whole.output) < BUDGET + 200 and "KeyError: 'prize'" in whole.output
    assert all(cell.id[:8] in whole.output for cell in cells)
    assert part.output.count("<cell ") == 2 and "value_400 =" in part.output


def test_the_budget_holds_in_any_script(model, folder):
    nbformat.write(make_notebook(*["# 売上の合計\n" * 400] * 26), folder / "wide.ipynb")
    model.add(read())
    (step,) = tool_steps(allowing("wide.ipynb").ask("Look"))
    assert BUDGET / 2 < len(step.output.encode()) < BUDGET + 200


def test_a_plain_chat_has_no_such_tools(chat, model):
    chat.ask("Hi")
    assert not [name for name in offered(asked(model)[0]) if "notebook__" in name]
    with pytest.raises(oc.OpencliError, match="not a notebook"):
        oc.Chat(notebook="analysis.py")
