"""What a chat shows that others keep: its transcript's title, and its duty's question."""

from __future__ import annotations

import asyncio

from opencli_nb.chat.following import title_in_transcript
from opencli_nb.chat.state import State
from opencli_nb.conversation.model import Turn
from opencli_nb.errors import OpencliError
from opencli_nb.saved.chats import ChatHeader


def look_around(state: State) -> None:
    """For a chat that is being opened. This reads files."""
    state.transcript_title = title_in_transcript(state.header)
    state.duty_note = _duty_note(state.header)


async def look_again(state: State) -> None:
    title = await asyncio.to_thread(title_in_transcript, state.header)
    note = await asyncio.to_thread(_duty_note, state.header)
    if (title, note) != (state.transcript_title, state.duty_note):
        state.transcript_title = title
        state.duty_note = note
        state.changed()


async def after_message(state: State, turn: Turn) -> None:
    """A message that the user wrote may have answered a duty, or been `/rename`."""
    if state.header.department:
        from opencli_nb.chat.duty_replies import take_as_answer

        try:
            await asyncio.to_thread(take_as_answer, state.header, turn)
        except OpencliError as error:
            state.note(f"Your reply could not be stored as the duty's answer. {error}")
    if state.header.department or turn.prompt.startswith("/"):
        await look_again(state)


def _duty_note(header: ChatHeader) -> str:
    if not header.department:  # every run's chat has one
        return ""
    from opencli_nb.chat.duty_replies import duty_note

    return duty_note(header)
