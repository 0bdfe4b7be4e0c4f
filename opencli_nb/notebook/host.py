"""What a chat needs from a kernel: waiting that lets clicks through, and a place for cards."""

from __future__ import annotations

import asyncio
import concurrent.futures
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opencli_nb.agent import runner
from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.chat.host import Host, current_host, set_host
from opencli_nb.conversation import model
from opencli_nb.notebook import kernel, kernel_tools, mentions
from opencli_nb.notebook.cell_times import CellTimes
from opencli_nb.notebook.kernel import Cell
from opencli_nb.notebook.last_error import remember_errors
from opencli_nb.notebook.notebook_file import notebook_file

if TYPE_CHECKING:
    from opencli_nb.chat.chat import Chat
    from opencli_nb.chat.events import Event
    from opencli_nb.notebook.chat_widget import ChatOutput

LAP_SECONDS = 0.02
SILENCE_SECONDS = 15.0  # a front end that shows no card by then is asked with `input()`

sending_from_a_view = ContextVar("sending_from_a_view", default=False)


def install() -> None:
    """In a kernel, take the place of the plain script's host. Any other host stays."""
    if type(current_host()) is Host and kernel.current_kernel():
        shell = kernel.current_kernel().shell
        set_host(KernelHost(CellTimes(shell)))
        remember_errors(shell)


class KernelHost(Host):
    def __init__(self, cells: CellTimes) -> None:
        self._cells = cells
        self._askers: dict[Chat, _Asker] = {}  # only touched on the runner

    def present(self, chat: Chat, turn: model.Turn) -> bool:
        if sending_from_a_view.get():
            return True
        self._cells.leave_out_this_cell()
        cell = Cell.running()
        if cell.attended:
            runner.soon(self._ask_in, chat, cell, turn)
            return True
        return runner.call(_is_on_screen, chat)  # a widget's callback has no cell of its own

    def wait(self, chat: Chat, future: Future[Any], timeout: float | None) -> None:
        started = time.monotonic()
        with self._blocking(chat) as lap:
            while not concurrent.futures.wait([future], LAP_SECONDS).done:
                kernel.read_waiting_messages()
                lap()
                if timeout is not None and time.monotonic() - started > timeout:
                    raise TimeoutError

    async def wait_async(self, chat: Chat, future: Future[Any]) -> None:
        awaited = asyncio.wrap_future(future)
        with self._blocking(chat) as lap:
            # A bare `await` would not notice an interrupt until something else woke the loop.
            while not (await asyncio.wait([awaited], timeout=LAP_SECONDS))[0]:
                lap()

    def display(self, chat: Chat) -> None:
        from opencli_nb.notebook.chat_widget import ChatOutput

        cell = Cell.running()
        ChatOutput(chat, cell, "chat").show()
        if cell.on_a_page:
            chat.warm()

    def shows(self, chat: Chat) -> bool:
        return _is_on_screen(chat)

    def notebook_path(self) -> Path | None:
        return notebook_file()

    def cell_times(self) -> list[tuple[float, float | None]]:
        return self._cells.spans()

    def mentions(self, prompt: str, folder: Path) -> dict[str, object]:
        return mentions.mentions(prompt, folder)

    def kernel_tools(self, chat: Chat) -> list[PythonTool]:
        return kernel_tools.kernel_tools(chat)

    def function_tool(self, chat: Chat, function: Callable[..., object]) -> PythonTool:
        return kernel_tools.function_tool(chat, function)

    @contextmanager
    def _blocking(self, chat: Chat) -> Iterator[Callable[[], None]]:
        """While a cell waits for a chat. Yields what to call again and again meanwhile."""
        cell = Cell.running()
        self._cells.leave_out_this_cell()
        clickable = kernel.can_deliver_early()
        quiet_since = time.monotonic()

        def lap() -> None:
            nonlocal quiet_since
            kernel_tools.pump(chat)
            if not chat.requests:
                quiet_since = time.monotonic()
            elif cell.attended and (not clickable or _no_page_answers(quiet_since)):
                self._prompt(chat)

        if cell.attended and clickable and not chat.background:
            runner.soon(self._ask_in, chat, cell, None)
        yield lap

    def _ask_in(self, chat: Chat, cell: Cell, sent: model.Turn | None) -> None:
        if chat not in self._askers:
            self._askers[chat] = _Asker(chat, lambda: self._askers.pop(chat))
        self._askers[chat].move_to(cell, sent)


class _Asker:
    """Shows a chat's cards under the cell that sent to it or waits for it, while it works."""

    def __init__(self, chat: Chat, done: Callable[[], object]) -> None:
        self._chat, self._done = chat, done
        self._cell, self._waits = Cell({}), False
        self._sent: model.Turn | None = None
        self._cards: ChatOutput | None = None
        self._unsubscribe = chat.subscribe(self._on_event)

    def move_to(self, cell: Cell, sent: model.Turn | None) -> None:
        """`sent` is the turn that the cell has sent; None when the cell waits."""
        if cell.run_id != self._cell.run_id:
            self._erase()
        self._cell, self._waits, self._sent = cell, sent is None, sent or self._sent
        self._look()

    def _on_event(self, event: Event) -> None:
        if event.kind == "state":
            self._look()

    def _look(self) -> None:
        chat = self._chat
        if chat.requests:
            from opencli_nb.notebook.chat_widget import ChatOutput, is_shown_in

            # A view further up the notebook is no help to someone who watches a blocked cell.
            if not is_shown_in(chat, self._cell) and (self._waits or not _is_on_screen(chat)):
                self._cards = ChatOutput(chat, self._cell, "cards")
                self._cards.show()
        elif chat.status not in ("working", "approval") and (not self._sent or self._sent.finished):
            self._erase()
            self._unsubscribe()
            self._done()

    def _erase(self) -> None:
        if self._cards:
            self._cards.erase()
        self._cards = None


def _is_on_screen(chat: Chat) -> bool:
    from opencli_nb.views.chat.view import views_of

    return any(view.showing and view.layout == "chat" for view in views_of(chat))


def _no_page_answers(since: float) -> bool:
    if time.monotonic() - since < SILENCE_SECONDS:
        return False
    from opencli_nb.notebook.channel import MessageWidget

    return not MessageWidget.ever_heard
