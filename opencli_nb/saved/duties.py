"""What is stored about duties and their runs, and the locks that keep schedulers apart.

A duty's file is only changed under its edit lock. Its run lock is held for the whole of a run and
is only tried under the edit lock, so a run that is marked as running while that lock is free has
crashed. The system frees both when their process dies.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NoReturn

import msgspec
from filelock import BaseFileLock
from msgspec import Struct

from opencli_nb import places
from opencli_nb.conversation.model import Turn
from opencli_nb.errors import OpencliError, WriteError
from opencli_nb.files import append_lines
from opencli_nb.logs import swallowing
from opencli_nb.saved.chats import load_turns
from opencli_nb.saved.claims import claim_on
from opencli_nb.saved.unfinished import finish_abandoned
from opencli_nb.stored import Versioned, lock_for, read_stored, refuse_newer, try_lock, write_stored
from opencli_nb.text import is_name

VERSION = 2
MAX_TEXT = 100_000  # characters of a task, notes or an answer
RUNS_KEPT_IN_FULL = 100  # with their chat or notebook; the log keeps every run
_SECONDS_TO_FOLLOW = 3  # a notebook's kernel ends a moment after the process that ran it
RunStatus = Literal[
    "running",
    "done",
    "escalated",
    "stopped",
    "refused",
    "failed",
    "timed-out",
    "over-budget",
    "held",
    "crashed",
]
DutyStatus = Literal["scheduled", "running", "waiting", "paused", "broken", "unsaved"]


class Plan(Struct, kw_only=True):
    """What the user decided. Nothing that an agent can call changes it."""

    name: str
    kind: Literal["prompt", "notebook", "brief"]
    department: str | None
    schedule: str
    task: str = ""
    escalate: str = ""
    time_limit: float = 30 * 60
    budget_usd: float = 2
    model: str = ""
    folder: str | None = None  # in place of the department's
    hosts: tuple[str, ...] = ()
    connectors: tuple[str, ...] = ()
    ceiling: float = 1
    overage: bool = False


class Question(Struct, kw_only=True):
    text: str
    run_id: str
    answer: str | None = None
    reply: str | None = None  # the agent's, if the answer was given in the run's chat


class RunRecord(Versioned, kw_only=True, omit_defaults=True):
    id: str
    duty: str
    department: str | None
    status: RunStatus
    started: float
    folder: str | None = None  # the duty's own, if it has one
    due: float | None = None  # None when someone asked for the run
    finished: float | None = None  # a crash leaves no time
    result: str = ""
    error: str = ""
    question: str = ""
    refused: int = 0
    files_changed: int = 0
    cost_usd: float | None = None
    chat_id: str | None = None
    session_id: str | None = None
    other_chat_ids: tuple[str, ...] = ()  # a notebook's, besides its last
    last_turn_began: float | None = None  # a notebook's

    @property
    def chat_ids(self) -> list[str]:
        return [*self.other_chat_ids, *filter(None, [self.chat_id])]

    @property
    def failed(self) -> bool:
        return bool(self.error)

    def lasted_until(self, turns: Sequence[Turn]) -> float:
        """From when on the `turns` of its chat are someone else's. A crash leaves no such time."""
        if self.finished:
            return self.finished
        starts = [turn.started for turn in turns if turn.started and turn.started >= self.started]
        if self.status != "crashed" or not starts:
            return math.inf
        last_own = self.last_turn_began or starts[0]  # a prompt's run is one turn
        return min((start for start in starts if start > last_own), default=math.inf)

    def count_from_chats(self) -> None:
        """For a run whose process ended in a turn, and so never counted what that turn did."""
        deadline = time.monotonic() + _SECONDS_TO_FOLLOW
        while any(map(claim_on, self.chat_ids)) and time.monotonic() < deadline:
            time.sleep(0.05)
        finish_abandoned()
        own = []
        for chat_id in self.chat_ids:
            with swallowing(OpencliError, OSError):
                turns = load_turns(chat_id)
                end = self.lasted_until(turns)
                own += [turn for turn in turns if self.started <= (turn.started or 0) < end]
        self.files_changed = max(self.files_changed, sum(map(changed_files, own)))
        self.refused = max(self.refused, sum(map(refusals, own)))


def changed_files(turn: Turn) -> int:
    return sum(not change.path.endswith("/") for change in turn.changes)


def refusals(turn: Turn) -> int:
    return sum(step.status == "denied" for step in turn.steps)


class DutyState(Versioned, kw_only=True):
    plan: Plan
    start: float  # intervals count from here
    served_until: float  # the next run is the first one due after this
    paused: bool = False
    notes: str = ""
    question: Question | None = None
    last_run: RunRecord | None = None  # moves to the log when the next one starts
    stop_requested: bool = False
    held_until: float | None = None  # the plan's reset, at which a run that was held is made up

    @property
    def open_question(self) -> str | None:
        return self.question.text if self.question and self.question.answer is None else None

    @property
    def running(self) -> bool:
        return self.last_run is not None and self.last_run.status == "running"

    @property
    def status(self) -> DutyStatus:
        if self.running:
            return "running"
        if self.open_question:
            return "waiting"
        return "paused" if self.paused else "scheduled"


