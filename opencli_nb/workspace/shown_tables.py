"""Tables whose values are whole, and whose picture in a cell is masked.

The classes keep pandas' names, which attachments are described and hashed by.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from opencli_nb.errors import OpencliError
from opencli_nb.workspace.redaction import Redactor
from opencli_nb.workspace.shown_text import not_shown, with_tilde

# The start of a diff is all that a cell has room for, and it may be rows of a private file.
_DIFF = re.compile(r"@@ -\d")


class DataFrame(pd.DataFrame):
    """A pandas DataFrame that hides secrets and diffs when it is displayed or printed."""

    @property
    def _constructor(self) -> type[DataFrame]:
        return DataFrame

    @property
    def _constructor_sliced(self) -> type[Series]:
        return Series

    def __repr__(self) -> str:
        return _drawn(self, repr) or ""

    def _repr_html_(self) -> str | None:
        return _drawn(self, lambda table: table._repr_html_())

    def _repr_latex_(self) -> None:
        """pandas would draw every row."""

    def _repr_data_resource_(self) -> None:
        """pandas would give the values themselves."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle can be read without this package."""
        return pd.DataFrame, (pd.DataFrame(self),)


class Series(pd.Series):
    """A row or column of such a table."""

    @property
    def _constructor(self) -> type[Series]:
        return Series

    @property
    def _constructor_expanddim(self) -> type[DataFrame]:
        return DataFrame

    def __repr__(self) -> str:
        return _drawn(self, repr) or ""

    def _repr_latex_(self) -> None:
        """pandas would draw every row."""

    def _repr_data_resource_(self) -> None:
        """pandas would give the values themselves."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        return pd.Series, (pd.Series(self),)


def shown_table(frame: pd.DataFrame) -> pd.DataFrame:
    return DataFrame(frame)


def _drawn(table: DataFrame | Series, draw: Callable[[Any], str | None]) -> str | None:
    """Only the rows that pandas may show are masked, so a long table displays as fast."""
    ends = pd.DataFrame(table) if isinstance(table, pd.DataFrame) else pd.Series(table)
    most = pd.get_option("display.max_rows")
    if most and len(ends) > 2 * most:
        ends = ends.iloc[[*range(most), *range(-most, 0)]]
    try:
        picture = draw(_masked(ends, Redactor()))
    except OpencliError as error:
        return not_shown(error) if draw is repr else None
    if picture is None or len(ends) == len(table):
        return picture
    footer = "{} rows" if isinstance(table, pd.DataFrame) else "Length: {}"
    above, _, below = picture.rpartition(footer.format(len(ends)))
    return f"{above}{footer.format(len(table))}{below}" if above else picture


def _masked(table: Any, redactor: Redactor) -> Any:
    def shown(cell: object) -> object:
        if not isinstance(cell, str):
            return redactor.value(cell) if isinstance(cell, dict | list) else cell
        return "[diff]" if _DIFF.match(cell) else with_tilde(redactor.text(cell))

    def column(values: Any) -> Any:
        if values.dtype.kind != "O":
            return values
        masked = values.map(shown)
        return masked if values.dtype == "category" else masked.astype(values.dtype)

    table = table.rename(index=shown) if table.index.dtype.kind == "O" else table.copy()
    if isinstance(table, pd.Series):
        return column(table).rename(shown(table.name))
    for position in range(table.shape[1]):
        table.isetitem(position, column(table.iloc[:, position]))
    return table.rename(columns=shown)
