"""The notebook tools, on a notebook that is open in two tabs."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from opencli_nb.cells.labs import open_notebooks, unsaved_files
from opencli_nb.testing import Reply, tool_use
from tests.chats import ChatPage
from tests.notebooks import (
    edit,
    insert,
    make_notebook,
    read,
    replace,
    run_cells,
    saved,
    tool_steps,
)
from tests.open_notebooks import (
    DEAF,
    show,
    shown,
    type_into,
)
from tests.waiting import until


@contextmanager
def unsaved_work_beside_a_second_tab(lab):
    chat = show(lab, make_notebook("x = 20"))
    with lab.second_tab() as second:
        show(second, None)
        type_into(lab, 0, "  # mine")
        until(unsaved_files)
        yield chat, second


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


def test_a_tab_is_told_of_a_change_that_waits_in_another(module_lab, model):
    lab = module_lab
    with unsaved_work_beside_a_second_tab(lab) as (chat, second):
        model.add(edit(insert("a", "y = 1")), edit(insert("a", "z = 1")))
        chat.ask("Add two")
        note = second.page.locator(".jp-toast-message")
        expect(note).to_contain_text("Claude's change is in another tab")
        expect(lab.page.locator(".jp-toast-message")).to_have_count(0)
        chat.turns[0].revert()
        expect(note).to_have_count(0)
        chat.turns[0].undo_revert()
        expect(note).to_have_count(1)
        second.page.evaluate("notebookPanel.dispose()")
        expect(note).to_have_count(0)
        second.command("docmanager:open", path=lab.path.name)
        second.switch_to(lab.path.name)
        expect(note).to_have_count(1)
        lab.save()
        until(lambda: len(shown(second)) == 3)
        expect(note).to_have_count(0)


@pytest.mark.parametrize("has_kernel", [True, False])
def test_the_agent_stays_with_unsaved_work_after_a_rename_in_another_tab(
    module_lab, model, has_kernel
):
    lab = module_lab
    with unsaved_work_beside_a_second_tab(lab) as (chat, second):
        if not has_kernel:
            lab.page.evaluate("notebookPanel.sessionContext.shutdown()")
        model.add(edit(insert("a", "y = 1")))
        chat.ask("Add one")
        second.page.evaluate("(name) => notebookPanel.context.rename(name)", f"{has_kernel}.ipynb")
        model.add(edit(insert("a", "z = 1")))
        chat.ask("And one more")
        assert lab.sources() == ["x = 20  # mine", "z = 1", "y = 1"]
        lab.page.evaluate("notebookPanel.context.save()")
        until(lambda: len(shown(second)) == 3)
        expect(second.page.locator(".jp-toast-message")).to_have_count(0)
        assert not lab.path.exists()


def test_a_tab_that_is_behind_does_not_save_over_the_file_after_renaming_it(module_lab, model):
    lab = module_lab
    with unsaved_work_beside_a_second_tab(lab) as (_, second):
        type_into(second, 0, "  # theirs")
        second.save()
        lab.page.evaluate("notebookPanel.context.rename('behind.ipynb')")
        lab.page.evaluate("void notebookPanel.context.save().catch(() => {})")
        lab.page.locator(".jp-Dialog", has_text="File Changed").get_by_text("Cancel").click()
        assert saved(lab.root / "behind.ipynb")[0].source == "x = 20  # theirs"


def test_a_tab_that_hears_of_a_rename_late_loads_what_was_saved_since(module_lab, model):
    lab = module_lab
    with unsaved_work_beside_a_second_tab(lab) as (chat, second):
        model.add(edit(insert("a", "y = 1")))
        chat.ask("Add one")
        second.page.evaluate("""() => {
          const { context } = notebookPanel;
          context._updatePath = () => delete context._updatePath; // it misses the server's word
        }""")
        lab.page.evaluate("notebookPanel.context.rename('heard-late.ipynb')")
        lab.page.evaluate("notebookPanel.context.save()")
        second.page.evaluate("jupyterapp.serviceManager.sessions.refreshRunning()")
        until(lambda: len(shown(second)) == 2)
        expect(second.page.locator(".jp-toast-message")).to_have_count(0)


def test_a_chats_own_updates_do_not_draw_the_agent_into_an_idle_tab(module_lab, model):
    lab = module_lab
    showing = f"import os; os.environ.update({model.env})\nimport opencli_nb as oc; oc.Chat()"
    chat = show(lab, make_notebook(showing, "v = 1"))
    widget = ChatPage(lab.run(0))
    lab.wait_for(0)
    lab.save()
    with lab.second_tab() as second:
        show(second, None)
        expect(ChatPage(second.cell(0)).composer).to_be_visible()
        widget.send("Hello")
        for tab in (lab, second):
            expect(tab.cell(0).locator(".oc-saved")).to_have_attribute("data-finished", "1")
        lab.save()
        until(lambda: not unsaved_files())
        model.add(read(), edit(replace("b", "v = 2")))
        chat.ask("Change it")
        for tab in (lab, second):
            until(lambda tab=tab: shown(tab)[1].source == "v = 2")
        expect(second.page.locator(".jp-Dialog")).to_have_count(0)

    widget.send("Not saved yet")
    expect(lab.cell(0).locator(".oc-saved")).to_have_attribute("data-finished", "2")
    model.add(Reply(tool_use("Bash", command=f"sed -i 's/v = 2/v = 3/' {lab.path}")))
    chat.ask("Once more")
    until(lambda: shown(lab)[1].source == "v = 3")
    assert "Not saved yet" in shown(lab)[0].outputs[-1].data["text/html"]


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
