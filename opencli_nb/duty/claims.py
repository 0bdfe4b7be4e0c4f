"""When a duty is due, and starting its run so that no two processes both do."""

from __future__ import annotations

import secrets
import time
from importlib import import_module

from opencli_nb.duty.run import ActiveRun
from opencli_nb.duty.schedule import parse_schedule
from opencli_nb.errors import OpencliError
from opencli_nb.saved import duties as store
from opencli_nb.saved.duties import DutyState, RunRecord

# Each has `perform(run)`, which returns the run's result. They are slow to import.
_PERFORMERS = {"prompt": "duty.prompt", "notebook": "duty.notebook", "brief": "briefing.summary"}


def next_due(state: DutyState) -> float | None:
    if state.paused or state.open_question:
        return None
    return parse_schedule(state.plan.schedule).next_after(state.served_until, state.start)


def is_due(state: DutyState, now: float) -> bool:
    due = None if state.running else next_due(state)
    return due is not None and due <= now


def claim(name: str) -> ActiveRun:
    """Start a run that someone asked for."""
    if run := try_claim(name, only_if_due=False):
        return run
    raise OpencliError(f"{name} is running already. Wait for it, or stop it.")


def try_claim(name: str, *, only_if_due: bool) -> ActiveRun | None:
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
                status="running",
                started=now,
                due=next_due(state) if only_if_due else None,
            )
            if state.last_run:
                store.log_run(state.last_run)
            state.last_run = record
            state.served_until = now  # every run that was missed until now is made up by this one
            state.stop_requested = False
    except BaseException:
        if lock:
            lock.release()
        raise
    run = ActiveRun(state, record, lock)
    run.start(_perform)
    return run


def _perform(run: ActiveRun) -> str:
    return str(import_module(f"opencli_nb.{_PERFORMERS[run.plan.kind]}").perform(run))
