"""The cells that a turn changed, as they were, outputs and all. A saved chat has only diffs."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct

from opencli_nb import places
from opencli_nb.cells.editing import Edited, cell_changes
from opencli_nb.cells.files import as_cell
from opencli_nb.cells.model import Applied, Cell, Notebook
from opencli_nb.conversation.model import CellChange, Json
from opencli_nb.stored import Versioned, read_stored, write_stored

VERSION = 1


class Version(Struct):
    """Some cells of a notebook at one moment. None stands for one that was not there."""

    order: list[str] = []  # of all its cells
    cells: dict[str, Json | None] = {}

    def source(self, cell_id: str) -> str | None:
        cell = self.cells[cell_id]
        return "".join(cell["source"]) if cell else None


class NotebookHistory(Struct, kw_only=True):
    before: Version
    written: dict[str, str | None] = {}  # the sources that the turn left
    moved: set[str] = set()
    reverted: Version  # what a revert took away

    def add(self, was: Notebook, applied: Applied, edited: Edited) -> None:
        order = self.before.order
        ordered = set(order)
        anchor = None
        for cell in was.cells:  # which the user may have added meanwhile
            if cell.id not in self.written and cell.id not in ordered:
                order.insert(order.index(anchor) + 1 if anchor else 0, cell.id)
                ordered.add(cell.id)
            if cell.id in ordered:
                anchor = cell.id
        sources = {cell.id: cell.source for cell in edited.cells}
        for id_ in edited.touched:
            found = applied.before.get(id_)
            source = "".join(found["source"]) if found else None
            # Else the user has changed it since the turn's last edit, and a revert ends there.
            if id_ not in self.written or self.written[id_] != source:
                self.before.cells[id_] = found
                if found and id_ not in ordered:
                    order.append(id_)
            self.written[id_] = sources.get(id_)
        self.moved |= edited.moved

    def is_of_another(self, cell_ids: Collection[str]) -> bool:
        """Whether a notebook has none of the cells that were left, as a new Untitled.ipynb has."""
        left = [id_ for id_ in self.before.order if self.written.get(id_, "") is not None]
        return bool(left) and not any(id_ in cell_ids for id_ in [*left, *self.written])

    def changes(self, name: str, now: list[Cell]) -> list[CellChange]:
        cells = self.before.cells
        before = [
            as_cell(cell) if (cell := cells.get(i)) else Cell(id=i) for i in self.before.order
        ]
        # Later edits by the user are none of the turn's changes.
        after = [Cell(id=cell.id, source=self.written.get(cell.id) or "") for cell in now]
        present = {cell.id for cell in now}
        lost = [i for i, source in self.written.items() if source is not None and i not in present]
        after += [Cell(id=id_, source=self.written[id_] or "") for id_ in lost]
        return cell_changes(name, before, after, list(self.written), self.moved)


class TurnHistory(Versioned):
    notebooks: dict[str, NotebookHistory] = {}  # by their `CellChange.path`

    def of(self, name: str, notebook: Notebook) -> NotebookHistory:
        if name not in self.notebooks:
            before = Version([cell.id for cell in notebook.cells])
            self.notebooks[name] = NotebookHistory(before=before, reverted=Version())
        return self.notebooks[name]


def load_history(turn_id: str) -> TurnHistory:
    return read_stored(_path(turn_id), TurnHistory, VERSION) or TurnHistory(VERSION)


def save_history(turn_id: str, history: TurnHistory) -> None:
    write_stored(_path(turn_id), history)


def forget_histories(turn_ids: Iterable[str]) -> None:
    for turn_id in turn_ids:
        _path(turn_id).unlink(missing_ok=True)


def _path(turn_id: str) -> Path:
    name = re.sub(r"[^\w-]", "_", turn_id)
    return places.state_home() / "cells" / f"{name}.json"
