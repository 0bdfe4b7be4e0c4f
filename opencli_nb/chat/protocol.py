"""What the owner of a chat can be told, and what it tells. All of it survives serialising."""

import asyncio
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Protocol

from msgspec import Struct, field

from opencli_nb.cells.model import Focus
from opencli_nb.conversation import model
from opencli_nb.conversation.details import AgentDetails, ModelChoice, Suggestion
from opencli_nb.conversation.model import Conversation, Effort, Image, Json, Mode, Step, Turn
from opencli_nb.conversation.requests import Allow, Decision, Grant, Request
from opencli_nb.file_changes.reports import PreviewRow, RevertReport
from opencli_nb.saved.chats import ChatHeader
from opencli_nb.wire.messages import Command, Message, ReplyT


class OwnerFacts(Struct, frozen=True, kw_only=True):
    kind: model.OwnerKind
    name: str  # the path of its notebook or script
    has_sent: bool  # else it has only got ready, or is changing a setting
    pid: int


class ChatState(Struct, frozen=True, kw_only=True):
    """All of a chat but its turns, at one moment."""

    header: ChatHeader
    title: str
    status: model.Status
    activity: str
    requests: list[Request]  # that wait for an answer
    notes: list[str]
    plan_note: str  # one of those, if it nears a limit or runs on paid overage
    saved: bool
    kernel: bool
    confined: bool | None
    untrusted: list[str]
    record: str | None
    has_background_work: bool  # commands or subagents, which closing the chat would end
    owner: OwnerFacts | None

    @property
    def is_moving(self) -> bool:
        """Whether it goes to the service once its work is over."""
        return self.header.detached and self.owner is not None and self.owner.kind != "service"

    @property
    def is_idle(self) -> bool:
        return self.status not in ("working", "approval") and not self.has_background_work

    @property
    def folder(self) -> Path:
        return Path(self.header.folder)


class TurnOutcome(Struct, frozen=True, kw_only=True):
    """What a turn's record does not say of how it ended."""

    session_id: str | None = None
    timed_out: bool = False
    could_not_replay: bool = False
    joined: str | None = None  # the turn that its message went into


# Talking


class Begin(Command[str], kw_only=True):
    """The base of those that begin a turn. Each is answered with its id, and counts only once."""

    new_id: str = field(default_factory=lambda: str(uuid.uuid4()))


class Send(Begin):
    prompt: str
    attachments: list[model.Attachment] = []
    schema: Json | None = None
    wrapped: bool = False  # what was asked for is one field of that schema
    timeout: float | None = None
    focus: Focus | None = None
    attended: bool = False  # a person can answer its requests
    verbatim: bool = False  # `@path` and `/commands` are plain text
    allowed: list[Request] = []  # refused earlier, and allowed once now
    ceiling: float | None = None  # in place of that of the chat's `Limits`
    wait_for_reset: bool = False  # though the chat does not
    steer: bool = False  # it goes in at the running turn's next step, if there is one


class SendDraft(Command[str]):
    """What a person has typed. Its mentions are looked up where it was typed."""

    prompt: str
    pictures: dict[str, Image] = {}
    focus: Focus | None = None
    steer: bool = False


class Steer(Command[None]):
    """Have a queued message go in at the running turn's next step."""

    turn_id: str


class SendAgain(Begin):
    """A turn's message as it was then. One that was never sent makes way for it."""

    turn_id: str
    wait_for_reset: bool = False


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


# Going another way


class Retry(Begin):
    """Take back a turn and the later ones, and send its message again."""

    turn_id: str
    prompt: str | None = None  # in place of its own
    attachments: list[model.Attachment] = []  # that this prompt mentions
    model: str | None = None  # for the chat from then on; "default" is the user's
    revert: bool = True
    stop: bool = False  # end the work that is going on, where it would be refused for that
    attended: bool = False


class RetryDraft(Command[str]):
    """As with `SendDraft`, the mentions in its prompt are looked up where it was typed."""

    retry: Retry


class BringBack(Command[str]):
    """Swap replaced turns with those that stand in their place. Answered with the first's id."""

    replaced: model.Replaced
    revert: bool = True


class Forked(Struct):
    chat_id: str
    session_id: str | None


class Fork(Command[Forked]):
    """Save a new chat with the history to the end of a turn, or with all that is over."""

    after: str | None = None
    new_id: str = field(default_factory=lambda: uuid.uuid4().hex)


# Approving


class Answer(Command[None]):
    """A second answer, such as from another view, changes nothing."""

    request_id: str
    decision: Decision


class AllowRefused(Begin):
    request: Request
    decision: Allow = Allow()
    attended: bool = True


class Revoke(Command[None]):
    grant: Grant | str


class TrustFolder(Command[None]): ...


# Settings


class Configure(Command[None], kw_only=True, omit_defaults=True):
    """The arguments of a `Chat(...)` that are saved. What is left out stays as it is."""

    origin: str | None = None  # where its name was given
    folder: str | None = None
    mode: Mode | None = None
    detached: bool | None = None
    fields: Json = {}  # others of the header


class SetMode(Command[None]):
    mode: Mode


class SetFolder(Command[None]):
    folder: str  # from the chat's present one


class SetModel(Command[None]):
    model: str | None


class SetEffort(Command[None]):
    effort: Effort | None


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


class Close(Command[None]): ...


class Detach(Command[None]):
    """Leave the chat to the service. It moves once its work is over."""

    on: bool = True  # else the next program that sends a message runs it again


class StartOver(Command[None]):
    """Close it, and leave its name and id to a new chat."""


class Delete(Command[None]): ...


class Describe(Command[AgentDetails]): ...


class ListCommands(Command[list[Suggestion]]):
    """Slash commands and skills."""


class ListModels(Command[list[ModelChoice]]): ...


class ListVariables(Command[list[Suggestion]]): ...


class IsOpenElsewhere(Command[bool]):
    """Whether another program, such as a terminal, has the conversation open."""


Talking = Send | SendAgain | Steer | Withdraw | Stop | WaitFor | AmendStep
Approving = Answer | AllowRefused | Revoke | TrustFolder
Choosing = SetMode | SetModel | SetEffort
Setting = Configure | Choosing | SetFolder | SetSecrets | SetKernel | SetPinned | Rename
Branching = Retry | BringBack | Fork
Reverting = PreviewRevert | Revert | UndoRevert
Keeping = Warm | Rest | CatchUp | MarkSeen | Close | StartOver | Delete
Asking = Describe | ListCommands | ListModels | IsOpenElsewhere
# The others are carried out by the sender's own link.
OwnersCommand = Talking | Approving | Setting | Branching | Reverting | Keeping | Asking
StartsClaude = Begin | Warm | Describe | ListCommands | ListModels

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

    @property
    def folder(self) -> str: ...

    @property
    def runs_here(self) -> bool:
        """Whether this program uses the chat, and does not just show it."""

    def turn(self, turn_id: str) -> Turn: ...

    def submit(self, command: Command[ReplyT]) -> Future[ReplyT]: ...

    def subscribe(self, listener: Callable[[Event], object]) -> Callable[[], None]: ...


async def reply_to(chat: Owner, command: Command[ReplyT]) -> ReplyT:
    return await asyncio.wrap_future(chat.submit(command))
