"""What a page says to the view of a set of attempts, and what it is told."""

from typing import Any

from msgspec import Struct

from opencli_nb.views.chat.protocol import ChatCommand, ChatEvent
from opencli_nb.views.protocol import LastNumber, NumberedUpdate
from opencli_nb.wire.messages import Command, Message


class CardParts(Struct, kw_only=True):
    """As HTML, from the top down."""

    head: str
    answer: str
    check: str
    changes: str


class AttemptCard(Struct, kw_only=True):
    number: int
    name: str
    parts: CardParts
    line: str  # all in a few words, as HTML
    is_applied: bool
    is_under_way: bool
    needs_you: bool
    can_apply: bool
    can_check: bool
    can_discard: bool


class AttemptsUpdate(NumberedUpdate):
    cards: list[AttemptCard]  # those that have changed
    problem: str


class AttemptsSnapshot(Struct):
    number: int
    heading: str  # HTML
    cards: list[AttemptCard]
    problem: str


class GetAttempts(Command[AttemptsSnapshot]):
    """At first, and after a gap in the updates. They are watched while a page has asked."""

    page: str


class LeaveAttempts(Command[None]):
    page: str


class Outcome(Struct):
    text: str
    has_conflicts: bool = False


class ApplyAttempt(Command[Outcome]):
    attempt: int
    overwrite: bool = False


class RevertAttempt(Command[Outcome]):
    attempt: int


class CheckAttempt(Command[None]):
    attempt: int


class StopAttempts(Command[None]):
    attempts: list[int]


class DiscardAttempts(Command[str]):
    """Answered with a doubt to put to the user, or with nothing once it is done."""

    attempts: list[int]
    sure: bool


class OpenAttempt(Command[str]):
    """Answered with the id of its chat."""

    attempt: int


Acting = ApplyAttempt | RevertAttempt | CheckAttempt | StopAttempts | DiscardAttempts
AttemptsCommand = GetAttempts | LeaveAttempts | OpenAttempt | Acting
AttemptsEvent = AttemptsUpdate | LastNumber

# Their own widget also holds the chat that was opened.


class ToAttemptsChat(Command[Any]):
    """It is answered as its `command` is."""

    chat: str
    command: ChatCommand


class FromAttemptsChat(Message):
    chat: str
    event: ChatEvent


ComparisonCommand = AttemptsCommand | ToAttemptsChat
ComparisonEvent = AttemptsEvent | FromAttemptsChat
