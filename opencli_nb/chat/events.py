"""What a chat tells its views."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Generic, Literal, NamedTuple, ParamSpec

from opencli_nb.conversation.model import Step, Turn

P = ParamSpec("P")


class Event(NamedTuple):
    kind: Literal["state", "turn", "step", "removed"]
    turn: Turn | None = None
    step: Step | None = None


class Listeners(Generic[P]):
    def __init__(self) -> None:
        self._listeners: dict[object, Callable[P, object]] = {}

    def add(self, listener: Callable[P, object]) -> Callable[[], None]:
        """Returns the function that removes it again."""
        key = object()
        self._listeners[key] = listener

        def remove() -> None:
            self._listeners.pop(key, None)

        return remove

    def tell(self, *args: P.args, **kwargs: P.kwargs) -> None:
        for listener in list(self._listeners.values()):
            try:
                listener(*args, **kwargs)
            except Exception:  # a broken view must not end the agent's work
                logging.getLogger(__name__).exception("A chat's listener failed")
