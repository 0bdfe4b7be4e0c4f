"""Real JupyterLab in real Chromium, for tests and benchmarks."""

import contextlib
import itertools
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import expect, sync_playwright

from opencli_nb.cells.labs import open_notebooks
from opencli_nb.testing.environment import scratch_environment
from tests.kernels import starting_over
from tests.services import stop_services
from tests.waiting import until

expect.set_options(timeout=30_000)

_browsers = []
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension/plugin": {"autosave": False},
}
_CLOSE_TABS = """() => {
  for (const widget of [...jupyterapp.shell.widgets("main")]) {
    widget.dispose();
    // Else it goes later, and only a kernel's first connection is given its widgets.
    widget.context?.dispose();
  }
}"""
# Found by its path: after a reload, another tab may be restored in front of it.
_READY = """([path, status]) => {
  const panel = [...jupyterapp.shell.widgets("main")].find((tab) => tab.context?.path === path);
  const kernel = panel?.sessionContext.session?.kernel;
  window.notebookPanel = panel;
  return panel?.context.isReady && panel.isRevealed && panel.sessionContext.isReady
    && kernel?.connectionStatus === "connected" && kernel.status === (status ?? kernel.status);
}"""


@contextlib.contextmanager
def running_lab(scratch: Path, *, root=None, base_url="/", app="lab", inherit=False):
    """One server and one page. Starting them takes seconds, so tests share them.

    `app` is "lab", or "notebook" for Notebook 7. With `inherit`, the server has this process's
    home and scripted model, as the panel's chats need; otherwise it has a home of its own.
    """
    root = root or scratch / "root"
    root.mkdir(parents=True, exist_ok=True)
    scratch.mkdir(parents=True, exist_ok=True)
    home = Path.home() if inherit else scratch / "home"
    quieten(home)
    environment = dict(os.environ) if inherit else scratch_environment(home)
    server = Server(scratch, root, environment, base_url=base_url, app=app)
    try:
        server.start()
        with chromium_context() as context:
            page = context.new_page()
            page.goto(f"{server.address}{'lab' if app == 'lab' else 'tree'}?token={server.token}")
            lab = Lab(page, root)
            lab.server = server
            yield lab
    finally:
        server.stop()
        stop_services(home)


def quieten(home):
    """No news, no checks for updates and no autosave."""
    for name, values in _SETTINGS.items():
        path = home / f".jupyter/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))


@contextlib.contextmanager
def chromium_context():
    """A thread can run only one Playwright, so a context within another shares its browser."""
    with contextlib.ExitStack() as stack:
        if not _browsers:
            playwright = stack.enter_context(sync_playwright())
            chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
            _browsers.append(playwright.chromium.launch(executable_path=chromium))
            stack.callback(lambda: _browsers.pop().close())
        context = _browsers[0].new_context(
            viewport={"width": 1200, "height": 1000},
            permissions=["clipboard-read", "clipboard-write"],
        )
        stack.callback(context.close)
        context.set_default_timeout(30_000)
        yield context


class Server:
    """Jupyter's server. Started again, it has the same address and token."""

    def __init__(self, scratch, root, environment, *, base_url="/", app="lab", python=None):
        self.token = secrets.token_hex(16)
        self.address = None
        self._scratch = scratch
        self._root = root
        self._environment = {**environment, "JUPYTER_RUNTIME_DIR": str(scratch / "runtime")}
        self._process = None
        self._port = 20000 + secrets.randbelow(10000)
        self.command = [
            *(python or sys.executable, "-m", "jupyterlab" if app == "lab" else "notebook"),
            *("--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1"),
            *(f"--IdentityProvider.token={self.token}", f"--ServerApp.base_url={base_url}"),
        ]

    def start(self):
        command = [*self.command, f"--port={self._port}"]
        with (self._scratch / "server.log").open("a") as log:
            self._process = subprocess.Popen(
                command, cwd=self._root, env=self._environment, stdout=log, stderr=log
            )
        self.address = until(lambda: _address_once_listening(self._scratch), 120)
        self._port = urlsplit(self.address).port

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait(60)


