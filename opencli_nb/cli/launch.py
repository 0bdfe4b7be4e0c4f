"""`opencli-nb`: JupyterLab, on a workspace or in the demo."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote

import click

from opencli_nb import places
from opencli_nb.agent.discovery import find_claude, sign_in
from opencli_nb.config.folders import WELCOME, add_examples
from opencli_nb.config.settings import load_settings
from opencli_nb.errors import OpencliError

_DEMO_NOTEBOOK = "sales.ipynb"
_OPENS_PANEL = "--OpencliPanel.opens_at_start"


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.option(
    "--demo/--no-demo",
    default=None,
    help="Use a scripted model in a scratch folder. The default when Claude Code has no login.",
)
@click.option("--examples", is_flag=True, help="Add the example notebooks that FOLDER lacks.")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[FOLDER] [JUPYTER OPTIONS]")
def lab(demo: bool | None, examples: bool, arguments: tuple[str, ...]) -> None:
    """Open JupyterLab on the panel (the default).

    FOLDER is ~/.opencli/workspace unless given. It can also be a notebook to open.
    """
    target, options = _split(arguments)
    if target and not target.exists():
        raise OpencliError(
            f"{target} is neither a folder nor a command. Create it, or see `opencli-nb --help`."
        )
    if target and not target.is_dir() and target.suffix != ".ipynb":
        raise OpencliError(f"{target} is neither a folder nor a notebook.")
    if target and demo:
        raise OpencliError("The demo works in a scratch folder. Leave out the folder or --demo.")
    if demo is None:
        demo = not _signed_in(target)
    with ExitStack() as stack:
        if demo:
            target = stack.enter_context(_scratch_demo()) / _DEMO_NOTEBOOK
        folder, notebook = _prepare(target, examples)
        status = _serve(_jupyter(folder, notebook, options))
    if not demo and os.name == "posix":  # the demo's service ends with it
        _say_what_goes_on()
    sys.exit(status)


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def scripted(command: tuple[str, ...]) -> None:
    """Run COMMAND in the demo, such as another Jupyter front end."""
    with _scratch_demo() as workspace:
        status = _serve(command, cwd=workspace)
    sys.exit(status)


def open_notebook(notebook: Path, options: list[str]) -> int:
    """JupyterLab on that alone: no demo, no look at the login, and no panel at the start."""
    if not any(option.startswith(_OPENS_PANEL) for option in options):
        options = [*options, f"{_OPENS_PANEL}=false"]
    return _serve(_jupyter(notebook.parent, notebook.name, options))


def _split(arguments: Sequence[str]) -> tuple[Path | None, list[str]]:
    """Tell the folder from the values of Jupyter's options, as in `--port 9999 --debug work`."""
    for index, argument in enumerate(arguments):
        option = arguments[index - 1] if index else "="
        if argument.startswith("-"):
            continue
        path = Path(os.path.expanduser(argument))  # noqa: PTH111 (`~typo` is just a name)
        may_be_value = option.startswith("-") and "=" not in option
        opens = (path.is_dir() or path.suffix == ".ipynb") and not option.endswith(("dir", "url"))
        if opens or not may_be_value:
            return path.resolve(), [*arguments[:index], *arguments[index + 1 :]]
    return None, list(arguments)


def _signed_in(target: Path | None) -> bool:
    try:
        claude = find_claude(load_settings().claude)
        account = sign_in(claude)
    except OpencliError as error:
        _say(f"{error} JupyterLab opens all the same, but chats will not work.")
        return True
    for other in claude.passed_over:
        _say(f"{other}, so chats run {claude.version} ({claude.source}).")
    if account.signed_in:
        _say(f"Chats use {account}. {account.warning}")
    else:
        _say(
            f"Claude Code has no login, so this is the demo. {account.warning} To open "
            f"{target or 'your workspace'} without a login, for tables and replays, add --no-demo."
        )
    return account.signed_in


def _prepare(target: Path | None, examples: bool) -> tuple[Path, str | None]:
    if target and target.is_file():
        return target.parent, target.name
    folder = target or places.default_workspace()
    try:
        # Examples go unasked only where they bury nothing, and do not come back once deleted.
        if examples or not (folder.exists() and any(folder.iterdir())):
            add_examples(folder)
            return folder, WELCOME
    except OSError as error:
        _say(f"The example notebooks could not be added: {error}")
    return folder, None


