"""What a chat asks of a Jupyter server, and the server of a page. Paths are absolute until then.

Where no page has the notebook open, those that are for a page are answered with None.
"""

from typing import Any, Literal

from msgspec import Struct

from opencli_nb.cells.model import Applied, Cell, Notebook, Plan
from opencli_nb.conversation.model import Json
from opencli_nb.wire.messages import Command, Message


class ReadCells(Command[Notebook | None]):
    path: str
    outputs: bool
    pictures_of: list[str]


class ApplyPlan(Command[Applied | None]):
    path: str
    plan: Plan


class Ran(Struct):
    outcome: Literal["ok", "error", "busy"]  # "busy": with someone else's cell, so nothing ran
    cell: Cell | None = None


class RunCell(Command[Ran | None]):
    """Cancelling it interrupts the kernel, once that is in this cell."""

    path: str
    cell_id: str


class RestartKernel(Command[Ran | None]):
    path: str


class FindKernel(Command[Json | None]):
    """How to connect to the kernel that the server runs for the notebook."""

    path: str


class ControlKernel(Command[None]):
    path: str
    action: Literal["interrupt", "restart"]


ForPage = ReadCells | ApplyPlan | RunCell | RestartKernel
ForServer = ForPage | FindKernel | ControlKernel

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


class OpenDocuments(Message):
    documents: list[OpenDocument]
    has_focus: bool


class DocumentReply(Message, omit_defaults=True):
    id: int
    value: Any = None
    error: str = ""


ToDocuments = DocumentCall | CallOff | ChangedOnDisk
FromDocuments = OpenDocuments | DocumentReply
