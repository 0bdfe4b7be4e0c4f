"""What a chat has to do with notebooks: its tools, and what it tells the agent of them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from opencli_nb.agent.approvals import Gate
from opencli_nb.agent.environment import Environment
from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.cells.focus import FOCUS_KINDS, as_it_is_now
from opencli_nb.cells.model import Cell, Focus
from opencli_nb.cells.tools import NotebookTools
from opencli_nb.chat.contents import Contents
from opencli_nb.chat.setup import Kernel
from opencli_nb.conversation.model import Json, Turn
from opencli_nb.errors import OpencliError

_CELL_WAITS = (
    "Nothing more was run: a cell of that notebook is waiting for this turn, so its kernel is "
    "busy. Tell the user which cells to run."
)


@dataclass
class NotebookWork:
    """It lives on the runner, and is the tools' `NotebookChat`."""

    contents: Contents
    gate: Gate
    kernel: Kernel
    turn_that_edits: Callable[[object], Turn]
    is_awaited: Callable[[], bool]
    show_activity: Callable[[str], None]

    def __post_init__(self) -> None:
        self.tools = NotebookTools(self)
        self._last_turn_ended = 0.0

    def offered(self, *, may_read: bool) -> list[PythonTool]:
        """`may_read`: its program has a notebook, which it can read even with no other tools."""
        may_edit = self.contents.header.notebook_tools
        return self.tools.offered(may_edit=may_edit) if may_edit or may_read else []

    async def before_message(self, turn: Turn, focus: Focus | None) -> None:
        """Now and not when it was sent, so that it builds on what the turns ahead were told."""
        self._follow_rename()
        is_told = any(each.kind in FOCUS_KINDS for each in turn.attachments)
        if not focus or is_told or turn.prompt.startswith("/"):
            return
        is_notebook = focus.cells is not None
        if turn.steers or (focus.taken and focus.taken < self._last_turn_ended):
            focus = await as_it_is_now(focus)
        turn.attachments = [*turn.attachments, self.tools.attachment_for(focus)]
        header = self.contents.header
        has_tools = header.notebook_tools and header.notebook == focus.path
        if is_notebook and not has_tools and not header.recorded:
            self.contents.update(notebook=focus.path, notebook_tools=True)
        self.contents.turn_changed(turn)

    def _follow_rename(self) -> None:
        named = self.contents.header.notebook
        if named and (renamed := str(self.after_renames(Path(named)))) != named:
            self.contents.update(notebook=renamed)

    def after_renames(self, notebook: Path) -> Path:
        return self.contents.after_renames(notebook)

    def after_turn(self, turn: Turn) -> None:
        self._last_turn_ended = time.time()
        if turn.status != "done" or any(step.kind == "summary" for step in turn.steps):
            self.tools.teller.forget()

    def forget_what_was_told(self) -> None:
        """The turns in which the agent saw cells may have been taken back."""
        self.tools = NotebookTools(self)

    @property
    def folder(self) -> Path:
        return self.contents.folder

    def notebook_named(self, arguments: Json) -> Path:
        return self.gate.policy.notebook_named(arguments)

    def cells_changed(self, turn: Turn) -> None:
        self.contents.save(turn)
        self.contents.turn_changed(turn)

    def environment(self) -> Environment:
        return self.gate.policy.environment

    def lives_in(self, notebook: Path) -> bool:
        return self.kernel.kind == "kernel" and notebook == self.gate.policy.notebook

    def cells_with_chats(self, notebook: Path) -> set[str]:
        return self.kernel.cells_with_chats() if self.lives_in(notebook) else set()

    def is_awaited_in(self, notebook: Path) -> bool:
        return self.is_awaited() and notebook == self.gate.policy.notebook

    async def run_in_place(self, cell: Cell) -> None:
        if self.kernel.kind != "kernel":
            raise OpencliError(_CELL_WAITS)
        cell.count = None
        await self.kernel.run_cell(self.contents.header.id, cell)
