"""Starts the duties that are due. Any number of schedulers can be at work at once."""

import secrets
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager

from opencli_nb.chat.program import Program, this_program
from opencli_nb.duty.run import ActiveRun, DutyRun, folder_of, warn_of
from opencli_nb.duty.schedule import parse_schedule
from opencli_nb.errors import OpencliError
from opencli_nb.logs import log, swallowing
from opencli_nb.saved import duties as store
from opencli_nb.saved.duties import DutyState, Plan, RunRecord

AT_ONCE = 4


def run_due() -> Iterator[DutyRun]:
    """Run what is due now, each duty once, and yield the runs as they end."""
    runs = Runs()
    program = this_program()
    try:
        queued = runs.start(store.stored_names(), program)
        while runs.active:
            wait([run.future for run in runs.active], timeout=1, return_when=FIRST_COMPLETED)
            yield from runs.collect()
            queued = runs.start(queued, program)
    finally:
        runs.stop("Its scheduler was shut down before the run ended.")


class Runs:
    """One scheduler's runs: a few at once, and one for each folder."""

    def __init__(self) -> None:
        self.active: list[ActiveRun] = []
        self._reported: set[str] = set()

    def start(self, names: Iterable[str], program: Program) -> list[str]:
        """Start those that are due, longest overdue first. Returns those that must queue."""
        now = time.time()
        due = []
        for name in names:
            with self._reporting(name):
                state = store.read_state(name)
                if state and is_due(state, now):
                    due.append((state.served_until, name, _workplace(state.plan)))
        queued = []
        for _, name, folder in sorted(due):
            busy = [_workplace(run.plan) for run in self.active]
            if len(busy) >= AT_ONCE or folder in busy:
                queued.append(name)
                continue
            with self._reporting(name):
                if run := try_claim(name, program, only_if_due=True):
                    self.active.append(run)
        return queued

    def collect(self) -> list[DutyRun]:
        """Take out the runs that have ended."""
        ended = []
        for run in [run for run in self.active if run.future.done()]:
            self.active.remove(run)
            warn_of(run.warnings)
            with self._reporting(run.plan.name):
                ended.append(run.future.result())
        return ended

    def stop(self, why: str) -> None:
        for run in self.active:
            run.stop(why)
        wait([run.future for run in self.active])

    @contextmanager
    def _reporting(self, name: str) -> Iterator[None]:
        """One damaged duty, or a full disk, must not end the scheduler or fill its log."""
        try:
            yield
        except (OpencliError, OSError) as error:
            message = f"The duty {name!r} cannot run: {error}"
            if message not in self._reported:
                self._reported.add(message)
                log.warning(message)


def _workplace(plan: Plan) -> str:
    with swallowing(OpencliError):  # the brief has none, and any other run reports it
        return str(folder_of(plan))
    return ""


def next_due(state: DutyState) -> float | None:
    if state.paused or state.open_question:
        return None
    if state.held_until:
        return state.held_until
    return parse_schedule(state.plan.schedule).next_after(state.served_until, state.start)


def is_due(state: DutyState, now: float) -> bool:
    due = None if state.running else next_due(state)
    return due is not None and due <= now


def claim(name: str, program: Program) -> ActiveRun:
    """Start a run that someone asked for."""
    if run := try_claim(name, program, only_if_due=False):
        return run
    raise OpencliError(f"{name} is running already. Wait for it, or stop it.")


def try_claim(name: str, program: Program, *, only_if_due: bool) -> ActiveRun | None:
    now = time.time()
    lock = None
    try:
        with store.editing(name) as state:
            if only_if_due and not is_due(state, now):
                return None
            if question := state.open_question:
                raise OpencliError(f"{name} is waiting for an answer. It asked: {question}")
            lock = store.try_run_lock(name)
            if not lock:
                return None
            record = RunRecord(
                store.VERSION,
                id=f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{secrets.token_hex(3)}",
                duty=state.plan.name,
                department=state.plan.department,
                folder=state.plan.folder,
                status="running",
                started=now,
                due=next_due(state) if only_if_due else None,
            )
            if state.last_run:
                store.log_run(state.last_run)
            state.last_run = record
            state.served_until = now  # every run that was missed until now is made up by this one
            state.stop_requested = False
            state.held_until = None if only_if_due else state.held_until
    except BaseException:
        if lock:
            lock.release()
        raise
    return ActiveRun(state, record, lock, program)
