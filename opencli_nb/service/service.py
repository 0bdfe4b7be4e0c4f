"""What the service does, and when it has nothing more to do."""

import asyncio
import os
import time
from collections.abc import Callable
from functools import partial

from opencli_nb import places
from opencli_nb.agent import runner
from opencli_nb.agent.connection import load_sdk
from opencli_nb.chat.remote.protocol import Adopt
from opencli_nb.chat.remote.service import socket_path
from opencli_nb.duty.in_service import EndedRun, StartRun, WaitForRun
from opencli_nb.duty.run import ActiveRun
from opencli_nb.errors import OpencliError
from opencli_nb.logs import log
from opencli_nb.service.chats import ServiceChats
from opencli_nb.service.duties import ServiceDuties
from opencli_nb.service.protocol import GetStatus, Keep, ServiceCommand, ServiceStatus
from opencli_nb.service.upkeep import Upkeep
from opencli_nb.wire import sockets
from opencli_nb.wire.peer import Peer

IDLE_SECONDS = 10  # so that a restart of JupyterLab, or a script's next line, finds it still there
_SECONDS_BETWEEN_LOOKS = 1


class Service:
    """It lives on the runner, and listens from the start."""

    def __init__(self, when_idle: Callable[[], None]) -> None:
        self._when_idle = when_idle
        self._started = time.time()
        self._peers: dict[Peer, ActiveRun | None] = {}  # each with the run that it has started
        self._keepers: list[Keep] = []
        self._chats = ServiceChats()
        self._duties = ServiceDuties()
        self._upkeep = Upkeep()
        self._stopping = asyncio.Event()
        self._listener = sockets.Listener(socket_path(), self._welcome)
        self._watching = runner.spawn(self._watch())

    async def end(self) -> None:
        self._watching.cancel()
        self._listener.close()
        self._stopping.set()
        await asyncio.gather(self._duties.end(), self._chats.cut_off(), self._upkeep.end())

    def _welcome(self, peer: Peer) -> None:
        self._peers[peer] = None
        peer.closed.add_done_callback(lambda _: self._peers.pop(peer))
        peer.serve(ServiceCommand, partial(self._handle, peer))

    async def _handle(self, peer: Peer, command: ServiceCommand) -> object:
        match command:
            case Adopt():
                await self._chats.adopt(command, until=peer.closed)
            case StartRun(duty, inheritance):
                # Shielded, or a caller that goes now would leave a run that nobody looks after.
                started = await asyncio.shield(self._duties.start(duty, inheritance))
                self._peers[peer] = started
                return started.record
            case WaitForRun():
                if not (run := self._peers[peer]):
                    raise OpencliError("This connection has started no run.")
                return EndedRun(await asyncio.wrap_future(run.future), run.warnings)
            case Keep():
                await self._keep(command)
            case GetStatus():
                runs = self._duties.running
                return ServiceStatus(
                    pid=os.getpid(),
                    started=self._started,
                    chats=self._chats.lines(apart_from={run.record.chat_id for run in runs}),
                    running_duties=[run.plan.name for run in runs],
                    keepers=[keeper.name for keeper in self._keepers],
                )
        return None

    async def _keep(self, keeper: Keep) -> None:
        log.info("%s keeps the service running", keeper.name)
        self._keepers.append(keeper)
        self._follow_keepers()
        try:
            if keeper.is_jupyter:
                await load_sdk()  # so that the panel's first message need not wait for it
            await self._stopping.wait()
        finally:
            log.info("%s no longer does", keeper.name)
            self._keepers.remove(keeper)
            self._follow_keepers()

    def _follow_keepers(self) -> None:
        """Duties get the environment of the keeper that has been there longest."""
        self._duties.run_on_time(self._keepers[0].inheritance if self._keepers else None)
        self._upkeep.set_wanted(any(keeper.is_jupyter for keeper in self._keepers))

    async def _watch(self) -> None:
        last_used = time.monotonic()
        while time.monotonic() - last_used < IDLE_SECONDS and places.state_home().is_dir():
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            if self._peers or self._chats.owned or self._duties.running:
                last_used = time.monotonic()
        self._listener.close()  # at once, so that nobody brings work now
        self._when_idle()
