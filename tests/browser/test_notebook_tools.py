"""The notebook tools, on a notebook that is open in a page."""

import json
import os
import signal
import sys
import sysconfig
import threading
from contextlib import suppress
from pathlib import Path

import nbformat
import pytest
from nbformat.reader import NotJSONError
from playwright.sync_api import expect

import opencli_nb as oc
from opencli_nb.cells.labs import open_notebooks, unsaved_files
from opencli_nb.files import write_atomically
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
from tests.panels import Panel, open_notebook
from tests.waiting import until

CELLS = "[...notebookPanel.model.cells].map((cell) => cell.sharedModel.toJSON())"
WAITING = "import os, time\nwhile not os.path.exists('{}'): time.sleep(0.05)\nprint('over')"
DEAF = """import signal, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
print("on")
time.sleep(600)"""
PLACE = """({
  active: notebookPanel.content.activeCell.model.id,
  mode: notebookPanel.content.mode,
  cursor: notebookPanel.content.activeCell.editor.getCursorPosition(),
  top: Math.round(notebookPanel.content.activeCell.node.getBoundingClientRect().top),
})"""


def add_bare_kernel(lab):
    """It cannot import opencli_nb."""
    spec = {
        "argv": [sys.executable, "-S", "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "env": {"PYTHONPATH": sysconfig.get_path("purelib")},
        "display_name": "bare",
        "language": "python",
    }
    write_atomically(
        Path.home() / ".local/share/jupyter/kernels/bare/kernel.json", json.dumps(spec)
    )
    lab.page.evaluate("jupyterapp.serviceManager.kernelspecs.refreshSpecs()")


def show(lab, notebook, name="analysis.ipynb", status="idle"):
    open_notebook(lab, notebook, name, status)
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


def close(lab, *, discard=False):
    """Returns once the server has saved what it is going to."""
    lab.page.evaluate("notebookPanel.close()" if discard else "notebookPanel.dispose()")
    if discard:
        lab.page.locator(".jp-Dialog").get_by_role("button", name="Discard").click()
    until(lambda: not open_notebooks())
    lab.wait_for_launcher()


def test_cells_are_mended_run_undone_and_reverted_around_unsaved_work(module_lab, model):
    lab = module_lab
    add_bare_kernel(lab)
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


def test_the_cursor_and_the_view_stay_where_they_are(module_lab, model):
    lab = module_lab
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


def test_stop_interrupts_only_the_agents_cell_and_a_restart_runs_all(module_lab, model):
    lab = module_lab
    chat = show(lab, make_notebook(WAITING.format("mine"), "print('on'); " + WAITING.format("its")))
    lab.run(0)
    model.add(run_cells(["b"]))
    turn = chat.send("Run")
    until(lambda: [step for step in tool_steps(turn) if not chat.requests])
    turn.stop()
    (lab.root / "mine").touch()
    expect(lab.cell(0).locator(".jp-OutputArea")).to_have_text("over")

    model.add(run_cells(["b"]))
    turn = chat.send("Run")
    expect(lab.cell(1).locator(".jp-OutputArea")).to_have_text("on")
    lab.run(0)  # queued behind the agent's
    turn.stop()
    expect(lab.cell(1)).to_contain_text("KeyboardInterrupt")
    lab.wait_for(0)

    (lab.root / "its").touch()
    model.add(run_cells("all", restart=True))
    assert tool_steps(chat.ask("Check"))[0].status == "done"
    assert [cell.execution_count for cell in shown(lab)] == [1, 2]

    (lab.root / "its").unlink()
    model.add(run_cells(["b"]))
    turn = chat.send("Run")
    expect(lab.cell(1).locator(".jp-OutputArea")).to_have_text("on")
    lab.page.evaluate("notebookPanel.dispose()")
    until(lambda: not open_notebooks())
    turn.stop()
    until(lambda: "KeyboardInterrupt" in lab.path.read_text())


def test_two_tabs_and_then_none(module_lab, model):
    lab = module_lab
    chat = show(lab, make_notebook("x = 20"))
    lab.run(0)
    lab.wait_for(0)
    lab.save()
    with lab.second_tab() as second:
        show(second, None)
        model.add(edit(insert("a", "print(x + 1)"), run=True))
        chat.ask("One")
        for tab in (lab, second):
            expect(tab.cell(1).locator(".jp-OutputArea")).to_have_text("21")

    lab.page.evaluate("notebookPanel.dispose()")
    until(lambda: not open_notebooks())
    model.add(edit(insert("a", "print(x + 2)"), run=True))
    assert "22" in tool_steps(chat.ask("Two"))[0].output  # so in the notebook's running kernel
    show(lab, None)
    expect(lab.cell(1).locator(".jp-OutputArea")).to_have_text("22")
    type_into(lab, 0, "  # later")
    assert lab.save().cells[0].source == "x = 20  # later"
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)


