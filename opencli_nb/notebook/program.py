"""A Jupyter kernel as the program around a chat, and the person at its notebook."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import InteractiveShell

from opencli_nb.agent import runner
from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.cells import labs
from opencli_nb.cells import model as cell_model
from opencli_nb.chat.person import LAP_SECONDS, Person, poll
from opencli_nb.chat.program import SCRIPT, Program, introduce, this_program
from opencli_nb.chat.protocol import ChatState, Event, Owner, StateChanged, Warm
from opencli_nb.chat.setup import Kernel, Span
from opencli_nb.conversation.details import Suggestion
from opencli_nb.conversation.requests import Request
from opencli_nb.notebook import cell_runs, kernel, kernel_queue, mentions, new_pages
from opencli_nb.notebook.kernel import Cell, notebook_file
from opencli_nb.notebook.kernel_tools import (
    code_tool,
    inspect_variable,
    list_variables,
    read_cells,
    run_in_place,
)
from opencli_nb.values.functions import as_tool

if TYPE_CHECKING:
    from opencli_nb.notebook.chat_widget import ChatOutput

SILENCE_SECONDS = 15.0  # a front end that shows no card by then is asked with `input()`
_SECONDS_UNTIL_SHUTDOWN = 0.25  # ample, from the interrupt with which a restart begins
_CELLS_REMEMBERED = 1000


def install() -> None:
    """In a kernel, take the place of the plain script. A duty's program stays."""
    if this_program() is SCRIPT and kernel.current_kernel():
        shell = kernel.current_kernel().shell
        cells = CellTimes(shell)
        introduce(Program(NotebookPerson(cells), JupyterKernel(cells)))
        mentions.remember_errors(shell)


@dataclass
class JupyterKernel(Kernel):
    kind = "kernel"
    cells: CellTimes

    def notebook_path(self) -> Path | None:
        """Asking the server would delay each message, so not if the pages leave no doubt."""
        shown = [
            Path(path)
            for lab in labs.running_labs()
            for path, kernel_id in lab.kernels.items()
            if path in lab.notebooks and kernel.has_id(kernel_id)
        ]
        if len(shown) == 1 and shown[0].is_file():
            return shown[0]
        path = notebook_file()
        return path.resolve() if path else None

    def cell_times(self) -> list[Span]:
        return self.cells.spans()

    def cells_with_chats(self) -> set[str]:
        return cell_runs.cell_ids()

    def keep_outputs(self) -> None:
        cell_runs.keep(Cell.running())

    def mentions(self, prompt: str, folder: Path) -> dict[str, object]:
        return mentions.mentions(prompt, folder)

    def variables(self) -> list[Suggestion]:
        return mentions.completions()

    def tools(self, owner: Owner) -> list[PythonTool]:
        """The chat decides which of them may run; these only do the work."""
        looking = (list_variables, inspect_variable, read_cells)
        return [*(self.function_tool(owner.id, function) for function in looking), code_tool(owner)]

    def function_tool(self, chat_id: str, function: Callable[..., object]) -> PythonTool:
        """It runs where cells run, and never alongside one."""
        return as_tool(function, partial(kernel_queue.in_kernel, chat_id))

    async def run_cell(self, chat_id: str, cell: cell_model.Cell) -> None:
        await run_in_place(chat_id, cell)

    def serve(self, chat_id: str) -> None:
        self.cells.leave_out_this_cell()
        kernel.read_waiting_messages()
        new_pages.answer()
        kernel_queue.pump(chat_id)


