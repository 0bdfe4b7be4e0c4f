"""The panel, in JupyterLab and Notebook 7, under a base URL."""

import json
import re
import sysconfig
import urllib.request
import venv
from pathlib import Path

import pytest
from jupyter_core.paths import jupyter_data_dir
from playwright.sync_api import expect

import opencli_nb as oc
from opencli_nb.testing import Reply, tool_use
from tests.agents import write
from tests.chats import replayed_download
from tests.model_requests import asked
from tests.notebooks import PLOT, edit, insert, make_notebook, printed, replace, saved
from tests.panels import Panel, open_notebook, reload_once_kept
from tests.waiting import until

WRITING = Reply(tool_use("Bash", command="echo new > made.txt"))


def last_message(model):
    return str(asked(model)[-1].body["messages"][-1])


def fix_and_plot(lab, panel, model):
    lab.run_all()
    expect(lab.cell(1)).to_contain_text("NameError")
    model.add(edit(replace("b", "print(x + 1)"), insert("b", PLOT), run=True), Reply("Mended."))
    lab.cell(1).get_by_role("button", name="Fix this").press("Enter")
    expect(panel.card).to_contain_text("+print(x + 1)")
    panel.button("Allow once").click()
    panel.wait_for("Mended.")
    expect(lab.cell(1).locator(".jp-OutputArea")).to_have_text("21")
    expect(lab.cell(2).locator("img")).to_be_visible()
    expect(lab.page.get_by_role("button", name="Fix this")).to_have_count(0)
    expect(panel.thread).to_contain_text("Fix the NameError in cell 2.")
    assert len(asked(model)) == 2 and "is not defined" in asked(model)[0].history


def test_messages_typed_while_a_new_chat_starts_go_once_each(own_lab, model):
    panel = Panel(own_lab)
    open_notebook(own_lab, make_notebook("x = 20"))
    own_lab.command("opencli-nb:new-chat")
    expect(panel.box).to_be_focused()
    panel.box.press_sequentially("One\nTwo\nThree\nA draft")
    expect(panel.thread.locator(".oc-said")).to_have_text(["One", "Two", "Three"])
    until(lambda: len(asked(model)) == 3)
    expect(panel.box).to_have_value("A draft")


def test_what_is_typed_while_the_panel_loads_is_kept(own_lab):
    page, held = own_lab.page, []
    page.route("**/widgets/lab/page.js", lambda route: held.append(route))
    page.reload()
    own_lab.wait_for_launcher()
    open_notebook(own_lab, make_notebook("x = 20"))
    own_lab.cell(0).locator(".cm-content").click()
    page.keyboard.press("ControlOrMeta+k")
    expect(page.locator("#opencli-nb-panel")).to_be_focused()
    page.keyboard.type("Add a plo")
    page.keyboard.press("Backspace")
    until(lambda: page.evaluate("true") and held)
    held[0].continue_()
    page.keyboard.type("ot of x")
    expect(Panel(own_lab).box).to_have_value("Add a plot of x")
    assert own_lab.sources() == ["x = 20"]


def test_a_failed_cell_is_fixed_and_the_chip_says_what_is_sent(module_lab, model):
    lab, page = module_lab, module_lab.page
    panel = Panel(lab)
    open_notebook(lab, make_notebook("x = 20", "print(x + y)"))
    fix_and_plot(lab, panel, model)

    lab.cell(0).locator(".cm-content").click()
    page.keyboard.type("  # unsaved")
    page.keyboard.press("Shift+Home")
    page.keyboard.press("ControlOrMeta+k")
    expect(panel.box).to_be_focused()
    expect(panel.chip).to_have_text("analysis.ipynbselection")
    model.add(Reply("Like so:\n\n```python\ny = 2\n```"))
    panel.ask("And this?", "Like so")
    assert "<selected>\\nx = 20  # unsaved" in last_message(model)
    assert "plt.plot" not in last_message(model)
    panel.thread.get_by_role("button", name="Insert as cell").last.click()
    until(lambda: lab.sources()[1] == "y = 2")

    panel.chip.click()
    model.add(Reply("Blind."))
    panel.ask("Without", "Blind.")
    assert "analysis.ipynb" not in last_message(model)
    page.keyboard.press("ControlOrMeta+k")
    page.wait_for_function("notebookPanel.node.contains(document.activeElement)")
    lab.cell(2).locator(".jp-InputPrompt").click(button="right")
    page.get_by_role("menuitem", name="Ask Claude").click()
    expect(panel.box).to_be_focused()
    expect(panel.chip).to_have_text("analysis.ipynbcell 3")

    (lab.root / "notes.txt").write_text("one\ntwo\n")
    lab.command("filebrowser:go-to-path", path="notes.txt")
    page.locator(".jp-DirListing-item", has_text="notes.txt").click(button="right")
    page.get_by_role("menuitem", name="Ask Claude").click()
    expect(panel.chip).to_have_text("notes.txt")
    model.add(Reply("A list."))
    panel.ask("What is it?", "A list.")
    assert "notes.txt in front" in last_message(model)


