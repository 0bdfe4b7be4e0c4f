"""Putting cells back as they were before a turn, and undoing that. Other cells stay as they are."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from opencli_nb.cells import documents, labs
from opencli_nb.cells.history import NotebookHistory, Version, load_history, save_history
from opencli_nb.cells.model import Notebook, Placement, Plan
from opencli_nb.conversation.model import CellChange, Turn
from opencli_nb.conversation.tools import relative_path
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.reports import PreviewRow, RevertReport
from opencli_nb.text import name_some

_EFFECTS = {
    "added": "is removed",
    "changed": "gets its earlier source and outputs",
    "deleted": "comes back, with its outputs",
    "moved": "moves back",
}
_CHANGED = "it has changed since"
_NO_COPY = "no copy of it is kept"


@dataclass
class CellReverter:
    """For one turn. It lives on the runner."""

    turn: Turn
    folder: Path
    undo: bool = False

    def named(self, names: Sequence[str]) -> tuple[list[CellChange], list[str]]:
        """The changes that these names mean, or else all, and the names that are left for files."""
        files = {path for change in self.turn.changes for path in change.paths}
        cells = self.turn.cells
        if not cells:
            return [], list(names)
        # A name is a cell's own, or its notebook's.
        of_cells = {change.name for change in cells}
        paths = {change.path for change in cells}
        known_as = {path: {self.folder / path, self._path(path)} for path in paths}
        places = {name: self._after_renames((self.folder / name).resolve()) for name in names}
        named = {path for path in paths if not known_as[path].isdisjoint(places.values())}
        chosen = [c for c in cells if not names or c.name in places or c.path in named]
        chosen = [change for change in chosen if change.reverted == self.undo]
        notebooks = set().union(*known_as.values())
        used = {name for name in names if name in of_cells or places[name] in notebooks}
        return chosen, [name for name in names if name not in used or name in files]

    async def preview(self) -> list[PreviewRow]:
        changes, _ = self.named([])
        obstacles = await self._obstacles(changes)
        places = {name: self._path(name) for name, _ in _by_notebook(changes)}
        rows = []
        for change in changes:
            obstacle = obstacles.get(change.name, "")
            effect = _EFFECTS[change.action]
            if (place := places[change.path]) != self.folder / change.path:
                effect += f", in what is now {relative_path(str(place), str(self.folder))}"
            row = PreviewRow(
                path=change.name,
                effect="stays as it is" if obstacle else effect,
                possible=not obstacle,
                ticked=not obstacle,
                warning=obstacle and f"{obstacle[0].upper()}{obstacle[1:]}.",
                is_cell=True,
            )
            rows.append(row)
        return rows

    async def refusal(self, changes: list[CellChange]) -> tuple[str, list[str]]:
        """Why these cannot all go back, if so, and the names of those that can."""
        obstacles = await self._obstacles(changes)
        reasons = name_some([f"{name} ({why})" for name, why in obstacles.items()])
        possible = [change.name for change in changes if change.name not in obstacles]
        return reasons and f"Nothing was changed. These cannot go back: {reasons}.", possible

    async def carry_out(self, changes: list[CellChange], report: RevertReport) -> None:
        history = await asyncio.to_thread(load_history, self.turn.id)
        for name, own in _by_notebook(changes):
            kept = history.notebooks[name]
            try:
                was, applied = await documents.change(
                    self._path(name), partial(self._plan, kept, own)
                )
            except OpencliError as error:  # just now, and files may be back already
                report.left |= {change.name: str(error).removesuffix(".") for change in own}
                continue
            for change in own:
                change.reverted = not self.undo
                report.restored.append(change.name)
            if not self.undo:
                order = [cell.id for cell in was.cells]
                reverted = {c.id for c in self.turn.cells if c.path == name and c.reverted}
                is_first = reverted <= {change.id for change in own}
                kept.reverted.order = order if is_first else kept.reverted.order
                kept.reverted.cells |= {c.id: applied.before.get(c.id) for c in own}
                await asyncio.to_thread(save_history, self.turn.id, history)

    def _path(self, name: str) -> Path:
        """Where the notebook that was edited is now. Another may have taken its name."""
        path = self.folder / name
        edits = (step.timestamp or 0 for step in self.turn.steps if step.call.kind == "cells-edit")
        edited = max([self.turn.started or 0, *edits])
        moved = labs.whereabouts(path, when=edited)
        return self._after_renames(path) if moved == path else moved

    def _after_renames(self, path: Path) -> Path:
        return labs.after_renames(path, since=self.turn.started or 0)

    async def _obstacles(self, changes: list[CellChange]) -> dict[str, str]:
        history = await asyncio.to_thread(load_history, self.turn.id)
        found: dict[str, str] = {}
        for name, own in _by_notebook(changes):
            try:
                if name not in history.notebooks:
                    raise OpencliError(_NO_COPY)
                notebook = await documents.read(self._path(name))
            except OpencliError as error:
                found |= {change.name: str(error).removesuffix(".") for change in own}
            else:
                changed = self._changed(history.notebooks[name], own, notebook)
                found |= {change.name: _CHANGED for change in changed}
        return found

    def _wanted(self, kept: NotebookHistory) -> Version:
        return kept.reverted if self.undo else kept.before

    def _changed(
        self, kept: NotebookHistory, changes: list[CellChange], notebook: Notebook
    ) -> list[CellChange]:
        """Those that are neither as they were left, nor as they are to be."""
        sources = {cell.id: cell.source for cell in notebook.cells}
        if not self.undo and kept.is_of_another(sources):
            return changes

        def has_changed(change: CellChange) -> bool:
            id_ = change.id
            if change.action == "moved":  # which loses nothing
                return id_ not in sources
            left = kept.before.source(id_) if self.undo else kept.written[id_]
            return sources.get(id_) not in (left, self._wanted(kept).source(id_))

        return list(filter(has_changed, changes))

    def _plan(self, kept: NotebookHistory, changes: list[CellChange], notebook: Notebook) -> Plan:
        if self._changed(kept, changes, notebook):
            raise OpencliError(_CHANGED)
        wanted = self._wanted(kept)
        sources = {cell.id: cell.source for cell in notebook.cells}
        plan = Plan(expected={change.id: sources.get(change.id) for change in changes})
        for change in changes:
            cell = wanted.cells[change.id]
            if change.id not in sources or change.action == "moved":
                continue
            if cell is None:
                plan.removed.append(change.id)
            elif wanted.source(change.id) != sources[change.id]:
                plan.rewritten[change.id] = cell | {"source": wanted.source(change.id)}
        previous = None
        for id_ in wanted.order:
            cell = wanted.cells.get(id_) if id_ in plan.expected else None
            if cell and id_ not in sources:
                plan.placed.append(Placement(id_, previous, cell))
            elif cell and id_ in kept.moved:
                plan.placed.append(Placement(id_, previous))
            if cell or (id_ in sources and id_ not in plan.removed):
                previous = id_
        return plan


def _by_notebook(changes: list[CellChange]) -> Iterator[tuple[str, list[CellChange]]]:
    for name in dict.fromkeys(change.path for change in changes):
        yield name, [change for change in changes if change.path == name]
