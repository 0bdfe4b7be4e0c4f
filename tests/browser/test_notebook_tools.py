"""The notebook tools, on a notebook that is open in a page."""

import json
import re
import sys
import sysconfig
from contextlib import suppress

import nbformat
import pytest
from nbformat.reader import NotJSONError
from playwright.sync_api import expect

import opencli_nb as oc
from opencli_nb.cells.labs import open_notebooks
from opencli_nb.testing import Reply, tool_use
from tests.jupyterlab import Lab, running_lab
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
from tests.panels import open_notebook
from tests.waiting import until

CELLS = "[...notebookPanel.model.cells].map((cell) => cell.sharedModel.toJSON())"
WAITING = "import os, time\nwhile not os.path.exists('{}'): time.sleep(0.05)\nprint('over')"
PLACE = """({
  active: notebookPanel.content.activeCell.model.id,
  mode: notebookPanel.content.mode,
  cursor: notebookPanel.content.activeCell.editor.getCursorPosition(),
  top: Math.round(notebookPanel.content.activeCell.node.getBoundingClientRect().top),
})"""


@pytest.fixture
def own_lab(tmp_path, folder, model, home):
    """Under a base URL, with this test's home. Its kernel "bare" cannot import opencli_nb."""
    spec = {
        "argv": [sys.executable, "-S", "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "env": {"PYTHONPATH": sysconfig.get_path("purelib")},
        "display_name": "bare",
        "language": "python",
    }
    (place := home / ".local/share/jupyter/kernels/bare").mkdir(parents=True)
    (place / "kernel.json").write_text(json.dumps(spec))
    with running_lab(tmp_path / "lab", root=folder, base_url="/user/me/", inherit=True) as lab:
        yield lab
        assert not lab.errors


def show(lab, notebook, name="analysis.ipynb"):
    open_notebook(lab, notebook, name)
    until(lambda: lab.path in open_notebooks())
    return oc.Chat(notebook=lab.path, mode="edit", approve=lambda request: True)


def shown(lab):
    return [nbformat.from_dict(cell) for cell in lab.page.evaluate(CELLS)]


def printed_on_disk(path):
    """None while Jupyter is writing the file, which it does in place."""
    with suppress(NotJSONError):
        return [printed(cell) for cell in saved(path)]


def type_into(lab, index, text):
    lab.cell(index).locator(".cm-content").click()
    lab.page.keyboard.press("ControlOrMeta+End")
    lab.page.keyboard.type(text)


def test_cells_are_mended_run_undone_and_reverted_around_unsaved_work(own_lab, model):
    lab = own_lab
    checking = "import importlib.util as u; x = 20; print(u.find_spec('opencli_nb'))"
    chat = show(lab, make_notebook(checking, "print(x + y)", "z = 1", kernel="bare"))
    lab.run_all()
    expect(lab.cell(1)).to_contain_text("NameError")
    type_into(lab, 2, "  # unsaved")
    model.add(read(), edit(replace("b", "print(x + 1)"), insert("b", PLOT), run=True))
    turn = chat.ask("Fix it, and plot")
    reading, editing = tool_steps(turn)
    assert all(text in reading.output for text in ("None", "NameError", "# unsaved"))
    assert "21" in editing.output and len(editing.images) == 1
    expect(lab.cell(1).locator(".jp-OutputArea")).to_have_text("21")
    expect(lab.cell(2).locator("img")).to_be_visible()
    expect(lab.page.locator(".oc-by-agent")).to_have_count(2)
    assert len(saved(lab.path)) == 3  # the user's work is theirs to save
    model.add(read())
    assert len(tool_steps(chat.ask("Look"))[0].images) == 1

    lab.page.keyboard.type(" still")
    turn.revert()
    assert lab.sources() == [checking, "print(x + y)", "z = 1  # unsaved still"]
    expect(lab.cell(1)).to_contain_text("NameError")
    expect(lab.page.locator(".oc-by-agent")).to_have_count(0)
    turn.undo_revert()
    expect(lab.cell(2).locator("img")).to_be_visible()

    model.add(edit(replace("a", "x = 5"), insert("a", "# Title", type="markdown")))
    chat.ask("More")
    expect(lab.cell(1).locator("h1")).to_contain_text("Title")
    lab.page.keyboard.press("Escape")
    lab.page.keyboard.press("z")
    assert "# Title" not in lab.sources()
    type_into(lab, 0, "")
    lab.page.keyboard.press("ControlOrMeta+z")
    assert lab.sources()[0] == checking

    type_into(lab, 0, "  # mine")
    model.add(edit(replace("a", "x = 6")))
    assert "# mine" in tool_steps(chat.ask("Change"))[0].output
    assert lab.sources()[0].endswith("# mine")


def test_the_cursor_and_the_view_stay_where_they_are(own_lab, model):
    lab = own_lab
    notebook = make_notebook(*(f"value = {n}\n\nprint(value)" for n in range(26)))
    chat = show(lab, notebook)
    lab.page.evaluate("notebookPanel.content.activeCellIndex = 20")
    lab.page.evaluate("notebookPanel.content.scrollToItem(20, 'center')")
    lab.page.locator(".jp-Cell.jp-mod-active .cm-line").last.click()
    before = lab.page.evaluate(PLACE)
    edits = [insert("a", "print('new\\n' * 9)"), insert("t", "1"), delete("c"), move("z", None)]
    model.add(read(), edit(*edits, replace("u", "value = 200\n\nprint(value)"), run=True))
    assert tool_steps(chat.ask("Go"))[1].status == "done"
    until(lambda: "200\n" in (printed_on_disk(lab.path) or ()))
    assert lab.page.evaluate(PLACE) == before and before["mode"] == "edit"
    assert [cell.id for cell in shown(lab)] == [cell.id for cell in saved(lab.path)]


def test_stop_interrupts_only_the_agents_cell_and_a_restart_runs_all(own_lab, model, folder):
    lab = own_lab
    chat = show(lab, make_notebook(WAITING.format("mine"), "print('on'); " + WAITING.format("its")))
    lab.run(0)
    model.add(run_cells(["b"]))
    turn = chat.send("Run")
    until(lambda: [step for step in tool_steps(turn) if not chat.requests])
    turn.stop()
    (folder / "mine").touch()
    expect(lab.cell(0).locator(".jp-OutputArea")).to_have_text("over")

    model.add(run_cells(["b"]))
    turn = chat.send("Run")
    expect(lab.cell(1).locator(".jp-OutputArea")).to_have_text("on")
    turn.stop()
    expect(lab.cell(1)).to_contain_text("KeyboardInterrupt")

    (folder / "its").touch()
    model.add(run_cells("all", restart=True))
    assert tool_steps(chat.ask("Check"))[0].status == "done"
    assert [cell.execution_count for cell in shown(lab)] == [1, 2]

    (folder / "its").unlink()
    model.add(run_cells(["b"]))
    turn = chat.send("Run")
    expect(lab.cell(1).locator(".jp-OutputArea")).to_have_text("on")
    lab.page.evaluate("notebookPanel.dispose()")
    until(lambda: not open_notebooks())
    turn.stop()
    until(lambda: "KeyboardInterrupt" in lab.path.read_text())


def test_two_tabs_and_then_none(own_lab, model, folder):
    lab = own_lab
    chat = show(lab, make_notebook("x = 20"))
    lab.run(0)
    lab.wait_for(0)
    lab.save()
    page = lab.page.context.new_page()
    page.goto(re.sub(r"/lab.*", "/lab/workspaces/second?reset", lab.page.url))
    second = Lab(page, folder)
    show(second, None)
    model.add(edit(insert("a", "print(x + 1)"), run=True))
    chat.ask("One")
    for tab in (lab, second):
        expect(tab.cell(1).locator(".jp-OutputArea")).to_have_text("21")

    page.close()
    lab.page.evaluate("notebookPanel.dispose()")
    until(lambda: not open_notebooks())
    model.add(edit(insert("a", "print(x + 2)"), run=True))
    assert "22" in tool_steps(chat.ask("Two"))[0].output  # so in the notebook's running kernel
    show(lab, None)
    expect(lab.cell(1).locator(".jp-OutputArea")).to_have_text("22")
    type_into(lab, 0, "  # later")
    assert lab.save().cells[0].source == "x = 20  # later"
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)


