"""Duties: tasks that are done in a folder on a schedule, with nobody watching."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Sequence
from concurrent.futures import Future
from datetime import datetime, timedelta
from typing import Any

from msgspec import structs

from opencli_nb.agent.connectors import named_connectors
from opencli_nb.agent.hosts import check_host
from opencli_nb.config.folders import absolute
from opencli_nb.config.trust import is_trusted
from opencli_nb.durations import DAY, parse_duration
from opencli_nb.duty.in_service import start_in_service
from opencli_nb.duty.run import DutyRun, ceiling_of, see_out, warn_of, working_folder
from opencli_nb.duty.schedule import local_time, parse_schedule
from opencli_nb.duty.scheduler import next_due
from opencli_nb.errors import OpencliError
from opencli_nb.files import home_expanded, write_atomically
from opencli_nb.masking.shown_text import shown_text
from opencli_nb.saved import duties as store
from opencli_nb.saved.departments import Department, checked_name, checked_text, load_department
from opencli_nb.saved.duties import MAX_TEXT, DutyState, DutyStatus, Plan
from opencli_nb.saved.schedulers import will_start
from opencli_nb.stored import write_stored

_NEEDED = {"kind": "a task or notebook=", "schedule": "schedule="}


class Duty:
    """A prompt or a notebook that runs unattended in a folder.

    `save()` keeps the stored value of whatever is None, so `Duty(name)` alone is a handle. An empty
    `folder`, `department`, `hosts` or `connectors` clears the stored one.

    Args:
        name: Letters and digits, with spaces or `. & + - _` between them. Case does not count.
        task: The prompt of each run.
        folder: Where it works. The default is the department's folder.
        department: Whose instructions it is given. A duty needs this or a folder.
        schedule: Days and a time ("weekdays at 7:30"), an interval ("every 2 hours") or cron.
        notebook: A notebook to run in place of a task. `save()` takes a copy of it.
        escalate: When the agent should stop and ask, in words.
        time_limit: For each run, in seconds or as words. The default is 30 minutes.
        budget_usd: For each run. The default is 2.
        model: Any model name that Claude Code takes.
        hosts: Those that its commands may reach, such as "api.example.com" or "*.example.com".
        connectors: The MCP servers whose tools it may use, by name.
        ceiling: No run starts once this share of one of your plan's limits is used.
        overage: Let it run on paid extra usage when the plan is used up.
    """

    def __init__(
        self,
        name: str,
        task: str | None = None,
        *,
        folder: str | os.PathLike[str] | None = None,
        department: str | Department | None = None,
        schedule: str | timedelta | None = None,
        notebook: str | os.PathLike[str] | None = None,
        escalate: str | None = None,
        time_limit: str | float | timedelta | None = None,
        budget_usd: float | None = None,
        model: str | None = None,
        hosts: Sequence[str] | None = None,
        connectors: Sequence[str] | None = None,
        ceiling: float | None = None,
        overage: bool | None = None,
    ) -> None:
        self.name = checked_name(name, "duty")
        self.task = task
        self.folder = folder
        self.department = department.name if isinstance(department, Department) else department
        self.schedule = schedule
        self.notebook = notebook
        self.escalate = escalate
        self.time_limit = time_limit
        self.budget_usd = budget_usd
        self.model = model
        self.hosts = hosts
        self.connectors = connectors
        self.ceiling = ceiling
        self.overage = overage

    def save(self, *, paused: bool | None = None) -> Duty:
        """Store or update the duty. Its notes and its place in the schedule are kept.

        Args:
            paused: True pauses it and False resumes it. None leaves that as it is.
        """
        stored = store.read_state(self.name)
        plan = self._plan(stored.plan if stored else None)
        if self.notebook is not None:
            from opencli_nb.duty.notebook import notebook_copy  # nbformat is slow to import

            copy = notebook_copy(home_expanded(self.notebook))
            write_atomically(store.notebook_path(self.name), copy)
        save_plan(plan, paused=paused)
        vars(self).update(vars(_duty_of(plan)))
        return self

    def run(self) -> DutyRun:
        """Run it now, even if paused, and return how that went. An interrupt stops the run."""
        warnings: list[str] = []
        run = see_out(start_in_service(self.name, warnings), self.stop)
        warn_of(warnings)
        return run

    def start(self) -> Future[DutyRun]:
        """Run it now, in the background service."""
        return start_in_service(self.name, [])

    def stop(self) -> None:
        """End the run in progress, whichever process has it."""
        with store.editing(self.name) as state:
            state.stop_requested = state.running

    def pause(self) -> None:
        with store.editing(self.name) as state:
            state.paused = True

    def resume(self) -> None:
        """Go back to the schedule. Runs that fell in the pause are not made up."""
        with store.editing(self.name) as state:
            _resume(state)

    def answer(self, text: str) -> Duty:
        """Answer its question, and return the duty.

        Args:
            text: The answer, which the next run is given.
        """
        if not checked_text(text, "An answer", MAX_TEXT).strip():
            raise OpencliError("The answer is empty. Say what the duty should do.")
        with store.editing(self.name) as state:
            if not (state.question and state.open_question):
                raise OpencliError(f"{state.plan.name} has no question to answer.")
            state.question.answer = text
        return self

    def remove(self) -> None:
        """Delete the duty and its notes, stopping a run in progress. Past runs stay listed."""
        store.delete_duty(self.name)

    def history(self) -> list[DutyRun]:
        """Its runs, newest first."""
        return [DutyRun.of(run) for run in store.read_runs(self.name)]

    @property
    def status(self) -> DutyStatus:
        state, problem = look_up(self.name)
        if problem:
            return "broken"
        return state.status if state else "unsaved"

    @property
    def problem(self) -> str | None:
        """Why it is broken."""
        return look_up(self.name)[1]

    @property
    def schedule_text(self) -> str:
        state, _ = look_up(self.name)
        return parse_schedule(state.plan.schedule).describe() if state else ""

    @property
    def next_run(self) -> datetime | None:
        """In the past while it is due; None while it is paused or waits for an answer."""
        state, _ = look_up(self.name)
        due = next_due(state) if state else None
        return local_time(due) if due else None

    @property
    def question(self) -> str | None:
        state, _ = look_up(self.name)
        return state.open_question if state else None

    @property
    def given_answer(self) -> str | None:
        """Your answer to its question, until a run that was given it has succeeded."""
        state, _ = look_up(self.name)
        return state.question.answer if state and state.question else None

    @property
    def last_run(self) -> DutyRun | None:
        state, _ = look_up(self.name)
        return DutyRun.of(state.last_run) if state and state.last_run else None

    @property
    def notes(self) -> str:
        """What the agent keeps from one run to the next. They can be set, too."""
        return store.load_state(self.name).notes

    @notes.setter
    def notes(self, text: str) -> None:
        with store.editing(self.name) as state:
            state.notes = checked_text(text, "Notes", MAX_TEXT)

    def _plan(self, stored: Plan | None) -> Plan:
        if stored and stored.kind == "brief":
            raise OpencliError(f"{stored.name} writes the brief. Use oc.schedule_brief().")
        if self.task is not None and self.notebook is not None:
            raise OpencliError("A duty is a task or a notebook. Give only one of them.")
        changes: dict[str, Any] = {}
        if self.task is not None:
            changes |= {"kind": "prompt", "task": checked_text(self.task, "A task", MAX_TEXT)}
        if self.notebook is not None:
            changes |= {"kind": "notebook", "task": ""}
        if self.schedule is not None:
            changes["schedule"] = str(parse_schedule(self.schedule))
        if self.escalate is not None:
            changes["escalate"] = checked_text(self.escalate, "escalate=", MAX_TEXT)
        if self.time_limit is not None:
            changes["time_limit"] = parse_duration(self.time_limit)
        if self.budget_usd is not None:
            changes["budget_usd"] = self.budget_usd
        changes |= self._plan_use()
        if self.model is not None:
            changes["model"] = checked_text(self.model, "A model's name", 1000)
        access = self._access()
        changes |= access
        if stored:
            plan = structs.replace(stored, **changes)
        elif missing := [words for field, words in _NEEDED.items() if field not in changes]:
            raise OpencliError(f"The new duty {self.name!r} needs {' and '.join(missing)}.")
        else:
            changes.setdefault("department", None)
            plan = Plan(name=self.name, **changes)
        if access or not stored:
            folder = working_folder(plan)
            named_connectors(plan.connectors, folder, trusted=is_trusted(folder))
        return checked_plan(plan)

    def _plan_use(self) -> dict[str, Any]:
        """The two exclude each other, so one that is given alone replaces the stored other."""
        changes: dict[str, Any] = {"ceiling": 1} if self.overage else {}
        if self.ceiling is not None:
            changes |= {"ceiling": self.ceiling, "overage": False}
        if self.overage is not None:
            changes["overage"] = self.overage
        return changes

    def _access(self) -> dict[str, Any]:
        """The changes to where it works and what it may reach."""
        changes: dict[str, Any] = {}
        if self.folder is not None:
            changes["folder"] = _checked_folder(self.folder)
        if self.department:
            changes["department"] = load_department(self.department).name
        elif self.department is not None:
            changes["department"] = None
        if self.hosts is not None:
            changes["hosts"] = tuple(map(check_host, _names(self.hosts, "hosts")))
        if self.connectors is not None:
            changes["connectors"] = _names(self.connectors, "connectors")
        return changes

    def __repr__(self) -> str:
        facts = [self.status, self.problem or self.question or self.schedule_text]
        if self.given_answer:
            facts.append("has your answer")
        if next_run := self.next_run:
            facts.append(f"next {next_run:%a %d %b %H:%M %Z}")
            if not will_start(next_run.timestamp()):
                facts.append("nothing is running duties on time")
        return shown_text(f"<Duty {self.name!r}: {'; '.join(filter(None, facts))}>")


def _checked_folder(folder: object) -> str | None:
    if not isinstance(folder, str | os.PathLike) or "\0" in str(folder):
        raise OpencliError(f"`folder` takes a path, not {folder!r}.")
    return str(absolute(folder)) if folder else None


def _names(given: object, argument: str) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple | set) or not all(isinstance(n, str) for n in names):
        raise OpencliError(f"`{argument}` takes a list of names, or [] for none.")
    return tuple(dict.fromkeys(filter(None, map(str.strip, names))))


def checked_plan(plan: Plan) -> Plan:
    if plan.kind == "prompt" and not plan.task.strip():
        raise OpencliError("The task is empty. Say what the duty should do.")
    if not 0 < plan.time_limit <= DAY:
        raise OpencliError("A duty's time limit must be above zero and at most 24 hours.")
    ceiling_of(plan)
    budget = plan.budget_usd
    if isinstance(budget, bool) or not isinstance(budget, int | float) or not 0 < budget < math.inf:
        raise OpencliError(f"budget_usd must be a number above zero, not {budget!r}.")
    return structs.replace(plan, time_limit=float(plan.time_limit), budget_usd=float(budget))


def save_plan(plan: Plan, *, paused: bool | None = None) -> None:
    now = float(int(time.time()))
    with store.editing_if_stored(plan.name) as state:
        if state is None:
            new = DutyState(store.VERSION, plan=plan, start=now, served_until=now)
            write_stored(store.state_path(plan.name), structs.replace(new, paused=bool(paused)))
            return
        if plan.schedule != state.plan.schedule:
            state.start = now
            state.served_until = now
        if state.held_until and ceiling_of(plan) != ceiling_of(state.plan):
            state.held_until = now  # it may be allowed now
        state.plan = plan
        if paused:
            state.paused = True
        elif paused is not None:
            _resume(state)


def load_duty(name: str) -> Duty:
    """The stored duty of that name.

    Args:
        name: As listed by `oc.duties()`.
    """
    return _duty_of(store.load_state(checked_name(name, "duty")).plan)


def list_duties() -> list[Duty]:
    """Every duty, by name. One that cannot be read is there too, as broken."""
    found = []
    for name in store.stored_names():
        state, problem = look_up(name)
        if state or problem:
            found.append(_duty_of(state.plan) if state else Duty(name))
    return found


def duty_run(run_id: str) -> DutyRun:
    """One past run.

    Args:
        run_id: Its `id` in `oc.duty_runs()`.
    """
    for run in store.read_all_runs():
        if run.id == run_id:
            return DutyRun.of(run)
    raise OpencliError(f"No run has the id {run_id!r}. They are listed by oc.duty_runs().")


def _resume(state: DutyState) -> None:
    if state.paused:
        state.paused = False
        state.served_until = time.time()
        state.held_until = None


def look_up(name: str) -> tuple[DutyState | None, str | None]:
    """The stored state, or else the problem with it. Neither, if nothing is stored."""
    try:
        if state := store.read_state(name):
            parse_schedule(state.plan.schedule)
    except OpencliError as error:
        return None, str(error)
    return state, None


def _duty_of(plan: Plan) -> Duty:
    fields = structs.asdict(plan)
    fields["task"] = plan.task or None
    notebook = store.notebook_path(plan.name) if fields.pop("kind") == "notebook" else None
    return Duty(**fields, notebook=notebook)
