"""Running cells in their notebook's kernel, one at a time, whether or not a page has it open."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from msgspec.structs import replace

from opencli_nb.agent.environment import Environment
from opencli_nb.cells import documents, labs
from opencli_nb.cells.model import Cell, Notebook, Plan
from opencli_nb.cells.protocol import ControlKernel, FindKernel, Ran, RestartKernel, RunCell
from opencli_nb.cells.reading import has_failed
from opencli_nb.errors import OpencliError

if TYPE_CHECKING:
    from opencli_nb.cells.kernels import Attached, OwnKernel

BUSY_SECONDS = 300  # that someone else's cell may keep the kernel
_TICK = 0.1
_SECONDS_BETWEEN_WRITES = 1.0  # of outputs to a file, and longer where a write is slow
_ASKS_AN_AGENT = re.compile(r"^\s*%%?claude\b", re.MULTILINE)


class Surroundings(Protocol):
    """What running needs to know of the chat."""

    def environment(self) -> Environment: ...

    def lives_in(self, notebook: Path) -> bool:
        """Whether the chat runs in that notebook's kernel."""

    def is_awaited_in(self, notebook: Path) -> bool:
        """Whether a cell of that notebook waits for this turn, so that no other can run."""

    async def run_in_place(self, cell: Cell) -> None:
        """Run it inside the cell that waits, and fill in its outputs."""


class Kernels:
    """The kernels that one chat has started, for notebooks that had none."""

    def __init__(self) -> None:
        self._own: dict[Path, OwnKernel] = {}

    def __bool__(self) -> bool:
        return bool(self._own)

    async def attach(self, path: Path, kernel: str, environment: Environment) -> Attached:
        await asyncio.to_thread(import_module, "opencli_nb.cells.kernels")
        from opencli_nb.cells.kernels import Attached, OwnKernel

        if found := await labs.ask_each(FindKernel(str(path))):
            lab, connection = found
            return Attached.to(connection, lambda do: labs.ask(lab, ControlKernel(str(path), do)))
        if path in self._own and not await self._own[path].is_alive():
            await self._own.pop(path).end()
        if path not in self._own:
            own = OwnKernel(kernel, path.parent, environment)
            try:
                await own.start()
            except BaseException:
                await own.end()
                raise
            self._own[path] = own
        return self._own[path].attach()

    async def end(self) -> None:
        while self._own:
            await self._own.popitem()[1].end()


def calls_an_agent(cell: Cell) -> bool:
    return bool(_ASKS_AN_AGENT.search(cell.source))


class Run:
    """One call of a tool. Close it afterwards."""

    def __init__(self, path: Path, kernel: str, kernels: Kernels, chat: Surroundings) -> None:
        self._path = path
        self._chat = chat
        self._attach = partial(kernels.attach, path, kernel, chat.environment())
        self._attached: Attached | None = None
        self._unwritten: list[Cell] = []  # those that ran outside a page
        self._write_at = time.monotonic() + _SECONDS_BETWEEN_WRITES

    async def restart(self) -> None:
        if self._chat.lives_in(self._path) or self._chat.is_awaited_in(self._path):
            raise OpencliError(
                "Nothing was run: this chat depends on that kernel, so it cannot restart it. Run "
                "without `restart`, or ask the user to choose Restart and Run All."
            )
        await self._once_free(self._restart)

    async def cell(self, cell: Cell) -> tuple[Cell, bool]:
        """The cell with its outputs, and whether it ran to its end."""
        ran = await self._once_free(partial(self._run, replace(cell, outputs=[], running=False)))
        if self._unwritten and time.monotonic() > self._write_at:
            await self._write()
        assert ran.cell
        return ran.cell, ran.outcome == "ok"

    async def close(self) -> None:
        if self._attached:
            self._attached.close()
        await self._write()

    async def _once_free(self, attempt: Callable[[], Awaitable[Ran]]) -> Ran:
        """We never queue behind the user's cell, so that a stop cannot interrupt theirs."""
        deadline = time.monotonic() + BUSY_SECONDS
        while (ran := await attempt()).outcome == "busy":
            if time.monotonic() > deadline:
                raise OpencliError(f"The user's cells kept the kernel busy for {BUSY_SECONDS} s.")
            await asyncio.sleep(_TICK)
        return ran

    async def _run(self, cell: Cell) -> Ran:
        if self._chat.is_awaited_in(self._path):
            return await self._run_apart(cell, self._chat.run_in_place)
        if ran := await labs.ask_page(self._path, RunCell(str(self._path), cell.id)):
            return ran
        if self._chat.lives_in(self._path):
            return await self._run_apart(cell, self._chat.run_in_place)
        kernel = await self._kernel()
        if not await kernel.is_free(_TICK):
            return Ran("busy")
        return await self._run_apart(cell, kernel.run)

    async def _run_apart(self, cell: Cell, run: Callable[[Cell], Awaitable[None]]) -> Ran:
        try:
            await run(cell)
        except asyncio.CancelledError:
            self._unwritten.append(cell)  # with what it had shown by then
            raise
        self._unwritten.append(cell)
        outcome: Literal["ok", "error"] = "error" if has_failed(cell) else "ok"
        return Ran(outcome, cell)

    async def _restart(self) -> Ran:
        if ran := await labs.ask_page(self._path, RestartKernel(str(self._path))):
            return ran
        kernel = await self._kernel()
        if not await kernel.is_free(_TICK):
            return Ran("busy")
        await kernel.restart()
        return Ran("ok")

    async def _kernel(self) -> Attached:
        self._attached = self._attached or await self._attach()
        return self._attached

    async def _write(self) -> None:
        """Outputs go only to a cell that still has the source that gave them."""
        ran = {cell.id: cell for cell in self._unwritten}
        self._unwritten = []

        def plan_for(notebook: Notebook) -> Plan:
            same = [
                ran[c.id] for c in notebook.cells if c.id in ran and ran[c.id].source == c.source
            ]
            rewritten = {
                cell.id: {
                    "source": cell.source,
                    "outputs": cell.outputs,
                    "execution_count": cell.count,
                }
                for cell in same
            }
            return Plan(expected={cell.id: cell.source for cell in same}, rewritten=rewritten)

        if ran:
            started = time.monotonic()
            await documents.change(self._path, plan_for)
            spent = time.monotonic() - started
            self._write_at = time.monotonic() + max(_SECONDS_BETWEEN_WRITES, 10 * spent)