@contextmanager
def _scratch_demo() -> Iterator[Path]:
    from opencli_nb.testing.demo import demo  # slow to import

    root = Path(tempfile.mkdtemp(prefix="opencli-nb-demo-"))
    started = None
    try:
        with demo(root, paced=True) as started:
            _say(f"Demo: the model is a script, and nothing is billed. Files: {started.workspace}")
            started.samples.add_done_callback(_report_failure)
            yield started.workspace
    finally:
        if started and started.holds_new_work():
            _say(f"What you saved in the demo is still in {started.workspace}")
        else:
            shutil.rmtree(root, ignore_errors=True)


def _report_failure(samples: Future[None]) -> None:
    if error := samples.exception():
        _say(str(error))


def _jupyter(folder: Path, notebook: str | None, options: list[str]) -> list[str]:
    """Jupyter refuses an option that is given twice, so the user's take the place of ours."""
    given = {option.partition("=")[0].rpartition(".")[2].lstrip("-") for option in options}
    ours = []
    if not given & {"root_dir", "notebook-dir", "notebook_dir"}:
        ours.append(f"--ServerApp.root_dir={folder}")
        if notebook and "default_url" not in given:
            ours.append(f"--LabApp.default_url=/lab/tree/{quote(notebook)}")
    if not any(option.startswith(_OPENS_PANEL) for option in options):
        ours.append(f"{_OPENS_PANEL}=true")
    if hasattr(os, "geteuid") and os.geteuid() == 0 and not given & {"allow-root", "allow_root"}:
        ours.append("--allow-root")
    return [sys.executable, "-P", "-m", "jupyterlab", *ours, *options]


def _with_our_commands() -> dict[str, str]:
    """An environment in which Jupyter's terminals find `opencli-nb` and `claude`.

    Their folders go last, so that they hide no program of the user's.
    """
    folders = [sysconfig.get_path("scripts")]
    with _reporting("Terminals may not find `claude`"):
        folders.append(str(find_claude(load_settings().claude).path.parent))
    ours = os.pathsep.join(folders)
    # A terminal may be a login shell, and Debian's profile sets PATH afresh for those.
    quoted = shlex.quote(ours)
    restore = f"[[ $PATH == *{quoted}* ]] || PATH=$PATH:{quoted}"
    return {
        **os.environ,
        "PATH": os.pathsep.join([*os.get_exec_path(), ours]),
        "PROMPT_COMMAND": f"{os.environ.get('PROMPT_COMMAND', '')}\n{restore}".strip(),
    }


def _serve(command: Sequence[str], cwd: Path | None = None) -> int:
    try:
        server = subprocess.Popen(command, cwd=cwd, env=_with_our_commands())
    except OSError as error:
        raise OpencliError(f"Cannot run {command[0]}: {error.strerror}.") from None
    endings = [signal.SIGTERM, signal.SIGINT]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        endings.append(signal.SIGHUP)
    for ending in endings:
        signal.signal(ending, lambda *_: server.terminate())
    if sys.stdin and sys.stdin.isatty():  # Jupyter gets Ctrl-C too, and asks before it stops
        signal.signal(signal.SIGINT, lambda *_: None)
    try:
        _add_starter()
        return server.wait()
    finally:
        server.terminate()


def _add_starter() -> None:
    from opencli_nb.duty.starter import install_starter  # slow to import, while Jupyter starts

    with _reporting("The sample department was not added"):
        install_starter()


def _say_what_goes_on() -> None:
    from opencli_nb.cli.service import work_lines
    from opencli_nb.service.control import service_status

    with _reporting("The background service was not asked what it is doing"):
        if lines := work_lines(service_status()):
            listed = "".join(f"\n  {line}" for line in lines)
            _say(f"Still at work in the background:{listed}\n`opencli-nb service stop` ends them.")


@contextmanager
def _reporting(consequence: str) -> Iterator[None]:
    """A side job's trouble must not take the notebooks down."""
    try:
        yield
    except (OpencliError, OSError) as error:
        _say(f"{consequence}: {error}")


def _say(message: str) -> None:
    click.secho(f"opencli-nb: {message.strip()}", bold=True, err=True)
