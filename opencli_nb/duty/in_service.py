"""Having the service run a duty now, so that the run outlives whoever asked for it."""

import asyncio
from concurrent.futures import Future

from msgspec import Struct

from opencli_nb.agent import runner
from opencli_nb.chat.program import this_program
from opencli_nb.chat.remote.protocol import Inheritance
from opencli_nb.chat.remote.service import inheritance_of, reach_service
from opencli_nb.duty.run import LOOK_EVERY, DutyRun
from opencli_nb.errors import OpencliError
from opencli_nb.saved import duties as store
from opencli_nb.saved.duties import RunRecord
from opencli_nb.wire.messages import Command
from opencli_nb.wire.peer import Disconnected, Peer


class StartRun(Command[RunRecord]):
    """Answered once the run has begun."""

    duty: str
    inheritance: Inheritance


class EndedRun(Struct):
    record: RunRecord
    warnings: list[str]


class WaitForRun(Command[EndedRun]):
    """For the run that this connection has started."""


def start_in_service(name: str, warnings: list[str]) -> Future[DutyRun]:
    """Returns once the run has begun. What it has to say goes into `warnings` as it ends."""
    store.load_state(name)  # a mistyped name starts no service
    command = StartRun(name, inheritance_of(this_program().kernel))
    ended: Future[DutyRun] = Future()
    ended.set_running_or_notify_cancel()

    async def start() -> None:
        service = await reach_service()
        try:
            run = await service.call(command)
        except BaseException:
            service.close()
            raise
        runner.spawn(follow(service, run))

    async def follow(service: Peer, run: RunRecord) -> None:
        try:
            ending = await _ending(service, run)
            warnings.extend(ending.warnings)
            ended.set_result(DutyRun.of(ending.record))
        except Exception as error:
            ended.set_exception(error)
        finally:
            service.close()

    if runner.on_runner():
        raise OpencliError("Starting a duty here would block every chat. Use a plain function.")
    runner.submit(start()).result()
    return ended


async def _ending(service: Peer, run: RunRecord) -> EndedRun:
    try:
        return await service.call(WaitForRun())
    except Disconnected:  # the store then has it as stopped, or as crashed
        while (stored := await asyncio.to_thread(_as_stored, run)).status == "running":
            await asyncio.sleep(LOOK_EVERY)
        return EndedRun(stored, [])


def _as_stored(run: RunRecord) -> RunRecord:
    for stored in store.read_runs(run.duty, run.started):
        if stored.id == run.id:
            return stored
    raise OpencliError(f"The service ended during the run, and {run.duty} has been removed.")
