"""When the user's own code was running, and may have written files."""

from __future__ import annotations

import time
from collections import deque

from IPython.core.interactiveshell import InteractiveShell

_REMEMBERED = 1000


class CellTimes:
    def __init__(self, shell: InteractiveShell) -> None:
        self._ended: deque[tuple[float, float]] = deque(maxlen=_REMEMBERED)
        self._started: float | None = None
        shell.events.register("pre_run_cell", self._start)
        shell.events.register("post_run_cell", self._end)

    def spans(self) -> list[tuple[float, float | None]]:
        started = self._started  # read once, as the cell's thread changes it
        return [*self._ended, (started, None)] if started else [*self._ended]

    def leave_out_this_cell(self) -> None:
        """A cell that sends a message or waits for one is driving the chat, not working."""
        self._started = None

    def _start(self, *_: object) -> None:
        self._started = time.time()

    def _end(self, *_: object) -> None:
        if self._started:
            self._ended.append((self._started, time.time()))
        self._started = None
