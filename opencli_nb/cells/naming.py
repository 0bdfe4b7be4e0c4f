"""How an agent names cells. The start of an id will do, as Jupyter's own are long."""

import re
from collections import Counter
from collections.abc import Sequence

from opencli_nb.cells.model import Cell
from opencli_nb.errors import OpencliError

_SHORT = 8
_RANGE = re.compile(r"#(\d{1,9})(?:-(\d{1,9}))?")


def short_ids(cells: Sequence[Cell]) -> dict[str, str]:
    starts = Counter(cell.id[:_SHORT] for cell in cells)
    return {c.id: c.id[:_SHORT] if starts[c.id[:_SHORT]] == 1 else c.id for c in cells}


def find_cell(cells: Sequence[Cell], name: str) -> Cell:
    found = [cell for cell in cells if cell.id == name]
    if not found and len(name) >= _SHORT:
        found = [cell for cell in cells if cell.id.startswith(name)]
    if len(found) != 1:
        raise OpencliError(
            f"There is no cell with the id {name!r:.80}, so nothing was done. It may have been "
            "deleted: read the notebook again."
        )
    return found[0]


def find_cells(cells: Sequence[Cell], names: Sequence[str]) -> list[Cell]:
    """Each name is an id, or places from the top such as `#20-40`."""
    found: list[Cell] = []
    for name in names:
        if places := _RANGE.fullmatch(name):
            found += cells[max(0, int(places[1]) - 1) : int(places[2] or places[1])]
        else:
            found.append(find_cell(cells, name))
    return list({cell.id: cell for cell in found}.values())
