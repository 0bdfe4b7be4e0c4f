"""Changes as version 1 of the saved chat, the change log and the recording stored them."""

from __future__ import annotations

from opencli_nb.conversation.doubts import Doubt
from opencli_nb.conversation.model import Change

_OPENING = "May not be this agent's: "
_DOUBTS: dict[str, Doubt] = {
    "another chat was at work in this folder.": "other-chat",
    "it changed while a command ran in the background.": "background",
    "it may be open in Jupyter, which saves it by itself.": "editor",
}


def upgrade_change(change: Change) -> None:
    """Move a doubt from the start of the note into its own field."""
    for reason, doubt in _DOUBTS.items():
        if change.note.startswith(_OPENING + reason):
            change.uncertain = doubt
            change.note = change.note.removeprefix(_OPENING + reason).strip()