def _address_once_listening(scratch):
    """The server writes its address down before it listens there."""
    for path in scratch.glob("runtime/jpserver-*.json"):
        with contextlib.suppress(ValueError, OSError):
            facts = json.loads(path.read_text())
            socket.create_connection(("127.0.0.1", facts["port"])).close()
            return facts["url"]
    return None


class Lab:
    """Drives the notebook that is open. `page` is Playwright's."""

    def __init__(self, page, root, prefix="notebook"):
        self.page, self.root = page, root
        self.errors = []  # thrown by widgets' scripts
        self._names = (f"{prefix}-{number}.ipynb" for number in itertools.count())
        self.server = None
        self._kernel = None
        page.on("pageerror", self._note_error)
        page.on("dialog", lambda dialog: dialog.accept())
        self.wait_for_app()
        page.evaluate("jupyterapp.shell.collapseLeft()")

    def open(self, *cells, notebook=None):
        """Open a new notebook of these code cells, without running them.

        The kernel is kept from test to test, as importing the SDK takes seconds. It is emptied,
        and given this process's environment and current directory.
        """
        self.page.evaluate(_CLOSE_TABS)
        name = next(self._names)
        self.path = self.root / name
        notebook = notebook or nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(cell) for cell in cells],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        )
        nbformat.write(notebook, self.path)
        self._kernel = self.page.evaluate(
            """async ([path, id]) => {
              const { sessions, kernels } = jupyterapp.serviceManager;
              await kernels.refreshRunning();
              const kept = [...kernels.running()].some((kernel) => kernel.id === id);
              const kernel = kept ? { id } : { name: "python3" };
              const options = { path, name: path, type: "notebook", kernel };
              const session = await sessions.startNew(options);
              const started = session.kernel.id;
              await session.kernel.info;
              session.dispose();
              await jupyterapp.commands.execute("docmanager:open", { path });
              return started;
            }""",
            [name, self._kernel],
        )
        self._wait_for_notebook()
        assert self.page.evaluate("notebookPanel.sessionContext.session.kernel.handleComms")
        self.start_over()

    def empty(self):
        """No tabs, kernels or files, and a blank chat in the panel, which is closed."""
        self.wait_for_app()
        self.page.evaluate(_CLOSE_TABS)
        self.end_kernel()
        # The server may be saving what an agent left unsaved.
        until(lambda: not any(path.is_relative_to(self.root) for path in open_notebooks()))
        for path in self.root.iterdir():
            if path.is_file():
                path.unlink()
        self.wait_for_launcher()
        self.page.evaluate("""async () => {
          await jupyterapp.commands.execute("opencli-nb:new-chat");
          jupyterapp.shell.collapseRight();
        }""")

    def wait_for_launcher(self):
        """It takes the focus as it opens."""
        self.page.locator(".jp-Launcher").wait_for()

    @contextlib.contextmanager
    def second_tab(self):
        """In a workspace of its own, so that it opens nothing by itself."""
        with self.page.context.new_page() as page:
            page.goto(f"{self.server.address}lab/workspaces/{secrets.token_hex(4)}")
            other = Lab(page, self.root)
            other.wait_for_launcher()
            yield other
            other.check_errors()

    def check_errors(self):
        errors = list(self.errors)
        self.errors.clear()
        assert not errors

    def switch_to(self, name, status="idle"):
        """Drive another notebook that is open."""
        self.path = self.root / name
        self._wait_for_notebook(status)

    def start_over(self):
        self.execute(starting_over())

    def execute(self, code):
        """Run code in the kernel, outside any cell, and return what it printed."""
        reply = self.page.evaluate(
            """async (code) => {
              const kernel = window.notebookPanel.sessionContext.session.kernel;
              const future = kernel.requestExecute({ code, store_history: false });
              let printed = "";
              future.onIOPub = ({ content }) => { printed += content.text ?? ""; };
              return { ...(await future.done).content, printed };
            }""",
            code,
        )
        assert reply["status"] == "ok", "\n".join(reply.get("traceback", [str(reply)]))
        return reply["printed"].strip()

    def command(self, name, **arguments):
        """Start a JupyterLab command, without waiting for it to end."""
        self.page.evaluate("([n, a]) => void jupyterapp.commands.execute(n, a)", [name, arguments])

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def sources(self):
        return self.page.evaluate(
            "[...notebookPanel.model.cells].map((cell) => cell.sharedModel.getSource())"
        )

    def run(self, index=0):
        """Start one cell, and return its locator once its earlier outputs have gone."""
        start = """(index) => {
          notebookPanel.content.activeCellIndex = index;
          window.startedCell = notebookPanel.content.activeCell.model;
          window.earlierCount = startedCell.executionCount;
          void jupyterapp.commands.execute("notebook:run-cell");
        }"""
        started = """startedCell.executionState === "running"
          || startedCell.executionCount !== earlierCount"""
        self.page.evaluate(start, index)
        self.page.wait_for_function(started)
        return self.cell(index)

    def run_all(self):
        self.command("notebook:run-all-cells")

    def wait_for(self, index):
        """Wait until a cell that was started has ended."""
        prompt = self.cell(index).locator(".jp-InputArea-prompt")
        expect(prompt).to_have_text(re.compile(r"\[\d+\]"))

    def interrupt(self):
        """Returns once the signal is sent, so that it cannot hit what is run next."""
        self.page.evaluate("notebookPanel.sessionContext.session.kernel.interrupt()")

    def restart(self):
        self.page.evaluate("notebookPanel.sessionContext.restartKernel()")
        self._wait_for_notebook()

    def interrupt_from_outside(self):
        """Interrupt the kernel while no notebook is connected to it."""
        interrupt = """async (id) => {
          const settings = jupyterapp.serviceManager.serverSettings;
          const headers = { Authorization: `token ${settings.token}` };
          const address = `${settings.baseUrl}api/kernels/${id}/interrupt`;
          await fetch(address, { method: "POST", headers });
        }"""
        self.page.evaluate(interrupt, self._kernel)

    def save(self):
        """Save the notebook, and return it as it is on disk."""
        self.page.evaluate("notebookPanel.context.save()")
        return nbformat.read(self.path, 4)

    def reload(self, meanwhile=lambda: None, *, save=True, status="idle"):
        """`status` is the kernel's, once the page is back. None: any, as a busy one is mute."""
        if save:
            self.save()
        self.page.reload()
        self.wait_for_app()
        meanwhile()
        self.command("docmanager:open", path=self.path.name)
        self._wait_for_notebook(status)

    def theme(self, name):
        """Switch to "Light" or "Dark"."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {name}"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def end_kernel(self):
        """Shut the kernel down; the next `open` starts another."""
        self.page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll().catch(() => {})")
        self._kernel = None

    def end_own_kernel(self):
        """Unlike `end_kernel`, it leaves those of other tabs."""
        self.page.evaluate("window.notebookPanel?.sessionContext.shutdown()")

    def end_cells(self):
        """Interrupt whatever a test has left running, and wait until that has ended."""
        running = """[...(window.notebookPanel?.model?.cells ?? [])]
          .some((cell) => cell.executionState === "running")
          && notebookPanel.sessionContext.session?.kernel?.status === "busy"
        """
        if self.page.evaluate(running):
            self.interrupt()
            self.page.wait_for_function(f"!({running})")

    def _note_error(self, error):
        """The loader runs from a blob, and names each module that it loads."""
        if re.search(r"blob:|opencli-nb/\S+\.js", error.stack or ""):
            self.errors.append(error.stack)

    def wait_for_app(self):
        self.page.wait_for_function("window.jupyterapp", timeout=120_000)
        self.page.evaluate("jupyterapp.restored.then(() => {})")

    def _wait_for_notebook(self, status="idle"):
        self.page.wait_for_function(_READY, arg=[str(self.path.relative_to(self.root)), status])
        self.page.evaluate("jupyterapp.shell.activateById(notebookPanel.id)")
        self.page.wait_for_function("jupyterapp.shell.currentWidget === notebookPanel")
