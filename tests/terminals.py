"""An interactive `claude` in a pseudo-terminal, as a person runs it."""

import contextlib
import json
import os
import threading
from pathlib import Path

import pexpect

from opencli_nb.agent.discovery import find_claude
from opencli_nb.testing.environment import skip_first_run_questions
from tests.waiting import until


class Terminal:
    def __init__(self, folder, *arguments):
        skip_first_run_questions(folder, Path.home())
        command = ["--permission-mode", "default", *arguments]
        self.process = pexpect.spawn(str(find_claude().path), command, cwd=folder)
        self.screen = b""
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self):
        self.entry = Path.home() / f".claude/sessions/{self.process.pid}.json"
        text = until(lambda: self.entry.exists() and self.entry.read_text(), 90)
        self.session_id = json.loads(text)["sessionId"]
        return self

    def __exit__(self, *_):
        self.process.close(force=True)

    def press_until(self, key, condition):
        """Dialogs ignore keys at first, so that typing cannot answer them by accident."""

        def met():
            if not (done := condition()):
                self.process.send(key)
            return done

        until(met)

    def _read(self):
        with contextlib.suppress(OSError, ValueError):
            while chunk := os.read(self.process.child_fd, 65536):
                self.screen += chunk
