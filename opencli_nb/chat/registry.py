"""The chats that are open in this process. One that nobody holds goes once its `claude` has."""

import asyncio
from weakref import WeakValueDictionary

from opencli_nb.agent import runner
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.protocol import Close, Event, Released, StateChanged
from opencli_nb.logs import swallowing
from opencli_nb.wire.messages import Listeners

_SECONDS_BETWEEN_LOOKS = 0.2

_links: WeakValueDictionary[str, ChatLink] = WeakValueDictionary()
_looking: list[asyncio.Task[None]] = []
changes: Listeners[[]] = Listeners()  # called, on the runner, when any chat's state changes


def add(link: ChatLink) -> ChatLink:
    """Of two threads that open one chat at once, both get the first one's."""

    def hear(event: Event) -> None:
        if isinstance(event, StateChanged):
            changes.tell()
        elif isinstance(event, Released) and find(chat_id=link.id) is link:
            remove(link.id)

    first = _links.setdefault(link.id, link)
    if first is link:
        link.subscribe(hear)
        runner.soon(_begin_looking)
    return first


def remove(chat_id: str) -> None:
    _links.pop(chat_id, None)


def open_links() -> list[ChatLink]:
    return [link for reference in _links.valuerefs() if (link := reference())]


def find(*, session_id: str | None = None, chat_id: str | None = None) -> ChatLink | None:
    if chat_id:
        return _links.get(chat_id)
    for link in open_links() if session_id else ():
        if link.state.header.session_id == session_id:
            return link
    return None


def titles_changed() -> None:
    """Have the views of every open chat show its title afresh."""
    for link in open_links():
        runner.soon(link.refresh_state)


def close_all() -> None:
    """Close those that this process owns, and forget them all."""
    links = open_links()
    _links.clear()
    for link in links:
        if link.is_ours or link.session.is_released:
            link.submit(Close()).result()
        runner.call(link.stop_following)


def _begin_looking() -> None:
    if not _looking:
        _looking.append(runner.spawn(_keep_looking()))


async def _keep_looking() -> None:
    """A chat with no owner has nobody to say that it has been taken, changed or deleted."""
    while _links:
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        _look_around()
    _looking.clear()


def _look_around() -> None:
    for link in open_links():
        with swallowing(OSError):
            link.look_around()
