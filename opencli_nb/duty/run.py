"""One run of a duty: watching its limits and recording how it ended."""

from __future__ import annotations

import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import BaseFileLock
from msgspec import structs

from opencli_nb import places
from opencli_nb.agent.ceilings import ceiling_from
from opencli_nb.chat.program import Program, this_program
from opencli_nb.config.folders import absolute
from opencli_nb.durations import duration_text
from opencli_nb.duty.schedule import local_time
from opencli_nb.errors import ChatWarning, OpencliError, frames_to_caller
from opencli_nb.masking.shown_text import shown_text
from opencli_nb.saved import duties as store
from opencli_nb.saved.departments import checked_text, load_department
from opencli_nb.saved.duties import DutyState, Plan, Question, RunRecord, RunStatus
from opencli_nb.text import plain_text, shortened

if TYPE_CHECKING:
    from opencli_nb.agent.modes import Limits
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
        path = store.output_path(self)
        return path if path.exists() else None

    def chat(self) -> Chat:
        """The run's conversation. For a run that had none, a new chat that is told about it."""
        from opencli_nb.chat.chat import handle_on
        from opencli_nb.duty.run_chats import chat_of

        return handle_on(chat_of(self, this_program()))

    def __repr__(self) -> str:
        said = self.error or self.question or self.result
        when = f"{local_time(self.started):%a %d %b %H:%M}"
        return f"<Run of {self.duty!r} on {when}: {self.status}. {shown_text(said, 300)}>"


def see_out(run: Future[DutyRun], stop: Callable[[], None]) -> DutyRun:
    """Wait for a run. An interrupt stops it, unless that is the start of a kernel's restart."""
    this_program().kernel.keep_outputs()
    try:
        return run.result()
    except KeyboardInterrupt:
        if not this_program().person.is_leaving():
            stop()
            wait([run])
        raise


def warn_of(texts: list[str]) -> None:
    for text in texts:
        warnings.warn(text, ChatWarning, stacklevel=frames_to_caller("opencli_nb."))


@dataclass
class RunningDuty:
    """All that a run can do to its duty: keep notes and ask one question."""

    name: str
    run_id: str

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
            state.question = Question(text=question, run_id=run.id)
            run.question = question

    @contextmanager
    def editing(self) -> Iterator[tuple[DutyState, RunRecord]]:
        with store.editing(self.name) as state:
            if not (state.running and state.last_run and state.last_run.id == self.run_id):
                raise OpencliError("That run is over, so it can no longer change its duty.")
            yield state, state.last_run


class ActiveRun:
    """A claimed run, at work on a thread of its own."""

    def __init__(
        self, state: DutyState, record: RunRecord, lock: BaseFileLock, program: Program
    ) -> None:
        self.program = program  # whose environment the run gets
        self.warnings: list[str] = []  # for whoever waits for it
        self.plan = state.plan
        self.notes = state.notes
        self.answered = state.question
        self.record = record
        self.duty = RunningDuty(self.plan.name, record.id)
        self.future: Future[DutyRun] = Future()
        self.future.set_running_or_notify_cancel()
        self._lock = lock
        self._deadline = time.monotonic() + self.plan.time_limit
        self._cut_short: tuple[RunStatus, str] | None = None
        threading.Thread(target=self._work, name=f"duty {self.plan.name}", daemon=True).start()

    def stop(self, error: str = "") -> None:
        self.end_as("stopped", error)

    def end_as(self, status: RunStatus, error: str) -> None:
        """Of several reasons why the run did not do its work, the first counts."""
        self._cut_short = self._cut_short or (status, error)

    def hold(self, why: str, until: float | None) -> None:
        """It did not start. If the schedule began it, it is made up at the plan's reset."""
        self.end_as("held", f"Not started: {why}")
        if self.record.due:
            with self.duty.editing() as (state, _):
                state.held_until = until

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
            result = ""
            problem = ""
            try:
                result = import_module(f"opencli_nb.{_PERFORMERS[self.plan.kind]}").perform(self)
            except Exception as error:
                problem = str(error) if isinstance(error, OpencliError) else repr(error)
            self.future.set_result(self._finish(result, problem))
        except BaseException as error:
            self._lock.release()
            self.future.set_exception(error)

    def _finish(self, result: str, error: str) -> DutyRun:
        with store.editing_if_stored(self.plan.name) as state:
            run = self._own_record(state) or self.record
            run.status, error = self._outcome(run, error)
            run.finished = time.time()
            run.result = shortened(plain_text(result), MAX_RESULT)
            run.error = shortened(plain_text(error), MAX_RESULT)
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


def folder_of(plan: Plan) -> Path:
    if plan.folder:
        return absolute(plan.folder)
    if not plan.department:
        raise OpencliError(f"The duty {plan.name!r} needs a folder= or a department= to work in.")
    return load_department(plan.department).folder


def working_folder(plan: Plan) -> Path:
    """The duty's folder, if an agent working there cannot reach its own schedule."""
    folder = folder_of(plan)
    whose = plan.name if plan.folder else plan.department
    for guarded in (places.state_home().resolve(), places.claude_home().resolve()):
        if guarded.is_relative_to(folder) or folder.is_relative_to(guarded):
            raise OpencliError(
                f"The folder of {whose} overlaps {guarded}, where an agent could change its "
                f"own limits. Give {whose} a folder of its own."
            )
    if not os.path.isdir(folder):  # noqa: PTH112 (never raises)
        raise OpencliError(f"The folder of {whose}, {folder}, does not exist. Make or change it.")
    return folder


def ceiling_of(plan: Plan) -> float | None:
    return ceiling_from(plan.ceiling, plan.overage)


def within_duty(limits: Limits, plan: Plan, folder: Path) -> Limits:
    """The limits of an agent that works for a run. One that wants no connectors gets none."""
    # The scheduler's code runs outside the sandbox, so no agent may change it.
    code = Path(sys.prefix).resolve(), Path(__file__).resolve().parents[1]
    return replace(
        limits,
        read_only=[path for path in code if path.is_relative_to(folder)],
        in_one_turn=True,
        connectors=False,
        named_connectors=plan.connectors if limits.connectors else (),
        hosts=plan.hosts,
        ceiling=ceiling_of(plan),
    )
