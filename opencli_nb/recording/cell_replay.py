"""Giving a notebook the cells and outputs that a recorded turn left. No cell is run."""

from pathlib import Path

from msgspec.structs import replace

from opencli_nb.agent import runner
from opencli_nb.cells import documents
from opencli_nb.cells.editing import Edited, plan_between
from opencli_nb.cells.history import TurnHistory
from opencli_nb.cells.model import Cell, Notebook, Plan
from opencli_nb.conversation.model import Turn
from opencli_nb.errors import OpencliError, ReplayError
from opencli_nb.recording.cell_states import CellStates, cells_at
from opencli_nb.recording.format import NotebookVisit
from opencli_nb.recording.portable import local


def replay_cells(
    states: CellStates, visit: NotebookVisit, turn: Turn, folder: Path, history: TurnHistory
) -> None:
    """`turn` then lists what really changed, and `history` has it for a revert.

    For edits that were in place already, the recorded list stands.
    """
    if not visit.changes_it:
        return
    visit = local(visit, folder)
    cells = cells_at(folder / visit.path) or []
    tried: list[Edited] = []

    def edited_from(cells: list[Cell]) -> Edited:
        wanted = _with_sources_in_place(cells, visit)
        is_due = states.fits(cells, visit, visit.found)
        return _edited(cells, wanted if is_due else _missing_outputs(cells, wanted))

    def plan_for(notebook: Notebook) -> Plan:
        tried.append(edited_from(notebook.cells))
        return tried[-1].plan

    if not edited_from(cells).plan.expected:
        return
    try:
        was, applied = runner.submit(documents.change(folder / visit.path, plan_for)).result()
    except OpencliError as error:
        raise ReplayError(f"The cells of {visit.path} could not be replayed: {error}") from None
    if tried[-1].touched:
        kept = history.of(visit.path, was)
        kept.add(was, applied, tried[-1])
        others = [change for change in turn.cells if change.path != visit.path]
        turn.cells = others + kept.changes(visit.path, tried[-1].cells)


def _with_sources_in_place(cells: list[Cell], visit: NotebookVisit) -> NotebookVisit:
    """A cell that only ran keeps its source, of which the recording may have a masked copy."""
    sources = {cell.id: cell.source for cell in cells}
    kept = [
        cell if cell.edited else replace(cell, source=sources[cell.id])
        for cell in visit.cells
        if cell.edited or cell.id in sources
    ]
    return replace(visit, cells=kept)


def _missing_outputs(cells: list[Cell], visit: NotebookVisit) -> NotebookVisit:
    """For a notebook that has the edits already. What has run there since keeps its outputs."""
    idle = (cell for cell in cells if not (cell.count or cell.outputs or cell.running))
    sources = {cell.id: cell.source for cell in idle}
    wanted = [c for c in visit.cells if c.outputs and sources.get(c.id) == c.source]
    return replace(visit, cells=wanted, removed=[], left={})


def _edited(cells: list[Cell], visit: NotebookVisit) -> Edited:
    original = {cell.id: cell for cell in cells}
    recorded = {cell.id: cell for cell in visit.cells}
    removed = [id_ for id_ in visit.removed if id_ in original and id_ not in recorded]
    now = {id_: cell for id_, cell in original.items() if id_ not in removed}
    order = list(now)
    is_reordered = [i for i in order if i in visit.left] != [i for i in visit.left if i in now]
    moved = set()
    previous = None
    for id_ in visit.left:
        is_placed = id_ not in now or (is_reordered and id_ in recorded and recorded[id_].edited)
        if id_ in recorded and is_placed:
            if id_ in now:
                order.remove(id_)
                moved.add(id_)
            order.insert(order.index(previous) + 1 if previous else 0, id_)
            now.setdefault(id_, Cell(id=id_, type=recorded[id_].type))
        previous = id_ if id_ in now else previous
    recorded = {id_: cell for id_, cell in recorded.items() if id_ in now}
    now |= {id_: replace(now[id_], source=cell.source) for id_, cell in recorded.items()}
    written = {id_ for id_ in recorded if id_ not in original or original[id_] != now[id_]}
    touched = [*removed, *(id_ for id_ in recorded if id_ in written | moved)]
    after = [now[id_] for id_ in order]
    plan = plan_between(original, after, touched, moved)
    new_cells = {placement.id: placement.cell for placement in plan.placed if placement.cell}
    for id_, cell in recorded.items():
        if cell.outputs is None or now[id_].type != "code":
            continue
        shown = {"source": cell.source, "outputs": cell.outputs, "execution_count": cell.count}
        if id_ in new_cells:
            new_cells[id_].update(shown)
        else:
            plan.expected[id_] = original[id_].source
            plan.rewritten[id_] = shown
    plan.marks = bool(touched)
    return Edited(after, touched, written, moved, plan)
