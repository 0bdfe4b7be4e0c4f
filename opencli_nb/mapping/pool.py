"""Running rows side by side, on as many `claude` processes as there are workers."""

from __future__ import annotations

import concurrent.futures
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from opencli_nb.agent.failures import USAGE_LIMIT
from opencli_nb.chat.errand import Errand
from opencli_nb.chat.turn_result import TurnResult
from opencli_nb.conversation import model
from opencli_nb.errors import AgentError, ReplayError
from opencli_nb.mapping.rows import MapRow

INTERRUPTED = "Not finished: the map was interrupted."
_LOOK_SECONDS = 0.1
_HOLD_FOR_ALL_ROWS = (USAGE_LIMIT, "billing_error")  # kinds of failure


@dataclass(slots=True)
class Outcome:
    value: Any = None
    answer: str | None = None
    cost_usd: float | None = None
    duration: float | None = None
    session_id: str | None = None
    error: str | None = None
    replayed: bool = False


@dataclass(kw_only=True)
class Pool:
    rows: list[MapRow]
    outcomes: list[Outcome | None]
    open_errand: Callable[[int], Errand]
    send: Callable[[Errand, int, float | None], TurnResult]
    watch: Callable[[int, model.Turn], None]  # given each row as it goes on
    keep: Callable[[int, TurnResult], None]  # given each row that succeeds, one at a time
    reuse: bool  # one process can take row after row
    budget_usd: float | None
    timeout: float | None

    def __post_init__(self) -> None:
        self.spent = 0.0
        self.finished = self.failed = 0
        self.halted = ""  # why no new row starts
        self.unkept = ""  # why a result is missing from the recording
        self._waiting: deque[int] = deque()
        self._lock = threading.Lock()
        self._stopping = False
        self._refused = False  # the account can take no more
        self._fatal: ReplayError | None = None

    @property
    def cut_short(self) -> bool:
        """Whether some rows have not had their turn."""
        return self._refused or bool(self._waiting)

    def run(self, positions: Iterable[int], workers: int, report: Callable[[], None]) -> None:
        """Return when no more rows can run. An interrupt first stops those under way."""
        self._waiting.extend(positions)
        executor = concurrent.futures.ThreadPoolExecutor(workers, "opencli-nb map")
        running = []
        try:
            for _ in range(min(workers, len(self._waiting))):
                running.append(executor.submit(self._work))
            while concurrent.futures.wait(running, _LOOK_SECONDS).not_done:
                report()
        finally:
            self._stopping = True
            with suppress(KeyboardInterrupt):  # a second one must not lose the finished rows
                executor.shutdown()
        report()
        if self._fatal:
            raise self._fatal

    def _work(self) -> None:
        errand = None
        errand_is_for = None
        try:
            while (position := self._next()) is not None:
                row = self.rows[position]
                try:
                    if errand and not (self.reuse and errand_is_for == (row.model, row.folder)):
                        errand.close()
                        errand = None
                    errand = errand or self.open_errand(position)
                    errand_is_for = row.model, row.folder
                    self._ask(errand, position)
                except ReplayError as error:
                    self._fatal = error
                    self.halted = str(error)
                except Exception as error:  # whatever it is, the other rows go on
                    self._note(position, Outcome(error=str(error) or repr(error)), None)
        finally:
            if errand:
                errand.close()

    def _next(self) -> int | None:
        with self._lock:
            go_on = self._waiting and not self.halted and not self._stopping
            return self._waiting.popleft() if go_on else None

    def _ask(self, errand: Errand, position: int) -> None:
        errand.start_afresh()
        turn = self.send(errand, position, self.timeout)
        reason = ""  # why it was stopped
        while not concurrent.futures.wait([turn.future], _LOOK_SECONDS).done:
            self.watch(position, turn.record)
            if self._stopping:
                errand.stop()
                reason = INTERRUPTED
        if turn.future.result().timed_out:
            reason = f"The row took over {self.timeout:g} s and was stopped. Raise `timeout`."
        self.watch(position, turn.record)
        outcome = Outcome(
            cost_usd=turn.cost_usd,
            duration=turn.record.duration,
            session_id=turn.session_id,
            replayed=turn.replayed,
        )
        try:
            outcome.value = turn.check().value
        except ReplayError:
            raise
        except AgentError as failure:
            outcome.error = reason or str(failure)
        outcome.answer = turn.text
        self._note(position, outcome, turn)

    def _note(self, position: int, outcome: Outcome, turn: TurnResult | None) -> None:
        with self._lock:
            self.outcomes[position] = outcome
            self.finished += 1
            self.failed += outcome.error is not None
            if turn is None:
                return
            if turn.record.failure in _HOLD_FOR_ALL_ROWS:
                self._refused = True
                self.halted = f"Not run: {outcome.error}"
            if not turn.replayed:
                self.spent += outcome.cost_usd or 0
                self.halted = self.halted or self._over_budget(turn)
            if outcome.error is None:
                try:
                    self.keep(position, turn)
                except (OSError, ValueError) as error:
                    self.unkept = str(error)
                    self.halted = f"Not run: the recording cannot be written. {error}"

    def _over_budget(self, turn: TurnResult) -> str:
        if self.budget_usd is None:
            return ""
        if turn.record.usage.unpriced_tokens:
            return "Not run: the model has no known price, so `budget_usd` cannot be kept."
        if self.spent >= self.budget_usd:
            return f"Not run: the budget of ${self.budget_usd:g} is spent. Raise `budget_usd`."
        return ""