def test_revert_fits_the_panel_and_says_when_nothing_can_come_back(module_lab, model):
    lab = module_lab
    panel = Panel(lab)
    open_notebook(lab, make_notebook("x = 20", "print(x + y)"))
    model.add(edit(replace("b", "print(x)")), Reply(tool_use("Bash", command="echo 1 | tee a b")))
    panel.show().send("Go")
    for shown in ("+print(x)", "tee a b"):
        expect(panel.card).to_contain_text(shown)
        panel.button("Allow once").click()
    panel.wait_for("1 cell and 2 files changed")
    expect(panel.button("Revert all")).to_be_in_viewport(ratio=0.99)

    lab.cell(1).locator(".cm-content").fill("mine")
    panel.button("Revert").first.press("Enter")
    expect(panel.card).to_contain_text("This cannot be reverted")
    expect(panel.card.get_by_role("button")).to_have_text(["Close"])


def test_claude_is_told_which_python_a_kernel_of_the_projects_own_runs(module_lab, model, tmp_path):
    lab = module_lab
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    spec = {
        "argv": [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": "Own",
        "language": "python",
        "env": {"PYTHONPATH": sysconfig.get_path("purelib")},
    }
    write(Path(jupyter_data_dir()), {"kernels/own/kernel.json": json.dumps(spec)})
    lab.page.evaluate("jupyterapp.serviceManager.kernelspecs.refreshSpecs()")
    notebook = make_notebook("x = 1")
    notebook.metadata.kernelspec = {"name": "own", "display_name": "Own"}
    open_notebook(lab, notebook)
    Panel(lab).show().ask("Install seaborn", "OK.")
    assert f"Its kernel runs {python}," in asked(model)[0].newest_turn


def test_a_panel_chat_is_handed_over_with_its_cells(own_lab, model, tmp_path):
    panel = Panel(own_lab)
    open_notebook(own_lab, make_notebook("x = 20", "print(x + y)"))
    fix_and_plot(own_lab, panel, model)
    panel.button("Export").click()
    panel.node.get_by_role("menuitem", name="Run with its inputs").click()
    expect(panel.node.locator(".oc-input-list")).to_contain_text("analysis.ipynb")
    there = replayed_download(panel.node, tmp_path)
    _, mended, plot = saved(there / "analysis.ipynb")
    assert printed(mended) == "21\n" and "image/png" in plot.outputs[-1].data
    before = oc.Run(tmp_path / "run.zip").recording.turns[0].notebooks[0].found
    assert list(before) == ["a", "b"]


def test_one_failure_is_fixed_once_and_a_queued_message_has_later_edits(module_lab, model):
    lab = module_lab
    panel = Panel(lab)
    open_notebook(lab, make_notebook("x = 20", "print(x + y)"))
    fix = lab.run(1).get_by_role("button", name="Fix this")
    model.add(edit(replace("b", "print(1)"), run=True), Reply("Mended."), Reply("Seen."))
    for _ in range(2):
        fix.press("Enter")
        expect(panel.card).to_be_visible()
        expect(fix).not_to_have_attribute("aria-busy", "true")
    panel.send("And now?")
    lab.cell(0).locator(".cm-content").fill("x = 'typed later'")
    panel.button("Allow once").click()
    panel.wait_for("Seen.")
    told = asked(model)[-1].newest_turn
    assert len(asked(model)) == 3 and "And now?" in told
    assert "typed later" in told and "print(x + y)" not in told and "NameError" not in told


def test_a_task_carries_what_its_chip_says_and_a_read_answer_does_not_wait(module_lab, model):
    lab = module_lab
    open_notebook(lab, make_notebook("zebra = 1"))
    panel = Panel(lab).show()
    task = panel.node.get_by_label("Start a task")
    chip = panel.node.locator(".ocd-side .oc-sends")
    for title, is_sent in [("With it", True), ("Without it", False)]:
        panel.button("All conversations").click()
        if not is_sent:
            chip.click()
        expect(chip).to_have_text("analysis.ipynb" + "cell 1" * is_sent)
        model.add(Reply(f"{title}, done."))
        task.fill(title)
        task.press("Enter")
        panel.wait_for(f"{title}, done.")
        assert ("zebra" in asked(model)[-1].history) == is_sent
        expect(panel.chip).to_have_text("analysis.ipynb" + "cell 1" * is_sent)
        expect(panel.node.locator(".ocd-count").first).to_have_text("Nobody waiting")
    panel.button("All conversations").click()
    expect(panel.node.get_by_text("Answered", exact=True)).to_be_visible()
    expect(panel.node.locator(".ocd-row:not(.ocd-read) .ocd-waiting")).to_have_count(0)
    expect(panel.icon).to_have_attribute("data-waiting", "")


def test_the_chip_drops_an_old_selection_and_stays_off(module_lab, model):
    lab, page = module_lab, module_lab.page
    panel = Panel(lab)
    open_notebook(lab, make_notebook("print('zebra')", "x = 1"), "chip.ipynb")
    output = lab.run(0).locator(".jp-OutputArea pre")
    panel.show()
    output.dblclick(position={"x": 20, "y": 8})
    expect(panel.chip).to_have_text("chip.ipynbselection")
    lab.cell(1).locator(".jp-InputPrompt").click()
    expect(panel.chip).to_have_text("chip.ipynbcell 2")
    output.dblclick(position={"x": 20, "y": 8})
    panel.box.click()
    expect(panel.chip).to_have_text("chip.ipynbselection")
    lab.command("notebook:clear-all-cell-outputs")
    expect(panel.chip).to_have_text("chip.ipynbcell 1")

    panel.chip.click()
    panel.box.fill("Private")
    lab.save()
    reload_once_kept(page, '"current":"opencli-nb-panel"', '"current":"notebook:chip.ipynb"')
    expect(panel.box).to_have_value("Private")
    is_off = "Send chip.ipynb with the message"
    expect(panel.chip).to_have_accessible_name(is_off)
    model.add(Reply("Blind."))
    panel.ask("Private", "Blind.")
    assert "zebra" not in asked(model)[-1].history
    panel.button("Open this chat as a tab").click()
    tab = Panel(lab, ".ocp-chat")
    expect(tab.chip).to_have_accessible_name(is_off)
    tab.chip.click()
    expect(panel.chip).to_contain_text("cell")


def test_it_comes_back_after_a_reload_and_a_restart_and_any_tab_answers(own_lab, model, folder):
    lab, page = own_lab, own_lab.page
    panel = Panel(lab)
    page.locator(".jp-LauncherCard", has_text="Claude").click()
    expect(panel.box).to_be_focused()
    page.keyboard.type("Make a file")
    reload_once_kept(page, '"current":"opencli-nb-panel"')
    lab.wait_for_launcher()
    expect(panel.box).to_have_value("Make a file")
    model.add(WRITING, Reply("Made."))
    panel.box.press("Enter")
    expect(panel.icon).to_have_attribute("data-waiting", "1")
    panel.button("Open this chat as a tab").click()
    tab = Panel(lab, ".ocp-chat")
    reload_once_kept(page, '"opencli-nb:opencli-nb-tab-')
    expect(tab.card).to_contain_text("made.txt")
    expect(page.get_by_role("tab", name="Make a file")).to_be_visible()

    lab.server.stop()
    expect(panel.node).to_contain_text("cannot be reached")
    panel.box.fill("Lost?")
    panel.box.press("Enter")
    expect(panel.node).to_contain_text("was not sent")
    lab.server.start()
    expect(panel.node).not_to_contain_text("cannot be reached")
    expect(panel.box).to_have_value("Lost?")

    with lab.second_tab() as other:
        second = Panel(other)
        expect(second.icon).to_have_attribute("data-waiting", "1")
        other.command("opencli-nb:list")
        second.node.locator(".ocd-row", has_text="Make a file").click()
        second.button("Allow once").click()
        second.wait_for("Made.")  # closed sooner, the tab might not have sent the click
    for view in (panel, tab):
        view.wait_for("Made.")
    expect(panel.icon).to_have_attribute("data-waiting", "")
    assert (folder / "made.txt").exists()
    assert len(oc.sessions()) == 1


def test_a_chat_starts_where_the_document_is_and_others_are_told_nothing(own_lab, model, folder):
    lab, page = own_lab, own_lab.page
    oc.Chat("script").ask("From a script")
    panel = Panel(lab).show()
    expect(panel.node.locator(".oc-folder")).to_have_text("project")
    lab.command("apputils:notify", message="News", options={"autoClose": False})
    page.locator(".Toastify__toast").hover()  # which waits until it has slid in
    notification = page.locator(".Toastify__toast").bounding_box()
    assert notification["x"] + notification["width"] <= panel.node.bounding_box()["x"]
    page.locator(".jp-Notification-Toast-Close").click()
    open_notebook(lab, make_notebook("zebra = 1"), "inner/a.ipynb")
    expect(panel.node.locator(".oc-folder")).to_have_text("inner")

    lab.command("opencli-nb:open-tab")
    board = Panel(lab, ".ocp-dashboard")
    expect(board.node.locator(".ocd-spent")).to_contain_text("120 tokens")
    board.node.locator(".ocd-row", has_text="script").click()
    expect(board.chip).to_have_accessible_name("Send a.ipynb with the message")
    model.add(Reply("Here too."))
    board.ask("Hello", "Here too.")
    assert "zebra" not in asked(model)[-1].history

    panel.button("All conversations").click()
    panel.node.locator(".ocd-row", has_text="script").click(button="right")
    panel.node.get_by_role("menuitem", name="Show the folder").click()
    expect(page.locator(".jp-DirListing-item", has_text="inner")).to_be_visible()
    expect(page.locator(".jp-Dialog")).to_have_count(0)

    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    for route in ("panel", "documents"):
        request = urllib.request.Request(f"{lab.server.address}opencli-nb/{route}", headers=upgrade)
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(request)


def test_a_turn_that_a_restart_cuts_goes_on_in_the_panel(module_lab, model):
    lab = module_lab
    model.add(Reply("Hello."), Reply("late", delay=600), Reply("Went on."))
    open_notebook(lab, make_notebook("%load_ext opencli_nb", "%%claude\nHi", "%%claude\nWork"))
    lab.run(0)
    answered = lab.run(1)
    lab.wait_for(1)
    cell = lab.run(2)
    until(lambda: len(asked(model)) == 2, 60)
    expect(cell).to_contain_text("Working")
    lab.restart()
    expect(cell).to_contain_text("cut off this turn")
    # To run an answered cell again would be to pay again.
    expect(answered).not_to_contain_text("lost its kernel")
    answered.get_by_role("button", name="Retry or fork").click()
    answered.get_by_role("menuitem", name="Edit and retry").click()
    expect(answered).to_contain_text("The conversation is kept")
    cell.get_by_role("button", name="Continue in the panel").click()
    panel = Panel(lab)
    panel.button("Continue").click()
    panel.wait_for("Went on.")


@pytest.mark.parametrize("own_lab", ["notebook"], indirect=True)
def test_notebook_7(own_lab, model, folder):
    lab, page = own_lab, own_lab.page
    panel = Panel(lab)
    open_notebook(lab, make_notebook("x = 20", "print(x + y)"))
    fix_and_plot(lab, panel, model)
    expect(panel.button("New chat")).to_be_in_viewport(ratio=1)
    lab.save()
    page.reload()
    panel.wait_for("Mended.")
    expect(page).to_have_url(re.compile("/user/me/notebooks/analysis.ipynb"))
