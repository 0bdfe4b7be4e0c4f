"""Why a change may not be the agent's."""

from __future__ import annotations

from typing import Literal

Doubt = Literal["", "other-chat", "background", "editor", "cell", "interrupted"]

REASONS: dict[Doubt, str] = {
    "other-chat": "another chat was at work in this folder",
    "background": "it changed while a command ran in the background",
    "editor": "it may have been saved in Jupyter meanwhile",
    "cell": "a cell of yours was running when it changed",
    "interrupted": "it was found changed after the turn was cut off",
}


def doubt_text(doubt: Doubt) -> str:
    return f"May not be this agent's: {REASONS[doubt]}." if doubt else ""
