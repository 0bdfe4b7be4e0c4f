"""Following what the notebook tools do in a live turn, for its recording."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from opencli_nb.agent import runner
from opencli_nb.agent.python_tools import PythonTool, ToolResult
from opencli_nb.cells import documents
from opencli_nb.cells.files import as_cell
from opencli_nb.cells.model import Cell
from opencli_nb.conversation.model import Json, Turn
from opencli_nb.errors import OpencliError
from opencli_nb.recording.cell_states import ANY_SOURCE, cells_at, state_of
from opencli_nb.recording.format import CellState, NotebookVisit, RecordedCell, may_write


@dataclass
class _Watched:
    found: list[Cell]
    ran: set[str] = field(default_factory=set)


class CellWatcher:
    """The tools that it wraps run on the runner. Its other methods block."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._watched: dict[str, _Watched] = {}  # by path from the folder

    def watching(self, tools: list[PythonTool], named: Callable[[Json], Path]) -> list[PythonTool]:
        return [replace(tool, run=partial(self._call, tool, named)) for tool in tools]

    def begin(self, known: Collection[str]) -> None:
        """The notebooks that are `known` from earlier turns go on being compared by cells."""
        found = {name: cells_at(self._folder / name) for name in known}
        self._watched = {name: _Watched(cells) for name, cells in found.items() if cells}

    def visits(self, turn: Turn, own: Collection[str]) -> list[NotebookVisit]:
        """At the end of a turn. `own` are the notebooks that run chats."""
        # One that a command has changed too is recorded as any other file.
        as_files = {path for change in turn.changes for path in change.paths}
        visits = []
        for name in sorted(self._watched.keys() - as_files):
            left = cells_at(self._folder / name)
            if left is None:
                raise OpencliError(f"{name} can no longer be read")
            if left or self._watched[name].found:
                edited = {change.id for change in turn.cells if change.path == name}
                visits.append(self._visit(name, left, edited, own=name in own))
        return visits

    def _visit(self, name: str, left: list[Cell], edited: set[str], *, own: bool) -> NotebookVisit:
        watched = self._watched[name]
        sources = {cell.id: cell.source for cell in watched.found}
        waiting = {cell.id for cell in watched.found if own and cell.running} - edited
        ran = {c.id for c in left if c.id in edited or c.source == sources.get(c.id)} & watched.ran

        def counted_state(cells: list[Cell]) -> CellState:
            counted = (c for c in cells if not own or c.source.strip() or c.id in edited)
            ids = state_of(counted, self._folder)
            return ids | dict.fromkeys(waiting & ids.keys(), ANY_SOURCE)

        visit = NotebookVisit(path=name, found=counted_state(watched.found), own=own)
        # What the user adds to their own notebook meanwhile is no part of the turn.
        visit.left = counted_state(
            [c for c in left if not own or c.id in sources or c.id in edited]
        )
        visit.removed = sorted(edited & (sources.keys() - visit.left.keys()))
        whole = self._whole(name, ran - waiting)
        for cell in left:
            if cell.id in edited or cell.id in whole:
                recorded = RecordedCell(id=cell.id, type=cell.type, source=cell.source)
                recorded.edited = cell.id in edited
                if cell.id in whole:
                    recorded.outputs = whole[cell.id].outputs
                    recorded.count = whole[cell.id].count
                visit.cells.append(recorded)
        return visit

    def _whole(self, name: str, ids: set[str]) -> dict[str, Cell]:
        if not ids:
            return {}
        cells = runner.submit(documents.whole_cells(self._folder / name, ids)).result()
        return {stored["id"]: as_cell(stored) for stored in cells}

    async def _call(
        self, tool: PythonTool, named: Callable[[Json], Path], arguments: Json
    ) -> ToolResult:
        path = named(arguments)
        name = path.relative_to(self._folder).as_posix() if self._folder in path.parents else ""
        before = await _with_outputs(path) if name.endswith(".ipynb") and may_write(name) else None
        if before is None:
            return await tool.run(arguments)
        watched = self._watched.setdefault(name, _Watched(before))
        result = await tool.run(arguments)
        earlier = {cell.id: (cell.count, cell.outputs) for cell in before}
        for cell in await _with_outputs(path) or ():
            if (cell.count, cell.outputs) != earlier.get(cell.id, (None, [])):
                watched.ran.add(cell.id)
        return result


async def _with_outputs(path: Path) -> list[Cell] | None:
    try:
        return (await documents.read(path, outputs=True)).cells if documents.exists(path) else []
    except OpencliError:  # the tool says so itself
        return None
