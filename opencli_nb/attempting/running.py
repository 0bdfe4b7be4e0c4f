"""This process's part in attempts that are under way: each one's turn, and then its check."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any

from opencli_nb.agent import runner
from opencli_nb.attempting.chats import chats_in_copy
from opencli_nb.attempting.checking import run_check
from opencli_nb.attempting.records import Record
from opencli_nb.chat import protocol
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.program import Program
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing

_SECONDS_TO_STOP = 10


@dataclass
class _Job:
    stop: threading.Event = field(default_factory=threading.Event)
    done: Future[None] = field(default_factory=Future)


_jobs: dict[tuple[str, int], _Job] = {}


def begin(
    record: Record, number: int, chat: ChatLink, message: protocol.Send, program: Program
) -> None:
    turn, arrived = runner.call(chat.begin, message)

    def follow(stop: threading.Event) -> None:
        with swallowing(OpencliError, OSError):  # the turn says what went wrong
            arrived.result()
            chat.submit(protocol.WaitFor(turn.id, awaited=program.runs_chats)).result()
            if program.runs_chats:
                chat.submit(protocol.Rest()).result()  # most are never spoken to again
            if record.check and turn.status == "done" and not stop.is_set():
                run_check(record.id, number, program, stop)

    _in_background(record.id, number, follow)


def check_again(set_id: str, number: int, program: Program) -> Future[None]:
    if is_followed(set_id, number):
        raise OpencliError(f"Attempt {number} is still under way. Wait for it, or stop it.")
    return _in_background(set_id, number, lambda stop: run_check(set_id, number, program, stop))


def is_followed(set_id: str, number: int) -> bool:
    return (set_id, number) in _jobs


def stop(record: Record, numbers: Iterable[int], program: Program) -> None:
    """Their turns, wherever those run, and this process's checks. It blocks until they are over."""
    ending: list[Future[Any]] = []
    asked = []
    for number in numbers:
        if job := _jobs.get((record.id, number)):
            job.stop.set()
            ending.append(job.done)
        for chat in chats_in_copy(record, number, program):
            asked.append((chat, chat.submit(protocol.Stop())))
    for chat, reply in asked:
        ending += [chat.submit(protocol.WaitFor(turn_id)) for turn_id in reply.result()]
    wait(ending, _SECONDS_TO_STOP)


def _in_background(
    set_id: str, number: int, work: Callable[[threading.Event], object]
) -> Future[None]:
    job = _jobs[set_id, number] = _Job()
    job.done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            try:
                work(job.stop)
            finally:
                del _jobs[set_id, number]
        except Exception as error:
            job.done.set_exception(error)
        else:
            job.done.set_result(None)

    # Python must not wait for a check as it exits. The sandbox ends with it.
    threading.Thread(target=run, name="opencli-nb attempt", daemon=True).start()
    return job.done