def test_edit_tools_keep_off_an_open_notebook_and_editors_reload(own_lab, model, folder):
    lab = own_lab
    for name in ("clean.py", "typed.py"):
        (folder / name).write_text("old\n")
        lab.command("docmanager:open", path=name)
        current = "name => jupyterapp.shell.currentWidget?.context?.path === name"
        lab.page.wait_for_function(current, arg=name)
        expect(lab.page.locator(".jp-FileEditor:visible")).to_contain_text("old")
    lab.page.locator(".jp-FileEditor:visible .cm-line").last.click()
    lab.page.keyboard.type("mine")
    show(lab, make_notebook("x = 1"))
    before = lab.path.read_bytes()
    model.add(Reply(tool_use("Read", file_path=str(lab.path))))
    model.add(
        Reply(tool_use("NotebookEdit", notebook_path=str(lab.path), cell_id="a", new_source="2"))
    )
    model.add(Reply(tool_use("Bash", command="echo new | tee clean.py typed.py")))
    steps = tool_steps(oc.Chat(mode="allow-all").ask("Go"))
    assert "open in Jupyter" in steps[1].output and lab.path.read_bytes() == before
    texts = """Object.fromEntries([...jupyterapp.shell.widgets("main")]
      .filter((tab) => tab.content.editor)
      .map(({context}) => [context.path, context.model.toString()]))"""
    until(lambda: lab.page.evaluate(texts)["clean.py"] == "new\n")
    assert lab.page.evaluate(texts)["typed.py"] == "old\nmine"


