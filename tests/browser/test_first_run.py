from pathlib import Path

from playwright.sync_api import expect

from tests.launcher import COMMAND, launched


def test_one_command_leads_to_a_mended_cell_and_a_mended_project(shared_lab):
    with (
        launched(COMMAND) as server,
        shared_lab.page.context.browser.new_page(viewport={"width": 1300, "height": 1100}) as page,
    ):
        page.set_default_timeout(90_000)
        page.goto(f"{server.facts['url']}?token={server.facts['token']}")
        expect(page.get_by_text("| Idle")).to_be_visible(timeout=90_000)
        panel = page.locator("#opencli-nb-panel")
        expect(panel.get_by_label("Message", exact=True)).to_be_focused()
        page.keyboard.type("Fix this cell and add a plot\n")
        panel.get_by_role("button", name="Allow once").click()
        expect(panel).to_contain_text("North sold the most")
        expect(page.locator(".jp-Notebook .jp-RenderedImage")).to_have_count(1)

        page.locator(".jp-DirListing-item", has_text="welcome.ipynb").dblclick()
        welcome = page.locator(".jp-NotebookPanel", has_text="Welcome to opencli-nb")
        expect(welcome.get_by_text("Python 3 (ipykernel)")).to_be_attached()
        expect(page.get_by_text("| Idle")).to_be_visible(timeout=90_000)
        dashboard, cell = (welcome.locator(".jp-CodeCell").nth(index) for index in (0, 1))
        dashboard.locator(".cm-content").press("Shift+Enter")
        expect(dashboard.get_by_text("Start a model card").first).to_be_visible(timeout=90_000)
        page.keyboard.press("ArrowDown")  # a cell that is out of sight may not be on the page
        cell.locator(".cm-content").press("Control+Enter")
        composer = cell.locator("textarea").first
        composer.fill("The tests in shop/ fail. Find out why and fix it.")
        composer.press("Enter")
        expect(cell.get_by_text("Scripted").locator("visible=true").first).to_be_visible()
        cell.get_by_role("button", name="python commands").click()
        cell.get_by_role("button", name="file edits").click()
        expect(cell.get_by_text("Both tests pass now").locator("visible=true")).to_be_visible()
        assert '== "paid"' in Path(server.facts["root_dir"], "shop/report.py").read_text()
