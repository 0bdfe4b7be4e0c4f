"""Looking at the service and ending it, from another process."""

import socket
from contextlib import suppress

import psutil

from opencli_nb.agent import runner
from opencli_nb.agent.scratch import make_sockets_home
from opencli_nb.chat.remote.service import running_service, socket_path
from opencli_nb.errors import OpencliError
from opencli_nb.service.protocol import GetStatus, ServiceStatus
from opencli_nb.transcripts.status import wait_until_ended
from opencli_nb.wire import sockets
from opencli_nb.wire.peer import Disconnected

_SECONDS_TO_ANSWER = 10
_SECONDS_TO_END = 10
_SECONDS_FOR_GUARDS = 5


def service_status() -> ServiceStatus | None:
    """None if it is not running."""

    async def ask() -> ServiceStatus:
        service = await running_service()
        try:
            return await service.call(GetStatus())
        finally:
            service.close()

    try:
        return runner.submit(ask()).result(_SECONDS_TO_ANSWER)
    except Disconnected:
        return None
    except TimeoutError:
        raise OpencliError(
            "The background service does not answer. `opencli-nb service stop` ends it."
        ) from None


def service_process() -> psutil.Process | None:
    """Found without a word to it, so also if it hangs or is of another version."""
    make_sockets_home()
    with suppress(OSError, psutil.NoSuchProcess), socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(socket_path()))
        return psutil.Process(sockets.process_behind(connection))
    return None


def stop_service() -> bool:
    """End it and its agents, and wait for that. False if it was not running."""
    process = service_process()
    if process is None:
        return False
    family = []
    with suppress(psutil.NoSuchProcess):  # it had nothing more to do
        family = process.children(recursive=True)
        process.terminate()
        if not wait_until_ended([process], _SECONDS_TO_END):
            process.kill()
    wait_until_ended([process, *family], _SECONDS_FOR_GUARDS)
    return True