def test_a_cell_chat_reads_its_notebook_and_edits_it_only_if_told_to(own_lab, model):
    lab = own_lab
    cells = "%load_ext opencli_nb\nx = 20", "x + y", "%%claude\nWhy?", "%%claude --notebook\nFix it"
    show(lab, make_notebook(*cells))
    lab.run(0)
    lab.run(1)
    expect(lab.cell(1)).to_contain_text("NameError")
    model.add(read(), Reply("There is no y."))
    lab.run(2)
    lab.wait_for(2)
    assert "NameError" in asked(model)[-1].history and 'running="now"' in asked(model)[-1].history
    assert [name for name in offered(asked(model)[-1]) if "notebook__" in name] == [
        "mcp__notebook__read_notebook"
    ]

    model.add(edit(replace("b", "print(x + 1)"), run=True), run_cells("all", restart=True))
    card = lab.run(3).locator(".oc-card")
    for title in ("Change and run cells?", "Restart the kernel"):
        expect(card).to_contain_text(title)
        card.get_by_role("button", name="Allow once").click()
    lab.wait_for(3)
    expect(lab.cell(1).locator(".jp-OutputArea")).to_have_text("21")
    assert "cannot restart it" in asked(model)[-1].history
    lab.cell(3).get_by_role("button", name="Revert", exact=True).click()
    lab.cell(3).get_by_role("button", name="Revert 1 cell").click()
    expect(lab.cell(1)).to_contain_text("NameError")


@pytest.mark.parametrize("leave", ["reload", "close", "rename"])
def test_a_run_outlasts_the_page_and_the_name(own_lab, model, folder, leave):
    lab = own_lab
    chat = show(lab, make_notebook("x = 20"))
    slow = "print('on'); " + WAITING.format("go")
    model.add(edit(insert("a", slow), insert("a", "print(over := 'last')"), run=True))
    saved_at = "notebookPanel.context.contentsModel.last_modified"
    before = lab.page.evaluate(saved_at)
    turn = chat.send("Run")
    expect(lab.cell(1).locator(".jp-OutputArea")).to_have_text("on")
    until(lambda: lab.page.evaluate(saved_at) != before)  # a rename would fail a save under way
    name = "renamed.ipynb" if leave == "rename" else lab.path.name
    if leave == "reload":
        lab.page.reload()
        lab.page.wait_for_function("window.jupyterapp")
    elif leave == "close":
        lab.page.evaluate("notebookPanel.dispose()")
    else:
        lab.page.evaluate("name => notebookPanel.context.rename(name)", name)
    (folder / "go").touch()
    (step,) = tool_steps(turn.wait())
    assert step.status == "done" and "over" in step.output and "last" in step.output
    until(lambda: printed_on_disk(folder / name) == ["", "on\nover\n", "last\n"])
    show(lab, None, name)
    expect(lab.cell(2).locator(".jp-OutputArea")).to_have_text("last")
    assert lab.execute("print(over)") == "last"
    model.add(edit(insert(None, "first = 1")))
    chat.ask("More")
    turn.revert()
    assert lab.sources() == ["first = 1", "x = 20"]
    assert [path.name for path in folder.glob("*.ipynb")] == [name]
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)


def test_a_cell_that_asks_waits_for_the_user_and_an_endless_one_is_interrupted(own_lab, model):
    lab = own_lab
    chat = show(lab, make_notebook("print(input('Name?') * 2)", ENDLESS))
    model.add(run_cells(["a"]))
    turn = chat.send("Run")
    lab.cell(0).locator(".jp-Stdin-input").fill("ab")
    lab.page.keyboard.press("Enter")
    assert "abab" in tool_steps(turn.wait())[0].output
    expect(lab.cell(0).locator(".jp-Stdin-input")).to_have_count(0)
    model.add(run_cells(["a"]))
    turn = chat.send("Run")
    expect(lab.cell(0).locator(".jp-Stdin-input")).to_be_visible()
    turn.stop()
    expect(lab.cell(0)).to_contain_text("KeyboardInterrupt")
    model.add(run_cells(["b"]))
    assert "lines a second" in tool_steps(chat.ask("Run"))[0].output


