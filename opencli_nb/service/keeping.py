"""For a program that wants the service there all the time, as JupyterLab does."""

import asyncio

from opencli_nb.chat.remote.service import inheritance_of, reach_service, running_service
from opencli_nb.chat.setup import Kernel
from opencli_nb.errors import OpencliError
from opencli_nb.logs import log
from opencli_nb.service.protocol import Keep
from opencli_nb.wire.peer import Disconnected

_SECONDS_BETWEEN_TRIES = 2
_SECONDS_AFTER_A_FAILURE = 30


async def keep_until_stopped(name: str, *, is_jupyter: bool, may_start: bool = True) -> None:
    """Returns when the service is stopped on purpose. One that is killed is started again."""
    keep = Keep(name, inheritance_of(Kernel()), is_jupyter)
    reported = ""
    while True:
        try:
            service = await (reach_service() if may_start else running_service())
            may_start = True
            await service.call(keep)
        except Disconnected:
            await asyncio.sleep(_SECONDS_BETWEEN_TRIES)
        except OpencliError as error:
            if str(error) != reported:
                log.warning("Duties will not run. %s", error)
            reported = str(error)
            await asyncio.sleep(_SECONDS_AFTER_A_FAILURE)
        else:
            service.close()
            return


async def keep_for_jupyter(name: str) -> None:
    """After a stop it is for whatever next needs the service to start it."""
    await keep_until_stopped(name, is_jupyter=True)
    while True:
        await keep_until_stopped(name, is_jupyter=True, may_start=False)
