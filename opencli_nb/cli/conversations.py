"""The commands that list, search, keep and export conversations. Each imports what it needs."""

from __future__ import annotations

import atexit
import gc
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

import opencli_nb as oc
from opencli_nb.cli.printing import first_rows, format_option, limit_option, masked, show
from opencli_nb.config.settings import save_settings
from opencli_nb.conversation.model import BACKGROUND_ENTRYPOINT

if TYPE_CHECKING:
    import pandas as pd

F = TypeVar("F", bound=Callable[..., None])
GROUPS = ["day", "month", "project", "repo", "branch", "model", "kind", "session"]
BEFORE_A_MATCH = 30  # characters

_directories = click.option(
    "--dir",
    "directories",
    multiple=True,
    metavar="FOLDER",
    help="A config directory other than your own; may be repeated.",
)


def _table_options(command: F) -> F:
    options = [
        click.option("--since", metavar="TIME", help="A local date or time, today, or a span: 7d."),
        click.option("--until", metavar="TIME", help="The first moment to leave out."),
        click.option("--project", multiple=True, metavar="FOLDER", help="A folder or its name."),
        click.option("--session", multiple=True, metavar="ID", help="An id or a unique prefix."),
        _directories,
        format_option,
        click.option("--json", "form", flag_value="json", help="The same as --format json."),
        click.option("--csv", "form", flag_value="csv", help="The same as --format csv."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@_table_options
@limit_option
@click.option("--background", is_flag=True, help="In a table, also list runs such as those of map.")
def sessions(form: str, limit: int | None, background: bool, **choice: Any) -> None:
    """List conversations, the latest first."""
    table = _ask("sessions", **choice)
    # One `map` would fill the screen with its rows.
    hidden = table["source"].isin([BACKGROUND_ENTRYPOINT]) & (form == "table" and not background)
    brief = ["session_id", "last_active", "status", "prompts", "cost_usd", "project", "title"]
    _show_latest(table[~hidden], form, limit, brief, "conversations")
    if hidden.any():
        click.echo(f"Background runs left out: {hidden.sum():,}. --background adds them.", err=True)


@click.command()
@_table_options
@limit_option
def turns(form: str, limit: int | None, **choice: Any) -> None:
    """List prompts with how they ended and what they cost, the latest first."""
    brief = ["session_id", "timestamp", "outcome", "model", "errors", "cost_usd", "prompt"]
    _show_latest(_ask("turns", **choice)[::-1], form, limit, brief, "turns")


@click.command()
@_table_options
@limit_option
def commits(form: str, limit: int | None, **choice: Any) -> None:
    """List the commits that agents made and what each cost, the latest first."""
    table = _ask("commits", **choice)[::-1]
    brief = ["session_id", "timestamp", "repo", "sha", "branch", "pr", "cost_usd", "message"]
    if form == "table":
        table = table.assign(
            pr=table["pr"].str.replace(r".*/", "#", regex=True),
            sha=table["sha"].where(table["confirmed"], "unconfirmed"),
        )
    _show_latest(table, form, limit, brief, "commits")


@click.command()
@click.option(
    "--by",
    multiple=True,
    type=click.Choice(GROUPS),
    default=["day"],
    show_default=True,
    help="What to add up by; may be repeated. Days are local.",
)
@_table_options
def usage(by: tuple[str, ...], form: str, **choice: Any) -> None:
    """Add up tokens and their cost at list prices."""
    from opencli_nb.catalog.columns import TOKEN_COLUMNS

    table = _ask("usage", **choice)
    keys = ["session_id" if name == "session" else name for name in dict.fromkeys(by)]
    periods = {"day": "%Y-%m-%d", "month": "%Y-%m"}
    for name in periods.keys() & keys:
        table[name] = _on_local_calendar(table["timestamp"], periods[name])
    groups = table.groupby(keys, dropna=False)
    sums = groups[[*TOKEN_COLUMNS, "cost_usd", "unpriced_tokens"]].sum(min_count=1).reset_index()
    if keys[0] not in periods:
        sums = sums.sort_values("cost_usd", ascending=False, kind="stable")
    show(sums, form, total=True)


@click.command()
@click.argument("text")
@click.option("--regex", is_flag=True, help="TEXT is a regular expression.")
@click.option("--case", is_flag=True, help="Tell upper from lower case.")
@click.option("--tools", is_flag=True, help="Also look in tool calls: commands and their output.")
@_table_options
@limit_option
def search(text: str, regex: bool, case: bool, form: str, limit: int | None, **choice: Any) -> None:
    """Find messages that contain TEXT, the latest first."""
    table = _ask("search", text=text, regex=regex, case=case, **choice)[::-1]
    if form == "table":
        import pyarrow as pa
        import pyarrow.compute as pc

        # An excerpt could begin in the middle of a key, so the whole text is masked first.
        texts = masked(first_rows(table, form, limit)["text"].tolist())
        pattern = text if regex else re.escape(text)
        starts = pc.find_substring_regex(pa.array(texts, "string"), pattern, ignore_case=not case)
        excerpts = map(_from_near, texts, starts.to_pylist())
        table = table.assign(text=[*excerpts, *[""] * (len(table) - len(texts))])
    _show_latest(table, form, limit, ["session_id", "timestamp", "kind", "text"], "matches")


@click.command()
@click.option(
    "--restore", metavar="ID", help="Put this conversation back, so that it can be resumed."
)
@click.option("--auto/--no-auto", default=None, help="Also turn automatic archiving on or off.")
@_directories
def archive(restore: str | None, auto: bool | None, directories: tuple[str, ...]) -> None:
    """Keep a copy of the transcripts, which Claude Code deletes after 30 days."""
    catalog = oc.Catalog(directories or None)
    if auto is not None:
        save_settings(archive=auto)
        click.echo(f"Automatic archiving is {'on' if auto else 'off'}.")
    if restore is not None:
        click.echo(f"Restored. Resume it with: claude --resume {catalog.restore(restore).stem}")
    elif auto is not False:
        report = catalog.archive()
        click.echo(report)
        if report.failed:
            raise SystemExit(1)


@click.command()
@click.argument("source")
@click.argument("path", required=False, type=click.Path(path_type=Path))
@click.option(
    "--mask", "patterns", multiple=True, metavar="REGEX", help="Mask this too. Can be repeated."
)
@click.option("--redact/--no-redact", default=True, help="Mask secrets, which is the default.")
@click.option(
    "--all-diffs", is_flag=True, help="Include what commands did to git-ignored and secret files."
)
@click.option("--overwrite", is_flag=True, help="Replace PATH even if it is not an export.")
@click.option("--inputs", is_flag=True, help="Make a zip that replays by itself, anywhere.")
@click.option(
    "--leave-out", multiple=True, metavar="PATTERN", help="An input not to add. Can be repeated."
)
@click.option("--preview", is_flag=True, help="With --inputs, only list what would go in.")
@click.option("--yes", is_flag=True, help="With --inputs, do not ask after the list.")
def export(source: str, path: Path | None, preview: bool, yes: bool, **options: Any) -> None:
    """Save a conversation as .html, .md, .ipynb or .zip.

    SOURCE is a session id or its start, a transcript file, or a recording. PATH is by default a
    new web page in this folder, named after the conversation.
    """
    # Collecting garbage among the imports and on the way out takes a sixth of a small export.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if options["inputs"] and not (yes or preview) and sys.stdin.isatty():
        from opencli_nb.sharing.export import save_preview

        listed = oc.export(source, path, preview=True, **options)
        click.echo(listed.note)
        click.confirm("Save it?", abort=True)
        exported = save_preview(listed, overwrite=options["overwrite"])
    else:
        exported = oc.export(source, path, preview=preview, **options)
    click.echo(exported)


def _ask(name: str, directories: tuple[str, ...], **options: Any) -> pd.DataFrame:
    """The catalogue's table of that name. Its warnings are printed."""
    from opencli_nb.catalog.catalog import CatalogWarning
    from opencli_nb.catalog.moments import moment

    options["project"] = options["project"] or None
    options["session_id"] = options.pop("session") or None
    for key in ("since", "until"):
        options[key] = moment(options[key], key, local=True) if options[key] else None
    with warnings.catch_warnings(record=True, action="always", category=CatalogWarning) as caught:
        table: pd.DataFrame = getattr(oc.Catalog(directories or None), name)(**options)
    for warning in caught:
        click.echo(f"Warning: {warning.message}", err=True)
    return table


def _on_local_calendar(times: pd.Series[Any], form: str) -> pd.Series[Any]:
    """By the system's own rules, as pandas cannot use every zone that `TZ` can name."""
    quarters = times.dt.floor("15min")  # every zone's midnight falls on one
    names = {
        quarter: format(quarter.to_pydatetime().astimezone(), form)
        for quarter in quarters.dropna().unique()
    }
    named: pd.Series[Any] = quarters.map(names)
    return named.astype("string")


def _show_latest(
    table: pd.DataFrame, form: str, limit: int | None, brief: list[str], what: str
) -> None:
    latest = first_rows(table, form, limit)
    if form != "table":
        show(latest, form)
        return
    if "unpriced_tokens" in table:
        brief.insert(brief.index("cost_usd") + 1, "unpriced_tokens")
    show(latest[brief], form)
    if len(latest) < len(table):
        some = f"{len(latest):,} of {len(table):,} {what}"
        click.echo(f"The latest {some}. --limit 0 shows all.", err=True)


def _from_near(text: str, match_byte: int) -> str:
    start = len(text.encode()[: max(match_byte, 0)].decode(errors="ignore")) - BEFORE_A_MATCH
    return f"…{text[start:]}" if start > 0 else text
