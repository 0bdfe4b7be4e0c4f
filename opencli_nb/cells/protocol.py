"""What a chat asks of a Jupyter server, and the server of a page. Paths are absolute until then.

Where no page has the notebook open, those that are for a page are answered with None.
"""

from typing import Any, Literal

from msgspec import Struct

from opencli_nb.cells.model import Applied, Cell, Notebook, Plan
from opencli_nb.conversation.model import Json
from opencli_nb.wire.messages import Command, Message

RUNNING_CLIENT = "opencli-nb"  # the user name of our connections to a kernel


class ReadCells(Command[Notebook | None]):
    path: str
    outputs: bool
    pictures_of: list[str]


class ApplyPlan(Command[Applied | None]):
    path: str
    plan: Plan


class Ran(Struct):
    """How a run or a restart went.

    If "busy", someone else's cell runs. If "left", the page has lost sight of it. If "started", the
    page had no kernel, and has only started one.
    """

    outcome: Literal["ok", "error", "busy", "left", "started"]
    cell: Cell | None = None


class RunCell(Command[Ran | None]):
    """Cancelling it interrupts the kernel, once that is in this cell."""

    path: str
    cell_id: str
    source: str  # as it was approved


class ShowRun(Command[bool | None]):
    """The cell runs, though not from this page. The answer is whether that has its outputs."""

    path: str
    cell_id: str
    source: str
    outputs: list[Json] | None  # None: as they were last sent


class RestartKernel(Command[Ran | None]):
    path: str


class RunningKernel(Struct):
    id: str
    connection: Json


class FindKernel(Command[RunningKernel | None]):
    """The kernel that the server runs for the notebook."""

    path: str


class FindProcess(Command[int | None]):
    kernel_id: str


class ControlKernel(Command[None]):
    kernel_id: str
    action: Literal["interrupt", "restart"]


ForPage = ReadCells | ApplyPlan | RunCell | ShowRun | RestartKernel
ForKernels = FindKernel | FindProcess | ControlKernel
ForServer = ForPage | ForKernels

# Over the websocket


class FollowRename(Command[None]):
    """Of a file or a folder."""

    old_path: str
    new_path: str


class DocumentCall(Message):
    id: int
    command: ForPage | FollowRename


class CallOff(Message):
    id: int


class ChangedOnDisk(Message):
    path: str


class CellsSaved(Message):
    """The answer to `UnsavedCells.save_now`."""

    path: str


class HeldBack(Message):
    """The notebooks in which an agent's changes stay in another tab, until its user saves there."""

    paths: list[str]


class UnsavedCell(Struct):
    id: str
    cell: Json | None  # as the agent left it, in nbformat's shape; None if it deleted it
    replaced: list[str | None]  # the sources that it wrote over; None: there was no such cell
    is_placed: bool  # it was inserted or moved


class UnsavedCells(Message):
    """The cells that agents have changed or run since the page last saved the notebook."""

    path: str
    ids: list[str]
    news: list[UnsavedCell]  # the others have been sent before
    order: list[str]  # of all cells in the page
    file_ids: list[str]  # of the cells that it last loaded or saved
    file_modified: str  # when that file was written, as Jupyter gives it
    save_now: bool  # the file is newer, so the page cannot save them
    is_held_back: bool = False  # with the user's own unsaved work, so other tabs lack them


class OpenDocument(Struct):
    path: str
    is_notebook: bool
    is_dirty: bool
    kernel_id: str = ""
    former_paths: list[str] = []


class OpenDocuments(Message):
    documents: list[OpenDocument]
    has_focus: bool


class DocumentReply(Message, omit_defaults=True):
    id: int
    value: Any = None
    error: str = ""


ToDocuments = DocumentCall | CallOff | ChangedOnDisk | CellsSaved | HeldBack
FromDocuments = OpenDocuments | UnsavedCells | DocumentReply
