"""Private Unix sockets: listening, connecting, and who is let in.

There is no token. The folder is the user's alone and hidden from the sandbox, and a process that an
agent started is turned away even where nothing hides it.
"""

import asyncio
import os
import socket
import struct
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

import opencli_nb
from opencli_nb.agent import runner
from opencli_nb.agent.guards import is_an_agents
from opencli_nb.agent.scratch import make_sockets_home
from opencli_nb.errors import OpencliError
from opencli_nb.files import PRIVATE
from opencli_nb.logs import swallowing
from opencli_nb.wire.peer import Disconnected, Peer, frame_of, read_frame

PROTOCOL = 2  # goes up with any change to the messages
_LOCAL_PEERPID = 2  # macOS's option, at level 0
_SECONDS_TO_LISTEN = 60  # a younger socket that refuses may be about to
_SECONDS_BETWEEN_LOOKS = 5
_NOT_FOR_AGENTS = (
    "A program that an agent started cannot reach your other chats, or an agent could approve its "
    "own requests. Run it yourself."
)


class Unreachable(OpencliError):
    """The other process is there, and trying again will not help."""


class _Hello(Struct):
    """The listener's first frame. Every version must be able to read it."""

    version: str
    refusal: str = ""


def version() -> str:
    return f"{opencli_nb.__version__} (protocol {PROTOCOL})"


class Listener:
    """It lives on the runner, and takes connections from the moment that it is made."""

    def __init__(self, path: Path, welcome: Callable[[Peer], object]) -> None:
        self.path = path
        self._welcome = welcome
        self._accepting = runner.spawn(self._accept(self._bind()))

    def close(self) -> None:
        if not self._accepting.cancelling():  # by a second call, the path may be a successor's
            self.path.unlink(missing_ok=True)
            self._accepting.cancel()

    def _bind(self) -> socket.socket:
        _clear_the_dead(make_sockets_home())
        self.path.unlink(missing_ok=True)
        bound = socket.socket(socket.AF_UNIX)
        bound.bind(str(self.path))
        self.path.chmod(PRIVATE)
        bound.listen()
        return bound

    async def _accept(self, bound: socket.socket) -> None:
        while True:
            with closing(await asyncio.start_unix_server(self._greet, sock=bound)):
                while self.path.exists():  # until something clears /tmp, as some systems do
                    await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            bound = self._bind()

    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        refusal = _NOT_FOR_AGENTS
        with swallowing(OSError):  # it has gone already
            if not is_an_agents(process_behind(writer.get_extra_info("socket"))):
                refusal = ""
        writer.write(frame_of(_Hello(version(), refusal)))
        if refusal:
            writer.close()
        else:
            self._welcome(Peer(reader, writer))


async def connect(path: Path, who: str, way_out: str) -> Peer:
    """Raises `Disconnected` if nobody listens. `way_out` is for a listener of another version."""
    make_sockets_home()  # which checks that nobody else can have put a socket there
    try:
        reader, writer = await asyncio.open_unix_connection(path)
    except OSError as error:
        raise Disconnected(f"{who} does not answer: {error.strerror}.") from None
    try:
        hello = msgspec.convert(await read_frame(reader), _Hello)
        if hello.refusal:
            raise Unreachable(hello.refusal)
        if hello.version != version():
            raise Unreachable(
                f"{who} runs opencli-nb {hello.version}, and this is {version()}. {way_out}"
            )
    except BaseException:
        writer.close()
        raise
    return Peer(reader, writer)


def is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except BlockingIOError:  # too busy to take it
            return True
        except OSError:
            return False
    return True


def process_behind(connection: socket.socket) -> int:
    if sys.platform == "darwin":
        return connection.getsockopt(0, _LOCAL_PEERPID)
    layout = struct.Struct("3i")
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size)
    return int(layout.unpack(credentials)[0])


def _clear_the_dead(folder: Path) -> None:
    """A killed process leaves its socket behind."""
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):  # another process has cleared it
                is_old = time.time() - entry.stat().st_mtime > _SECONDS_TO_LISTEN
                if is_old and not is_listening(Path(entry)):
                    Path(entry).unlink()
