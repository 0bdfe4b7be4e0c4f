"""Showing a cell's run in a page that did not start it, as after a reload."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from opencli_nb.agent import runner
from opencli_nb.cells import labs
from opencli_nb.cells.model import Cell
from opencli_nb.cells.protocol import ShowRun
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing

SECONDS_BETWEEN_SHOWS = 0.3

OutputsSoFar = Callable[[], list[Json] | None]  # None until it has begun


@contextmanager
def showing(path: Path, cell: Cell, so_far: OutputsSoFar) -> Iterator[None]:
    """In whichever page has the notebook open, now or later."""
    task = runner.spawn(_keep_showing(path, cell, so_far))
    try:
        yield
    finally:
        task.cancel()


async def _keep_showing(named: Path, cell: Cell, so_far: OutputsSoFar) -> None:
    began = time.time()
    in_page = None
    while True:
        await asyncio.sleep(SECONDS_BETWEEN_SHOWS)
        path = labs.after_renames(named, since=began)
        outputs = so_far() if path in labs.open_notebooks() else None
        if outputs is None:
            continue
        command = ShowRun(str(path), cell.id, cell.source, None if outputs == in_page else outputs)
        in_page = None
        with swallowing(OpencliError):  # the run goes on unseen
            if await labs.ask_page(path, command):
                in_page = outputs
