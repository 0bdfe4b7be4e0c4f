"""A stored conversation as the value of a cell."""

from __future__ import annotations

from opencli_nb.conversation.model import Conversation
from opencli_nb.render.html import conversation_html, stylesheet
from opencli_nb.render.words import counted
from opencli_nb.workspace.redaction import Redactor

LONGEST_OUTPUT = 20_000  # characters; the notebook would have to store all that is shown


class ShownConversation(Conversation):
    """Drawn as the chat draws it. Secrets are masked there, since notebooks get shared."""

    def __repr__(self) -> str:
        return f"<Conversation {self.session_id}: {counted(len(self.turns), 'turn')}>"

    def _repr_html_(self) -> str:
        masked = Redactor().value(self)
        return f"<style>{stylesheet()}</style>{conversation_html(masked, limit=LONGEST_OUTPUT)}"