def test_in_notebook_7_an_old_notebook_is_edited_and_reverted_after_a_reload(
    tmp_path, folder, model
):
    old = make_notebook("x = 20", "print(x + y)")
    old.nbformat_minor = 4
    for cell in old.cells:
        del cell["id"]
    (folder / "old.ipynb").write_text(json.dumps(old))
    with running_lab(tmp_path / "lab", root=folder, app="notebook", inherit=True) as lab:
        lab.page.goto(f"{lab.server.address}notebooks/old.ipynb")
        lab.page.wait_for_function("window.jupyterapp")
        lab.switch_to("old.ipynb")
        until(lambda: lab.path in open_notebooks())
        second = shown(lab)[1].id
        model.add(read(), edit(replace(second, "x = 1"), insert(second, PLOT), run=True))
        turn = oc.Chat(notebook=lab.path, approve=lambda request: True).ask("Fix it")
        expect(lab.cell(2).locator("img")).to_be_visible()
        lab.page.wait_for_function("!notebookPanel.model.dirty")
        lab.page.reload()
        expect(lab.cell(2).locator("img")).to_be_visible()
        until(lambda: lab.path in open_notebooks())
        turn.revert()
        expect(lab.page.locator(".jp-Cell")).to_have_count(2)
        expect(lab.cell(1)).to_contain_text("print(x + y)")
        assert not lab.errors


def test_a_recorded_chat_replays_its_edits_in_its_own_notebook(own_lab, model, tmp_path):
    lab = own_lab
    start = "%load_ext opencli_nb\n%claude --record runs/a --notebook --mode allow-all\nx = 20"
    cells = start, "y = x", "%%claude\nPlot it"
    show(lab, make_notebook(*cells))
    long = "print('a line\\n' * 900)"  # more than a page gives of an output unasked
    model.add(read(), edit(replace("b", long), insert("b", PLOT), run=True), Reply("Plotted."))
    lab.run(0)
    lab.wait_for(0)
    lab.run(2)
    expect(lab.cell(3)).to_contain_text("Plotted.")
    lab.wait_for(3)
    paid = len(model.requests)
    lab.page.evaluate(
        "notebookPanel.model.sharedModel.addCell({ cell_type: 'raw', source: 'Unsaved' })"
    )
    exported = oc.export("runs/a", tmp_path / "run.zip", inputs=True)
    there = oc.Run(exported).replay(tmp_path / "there").folder
    assert printed(saved(there / "analysis.ipynb")[1]).count("a line") == 900
    assert saved(there / "analysis.ipynb")[-1].source == "Unsaved"

    lab.run_all()  # with the edits in place
    expect(lab.cell(3)).to_contain_text("No model was called")
    lab.wait_for(3)
    lab.page.evaluate("""() => {
      const { sharedModel } = notebookPanel.model;
      sharedModel.deleteCell(2);
      sharedModel.cells[1].setSource("y = x");
      sharedModel.addCell({ cell_type: "code", source: "mine = 1" });
    }""")
    lab.run(0)
    lab.wait_for(0)
    lab.run(2)
    expect(lab.cell(2).locator("img")).to_be_visible()
    lab.wait_for(3)
    assert lab.sources() == [start, long, PLOT, cells[2], "Unsaved", "mine = 1"]
    assert len(model.requests) == paid


def test_a_zip_has_the_unsaved_cells_that_each_turn_found(own_lab, model, tmp_path):
    lab = own_lab

    def type_into(index, source):
        typing = "([at, text]) => notebookPanel.model.sharedModel.cells[at].setSource(text)"
        lab.page.evaluate(typing, [index, source])

    show(lab, make_notebook("x = 1", "y = 1", "z = 1"))
    on_disk = lab.path.read_bytes()
    model.add(read(), edit(replace("a", "x = 3")), Reply("One."))
    model.add(read(), edit(replace("b", "y = 3")), Reply("Two."))
    with oc.Chat(record="runs/a", notebook=lab.path, mode="edit") as chat:
        type_into(0, "x = 2")
        chat.ask("One")
        type_into(2, "z = 2")
        chat.ask("Two")
    run = oc.Run(oc.export(chat, tmp_path / "run.zip", inputs=True))
    for turns, sources in ((1, "x = 3,y = 1,z = 1"), (2, "x = 3,y = 3,z = 2")):
        there = run.replay(tmp_path / f"after-{turns}", turns=turns).folder
        assert ",".join(cell.source for cell in saved(there / "analysis.ipynb")) == sources
    assert lab.path.read_bytes() == on_disk

    type_into(2, "z = 4")  # so that nothing has `z = 2` any more
    (told,) = oc.export(chat, tmp_path / "run.zip", inputs=True).replay[:1]
    assert "will not replay without analysis.ipynb" in told
