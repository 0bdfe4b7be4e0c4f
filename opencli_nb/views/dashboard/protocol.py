"""What a page says to the dashboard's view, and what it is told."""

from typing import Any, Literal

from msgspec import Struct

from opencli_nb.briefing.tidy import Proposal
from opencli_nb.catalog.overview import Entry
from opencli_nb.cells.model import Focus
from opencli_nb.conversation.model import Mode
from opencli_nb.saved.duties import DutyStatus, RunStatus
from opencli_nb.views.attempts.protocol import AttemptsCommand, AttemptsEvent
from opencli_nb.views.chat.protocol import ChatCommand, ChatEvent
from opencli_nb.views.protocol import (
    Download,
    InputsPreview,
    LastNumber,
    ListFormats,
    NumberedUpdate,
)
from opencli_nb.wire.messages import Command, Message

# The list


class DaySpending(Struct):
    day: str
    tokens: int
    text: str


class Gauge(Struct):
    name: str
    used: float
    resets_at: float | None
    is_near: bool


class PlanState(Struct):
    gauges: list[Gauge]
    seen_at: float
    overage_until: float | None


class AttemptPlace(Struct):
    attempts: str  # the id of the set
    number: int


class DashboardState(Struct, kw_only=True, omit_defaults=True):
    """All that is shown around the rows."""

    loading: bool
    problems: list[str]
    spending: list[DaySpending]
    plan: PlanState | None = None
    days: float = 0
    picked: bool = False  # whether the user chose the rows
    background: bool = False  # whether background runs are listed
    hidden: bool = False  # whether hidden rows are
    open_chat: str | None = None
    open_row: str | None = None
    open_attempt: AttemptPlace | None = None  # if the open chat works in a copy
    scripted: bool = False


class DepartmentCard(Struct):
    name: str
    folder: str
    mode: Mode | None
    instructions: str


class RunLine(Struct, kw_only=True):
    id: str
    status: RunStatus
    failed: bool
    started: float
    said: str
    refused: int
    files_changed: int
    cost: str


class DutyCard(Struct, kw_only=True):
    name: str
    department: str | None
    folder: str  # its own, if it has one
    hosts: list[str]
    connectors: list[str]
    task: str | None
    schedule: str
    schedule_text: str
    escalate: str
    minutes: float | None
    budget_usd: float | None
    ceiling: float
    overage: bool
    status: DutyStatus
    problem: str
    question: str
    answer: str
    next_run: float | None
    stranded: str  # why that run will not start, if nothing is there to start it
    last_run: RunLine | None


class DutiesOverview(Struct):
    departments: list[DepartmentCard] = []
    duties: list[DutyCard] = []


class DashboardUpdate(NumberedUpdate):
    rows: list[Entry]  # new or changed, with long texts cut short
    gone: list[str]
    state: DashboardState | None  # if it has changed
    overview: DutiesOverview | None  # likewise


class SearchResult(Struct):
    keys: list[str]
    note: str


class Search(Command[SearchResult]):
    """Find the rows that match in text that the page does not have."""

    query: str
    full_text: bool


class DashboardSnapshot(Struct):
    number: int
    rows: list[Entry]
    state: DashboardState
    overview: DutiesOverview
    search: Search  # the last one, which a page forgets at a reload
    height: float


class Attach(Command[DashboardSnapshot]):
    """At first, and after a gap in the updates. Files are watched while a page is attached."""

    page: str


class LeaveList(Command[None]):
    page: str


class ShowHidden(Command[None]):
    shown: bool


class ShowBackground(Command[None]):
    shown: bool


# The open chat


class OpenRow(Command[None]):
    key: str


class OpenRun(Command[None]):
    duty: str
    run: str


class NewChat(Command[None]):
    folder: str | None = None
    department: str | None = None
    task: str = ""
    in_a_copy: bool = False
    focus: Focus | None = None  # goes with the task, from the panel


class ToChat(Command[Any]):
    """It is answered as its `command` is."""

    chat: str
    command: ChatCommand


