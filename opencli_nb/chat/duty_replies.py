"""A reply in the chat of a run that asked a question is the duty's answer."""

from collections.abc import Iterator

from opencli_nb.conversation.model import Turn
from opencli_nb.conversation.prompts import makes_a_title
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.saved import duties as store
from opencli_nb.saved.chats import ChatHeader
from opencli_nb.saved.duties import DutyState
from opencli_nb.text import plain_text

_LONGEST_REPLY = 4000


def may_be_a_runs(header: ChatHeader) -> bool:
    """A run's chat from an earlier version is known only by having a department."""
    return bool(header.about_run or header.department)


def duty_note(header: ChatHeader) -> str:
    """What the chat should say about its run's question. Empty if it has none. This reads files."""
    if not may_be_a_runs(header):
        return ""
    for state in _duties_that_asked(header):
        name = state.plan.name
        if question := state.open_question:
            return f"Your reply here answers the duty {name}. It asked: {plain_text(question)}"
        paused = " It is paused." if state.paused else ""
        return f"The duty {name} has your answer, and is given it at its next run.{paused}"
    return ""


def take_as_answer(header: ChatHeader, turn: Turn) -> None:
    """Until the next run, each reply is added, as the first may only ask what was meant.

    Call it once the turn is over, so that no run acts on the answer while this agent does.
    """
    if not makes_a_title(turn.prompt):  # a slash command, or no message at all
        return
    for found in _duties_that_asked(header):
        with store.editing_if_stored(found.plan.name) as state:
            if not (state and state.question and _asked_in(state, header)):
                continue
            question = state.question
            question.answer = _joined(question.answer, turn.prompt)[-store.MAX_TEXT :]
            question.reply = _joined(question.reply, turn.text)[-_LONGEST_REPLY:]


def _duties_that_asked(header: ChatHeader) -> Iterator[DutyState]:
    for name in store.stored_names():
        with swallowing(OpencliError):  # it is listed as broken, which is no concern of this chat's
            state = store.read_state(name)
            if state and _asked_in(state, header):
                yield state


def _asked_in(state: DutyState, header: ChatHeader) -> bool:
    """Whether the duty's latest run is over, asked a question, and is this chat's."""
    run = state.last_run
    if not (run and state.question and state.question.run_id == run.id) or state.running:
        return False
    same_conversation = run.session_id is not None and run.session_id == header.session_id
    return same_conversation or header.id == run.chat_id or header.about_run == run.id


def _joined(earlier: str | None, later: str) -> str:
    return "\n\n".join(filter(None, [earlier, later]))
