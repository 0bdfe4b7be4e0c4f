"""Attempts in a cell, in the dashboard and in the panel."""

import nbformat
from playwright.sync_api import expect

import opencli_nb as oc
from opencli_nb.cells.labs import running_labs
from opencli_nb.testing import Reply, tool_use
from tests.agents import write
from tests.attempts import LINES, each_runs, repository
from tests.chats import ChatPage
from tests.dashboards import DashboardPage
from tests.jupyterlab import running_lab
from tests.notebooks import make_notebook
from tests.panels import Panel, open_notebook
from tests.waiting import until

KEY = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
MAGIC = """%%claude_attempts --models haiku,sonnet,opus --check "grep sonnet a.txt" --into tries
Mend <b>it</b>"""


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def test_the_widget_compares_applies_and_goes_on_by_keyboard(lab, folder, model):
    repository(folder, {"a.txt": LINES, ".gitignore": "*.log"})
    edits = "sed -i 1s/.*/{}/ a.txt; echo private-rows > run.log"
    answer = f"I changed **one** line. <img src=x onerror=alert(1)> {KEY}"
    each_runs(model, lambda request: edits.format(request.model), answer)
    lab.open("%load_ext opencli_nb", MAGIC)
    lab.run(0)
    root = lab.run(1).locator(".oca")
    lab.wait_for(1)
    cards = root.locator(".oca-card")
    expect(cards).to_contain_text(["Failed, exit code 1", "Passed", "Failed"])
    expect(root).to_contain_text("Mend <b>it</b>")
    expect(root.locator("img")).to_have_count(0)
    card = cards.nth(1)
    card.locator(".oc-change summary").first.press("Enter")
    expect(card.locator(".oc-change").first).to_contain_text("+claude-sonnet")

    write(folder, {"a.txt": LINES.replace("line 0", "mine")})
    button(card, "Apply").press("Enter")
    expect(card.get_by_role("alert")).to_contain_text("cannot be merged: a.txt")
    button(card, "Apply, and overwrite those").press("Enter")
    expect(card).to_contain_text("Replaced the folder's own version of a.txt")
    assert "sonnet" in (folder / "a.txt").read_text()
    button(card, "Revert apply").press("Enter")
    expect(card).to_contain_text("Reverted a.txt, run.log")
    expect(root.locator(":focus")).to_have_count(1)

    button(card, "Open chat").press("Enter")
    chat = ChatPage(root)
    expect(chat.composer).to_be_focused()
    model.add(Reply(tool_use("Bash", command="echo b > b.txt")))
    chat.send("One more")
    expect(card).to_contain_text("3 files changed")
    expect(card).to_contain_text("Out of date")
    expect(card.get_by_role("status")).to_be_empty()
    button(root, "Close this chat").press("Enter")
    expect(button(card, "Open chat")).to_be_focused()
    button(card, "Run check").press("Enter")
    expect(card).to_contain_text("Passed")

    button(root, "Discard all").press("Enter")
    expect(root.get_by_role("alertdialog")).to_contain_text("work that is not applied")
    button(root.get_by_role("alertdialog"), "Discard").press("Enter")
    expect(cards).to_contain_text(["Copy discarded"] * 3)
    expect(lab.cell(1).locator(".oc-saved")).to_contain_text("Copy discarded")
    saved = nbformat.writes(lab.save())
    assert "claude-sonnet" in saved and "[masked:" in saved
    assert KEY not in saved and "private-rows" not in saved
    assert lab.execute("print(len(tries))") == "3"


def test_a_waiting_cell_takes_answers_and_stop(lab, folder, model):
    each_runs(model, "touch made; sleep 600")
    lab.open('import opencli_nb as oc\noc.attempts("Try", n=2, mode="ask")')
    cell = lab.run(0)
    cards = cell.locator(".oca .oca-card")
    expect(cards).to_contain_text(["Asks for: Command touch made"] * 2)
    button(cell, "Allow once").first.click()
    expect(cards.filter(has_text="Working")).to_have_count(1)
    button(cell, "Stop all").press("Enter")
    lab.wait_for(0)
    expect(cards).to_contain_text(["Stopped"] * 2)
    expect(cell.locator(".oca")).to_have_count(1)


