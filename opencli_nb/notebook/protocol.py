"""What notebook/cell_runs.py tells widgets/lab/cell-runs.js."""

from typing import Literal

import msgspec

from opencli_nb.conversation.model import Json
from opencli_nb.wire.messages import Message

OutputKind = Literal["stream", "display_data", "execute_result", "error", "clear_output"]


class CellOutput(msgspec.Struct):
    """One of Jupyter's messages. A display has the content of its latest update."""

    kind: OutputKind
    content: Json
    date: str


class CellRun(msgspec.Struct):
    """A cell's latest run, from the time when it first used a chat."""

    id: str
    client: str  # the page's connection that asked for it
    cell_id: str
    source: str
    count: int | None
    started: float
    ended: float | None
    outputs: list[CellOutput]


class CellRuns(Message):
    runs: list[CellRun]
