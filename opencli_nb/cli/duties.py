"""`opencli-nb duties` and `opencli-nb brief`."""

import signal
import sys
from pathlib import Path
from typing import Any

import click

import opencli_nb as oc
from opencli_nb.cli.printing import first_rows, format_option, limit_option, show
from opencli_nb.duty.duties import Duty, list_duties, load_duty
from opencli_nb.duty.run import DutyRun
from opencli_nb.duty.schedule import local_time
from opencli_nb.duty.scheduler import run_due
from opencli_nb.saved.schedulers import NO_SCHEDULER, note_call, will_start
from opencli_nb.text import without_controls


@click.group(invoke_without_command=True)
@click.pass_context
def duties(context: click.Context) -> None:
    """List, run and manage recurring duties."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


@duties.command("list")
@format_option
def list_(form: str) -> None:
    """List the duties. This is the default."""
    table = oc.duties()
    if form == "table":
        table = table.assign(place=table["folder"].fillna(table["department"]))
        shown = ["name", "place", "schedule", "status", "next_run", "last_status"]
        table = table[shown].assign(needs=table["problem"].fillna(table["question"]))
    show(table, form)
    if not all(will_start(due.timestamp()) for due in table["next_run"].dropna()):
        click.echo(NO_SCHEDULER, err=True)


@duties.command()
@click.argument("name", required=False)
@format_option
@limit_option
def runs(name: str | None, form: str, limit: int | None) -> None:
    """List past runs, or those of the duty NAME, the latest first."""
    table = first_rows(oc.duty_runs(name), form, limit)
    if form == "table":
        said = table["error"].fillna(table["question"]).fillna(table["result"])
        table = table[["duty", "started", "status", "cost_usd", "session_id"]].assign(said=said)
    show(table, form)


@duties.command()
@click.argument("name", required=False)
def run(name: str | None) -> None:
    """Run what is due and exit, or run the duty NAME now.

    Prints nothing when nothing is due. Exits with 1 if a run failed or a duty is broken.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the run is recorded
    failed = False
    if not name:
        note_call()
    ending = [Duty(name).run()] if name else run_due()
    for ended in ending:
        click.echo(_report(ended))
        failed |= ended.failed
    if failed or (not name and any(duty.problem for duty in list_duties())):
        sys.exit(1)


@duties.command()
@click.argument("name")
@click.argument("task", required=False)
@click.option("--folder", help="Where it works.  [default: the department's folder]")
@click.option("--department", help="Whose instructions it is given.")
@click.option("--schedule", help='Such as "weekdays at 7:30", "every 2 hours" or a cron line.')
@click.option("--notebook", type=click.Path(path_type=Path), help="Run a copy of this instead.")
@click.option("--escalate", help="When it should stop and ask.")
@click.option("--time-limit", help='For each run.  [default: "30 minutes"]')
@click.option("--budget-usd", type=float, help="For each run.  [default: 2]")
@click.option("--model")
@click.option("--host", "hosts", multiple=True, help="One that its commands may reach.")
@click.option("--connector", "connectors", multiple=True, help="An MCP server that it may use.")
def save(name: str, task: str | None, **options: Any) -> None:
    """Add the duty NAME, or change the given parts of it.

    --host and --connector may be repeated, and replace the stored list. An empty value clears
    that, or the folder or department.
    """
    for listed in ("hosts", "connectors"):
        options[listed] = options[listed] or None  # left out, so the stored list stays
    _say(Duty(name, task, **options).save())


@duties.command()
@click.argument("name")
def pause(name: str) -> None:
    """Take NAME off its schedule."""
    Duty(name).pause()
    _say(load_duty(name))


@duties.command()
@click.argument("name")
def resume(name: str) -> None:
    """Put NAME back on its schedule."""
    Duty(name).resume()
    _say(load_duty(name))


@duties.command()
@click.argument("name")
def stop(name: str) -> None:
    """End the run of NAME that is in progress."""
    Duty(name).stop()


@duties.command()
@click.argument("name")
@click.argument("text")
def answer(name: str, text: str) -> None:
    """Answer the question that NAME is waiting with."""
    Duty(name).answer(text)
    click.echo("The answer is saved, and the next run is given it.")
    _say(load_duty(name))


@duties.command()
@click.argument("name")
def remove(name: str) -> None:
    """Delete NAME and its notes. Its past runs stay."""
    Duty(name).remove()
    click.echo(f"Removed {name}.")


@click.command()
@click.option("--open", "in_browser", is_flag=True, help="Show it in a browser.")
@click.option("--summary", is_flag=True, help="Have an agent add a summary. This calls the model.")
@click.option("--schedule", help="Make it with a summary on this schedule, in place of now.")
def brief(in_browser: bool, summary: bool, schedule: str | None) -> None:
    """Show who waits, and what happened since the last brief."""
    from opencli_nb.briefing.brief import prompt_path  # loads pandas

    if schedule is not None:
        _say(oc.schedule_brief(schedule))
        click.echo(f"Its prompt is yours to edit: {prompt_path()}")
        return
    made = oc.brief(summary=summary)
    if in_browser:
        click.launch(made.path.absolute().as_uri())
    else:
        click.echo(f"{made!r}\n")
    click.echo(f"Kept as {made.path}")


def _say(duty: Duty) -> None:
    next_run = duty.next_run
    upcoming = f" Next run: {next_run:%F %H:%M %Z}." if next_run else ""
    click.echo(f"{duty.name}: {duty.status}. {duty.schedule_text}.{upcoming}")
    if next_run and not will_start(next_run.timestamp()):
        click.echo(NO_SCHEDULER)


def _report(ended: DutyRun) -> str:
    said = ended.error or ended.question or ended.result
    refused = f" Steps refused: {ended.refused}." if ended.refused else ""
    heading = f"{local_time(ended.started):%F %H:%M} {ended.duty}: {ended.status}.{refused}"
    return without_controls(f"{heading}\n{said}".strip())
