"""Running a cell with no page: in the kernel that Jupyter has for the notebook, or in our own.

Jupyter's client libraries are slow to import, so this is imported on first use.
"""

import asyncio
import atexit
import os
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.kernelspec import NoSuchKernel
from jupyter_client.manager import AsyncKernelManager, KernelManager
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError
from nbformat import v4

from opencli_nb.agent.environment import Environment
from opencli_nb.agent.scratch import make_scratch
from opencli_nb.cells.model import Cell
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError

Control = Callable[[Literal["interrupt", "restart"]], Awaitable[object]]

_SECONDS_TO_START = 60
_SECONDS_TO_STOP = 5
# Jupyter takes these for the Python that starts the kernel, which should not be the service's.
_WHICHEVER_PYTHON = ("python", "python3", sys.executable)


class Attached:
    """A connection to a kernel. It lives on the runner."""

    def __init__(self, client: AsyncKernelClient, control: Control) -> None:
        self._client = client
        self._control = control
        self._turn: asyncio.Task[None] | None = None
        client.start_channels(stdin=False)

    @classmethod
    def to(cls, connection: Json, control: Control) -> "Attached":
        client = AsyncKernelClient()
        client.load_connection_info(connection)  # type: ignore[arg-type]
        return cls(client, control)

    async def is_free(self, seconds: float) -> bool:
        """A kernel answers in order, so it is once it has answered all that came before us."""
        self._turn = self._turn or asyncio.create_task(self._wait_in_line())
        await asyncio.wait([self._turn], timeout=seconds)
        if not self._turn.done():
            return False
        turn = self._turn
        self._turn = None
        turn.result()
        return True

    async def run(self, cell: Cell) -> None:
        """Fills in its outputs and count, also if this is cancelled, which interrupts it."""
        stored = v4.new_code_cell(cell.source)
        notebook = NotebookClient(v4.new_notebook(cells=[stored]), allow_errors=True)
        notebook.coalesce_streams = True
        notebook.kc = self._client
        running = asyncio.ensure_future(notebook.async_execute_cell(stored, 0))
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            await self._control("interrupt")
            await asyncio.wait([running], timeout=_SECONDS_TO_STOP)
            running.cancel()
            raise
        except DeadKernelError:
            raise OpencliError("The kernel died, perhaps for lack of memory. Restart it.") from None
        finally:
            cell.outputs = stored.outputs
            cell.count = stored.execution_count

    async def restart(self) -> None:
        await self._control("restart")
        await self._client.wait_for_ready(_SECONDS_TO_START)

    def close(self) -> None:
        if self._turn:
            self._turn.cancel()
        self._client.stop_channels()

    async def _wait_in_line(self) -> None:
        client: Any = self._client
        await client.kernel_info(reply=True)
        # Outputs are lost until this side's subscription has reached the kernel.
        while not await client.iopub_channel.msg_ready():
            await client.kernel_info(reply=True)


class OwnKernel:
    """One that a chat has started for a notebook, as Jupyter would have."""

    def __init__(self, name: str, folder: Path, environment: Environment) -> None:
        self._scratch = make_scratch()  # which keeps its key from sandboxed commands
        connection_file = str(Path(self._scratch.name, "kernel.json"))
        self._manager = AsyncKernelManager(kernel_name=name or "python3")
        self._manager.connection_file = connection_file
        self._folder = folder
        self._environment = environment

    async def start(self) -> None:
        manager = self._manager
        try:
            use_creators_python(manager, self._environment)
            await manager.start_kernel(
                cwd=str(self._folder),
                env=self._environment.variables,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            atexit.register(self._kill)
            client = manager.client()
            client.start_channels()
            try:
                await client.wait_for_ready(_SECONDS_TO_START)
            finally:
                client.stop_channels()
        except NoSuchKernel:
            raise OpencliError(
                f"The notebook's kernel, {manager.kernel_name}, is not installed."
            ) from None
        except (OSError, RuntimeError) as error:
            raise OpencliError(f"The kernel {manager.kernel_name} did not start: {error}") from None

    async def is_alive(self) -> bool:
        return bool(await self._manager.is_alive())

    def attach(self) -> Attached:
        return Attached(self._manager.client(), self._control)

    async def end(self) -> None:
        atexit.unregister(self._kill)
        if self._manager.has_kernel:
            await self._manager.shutdown_kernel(now=True)
        self._scratch.cleanup()

    async def _control(self, action: Literal["interrupt", "restart"]) -> None:
        if action == "interrupt":
            await self._manager.interrupt_kernel()
        else:
            await self._manager.restart_kernel(now=True)

    def _kill(self) -> None:
        """Only IPython's kernel notices by itself that its parent has gone."""
        if group := getattr(self._manager.provisioner, "pgid", None):
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)


def use_creators_python(manager: KernelManager, environment: Environment) -> None:
    """Find the kernel as the program that asked for it would, wherever this runs."""
    places = environment.variables.get("JUPYTER_PATH", "").split(os.pathsep)
    places.append(f"{environment.prefix}/share/jupyter")
    manager.kernel_spec_manager.kernel_dirs[:0] = [f"{place}/kernels" for place in places if place]
    spec = manager.kernel_spec
    if spec and spec.argv[0] in _WHICHEVER_PYTHON:
        spec.argv[0] = environment.python
