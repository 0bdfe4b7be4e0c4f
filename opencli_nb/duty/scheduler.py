"""Starts the duties that are due. Any number of schedulers can be at work at once."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager

from opencli_nb.duty.claims import is_due, try_claim
from opencli_nb.duty.run import ActiveRun, DutyRun
from opencli_nb.errors import OpencliError
from opencli_nb.saved.duties import read_state, stored_names

AT_ONCE = 4
LOOK_EVERY = 5.0
_SHUT_DOWN = "Its scheduler was shut down before the run ended."
log = logging.getLogger(__name__)


class Scheduler:
    """Runs duties on a thread of its own for as long as the `with` block lasts."""

    def __init__(self) -> None:
        self._runs = _Runs()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="opencli-nb scheduler", daemon=True)

    def __enter__(self) -> Scheduler:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._thread.join()
        self._runs.stop()

    def _work(self) -> None:
        while not self._closing.is_set():
            self._runs.collect()
            self._runs.start(stored_names())
            self._closing.wait(LOOK_EVERY)


def run_due() -> Iterator[DutyRun]:
    """Run what is due now, each duty once, and yield the runs as they end."""
    runs = _Runs()
    try:
        queued = runs.start(stored_names())
        while runs.active:
            wait([run.future for run in runs.active], timeout=1, return_when=FIRST_COMPLETED)
            yield from runs.collect()
            queued = runs.start(queued)
    finally:
        runs.stop()


class _Runs:
    """One scheduler's runs: a few at once, and one for each department, as they share a folder."""

    def __init__(self) -> None:
        self.active: list[ActiveRun] = []
        self._reported: set[str] = set()

    def start(self, names: Iterable[str]) -> list[str]:
        """Start those that are due, longest overdue first. Returns those that must queue."""
        now = time.time()
        due = []
        for name in names:
            with self._reporting(name):
                state = read_state(name)
                if state and is_due(state, now):
                    due.append((state.served_until, name, state.plan.department))
        queued = []
        for _, name, department in sorted(due):
            busy = [run.plan.department for run in self.active]
            if len(busy) >= AT_ONCE or department in busy:
                queued.append(name)
                continue
            with self._reporting(name):
                if run := try_claim(name, only_if_due=True):
                    self.active.append(run)
        return queued

    def collect(self) -> list[DutyRun]:
        """Take out the runs that have ended."""
        ended = []
        for run in [run for run in self.active if run.future.done()]:
            self.active.remove(run)
            with self._reporting(run.plan.name):
                ended.append(run.future.result())
        return ended

    def stop(self) -> None:
        for run in self.active:
            run.stop(_SHUT_DOWN)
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
