"""Running rows side by side, on as many `claude` processes as there are workers."""

import concurrent.futures
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

from opencli_nb.agent.failures import CEILING, USAGE_LIMIT, waiting_words
from opencli_nb.chat.errand import Errand
from opencli_nb.chat.turn_result import TurnResult
from opencli_nb.errors import AgentError, ReplayError
from opencli_nb.mapping.task import MapTask, Outcome

INTERRUPTED = "Not finished: the map was interrupted."
_LOOK_SECONDS = 0.1
_HOLD_FOR_ALL_ROWS = (USAGE_LIMIT, CEILING, "billing_error")  # kinds of failure


class Pool:
    def __init__(self, task: MapTask, budget_usd: float | None, timeout: float | None) -> None:
        self._task = task
        self._budget_usd = budget_usd
        self._timeout = timeout
        self.outcomes = task.known_outcomes()
        self._spent = 0.0
        self._finished = sum(outcome is not None for outcome in self.outcomes)
        self._failed = 0
        self.halted = ""  # why no new row starts
        self.unkept = ""  # why a result is missing from the recording
        self._waiting: deque[int] = deque()
        self._lock = threading.Lock()
        self._stopping = False
        self._refused = False  # the account can take no more
        self._waits_until = 0.0  # for the plan's reset
        self._fatal: ReplayError | None = None

    @property
    def cut_short(self) -> bool:
        """Whether some rows have not had their turn."""
        return self._refused or bool(self._waiting)

    def run(self, workers: int, *, progress: bool) -> None:
        """Return when no more rows can run. An interrupt first stops those under way."""
        todo = [position for position, outcome in enumerate(self.outcomes) if outcome is None]
        if not todo:
            return
        from opencli_nb.progress_bars import progress_bar  # slow to import, and a replay has none

        # Within a stretch, rows of one model go together, so that workers keep their processes.
        stretch = 16 * workers
        rows = self._task.rows
        self._waiting += sorted(todo, key=lambda each: (each // stretch, rows[each].model or ""))
        executor = concurrent.futures.ThreadPoolExecutor(workers, "opencli-nb map")
        bar = progress_bar(total=len(rows), initial=self._finished, unit="row", hidden=not progress)
        with bar:
            try:
                running = [executor.submit(self._work) for _ in range(min(workers, len(todo)))]
                while concurrent.futures.wait(running, _LOOK_SECONDS).not_done:
                    self._report(bar)
            finally:
                with suppress(KeyboardInterrupt):
                    self._report(bar)  # first, or the rows that are stopped would count as done
                self._stopping = True
                with suppress(KeyboardInterrupt):  # a second one must not lose the finished rows
                    executor.shutdown()
        if self._fatal:
            raise self._fatal

    def _report(self, bar: Any) -> None:
        facts = f"${self._spent:.4f} so far"
        if self._failed:
            facts += f", {self._failed:,} failed"
        if self._waits_until > time.time():
            facts += f". {waiting_words(self._waits_until)}"
        if self._finished > bar.n:
            bar.set_postfix_str(facts, refresh=False)
            bar.update(self._finished - bar.n)
        elif self._waits_until and facts != getattr(bar, "postfix", facts):
            bar.set_postfix_str(facts)

    def _work(self) -> None:
        errand = None
        errand_is_for = None
        try:
            while (position := self._next()) is not None:
                row = self._task.rows[position]
                can_reuse = self._task.mode is None and errand_is_for == (row.model, row.folder)
                try:
                    if errand and not can_reuse:
                        errand.close()
                        errand = None
                    errand = errand or self._task.open_errand(position)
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
        turn = self._task.send(errand, position, self._timeout)
        reason = ""  # why it was stopped
        while not concurrent.futures.wait([turn.future], _LOOK_SECONDS).done:
            self._task.resumption.watch(position, turn.record)
            self._waits_until = max(self._waits_until, errand.connection.stream.plan.waits_until)
            if self._stopping:
                errand.stop()
                reason = INTERRUPTED
        if turn.future.result().timed_out:
            reason = f"The row took over {self._timeout:g} s and was stopped. Raise `timeout`."
        self._task.resumption.watch(position, turn.record)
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
        if turn.record.failure == CEILING:
            outcome = Outcome(error=f"Not run: {outcome.error}")
        self._note(position, outcome, turn)

    def _note(self, position: int, outcome: Outcome, turn: TurnResult | None) -> None:
        with self._lock:
            self.outcomes[position] = outcome
            self._finished += 1
            self._failed += outcome.error is not None
            if turn is None:
                return
            if turn.record.failure in _HOLD_FOR_ALL_ROWS:
                self._refused = True
                self.halted = f"Not run: {turn.error}"
            if not turn.replayed:
                self._spent += outcome.cost_usd or 0
                self.halted = self.halted or self._over_budget(turn)
            if outcome.error is None:
                try:
                    self._task.keep(position, turn)
                except (OSError, ValueError) as error:
                    self.unkept = str(error)
                    self.halted = f"Not run: the recording cannot be written. {error}"

    def _over_budget(self, turn: TurnResult) -> str:
        if self._budget_usd is None:
            return ""
        if turn.record.usage.unpriced_tokens:
            return "Not run: the model has no known price, so `budget_usd` cannot be kept."
        if self._spent >= self._budget_usd:
            return f"Not run: the budget of ${self._budget_usd:g} is spent. Raise `budget_usd`."
        return ""
