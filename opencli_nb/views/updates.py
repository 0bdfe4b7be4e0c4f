"""Numbered updates. `Updates` in widgets/shared/updates.js is the other end."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from opencli_nb.views.protocol import LastNumber, NumberedUpdate
from opencli_nb.wire.messages import Message

BATCH_SECONDS = 0.02  # Jupyter drops messages above 1,000 a second, from all views together
_SECONDS_TO_GATHER = 0.008  # one action brings several changes, and each update costs the page time
QUIET_SECONDS = 3.5


@dataclass
class Updates:
    """Sends a view's changes in numbered batches. It lives on the runner.

    A page that sees a gap asks for a snapshot: call `flush`, then answer with `number`.
    """

    send: Callable[[Message], None]
    collect: Callable[[], NumberedUpdate | None]  # what has changed since its last call, if any
    number: int = 0
    _batch: asyncio.Handle | None = None
    _reminder: asyncio.Handle | None = None
    _not_before: float = 0

    def schedule(self, *, at_once: bool = False) -> None:
        """Something has changed."""
        loop = asyncio.get_running_loop()
        if at_once:
            if self._batch:
                self._batch.cancel()
            self._batch = loop.call_soon(self.flush)
        elif not self._batch:
            wait = max(self._not_before - time.monotonic(), _SECONDS_TO_GATHER)
            self._batch = loop.call_later(wait, self.flush)

    def flush(self) -> None:
        """Send what has changed now."""
        if self._batch:
            self._batch.cancel()
        self._batch = None
        started = time.monotonic()
        update = self.collect()
        if update is None:
            return
        self.number += 1
        update.number = self.number
        self.send(update)
        if self._reminder:
            self._reminder.cancel()
        last = LastNumber(self.number)
        self._reminder = asyncio.get_running_loop().call_later(QUIET_SECONDS, self.send, last)
        # What is slow to draw is drawn less often, so other views keep their share.
        now = time.monotonic()
        self._not_before = now + max(BATCH_SECONDS, 4 * (now - started))

    def close(self) -> None:
        for timer in (self._batch, self._reminder):
            if timer:
                timer.cancel()
