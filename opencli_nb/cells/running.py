"""Running cells in their notebook's kernel, one at a time, whether or not a page has it open."""

from __future__ import annotations

import asyncio
import itertools
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec.structs import replace

from opencli_nb.agent.environment import Environment
from opencli_nb.cells import documents, labs
from opencli_nb.cells.model import Cell, Notebook, Plan
from opencli_nb.cells.outputs import FLOOD_LINES, FLOOD_SECONDS
from opencli_nb.cells.progress import showing
from opencli_nb.cells.protocol import FindKernel, Ran, RestartKernel, RunCell
from opencli_nb.cells.reading import has_failed
from opencli_nb.errors import OpencliError

if TYPE_CHECKING:
    from opencli_nb.cells.executions import Attached, Execution
    from opencli_nb.cells.kernels import OwnKernel

BUSY_SECONDS = 300  # that someone else's cell may keep the kernel
_SHORTEST_PAUSE = 0.01
_LONGEST_PAUSE = 0.2
_SECONDS_TO_ANSWER = 1.0
_TRIES_TO_HEAR = 10  # before a page is asked to run a cell that we could not follow
_SECONDS_TO_REFUSE = 1.5  # by when a try has ended, if the kernel is busy
_SECONDS_BETWEEN_WRITES = 1.0  # of outputs to a file, and longer where a write is slow
_ASKS_AN_AGENT = re.compile(r"^\s*%%?claude\b", re.MULTILINE)
_NEW_KERNEL = "The notebook had no kernel, so one was started. It began with no variables."
_OTHER_KERNEL = "The notebook now has a kernel in Jupyter, without the variables of your last run."
_NEVER_FREE = f"The user's cells kept the kernel busy for {BUSY_SECONDS} s, or it did not start."
_FLOOD = (
    f"A cell was interrupted, as it printed over {FLOOD_LINES:,} lines a second for "
    f"{FLOOD_SECONDS} seconds."
)


class Surroundings(Protocol):
    """What running needs to know of the chat."""

    def environment(self) -> Environment: ...

    def lives_in(self, notebook: Path) -> bool:
        """Whether the chat runs in that notebook's kernel."""

    def is_awaited_in(self, notebook: Path) -> bool:
        """Whether a cell of that notebook waits for this turn, so that no other can run."""

    @property
    def show_activity(self) -> Callable[[str], None]:
        """Puts words into the chat's status line."""

    async def run_in_place(self, cell: Cell) -> None:
        """Run it inside the cell that waits, and fill in its outputs as they come.

        It is marked as running from its beginning, also if it is then stopped.
        """


class Kernels:
    """The kernels that one chat has started, for notebooks that had none."""

    def __init__(self) -> None:
        self._own: dict[Path, OwnKernel] = {}

    def __bool__(self) -> bool:
        return bool(self._own)

    async def attach_to_jupyters(self, path: Path, notes: list[str]) -> Attached | None:
        found = await labs.ask_each(FindKernel(str(path)))
        if not found:
            return None
        await asyncio.to_thread(import_module, "opencli_nb.cells.kernels")
        from opencli_nb.cells.kernels import JupytersKernel

        if path in self._own:
            await self._own.pop(path).end()
            notes.append(_OTHER_KERNEL)
        return JupytersKernel(*found).attach()

    async def attach_to_own(
        self, path: Path, kernel: str, environment: Environment, notes: list[str]
    ) -> Attached:
        await asyncio.to_thread(import_module, "opencli_nb.cells.kernels")
        from opencli_nb.cells.kernels import OwnKernel

        if path in self._own and await self._own[path].process() is None:
            await self._own.pop(path).end()
        if path not in self._own:
            own = OwnKernel(kernel, path.parent, environment)
            try:
                await own.start()
            except BaseException:
                await own.end()
                raise
            self._own[path] = own
            notes.append(_NEW_KERNEL)
        return self._own[path].attach()

    async def end(self) -> None:
        while self._own:
            await self._own.popitem()[1].end()


def calls_an_agent(cell: Cell) -> bool:
    return bool(_ASKS_AN_AGENT.search(cell.source))


