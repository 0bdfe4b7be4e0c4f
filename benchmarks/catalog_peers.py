"""Running ccusage and agentsview over a corpus."""

from __future__ import annotations

import json
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from contextlib import suppress
from pathlib import Path

from benchmarks.report import seconds


def program(name: str) -> str | None:
    return os.environ.get(f"BENCHMARK_{name.upper()}") or shutil.which(name)


def ccusage(corpus: Path) -> float | None:
    if not (binary := program("ccusage")):
        return None
    command = [binary, "claude", "session", "--json", "--offline"]
    environment = {**os.environ, "CLAUDE_CONFIG_DIR": str(corpus)}
    return seconds(
        lambda: subprocess.run(command, env=environment, capture_output=True, check=True), 1
    )


class Agentsview:
    def __init__(self, binary: str, corpus: Path, data: Path) -> None:
        self._binary = binary
        self._environment = {
            **os.environ,
            "CLAUDE_PROJECTS_DIR": str(corpus / "projects"),
            "AGENTSVIEW_DATA_DIR": str(data),
            "AGENTSVIEW_TELEMETRY_ENABLED": "0",
            "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
            "AGENTSVIEW_NO_DAEMON": "1",
        }

    def first_sync(self) -> float:
        return seconds(lambda: self._run("sync"), 1)

    def sync(self) -> float:
        """By its own clock, which leaves out starting the program."""
        took = re.findall(r"synced in (\S+)", self._run("sync"))[-1]
        units = {"ms": 0.001, "s": 1, "m": 60}
        return sum(float(n) * units[unit] for n, unit in re.findall(r"([\d.]+)(ms|s|m)", took))

    def usage_report(self) -> float:
        arguments = "usage", "daily", "--all", "--json", "--offline", "--no-sync"
        return seconds(lambda: self._run(*arguments), 1)

    def search(self, text: str) -> tuple[float, int]:
        """The time that its running server takes, and the number of matches."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        everywhere = {f"include_{kind}": "true" for kind in ("one_shot", "automated", "children")}
        query = {"pattern": text, "mode": "substring", "in": "messages", "limit": 500, **everywhere}
        url = f"http://127.0.0.1:{port}/api/v1/search/content?{urllib.parse.urlencode(query)}"

        def matches() -> int:
            with urllib.request.urlopen(url) as response:
                return len(json.load(response)["matches"])

        command = [self._binary, "serve", "--no-browser", "--no-sync", f"--port={port}"]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, env=self._environment, stdout=quiet, stderr=quiet) as server:
            try:
                for _ in range(600):
                    with suppress(OSError):
                        matches()
                        break
                    time.sleep(0.2)
                time.sleep(5)  # it does some housekeeping after it starts
                return seconds(matches, 15), matches()
            finally:
                server.terminate()

    def _run(self, *arguments: str) -> str:
        command = [self._binary, *arguments]
        done = subprocess.run(
            command, env=self._environment, capture_output=True, text=True, check=True
        )
        return done.stdout
