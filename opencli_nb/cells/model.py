"""A notebook's cells as the tools see them, and what is in front of the person who writes."""

from msgspec import Struct

from opencli_nb.conversation.model import Json


class Cell(Struct, kw_only=True, omit_defaults=True):
    id: str
    type: str = "code"  # or "markdown", "raw"
    source: str = ""
    count: int | None = None  # of its latest execution
    running: bool = False
    outputs: list[Json] = []  # in nbformat's shape, though long ones may be cut, and pictures empty


class Focus(Struct, kw_only=True, omit_defaults=True):
    """The document that a message from the panel is about."""

    path: str  # a page names it as Jupyter does, and its server makes that absolute
    cells: list[Cell] | None = None  # a notebook's; only two have their outputs:
    active: str | None = None
    failed: str | None = None  # the one that failed last
    python: str | None = None  # the interpreter of a notebook's kernel, if its kernelspec names one
    selection: str = ""
    line: int | None = None  # in a text file, where the selection or the cursor is
    taken: float | None = None  # when the message was sent, by the server's clock
    has_waited: bool = False  # so the cells have been read again since
    asks_for_fix: bool = False  # the message is from "Fix this"


class Notebook(Struct, kw_only=True):
    cells: list[Cell]
    kernel: str = ""  # the name of its kernelspec


class Placement(Struct):
    id: str
    after: str | None  # None: at the top
    cell: Json | None = None  # in nbformat's shape, unless it is there already and only moves


class Plan(Struct, kw_only=True):
    """Changes that are made whole, in the order of these fields, or else not at all."""

    expected: dict[str, str | None]  # the source of each cell that it touches; None: no such cell
    removed: list[str] = []
    rewritten: dict[str, Json] = {}  # to `source`, and if given `outputs` and `execution_count`
    placed: list[Placement] = []
    marks: bool = False  # the page then shows that an agent has changed these cells


class Applied(Struct):
    has_conflict: bool  # so nothing was changed
    before: dict[str, Json] = {}  # the cells that it touched, whole, in nbformat's shape