def test_a_restart_from_another_tab_ends_the_agents_run(module_lab, model):
    lab = module_lab
    chat = show(lab, make_notebook(DEAF, "print('next')"))
    with lab.second_tab() as second:
        show(second, None)
        type_into(lab, 1, "  # unsaved, so the agent works in this tab")
        model.add(run_cells(["a"]))
        turn = chat.send("Run")
        expect(lab.cell(0).locator(".jp-OutputArea")).to_have_text("on")
        second.restart()
        assert "restarted" in tool_steps(turn.wait(60))[0].output
    model.add(run_cells(["b"]))
    assert "next" in tool_steps(chat.ask("Again", timeout=60))[0].output


def test_a_kernel_that_was_shut_down_is_started_and_a_restart_outlasts_a_reload(module_lab, model):
    lab = module_lab
    chat = show(lab, make_notebook("print('ran')"))
    lab.end_own_kernel()
    model.add(run_cells("all", restart=True))
    assert "so one was started" in tool_steps(chat.ask("Check", timeout=60))[0].output
    expect(lab.cell(0).locator(".jp-OutputArea")).to_have_text("ran")
    until(lambda: printed_on_disk(lab.path) == ["ran\n"])

    lab.page.route("**/restart*", lambda route: None, times=1)  # so the reload cuts it off
    model.add(run_cells("all", restart=True))
    with lab.page.expect_request("**/restart*"):
        turn = chat.send("Again")
    lab.page.reload()
    (step,) = tool_steps(turn.wait(60))
    assert step.status == "done" and 'execution_count="1"' in step.output


def test_a_wait_for_the_users_cell_is_shown_and_outlasts_a_restart(module_lab, model):
    lab = module_lab
    cells = "import opencli_nb as oc\noc.Chat()", DEAF, "print('its')"
    show(lab, make_notebook(*cells))
    lab.run(0)  # from now on the kernel answers pages early, but must not answer the agent so
    expect(lab.run(1).locator(".jp-OutputArea")).to_have_text("on")
    panel = Panel(lab).show()
    model.add(run_cells(["c"]), Reply("Ran."))
    panel.send("Run")
    expect(panel.card).to_be_visible()
    lab.page.evaluate("void (window.kernel = notebookPanel.sessionContext.session.kernel.clone())")
    lab.page.evaluate("notebookPanel.dispose()")
    until(lambda: not open_notebooks())
    panel.button("Allow once").click()
    expect(panel.node.locator(".oc-status")).to_contain_text("Waiting for the kernel")
    lab.page.evaluate("kernel.restart().then(() => kernel.dispose())")
    panel.wait_for("Ran.")
    assert printed(saved(lab.path)[2]) == "its\n"


