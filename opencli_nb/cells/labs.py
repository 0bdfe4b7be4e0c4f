"""The Jupyter servers that are running with our extension, and the notebooks open in them."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from opencli_nb import places
from opencli_nb.agent.scratch import sockets_home
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes import liveness
from opencli_nb.files import write_atomically
from opencli_nb.logs import swallowing
from opencli_nb.wire import sockets
from opencli_nb.wire.messages import Command, ReplyT
from opencli_nb.wire.peer import Disconnected, Peer

_UPGRADE = "Restart the older of the two; for the service, run `opencli-nb service stop`."

_connections: dict[str, Peer] = {}  # by socket


class Rename(Struct):
    """Of a file or a folder."""

    old: str
    new: str
    time: float


class Lab(Struct, kw_only=True):
    """It counts for as long as its process lives."""

    socket: str
    notebooks: list[str] = []  # that are open in its pages
    unsaved: list[str] = []  # documents of any kind that have unsaved work there
    kernels: dict[str, str] = {}  # the ids of those notebooks' kernels
    renames: list[Rename] = []
    process: str = field(default_factory=liveness.own_name)

    def announce(self) -> None:
        write_atomically(_folder() / f"{self.process}.json", msgspec.json.encode(self))


def running_labs() -> Iterator[Lab]:
    for path in _folder().glob("*.json"):
        with swallowing(OSError, msgspec.DecodeError):  # it has just gone
            lab = msgspec.json.decode(path.read_bytes(), type=Lab)
            if liveness.is_alive(lab.process):
                yield lab
            else:
                path.unlink()


def open_notebooks() -> list[Path]:
    return [Path(notebook) for lab in running_labs() for notebook in lab.notebooks]


def unsaved_files() -> list[Path]:
    return [Path(file) for lab in running_labs() for file in lab.unsaved]


def after_renames(path: Path, since: float) -> Path:
    """Where it is now, if it has gone from there and was renamed in Jupyter since then."""
    if os.path.exists(path):  # noqa: PTH110 (never raises)
        return path
    renames = _renames_since(since)
    # Names are used again, so the latest to have left this one counts.
    starts = [place for place, rename in enumerate(renames) if path.is_relative_to(rename.old)]
    for start in reversed(starts):
        if (moved := _carried_along(path, renames[start:])).exists():
            return moved
    return path


def whereabouts(path: Path, when: float) -> Path:
    """Of what had this name at that moment, whatever has the name by now."""
    return _carried_along(path, _renames_since(when))


def _renames_since(moment: float) -> list[Rename]:
    renames = (rename for lab in running_labs() for rename in lab.renames if rename.time > moment)
    return sorted(renames, key=lambda rename: rename.time)


def _carried_along(path: Path, renames: list[Rename]) -> Path:
    for rename in renames:
        if path.is_relative_to(rename.old):
            path = rename.new / path.relative_to(rename.old)
    return path


async def ask_page(path: Path, command: Command[ReplyT | None]) -> ReplyT | None:
    """None if no page has the notebook open."""
    for lab in running_labs():
        if str(path) in lab.notebooks:
            try:
                reply = await ask(lab, command)
            except Disconnected:
                raise OpencliError(
                    f"{path.name} is open in a Jupyter server that does not answer. Read the "
                    "notebook again before you go on."
                ) from None
            if reply is not None:
                return reply
    return None


async def ask_each(command: Command[ReplyT | None]) -> tuple[Lab, ReplyT] | None:
    """The first server that has an answer."""
    for lab in running_labs():
        with suppress(Disconnected):  # it is another machine's
            if (reply := await ask(lab, command)) is not None:
                return lab, reply
    return None


async def ask(lab: Lab, command: Command[ReplyT]) -> ReplyT:
    peer = _connections.get(lab.socket)
    if not (peer and peer.is_open):
        peer = await sockets.connect(sockets_home() / lab.socket, "Jupyter's server", _UPGRADE)
        _connections[lab.socket] = peer
    call: asyncio.Task[ReplyT] = peer.call(command)
    return await call


def _folder() -> Path:
    return places.state_home() / "labs"
