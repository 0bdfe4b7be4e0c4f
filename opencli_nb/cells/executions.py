"""A connection to a kernel, to run a cell there or to follow one that a page runs.

Jupyter's client libraries are slow to import, so this is imported on first use.
"""

import asyncio
from contextlib import suppress
from queue import Empty
from typing import Any, Protocol

from jupyter_client.asynchronous.client import AsyncKernelClient

from opencli_nb.cells.outputs import Outputs
from opencli_nb.cells.protocol import RUNNING_CLIENT
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError

SECONDS_TO_START = 60
_SECONDS_TO_STOP = 5
_SECONDS_TO_HEAR = 0.2
_SECONDS_BETWEEN_CHECKS = 1


class Control(Protocol):
    """Whoever has started the kernel."""

    async def interrupt(self) -> None: ...

    async def restart(self) -> None: ...

    async def process(self) -> int | None:
        """Its id, while it lives. A heartbeat would not do: R's kernel has none while it works."""


class Attached:
    """It lives on the runner."""

    def __init__(self, connection: Json, control: Control) -> None:
        client: Any = AsyncKernelClient()
        client.load_connection_info(connection)
        client.session.username = RUNNING_CLIENT
        client.start_channels(stdin=False, hb=False, control=False)
        self._client = client
        self._control = control
        self._turn: asyncio.Task[None] | None = None
        self._process: int | None = None

    async def is_free(self, seconds: float) -> bool:
        """A kernel answers in order, so it is once it has answered all that came before us."""
        process = await self._control.process()
        if self._turn and process != self._process:  # a restart has dropped our question
            self._turn.cancel()
            self._turn = None
        self._process = process
        self._turn = self._turn or asyncio.create_task(self._wait_in_line())
        await asyncio.wait([self._turn], timeout=seconds)
        if not self._turn.done():
            return False
        turn = self._turn
        self._turn = None
        turn.result()
        return True

    def run(self, source: str) -> "Execution":
        # Nobody is there to answer `input()`, and an error must not drop the user's next cells.
        request = self._client.execute(source, allow_stdin=False, stop_on_error=False)
        return Execution(self._client, self._control, source, request)

    async def follow(self, source: str) -> "Execution":
        """The next time that anyone runs this code."""
        while await self._client.iopub_channel.msg_ready():
            await self._client.get_iopub_msg()
        return Execution(self._client, self._control, source)

    async def restart(self) -> None:
        await self._control.restart()
        if not await self.is_free(SECONDS_TO_START):
            raise OpencliError("The kernel did not come back after its restart.")

    def close(self) -> None:
        if self._turn:
            self._turn.cancel()
        self._client.stop_channels()

    async def _wait_in_line(self) -> None:
        """Also until we hear the kernel, as outputs are lost before our subscription reaches it."""
        while True:
            reply = await self._client.kernel_info(reply=True)
            with suppress(Empty):
                while True:
                    heard = await self._client.get_iopub_msg(timeout=_SECONDS_TO_HEAR)
                    if _request_of(heard) == _request_of(reply):
                        return


class Execution:
    """One run of one cell. Close it afterwards."""

    def __init__(self, client: Any, control: Control, source: str, request: str = "") -> None:
        self.outputs = Outputs()
        self.was_flood = False  # for which it was interrupted
        self._client = client
        self._control = control
        self._source = source
        self._request = request
        self._begun = asyncio.Event()
        self._listening = asyncio.create_task(self._listen())

    def outputs_so_far(self) -> list[Json] | None:
        """Copies, as a display may yet be updated."""
        return [*map(dict, self.outputs.stored())] if self._begun.is_set() else None

    async def has_begun(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._begun.wait(), seconds)
        return self._begun.is_set()

    async def ended(self) -> None:
        """Cancelling this interrupts the cell, but not one of the user's that got in ahead."""
        try:
            await asyncio.shield(self._listening)
        except asyncio.CancelledError:
            if await self.has_begun(_SECONDS_TO_STOP) and not self._listening.done():
                await self._control.interrupt()
                await asyncio.wait([self._listening], timeout=_SECONDS_TO_STOP)
            raise
        if not self._begun.is_set():
            raise OpencliError(
                "The kernel dropped the cell, as one of the user's failed before it."
            )

    def close(self) -> None:
        if not self._listening.cancel() and not self._listening.cancelled():
            self._listening.exception()  # else asyncio reports it

    async def _listen(self) -> None:
        process = await self._control.process()
        while True:
            try:
                message = await self._client.get_iopub_msg(timeout=_SECONDS_BETWEEN_CHECKS)
            except Empty:
                if process is None or await self._control.process() != process:
                    raise OpencliError(
                        "The kernel died or was restarted, and its variables are lost. It may "
                        "have run out of memory."
                    ) from None
                continue
            if self._is_ours(message):
                if message["content"].get("execution_state") == "idle":
                    return
                await self._take(message)
            await asyncio.sleep(0)  # a flood would keep the runner from every other chat

    def _is_ours(self, message: Json) -> bool:
        is_start = message["msg_type"] == "execute_input"
        if is_start and not self._request and message["content"]["code"] == self._source:
            self._request = _request_of(message)
        return bool(self._request) and _request_of(message) == self._request

    async def _take(self, message: Json) -> None:
        if message["msg_type"] != "status":
            self._begun.set()
        self.outputs.take(message["msg_type"], message["content"])
        if self.outputs.is_flood and not self.was_flood:
            self.was_flood = True
            await self._control.interrupt()


def _request_of(message: Json) -> str:
    return str(message["parent_header"].get("msg_id", ""))
