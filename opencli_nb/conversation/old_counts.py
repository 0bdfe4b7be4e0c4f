"""Stored changes from before `Change.is_counted`, which only their note marks as not counted."""

from opencli_nb.conversation.model import Turn

# As they were stored, however they are worded now. An export may have added a sentence.
_OLD_NOTES = ("What it replaced was not stored.", "In how many places it was made was not stored.")


def upgrade_counts(turn: Turn) -> None:
    reported = [step.change for step in turn.steps if step.change]
    for change in [*turn.changes, *reported]:
        if change.note.startswith(_OLD_NOTES):
            change.is_counted = False
            change.added = change.removed = 0  # the first release took every line for a new one
