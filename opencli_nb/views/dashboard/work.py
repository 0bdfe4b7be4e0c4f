"""Departments, duties, tidying and the brief, as the page asks for them. Every call blocks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opencli_nb.conversation.model import Json
from opencli_nb.duty.duties import Duty, list_duties, load_duty
from opencli_nb.errors import OpencliError
from opencli_nb.render import words
from opencli_nb.saved.departments import Department, departments
from opencli_nb.text import plain_text

if TYPE_CHECKING:
    from opencli_nb.duty.run import DutyRun

RUNS_SHOWN = 30
_DUTY_ACTIONS = {"start", "stop", "pause", "resume", "remove"}


def describe_work() -> Json:
    described = [
        {
            "name": department.name,
            "folder": str(department.folder),
            "mode": department.mode or "",
            "instructions": department.instructions or "",
        }
        for department in departments()
    ]
    folders = {department["name"]: department["folder"] for department in described}
    duties = [
        _duty(duty) | {"folder": folders.get(duty.department or "", "")} for duty in list_duties()
    ]
    return {"departments": described, "duties": duties}


def save_department(data: Json) -> None:
    department = Department(
        data["name"], data["instructions"], data["folder"].strip(), data["mode"]
    )
    taken = {known.name.casefold() for known in departments()}
    if data["new"] and department.name.casefold() in taken:
        raise OpencliError(f"There is a department called {department.name}. Choose another name.")
    department.save()


def remove_department(data: Json) -> None:
    Department(data["name"]).remove()


def save_duty(data: Json) -> None:
    if data["new"] and Duty(data["name"]).status != "unsaved":
        raise OpencliError(f"There is a duty called {data['name']}. Choose another name.")
    Duty(
        data["name"],
        data.get("task"),  # a notebook duty has none
        department=data["department"],
        schedule=data["schedule"],
        escalate=data["escalate"],
        time_limit=float(data["minutes"]) * 60,
        budget_usd=float(data["budget_usd"]),
    ).save()


def act_on_duty(data: Json) -> None:
    if data["what"] not in _DUTY_ACTIONS:
        raise OpencliError(f"A duty cannot {data['what']}.")
    getattr(Duty(data["name"]), data["what"])()


def answer_duty(data: Json) -> None:
    duty = load_duty(data["name"])
    duty.answer(data["text"])
    if data["run_now"]:
        duty.start()


def duty_history(data: Json) -> list[Json]:
    return [_run(run) for run in Duty(data["name"]).history()[:RUNS_SHOWN]]


def write_brief(_: Json) -> Json:
    from opencli_nb.briefing.brief import brief

    written = brief()
    return {"html": written.html, "path": str(written.path)}


def can_undo_tidy(_: Json) -> bool:
    from opencli_nb.briefing import tidy

    return tidy.can_undo_tidy()


def undo_tidy(_: Json) -> int:
    from opencli_nb.briefing import tidy

    return tidy.undo_tidy()


def find_run(name: str, run_id: str) -> DutyRun:
    for run in Duty(name).history():
        if run.id == run_id:
            return run
    raise OpencliError(f"That run of {name} is no longer kept.")


def _duty(duty: Duty) -> Json:
    next_run, last_run = duty.next_run, duty.last_run
    return {
        "name": duty.name,
        "department": duty.department,
        "task": duty.task,
        "schedule": str(duty.schedule or ""),
        "schedule_text": duty.schedule_text,
        "escalate": duty.escalate or "",
        "minutes": duty.time_limit / 60 if isinstance(duty.time_limit, float) else None,
        "budget_usd": duty.budget_usd,
        "status": duty.status,
        "problem": duty.problem,
        "question": duty.question and plain_text(duty.question),
        "answer": duty.given_answer and duty.given_answer[:500],
        "next_run": next_run and next_run.timestamp(),
        "last_run": last_run and _run(last_run),
    }


def _run(run: DutyRun) -> Json:
    return {
        "id": run.id,
        "status": run.status,
        "failed": run.failed,
        "started": run.started,
        "said": plain_text(run.error or run.question or run.result)[:500],
        "refused": run.refused,
        "files_changed": run.files_changed,
        "cost": "" if run.cost_usd is None else words.dollars(run.cost_usd),
    }
