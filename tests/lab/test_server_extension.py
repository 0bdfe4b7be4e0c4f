"""The extension loads by itself in a real server, and reports what comes through its API."""

import json
import secrets
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

from jupyter_core.paths import jupyter_runtime_dir

from opencli_nb.file_changes import activity
from tests.agents import Tools, write
from tests.waiting import until


def test_saves_during_a_command_are_the_users(folder):
    write(folder, {"train.py": "one\n", ".ipynb_checkpoints/log-checkpoint.txt": ""})
    token = secrets.token_hex(16)
    command = [sys.executable, "-m", "jupyter_server", "--allow-root", "--ip=127.0.0.1"]
    command += [f"--port={20000 + secrets.randbelow(10000)}", f"--IdentityProvider.token={token}"]
    tools = Tools(folder)
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            until(activity.present, 120)
            record = Path(jupyter_runtime_dir(), f"jpserver-{server.pid}.json")
            url = json.loads(record.read_text())["url"]

            def call(method, name, **body):
                headers = {"Authorization": f"token {token}"}
                address = f"{url}api/contents/{name}"
                urlopen(Request(address, json.dumps(body).encode(), headers, method=method)).close()

            with tools.running(command="python train.py"):
                call("PUT", "train.py", type="file", format="text", content="mine\n")
                call("POST", "", type="notebook")
                call("PATCH", "Untitled.ipynb", path="idea.ipynb")
                write(folder, {"log.txt": "trained\n"})
            turn = tools.finish()
        finally:
            server.terminate()
    assert (folder / "idea.ipynb").exists()
    assert [(change.path, change.uncertain) for change in turn.changes] == [("log.txt", "")]
