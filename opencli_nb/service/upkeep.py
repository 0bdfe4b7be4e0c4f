"""Keeping the tables' cache, and the archive, up to date while nobody waits for them."""

import asyncio
import sys
import time

from opencli_nb import places
from opencli_nb.agent import runner
from opencli_nb.logs import log
from opencli_nb.transcripts.locate import transcripts_in

SECONDS_BETWEEN_LOOKS = 30
_FIRST_PAUSE = 3  # seconds, in which JupyterLab finishes starting
_SECONDS_BETWEEN_ARCHIVES = 3600  # which has its own waiting time for a transcript that grows
_SHARE_OF_THE_TIME = 0.05  # that it takes at most, where one refresh is slow
# A process of its own takes no time from the chats, and gives its memory back.
_REFRESH = "import os; os.nice(19); import opencli_nb as oc; oc.Catalog(quiet=True).sessions()"


class Upkeep:
    """It lives on the runner."""

    def __init__(self) -> None:
        self._task: asyncio.Task[None] | None = None

    def set_wanted(self, is_wanted: bool) -> None:
        if is_wanted and not self._task:
            self._task = runner.spawn(_keep_current())
        elif self._task and not is_wanted:
            self._task.cancel()
            self._task = None

    async def end(self) -> None:
        task = self._task
        self.set_wanted(False)
        if task:
            await asyncio.wait([task])


async def _keep_current() -> None:
    await asyncio.sleep(_FIRST_PAUSE)
    known = None
    while True:
        started = time.monotonic()
        basis = await asyncio.to_thread(_basis)
        if basis != known:
            await _refresh()
        known = basis
        spent = time.monotonic() - started
        await asyncio.sleep(max(SECONDS_BETWEEN_LOOKS, spent / _SHARE_OF_THE_TIME))


def _basis() -> int | None:
    """Differs from an earlier one if there may be something to do. None with no transcripts."""
    files = transcripts_in(places.claude_home()).files
    hour = time.time() // _SECONDS_BETWEEN_ARCHIVES
    return hash((hour, frozenset(files.items()))) if files else None


async def _refresh() -> None:
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-c", _REFRESH, stderr=asyncio.subprocess.PIPE
    )
    try:
        _, errors = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
        log.warning("The tables' cache or the archive was not brought up to date: %s", cause)
