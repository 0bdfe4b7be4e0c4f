"""The runs of duties in the service: those that are asked for, and those that fall due."""

import asyncio

from opencli_nb.agent import runner
from opencli_nb.chat.program import Program
from opencli_nb.chat.remote.protocol import Inheritance
from opencli_nb.chat.remote.service import ServiceKernel
from opencli_nb.duty.run import ActiveRun
from opencli_nb.duty.scheduler import Runs, claim
from opencli_nb.logs import log
from opencli_nb.saved.duties import stored_names
from opencli_nb.saved.schedulers import announce_scheduler

SECONDS_BETWEEN_LOOKS = 5.0


class ServiceDuties:
    """It lives on the runner."""

    def __init__(self) -> None:
        self._runs = Runs()
        self._one_at_a_time = asyncio.Lock()  # the runs are changed on other threads
        self._on_time: Program | None = None
        self._look_now = asyncio.Event()
        self._looking = runner.spawn(self._keep_looking())

    @property
    def running(self) -> list[ActiveRun]:
        return [run for run in self._runs.active.copy() if not run.future.done()]

    def run_on_time(self, inheritance: Inheritance | None) -> None:
        """With None, runs that are under way go on, and no others start by themselves."""
        self._on_time = Program(kernel=ServiceKernel(inheritance)) if inheritance else None
        announce_scheduler(is_there=inheritance is not None)
        self._look_now.set()

    async def start(self, name: str, inheritance: Inheritance) -> ActiveRun:
        async with self._one_at_a_time:
            run = await asyncio.to_thread(claim, name, Program(kernel=ServiceKernel(inheritance)))
            self._runs.active.append(run)
        return run

    async def end(self) -> None:
        self.run_on_time(None)
        async with self._one_at_a_time:
            self._looking.cancel()
            await asyncio.to_thread(self._runs.stop, "The background service was stopped.")

    async def _keep_looking(self) -> None:
        while True:
            self._look_now.clear()
            try:
                async with self._one_at_a_time:
                    await asyncio.to_thread(self._look, self._on_time)
            except Exception:  # the next look may go better, and nothing else would take it
                log.exception("The duties could not be looked at")
            waking = asyncio.ensure_future(self._look_now.wait())
            await asyncio.wait([waking], timeout=SECONDS_BETWEEN_LOOKS)
            waking.cancel()

    def _look(self, program: Program | None) -> None:
        for ended in self._runs.collect():
            log.info("A run of the duty %s has ended: %s", ended.duty, ended.status)
        if program:
            self._runs.start(stored_names(), program)
