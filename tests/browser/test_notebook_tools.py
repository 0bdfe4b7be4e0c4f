"""The notebook tools, on a notebook that is open in a page."""

import json
import threading

import pytest
from playwright.sync_api import expect

import opencli_nb as oc
from opencli_nb.cells.labs import open_notebooks, unsaved_files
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
from tests.open_notebooks import (
    DEAF,
    PLACE,
    WAITING,
    add_bare_kernel,
    printed_on_disk,
    show,
    shown,
    type_into,
)
from tests.panels import Panel
from tests.waiting import until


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
