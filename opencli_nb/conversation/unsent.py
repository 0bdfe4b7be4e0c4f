"""Messages that the agent never received."""

from __future__ import annotations

from opencli_nb.conversation.model import Turn


def is_unsent(turn: Turn) -> bool:
    """Whether its message was still queued at a stop or a restart."""
    never_began = turn.started is None and not turn.steps
    return turn.status == "stopped" and bool(turn.prompt) and never_began
