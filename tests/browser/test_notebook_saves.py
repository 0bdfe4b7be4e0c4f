"""What becomes of an agent's cells and runs when their page, or their file's name, goes."""

import os
import signal

import pytest
from playwright.sync_api import expect

import opencli_nb as oc
from opencli_nb.cells.labs import open_notebooks, running_labs
from opencli_nb.testing import Reply, tool_use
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
    tool_steps,
)
from tests.open_notebooks import WAITING, close, printed_on_disk, show, shown, type_into
from tests.panels import Panel
from tests.waiting import until


def rename(lab, old, new):
    """The server answers the page first, and tells chats a moment later."""
    lab.page.evaluate("(names) => jupyterapp.serviceManager.contents.rename(...names)", [old, new])
    moved = str(lab.root.resolve() / new)
    until(lambda: any(each.new == moved for server in running_labs() for each in server.renames))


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
    lab.page.evaluate("notebookPanel.context._updatePath = () => {}")  # as if it were frozen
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
    rename(lab, "drafts/first.ipynb", "drafts/second.ipynb")
    rename(lab, "drafts", "final")
    chat.ask("Two")
    model.add(edit(insert(None, "new")))
    oc.Chat(notebook=first, mode="edit").ask("A later chat means a new one")
    assert [cell.source for cell in saved(lab.root / "final/second.ipynb")] == ["two", "one"]
    assert [cell.source for cell in saved(first)] == ["new"]


def test_a_chat_follows_its_own_folder(module_lab, model):
    folder = module_lab.root / "before"
    folder.mkdir()
    chat = oc.Chat(folder=folder, notebook=folder / "a.ipynb", mode="edit")
    model.add(edit(insert(None, "one")), Reply("Done."), edit(insert(None, "two")), Reply("Done."))
    first = chat.ask("One")
    rename(module_lab, "before", "after")
    chat.ask("Two")
    first.revert()
    assert [cell.source for cell in saved(module_lab.root / "after/a.ipynb")] == ["two"]
    assert not folder.exists()


@pytest.mark.parametrize("way", ["revert", "retry"])
def test_a_file_is_put_back_in_a_folder_that_was_renamed_since(module_lab, model, way):
    folder, moved = module_lab.root / f"{way}-before", module_lab.root / f"{way}-after"
    folder.mkdir()
    (folder / "a.txt").write_text("mine")
    model.add(Reply(tool_use("Bash", command="echo its > a.txt")))
    chat = oc.Chat(folder=folder, mode="allow-all")
    turn = chat.ask("One")
    rename(module_lab, folder.name, moved.name)
    assert not chat._link.state.notes
    getattr(turn, way)()
    assert (moved / "a.txt").read_text() == "mine"
    assert not folder.exists()


@pytest.mark.parametrize("name", [(), ("edited.ipynb",), ("renamed.ipynb",)])
def test_revert_leaves_a_copy_that_has_taken_the_notebooks_name(module_lab, model, name):
    folder = module_lab.root / f"copied-{len(''.join(name))}"
    folder.mkdir()
    path, moved = folder / "edited.ipynb", folder / "renamed.ipynb"
    model.add(edit(insert(None, "one")))
    turn = oc.Chat(folder=folder, notebook=path, mode="edit").ask("One")
    rename(module_lab, f"{folder.name}/{path.name}", f"{folder.name}/{moved.name}")
    path.write_bytes(moved.read_bytes())
    turn.revert(*name)
    assert [len(saved(each)) for each in (path, moved)] == [1, 0]


def test_a_save_that_a_rename_overtakes_leaves_the_notebook_unsaved(module_lab, model):
    lab, held = module_lab, []
    chat = show(lab, make_notebook("a = 1"))
    lab.save()

    def hold_the_save(route):
        held.append(route) if route.request.method == "PUT" else route.continue_()

    with lab.page.route("**/api/contents/analysis.ipynb*", hold_the_save):
        model.add(edit(insert("a", "b = 1")))
        chat.send("Go")  # routes are served only during calls to the page
        until(lambda: lab.page.evaluate("true") and held)
        lab.page.evaluate("""async () => {
          const { context } = notebookPanel;
          await context.rename("overtaking.ipynb");
          window.hasSaved = new Promise((resolve) => context.saveState.connect(resolve));
        }""")
        held[0].continue_()
        lab.page.evaluate("hasSaved.then(() => {})")
    assert lab.page.evaluate("notebookPanel.model.dirty")
    lab.page.evaluate("notebookPanel.context.save()")
    assert [cell.source for cell in saved(lab.root / "overtaking.ipynb")] == ["a = 1", "b = 1"]
