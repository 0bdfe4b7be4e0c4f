"""What to say while the model does not answer: how long it has been silent, or when to retry."""

import asyncio
import math
import time
from collections.abc import Callable

from opencli_nb.durations import clock_text

SILENT_SECONDS = 30.0


class Waiting:
    """Keeps `words` true from second to second, and calls `changed` when they change."""

    def __init__(self, changed: Callable[[], None], who: str = "The model") -> None:
        self.words = ""
        self._who = who
        self._changed = changed
        self._since: float | None = None  # the last sign of life, or when a retry is due
        self._cause = ""  # why the last request failed, until one is answered
        self._attempt = ""
        self._timer: asyncio.TimerHandle | None = None

    @property
    def trouble(self) -> str:
        """Why a turn that is stopped now has no answer; empty if nothing was wrong."""
        silence = self._silence()
        silent = f"{self._who} had sent nothing for {silence}." if silence else ""
        return f"{self._cause} {silent}".strip()

    def requested(self) -> None:
        self._since = time.monotonic()
        self._update()

    def retry(self, cause: str, seconds: float, attempt: str) -> None:
        self._since = time.monotonic() + seconds
        self._cause = cause
        self._attempt = attempt
        self._update()

    def heard(self) -> None:
        """A part of the response came. Called for each token, so it leaves the timer alone."""
        if self._since is None:
            return
        self._since = time.monotonic()
        if self.words:
            self._cause = ""
            self._update()

    def over(self) -> None:
        self._since = None
        self._cause = ""
        self._update()

    def _silence(self) -> str:
        if self._since is None or time.monotonic() - self._since < SILENT_SECONDS:
            return ""
        return clock_text(int(time.monotonic() - self._since))

    def _update(self) -> None:
        if self._timer:
            self._timer.cancel()
        words = ""
        if self._since is not None:
            waited = time.monotonic() - self._since
            words = self._words(waited)
            next_change = 1 - waited % 1 if words else SILENT_SECONDS - waited
            self._timer = asyncio.get_running_loop().call_later(next_change, self._update)
        if words != self.words:
            self.words = words
            self._changed()

    def _words(self, waited: float) -> str:
        silence = self._silence()
        if not self._cause:
            advice = "It may be thinking or writing at length, or out of reach."
            return f"{self._who} has sent nothing for {silence}. {advice}" if silence else ""
        if waited < 0:
            return f"{self._cause} Retrying in {math.ceil(-waited)} s ({self._attempt})…"
        if silence:
            return f"{self._cause} The retry ({self._attempt}) has had no answer for {silence}."
        return f"{self._cause} Retrying now ({self._attempt})…"