class NotebookPerson(Person):
    def __init__(self, cells: CellTimes) -> None:
        self._cells = cells
        self._cards: dict[Owner, _CardsUnderCell] = {}  # only touched on the runner

    def can_answer(self, chat: Owner) -> bool:
        self._cells.leave_out_this_cell()
        # A widget's callback has no cell of its own.
        return Cell.running().attended or runner.call(_is_on_screen, chat)

    def has_sent(self, chat: Owner) -> None:
        if not runner.on_runner() and (cell := Cell.running()).attended:
            cell_runs.keep(cell)
            runner.soon(partial(self._ask_in, chat, cell, waits=False))

    def sees(self, chat: Owner) -> bool:
        return _is_on_screen(chat)

    def is_leaving(self) -> bool:
        shell = kernel.current_kernel().shell
        deadline = time.monotonic() + _SECONDS_UNTIL_SHUTDOWN
        while not shell.exit_now and time.monotonic() < deadline:
            time.sleep(0.01)
        return bool(shell.exit_now)

    def show(self, chat: Owner, text: str) -> None:
        from opencli_nb.notebook.chat_widget import ChatOutput

        cell = Cell.running()
        cell_runs.keep(cell)
        ChatOutput(chat, cell, "chat").show()
        if cell.on_a_page and not chat.conversation.turns:  # else it may only be read
            chat.submit(Warm())

    def wait(self, chat: Owner, future: Future[Any], timeout: float | None) -> None:
        lap = self._begin_waiting(chat)

        def let_clicks_in() -> None:
            kernel.read_waiting_messages()
            lap()

        poll(future, let_clicks_in, timeout)

    async def wait_async(self, chat: Owner, future: Future[Any]) -> None:
        awaited = asyncio.wrap_future(future)
        lap = self._begin_waiting(chat)
        # A bare `await` would not notice an interrupt until something else woke the loop.
        while not (await asyncio.wait([awaited], timeout=LAP_SECONDS))[0]:
            lap()

    def _read(self, chat: Owner, request: Request, question: str) -> str:
        return input(question)  # which asks the notebook, and not the kernel's own input

    def _begin_waiting(self, chat: Owner) -> Callable[[], None]:
        """Returns what to call again and again while the cell waits."""
        cell = Cell.running()
        self._cells.leave_out_this_cell()
        cell_runs.keep(cell)
        clickable = kernel.can_deliver_early()
        quiet_since = time.monotonic()

        def lap() -> None:
            nonlocal quiet_since
            new_pages.answer()
            kernel_queue.pump(chat.id)
            if not chat.state.requests:
                quiet_since = time.monotonic()
            elif cell.attended and (not clickable or _no_page_answers(cell, quiet_since)):
                self.prompt(chat)

        if cell.attended and clickable:
            runner.soon(partial(self._ask_in, chat, cell, waits=True))
        return lap

    def _ask_in(self, chat: Owner, cell: Cell, *, waits: bool) -> None:
        if chat not in self._cards:
            self._cards[chat] = _CardsUnderCell(chat, lambda: self._cards.pop(chat))
        self._cards[chat].move_to(cell, waits=waits)


class _CardsUnderCell:
    """Shows a chat's cards under the cell that sent to it or waits for it, while it works."""

    def __init__(self, chat: Owner, done: Callable[[], object]) -> None:
        self._chat = chat
        self._done = done
        self._cell = Cell({})
        self._waits = False
        self._output: ChatOutput | None = None
        self._unsubscribe = chat.subscribe(self._hear)

    def move_to(self, cell: Cell, *, waits: bool) -> None:
        if cell.run_id != self._cell.run_id:
            self._erase()
        self._cell = cell
        self._waits = waits
        self._follow(self._chat.state)

    def _hear(self, event: Event) -> None:
        if isinstance(event, StateChanged):
            self._follow(event.state)

    def _follow(self, state: ChatState) -> None:
        chat = self._chat
        if state.requests:
            from opencli_nb.notebook.chat_widget import ChatOutput, is_shown_in

            # A view further up the notebook is no help to someone who watches a blocked cell.
            if not is_shown_in(chat, self._cell) and (self._waits or not _is_on_screen(chat)):
                self._output = ChatOutput(chat, self._cell, "cards")
                self._output.show()
        elif state.status != "working":
            self._erase()
            self._unsubscribe()
            self._done()

    def _erase(self) -> None:
        if self._output:
            self._output.erase()
        self._output = None


def _is_on_screen(chat: Owner) -> bool:
    from opencli_nb.views.chat.view import views_of

    return any(view.showing and view.layout == "chat" for view in views_of(chat))


def _no_page_answers(cell: Cell, since: float) -> bool:
    if time.monotonic() - since < SILENCE_SECONDS or cell_runs.has_a_page_for_cards(cell):
        return False
    from opencli_nb.notebook.channel import page_has_spoken

    return not page_has_spoken.is_set()


class CellTimes:
    def __init__(self, shell: InteractiveShell) -> None:
        self._ended: deque[tuple[float, float]] = deque(maxlen=_CELLS_REMEMBERED)
        self._started: float | None = None
        shell.events.register("pre_run_cell", self._start)
        shell.events.register("post_run_cell", self._end)

    def spans(self) -> list[Span]:
        started = self._started  # read once, as the cell's thread changes it
        return [*self._ended, (started, None)] if started else [*self._ended]

    def leave_out_this_cell(self) -> None:
        """A cell that sends a message or waits for one is driving the chat, not working."""
        self._started = None

    def _start(self, *_: object) -> None:
        self._started = time.time()

    def _end(self, *_: object) -> None:
        if self._started:
            self._ended.append((self._started, time.time()))
        self._started = None
