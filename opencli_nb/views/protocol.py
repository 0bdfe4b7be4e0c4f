"""The messages that every kind of page shares. Each view adds its own, in its `protocol.py`.

`make lint` makes TypeScript declarations of these files, and checks widgets/ against them.
"""

from typing import Any

from msgspec import Struct

from opencli_nb.wire.messages import Command, Message

# The envelopes


class PageCall(Message):
    """A command, with the id under which its outcome returns."""

    id: str
    command: Any  # decoded apart, so that the error of a bad one finds its way back
    received: tuple[str, ...] = ()  # calls whose outcomes need be kept no longer


class Inquire(Message):
    """Asks what became of a call that has stayed unanswered."""

    id: str


class Returned(Message):
    id: str
    value: Any


class Raised(Message):
    id: str
    error: str


class NeverArrived(Message):
    id: str


class Push(Message):
    """An event, for every page that shows the view."""

    event: Any


FromPage = PageCall | Inquire
ToPage = Returned | Raised | NeverArrived | Push

# Numbered updates


class NumberedUpdate(Message, kw_only=True):
    """The base of the events that `Updates` sends."""

    number: int = 0


class LastNumber(Message):
    """Follows the last update after a quiet time, in case that was the one to be dropped."""

    number: int


# Exports


class ListFormats(Command[dict[str, str]]):
    """What to call each format, by its suffix."""


class Download(Struct):
    name: str
    base64: str
    masked: str  # a sentence on what was masked


class ListedInput(Struct):
    path: str
    size: str
    note: str


class InputsPreview(Struct):
    """What a zip with inputs would hold."""

    included: list[ListedInput]
    left_out: list[ListedInput]
    size: str  # of the zip
    note: str  # what is masked, and which turns will not replay
    refusal: str  # why it cannot be downloaded, if so
    draft: str  # names this very zip, to download it
