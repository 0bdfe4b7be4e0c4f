"""An input notebook that a page has open. The page is what counts, so its file is left alone."""

from pathlib import Path

from opencli_nb.cells import history as cell_history
from opencli_nb.cells.files import as_cell, stored_cells
from opencli_nb.cells.labs import open_notebooks
from opencli_nb.cells.model import Cell
from opencli_nb.conversation.model import Turn
from opencli_nb.recording.cell_replay import replay_cells
from opencli_nb.recording.cell_states import CellStates, cells_at, state_of
from opencli_nb.recording.format import NotebookVisit, RecordedCell
from opencli_nb.recording.recording import Recording


def lay_out_in_pages(
    recording: Recording, position: int, states: CellStates, folder: Path
) -> set[str]:
    """Give them the cells that the turn found, where that loses nothing. Returns their paths."""
    recorded = recording.turns[position]
    wanted = (visit.path for visit in recorded.notebooks if visit.path in recorded.inputs)
    paths = {path for path in wanted if folder / path in open_notebooks()}
    for path in paths:
        shown = cells_at(folder / path)
        if shown is None or states.fits_from(position, path, shown):
            continue
        carried = _carried_states(recording, path)
        is_as_it_came = state_of(shown, folder) in [state_of(c, folder) for c in carried.values()]
        due = carried.get(recorded.inputs[path] or "")
        if due is not None and (is_as_it_came or states.fits_from(0, path, shown)):
            unlisted = Turn(id=recorded.turn.id)  # as these are its author's edits
            unsaved = cell_history.TurnHistory(cell_history.VERSION)
            replay_cells(states, _edits(path, shown, due, folder), unlisted, folder, unsaved)
    return paths


def _carried_states(recording: Recording, path: str) -> dict[str, list[Cell]]:
    files = recording.header.carried.files if recording.header.carried else []
    states = {}
    for file in (file for file in files if file.path == path):
        stored = stored_cells(recording.carried_file(file))
        if stored is not None:
            states[file.id or ""] = [as_cell(cell) for cell in stored]
    return states


def _edits(path: str, shown: list[Cell], due: list[Cell], folder: Path) -> NotebookVisit:
    found = state_of(shown, folder)
    left = state_of(due, folder)
    cells = [RecordedCell(id=c.id, type=c.type, source=c.source, edited=True) for c in due]
    for cell, whole in zip(cells, due, strict=True):
        if found.get(cell.id) != left[cell.id]:
            cell.outputs = whole.outputs
            cell.count = whole.count
    removed = [id_ for id_ in found if id_ not in left]
    return NotebookVisit(path=path, found=found, left=left, cells=cells, removed=removed)
