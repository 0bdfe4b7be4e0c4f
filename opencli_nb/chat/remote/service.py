"""Reaching the background service, and starting it if need be."""

import asyncio
import hashlib
import os
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opencli_nb import places
from opencli_nb.agent.environment import Environment
from opencli_nb.agent.scratch import sockets_home
from opencli_nb.chat.contents import Contents
from opencli_nb.chat.remote.protocol import Adopt, Inheritance
from opencli_nb.chat.setup import Kernel
from opencli_nb.errors import OpencliError
from opencli_nb.files import PRIVATE, make_private_folder, writing
from opencli_nb.wire import sockets
from opencli_nb.wire.peer import Disconnected, Peer

_STARTS = 3  # one that is just leaving can take our connection with it
_UPGRADE = (
    "Run `opencli-nb service stop`, which also ends its agents, and try again. "
    "If that is the newer one, upgrade or restart this program instead."
)


@dataclass
class ServiceKernel(Kernel):
    """For work in the service, the program that asked for it."""

    kind = "service"
    inheritance: Inheritance

    def environment(self) -> Environment:
        return self.inheritance.environment

    def notebook_path(self) -> Path | None:
        return Path(self.inheritance.notebook) if self.inheritance.notebook else None

    def name(self, notebook: Path | None) -> str:
        return ""


def service_name() -> str:
    """One for each user, unless they keep several sets of chats or of Claude Code's files.

    A home folder may be shared with other machines, which have services of their own.
    """
    homes = f"{places.state_home().resolve()}\0{places.claude_home().resolve()}"
    return hashlib.sha256(os.fsencode(homes)).hexdigest()[:16]


def socket_path() -> Path:
    return sockets_home() / f"service-{service_name()}"


def log_path() -> Path:
    """Its lock lies beside it."""
    return places.state_home() / "service" / f"{socket.gethostname()}-{service_name()}.log"


def inheritance_of(kernel: Kernel) -> Inheritance:
    """It may block, to ask Jupyter's server for the notebook."""
    notebook = kernel.notebook_path()
    return Inheritance(kernel.environment(), str(notebook) if notebook else None)


async def running_service() -> Peer:
    """Raises `Disconnected` if there is none."""
    return await sockets.connect(socket_path(), "The background service", _UPGRADE)


async def reach_service() -> Peer:
    for _ in range(_STARTS):
        with suppress(Disconnected):
            return await running_service()
        await asyncio.to_thread(_start)
    try:
        return await running_service()
    except Disconnected:
        said = log_path().read_text(errors="replace").strip().rpartition("\n")[2]
        raise OpencliError(
            f"The background service did not start ({said or 'no reason given'}). "
            f"Its log is {log_path()}."
        ) from None


async def have_adopted(contents: Contents, kernel: Kernel) -> Peer:
    """The service owns the chat for at least as long as the returned connection is open."""
    inheritance = await asyncio.to_thread(inheritance_of, kernel)
    service = await reach_service()
    turns = [] if contents.saved else contents.turns
    try:
        await service.call(Adopt(contents.header, turns, inheritance, contents.saved))
    except BaseException:
        service.close()
        raise
    return service


def spelt_out_homes() -> dict[str, str]:
    """The variables may be relative, and the service stays out of folders that may be unmounted."""
    homes = {"OPENCLI_NB_HOME": places.state_home(), "CLAUDE_CONFIG_DIR": places.claude_home()}
    return {name: str(path.absolute()) for name, path in homes.items() if os.environ.get(name)}


def _start() -> None:
    """Returns once it listens, or has given up: either way it closes its output."""
    log = log_path()
    make_private_folder(places.state_home())
    make_private_folder(log.parent)
    # Through a shell that ends at once, as some editors kill all that descends from a kernel.
    command = ["/bin/sh", "-c", '"$@" &', "sh", sys.executable, "-P", "-m", "opencli_nb.service"]
    # Its scratch folders then lie where every chat's sandbox hides them.
    variables = {k: v for k, v in os.environ.items() if k not in ("TMPDIR", "TEMP", "TMP")}
    with writing(log):
        errors = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, PRIVATE)
    try:
        subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd="/",
            env=variables | spelt_out_homes(),
            start_new_session=True,
            check=False,
        )
    finally:
        os.close(errors)
