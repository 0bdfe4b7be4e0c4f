"""The three notebook tools of one chat. Whether a call may run has been decided before."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from opencli_nb.agent import runner
from opencli_nb.agent.python_tools import PythonTool, ToolResult
from opencli_nb.cells import documents, labs
from opencli_nb.cells.descriptions import TOOLS
from opencli_nb.cells.editing import Edit, Edited, Unread, cell_changes, edit, parse_edits
from opencli_nb.cells.focus import FocusTeller
from opencli_nb.cells.history import load_history, save_history
from opencli_nb.cells.model import Cell, Focus, Notebook, Plan
from opencli_nb.cells.naming import find_cells, short_ids
from opencli_nb.cells.protocol import FindKernel
from opencli_nb.cells.reading import has_failed, pictures_in, show, with_pictures
from opencli_nb.cells.running import Kernels, Run, Surroundings, calls_an_agent
from opencli_nb.conversation.model import Attachment, Json, Turn
from opencli_nb.conversation.requests import CellPreview
from opencli_nb.conversation.tools import ToolCall, relative_path
from opencli_nb.errors import OpencliError
from opencli_nb.logs import log

_CHANGED_SINCE = (
    "Nothing was changed: you have not read these cells as they are now. The user may have changed "
    "them. Here they are; keep the user's changes in your edit."
)
_TOO_LONG = "Read the others by id. A cell that is cut even then is too long for you to change."
_OUT_OF_REACH = (
    "{name} is open in an editor that these tools cannot reach, and a change to the file would "
    "collide with it. Put the code in your answer."
)


class NotebookChat(Surroundings, Protocol):
    @property
    def folder(self) -> Path: ...

    def notebook_named(self, arguments: Json) -> Path:
        """The one that the policy has judged a call by."""

    def after_renames(self, notebook: Path) -> Path: ...

    def cells_with_chats(self, notebook: Path) -> set[str]:
        """The ids of those that are known to use a chat from Python."""

    def turn_that_edits(self, edits: object) -> Turn: ...

    def cells_changed(self, turn: Turn) -> None: ...


class NotebookTools:
    """It lives on the runner."""

    def __init__(self, chat: NotebookChat) -> None:
        self.kernels = Kernels()
        self.teller = FocusTeller()
        self._chat = chat
        self._seen: defaultdict[Path, dict[str, str]] = defaultdict(dict)  # sources, by cell
        self._one_edit_at_a_time = asyncio.Lock()
        self._one_run_at_a_time = asyncio.Lock()

    def offered(self, *, may_edit: bool) -> list[PythonTool]:
        work = {"read_notebook": self._read, "edit_notebook": self._edit, "run_cells": self._run}
        names = list(work) if may_edit else ["read_notebook"]
        return [PythonTool(name, *TOOLS[name], partial(self._call, work[name])) for name in names]

    def attachment_for(self, focus: Focus) -> Attachment:
        path = Path(focus.path)
        attachment, whole = self.teller.tell(focus, self._name(path))
        self._note_seen(path, whole)
        return attachment

    async def preview(self, call: ToolCall) -> list[CellPreview]:
        """What a card shows. It raises if the call could not be carried out anyway."""
        path = self._path(call.input)
        if call.kind == "cells-run":
            cells = (await documents.read(path)).cells
            numbers = {cell.id: number for number, cell in enumerate(cells, 1)}
            chosen, _ = self._without_chats(path, _to_run(cells, call.input))
            return [CellPreview(f"Cell {numbers[c.id]}", source=c.source) for c in chosen]
        cells = (await documents.read_or_blank(path)).cells
        edited = self._edited(path, parse_edits(call.input.get("edits")), cells)
        changes = cell_changes("", cells, edited.cells, edited.touched, edited.moved)
        previews = [CellPreview(change.heading, diff=change.diff) for change in changes]
        changed = {change.id for change in changes if change.action != "moved"}
        only_run = {cell.id for cell in _written(edited)} - changed
        for number, cell in enumerate(edited.cells, 1) if call.runs_cells else ():
            if cell.id in only_run:
                previews.append(CellPreview(f"Cell {number}, only run", source=cell.source))
        return previews

    async def _call(
        self, work: Callable[[Path, Json], Coroutine[None, None, ToolResult]], arguments: Json
    ) -> ToolResult:
        try:
            working = runner.spawn(work(self._path(arguments), arguments))
            try:
                return await asyncio.shield(working)
            finally:
                # Once. The SDK cancels at every `await`, which would leave a cell running.
                working.cancel()
        except (OpencliError, OSError) as error:
            return ToolResult(str(error), is_error=True)

    async def _read(self, path: Path, arguments: Json) -> ToolResult:
        notebook = await documents.read(path, outputs=True)
        names = arguments.get("cells")
        wanted = find_cells(notebook.cells, names) if names else _failed_first(notebook.cells)
        outlined = () if names else None
        fitting = show(notebook.cells, wanted, outlined=outlined)
        pictured = with_pictures(fitting.whole)
        shown = show(notebook.cells, wanted, outlined=outlined, pictured=pictured)
        self._note_seen(path, shown.whole)
        cells = [cell for cell in notebook.cells if cell.id in pictured]
        if pictured and path in labs.open_notebooks():
            again = await documents.read(path, pictures_of=pictured)
            cells = [cell for cell in again.cells if cell.id in pictured]
        kernel = f", for the kernel {notebook.kernel}" if notebook.kernel else ""
        heading = f"{self._name(path)} has {len(notebook.cells):,} cells{kernel}."
        return ToolResult(f"{heading}\n{shown.text}", await asyncio.to_thread(pictures_in, cells))

    async def _edit(self, path: Path, arguments: Json) -> ToolResult:
        edits = parse_edits(arguments.get("edits"))
        await self._check_reach(path)
        turn = self._chat.turn_that_edits(arguments.get("edits"))
        # Shielded, as an edit that has been made must be on record.
        edited, kernel = await asyncio.shield(runner.spawn(self._apply(path, edits, turn)))
        names = short_ids(edited.cells)
        listed = [names.get(id_, f"{id_} (deleted)") for id_ in edited.touched]
        done = f"The edits are in {self._name(path)}. Cells: {', '.join(listed)}."
        if not arguments.get("run"):
            return ToolResult(done)
        notebook = Notebook(cells=edited.cells, kernel=kernel)
        chosen, notes = self._without_chats(path, _written(edited))
        return await self._run_these(path, notebook, chosen, [done, *notes], restart=False)

    async def _apply(self, path: Path, edits: list[Edit], turn: Turn) -> tuple[Edited, str]:
        tried: list[Edited] = []

        def plan_for(notebook: Notebook) -> Plan:
            tried.append(self._edited(path, edits, notebook.cells))
            return tried[-1].plan

        async with self._one_edit_at_a_time:
            history = await asyncio.to_thread(load_history, turn.id)
            was, applied = await documents.change(path, plan_for)
            edited = tried[-1]
            self._note_seen(path, [cell for cell in edited.cells if cell.id in edited.written])
            self.teller.note_edit(str(path), edited.cells, edited.touched)
            name = self._name(path)
            kept = history.of(name, was)
            kept.add(was, applied, edited)
            others = [change for change in turn.cells if change.path != name]
            turn.cells = others + kept.changes(name, edited.cells)
            try:
                await asyncio.to_thread(save_history, turn.id, history)
            except OSError as error:  # the edit is there, and a revert will say what it lacks
                log.warning("The cells' earlier versions could not be kept: %s", error)
            self._chat.cells_changed(turn)
        return edited, was.kernel

    def _edited(self, path: Path, edits: list[Edit], cells: list[Cell]) -> Edited:
        try:
            return edit(cells, edits, self._seen[path])
        except Unread as unread:
            bare = [Cell(id=cell.id, type=cell.type, source=cell.source) for cell in unread.cells]
            shown = show(cells, bare, outlined=())
            self._note_seen(path, shown.whole)
            rest = "" if len(shown.whole) == len(bare) else f"\n{_TOO_LONG}"
            raise OpencliError(f"{_CHANGED_SINCE}\n{shown.text}{rest}") from None

    async def _run(self, path: Path, arguments: Json) -> ToolResult:
        await self._check_reach(path)
        notebook = await documents.read(path)
        chosen, notes = self._without_chats(path, _to_run(notebook.cells, arguments))
        restart = bool(arguments.get("restart"))
        return await self._run_these(path, notebook, chosen, notes, restart=restart)

    def _without_chats(self, path: Path, cells: list[Cell]) -> tuple[list[Cell], list[str]]:
        """Those would set an agent going, or replace this chat's own view. Also returns a note."""
        known = self._chat.cells_with_chats(path)
        kept = [cell for cell in cells if cell.id not in known and not calls_an_agent(cell)]
        left_out = len(cells) - len(kept)
        return kept, [f"Cells that use a chat were left out: {left_out}."] if left_out else []

    async def _run_these(
        self, path: Path, notebook: Notebook, chosen: list[Cell], notes: list[str], *, restart: bool
    ) -> ToolResult:
        ran: list[Cell] = []
        ending = f"Cells that ran without an error: {len(chosen):,}."
        is_error = False
        async with self._one_run_at_a_time:
            run = Run(path, notebook.kernel, self.kernels, self._chat)
            try:
                if restart:
                    await run.restart()
                    notes.append("The kernel was restarted.")
                for number, cell in enumerate(chosen, 1):
                    activity = f"Running cells, {number:,} of {len(chosen):,}…"
                    result, is_ok = await run.cell(cell, activity)
                    ran.append(result)
                    if not is_ok:
                        rest = len(chosen) - len(ran)
                        raise OpencliError(
                            f"Cell {cell.id} failed. Cells not run after it: {rest}."
                        )
            except OpencliError as error:
                ending = str(error)
                is_error = True
            finally:
                await asyncio.shield(runner.spawn(run.close()))
        notes = [*notes, *run.notes, ending]
        return await self._outputs(notebook.cells, ran, notes, is_error=is_error)

    async def _outputs(
        self, cells: list[Cell], ran: list[Cell], notes: list[str], *, is_error: bool
    ) -> ToolResult:
        """The latest first, as far as they fit. Claude Code drops the pictures of an error."""
        with_output = [Cell(id=c.id, count=c.count, outputs=c.outputs) for c in ran if c.outputs]
        pictured = with_pictures(reversed(with_output))
        shown = show(cells, with_output[::-1], outlined=(), pictured=pictured)
        images = await asyncio.to_thread(pictures_in, [c for c in with_output if c.id in pictured])
        text = "\n".join(filter(None, [*notes, shown.text]))
        return ToolResult(text, images, is_error=is_error and not images)

    async def _check_reach(self, path: Path) -> None:
        """A kernel's notebook is open somewhere, unless its server says that it is not."""
        if self._chat.lives_in(path) and not await labs.ask_each(FindKernel(str(path))):
            raise OpencliError(_OUT_OF_REACH.format(name=path.name))

    def _path(self, arguments: Json) -> Path:
        path = self._chat.notebook_named(arguments)
        if path.suffix != ".ipynb":
            raise OpencliError("Give `path`: the name of a notebook, which ends in .ipynb.")
        # Not followed unasked, as the call was judged by this name.
        if (renamed := self._chat.after_renames(path)) != path:
            raise OpencliError(
                f"Nothing was done: the user has renamed {self._name(path)}. "
                f"Give {self._name(renamed)} as `path`."
            )
        if not documents.exists(path) and self._seen[path]:
            del self._seen[path]  # so that asking again makes a new one
            raise OpencliError(f"Nothing was done: {self._name(path)} has been moved or deleted.")
        return path

    def _name(self, path: Path) -> str:
        return relative_path(str(path), str(self._chat.folder))

    def _note_seen(self, path: Path, cells: Sequence[Cell]) -> None:
        self._seen[path] |= {cell.id: cell.source for cell in cells}


def _failed_first(cells: list[Cell]) -> list[Cell]:
    return sorted(cells, key=lambda cell: not (cell.running or has_failed(cell)))


def _written(edited: Edited) -> list[Cell]:
    """The code cells that were inserted or replaced, from the top."""
    return [cell for cell in edited.cells if cell.id in edited.written and cell.type == "code"]


def _to_run(cells: list[Cell], arguments: Json) -> list[Cell]:
    names = arguments["cells"]
    chosen = cells if names == "all" else find_cells(cells, names)
    return [cell for cell in chosen if cell.type == "code" and cell.source.strip()]
