"""Why a change may not be the agent's."""

from opencli_nb.conversation.model import Change, Doubt

REASONS: dict[Doubt, str] = {
    "other-chat": "another chat was at work in this folder",
    "background": "it changed while a command ran in the background",
    "editor": "it may have been saved in Jupyter meanwhile",
    "cell": "a cell of yours was running when it changed",
    "interrupted": "it was found changed after the turn was cut off",
}
_OPENING = "May not be this agent's: "
# As version 1 of the saved chat, the change log and the recording put it in a change's note.
_IN_OLD_NOTES: dict[str, Doubt] = {
    "another chat was at work in this folder.": "other-chat",
    "it changed while a command ran in the background.": "background",
    "it may be open in Jupyter, which saves it by itself.": "editor",
}


def doubt_text(doubt: Doubt) -> str:
    return f"{_OPENING}{REASONS[doubt]}." if doubt else ""


def upgrade_change(change: Change) -> None:
    """Move a doubt from the start of the note into its own field."""
    for reason, doubt in _IN_OLD_NOTES.items():
        if change.note.startswith(_OPENING + reason):
            change.uncertain = doubt
            change.note = change.note.removeprefix(_OPENING + reason).strip()
