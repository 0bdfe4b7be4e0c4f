"""Driving the panel in a page."""

import nbformat
from playwright.sync_api import expect

from tests.waiting import until


class Panel:
    """The sidebar, or with `selector` one of our tabs."""

    def __init__(self, lab, selector="#opencli-nb-panel"):
        self.lab = lab
        self.node = lab.page.locator(selector)
        self.box = self.node.get_by_label("Message", exact=True)
        self.chip = self.node.locator(".oc-chat .oc-sends")
        self.thread = self.node.locator(".oc-thread")
        self.card = self.node.locator(".oc-card")
        self.icon = lab.page.locator(".lm-TabBar-tab[data-id='opencli-nb-panel']")

    def show(self):
        self.lab.page.evaluate("jupyterapp.shell.activateById('opencli-nb-panel')")
        expect(self.box).to_be_focused()
        return self

    def button(self, name):
        return self.node.get_by_role("button", name=name, exact=True)

    def send(self, text):
        self.box.fill(text)
        self.box.press("Enter")
        expect(self.box).to_have_value("")

    def ask(self, text, answer):
        self.send(text)
        self.wait_for(answer)

    def wait_for(self, answer):
        expect(self.thread).to_contain_text(answer)
        expect(self.node.locator(".oc-status")).to_have_attribute("data-status", "idle")


def open_notebook(lab, notebook, name="analysis.ipynb", status="idle"):
    if notebook:
        (lab.root / name).parent.mkdir(exist_ok=True)
        nbformat.write(notebook, lab.root / name)
    if "/tree" in lab.page.url and "/lab" not in lab.page.url:  # Notebook 7 has a page for each
        lab.page.goto(f"{lab.server.address}notebooks/{name}")
        lab.page.wait_for_function("window.jupyterapp")
    else:
        lab.command("docmanager:open", path=name)
    lab.switch_to(name, status)


def reload_once_kept(page, *texts):
    """JupyterLab saves its layout a moment after each change."""
    layout = "jupyterapp.serviceManager.workspaces.fetch('default').then(JSON.stringify)"

    def is_kept():
        kept = page.evaluate(layout)
        return all(text in kept for text in texts)

    until(is_kept)
    page.reload()
