"""A real kernel, driven as JupyterLab drives one."""

import os
import queue
import time
from pathlib import Path

from jupyter_client import KernelManager

WIDGET = "application/vnd.jupyter.widget-view+json"


class Kernel:
    """Inherits this process's environment, so start it after the `model` fixture."""

    def __init__(self, folder, **environment):
        self.manager = KernelManager(kernel_name="python3")
        self.manager.start_kernel(cwd=str(folder), env={**os.environ, **environment})
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=60)
        self.messages = []  # all that the kernel has published
        self._replies = {}
        self._requests = 0

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def start(self, code, *, attended=True, cell_id=None):
        """Queue a cell and return its id. `attended=False` runs it as nbconvert does."""
        content = {"code": code, "silent": False, "allow_stdin": attended, "stop_on_error": True}
        metadata = {"cellId": cell_id} if cell_id else {}
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def finish(self, run):
        """Wait for a cell to end, and return the content of its reply."""
        while run not in self._replies:
            reply = self.client.get_shell_msg(timeout=90)
            self._replies[reply["parent_header"]["msg_id"]] = reply["content"]
        self.until(lambda: any(c["execution_state"] == "idle" for c in self.sent("status", run)))
        return self._replies[run]

    def run(self, code, **options):
        """Run a cell that must succeed, and return what it printed."""
        run = self.start(code, **options)
        reply = self.finish(run)
        assert reply["status"] == "ok", "\n".join(reply.get("traceback", [str(reply)]))
        return self.printed(run)

    def interrupt(self):
        self.manager.interrupt_kernel()

    def until(self, condition, timeout=60):
        """Read what the kernel publishes until the condition holds, and return its value."""
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            try:
                self.messages.append(self.client.get_iopub_msg(timeout=0.05))
            except queue.Empty:
                continue
        return value

    def sent(self, kind, run=None):
        """The contents of the published messages of one type."""
        return [
            message["content"]
            for message in self.messages
            if message["msg_type"] == kind and run in (None, message["parent_header"].get("msg_id"))
        ]

    def printed(self, run):
        return "".join(content["text"] for content in self.sent("stream", run)).strip()

    def outputs(self, run):
        """What a notebook would save of a cell's displays, updates included."""
        latest = {c["transient"]["display_id"]: c["data"] for c in self.sent("update_display_data")}
        return [
            latest.get(content.get("transient", {}).get("display_id"), content["data"])
            for content in self.sent("display_data", run) + self.sent("execute_result", run)
        ]

    def widget(self, run):
        """The id of the widget that a cell shows, once it does."""
        shown = self.until(lambda: [data[WIDGET] for data in self.outputs(run) if WIDGET in data])
        return shown[0]["model_id"]

    def request(self, widget, command, /, **fields):
        """Do what a click in a `MessageWidget` does, and return the outcome."""
        self._requests += 1
        call_id = f"test-{self._requests}"
        call = {"type": "PageCall", "id": call_id, "command": {"type": command, **fields}}
        content = {"comm_id": widget, "data": {"method": "custom", "content": call}}
        self.client.shell_channel.send(self.client.session.msg("comm_msg", content))
        return self.until(lambda: [m for m in self.custom(widget) if m.get("id") == call_id])[0]

    def custom(self, widget):
        """The messages that a widget has sent to its views."""
        return [
            content["data"]["content"]
            for content in self.sent("comm_msg")
            if content["comm_id"] == widget and content["data"]["method"] == "custom"
        ]


def starting_over():
    """Code that empties a kept kernel, and gives it this process's environment and directory."""
    return f"""
import os, sys
if widgets := sys.modules.get("opencli_nb.notebook.chat_widget"):
    for output in list(widgets._outputs):
        output.close()
if registry := sys.modules.get("opencli_nb.chat.registry"):
    registry.close_all()
if widgets := sys.modules.get("ipywidgets"):
    widgets.Widget.close_all()
jupyter = {{name: value for name, value in os.environ.items() if name.startswith("JPY_")}}
os.environ.clear()
os.environ.update({dict(os.environ)!r}, **jupyter)
os.chdir({str(Path.cwd())!r})
get_ipython().extension_manager.loaded.discard("opencli_nb")
get_ipython().reset()
"""


def ipykernel_6():
    """The environment for a kernel on ipykernel 6, which `make test` puts beside the newest."""
    folder = Path(__file__).parent.parent / ".venv" / "ipykernel6"
    return {"PYTHONPATH": str(folder)} if folder.is_dir() else None
