"""`opencli-nb export`."""

from __future__ import annotations

import atexit
import gc
from pathlib import Path

import click

import opencli_nb as oc


@click.command()
@click.argument("source")
@click.argument("path", required=False, type=click.Path(path_type=Path))
@click.option("--mask", multiple=True, metavar="REGEX", help="Mask this too. Can be repeated.")
@click.option("--redact/--no-redact", default=True, help="Mask secrets, which is the default.")
@click.option(
    "--all-diffs", is_flag=True, help="Include what commands did to git-ignored and secret files."
)
@click.option("--overwrite", is_flag=True, help="Replace PATH even if it is not an export.")
def export(
    source: str,
    path: Path | None,
    mask: tuple[str, ...],
    redact: bool,
    all_diffs: bool,
    overwrite: bool,
) -> None:
    """Save a conversation as .html, .md, .ipynb or .zip.

    SOURCE is a session id or its start, a transcript file, or a recording. PATH is by default a
    new web page in this folder, named after the conversation.
    """
    # Collecting garbage among the imports and on the way out takes a sixth of a small export.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    exported = oc.export(
        source, path, patterns=mask, redact=redact, all_diffs=all_diffs, overwrite=overwrite
    )
    click.echo(exported)
