"""Errors meant for people: each message names the cause and the way out."""

from __future__ import annotations

from typing import Any


class OpencliError(Exception):
    """The base of this package's own errors."""


class AgentError(OpencliError):
    """A turn did not do what was asked. `turn` holds the prompt and whatever was done."""

    def __init__(self, message: str, turn: Any = None) -> None:
        super().__init__(message)
        self.turn = turn


class ReplayError(AgentError):
    """A recording is unusable, or does not match where only replay is allowed."""


class RevertError(OpencliError):
    """Reverting would destroy later work, so nothing was changed."""
