"""`opencli-nb service`."""

import shlex
import subprocess
import sys
from pathlib import Path

import click

from opencli_nb.agent import runner
from opencli_nb.chat.remote.service import log_path
from opencli_nb.duty.schedule import local_time
from opencli_nb.errors import OpencliError
from opencli_nb.files import write_atomically
from opencli_nb.logs import swallowing
from opencli_nb.masking.shown_text import shown_text
from opencli_nb.render.elements import home_shortened
from opencli_nb.service.control import service_status, stop_service
from opencli_nb.service.installing import entry_for
from opencli_nb.service.keeping import keep_until_stopped
from opencli_nb.service.protocol import ChatLine, ServiceStatus
from opencli_nb.text import one_line, without_controls


@click.group(invoke_without_command=True)
@click.pass_context
def service(context: click.Context) -> None:
    """See, stop or install the background service."""
    if context.invoked_subcommand is None:
        context.invoke(status)


@service.command()
def status() -> None:
    """Say what it is doing, and where its log is. This is the default."""
    now = service_status()
    if now is None:
        click.echo("The service is not running. It starts by itself when something needs it.")
    else:
        since = f"{local_time(now.started):%a %d %b %H:%M}"
        click.echo(f"The service has been running since {since}, as process {now.pid}.")
        resting = [_chat_line(chat) for chat in now.chats if not chat.is_at_work]
        for line in [*work_lines(now), *resting] or ["No agent is at work."]:
            click.echo(f"  {line}")
    if now and now.keepers:
        click.echo(f"Duties run on time. It is kept running by: {', '.join(now.keepers)}.")
    else:
        click.echo("It runs duties on time only while JupyterLab is open, or after `install`.")
    click.echo(f"Log: {log_path()}")


@service.command()
def stop() -> None:
    """End it and all its agents. Their turns can be continued."""
    before = None
    with swallowing(OpencliError):  # one of another version can be stopped all the same
        before = service_status()
    if not stop_service():
        click.echo("The service is not running.")
        return
    at_work = work_lines(before)
    click.echo("The service has stopped." + (" That cut off:" if at_work else ""))
    for line in at_work:
        click.echo(f"  {line}")
    if before and before.keepers:
        click.echo("No duty runs on time until it is back. Starting JupyterLab again sees to that.")


@service.command()
def install() -> None:
    """Have systemd or launchd keep it running, so that duties run without JupyterLab."""
    entry = entry_for(sys.platform)
    write_atomically(entry.path, entry.content)
    click.echo(f"Wrote {entry.path}")
    for command in entry.start:
        if problem := _problem_with(command):
            steps = " && ".join(map(shlex.join, entry.start))
            raise OpencliError(
                f"It is not in force yet, as `{shlex.join(command)}` failed: {problem}\n"
                f"Run `{steps}` where that works, or have cron call `opencli-nb duties run`."
            )
    click.echo(f"The service now starts when you log in. {entry.advice}".strip())
    click.echo(f"To undo that: {entry.remove}")


@service.command()
def run() -> None:
    """Keep it running, with duties on time, until it is stopped. `install` has this called."""
    runner.submit(keep_until_stopped("`opencli-nb service run`", is_jupyter=False)).result()


def work_lines(now: ServiceStatus | None) -> list[str]:
    """One for each agent that is at work."""
    if now is None:
        return []
    chats = [_chat_line(chat) for chat in now.chats if chat.is_at_work]
    return chats + [f"The duty {name}: running" for name in now.running_duties]


def _chat_line(chat: ChatLine) -> str:
    doing = "working" if chat.is_at_work else "has answered"
    if chat.status == "approval":
        doing = "waiting for you"
    title = shown_text(one_line(chat.title), 80)
    return without_controls(f"{title} ({home_shortened(Path(chat.folder))}): {doing}")


def _problem_with(command: list[str]) -> str:
    try:
        ended = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        return str(error.strerror)
    return (ended.stderr.strip() or f"exit code {ended.returncode}") if ended.returncode else ""
