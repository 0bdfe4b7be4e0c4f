"""What a page says to the view of a chat, and what it is told."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from opencli_nb.chat.messages import Command
from opencli_nb.conversation.model import Image, Mode
from opencli_nb.file_changes.revert_preview import PreviewRow
from opencli_nb.render.live import Part
from opencli_nb.views.protocol import Download, LastNumber, ListFormats, NumberedUpdate

# The whole chat; a cell's own turn and what follows from it; or only what waits for an answer.
Layout = Literal["chat", "turn", "cards"]


class ViewState(Struct, kw_only=True):
    """All that a page shows of a chat apart from its turns and cards."""

    layout: Layout
    draft_key: str  # what the browser keeps the draft under
    title: str
    folder: str
    folder_is_open: bool  # whether another can still be chosen
    mode: Mode
    modes: dict[Mode, str]  # what each means
    confined: bool | None
    kernel: bool
    grants: list[str]
    scripted: bool
    status: str
    activity: str
    started: float | None
    turns: int
    finished: int
    earlier: int  # turns that are not shown yet
    unseen: bool
    notes: list[str]
    untrusted: list[str]


class ChatUpdate(NumberedUpdate):
    parts: list[Part]
    earlier: list[Part]  # these go before the first turn
    state: ViewState | None  # if it has changed


class ChatSnapshot(Struct):
    number: int
    parts: list[Part]
    state: ViewState
    now: float  # the page's clock may differ


class Offer(Struct):
    name: str
    text: str  # goes in place of what was typed
    description: str


class StepCode(Struct):
    code: str
    cell: str  # the source of a cell that runs it


class TakenBack(Struct):
    prompt: str
    pictures: list[Image]
    left_out: list[str]  # attachments that a composer cannot hold


class GetChat(Command[ChatSnapshot]):
    """At first, and after a gap in the updates."""


class Leave(Command[None]):
    """The page no longer shows the view."""


class ShowEarlier(Command[None]):
    """Show another page of turns."""


class Expand(Command[None]):
    """Show more of a part that was cut."""

    key: str


class Complete(Command[list[Offer]]):
    trigger: Literal["@", "/", "folder"]
    typed: str


class GetStepCode(Command[StepCode]):
    step: str


class TakeBack(Command[TakenBack]):
    """Withdraw a message into the composer. Its mentions are looked up again from there."""

    turn: str


class Reconsider(Command[None]):
    """Allow a refused step, by way of a card unless its own line says enough."""

    request: str


class ExportChat(Command[Download]):
    suffix: str


class GetAgentPanel(Command[dict[str, str]]):
    """HTML by section."""


class GetWorkPanel(Command[dict[str, str]]):
    """HTML by section."""

    since_commit: bool


class Warm(Command[None]):
    pass


class MarkSeen(Command[None]):
    pass


class Send(Command[None]):
    prompt: str
    pictures: dict[str, Image]


class SendAgain(Command[None]):
    turn: str


class Stop(Command[None]):
    pass


class Answer(Command[None]):
    request: str
    choice: Literal["once", "always", "unsandboxed", "deny"]
    reason: str = ""
    answers: dict[str, str] | None = None


class Revoke(Command[None]):
    grant: str


class TrustFolder(Command[None]):
    pass


class Rename(Command[None]):
    title: str


class SetFolder(Command[None]):
    folder: str


class SetMode(Command[None]):
    mode: Mode


class SetKernel(Command[None]):
    on: bool


class PreviewRevert(Command[list[PreviewRow]]):
    turn: str
    path: str | None = None


class Revert(Command[str]):
    turn: str
    paths: list[str]


class UndoRevert(Command[str]):
    turn: str
    path: str | None = None


ChatCommand = (
    GetChat
    | Leave
    | ShowEarlier
    | Expand
    | Complete
    | GetStepCode
    | TakeBack
    | Reconsider
    | ListFormats
    | ExportChat
    | GetAgentPanel
    | GetWorkPanel
    | Warm
    | MarkSeen
    | Send
    | SendAgain
    | Stop
    | Answer
    | Revoke
    | TrustFolder
    | Rename
    | SetFolder
    | SetMode
    | SetKernel
    | PreviewRevert
    | Revert
    | UndoRevert
)
ChatEvent = ChatUpdate | LastNumber
