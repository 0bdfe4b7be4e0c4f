"""Following a conversation that goes on outside the chat, such as in a terminal."""

from __future__ import annotations

from pathlib import Path

from opencli_nb.chat.state import State, cut_short
from opencli_nb.conversation.model import Turn
from opencli_nb.errors import OpencliError
from opencli_nb.saved.chats import ChatHeader
from opencli_nb.saved.titles import Title, title_in
from opencli_nb.transcripts.glance import glance, last_message_time
from opencli_nb.transcripts.locate import find_transcript
from opencli_nb.transcripts.reader import read_conversation
from opencli_nb.transcripts.status import live_sessions

_transcripts: dict[str, Path] = {}  # by session; finding one lists every project


def find_or_restore(session_id: str) -> Path:
    """The transcript, put back from the archive if Claude Code has deleted it."""
    try:
        return find_transcript(session_id)
    except OpencliError as missing:
        from opencli_nb.catalog.archive import restore

        try:
            restore(session_id)
        except OpencliError:
            raise missing from None
    return find_transcript(session_id)


def written_since(header: ChatHeader) -> bool:
    """Whether the transcript has a message from after the chat's last activity."""
    if not (session_id := header.session_id):
        return False
    try:
        return last_message_time(_transcript(session_id)) > header.last_active
    except (OpencliError, OSError):
        return False


def has_gone_on(header: ChatHeader, earlier_session_id: str) -> bool:
    """Whether a conversation that the chat left, as with `/clear`, is now somebody else's."""
    if earlier_session_id in live_sessions():
        return True
    try:
        last_message = last_message_time(_transcript(earlier_session_id))
    except (OpencliError, OSError):
        return False
    return not header.stands_for(earlier_session_id, last_message)


def title_in_transcript(header: ChatHeader) -> Title:
    if not header.session_id:
        return Title()
    try:
        return title_in(glance(_transcript(header.session_id)))
    except OpencliError:
        return Title()  # Claude Code has deleted it


def _transcript(session_id: str) -> Path:
    if session_id not in _transcripts or not _transcripts[session_id].exists():
        _transcripts[session_id] = find_transcript(session_id)
    return _transcripts[session_id]


def turns_taken_elsewhere(header: ChatHeader) -> list[Turn]:
    """The transcript's turns from the chat's last activity on. This reads a file."""
    if not header.session_id:
        return []
    try:
        path = _transcript(header.session_id)
        if path.stat().st_mtime <= header.last_active:
            return []
        turns = read_conversation(path).turns
    except (OpencliError, OSError):
        return []  # the chat has its own copy
    return [turn for turn in turns if (turn.started or 0) >= header.last_active]


def adopt(state: State, turns: list[Turn], *, still_live: bool) -> None:
    known = {turn.id: index for index, turn in enumerate(state.turns)} if turns else {}
    changed = []
    for turn in turns if still_live else map(cut_short, turns):
        if turn.id in known and _has_snapshots(state.turns[known[turn.id]]):
            continue  # it ran in a chat, whose copy has more than the transcript
        if turn.id not in known:
            state.insert(turn)
        elif state.turns[known[turn.id]] != turn:
            state.turns[known[turn.id]] = turn
            state.turn_changed(turn)
        else:
            continue
        changed.append(turn)
    if changed:
        state.header.last_active = changed[-1].started or 0
        if state.saved:
            state.save(*changed)


def _has_snapshots(turn: Turn) -> bool:
    return any(change.before or change.after for change in turn.changes)
