"""One run of a duty: claiming it, watching its limits and recording how it ended."""

from __future__ import annotations

import secrets
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from msgspec import structs

from opencli_nb import places
from opencli_nb.durations import duration_text
from opencli_nb.duty.schedule import local_time, parse_schedule
from opencli_nb.errors import OpencliError
from opencli_nb.masking.shown_text import shown_text
from opencli_nb.saved import duties as store
from opencli_nb.saved.departments import checked_text, load_department
from opencli_nb.saved.duties import DutyState, Question, RunRecord, RunStatus
from opencli_nb.text import plain_text, shortened

if TYPE_CHECKING:
    from opencli_nb.chat.chat import Chat

LOOK_EVERY = 0.1
MAX_NOTES = 20_000
MAX_QUESTION = 4000
MAX_RESULT = 4000
# Each has `perform(run)`, which returns the run's result. They are slow to import.
_PERFORMERS = {"prompt": "duty.prompt", "notebook": "duty.notebook", "brief": "briefing.summary"}


class DutyRun(RunRecord, kw_only=True):
    """How one run went. Times are seconds since the epoch."""

    @classmethod
    def of(cls, record: RunRecord) -> DutyRun:
        return cls(**structs.asdict(record))

    @property
    def notebook(self) -> Path | None:
        """A notebook duty's notebook, with this run's outputs."""
        return path if (path := store.output_path(self)).exists() else None

    def chat(self) -> Chat:
        """The run's conversation. For a run that had none, a new chat that is told about it."""
        from opencli_nb.duty.prompt import chat_of

        return chat_of(self)

    def __repr__(self) -> str:
        said = self.error or self.question or self.result
        when = f"{local_time(self.started):%a %d %b %H:%M}"
        return f"<Run of {self.duty!r} on {when}: {self.status}. {shown_text(said, 300)}>"


class RunningDuty:
    """All that a run can do to its duty: keep notes and ask one question."""

    def __init__(self, name: str, run_id: str) -> None:
        self.name, self._run_id = name, run_id

    @property
    def notes(self) -> str:
        return store.load_state(self.name).notes

    @property
    def answer(self) -> str | None:
        """The user's answer to the last question, until a run that was given it has succeeded."""
        question = store.load_state(self.name).question
        return question.answer if question else None

    def save_notes(self, text: str) -> None:
        """Replace the notes that the next run is given."""
        with self.editing() as (state, _):
            state.notes = checked_text(text, "Notes", MAX_NOTES)

    def escalate(self, question: str) -> None:
        """File a question for the user. The run ends, and the duty pauses until it is answered."""
        if not checked_text(question, "A question", MAX_QUESTION).strip():
            raise OpencliError("The question is empty.")
        with self.editing() as (state, run):
            if state.open_question:
                raise OpencliError("This run has filed its one question already.")
            state.question, run.question = Question(text=question, run_id=run.id), question

    @contextmanager
    def editing(self) -> Iterator[tuple[DutyState, RunRecord]]:
        with store.editing(self.name) as state:
            if not (state.running and state.last_run and state.last_run.id == self._run_id):
                raise OpencliError("That run is over, so it can no longer change its duty.")
            yield state, state.last_run


