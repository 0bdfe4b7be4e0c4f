"""What every command and event is made of, whether it travels by a call, a widget or a socket."""

from collections.abc import Callable
from types import UnionType
from typing import Any, Generic, ParamSpec, TypeVar, get_args, get_origin

import msgspec

from opencli_nb.errors import OpencliError
from opencli_nb.logs import log
from opencli_nb.text import one_line, shortened

P = ParamSpec("P")
ReplyT = TypeVar("ReplyT", covariant=True)


class Message(msgspec.Struct, tag_field="type", tag=True, forbid_unknown_fields=True):
    """It travels as a JSON object with its class's name under `type`."""


class Command(Message, Generic[ReplyT]):
    """A message that is answered. `class Rename(Command[str])` is answered with a string."""


def reply_type(command: type[Command[object]]) -> Any:
    # Python 3.12 has a call for it.
    bases = (base for kind in command.__mro__ for base in vars(kind).get("__orig_bases__", ()))
    return next(get_args(base)[0] for base in bases if get_origin(base) is Command)


def decoded(data: object, expected: type | UnionType) -> Any:
    """Parsed JSON from outside as one of the `expected` messages."""
    try:
        return msgspec.convert(data, expected)
    except (msgspec.ValidationError, UnicodeError) as error:
        cause = shortened(one_line(str(error)), 200)
        raise OpencliError(
            f"That message was not understood: {cause}. "
            "If opencli-nb was upgraded, restart the kernel and reload the page."
        ) from None


class Listeners(Generic[P]):
    def __init__(self) -> None:
        self._listeners: dict[object, Callable[P, object]] = {}

    def add(self, listener: Callable[P, object]) -> Callable[[], None]:
        """Returns the function that removes it again."""
        key = object()
        self._listeners[key] = listener

        def remove() -> None:
            self._listeners.pop(key, None)

        return remove

    def tell(self, *args: P.args, **kwargs: P.kwargs) -> None:
        for listener in list(self._listeners.values()):
            try:
                listener(*args, **kwargs)
            except Exception:  # a broken view must not end the agent's work
                log.exception("A chat's listener failed")
