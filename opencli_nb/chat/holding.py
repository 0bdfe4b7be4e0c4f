"""Holding a turn back at the plan's ceiling, for good or until the reset."""

import asyncio
import time

from opencli_nb.agent import failures
from opencli_nb.agent.ceilings import hold_on
from opencli_nb.agent.plan_readings import latest_reading
from opencli_nb.agent.stream import Stream
from opencli_nb.conversation.model import Turn
from opencli_nb.errors import OpencliError

_SECONDS_BETWEEN_LOOKS = 30  # a timer stands still while the machine sleeps


async def keep_below(ceiling: float, turn: Turn, stream: Stream, *, waits: bool) -> None:
    """Called once `claude` has started, as only that knows which account it uses."""
    plan = stream.plan
    while True:
        reading = await asyncio.to_thread(latest_reading, plan.account)
        hold = hold_on(reading, ceiling, plan.model)
        if hold is None:
            return
        if not (waits and hold.until):
            turn.failure = failures.CEILING
            turn.resets_at = hold.until
            raise OpencliError(hold.reason)
        stream.wait_for_reset(hold.until)
        try:
            await asyncio.sleep(min(hold.until - time.time(), _SECONDS_BETWEEN_LOOKS))
        finally:
            stream.show("")
