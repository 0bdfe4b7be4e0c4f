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
    selection: str = ""
    line: int | None = None  # in a text file, where the selection or the cursor is
