"""What a chat has to tell a program that shows no widget."""

from __future__ import annotations

import warnings
import weakref
from collections import deque
from contextlib import suppress

from opencli_nb.agent import runner
from opencli_nb.errors import ChatWarning, frames_to_caller


class Untold:
    """Filled on the runner, and told on a caller's thread, where a filter may make it an error."""

    def __init__(self) -> None:
        self._texts: deque[str] = deque()
        self._not_again: set[str] = set()
        weakref.finalize(self, _warn, self._texts)  # for a script that never waits

    def add(self, text: str, *, once: bool = False) -> None:
        """`once` is for what many turns would only repeat."""
        if text not in self._not_again and text not in list(self._texts):
            self._texts.append(text)
        if once:
            self._not_again.add(text)

    def drop(self, start: str = "") -> None:
        """Forget what begins so, as it is no longer true or has been shown."""
        for text in [text for text in list(self._texts) if text.startswith(start)]:
            with suppress(ValueError):  # a caller was just told
                self._texts.remove(text)

    def tell(self) -> None:
        if not runner.on_runner():
            _warn(self._texts)


def _warn(texts: deque[str]) -> None:
    while texts:
        try:
            text = texts.popleft()
        except IndexError:  # another thread is telling it
            return
        warnings.warn(text, ChatWarning, stacklevel=frames_to_caller("opencli_nb."))
