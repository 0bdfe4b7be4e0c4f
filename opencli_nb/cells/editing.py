"""From the edits that an agent asks for to a plan, and to what a person is shown of it."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from opencli_nb.cells.model import Cell, Placement, Plan
from opencli_nb.cells.naming import find_cell
from opencli_nb.conversation import diffs
from opencli_nb.conversation.model import CellChange, Json
from opencli_nb.errors import OpencliError

MOST_EDITS = 1000


class _Edit(Struct, tag_field="op", tag=str.lower): ...


class Insert(_Edit):
    after: str | None
    source: str
    type: Literal["code", "markdown", "raw"] = "code"


class Replace(_Edit):
    id: str
    source: str


class Delete(_Edit):
    id: str


class Move(_Edit):
    id: str
    after: str | None


Edit = Insert | Replace | Delete | Move


class Unread(OpencliError):
    """These cells are not as the agent last saw them."""

    def __init__(self, cells: list[Cell]) -> None:
        super().__init__("A cell has changed since it was read.")
        self.cells = cells


class Edited(Struct):
    cells: list[Cell]  # the notebook afterwards
    touched: list[str]  # in the order of the edits
    written: set[str]  # inserted or replaced
    moved: set[str]
    plan: Plan


def parse_edits(edits: object) -> list[Edit]:
    try:
        parsed = msgspec.convert(edits, list[Edit])
    except msgspec.ValidationError as error:
        raise OpencliError(f"Nothing was changed, as `edits` is not valid: {error}.") from None
    if not 0 < len(parsed) <= MOST_EDITS:
        raise OpencliError(f"Give from 1 to {MOST_EDITS:,} edits.")
    return parsed


def edit(cells: Sequence[Cell], edits: Sequence[Edit], seen: Mapping[str, str]) -> Edited:
    """`seen` has the source of each cell as the agent knows it. `cells` stay as they are."""
    original = {cell.id: cell for cell in cells}
    now = list(cells)
    touched: list[str] = []
    written: set[str] = set()
    moved: set[str] = set()
    last_after: dict[str | None, str] = {}  # so that inserts at one place keep their order
    for each in edits:
        if isinstance(each, Insert):
            cell = Cell(id=secrets.token_hex(4), type=each.type, source=each.source)
            anchor = each.after and find_cell(now, each.after).id
            is_there = any(other.id == last_after.get(anchor) for other in now)
            _put(now, cell, last_after[anchor] if is_there else anchor)
            last_after[anchor] = cell.id
        else:
            cell = find_cell(now, each.id)
            index = now.index(cell)
            del now[index]
            if isinstance(each, Replace):
                now.insert(index, msgspec.structs.replace(cell, source=each.source))
            elif isinstance(each, Move):
                _put(now, cell, each.after)
                moved.add(cell.id)
        touched.append(cell.id)
        if isinstance(each, Insert | Replace):
            written.add(cell.id)
    touched = list(dict.fromkeys(touched))
    sources = {cell.id: cell.source for cell in now}
    lost = [original[i] for i in touched if i in original and sources.get(i) != original[i].source]
    if unread := [cell for cell in lost if seen.get(cell.id) != cell.source]:
        raise Unread(unread)
    plan = plan_between(original, now, touched, moved)
    return Edited(now, touched, written, moved & sources.keys(), plan)


def cell_changes(
    path: str,
    before: Sequence[Cell],
    after: Sequence[Cell],
    touched: Sequence[str],
    moved: set[str],
) -> list[CellChange]:
    """In the notebook's order. Of `before` and `after`, only the touched cells need sources."""
    old = {cell.id: (number, cell) for number, cell in enumerate(before, 1)}
    new = {cell.id: (number, cell) for number, cell in enumerate(after, 1)}
    changes = []
    for id_ in touched:
        if id_ not in old and id_ not in new:
            continue
        was = old[id_][1].source if id_ in old else None
        number, cell = new.get(id_) or old[id_]
        source = cell.source if id_ in new else None
        change = CellChange(path=path, id=id_, number=number, action="changed")
        if was is None:
            change.action = "added"
        elif source is None:
            change.action = "deleted"
        elif was == source and id_ in moved:
            change.action = "moved"
        elif was == source:
            continue
        change.diff = diffs.unified(was or "", source or "")
        change.added, change.removed = diffs.count(change.diff.split("\n"))
        changes.append(change)
    return sorted(changes, key=lambda change: change.number)


def _put(cells: list[Cell], cell: Cell, after: str | None) -> None:
    cells.insert(cells.index(find_cell(cells, after)) + 1 if after else 0, cell)


def plan_between(
    original: dict[str, Cell], now: list[Cell], touched: list[str], moved: set[str]
) -> Plan:
    expected = {id_: original[id_].source if id_ in original else None for id_ in touched}
    plan = Plan(expected=expected, marks=True)
    kept = {cell.id for cell in now}
    plan.removed = [id_ for id_ in touched if id_ in original and id_ not in kept]
    previous = None
    for cell in now:
        if cell.id not in original:
            plan.placed.append(Placement(cell.id, previous, _new_cell(cell)))
        elif cell.id in moved:
            plan.placed.append(Placement(cell.id, previous))
        if cell.id in original and cell.source != original[cell.id].source:
            plan.rewritten[cell.id] = {"source": cell.source}
        previous = cell.id
    return plan


def _new_cell(cell: Cell) -> Json:
    stored: Json = {"cell_type": cell.type, "id": cell.id, "metadata": {}, "source": cell.source}
    return stored | ({"execution_count": None, "outputs": []} if cell.type == "code" else {})