def test_run_all_from_a_cell_leaves_that_cell_out_and_adds_no_blank_lines(module_lab, model):
    lab = module_lab
    asking = "import opencli_nb as oc\noc.Chat(notebook=True, mode='allow-all').ask('Run all')"
    show(lab, make_notebook("print('one\\ntwo')", asking))
    model.add(run_cells("all"), Reply("Ran."))
    expect(lab.run(1).locator(".jp-OutputArea")).to_contain_text("Ran.", timeout=90_000)
    assert "use a chat were left out: 1" in asked(model)[-1].newest_turn
    assert printed(shown(lab)[0]) == "one\ntwo\n"


def test_edit_tools_keep_off_an_open_notebook_and_editors_reload(module_lab, model):
    lab = module_lab
    for name in ("clean.py", "typed.py"):
        (lab.root / name).write_text("old\n")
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


def test_edit_tools_wait_until_what_is_typed_in_an_editor_is_saved(module_lab, model):
    lab = module_lab
    file = lab.root / "load.py"
    file.write_text("old\n")
    lab.command("docmanager:open", path=file.name)
    editor = lab.page.locator(".jp-FileEditor:visible")
    expect(editor).to_contain_text("old")
    read = Reply(tool_use("Read", file_path=str(file)), when="Go", times=2)
    change = tool_use("Edit", file_path=str(file), old_string="old", new_string="new")
    model.add(read, Reply(change, times=2), Reply("Save it."), Reply(change))
    waits, typed = threading.Event(), threading.Event()
    chat = oc.Chat(approve=lambda request: waits.set() or typed.wait(30))
    turn = chat.send("Go")
    assert waits.wait(30)
    editor.locator(".cm-line").last.click()
    lab.page.keyboard.type("mine")
    until(lambda: file in unsaved_files())
    typed.set()
    _, approved, repeated = tool_steps(turn.wait())
    assert "unsaved changes" in approved.output and "unsaved changes" in repeated.output
    assert file.read_text() == "old\n"

    lab.page.keyboard.press("ControlOrMeta+s")
    until(lambda: not unsaved_files())
    turn = chat.ask("Go on")
    expect(editor).to_contain_text("newmine")

    editor.locator(".cm-line").last.click()
    lab.page.keyboard.type("more")
    until(lambda: file in unsaved_files())
    with pytest.raises(oc.RevertError, match="Unsaved changes in Jupyter would be lost"):
        turn.revert()
    assert "new" in file.read_text()


def test_a_cell_chat_reads_its_notebook_and_edits_it_only_if_told_to(module_lab, model):
    lab = module_lab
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


def test_a_cell_that_runs_inside_a_magic_stops_after_a_reload_and_keeps_its_text(module_lab, model):
    lab = module_lab
    slow = "print('so far'); open('began', 'w').close()\n" + WAITING.format("never")
    magic = "%%claude --notebook --mode allow-all\nRun"
    show(lab, make_notebook("%load_ext opencli_nb", slow, magic))
    lab.run(0)

    def begin():
        model.add(run_cells(["b"]))
        lab.run(2)
        until((lab.root / "began").exists)
        (lab.root / "began").unlink()

    begin()
    lab.reload(status="busy")
    expect(lab.cell(1).locator(".jp-OutputArea")).to_have_text("so far")
    expect(lab.cell(1).locator(".jp-InputArea-prompt")).to_have_text("[*]:")
    lab.cell(2).get_by_role("button", name="Stop").click()
    expect(lab.cell(1).locator(".jp-OutputArea")).to_contain_text("so far\nKeyboardInterrupt")
    expect(lab.cell(1).locator(".jp-InputArea-prompt")).to_have_text("[ ]:")
    expect(lab.cell(2)).to_contain_text("AgentError")
    lab.wait_for(2)
    begin()
    lab.interrupt()
    expect(lab.cell(1).locator(".jp-OutputArea")).to_contain_text("The user interrupted")
    expect(lab.cell(1).locator(".jp-OutputArea")).to_contain_text("so far")


