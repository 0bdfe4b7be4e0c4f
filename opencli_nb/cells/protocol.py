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


ForPage = ReadCells | ApplyPlan | RunCell | RestartKernel
ForKernels = FindKernel | FindProcess | ControlKernel
ForServer = ForPage | ForKernels

# Over the websocket


class DocumentCall(Message):
    id: int
    command: ForPage


class CallOff(Message):
    id: int


class ChangedOnDisk(Message):
    path: str


class OpenDocument(Struct):
    path: str
    is_notebook: bool
    is_dirty: bool
    former_paths: list[str] = []


class OpenDocuments(Message):
    documents: list[OpenDocument]
    has_focus: bool


class DocumentReply(Message, omit_defaults=True):
    id: int
    value: Any = None
    error: str = ""


ToDocuments = DocumentCall | CallOff | ChangedOnDisk
FromDocuments = OpenDocuments | DocumentReply