class Run:
    """One call of a tool. Close it afterwards."""

    def __init__(self, path: Path, kernel: str, kernels: Kernels, chat: Surroundings) -> None:
        self.notes: list[str] = []  # for the agent
        self._named = path
        self._began = time.time()
        self._kernel_name = kernel
        self._kernels = kernels
        self._chat = chat
        self._jupyters: Attached | None = None
        self._own: Attached | None = None  # kept to the end, even if a page opens the notebook
        self._hears_jupyters = False
        self._tries_to_hear = itertools.count(1)
        self._unwritten: list[Cell] = []  # those that ran outside a page
        self._write_at = time.monotonic() + _SECONDS_BETWEEN_WRITES

    @property
    def _path(self) -> Path:
        return labs.after_renames(self._named, since=self._began)

    async def restart(self) -> None:
        if self._chat.lives_in(self._named) or self._chat.is_awaited_in(self._named):
            raise OpencliError(
                "Nothing was run: this chat depends on that kernel, so it cannot restart it. Run "
                "without `restart`, or ask the user to choose Restart and Run All."
            )
        await self._once_free(self._restart, "Restarting the kernel…")

    async def cell(self, cell: Cell, activity: str) -> tuple[Cell, bool]:
        """The cell with its outputs, and whether it ran to its end."""
        blank = replace(cell, outputs=[], running=False)
        ran = await self._once_free(partial(self._run, blank), activity)
        is_due = time.monotonic() > self._write_at
        if self._unwritten and (is_due or self._path in labs.open_notebooks()):
            await self._write()
        assert ran.cell
        return ran.cell, ran.outcome == "ok"

    async def close(self) -> None:
        self._chat.show_activity("")
        for attached in filter(None, [self._jupyters, self._own]):
            attached.close()
        await self._write()

    async def _once_free(self, attempt: Callable[[], Awaitable[Ran]], activity: str) -> Ran:
        """We never queue behind the user's cell, so that a stop cannot interrupt theirs."""
        show = self._chat.show_activity
        show(activity)
        began = time.monotonic()
        pause = _SHORTEST_PAUSE
        while True:
            # A try that lasts is no longer a wait.
            timer = asyncio.get_running_loop().call_later(_SECONDS_TO_REFUSE, show, activity)
            try:
                ran = await attempt()
            finally:
                timer.cancel()
            if ran.outcome == "started":
                self._note_new_kernel()
            elif ran.outcome != "busy":
                return ran
            waited = time.monotonic() - began
            if waited > BUSY_SECONDS:
                raise OpencliError(_NEVER_FREE)
            if waited > _SECONDS_TO_ANSWER:
                show("Waiting for the kernel…")
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _note_new_kernel(self) -> None:
        self.notes.append(_NEW_KERNEL)
        if self._jupyters:
            self._jupyters.close()
        self._jupyters = None
        self._hears_jupyters = False

    async def _run(self, cell: Cell) -> Ran:
        if self._chat.is_awaited_in(self._named):
            return await self._run_in_place(cell)
        if ran := await self._run_in_page(cell):
            return ran
        if self._chat.lives_in(self._named):
            return await self._run_in_place(cell)
        kernel = await self._kernel()
        if not await kernel.is_free(_SECONDS_TO_ANSWER):
            return Ran("busy")
        return await self._see_out(cell, kernel.run(cell.source))

    async def _run_in_page(self, cell: Cell) -> Ran | None:
        """We listen to the kernel too, to go on if the page is closed or reloaded meanwhile."""
        if self._own or self._path not in labs.open_notebooks():
            return None
        execution = await self._follow(cell)
        if self._jupyters and not execution and next(self._tries_to_hear) % _TRIES_TO_HEAR:
            return Ran("busy")  # or only slow; a run that we do not hear would end with its page
        try:
            path = self._path
            ran = await labs.ask_page(path, RunCell(str(path), cell.id, cell.source))
            if ran and ran.outcome == "left":
                if not (execution and await execution.has_begun(_SECONDS_TO_ANSWER)):
                    raise OpencliError(
                        f"The notebook's page was closed or reloaded. Cell {cell.id} may have run."
                    )
                return await self._see_out(cell, execution)
            if execution and execution.was_flood:
                self.notes.append(_FLOOD)
            return ran
        finally:
            if execution:
                execution.close()

    async def _follow(self, cell: Cell) -> Execution | None:
        kernel = await self._jupyters_kernel()
        if not kernel:
            return None
        # Only once, as the page takes the kernel for busy while it answers.
        self._hears_jupyters = self._hears_jupyters or await kernel.is_free(_SECONDS_TO_ANSWER)
        return await kernel.follow(cell.source) if self._hears_jupyters else None

    async def _see_out(self, cell: Cell, execution: Execution) -> Ran:
        """What it has shown is kept, also if it is stopped or its kernel dies."""
        try:
            with showing(self._named, cell, execution.outputs_so_far):
                await execution.ended()
        finally:
            execution.close()
            if await execution.has_begun(0):
                cell.outputs = execution.outputs.stored()
                cell.count = execution.outputs.count
                self._unwritten.append(cell)
        if execution.was_flood:
            self.notes.append(_FLOOD)
        return Ran("error" if has_failed(cell) or execution.was_flood else "ok", cell)

    async def _run_in_place(self, cell: Cell) -> Ran:
        try:
            with showing(self._named, cell, lambda: cell.outputs if cell.running else None):
                await self._chat.run_in_place(cell)
        finally:
            if cell.running:
                self._unwritten.append(cell)
            cell.running = False
        return Ran("error" if has_failed(cell) else "ok", cell)

    async def _restart(self) -> Ran:
        if _NEW_KERNEL in self.notes:
            return Ran("ok")
        ran = await labs.ask_page(self._path, RestartKernel(str(self._path)))
        if ran and ran.outcome != "left":
            return ran
        kernel = await self._kernel()
        if _NEW_KERNEL in self.notes:
            return Ran("ok")
        if not await kernel.is_free(_SECONDS_TO_ANSWER):
            return Ran("busy")
        await kernel.restart()
        return Ran("ok")

    async def _jupyters_kernel(self) -> Attached | None:
        if not self._jupyters:
            self._jupyters = await self._kernels.attach_to_jupyters(self._path, self.notes)
        return self._jupyters

    async def _kernel(self) -> Attached:
        if kernel := self._own or await self._jupyters_kernel():
            return kernel
        self._own = await self._kernels.attach_to_own(
            self._path, self._kernel_name, self._chat.environment(), self.notes
        )
        return self._own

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
                    "metadata": {"trusted": True},  # for a page, as if it had run the cell
                }
                for cell in same
            }
            return Plan(expected={cell.id: cell.source for cell in same}, rewritten=rewritten)

        if ran and documents.exists(self._path):
            started = time.monotonic()
            await documents.change(self._path, plan_for)
            spent = time.monotonic() - started
            self._write_at = time.monotonic() + max(_SECONDS_BETWEEN_WRITES, 10 * spent)