@pytest.mark.parametrize("leave", ["reload", "close", "rename"])
def test_a_run_outlasts_the_page_and_the_name(module_lab, model, leave):
    lab = module_lab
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
        lab.reload(save=False, status=None)
        expect(lab.cell(1).locator(".jp-InputArea-prompt")).to_have_text("[*]:")
        expect(lab.cell(1).locator(".jp-OutputArea")).to_have_text("on")
    elif leave == "close":
        lab.page.evaluate("notebookPanel.dispose()")
    else:
        lab.page.evaluate("name => notebookPanel.context.rename(name)", name)
    (lab.root / "go").touch()
    (step,) = tool_steps(turn.wait())
    assert step.status == "done" and "over" in step.output and "last" in step.output
    until(lambda: printed_on_disk(lab.root / name) == ["", "on\nover\n", "last\n"])
    show(lab, None, name)
    expect(lab.cell(2).locator(".jp-OutputArea")).to_have_text("last")
    assert printed(shown(lab)[1]) == "on\nover\n"
    assert lab.execute("print(over)") == "last"
    model.add(edit(insert(None, "first = 1")))
    chat.ask("More")
    turn.revert()
    assert lab.sources() == ["first = 1", "x = 20"]
    assert [path.name for path in lab.root.glob("*.ipynb")] == [name]
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)


def test_a_run_outlasts_the_page_also_if_the_kernel_was_slow_to_answer(module_lab, model):
    lab = module_lab
    show(lab, make_notebook("print('on'); " + WAITING.format("go")))
    kernel = int(lab.execute("import os; print(os.getpid())"))
    panel = Panel(lab).show()
    model.add(run_cells(["a"]), Reply("Ran."))
    panel.send("Run")
    expect(panel.card).to_be_visible()
    os.kill(kernel, signal.SIGSTOP)
    try:
        panel.button("Allow once").click()
        expect(panel.node.locator(".oc-status")).to_contain_text("Waiting for the kernel")
    finally:
        os.kill(kernel, signal.SIGCONT)
    expect(lab.cell(0).locator(".jp-OutputArea")).to_have_text("on")
    close(lab)
    (lab.root / "go").touch()
    panel.wait_for("Ran.")
    assert printed(saved(lab.path)[0]) == "on\nover\n"


@pytest.mark.parametrize("leave", ["reload", "close"])
def test_the_agents_unsaved_cells_outlast_the_page_and_the_users_stay_out(module_lab, model, leave):
    lab = module_lab
    chat = show(lab, make_notebook("a = 1", "b = 1", "c = 1", "d = 1"))
    type_into(lab, 0, "  # mine")  # so the page does not save
    type_into(lab, 1, "  # mine too")
    bold = "from IPython.display import HTML\nHTML('<b style=\"position: relative\">new</b>')"
    edits = replace("b", "print(2)"), insert("b", bold), delete("c"), move("d", None)
    model.add(read(), edit(*edits, run=True), run_cells(["a"]))
    turn = chat.ask("Go")
    assert len(saved(lab.path)) == 4 and saved(lab.path)[0].id == "a"
    if leave == "reload":
        lab.reload(save=False)
    else:
        close(lab, discard=True)
        show(lab, None)
    assert lab.sources() == ["d = 1", "a = 1", "print(2)", bold]
    expect(lab.cell(2).locator(".jp-OutputArea")).to_have_text("2")
    assert shown(lab)[3].metadata.trusted
    until(lambda: lab.path in open_notebooks())
    turn.revert()
    assert lab.sources() == ["a = 1", "b = 1  # mine too", "c = 1", "d = 1"]


def test_what_was_saved_or_dropped_since_is_not_saved_again(module_lab, model):
    lab = module_lab
    chat = show(lab, make_notebook("a = 1", "b = 1"))
    for ending in ("notebookPanel.context.save()", "notebookPanel.context.revert()"):
        type_into(lab, 0, "#")
        model.add(read(), edit(replace("b", f"b = {ending!r}")))
        chat.ask("Go")
        lab.page.evaluate("notebookPanel.model.sharedModel.cells[1].setSource('mine')")
        lab.page.evaluate(ending)
        close(lab)
        assert saved(lab.path)[1].source == "mine"
        show(lab, None)


