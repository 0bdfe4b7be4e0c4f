"""`opencli-nb sessions`, `usage`, `search` and `archive`."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from opencli_nb.cli.printing import FORMATS, show
from opencli_nb.conversation.model import BACKGROUND_ENTRYPOINT

if TYPE_CHECKING:
    import pandas as pd

    from opencli_nb.catalog.catalog import Catalog

F = TypeVar("F", bound=Callable[..., None])
GROUPS = {name: name for name in ("day", "month", "project", "branch", "model", "kind")} | {
    "session": "session_id"
}
ROWS_IN_A_TABLE = 30
BEFORE_A_MATCH = 30  # characters

_directories = click.option(
    "--dir",
    "directories",
    multiple=True,
    metavar="FOLDER",
    help="A config directory other than your own; may be repeated.",
)
_limit = click.option(
    "--limit",
    "-n",
    type=click.IntRange(min=0),
    help=f"Only the latest rows; 0 for all.  [default: {ROWS_IN_A_TABLE} in a table, else all]",
)


def _table_options(command: F) -> F:
    options = [
        click.option("--since", metavar="TIME", help="A local date or time, today, or a span: 7d."),
        click.option("--until", metavar="TIME", help="The first moment to leave out."),
        click.option("--project", multiple=True, metavar="FOLDER", help="A folder or its name."),
        click.option("--session", multiple=True, metavar="ID", help="An id or a unique prefix."),
        _directories,
        click.option("--format", "-f", "form", type=click.Choice(FORMATS), default="table"),
        click.option("--json", "form", flag_value="json", help="The same as --format json."),
        click.option("--csv", "form", flag_value="csv", help="The same as --format csv."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@_table_options
@_limit
@click.option("--background", is_flag=True, help="In a table, also list runs such as those of map.")
def sessions(form: str, limit: int | None, background: bool, **choice: Any) -> None:
    """List conversations, the latest first."""
    table = _ask(lambda catalog, only: catalog.sessions(**only), **choice)
    # One `map` would fill the screen with its rows.
    hidden = table["source"].isin([BACKGROUND_ENTRYPOINT]) & (form == "table" and not background)
    brief = ["session_id", "last_active", "status", "prompts", "cost_usd", "project", "title"]
    _show_latest(table[~hidden], form, limit, brief, "conversations")
    if hidden.any():
        click.echo(f"Background runs left out: {hidden.sum():,}. --background adds them.", err=True)


@click.command()
@click.option(
    "--by",
    multiple=True,
    type=click.Choice(list(GROUPS)),
    default=["day"],
    show_default=True,
    help="What to add up by; may be repeated. Days are local.",
)
@_table_options
def usage(by: tuple[str, ...], form: str, **choice: Any) -> None:
    """Add up tokens and their cost at list prices."""
    from opencli_nb.catalog.columns import TOKEN_COLUMNS

    table = _ask(lambda catalog, only: catalog.usage(**only), **choice)
    keys = [GROUPS[name] for name in dict.fromkeys(by)]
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
@_table_options
@_limit
def search(text: str, regex: bool, case: bool, form: str, limit: int | None, **choice: Any) -> None:
    """Find messages that contain TEXT, the latest first."""
    table = _ask(lambda cat, only: cat.search(text, regex=regex, case=case, **only), **choice)[::-1]
    if form == "table":
        import pyarrow as pa
        import pyarrow.compute as pc

        texts = pa.array(table["text"])
        pattern = text if regex else re.escape(text)
        starts = pc.find_substring_regex(texts, pattern, ignore_case=not case).to_pylist()
        table = table.assign(text=list(map(_from_near, table["text"], starts)))
    _show_latest(table, form, limit, ["session_id", "timestamp", "kind", "text"], "messages")


@click.command()
@click.option(
    "--restore", metavar="ID", help="Put this conversation back, so that it can be resumed."
)
@click.option("--auto/--no-auto", default=None, help="Also turn automatic archiving on or off.")
@_directories
def archive(restore: str | None, auto: bool | None, directories: tuple[str, ...]) -> None:
    """Keep a copy of the transcripts, which Claude Code deletes after 30 days."""
    from opencli_nb.catalog.catalog import Catalog
    from opencli_nb.config.settings import save_settings

    catalog = Catalog(directories or None)
    if auto is not None:
        save_settings(archive=auto)
        click.echo(f"Automatic archiving is {'on' if auto else 'off'}.")
    if restore is not None:
        click.echo(f"Restored. Resume it with: claude --resume {catalog.restore(restore).stem}")
    elif auto is not False:
        click.echo(report := catalog.archive())
        if report.failed:
            raise SystemExit(1)


def _ask(
    question: Callable[[Catalog, dict[str, Any]], pd.DataFrame],
    directories: tuple[str, ...],
    project: tuple[str, ...],
    session: tuple[str, ...],
    **times: str | None,
) -> pd.DataFrame:
    from opencli_nb.catalog.catalog import Catalog, CatalogWarning
    from opencli_nb.catalog.moments import moment

    only: dict[str, Any] = {"project": project or None, "session_id": session or None}
    only |= {name: moment(time, name, local=True) for name, time in times.items() if time}
    with warnings.catch_warnings(record=True, action="always", category=CatalogWarning) as caught:
        table = question(Catalog(directories or None), only)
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
    limit = (ROWS_IN_A_TABLE if limit is None and form == "table" else limit) or len(table)
    if form != "table":
        show(table.head(limit), form)
        return
    if "unpriced_tokens" in table:
        brief.insert(brief.index("cost_usd") + 1, "unpriced_tokens")
    show(table.head(limit)[brief], form)
    if len(table) > limit:
        click.echo(f"The latest {limit:,} of {len(table):,} {what}. --limit 0 shows all.", err=True)


def _from_near(text: str, match_byte: int) -> str:
    start = len(text.encode()[: max(match_byte, 0)].decode(errors="ignore")) - BEFORE_A_MATCH
    return f"…{text[start:]}" if start > 0 else text
