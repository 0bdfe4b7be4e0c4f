"""The kernel that Jupyter has for a notebook, and the one that a chat starts where it has none.

Jupyter's client libraries are slow to import, so this is imported on first use.
"""

import atexit
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jupyter_client.kernelspec import NoSuchKernel
from jupyter_client.manager import AsyncKernelManager, KernelManager

from opencli_nb.agent.environment import Environment
from opencli_nb.agent.scratch import make_scratch
from opencli_nb.cells import labs
from opencli_nb.cells.executions import SECONDS_TO_START, Attached
from opencli_nb.cells.protocol import ControlKernel, FindProcess, RunningKernel
from opencli_nb.errors import OpencliError

# Jupyter takes these for the Python that starts the kernel, which should not be the service's.
_WHICHEVER_PYTHON = ("python", "python3", sys.executable)


@dataclass
class JupytersKernel:
    lab: labs.Lab
    kernel: RunningKernel

    def attach(self) -> Attached:
        return Attached(self.kernel.connection, self)

    async def interrupt(self) -> None:
        await labs.ask(self.lab, ControlKernel(self.kernel.id, "interrupt"))

    async def restart(self) -> None:
        await labs.ask(self.lab, ControlKernel(self.kernel.id, "restart"))

    async def process(self) -> int | None:
        return await labs.ask(self.lab, FindProcess(self.kernel.id))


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
                await client.wait_for_ready(SECONDS_TO_START)
            finally:
                client.stop_channels()
        except NoSuchKernel:
            raise OpencliError(
                f"The notebook's kernel, {manager.kernel_name}, is not installed."
            ) from None
        except (OSError, RuntimeError) as error:
            raise OpencliError(f"The kernel {manager.kernel_name} did not start: {error}") from None

    def attach(self) -> Attached:
        return Attached(dict(self._manager.get_connection_info()), self)

    async def interrupt(self) -> None:
        await self._manager.interrupt_kernel()

    async def restart(self) -> None:
        await self._manager.restart_kernel(now=True)

    async def process(self) -> int | None:
        is_alive = await self._manager.is_alive()
        return getattr(self._manager.provisioner, "pid", 0) if is_alive else None

    async def end(self) -> None:
        atexit.unregister(self._kill)
        if self._manager.has_kernel:
            await self._manager.shutdown_kernel(now=True)
        self._scratch.cleanup()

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