class FromChat(Message):
    chat: str
    event: ChatEvent


class ToAttempts(Command[Any]):
    """For the set that the open chat is in. It is answered as its `command` is."""

    attempts: str
    command: AttemptsCommand


class FromAttempts(Message):
    attempts: str
    event: AttemptsEvent


# A row and its menu


class GetLastAnswer(Command[str]):
    """As HTML."""

    key: str


class RenameRow(Command[None]):
    key: str
    title: str


class PinRow(Command[None]):
    key: str
    pinned: bool


class HideRow(Command[None]):
    key: str
    hidden: bool


class UndoHide(Command[None]):
    key: str


class CloseRow(Command[str]):
    """Answered with a doubt to put to the user, or with nothing once it is done."""

    key: str
    delete: bool
    sure: bool


class TerminalLine(Struct):
    command: str
    fork: bool


class GetTerminalLine(Command[TerminalLine]):
    key: str


class GetPathInLab(Command[str | None]):
    key: str
    server_root: str


class ExportRow(Command[Download]):
    key: str
    suffix: str
    draft: str = ""  # of an `InputsPreview`


class ListRowInputs(Command[InputsPreview]):
    key: str


# The panes

SettingKey = Literal["folder", "mode", "dashboard_days", "claude"]


class SettingsForm(Struct):
    path: str
    modes: dict[Mode, str]  # what each means
    values: dict[SettingKey, str]
    usual_folder: str = ""
    problem: str = ""  # with the file, which then gives no values


class GetSettings(Command[SettingsForm]): ...


class ChangeSetting(Command[None]):
    key: SettingKey
    value: str


class FoundClaude(Struct):
    facts: dict[str, str]  # by label
    warnings: list[str]


class FindClaude(Command[FoundClaude]):
    again: bool


class SaveDepartment(Command[None]):
    name: str
    instructions: str
    folder: str
    mode: str
    new: bool


class RemoveDepartment(Command[None]):
    name: str


class SaveDuty(Command[None]):
    name: str
    task: str | None  # a notebook duty has none
    department: str  # this or the folder may be empty
    folder: str
    hosts: list[str]
    connectors: list[str]
    schedule: str
    escalate: str
    minutes: float
    budget_usd: float
    new: bool
    ceiling: float = 1
    overage: bool = False


class ControlDuty(Command[None]):
    name: str
    action: Literal["start", "stop", "pause", "resume", "remove"]


class AnswerDuty(Command[None]):
    name: str
    text: str
    run_now: bool


class GetDutyHistory(Command[list[RunLine]]):
    name: str


class WrittenBrief(Struct):
    html: str
    path: str


class WriteBrief(Command[WrittenBrief]): ...


class TidyPreview(Struct):
    proposals: list[Proposal]
    left_out: int


class ProposeTidy(Command[TidyPreview]): ...


class ApplyTidy(Command[int]):
    session_ids: list[str]


class CanUndoTidy(Command[bool]): ...


class UndoTidy(Command[int]): ...


RowCommand = (
    GetLastAnswer
    | RenameRow
    | PinRow
    | HideRow
    | CloseRow
    | GetTerminalLine
    | GetPathInLab
    | ExportRow
    | ListRowInputs
)
SettingsCommand = GetSettings | ChangeSetting | FindClaude
DutiesCommand = (
    SaveDepartment | RemoveDepartment | SaveDuty | ControlDuty | AnswerDuty | GetDutyHistory
)
TidyCommand = ProposeTidy | ApplyTidy | CanUndoTidy | UndoTidy
PaneCommand = SettingsCommand | DutiesCommand | TidyCommand | WriteBrief
ListCommand = Attach | LeaveList | Search | ShowHidden | ShowBackground | UndoHide | ListFormats
OpenChatCommand = OpenRow | OpenRun | NewChat | ToChat | ToAttempts
DashboardCommand = ListCommand | OpenChatCommand | RowCommand | PaneCommand
DashboardEvent = DashboardUpdate | LastNumber | FromChat | FromAttempts
