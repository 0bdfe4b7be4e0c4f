from pathlib import Path

from playwright.sync_api import expect

from tests.launcher import COMMAND, launched


def test_one_command_leads_to_a_chat_that_fixes_the_sample_project(shared_lab):
    with (
        launched(COMMAND) as server,
        shared_lab.page.context.browser.new_page(viewport={"width": 1300, "height": 1100}) as page,
    ):
        page.set_default_timeout(90_000)
        page.goto(f"{server.facts['url']}?token={server.facts['token']}")
        expect(page.get_by_text("| Idle")).to_be_visible(timeout=90_000)
        dashboard, cell = (page.locator(".jp-CodeCell").nth(index) for index in (0, 1))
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
