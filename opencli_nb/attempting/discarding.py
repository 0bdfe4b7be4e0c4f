"""Removing copies. What they changed is kept for a while, so that it can still be applied."""

import shutil
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from opencli_nb.agent import runner
from opencli_nb.attempting.applying import standing_application
from opencli_nb.attempting.chats import chats_in_copy, why_busy
from opencli_nb.attempting.copying import remove_copy
from opencli_nb.attempting.git_copies import shelved_in
from opencli_nb.attempting.records import (
    Differences,
    Record,
    editing,
    list_records,
    load_record,
    save_record,
)
from opencli_nb.attempting.undone import as_it_stands
from opencli_nb.attempting.work import too_large_to_keep, unapplied, work_of
from opencli_nb.chat.program import Program
from opencli_nb.chat.protocol import Close
from opencli_nb.errors import OpencliError
from opencli_nb.text import name_some

DAYS_KEPT = 30


class WouldLoseWork(OpencliError):
    """`doubt` says what the copies hold, in words that suit any view."""

    def __init__(self, doubt: str) -> None:
        super().__init__(
            f"Nothing was discarded. {doubt} Apply that first, or call `discard(force=True)`."
        )
        self.doubt = doubt


def discard(set_id: str, numbers: Sequence[int], program: Program, *, force: bool) -> None:
    """All of them, or none."""
    with editing(set_id) as record:
        left = [number for number in numbers if not record.attempts[number].discarded_at]
        for number in left:
            if busy := why_busy(record, number, program):
                raise OpencliError(f"Nothing was discarded. {busy}")
        work = {number: _last_work(record, number, force=force) for number in left}
        standing = as_it_stands(record, range(len(record.attempts)))
        doubts = [_doubt(standing, number, work[number]) for number in left]
        if any(doubts) and not force:
            raise WouldLoseWork(" ".join(filter(None, doubts)))
        chats = [chat for number in left for chat in chats_in_copy(record, number, program)]
        for chat in chats:
            chat.submit(Close()).result()
        for number in left:
            attempt = record.attempts[number]
            attempt.last_work = work[number]
            attempt.discarded_at = time.time()
        save_record(record)
        with ThreadPoolExecutor() as pool:  # also what an earlier call could not remove
            list(pool.map(partial(remove_copy, record), numbers))
        for chat in chats:
            runner.soon(chat.refresh_state)  # its views then say that the copy has gone
        if all(attempt.discarded_at for attempt in record.attempts):
            shutil.rmtree(record.pack.path, ignore_errors=True)


def abandon(set_id: str) -> None:
    """For a set in which no agent has worked."""
    record = load_record(set_id)
    for attempt in record.attempts:
        remove_copy(record, attempt.number)
    shutil.rmtree(record.home, ignore_errors=True)


def forget_expired() -> None:
    """A set with a copy never expires."""
    limit = time.time() - DAYS_KEPT * 24 * 3600
    for record in list_records():
        if all(each.discarded_at and each.discarded_at < limit for each in record.attempts):
            shutil.rmtree(record.home, ignore_errors=True)


def _last_work(record: Record, number: int, *, force: bool) -> Differences:
    try:
        return work_of(record, number)
    except OpencliError as error:
        if force or not record.copy(number).exists():
            return {}
        raise WouldLoseWork(f"What attempt {number} changed is not known: {error}.") from None


def _doubt(record: Record, number: int, work: Differences) -> str:
    """To apply one attempt is to choose it, so the others can go without a word."""
    waiting = unapplied(record, number, work)
    if large := too_large_to_keep(waiting):
        return f"Attempt {number} holds the only copy of {name_some(large)}, too large to keep."
    if shelved := shelved_in(record.copy(number)):
        where = name_some(shelved)
        return f"Attempt {number} has work in {where}. Only what is checked out is applied or kept."
    chosen = [each.number for each in record.attempts if standing_application(record, each.number)]
    if not waiting or (chosen and number not in chosen):
        return ""
    files = [path for path in waiting if not path.endswith("/")] or list(waiting)
    return f"Attempt {number} has work that is not applied: {name_some(files)}."
