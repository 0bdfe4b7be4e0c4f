"""The rows of a `map`: each one's prompt, model and folder."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from opencli_nb.config.folders import PathLike
from opencli_nb.errors import OpencliError
from opencli_nb.mapping.template import Template
from opencli_nb.values.schemas import record_fields

MAX_ROWS = 1_000_000


@dataclass(frozen=True, slots=True)
class MapRow:
    prompt: str
    model: str | None
    folder: str | None
    problem: str = ""  # why it cannot run


def plan_rows(
    data: Any,
    prompt: str | None,
    *,
    model: str | None,
    folder: PathLike | None,
    models: Sequence[str] | None,
    folders: Sequence[PathLike] | None,
) -> tuple[list[MapRow], pd.Index[Any]]:
    """The rows, and the index of the result."""
    if isinstance(data, str) and prompt is None:
        prompt = data
        data = None
    if not isinstance(prompt, str) or not prompt.strip():
        raise OpencliError('map needs a prompt, as in oc.map(df, "Classify: {text}").')
    compared = _compared("model", model, models) | _compared("folder", folder, folders)
    folder = None if folder is None else os.fspath(folder)
    if data is None and not compared:
        raise OpencliError("map needs rows, `models=` or `folders=`. For one answer, use a Chat.")
    frame = None if data is None else _as_frame(data)
    choices = list(itertools.product(*compared.values()))
    if frame is not None and len(frame) * len(choices) > MAX_ROWS:
        raise OpencliError(f"map takes up to {MAX_ROWS:,} rows. Pass a part of the data.")
    own = [MapRow(prompt, model, folder)] if frame is None else _fill(frame, prompt, model, folder)
    chosen = [dict(zip(compared, choice, strict=True)) for choice in choices]
    rows = [
        MapRow(row.prompt, one.get("model", row.model), one.get("folder", row.folder), row.problem)
        for row in own
        for one in chosen
    ]
    return rows, _index(frame, compared, choices)


def _fill(frame: pd.DataFrame, prompt: str, model: str | None, folder: str | None) -> list[MapRow]:
    columns: dict[str, pd.Series[Any] | None] = {}
    for name, column in frame.items():
        columns[str(name)] = None if str(name) in columns else column
    for level, name in enumerate(frame.index.names):
        if name is not None:
            columns.setdefault(str(name), pd.Series(frame.index.get_level_values(level)))
    templates = [
        None if text is None else Template(text, columns) for text in (prompt, model, folder)
    ]
    if len(frame) and not any(template and template.varies for template in templates):
        raise OpencliError(
            "The prompt names no column, so every row would be the same. "
            f"Use {', '.join(f'{{{name}}}' for name in list(columns)[:20])}."
        )
    return [_row(templates, position) for position in range(len(frame))]


def _row(templates: list[Template | None], position: int) -> MapRow:
    try:
        prompt, model, folder = (each.fill(position) if each else None for each in templates)
    except (TypeError, ValueError) as error:
        return MapRow("", None, None, f"A value does not fit its format: {error}.")
    if not (prompt or "").strip() or "" in (model, folder):
        return MapRow("", None, None, "The row's prompt, model or folder is empty.")
    return MapRow(prompt or "", model, folder)


def _as_frame(data: Any) -> pd.DataFrame:
    if hasattr(type(data), "to_pandas"):  # Polars, Arrow
        data = data.to_pandas()
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame("value" if data.name is None else data.name)
    unordered_or_one = isinstance(data, str | bytes | Mapping | set | frozenset)
    if unordered_or_one or not isinstance(data, Iterable):
        raise OpencliError(
            f"map takes a DataFrame, a Series or a list, not a {type(data).__name__}."
        )
    items = itertools.islice(data, MAX_ROWS + 1)
    rows = [record_fields(item) or {"value": item} for item in items]
    return pd.DataFrame(rows or {"value": []}, dtype=object)


def _compared(name: str, one: object, several: Sequence[PathLike] | None) -> dict[str, list[str]]:
    if several is None:
        return {}
    if one is not None:
        raise OpencliError(f"Pass `{name}=` or `{name}s=`, not both.")
    names = [] if isinstance(several, str | os.PathLike) else [os.fspath(each) for each in several]
    if not names:
        raise OpencliError(f"`{name}s=` takes a list with at least one {name}.")
    return {name: names}


def _index(
    frame: pd.DataFrame | None, compared: dict[str, list[str]], choices: list[tuple[str, ...]]
) -> pd.Index[Any]:
    """The data's own index, with a level for each thing that is compared."""
    if frame is not None and not compared:
        return frame.index
    levels = []
    times = 1 if frame is None else len(frame)
    if frame is not None:
        repeated = frame.index.repeat(len(choices))
        levels = [repeated.get_level_values(level) for level in range(repeated.nlevels)]
    for name, values in zip(compared, zip(*choices, strict=True), strict=True):
        levels.append(pd.Index(values * times, name=name))
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
