"""`opencli-nb open`: a run that someone has handed over."""

from pathlib import Path

import click

from opencli_nb.cli.launch import open_notebook
from opencli_nb.errors import OpencliError
from opencli_nb.text import without_controls


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--into",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="A new or empty folder. By default one here, named after the zip.",
)
@click.option("--lab/--no-lab", default=True, help="Open JupyterLab, which is the default.")
@click.argument("options", nargs=-1, type=click.UNPROCESSED, metavar="[JUPYTER OPTIONS]")
def open(run: Path, into: Path | None, lab: bool, options: tuple[str, ...]) -> None:
    """Unpack RUN, a zip, and open a notebook that replays it.

    That needs no login, calls no model and runs none of the run's code.
    """
    from opencli_nb.sharing.opening import unpack  # slow to import

    if options and not options[0].startswith("-"):
        raise OpencliError(f"To unpack it into {options[0]}, write --into {options[0]}.")
    try:
        notebook, notes = unpack(run.resolve(), into)
    except OpencliError as error:  # it may quote the zip
        raise OpencliError(without_controls(str(error))) from None
    click.echo("\n".join([f"Unpacked. The notebook is {notebook}", *notes]))
    if lab:
        raise SystemExit(open_notebook(notebook, list(options)))
