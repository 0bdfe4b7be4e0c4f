"""Blocking until attempts are over, while a person answers whichever of them asks."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from opencli_nb.agent import runner
from opencli_nb.attempting.chats import chat_at_work, chat_of, chats_in_copy
from opencli_nb.attempting.records import load_record
from opencli_nb.attempting.summary import UNDER_WAY, status_of
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.program import Program
from opencli_nb.errors import OpencliError

T = TypeVar("T")

_SECONDS_BETWEEN_LOOKS = 0.05


def wait_for(set_id: str, program: Program, timeout: float | None) -> None:
    if runner.on_runner():
        raise OpencliError("Waiting here would block every chat. Pass `wait=False`.")
    record = load_record(set_id)
    _held_open = [chats_in_copy(record, attempt.number, program) for attempt in record.attempts]
    chats = [chat_of(attempt, program) for attempt in record.attempts]
    deadline = None if timeout is None else time.monotonic() + timeout

    def who_is_next() -> ChatLink | None:
        record = load_record(set_id)
        statuses = [status_of(record, number, chat) for number, chat in enumerate(chats)]
        leading = [chat_at_work(record, number) or chat for number, chat in enumerate(chats)]
        found = [pair for pair in zip(statuses, leading, strict=True) if pair[0] in UNDER_WAY]
        found.sort(key=lambda pair: pair[0] != "approval")
        return next((chat for _, chat in found if chat), None)

    while chat := who_is_next():
        left = None if deadline is None else deadline - time.monotonic()
        try:
            _wait_with(chat, who_is_next, program, left)
        except TimeoutError:
            raise TimeoutError(f"The attempts are still running after {timeout:g} s.") from None


def undisturbed(work: Callable[[], T]) -> T:
    """An interrupt is raised only once `work` is over, so that it leaves nothing half done."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


def _wait_with(
    chat: ChatLink,
    who_is_next: Callable[[], ChatLink | None],
    program: Program,
    timeout: float | None,
) -> None:
    """A person attends to one chat at a time, until another one needs them or none does."""
    moved_on: Future[None] = Future()
    given_up = threading.Event()

    def watch() -> None:
        try:
            while who_is_next() is chat and not given_up.wait(_SECONDS_BETWEEN_LOOKS):
                pass
        finally:
            moved_on.set_result(None)

    threading.Thread(target=watch, daemon=True).start()
    try:
        program.person.wait(chat, moved_on, timeout)
    finally:
        given_up.set()
