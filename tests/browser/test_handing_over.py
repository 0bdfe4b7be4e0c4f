"""The Export menu's zip with inputs, opening one, and the question before a turn goes live."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
from playwright.sync_api import expect

import opencli_nb as oc
from opencli_nb.testing import Reply, tool_use
from opencli_nb.testing.environment import scratch_environment
from tests.agents import files_in, write
from tests.chats import ChatPage, open_chat, replayed_download
from tests.dashboards import DashboardPage
from tests.histories import talk
from tests.jupyterlab import running_lab
from tests.launcher import COMMAND, launched
from tests.notebooks import edit, make_notebook, read, replace, saved
from tests.panels import open_notebook


def measuring():
    return Reply(tool_use("Bash", command="wc -c *.csv > size.txt")), Reply("Measured.")


def test_a_chats_menu_lists_the_inputs_first(lab, model, folder, tmp_path):
    write(folder, {"<i>data.csv": "1" * 2500, ".env": "A=b"})
    model.add(*measuring())
    chat = open_chat(lab, "mode='allow-all'")
    chat.send("Measure")
    chat.wait_for_turns(1)
    chat.button("Export").click()
    expect(chat.root.get_by_role("menuitem").first).to_be_focused()
    lab.page.keyboard.press("End")
    lab.page.keyboard.press("Enter")
    rows = chat.find(".oc-input-row")
    expect(rows.filter(has_text="<i>data.csv")).to_contain_text("2.5 kB")
    expect(rows.last).to_contain_text(".enva file of secrets")
    expect(chat.find(".oc-input-note")).to_contain_text("goes without 1 input")
    write(folder, {"unlisted.csv": "since the list"})
    there = replayed_download(chat.root, tmp_path)
    assert not (there / "unlisted.csv").exists()
    assert (there / "size.txt").read_text().startswith("2500")
    assert "oc.Chat(" in saved(next(there.rglob(lab.path.name)))[0].source


def test_the_dashboard_hands_over_a_chat_and_says_why_not_a_terminals(lab, model, folder, tmp_path):
    write(folder, {"data.csv": "123", ".env": "A=b"})
    model.add(*measuring())
    with oc.Chat(mode="allow-all") as chat:
        chat.ask("Measure")
    talk("From a terminal", "Hello.", folder=folder)
    board = DashboardPage(lab)
    board.view("Project")

    def review(title):
        board.choose(title, "Export…")
        board.root.get_by_role("menuitem", name="Run with its inputs").click()

    review("From a terminal")
    expect(board.toast).to_contain_text("No copies were kept")
    review("Measure")
    there = replayed_download(board.root, tmp_path)
    assert files_in(there) == {"data.csv": b"123", "size.txt": b"3 data.csv\n"}


def test_a_cell_that_waits_shows_what_differs_and_asks_before_going_live(lab, model, folder):
    write(folder, {"<i>data.csv": "1"})
    model.add(*measuring())
    lab.open("import opencli_nb as oc\noc.Chat(record='runs/a', mode='allow-all').ask('Measure')")
    lab.run()
    lab.wait_for(0)
    paid = len(model.requests)
    write(folder, {"notes.md": "Mine."})
    expect(lab.run()).to_contain_text("No model was called")
    lab.wait_for(0)

    write(folder, {"<i>data.csv": "2"})
    card = ChatPage(lab.run()).card
    expect(card).to_contain_text("Changed input: <i>data.csv")
    card.get_by_role("button", name="Don’t run").press("Enter")
    expect(lab.cell(0)).to_contain_text("ReplayError: Turn 1 was not run live")
    lab.wait_for(0)
    assert len(model.requests) == paid
    lab.run()
    card.get_by_role("button", name="Run live").click()
    lab.wait_for(0)
    assert len(model.requests) > paid and oc.Run("runs/a").previous


def test_an_opened_zip_replays_with_run_all_and_no_login(
    shared_lab, model, folder, tmp_path, monkeypatch
):
    write(folder, {"data.csv": "123"})
    model.add(*measuring())
    with oc.Chat(record="runs/a", mode="allow-all") as chat:
        chat.ask("Measure")
    exported = oc.export(chat, tmp_path / "run.zip", inputs=True)
    paid = len(model.requests)
    (home := tmp_path / "empty-home").mkdir()
    for name in os.environ.keys() - (empty := scratch_environment(home)).keys():
        monkeypatch.delenv(name)
    for name, value in empty.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    with (
        launched(COMMAND, "open", exported) as server,
        shared_lab.page.context.browser.new_page(viewport={"width": 1200, "height": 1200}) as page,
    ):
        page.goto(f"{server.facts['url']}?token={server.facts['token']}")
        expect(page.get_by_text("| Idle")).to_be_visible(timeout=90_000)
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()
        notebook = page.locator(".jp-Notebook")
        expect(notebook).to_contain_text("No model was called", timeout=90_000)
        expect(notebook.locator(".jp-InputArea-prompt", has_text="[3]")).to_be_attached()
        expect(notebook).not_to_contain_text("Traceback")
    assert files_in(Path("run/run-files")) == {"data.csv": b"123", "size.txt": b"3 data.csv\n"}
    assert len(model.requests) == paid and not (home / ".claude").exists()


def test_a_replay_reaches_an_open_notebook_and_runs_no_script_there(model, folder, tmp_path):
    script = "from IPython.display import HTML\nHTML('<b>Bold</b><script>window.ran = 1</script>')"
    nbformat.write(make_notebook("x = 20", "print(y)"), "analysis.ipynb")
    model.add(read(), edit(replace("b", script), run=True), Reply("Mended."))
    model.add(read(), edit(replace("a", "x = 3"), run=True), Reply("Changed."))
    with oc.Chat(record="runs/a", mode="allow-all", notebook="analysis.ipynb") as chat:
        chat.ask("One")
        notebook = nbformat.read("analysis.ipynb", 4)
        by_hand = nbformat.v4.new_code_cell("1 + 1")
        shown = {"text/html": "<i>Slanted</i><script>window.ran = 2</script>"}
        by_hand.outputs = [nbformat.v4.new_output("display_data", shown)]
        notebook.cells.append(by_hand)
        nbformat.write(notebook, "analysis.ipynb")
        chat.ask("Two")
    run = oc.Run(oc.export(chat, tmp_path / "run.zip", inputs=True))
    there = run.replay(tmp_path / "there", turns=0).folder
    nbformat.write(make_notebook("x = 20", "print(y)"), there / "analysis.ipynb")
    with running_lab(tmp_path / "lab", root=there, inherit=True) as lab:
        open_notebook(lab, None)
        for _ in range(2):
            with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
                pool.submit(run.replay, there).result()
            assert lab.sources() == ["x = 3", script, "1 + 1"]
        expect(lab.cell(1).locator("b")).to_have_text("Bold")
        expect(lab.cell(2).locator(".jp-OutputArea i")).to_have_text("Slanted")
        assert lab.page.evaluate("window.ran") is None
        lab.page.evaluate("notebookPanel.model.cells.get(2).sharedModel.setSource('mine')")
        with ThreadPoolExecutor() as pool:
            assert "Replay it into a new folder" in str(pool.submit(run.replay, there).exception())
        assert lab.sources()[2] == "mine"
