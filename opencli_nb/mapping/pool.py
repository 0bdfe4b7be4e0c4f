"""Running rows side by side, on as many `claude` processes as there are workers."""

from __future__ import annotations

import concurrent.futures
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from opencli_nb.agent.failures import USAGE_LIMIT
from opencli_nb.chat.chat import Chat
from opencli_nb.chat.turn import Turn
from opencli_nb.conversation import model
from opencli_nb.errors import AgentError, ReplayError
from opencli_nb.mapping.rows import Row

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
    rows: list[Row]
    outcomes: list[Outcome | None]
    open_chat: Callable[[int], Chat]
    send: Callable[[Chat, int], Turn]
    watch: Callable[[int, model.Turn], None]  # given each row as it goes on
    keep: Callable[[int, Turn], None]  # given each row that succeeds, one at a time
    reuse: bool  # a chat forgets each turn, so it can take the next row too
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
        chat, place = None, None
        try:
            while (position := self._next()) is not None:
                row = self.rows[position]
                try:
                    if chat and not (self.reuse and place == (row.model, row.folder)):
                        chat.close()
                        chat = None
                    chat, place = chat or self.open_chat(position), (row.model, row.folder)
                    self._ask(chat, position)
                except ReplayError as error:
                    self._fatal, self.halted = error, str(error)
                except Exception as error:  # whatever it is, the other rows go on
                    self._note(position, Outcome(error=str(error) or repr(error)), None)
        finally:
            if chat:
                chat.close()

    def _next(self) -> int | None:
        with self._lock:
            go_on = self._waiting and not self.halted and not self._stopping
            return self._waiting.popleft() if go_on else None

    def _ask(self, chat: Chat, position: int) -> None:
        turn = self.send(chat, position)
        reason = self._wait(turn, position)
        self.watch(position, turn.record)
        value = error = None
        try:
            value = turn.check().value
        except ReplayError:
            raise
        except AgentError as failure:
            error = reason or str(failure)
        duration, session_id = turn.record.duration, turn.session_id
        outcome = Outcome(
            value, turn.text, turn.cost_usd, duration, session_id, error, turn.replayed
        )
        self._note(position, outcome, turn)

    def _wait(self, turn: Turn, position: int) -> str:
        """Why the turn had to be stopped, if it had."""
        deadline = time.monotonic() + (self.timeout or math.inf)
        while not concurrent.futures.wait([turn.future], _LOOK_SECONDS).done:
            self.watch(position, turn.record)
            if self._stopping or time.monotonic() > deadline:
                turn.stop()
                turn.future.result()
                if self._stopping:
                    return INTERRUPTED
                return f"The row took over {self.timeout:g} s and was stopped. Raise `timeout`."
        return ""

    def _note(self, position: int, outcome: Outcome, turn: Turn | None) -> None:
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

    def _over_budget(self, turn: Turn) -> str:
        if self.budget_usd is None:
            return ""
        if turn.record.usage.unpriced_tokens:
            return "Not run: the model has no known price, so `budget_usd` cannot be kept."
        if self.spent >= self.budget_usd:
            return f"Not run: the budget of ${self.budget_usd:g} is spent. Raise `budget_usd`."
        return ""
