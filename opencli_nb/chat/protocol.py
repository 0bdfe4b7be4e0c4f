"""What the owner of a chat can be told, and what it tells. All of it survives serialising."""

import asyncio
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Protocol

from msgspec import Struct, field

from opencli_nb.chat.messages import Command, Message, ReplyT
from opencli_nb.conversation import model
from opencli_nb.conversation.details import AgentDetails, Suggestion
from opencli_nb.conversation.model import Conversation, Image, Json, Mode, Step, Turn
from opencli_nb.conversation.requests import Allow, Decision, Grant, Request
from opencli_nb.file_changes.reports import PreviewRow, RevertReport
from opencli_nb.saved.chats import ChatHeader


class ChatState(Struct, frozen=True, kw_only=True):
    """All of a chat but its turns, at one moment."""

    header: ChatHeader
    title: str
    status: model.Status
    activity: str
    requests: list[Request]  # that wait for an answer
    notes: list[str]
    saved: bool
    kernel: bool
    confined: bool | None
    untrusted: list[str]
    record: str | None
    has_background_work: bool  # commands or subagents, which closing the chat would end

    @property
    def folder(self) -> Path:
        return Path(self.header.folder)


class TurnOutcome(Struct, frozen=True, kw_only=True):
    """What a turn's record does not say of how it ended."""

    session_id: str | None = None
    timed_out: bool = False
    could_not_replay: bool = False


# Talking. Those that begin a turn are answered with its id.


class Send(Command[str]):
    prompt: str
    turn_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    attachments: list[model.Attachment] = []
    schema: Json | None = None
    timeout: float | None = None
    attended: bool = False  # a person can answer its requests
    verbatim: bool = False  # `@path` and `/commands` are plain text
    allowed: list[Request] = []  # refused earlier, and allowed once now


class SendDraft(Command[str]):
    """What a person has typed. The owner looks up its mentions."""

    prompt: str
    pictures: dict[str, Image] = {}


class SendAgain(Command[str]):
    """A turn's message as it was then. One that was never sent makes way for it."""

    turn_id: str


class Withdraw(Command[bool]):
    turn_id: str


class Stop(Command[list[str]]):
    """One turn, or all turns and background work. Answered with those that are now ending."""

    turn_id: str | None = None
    as_done: bool = False  # it has done what it was for


class WaitFor(Command[TurnOutcome]):
    turn_id: str
    awaited: bool | None = None  # whether a person now waits, so that the answer will be seen


class AmendStep(Command[None]):
    """What a tool showed before it was stopped."""

    turn_id: str
    step_id: str
    output: str
    images: list[Image]


# Approving


class Answer(Command[None]):
    """A second answer, such as from another view, changes nothing."""

    request_id: str
    decision: Decision


class AllowRefused(Command[str]):
    request: Request
    decision: Allow = Allow()
    attended: bool = True


class Revoke(Command[None]):
    grant: Grant | str


class TrustFolder(Command[None]): ...


# Settings


class SetMode(Command[None]):
    mode: Mode


class SetFolder(Command[None]):
    folder: str  # from the chat's present one


class SetModel(Command[None]):
    model: str | None


class SetSecrets(Command[None]):
    secrets: list[str]


class SetKernel(Command[None]):
    on: bool


class SetPinned(Command[None]):
    pinned: bool


class Rename(Command[None]):
    title: str  # empty to remove the user's own


class MarkSeen(Command[None]): ...


# Files


class PreviewRevert(Command[list[PreviewRow]]):
    turn_id: str


class Revert(Command[RevertReport]):
    turn_id: str
    paths: list[str] = []


class UndoRevert(Command[RevertReport]):
    turn_id: str
    paths: list[str] = []


# The process and the saved copy


class Warm(Command[None]):
    """Start the process ahead of a message."""


class Rest(Command[None]):
    """End the process, unless it has work."""


class CatchUp(Command[None]):
    """Take in what the conversation has gained in another program."""


class Close(Command[None]):
    release: bool = False  # then leave the chat's id and saved copy to another


class Delete(Command[None]): ...


class Describe(Command[AgentDetails]): ...


class ListCommands(Command[list[Suggestion]]):
    """Slash commands and skills."""


class ListVariables(Command[list[Suggestion]]): ...


class IsOpenElsewhere(Command[bool]):
    """Whether another program, such as a terminal, has the conversation open."""


# Events


class StateChanged(Message):
    state: ChatState


class TurnChanged(Message):
    turn: Turn


class StepChanged(Message):
    turn_id: str
    step: Step


class TurnEnded(Message):
    turn: Turn


class TurnRemoved(Message):
    turn: Turn


class SaveTried(Message):
    failure: str  # empty if it worked


class Released(Message): ...


Event = StateChanged | TurnChanged | StepChanged | TurnEnded | TurnRemoved | SaveTried | Released


class Owner(Protocol):
    """All that a handle or a view knows of a chat. Any thread may use it."""

    @property
    def id(self) -> str: ...

    @property
    def state(self) -> ChatState: ...

    @property
    def conversation(self) -> Conversation: ...

    def turn(self, turn_id: str) -> Turn: ...

    def submit(self, command: Command[ReplyT]) -> Future[ReplyT]: ...

    def subscribe(self, listener: Callable[[Event], object]) -> Callable[[], None]: ...


async def reply_to(chat: Owner, command: Command[ReplyT]) -> ReplyT:
    return await asyncio.wrap_future(chat.submit(command))
