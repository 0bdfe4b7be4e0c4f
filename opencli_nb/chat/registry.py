"""The chats of this process. One that nobody holds is forgotten once its `claude` has ended."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from opencli_nb.agent import runner
from opencli_nb.chat.events import Listeners

if TYPE_CHECKING:
    from opencli_nb.chat.chat import Chat

_chats: WeakValueDictionary[str, Chat] = WeakValueDictionary()
listeners: Listeners[[]] = Listeners()


def add(chat: Chat) -> Chat:
    """Of two threads that open one chat at once, both get the first one's."""
    return _chats.setdefault(chat.id, chat)


def remove(chat_id: str) -> None:
    _chats.pop(chat_id, None)


def open_chats() -> list[Chat]:
    """People's chats; the product's own background runs are left out."""
    return [chat for chat in _all() if not chat.background]


def find(*, session_id: str | None = None, chat_id: str | None = None) -> Chat | None:
    if chat_id:
        return _chats.get(chat_id)
    if not session_id:
        return None
    return next((chat for chat in open_chats() if chat.session_id == session_id), None)


def subscribe(callback: Callable[[], object]) -> Callable[[], None]:
    """Call back, on the runner, when any chat's state changes."""
    return listeners.add(callback)


def titles_changed() -> None:
    """Have the views of every open chat show its title afresh."""
    for chat in open_chats():
        runner.soon(chat._state.changed)


def close_all() -> None:
    for chat in _all():
        chat.close()
    _chats.clear()


def _all() -> list[Chat]:
    return [chat for reference in _chats.valuerefs() if (chat := reference())]
