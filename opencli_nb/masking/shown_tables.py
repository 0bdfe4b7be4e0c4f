"""Tables whose values are whole, and whose picture in a cell is masked.

The classes keep pandas' names, which attachments are described and hashed by.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import pandas as pd

from opencli_nb.errors import OpencliError
from opencli_nb.masking.shown_text import not_shown, with_tilde

if TYPE_CHECKING:
    from opencli_nb.masking.redaction import Redactor

# The start of a diff is all that a cell has room for, and it may be rows of a private file.
_DIFF = re.compile(r"@@ -\d")
_BEYOND_THE_EDGE = 4_000  # characters of a cell; no rule knows half a key


class _PassesForPandas(type):
    """`pandas.testing` compares classes, and a table has to equal a plain one with its values."""

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.__bases__[-1])

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.__bases__[-1]

    __hash__ = type.__hash__


class _MaskedWhenShown:
    def __repr__(self) -> str:
        return _drawn(self, repr) or ""

    def _repr_latex_(self) -> None:
        """pandas would draw every row."""

    def _repr_data_resource_(self) -> None:
        """pandas would give the values themselves."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle can be read without this package."""
        return copy.copy, (_plain(self),)


class DataFrame(_MaskedWhenShown, pd.DataFrame, metaclass=_PassesForPandas):
    """A pandas DataFrame that hides secrets and diffs when it is displayed or printed."""

    @property
    def _constructor(self) -> type[DataFrame]:
        return DataFrame

    @property
    def _constructor_sliced(self) -> type[Series]:
        return Series

    def _repr_html_(self) -> str | None:
        return _drawn(self, lambda table: table._repr_html_())


class Series(_MaskedWhenShown, pd.Series, metaclass=_PassesForPandas):
    """A row or column of such a table."""

    @property
    def _constructor(self) -> type[Series]:
        return Series

    @property
    def _constructor_expanddim(self) -> type[DataFrame]:
        return DataFrame

    def value_counts(self, *arguments: Any, **options: Any) -> Any:
        """pandas makes this one without asking for `_constructor`."""
        return Series(super().value_counts(*arguments, **options))


def shown_table(frame: pd.DataFrame) -> pd.DataFrame:
    return DataFrame(frame)


def _drawn(table: Any, draw: Callable[[Any], str | None]) -> str | None:
    """Only what pandas may show is masked, so a large table displays as fast."""
    from opencli_nb.masking.redaction import Redactor  # slow to import, and many are never shown

    ends = _plain(table).iloc[_at_the_ends(len(table), pd.get_option("display.max_rows"))]
    try:
        picture = draw(_masked(ends, Redactor()))
    except OpencliError as error:
        return not_shown(error) if draw is repr else None
    if picture is None or len(ends) == len(table):
        return picture
    footer = "{} rows" if isinstance(table, pd.DataFrame) else "Length: {}"
    above, _, below = picture.rpartition(footer.format(len(ends)))
    return f"{above}{footer.format(len(table))}{below}" if above else picture


def _plain(table: Any) -> Any:
    plain = pd.DataFrame(table) if isinstance(table, pd.DataFrame) else pd.Series(table)
    plain.attrs = table.attrs
    return plain


def _at_the_ends(count: int, most: int | None) -> list[int]:
    """The positions that pandas shows if it may show `most`, and enough more for it to cut."""
    if not most or count <= most + 2:
        return list(range(count))
    side = most // 2 + 1
    return [*range(side), *range(count - side, count)]


def _masked(table: Any, redactor: Redactor) -> Any:
    width = pd.get_option("display.max_colwidth")

    def shown(value: Any) -> Any:
        if isinstance(value, str):
            return "[diff]" if _DIFF.match(value) else with_tilde(redactor.text(value))
        if isinstance(value, dict):
            return redactor.value(value)
        if isinstance(value, Collection) and pd.api.types.is_list_like(value):
            parts = list(value)
            return redactor.value(parts) if redactor.finds(parts) else value
        return value

    def cell(value: Any) -> Any:
        if width and isinstance(value, str):
            return shown(value[: width + _BEYOND_THE_EDGE])
        return shown(value)

    def column(values: Any, mask: Callable[[Any], Any] = cell) -> Any:
        if values.dtype.kind not in "OU":
            return values
        if values.dtype == "category":
            return values.map(mask)
        return pd.Series(list(map(mask, values)), values.index, values.dtype, values.name)

    index = table.index
    if isinstance(index, pd.MultiIndex):  # pandas 2 would lose the levels' types in `rename`
        levels = [pd.Series(index.get_level_values(level)) for level in range(index.nlevels)]
        labels = [column(level, shown) for level in levels]
        table = table.set_axis(pd.MultiIndex.from_arrays(labels, names=index.names)).copy()
    else:
        table = table.rename(index=shown) if index.dtype.kind == "O" else table.copy()
    if isinstance(table, pd.Series):
        return column(table).rename(shown(table.name))
    for position in _at_the_ends(table.shape[1], pd.get_option("display.max_columns")):
        table.isetitem(position, column(table.iloc[:, position]))
    return table.rename(columns=shown)
