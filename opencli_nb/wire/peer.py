"""One end of a connection. Either end can send commands, which are answered, and events.

A frame is four bytes of length and then JSON. All of this lives on the runner.
"""

import asyncio
import itertools
import json
from collections.abc import Awaitable, Callable
from types import UnionType
from typing import Any

import msgspec

from opencli_nb.agent import runner
from opencli_nb.errors import OpencliError, RevertError
from opencli_nb.logs import log, swallowing
from opencli_nb.wire.messages import Command, Message, ReplyT, decoded, reply_type

LARGEST_FRAME = 2**30
_HEADER = 4


class Disconnected(OpencliError):
    """The other end has gone."""


class _Call(Message):
    id: int
    command: Any


class _Cancel(Message):
    id: int


class _Reply(Message):
    id: int
    value: Any


class _Failure(Message):
    id: int
    error: str
    restorable: list[str] | None = None  # that of a `RevertError`


class _Tell(Message):
    event: Any


_Envelope = _Call | _Cancel | _Reply | _Failure | _Tell


def frame_of(value: object) -> bytes:
    # Not msgspec's JSON, which has no way to carry a name or a variable that is not UTF-8.
    body = json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()
    if len(body) > LARGEST_FRAME:
        raise OpencliError("That is over 1 GiB, too large to pass to another process.")
    return len(body).to_bytes(_HEADER) + body


async def read_frame(reader: asyncio.StreamReader) -> object:
    try:
        size = int.from_bytes(await reader.readexactly(_HEADER))
        if size > LARGEST_FRAME:
            raise ValueError("it is too large")
        return json.loads(await reader.readexactly(size))
    except (EOFError, OSError):
        raise Disconnected("The other process has ended.") from None
    except (ValueError, RecursionError) as error:
        raise Disconnected(f"The other process sent what is no message: {error}.") from None


class Peer:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._reader = reader
        self._writer = writer
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[object]] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._commands: type | UnionType = Message
        self._handle: Callable[[Any], Awaitable[object]] | None = None
        self._events: type | UnionType = Message
        self._hear: Callable[[Any], object] | None = None
        runner.spawn(self._read())

    @property
    def is_open(self) -> bool:
        return not self.closed.done()

    def serve(self, commands: type | UnionType, handle: Callable[[Any], Awaitable[object]]) -> None:
        """Have `handle` answer these. They are begun in order, and cancelled if the caller goes."""
        self._commands = commands
        self._handle = handle

    def listen(self, events: type | UnionType, hear: Callable[[Any], object]) -> None:
        self._events = events
        self._hear = hear

    def tell(self, event: Message) -> None:
        self._send(_Tell(event))

    def call(self, command: Command[ReplyT]) -> asyncio.Task[ReplyT]:
        """It is on its way by the time that this returns."""
        number = next(self._numbers)
        self._send(_Call(number, command))
        answer = self._asked[number] = asyncio.get_running_loop().create_future()
        if not self.is_open:
            self._fail_calls()

        async def reply() -> Any:
            try:
                return decoded(await answer, reply_type(type(command)))
            finally:
                if self._asked.pop(number, None):
                    self._send(_Cancel(number))

        return asyncio.create_task(reply())

    def close(self) -> None:
        """What has been sent still arrives."""
        if self.is_open:
            self.closed.set_result(None)
            self._writer.close()
            for task in self._serving.values():
                task.cancel()
            self._fail_calls()

    def _fail_calls(self) -> None:
        while self._asked:
            _, answer = self._asked.popitem()
            if not answer.done():
                answer.set_exception(Disconnected("The other process ended before it answered."))

    def _send(self, envelope: Message) -> None:
        if not self.is_open or self._writer.is_closing():
            return
        if self._writer.transport.get_write_buffer_size() > LARGEST_FRAME:
            self._writer.transport.abort()  # it has long stopped reading, and can connect again
        else:
            self._writer.write(frame_of(envelope))

    async def _read(self) -> None:
        try:
            with swallowing(OpencliError):
                while self.is_open:
                    envelope = decoded(await read_frame(self._reader), _Envelope)
                    if self.is_open:
                        self._take(envelope)
        finally:
            self.close()

    def _take(self, envelope: _Envelope) -> None:
        match envelope:
            case _Tell(event) if self._hear:
                self._hear(decoded(event, self._events))
            case _Call(number):
                self._serving[number] = runner.spawn(self._answer(envelope))
            case _Cancel(number) if number in self._serving:
                self._serving[number].cancel()
            case _Reply(number) | _Failure(number):
                answer = self._asked.pop(number, None)
                if answer is None or answer.done():
                    return
                if isinstance(envelope, _Reply):
                    answer.set_result(envelope.value)
                elif envelope.restorable is None:
                    answer.set_exception(OpencliError(envelope.error))
                else:
                    answer.set_exception(RevertError(envelope.error, envelope.restorable))

    async def _answer(self, call: _Call) -> None:
        try:
            if not self._handle:
                raise OpencliError("This end takes no commands.")
            self._send(_Reply(call.id, await self._handle(decoded(call.command, self._commands))))
        except RevertError as error:
            self._send(_Failure(call.id, str(error), error.restorable))
        except (OpencliError, OSError) as error:
            self._send(_Failure(call.id, str(error)))
        except Exception as error:
            log.error("A command from another process failed", exc_info=True)
            self._send(_Failure(call.id, f"{type(error).__name__}: {error}"))
        finally:
            self._serving.pop(call.id, None)
