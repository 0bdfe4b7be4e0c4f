"""The real launcher, with its JupyterLab, for as long as a `with` block lasts."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.waiting import until

COMMAND = str(Path(sys.executable).with_name("opencli-nb"))


@dataclass
class Server:
    launcher: subprocess.Popen
    facts: dict
    log: Path

    def addresses(self):
        sockets = psutil.Process(self.facts["pid"]).net_connections()
        return {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}

    def get(self, path, *, token=True):
        query = f"?token={self.facts['token']}" if token else ""
        return urllib.request.urlopen(f"{self.facts['url']}{path}{query}", timeout=60)


@contextmanager
def launched(*command, stop=signal.SIGTERM):
    home = Path.home()
    environment = {**os.environ, "JUPYTER_RUNTIME_DIR": str(home / "run"), "TMPDIR": str(home)}

    def facts():
        assert launcher.poll() is None, log.read_text()
        written = (path.read_text() for path in home.glob("run/jpserver-*.json"))
        return next((json.loads(text) for text in written if text.endswith("}")), None)

    with (log := home / "log").open("w") as output:
        launcher = subprocess.Popen(
            [*command, "--no-browser"], env=environment, stdin=subprocess.DEVNULL, stderr=output
        )
    try:
        server = Server(launcher, until(facts, timeout=90), log)
        until(server.addresses)
        yield server
    finally:
        launcher.send_signal(stop)
        launcher.wait(60)
    assert not psutil.pid_exists(server.facts["pid"])
