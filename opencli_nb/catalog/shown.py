"""A stored conversation as the value of a cell."""

from html import escape
from itertools import accumulate
from pathlib import Path

from msgspec.structs import replace

from opencli_nb.conversation.model import Change, Conversation, Turn
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.private_files import without_private
from opencli_nb.masking.redaction import Redactor
from opencli_nb.masking.shown_text import not_shown
from opencli_nb.render.html import conversation_html, stylesheet
from opencli_nb.render.words import counted

# The notebook has to store all that is drawn.
LONGEST_OUTPUT = 20_000  # characters
MOST_STEPS = 1_000


def shown_conversation(conversation: Conversation, folder: Path | None = None) -> Conversation:
    """What a notebook may store. `folder` is where it worked, if it does not say so itself."""
    turns = without_private(conversation.turns, folder or conversation.folder)
    return Redactor().value(replace(conversation, turns=turns))


def shown_value(value: object) -> object:
    """The same for any part of a conversation."""
    if isinstance(value, Conversation):
        return shown_conversation(value)
    if isinstance(value, Turn):
        return shown_conversation(Conversation(turns=[value])).turns[0]
    if isinstance(value, Change):
        around = Conversation(turns=[Turn(id="", changes=[value])])
        return shown_conversation(around).turns[0].changes[0]
    return Redactor().value(value)


class ShownConversation(Conversation):
    """Drawn as the chat draws it. Secrets are masked there, since notebooks get shared."""

    def __repr__(self) -> str:
        return f"<Conversation {self.session_id}: {counted(len(self.turns), 'turn')}>"

    def _repr_html_(self) -> str:
        sizes = accumulate(len(turn.steps) + 1 for turn in reversed(self.turns))
        drawn = max(1, sum(size <= MOST_STEPS for size in sizes))
        try:
            masked = shown_conversation(replace(self, turns=self.turns[-drawn:]))
        except OpencliError as error:
            return escape(not_shown(error))
        page = f"<style>{stylesheet()}</style>{conversation_html(masked, limit=LONGEST_OUTPUT)}"
        if drawn >= len(self.turns):
            return page
        note = f"The last {drawn:,} of {len(self.turns):,} turns. <code>export</code> writes all."
        return f"<p>{note}</p>{page}"
