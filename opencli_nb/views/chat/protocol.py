"""What a page says to the view of a chat, and what it is told."""

from typing import Literal

from msgspec import Struct

from opencli_nb.chat import protocol as owner
from opencli_nb.conversation.model import Effort, Image, Mode
from opencli_nb.render.live import Part
from opencli_nb.views.protocol import (
    Download,
    InputsPreview,
    LastNumber,
    ListFormats,
    NumberedUpdate,
)
from opencli_nb.wire.messages import Command

# The whole chat; a cell's own turn and what follows from it; or only what waits for an answer.
Layout = Literal["chat", "turn", "cards"]


class ModelState(Struct, kw_only=True):
    name: str
    chosen: str | None
    effort: str  # empty if it is unknown, or the model has none
    chosen_effort: Effort | None
    context: float | None = None  # how full it is, from 0 to 1
    context_note: str = ""


class ViewState(Struct, kw_only=True):
    """All that a page shows of a chat apart from its turns and cards."""

    layout: Layout
    chat_id: str
    draft_key: str  # what the browser keeps the draft under
    title: str
    folder: str
    folder_is_open: bool  # whether another can still be chosen
    mode: Mode
    modes: dict[Mode, str]  # what each means
    model: ModelState
    confined: bool | None
    kernel: bool
    notebook_tools: bool
    place: str  # where it runs, in a word or two
    place_note: str  # the same in a sentence
    detached: bool
    detach_label: str  # empty where it cannot be
    outlives_kernel: bool  # the one that shows it
    grants: list[str]
    scripted: bool
    status: str
    activity: str
    started: float | None
    turns: int
    finished: int
    earlier: int  # turns that are not shown yet
    unseen: bool
    banners: str  # HTML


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


class RetryPreview(Struct, kw_only=True):
    prompt: str
    later: int  # turns that would go with it
    reverts: str  # the names of files and cells
    stays: str  # and of files that may not be the agent's
    is_at_work: bool


class PromptOffer(Struct):
    turn_id: str
    text: str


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
    step_id: str


class TakeBack(Command[TakenBack]):
    """Withdraw a message into the composer. Its mentions are looked up again from there."""

    turn_id: str


class Reconsider(Command[None]):
    """Allow a refused step, by way of a card unless its own line says enough."""

    request_id: str


class PreviewRetry(Command[RetryPreview]):
    turn_id: str


class ListPrompts(Command[list[PromptOffer]]):
    """Those that `/rewind` can go back to."""


class ExportChat(Command[Download]):
    suffix: str
    draft: str = ""  # of an `InputsPreview`


class ListChatInputs(Command[InputsPreview]):
    """What a zip with inputs would hold."""


class GetPanel(Command[dict[str, str]]):
    """The HTML of this section and of those that are gathered with it, by name."""

    section: Literal["environment", "changes"]
    since_commit: bool


class ReportInWords(Command[str]):
    command: owner.Revert | owner.UndoRevert


# What a page may tell the chat's owner. The view passes these on as they are.
Talking = owner.SendDraft | owner.SendAgain | owner.Stop | owner.Warm | owner.MarkSeen
Approving = owner.Answer | owner.Revoke | owner.TrustFolder | owner.PreviewRevert
Adjusting = owner.Rename | owner.SetFolder | owner.SetMode | owner.SetKernel | owner.Detach
Choosing = owner.SetModel | owner.SetEffort | owner.ListModels
Steering = owner.Steer | owner.RetryDraft | owner.BringBack | owner.Fork
# What the view answers itself.
Showing = GetChat | Leave | ShowEarlier | Expand | Complete | GetStepCode | GetPanel | ListPrompts
Helping = TakeBack | Reconsider | ReportInWords | PreviewRetry
Exporting = ListFormats | ExportChat | ListChatInputs

ChatCommand = Talking | Approving | Adjusting | Choosing | Steering | Showing | Helping | Exporting
ChatEvent = ChatUpdate | LastNumber