def duties_folder() -> Path:
    return places.state_home() / "duties"


def duty_folder(name: str) -> Path:
    return duties_folder() / name.casefold()


def state_path(name: str) -> Path:
    return duty_folder(name) / "duty.json"


def notebook_path(name: str) -> Path:
    """The copy that a notebook duty runs."""
    return duty_folder(name) / "notebook.ipynb"


def output_path(run: RunRecord) -> Path:
    """The notebook as that run left it."""
    return duty_folder(run.duty) / "runs" / f"{run.id}.ipynb"


def stored_names() -> list[str]:
    return sorted(filter(is_name, (p.parent.name for p in duties_folder().glob("*/duty.json"))))


def duties_of(department: str) -> list[str]:
    states = filter(None, map(read_state, stored_names()))
    return [state.plan.name for state in states if state.plan.department == department]


def peek_state(name: str) -> DutyState | None:
    """The duty's file as it is, with no lock taken."""
    state = read_stored(state_path(name), DutyState, VERSION)
    if state and state.plan.name.casefold() != name.casefold():
        raise OpencliError(f"{duty_folder(name)} is a copy of {state.plan.name}. Remove it.")
    return state


def read_state(name: str) -> DutyState | None:
    """The duty as it is now, with a crashed run marked as such."""
    state = peek_state(name)
    if state and state.running:
        with editing_if_stored(name) as state:
            pass
    return state


def load_state(name: str) -> DutyState:
    return read_state(name) or no_such_duty(name)


@contextmanager
def editing_if_stored(name: str) -> Iterator[DutyState | None]:
    """Lend out the duty under its edit lock, and store it if the block changed it."""
    path = state_path(name)
    with lock_for(path):
        state = peek_state(name)
        before = msgspec.json.encode(state)
        lock = try_run_lock(name) if state and state.running else None
        if state and state.last_run and lock:
            lock.release()
            state.last_run.status = "crashed"
            state.last_run.error = "The process that ran it ended before the run did."
            state.last_run.count_from_chats()
        yield state
        if state and msgspec.json.encode(state) != before:
            state.version = VERSION
            write_stored(path, state)


@contextmanager
def editing(name: str) -> Iterator[DutyState]:
    if not state_path(name).exists():  # before a lock makes a folder for a mistyped name
        no_such_duty(name)
    with editing_if_stored(name) as state:
        yield state or no_such_duty(name)


def try_run_lock(name: str) -> BaseFileLock | None:
    return try_lock(duty_folder(name) / "run")


def delete_duty(name: str) -> None:
    """Its past runs stay. A run in progress sees that the duty is gone, and stops."""
    if not state_path(name).exists():
        no_such_duty(name)
    try:
        state = load_state(name)
        if state.last_run and not state.running:
            log_run(state.last_run)
    except WriteError:
        raise
    except OpencliError:
        pass  # a damaged duty can be removed too
    with lock_for(state_path(name)):
        state_path(name).unlink(missing_ok=True)
        notebook_path(name).unlink(missing_ok=True)


def log_run(run: RunRecord) -> None:
    append_lines(duty_folder(run.duty) / "runs.jsonl", msgspec.json.encode(run) + b"\n")


def read_runs(name: str, since: float = 0) -> list[RunRecord]:
    """The runs that were under way at `since` or later, newest first."""
    runs: dict[str, RunRecord] = {}
    with swallowing(OpencliError):  # a damaged duty is reported as broken, and keeps its history
        state = read_state(name)
        if state and state.last_run:
            runs[state.last_run.id] = state.last_run
    for run in logged_runs(name):
        runs.setdefault(run.id, run)
        if run.started < since:
            break
    recent = (run for run in runs.values() if (run.finished or run.started) >= since)
    return sorted(recent, key=lambda run: -run.started)


def read_all_runs(since: float = 0) -> list[RunRecord]:
    """The same for every duty, removed ones included."""
    runs = (run for path in duties_folder().glob("*/") for run in read_runs(path.name, since))
    return sorted(runs, key=lambda run: -run.started)


def logged_runs(name: str) -> Iterator[RunRecord]:
    """All but the last run, newest first."""
    path = duty_folder(name) / "runs.jsonl"
    for line in reversed(path.read_bytes().splitlines() if path.exists() else []):
        try:
            run = msgspec.json.decode(line, type=RunRecord)
        except msgspec.ValidationError as error:
            raise OpencliError(
                f"{path} has a run from a newer opencli-nb, or a damaged one: {error}. "
                "Upgrade, or remove that line."
            ) from None
        except (msgspec.DecodeError, UnicodeError):
            continue  # empty, or cut short
        refuse_newer(run.version, VERSION, path)
        yield run


def no_such_duty(name: str) -> NoReturn:
    names = ", ".join(stored_names())
    others = f" There are: {names}." if names else ""
    raise OpencliError(f"No duty is called {name!r}.{others} Make one with oc.Duty(...).save().")
