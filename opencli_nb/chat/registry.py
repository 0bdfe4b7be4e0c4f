"""The chats that this process owns. One that nobody holds goes once its `claude` has ended."""

from weakref import WeakValueDictionary

from opencli_nb.agent import runner
from opencli_nb.chat.messages import Listeners
from opencli_nb.chat.protocol import Close, Event, Released, StateChanged
from opencli_nb.chat.session import Session

_sessions: WeakValueDictionary[str, Session] = WeakValueDictionary()
changes: Listeners[[]] = Listeners()  # called, on the runner, when any chat's state changes


def add(session: Session) -> Session:
    """Of two threads that open one chat at once, both get the first one's."""

    def hear(event: Event) -> None:
        if isinstance(event, StateChanged):
            changes.tell()
        elif isinstance(event, Released):
            remove(session.id)

    first = _sessions.setdefault(session.id, session)
    if first is session:
        session.subscribe(hear)
    return first


def remove(chat_id: str) -> None:
    _sessions.pop(chat_id, None)


def open_sessions() -> list[Session]:
    return [session for reference in _sessions.valuerefs() if (session := reference())]


def find(*, session_id: str | None = None, chat_id: str | None = None) -> Session | None:
    if chat_id:
        return _sessions.get(chat_id)
    for session in open_sessions() if session_id else ():
        if session.state.header.session_id == session_id:
            return session
    return None


def titles_changed() -> None:
    """Have the views of every open chat show its title afresh."""
    for session in open_sessions():
        runner.soon(session.announce)


def close_all() -> None:
    for session in open_sessions():
        session.submit(Close()).result()
    _sessions.clear()
