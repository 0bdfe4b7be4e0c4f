"""Comparing a notebook by its cells' sources, as Jupyter rewrites the rest at every save."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from opencli_nb.agent import runner
from opencli_nb.cells import documents
from opencli_nb.cells.model import Cell
from opencli_nb.errors import OpencliError
from opencli_nb.masking.redaction import has_mask
from opencli_nb.recording.format import CellState, NotebookVisit, RecordedTurn, digest
from opencli_nb.recording.portable import portable

ANY_SOURCE = ""  # in a state, for a cell that was waiting for the turn
_DIGITS = 16


def source_id(source: str, folder: Path) -> str:
    """A source with the folder's path has two halves: as it is, and as it would be elsewhere."""
    forms = dict.fromkeys([source, portable(source, folder)])
    return "".join(digest(form)[:_DIGITS] for form in forms)


def state_of(cells: Iterable[Cell], folder: Path) -> CellState:
    return {cell.id: source_id(cell.source, folder) for cell in cells}


def cells_at(path: Path) -> list[Cell] | None:
    """As a page has them, or else the file. None if they cannot be read. It blocks."""
    if os.path.realpath(path) != str(path) or (path.exists() and not path.is_file()):
        return None
    try:
        return runner.submit(documents.read_or_blank(path)).result().cells
    except OpencliError:
        return None


class CellStates:
    """The states that a run's notebooks went through.

    With `masks_fit`, a masked cell stands for the real one, as in a notebook that a zip carries.
    """

    def __init__(self, turns: list[RecordedTurn], folder: Path, *, masks_fit: bool = False) -> None:
        self._masks_fit = masks_fit
        self._folder = folder
        self._visits: dict[str, dict[int, NotebookVisit]] = defaultdict(dict)
        self._inserted: dict[str, set[str]] = defaultdict(set)
        for position, recorded in enumerate(turns):
            for visit in recorded.notebooks:
                self._visits[visit.path][position] = visit
                self._inserted[visit.path] |= visit.left.keys() - visit.found.keys()

    def fits(self, cells: list[Cell], visit: NotebookVisit, state: CellState) -> bool:
        """The notebook that runs the chat may have gained cells, as its author works on."""
        if visit.own:
            inserted = self._inserted[visit.path]
            cells = [cell for cell in cells if cell.id in state or cell.id in inserted]
        if [cell.id for cell in cells] != list(state):
            return False
        return all(self._is_same(cell, state[cell.id]) for cell in cells)

    def fits_from(self, position: int, path: str, cells: list[Cell]) -> bool:
        """Whether the turn at `position`, or a later one, found or left the notebook so."""
        visits = [visit for at, visit in self._visits.get(path, {}).items() if at >= position]
        return any(self.fits(cells, v, state) for v in visits for state in (v.found, v.left))

    def excuses(self, position: int, path: str) -> bool:
        """Whether a file's bytes do not count for a turn, as its cells do."""
        if path not in self._visits:
            return False
        if position in self._visits[path]:
            return True
        cells = cells_at(self._folder / path)
        return cells is not None and self.fits_from(position, path, cells)

    def misfit(self, position: int, visit: NotebookVisit) -> str:
        """How the notebook differs from what the turn needs, in words; empty if it does not."""
        cells = cells_at(self._folder / visit.path)
        if cells is None:
            return f"{visit.path} is a link, or cannot be read as a notebook"
        if self.fits_from(position, visit.path, cells):
            return ""
        if not cells:
            return f"missing input: {visit.path}"
        for number, cell in enumerate(cells, 1):
            known = [state[cell.id] for state in (visit.found, visit.left) if cell.id in state]
            if (known or not visit.own) and not any(self._is_same(cell, id_) for id_ in known):
                return f"cell {number} of {visit.path} {'changed' if known else 'is new'}"
        return f"cells of {visit.path} were changed, moved or deleted"

    def _is_same(self, cell: Cell, recorded: str) -> bool:
        if self._masks_fit and has_mask(cell.source):
            return True
        now = source_id(cell.source, self._folder)
        is_same = now[:_DIGITS] == recorded[:_DIGITS] or now[-_DIGITS:] == recorded[-_DIGITS:]
        return is_same or recorded == ANY_SOURCE
