"""Departments and duties, as the page shows and changes them. Every call blocks."""

from typing import cast

from msgspec import convert, structs

from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.program import Program
from opencli_nb.conversation.model import Mode
from opencli_nb.durations import MINUTE
from opencli_nb.duty.duties import Duty, list_duties, load_duty
from opencli_nb.duty.run import DutyRun
from opencli_nb.duty.run_chats import chat_of
from opencli_nb.errors import OpencliError
from opencli_nb.render.words import dollars
from opencli_nb.saved.departments import Department, departments
from opencli_nb.saved.schedulers import NO_SCHEDULER, will_start
from opencli_nb.text import plain_text
from opencli_nb.views.dashboard import protocol

RUNS_SHOWN = 30
_TEXT_SHOWN = 500  # characters
_CONTROLS = {
    "start": Duty.start,
    "stop": Duty.stop,
    "pause": Duty.pause,
    "resume": Duty.resume,
    "remove": Duty.remove,
}


def overview() -> protocol.DutiesOverview:
    cards = [
        protocol.DepartmentCard(each.name, str(each.folder), each.mode, each.instructions or "")
        for each in departments()
    ]
    return protocol.DutiesOverview(cards, [_duty_card(duty) for duty in list_duties()])


def handle(command: protocol.DutiesCommand) -> object:
    match command:
        case protocol.SaveDepartment():
            _save_department(command)
        case protocol.RemoveDepartment():
            Department(command.name).remove()
        case protocol.SaveDuty():
            _save_duty(command)
        case protocol.ControlDuty():
            _CONTROLS[command.action](Duty(command.name))
        case protocol.AnswerDuty():
            duty = load_duty(command.name).answer(command.text)
            if command.run_now:
                duty.start()
        case protocol.GetDutyHistory():
            return [_run_line(run) for run in Duty(command.name).history()[:RUNS_SHOWN]]
    return None


def chat_of_run(command: protocol.OpenRun, program: Program) -> ChatLink:
    for run in Duty(command.duty).history():
        if run.id == command.run:
            return chat_of(run, program)
    raise OpencliError(f"That run of {command.duty} is no longer kept.")


def _save_department(form: protocol.SaveDepartment) -> None:
    mode = cast(Mode, form.mode)  # saving checks it
    department = Department(form.name, form.instructions, form.folder.strip(), mode)
    taken = {known.name.casefold() for known in departments()}
    if form.new and department.name.casefold() in taken:
        raise OpencliError(f"There is a department called {department.name}. Choose another name.")
    department.save()


def _save_duty(form: protocol.SaveDuty) -> None:
    if form.new and Duty(form.name).status != "unsaved":
        raise OpencliError(f"There is a duty called {form.name}. Choose another name.")
    Duty(
        form.name,
        form.task,
        folder=form.folder.strip(),
        department=form.department,
        hosts=form.hosts,
        connectors=form.connectors,
        schedule=form.schedule,
        escalate=form.escalate,
        time_limit=form.minutes * MINUTE,
        budget_usd=form.budget_usd,
        ceiling=form.ceiling,
        overage=form.overage,
    ).save()


def _duty_card(duty: Duty) -> protocol.DutyCard:
    # Each of these reads the duty's file, which may change in between.
    next_run = duty.next_run
    last_run = duty.last_run
    return protocol.DutyCard(
        name=duty.name,
        department=duty.department,
        folder=str(duty.folder or ""),
        hosts=list(duty.hosts or ()),
        connectors=list(duty.connectors or ()),
        task=duty.task,
        schedule=str(duty.schedule or ""),
        schedule_text=duty.schedule_text,
        escalate=duty.escalate or "",
        minutes=duty.time_limit / MINUTE if isinstance(duty.time_limit, float) else None,
        budget_usd=duty.budget_usd,
        ceiling=duty.ceiling or 1,
        overage=bool(duty.overage),
        status=duty.status,
        problem=duty.problem or "",
        question=plain_text(duty.question or ""),
        answer=(duty.given_answer or "")[:_TEXT_SHOWN],
        next_run=next_run.timestamp() if next_run else None,
        stranded=NO_SCHEDULER if next_run and not will_start(next_run.timestamp()) else "",
        last_run=_run_line(last_run) if last_run else None,
    )


def _run_line(run: DutyRun) -> protocol.RunLine:
    said = plain_text(run.error or run.question or run.result)[:_TEXT_SHOWN]
    cost = "" if run.cost_usd is None else dollars(run.cost_usd)
    fields = structs.asdict(run) | {"failed": run.failed, "said": said, "cost": cost}
    return convert(fields, protocol.RunLine)