def test_a_restart_leads_to_the_copies_and_not_to_new_attempts(lab, folder, model):
    lab.open('import opencli_nb as oc\noc.attempts("Try", n=1)')
    root = lab.run(0).locator(".oca")
    lab.wait_for(0)
    lab.restart()
    button(root, "Open chat").press("Enter")
    expect(root.locator(".oca-card")).to_contain_text("oc.load_attempts() has them")
    expect(root).not_to_contain_text("Run the cell again")


def start_in_a_copy(root, task):
    button(root, "Work in a copy of the folder").press("Space")
    expect(root.get_by_label("Start a task")).to_be_focused()
    root.page.keyboard.type(task)
    root.page.keyboard.press("Enter")


def test_the_task_box_starts_a_chat_in_a_copy(lab, folder, model):
    repository(folder, {"a.txt": "old\n"})
    each_runs(model, "echo new > a.txt")
    dashboard = DashboardPage(lab)
    start_in_a_copy(dashboard.root, "Mend it")
    dashboard.button("Allow once").click()
    bar = dashboard.root.locator(".ocd-copy")
    expect(bar).to_contain_text("In a copy of project: 1 file")
    assert (folder / "a.txt").read_text() == "old\n"
    button(bar, "Review").press("Enter")
    expect(dashboard.root.locator(".oca-card")).to_contain_text("a.txt")
    dashboard.button("Close this pane").press("Enter")
    expect(button(bar, "Review")).to_be_focused()
    button(bar, "Apply").press("Enter")
    expect(bar).to_contain_text("Applied a.txt.")
    assert (folder / "a.txt").read_text() == "new\n"
    button(bar, "Discard").press("Enter")
    expect(bar).to_contain_text("Copy discarded")
    expect(dashboard.chat).to_contain_text("This chat's copy has been discarded")
    assert oc.kept_attempts()["copies"].tolist() == [0]


def test_the_panel_applies_but_not_behind_unsaved_work(tmp_path, folder, model):
    each_runs(model, "sed -i s/older/newer/ analysis.ipynb")
    with running_lab(tmp_path / "lab", root=folder, inherit=True) as lab:
        lab.page.locator(".jp-Launcher").wait_for()
        cells = [nbformat.v4.new_code_cell(source) for source in ("older = 1", "2", "3")]
        notebook = make_notebook()
        notebook.cells = cells
        open_notebook(lab, notebook)
        lab.save()
        panel = Panel(lab).show()
        panel.node.locator(".ocp-back").click()
        start_in_a_copy(panel.node, "Rename it")
        panel.button("Allow once").click()
        bar = panel.node.locator(".ocd-copy")
        expect(bar).to_contain_text("1 file")
        expect(panel.chip).to_contain_class("oc-off")

        lab.cell(2).locator(".cm-content").click()
        lab.page.keyboard.type("3")
        until(lambda: any(server.unsaved for server in running_labs()))
        button(bar, "Apply").press("Enter")
        expect(bar).to_contain_text("unsaved work: analysis.ipynb")
        lab.save()
        until(lambda: not any(server.unsaved for server in running_labs()))
        button(bar, "Apply").press("Enter")
        expect(bar).to_contain_text("Merged with the folder's own changes")
        expect(lab.cell(0)).to_contain_text("newer = 1")
        assert lab.sources() == ["newer = 1", "2", "33"]
        button(bar, "Review").press("Enter")
        expect(panel.node.locator(".oca-card")).to_contain_text("Applied")
        assert not lab.errors


def test_attempts_from_python_are_compared_in_the_dashboard(lab, folder, model):
    each_runs(model, lambda request: f"echo {request.model} > a.txt")
    oc.attempts("Mend it", models=["haiku", "sonnet"])
    dashboard = DashboardPage(lab)
    dashboard.search.fill("Attempt 0")
    dashboard.row("Attempt 0: Mend it").click()
    bar = dashboard.root.locator(".ocd-copy")
    button(bar, "Review").press("Enter")
    button(dashboard.root.locator(".oca-card").nth(1), "Open chat").press("Enter")
    expect(bar).to_contain_text("Attempt 1, in a copy of project")
    expect(dashboard.chat.get_by_label("Message", exact=True)).to_be_focused()
    oc.load_attempts()[1].apply()
    expect(bar).to_contain_text("Applied")
    button(bar, "Revert apply").press("Enter")
    expect(bar).to_contain_text("Reverted a.txt.")
