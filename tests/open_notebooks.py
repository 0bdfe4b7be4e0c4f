"""For tests of the notebook tools in a page."""

import json
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import nbformat
from nbformat.reader import NotJSONError

import opencli_nb as oc
from opencli_nb.cells.labs import open_notebooks
from opencli_nb.files import write_atomically
from tests.notebooks import (
    printed,
    saved,
)
from tests.panels import open_notebook
from tests.waiting import until

CELLS = "[...notebookPanel.model.cells].map((cell) => cell.sharedModel.toJSON())"
WAITING = "import os, time\nwhile not os.path.exists('{}'): time.sleep(0.05)\nprint('over')"
DEAF = """import signal, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
print("on")
time.sleep(600)"""
PLACE = """({
  active: notebookPanel.content.activeCell.model.id,
  mode: notebookPanel.content.mode,
  cursor: notebookPanel.content.activeCell.editor.getCursorPosition(),
  top: Math.round(notebookPanel.content.activeCell.node.getBoundingClientRect().top),
})"""


def add_bare_kernel(lab):
    """It cannot import opencli_nb."""
    spec = {
        "argv": [sys.executable, "-S", "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "env": {"PYTHONPATH": sysconfig.get_path("purelib")},
        "display_name": "bare",
        "language": "python",
    }
    write_atomically(
        Path.home() / ".local/share/jupyter/kernels/bare/kernel.json", json.dumps(spec)
    )
    lab.page.evaluate("jupyterapp.serviceManager.kernelspecs.refreshSpecs()")


def show(lab, notebook, name="analysis.ipynb", status="idle"):
    open_notebook(lab, notebook, name, status)
    until(lambda: lab.path in open_notebooks())
    return oc.Chat(notebook=lab.path, mode="edit", approve=lambda request: True)


def shown(lab):
    return [nbformat.from_dict(cell) for cell in lab.page.evaluate(CELLS)]


def printed_on_disk(path):
    """None while Jupyter is writing the file, which it does in place."""
    with suppress(NotJSONError):
        return [printed(cell) for cell in saved(path)]


def type_into(lab, index, text):
    lab.cell(index).locator(".cm-content").click()
    lab.page.keyboard.press("ControlOrMeta+End")
    lab.page.keyboard.type(text)


def close(lab, *, discard=False):
    """Returns once the server has saved what it is going to."""
    lab.page.evaluate("notebookPanel.close()" if discard else "notebookPanel.dispose()")
    if discard:
        lab.page.locator(".jp-Dialog").get_by_role("button", name="Discard").click()
    until(lambda: not open_notebooks())
    lab.wait_for_launcher()