class ActiveRun:
    """A claimed run, at work on a thread of its own."""

    def __init__(self, state: DutyState, record: RunRecord, lock: FileLock) -> None:
        self.plan, self.notes, self.answered = state.plan, state.notes, state.question
        self.record = record
        self.duty = RunningDuty(self.plan.name, record.id)
        self.future: Future[DutyRun] = Future()
        self.future.set_running_or_notify_cancel()
        self._lock = lock
        self._deadline = time.monotonic() + self.plan.time_limit
        self._cut_short: tuple[RunStatus, str] | None = None

    def start(self) -> None:
        threading.Thread(target=self._work, name=f"duty {self.plan.name}", daemon=True).start()

    def wait(self) -> DutyRun:
        try:
            while not self.future.done():
                wait([self.future], timeout=LOOK_EVERY)
        except KeyboardInterrupt:
            self.stop()
            wait([self.future])
            raise
        return self.future.result()

    def stop(self, error: str = "") -> None:
        self.end_as("stopped", error)

    def end_as(self, status: RunStatus, error: str) -> None:
        """Of several reasons why the run did not do its work, the first counts."""
        self._cut_short = self._cut_short or (status, error)

    def must_end(self) -> bool:
        """For performers to ask, every `LOOK_EVERY` seconds, while they work."""
        state = store.peek_state(self.plan.name)
        if stored := self._own_record(state):
            self.record = stored
        if not (state and stored) or state.stop_requested:
            self.stop()
        elif time.monotonic() > self._deadline:
            limit = duration_text(self.plan.time_limit)
            self.end_as("timed-out", f"It was stopped at its time limit of {limit}.")
        return bool(self._cut_short)

    def note(self, **facts: object) -> None:
        """Store facts about the run at once, so that they outlive a crash."""
        with store.editing_if_stored(self.plan.name) as state:
            self.record = self._own_record(state) or self.record
            for name, value in facts.items():
                setattr(self.record, name, value)

    def _own_record(self, state: DutyState | None) -> RunRecord | None:
        run = state.last_run if state else None
        return run if run and run.id == self.record.id else None

    def _work(self) -> None:
        try:
            self.future.set_result(self._finish(*self._perform()))
        except BaseException as error:
            self._lock.release()
            self.future.set_exception(error)

    def _perform(self) -> tuple[str, str]:
        try:
            performer = import_module(f"opencli_nb.{_PERFORMERS[self.plan.kind]}")
            return performer.perform(self), ""
        except OpencliError as error:
            return "", str(error)
        except Exception as error:
            return "", repr(error)

    def _finish(self, result: str, error: str) -> DutyRun:
        with store.editing_if_stored(self.plan.name) as state:
            run = self._own_record(state) or self.record
            run.status, error = self._outcome(run, error)
            run.finished, run.result, run.error = time.time(), _short(result), _short(error)
            if self.plan.kind == "notebook" and run.status != "done":
                run.count_from_chats()  # its kernel may have ended in the middle of a turn
            if not (state and state.last_run is run):  # the duty was removed meanwhile
                store.log_run(run)
            elif run.status == "done":
                state.question = None  # its answer has been acted on
            self._lock.release()
        return DutyRun.of(run)

    def _outcome(self, run: RunRecord, error: str) -> tuple[RunStatus, str]:
        if run.question:
            return "escalated", ""
        if self._cut_short:
            return self._cut_short
        if error and (run.cost_usd or 0) >= self.plan.budget_usd:
            return "over-budget", f"It was stopped at its budget of ${self.plan.budget_usd:g}."
        return "failed" if error else "done", error


def next_due(state: DutyState) -> float | None:
    if state.paused or state.open_question:
        return None
    return parse_schedule(state.plan.schedule).next_after(state.served_until, state.start)


def is_due(state: DutyState, now: float) -> bool:
    return not state.running and (due := next_due(state)) is not None and due <= now


def claim(name: str) -> ActiveRun:
    """Start a run that someone asked for."""
    if run := _claim(name, only_if_due=False):
        return run
    raise OpencliError(f"{name} is running already. Wait for it, or stop it.")


def claim_if_due(name: str) -> ActiveRun | None:
    return _claim(name, only_if_due=True)


def _claim(name: str, *, only_if_due: bool) -> ActiveRun | None:
    now, lock = time.time(), None
    try:
        with store.editing(name) as state:
            if only_if_due and not is_due(state, now):
                return None
            if question := state.open_question:
                raise OpencliError(f"{name} is waiting for an answer. It asked: {question}")
            if not (lock := store.try_run_lock(name)):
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
            # Every run that was missed until now is made up by this one.
            state.last_run, state.served_until, state.stop_requested = record, now, False
    except BaseException:
        if lock:
            lock.release()
        raise
    run = ActiveRun(state, record, lock)
    run.start()
    return run


def working_folder(department: str | None) -> Path:
    """The department's folder, if an agent working there cannot reach its own schedule."""
    folder = load_department(department or "").folder
    for guarded in (places.state_home().resolve(), places.claude_home().resolve()):
        if guarded.is_relative_to(folder) or folder.is_relative_to(guarded):
            raise OpencliError(
                f"The folder of {department} overlaps {guarded}, where an agent could change its "
                "own limits. Give the department a folder of its own."
            )
    if not folder.is_dir():
        raise OpencliError(f"The folder of {department}, {folder}, is gone. Restore or change it.")
    return folder


def schedulers_code(folder: Path) -> list[Path]:
    """It runs outside the sandbox, so no agent may change it, even in the department's folder."""
    code = Path(sys.prefix).resolve(), Path(__file__).resolve().parents[1]
    return [path for path in code if path.is_relative_to(folder)]


def _short(text: str) -> str:
    return shortened(plain_text(text), MAX_RESULT)
