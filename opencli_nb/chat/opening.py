"""Finding what a chat starts from: nothing, its saved copy, or a transcript of Claude Code's."""

from __future__ import annotations

import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from opencli_nb.agent import runner
from opencli_nb.chat import registry
from opencli_nb.chat.following import find_or_restore, has_gone_on
from opencli_nb.chat.names import asked_from, id_for_name, namesake_note
from opencli_nb.chat.options import Options
from opencli_nb.chat.state import State, cut_short
from opencli_nb.config.folders import absolute
from opencli_nb.saved.chats import ChatFile, ChatHeader, list_chats, named_id
from opencli_nb.saved.labels import label_of
from opencli_nb.saved.unfinished import finish_abandoned
from opencli_nb.transcripts.locate import find_transcript
from opencli_nb.transcripts.reader import read_conversation
from opencli_nb.transcripts.status import live_sessions

if TYPE_CHECKING:
    from opencli_nb.chat.chat import Chat


def find_state(options: Options) -> State | Chat:
    """The open chat that the options mean, else the state for a new `Chat`."""
    chat_id, session_id = None, None
    if options.resume:
        session_id = options.resume
        if not (registry.find(session_id=session_id) or _chat_continuing(session_id)):
            session_id = find_or_restore(session_id).stem  # it may be a prefix
    origin = asked_from(options)
    if options.name and not options.background:
        chat_id = id_for_name(options.name, options)
        if options.fresh or options.record:  # a new start is in the folder that counts now
            _start_over(chat_id)
            chat_id = named_id(options.name, options.chosen_folder())
    elif options.record:
        chat_id = named_id(f"\0{absolute(options.record)}", options.chosen_folder())
    elif session_id:
        found = registry.find(session_id=session_id)
        chat_id = found.id if found else _chat_continuing(session_id)
    if options.background:
        chat_id = None
    if chat_id and (options.fresh or options.record):
        _start_over(chat_id)
    elif chat_id and (known := registry.find(chat_id=chat_id) or saved_state(chat_id)):
        _remember_origin(known if isinstance(known, State) else known._state, origin)
        return known
    header = ChatHeader(
        id=chat_id or uuid.uuid4().hex,
        folder=str(options.chosen_folder()),
        mode=options.default_mode(),
        name=options.name,
        asked_from=[origin] if origin else [],
        pinned=bool(options.name),
        recorded=bool(options.record),
    )
    state = State(header, [], None if options.background else ChatFile(header.id))
    if options.name and (note := namesake_note(options.name, options)):
        state.notes.append(note)
    if session_id:
        _take_history(state, session_id, keep_folder=bool(options.folder or options.department))
    return state


def saved_state(chat_id: str) -> State | None:
    finish_abandoned()
    file = ChatFile(chat_id)
    fields, turns = file.read_news()
    if not fields:
        return None
    return State(ChatHeader(**fields), [cut_short(turn) for turn in turns], file)


def _remember_origin(state: State, origin: str | None) -> None:
    if origin and origin not in state.header.asked_from:
        runner.call(state.update, {"asked_from": [*state.header.asked_from, origin]})


def _chat_continuing(session_id: str) -> str | None:
    """The saved chat that has this conversation, or else one of which it is only a part."""
    headers = sorted(list_chats(), key=lambda header: header.last_active, reverse=True)
    for header in headers:
        if header.session_id == session_id:
            return header.id
    for header in headers:
        if session_id in header.earlier_session_ids and not has_gone_on(header, session_id):
            return header.id
    return None


def _start_over(chat_id: str) -> None:
    finish_abandoned()
    if earlier := registry.find(chat_id=chat_id):
        earlier.close()
        earlier._detach()
    if (file := ChatFile(chat_id)).path.exists():
        file.set_aside()


def _take_history(state: State, session_id: str, *, keep_folder: bool) -> None:
    past = read_conversation(find_transcript(session_id))
    header = state.header
    header.session_id = session_id
    # The user's title is copied, to go with the chat into a fork. Tidying's can be undone.
    own_title = label_of(session_id).title
    header.title = own_title or past.title
    header.titled_by_user = bool(own_title)
    header.last_active = (past.turns[-1].started or 0) if past.turns else 0
    if not keep_folder and past.folder:
        header.folder = str(Path(past.folder).resolve())
    state.turns += past.turns if session_id in live_sessions() else map(cut_short, past.turns)
