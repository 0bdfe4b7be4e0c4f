"""The server's kernels, for chats that run a notebook's cells. It lives on the server's loop."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jupyter_core.utils import ensure_async
from jupyter_server.serverapp import ServerApp

from opencli_nb.cells.protocol import FindKernel, FindProcess, ForKernels, RunningKernel
from opencli_nb.errors import OpencliError


@dataclass
class ServerKernels:
    app: ServerApp
    file: Callable[[str], Path]  # from a path as Jupyter names it

    async def handle(self, command: ForKernels) -> object:
        if isinstance(command, FindKernel):
            return await self._of(Path(command.path))
        if isinstance(command, FindProcess):
            return self._process(command.kernel_id)
        kernels: Any = self.app.kernel_manager
        if command.kernel_id not in kernels:
            raise OpencliError("The notebook's kernel has been shut down.")
        if command.action == "interrupt":
            await ensure_async(kernels.interrupt_kernel(command.kernel_id))
        else:
            await ensure_async(kernels.restart_kernel(command.kernel_id))
        return None

    async def _of(self, path: Path) -> RunningKernel | None:
        for session in await self.app.session_manager.list_sessions():
            kernel_id = (session["kernel"] or {}).get("id", "")
            if self.file(session["path"] or "") == path and self._process(kernel_id):
                facts = self.app.kernel_manager.get_kernel(kernel_id).get_connection_info()
                connection = {
                    name: value.decode() if isinstance(value, bytes) else value
                    for name, value in facts.items()
                }
                return RunningKernel(kernel_id, connection)
        return None

    def _process(self, kernel_id: str) -> int | None:
        """None also for a kernel on another machine, which only a page can reach."""
        kernels = self.app.kernel_manager
        if kernel_id not in kernels:
            return None
        return getattr(kernels.get_kernel(kernel_id).provisioner, "pid", None)
