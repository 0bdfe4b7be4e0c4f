"""A dashboard in JupyterLab, as a person sees it."""

from playwright.sync_api import expect

CELL = "import opencli_nb as oc\ndashboard = oc.Dashboard()\ndashboard"


class DashboardPage:
    def __init__(self, lab, *later_cells, cell=CELL):
        self.lab, self.page = lab, lab.page
        self.page.evaluate("localStorage.removeItem('opencli-nb:grouping')")
        lab.open(cell, *later_cells)
        self.root = lab.run(0).locator(".ocd")
        self.list = self.root.get_by_role("tree")
        self.rows = self.list.locator(".ocd-row .ocd-title")
        self.groups = self.list.locator(".ocd-group .ocd-title")
        self.search = self.root.get_by_role("searchbox")
        self.chat = self.root.locator(".oc-chat")
        self.toast = self.root.locator(".ocd-toast")
        expect(self.list).to_have_attribute("aria-busy", "false")

    def row(self, title):
        return self.list.locator(".ocd-row").filter(has_text=title)

    def group(self, name):
        return self.list.locator(".ocd-group").filter(has_text=name)

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def expect_status(self, title, words):
        expect(self.row(title).get_by_role("img")).to_have_attribute("aria-label", words)

    def choose(self, title, item):
        self.row(title).click(button="right")
        self.root.get_by_role("menuitem", name=item, exact=True).click()

    def view(self, choice):
        self.button("Group and filter").click()
        self.root.get_by_role("menuitemradio", name=choice).click()

    def start(self, task):
        self.root.get_by_label("Start a task").fill(task)
        self.page.keyboard.press("Enter")

    def say(self, message):
        self.chat.locator(".oc-composer textarea").fill(message)
        self.page.keyboard.press("Enter")

    def clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")
