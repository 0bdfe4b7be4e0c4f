"""A turn together with what is needed to run it."""

from __future__ import annotations

import asyncio
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from opencli_nb.conversation import model
from opencli_nb.conversation.requests import Request

if TYPE_CHECKING:
    from opencli_nb.values.schemas import Schema


def _uncancellable() -> Future[None]:
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    return future


@dataclass(eq=False)
class Job:
    record: model.Turn
    schema: Schema | None = None
    someone_can_answer: bool = False
    allowed: list[Request] = field(default_factory=list)  # what was refused earlier
    timeout: float | None = None  # kept on the runner, as the waiting thread may be running a tool
    awaited: bool = False  # someone is waiting, so the answer will be seen
    session_id: str | None = None  # once it is over
    value: Any = None
    error: Exception | None = None
    future: Future[None] = field(default_factory=_uncancellable)
    stopping: bool = False
    has_done_enough: bool = False  # so it counts as done, though it is interrupted
    preparing: asyncio.Task[bool] | None = None  # cancelled by a stop, as nothing has been sent
    result: model.Json | None = None
    over: asyncio.Event = field(default_factory=asyncio.Event)  # `claude` has no more to say
