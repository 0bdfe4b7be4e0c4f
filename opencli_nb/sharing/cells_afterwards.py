"""A notebook as each turn of an unrecorded chat found and left it, worked out from today's.

Only the cells that a turn changed were kept. The others are taken as they are now.
"""

from pathlib import Path
from typing import NamedTuple

from opencli_nb.cells.files import as_cell, as_stored, notebook_bytes
from opencli_nb.cells.history import NotebookHistory, load_history
from opencli_nb.conversation.model import CellChange, Json, Turn
from opencli_nb.errors import OpencliError
from opencli_nb.recording.cell_states import state_of
from opencli_nb.recording.format import NotebookVisit, RecordedCell
from opencli_nb.sharing.unsaved_cells import with_unsaved_cells

Cells = dict[str, Json]  # in nbformat's shape, by id, from the top


class Stage(NamedTuple):
    visit: NotebookVisit
    found: bytes | None  # the file before the turn; None if it had no cells


def stages_of(name: str, turns: list[Turn], folder: Path) -> list[Stage] | None:
    """One for each turn. None if the notebook, or what a turn did to it, is no longer known."""
    try:
        notebook = with_unsaved_cells(folder / name)
    except OpencliError:
        return None
    later = {cell["id"]: cell for cell in notebook["cells"]}
    stages = []
    for turn in reversed(turns):
        changes = [change for change in turn.cells if change.path == name]
        found = left = later
        if changes:
            history = load_history(turn.id).notebooks.get(name)
            if history is None:
                return None
            found = _found(history, later)
            left = _left(history, changes, found, later)
        content = notebook_bytes(notebook | {"cells": [*found.values()]}) if found else None
        stages.append(Stage(_visit(name, changes, found, left, folder), content))
        later = found
    return stages[::-1]


def _found(history: NotebookHistory, later: Cells) -> Cells:
    kept = {id_: cell and as_stored(cell) for id_, cell in history.before.cells.items()}
    known = later | kept
    return {id_: cell for id_ in history.before.order if (cell := known.get(id_))}


def _left(history: NotebookHistory, changes: list[CellChange], found: Cells, later: Cells) -> Cells:
    deleted = {change.id for change in changes if change.action == "deleted"}
    staying = (change for change in changes if change.id not in deleted)
    placed = [change for change in staying if change.id in history.moved or change.id not in found]
    taken_out = deleted | {change.id for change in placed}
    order = [id_ for id_ in found if id_ not in taken_out]
    for change in sorted(placed, key=lambda change: change.number):
        order.insert(change.number - 1, change.id)
    left = {}
    for id_ in order:
        cell = later.get(id_) or found.get(id_) or {"id": id_, "cell_type": "code", "source": ""}
        source = history.written.get(id_)
        if source is not None and source != as_cell(cell).source:
            # It was edited again, so the outputs that it has are not this turn's.
            cell = cell | {"source": source, "outputs": [], "execution_count": None}
        left[id_] = cell
    return left


def _visit(
    name: str, changes: list[CellChange], found: Cells, left: Cells, folder: Path
) -> NotebookVisit:
    before = state_of(map(as_cell, found.values()), folder)
    after = state_of(map(as_cell, left.values()), folder)
    visit = NotebookVisit(path=name, found=before, left=after)
    visit.removed = sorted(found.keys() - left.keys())
    edited = {change.id for change in changes}
    for cell in (as_cell(stored) for id_, stored in left.items() if id_ in edited):
        recorded = RecordedCell(id=cell.id, type=cell.type, source=cell.source, edited=True)
        if cell.count or cell.outputs:
            recorded.outputs = cell.outputs
            recorded.count = cell.count
        visit.cells.append(recorded)
    return visit
