"""A DataFrame as a table, JSON or CSV. Its text may come from anyone, so it must stay text."""

from __future__ import annotations

import csv
import re
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from opencli_nb.text import CONTROLS, one_line, shortened, without_controls

if TYPE_CHECKING:
    import pandas as pd

ROWS_IN_A_TABLE = 30
SHORT_ID = 8
WIDEST_PROJECT = 32
NARROWEST_LAST_COLUMN = 30
_MASKED_OF_A_CELL = 5_000  # characters

# Where a spreadsheet would start a formula. Some split cells at ";" or tabs, whatever the quotes.
_FORMULA = r'((?:^|[;\t\n])[\s"]*)([=+\-@＝＋－＠])'

format_option = click.option(
    "--format", "-f", "form", type=click.Choice(["table", "json", "csv"]), default="table"
)
limit_option = click.option(
    "--limit",
    "-n",
    type=click.IntRange(min=0),
    help=f"Only the latest rows; 0 for all.  [default: {ROWS_IN_A_TABLE} in a table, else all]",
)


def first_rows(table: pd.DataFrame, form: str, limit: int | None) -> pd.DataFrame:
    if limit is None and form == "table":
        limit = ROWS_IN_A_TABLE
    return table.head(limit or len(table))


def show(table: pd.DataFrame, form: str, *, total: bool = False) -> None:
    if "duration" in table:
        table = table.assign(duration=table["duration"].dt.total_seconds())
    if form == "json":
        text = table.to_json(orient="records", date_format="iso", indent=2)
        click.echo(text.replace("\x7f", r"\u007f") if len(table) else "[]")
    elif form == "csv":
        # Excel needs a byte order mark to read UTF-8; other programs are happier without one.
        text = _as_csv(table)
        plain = text.isascii() or sys.stdout.isatty()
        click.echo(text.encode("utf-8" if plain else "utf-8-sig"), nl=False)
    elif table.empty:
        click.echo("Nothing found.")
    else:
        click.echo(_as_table(table, total))


def masked(texts: list[str]) -> list[str]:
    from opencli_nb.masking.redaction import Redactor
    from opencli_nb.masking.shown_text import with_tilde

    return list(map(with_tilde, Redactor().value(texts)))


def _as_csv(table: pd.DataFrame) -> str:
    texts = table.select_dtypes(exclude=["number", "bool", "datetimetz"])
    safe = {str(name): _inert(column) for name, column in texts.items()}
    return table.assign(**safe).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)


def _inert(column: pd.Series[str]) -> pd.Series[str]:
    for pattern, replacement in ((CONTROLS, ""), (_FORMULA, r"\1'\2"), ("^\t", "'\t")):
        column = column.str.replace(pattern, replacement, regex=True)
    return column


def _as_table(table: pd.DataFrame, total: bool) -> str:
    if "unpriced_tokens" in table and not table["unpriced_tokens"].any():
        table = table.drop(columns="unpriced_tokens")
    numeric = set(table.select_dtypes("number"))
    columns = []
    for name in table.columns:
        cells = [name.removesuffix("_tokens"), *_cells(name, table[name])]
        if total and name in numeric:
            cells.append(_number(name, table[name].sum(min_count=1)))
        elif total:
            cells.append("total" if name == table.columns[0] else "")
        width = max(map(len, cells))
        columns.append([c.rjust(width) if name in numeric else c.ljust(width) for c in cells])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    if table.columns[-1] in numeric:
        return "\n".join(lines)
    before_last = sum(len(column[0]) + 2 for column in columns[:-1])
    room = max(shutil.get_terminal_size((160, 24)).columns, before_last + NARROWEST_LAST_COLUMN)
    return "\n".join(shortened(line, room) for line in lines)


def _cells(name: str, column: pd.Series[Any]) -> list[str]:
    if column.dtype.kind in "if":
        return [_number(name, value) for value in column]
    if column.dtype.kind == "M":
        return [
            f"{time.to_pydatetime().astimezone():%F %H:%M}" if known else "-"
            for time, known in zip(column, column.notna(), strict=True)
        ]
    # Masked before it is cut, since no rule knows half a key. Paths and ids have to stay real.
    texts = [text[:_MASKED_OF_A_CELL] for text in column.fillna("-")]
    if name not in ("project", "repo", "session_id"):
        texts = masked(texts)
    texts = [without_controls(one_line(text[:1000])) for text in texts]
    if name == "session_id" and len({text[:SHORT_ID] for text in texts}) == len(set(texts)):
        return [text[:SHORT_ID] for text in texts]
    return list(map(_short_path, texts)) if name in ("project", "repo") else texts


def _number(name: str, value: float) -> str:
    if name != "cost_usd":
        return f"{value:,.0f}"
    if value >= 0.1:
        return f"{value:,.2f}"
    return f"{value:.4f}" if value >= 0 else "unknown"


def _short_path(path: str) -> str:
    path = re.sub(rf"^{re.escape(str(Path.home()))}(?=[/\\]|$)", "~", path)
    return path if len(path) <= WIDEST_PROJECT else "…" + path[1 - WIDEST_PROJECT :]