def test_a_notebook_that_is_closed_during_its_save_shows_no_error(module_lab, model):
    lab = module_lab
    chat = show(lab, make_notebook("a = 1"))
    lab.page.evaluate("""void notebookPanel.context.saveState.connect(() => {
      notebookPanel.dispose();
      notebookPanel.context.dispose();
    })""")
    model.add(edit(insert("a", "b = 1")))
    chat.ask("Go")
    until(lambda: not open_notebooks())
    assert [cell.source for cell in saved(lab.path)] == ["a = 1", "b = 1"]
    lab.wait_for_launcher()
    assert not lab.page.locator(".jp-Dialog").all_inner_texts()


def test_what_the_user_has_undone_or_reverted_is_not_saved(module_lab, model):
    lab = module_lab
    chat = show(lab, make_notebook("a = 1", "b = 1", "c = 1", "d = 1"))
    type_into(lab, 0, "  # mine")
    model.add(read(), edit(replace("a", "a = 2")))
    chat.ask("To revert").revert()
    model.add(
        edit(replace("b", "b = 2"), replace("c", "c = 2"), replace("d", "d = 2")),
        edit(replace("d", "d = 3"), insert("d", "e = 1")),
    )
    chat.ask("To undo")
    for index, keys in ((1, "z"), (2, "zy"), (3, "z")):
        type_into(lab, index, "")
        for key in keys:
            lab.page.keyboard.press("ControlOrMeta+z" if key == "z" else "ControlOrMeta+Shift+z")
    type_into(lab, 1, "0")
    lab.page.evaluate("jupyterapp.commands.execute('notebook:undo-cell-action')")
    assert lab.sources() == ["a = 1  # mine", "b = 10", "c = 2", "d = 2"]
    lab.reload(save=False)
    assert lab.sources() == ["a = 1", "b = 1", "c = 2", "d = 2"]


def test_the_agents_cells_follow_a_rename_that_their_page_has_not_heard_of(module_lab, model):
    lab = module_lab
    chat = show(lab, make_notebook("a = 1"))
    type_into(lab, 0, "  # mine")
    model.add(edit(insert("a", "b = 1")))
    chat.ask("Go")
    address = f"{lab.server.address}api/contents/analysis.ipynb?token={lab.server.token}"
    assert lab.page.request.patch(address, data={"path": "other.ipynb"}).ok
    close(lab, discard=True)
    assert [cell.source for cell in saved(lab.root / "other.ipynb")] == ["a = 1", "b = 1"]
    assert not lab.path.exists()


def test_the_users_tags_are_theirs_to_save(module_lab, model):
    lab = module_lab
    chat = show(lab, make_notebook("a = 1", "b = 1"))
    model.add(edit(insert("b", "print(1)"), run=True))
    chat.ask("Go")
    lab.page.wait_for_function("!notebookPanel.model.dirty")
    lab.page.evaluate("notebookPanel.model.cells.get(0).setMetadata('tags', ['mine'])")
    model.add(edit(insert("b", "c = 1")))
    chat.ask("More")
    close(lab, discard=True)
    cells = saved(lab.path)
    assert len(cells) == 4 and "tags" not in cells[0].metadata


def test_a_kernel_knows_which_open_notebook_is_its_own(module_lab):
    lab = module_lab
    code = """%reload_ext opencli_nb
from opencli_nb.chat.program import this_program
print(this_program().kernel.notebook_path().name)"""
    show(lab, make_notebook("2"), "second.ipynb")
    show(lab, make_notebook("1"), "first.ipynb")
    assert lab.execute(code) == "first.ipynb"
    lab.page.evaluate("window.first = notebookPanel, null")
    lab.switch_to("second.ipynb")
    lab.page.evaluate("""async () => {
      const { id } = first.sessionContext.session.kernel;
      await notebookPanel.sessionContext.changeKernel({ id });
      first.dispose();
    }""")
    until(lambda: lab.execute(code) == "second.ipynb")
    lab.page.evaluate("notebookPanel.context.rename('third.ipynb')")
    show(lab, make_notebook("3"), "second.ipynb")
    lab.switch_to("third.ipynb")
    assert lab.execute(code) == "third.ipynb"


def test_a_large_notebook_keeps_its_edits_and_is_saved_at_a_pause(module_lab, model):
    lab = module_lab
    notebook = make_notebook("x = 1", "print('on'); " + WAITING.format("go"))
    notebook.metadata["ballast"] = "x" * 11_000_000
    chat = show(lab, notebook)
    model.add(edit(insert("a", "y = 2")), run_cells(["b"]))
    turn = chat.send("Go")
    expect(lab.cell(2).locator(".jp-OutputArea")).to_have_text("on")
    lab.reload(save=False, status=None)
    assert lab.sources()[1] == "y = 2"
    expect(lab.cell(2).locator(".jp-InputArea-prompt")).to_have_text("[*]:")
    (lab.root / "go").touch()
    turn.wait()
    lab.wait_for(2)
    lab.page.wait_for_function("!notebookPanel.model.dirty")
    assert printed(saved(lab.path)[2]) == "on\nover\n"


def test_a_file_that_changed_beside_the_agents_unsaved_cells_gets_both(module_lab, model):
    lab = module_lab
    chat = show(lab, make_notebook("print('on'); " + WAITING.format("go"), "b = 1"))
    model.add(run_cells(["a"]))
    turn = chat.send("Go")
    expect(lab.cell(0).locator(".jp-OutputArea")).to_have_text("on")
    with lab.second_tab() as second:
        show(second, None, status=None)
        type_into(second, 1, "  # theirs")
        second.save()
        (lab.root / "go").touch()
        turn.wait()
        for tab in (lab, second):
            expect(tab.cell(1)).to_contain_text("# theirs")
            expect(tab.cell(0).locator(".jp-OutputArea")).to_have_text("on\nover")
            expect(tab.page.locator(".jp-Dialog")).to_have_count(0)


def test_renames_of_a_closed_notebook_and_its_folder_are_followed(module_lab, model):
    lab = module_lab
    first = lab.root / "drafts/first.ipynb"
    chat = oc.Chat(notebook=first, mode="edit")
    model.add(edit(insert(None, "one")), Reply("Done."), edit(insert(None, "two")), Reply("Done."))
    chat.ask("One")
    rename = "(names) => jupyterapp.serviceManager.contents.rename(...names)"
    lab.page.evaluate(rename, ["drafts/first.ipynb", "drafts/second.ipynb"])
    lab.page.evaluate(rename, ["drafts", "final"])
    chat.ask("Two")
    model.add(edit(insert(None, "new")))
    oc.Chat(notebook=first, mode="edit").ask("A later chat means a new one")
    assert [cell.source for cell in saved(lab.root / "final/second.ipynb")] == ["two", "one"]
    assert [cell.source for cell in saved(first)] == ["new"]


def test_a_cell_that_asks_waits_for_the_user_and_an_endless_one_is_interrupted(module_lab, model):
    lab = module_lab
    chat = show(lab, make_notebook("print(input('Name?') * 2)", ENDLESS, "print('x' * 5_000_000)"))
    model.add(run_cells(["c"]))
    (step,) = tool_steps(chat.ask("Run"))
    assert step.status == "done" and "data rate exceeded" in step.output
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


@pytest.mark.parametrize("own_lab", ["notebook"], indirect=True)
def test_in_notebook_7_an_old_notebook_is_edited_and_reverted_after_a_reload(
    own_lab, model, folder
):
    old = make_notebook("x = 20", "print(x + y)")
    old.nbformat_minor = 4
    for cell in old.cells:
        del cell["id"]
    (folder / "old.ipynb").write_text(json.dumps(old))
    lab = own_lab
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
