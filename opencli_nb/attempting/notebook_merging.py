"""A three-way merge of notebooks, by cells.

nbdime is not used, as installing it switches on its extensions in the user's Jupyter.
"""

import json
import uuid
from typing import Any, Literal

import msgspec
from msgspec import Struct

from opencli_nb.attempting.cell_matching import Cells, keyed, merged_order, text_of
from opencli_nb.attempting.line_merging import merge_lines
from opencli_nb.cells.files import MINOR_WITH_IDS, notebook_bytes
from opencli_nb.conversation.model import Json
from opencli_nb.logs import swallowing

_MISSING: Any = object()
_OF_A_RUN = ("outputs", "execution_count")
_WRITTEN_BY_HAND = ("tags", "attachments", "cell_type")  # so neither side's may be dropped


class _Conflict(Exception):
    pass


class _Cell(Struct):
    cell_type: str
    source: str | list[str]
    id: str = ""


class _Notebook(Struct):
    """What the merge relies on. All else is carried along as it is."""

    nbformat: Literal[4]
    nbformat_minor: int
    cells: list[_Cell]


def merge_notebooks(folder: bytes, start: bytes, attempt: bytes) -> bytes | None:
    """None on a conflict, or if one of them is no notebook."""
    with swallowing(_Conflict, ValueError, msgspec.ValidationError, RecursionError):
        sides = [json.loads(content) for content in (folder, start, attempt)]
        msgspec.convert(sides, list[_Notebook])
        merged = _merge_notebook(*sides)
        if merged == sides[0]:
            return folder
        content = notebook_bytes(merged, _indent_of(folder))
        return content.replace(b"\n", b"\r\n") if b"\r\n" in folder else content
    return None


def _merge_notebook(folder: Json, start: Json, attempt: Json) -> Json:
    merged: Json = _merge_values(*(side | {"cells": []} for side in (folder, start, attempt)))
    merged["nbformat_minor"] = max(folder["nbformat_minor"], attempt["nbformat_minor"])
    merged["cells"] = _merge_cells(
        keyed(folder["cells"], start["cells"]),
        dict(enumerate(start["cells"])),
        keyed(attempt["cells"], start["cells"]),
    )
    if merged["nbformat_minor"] >= MINOR_WITH_IDS:
        _give_own_ids(merged["cells"])
    return merged


def _merge_cells(folder: Cells, start: Cells, attempt: Cells) -> list[Json]:
    for key, cell in start.items():
        remaining = [side[key] for side in (folder, attempt) if key in side]
        if len(remaining) == 1 and text_of(remaining[0]) != text_of(cell):
            raise _Conflict  # one deleted what the other edited
    order = merged_order(folder, start, attempt)
    if order is None:
        raise _Conflict
    return [
        _merge_cell(folder[key], start[key], attempt[key])
        if key in start
        else folder.get(key) or attempt[key]
        for key in order
    ]


def _merge_cell(folder: Json, start: Json, attempt: Json) -> Json:
    edited = [side for side in (folder, attempt) if text_of(side) != text_of(start)]
    has_run = [side for side in (folder, attempt) if _run_of(side) != _run_of(start)]
    leading = (edited or has_run or [folder])[0]
    other = attempt if leading is folder else folder
    cell = dict(_merge_values(leading, start, other))
    cell["source"] = leading["source"]
    run = _run_of(leading)
    if len(edited) == 2 and text_of(folder) != text_of(attempt):
        cell["source"] = _merge_sources(folder, start, attempt)
        run = {"outputs": [], "execution_count": None}
    if cell["cell_type"] == "code":
        if cell.pop("attachments", None):  # which only other kinds of cell can hold
            raise _Conflict
        return cell | run
    return {key: value for key, value in cell.items() if key not in _OF_A_RUN}


def _run_of(cell: Json) -> Json:
    return {"outputs": cell.get("outputs", []), "execution_count": cell.get("execution_count")}


def _merge_sources(*cells: Json) -> list[str]:
    # With a line ending, a line that is added below the last does not change that one.
    merged = merge_lines(*(f"{text_of(cell)[1]}\n".encode() for cell in cells))
    if merged is None:
        raise _Conflict
    return merged.decode().removesuffix("\n").splitlines(keepends=True)


def _merge_values(leading: Any, start: Any, other: Any, *, must_agree: bool = False) -> Any:
    """Key by key. Where both changed a value, `leading` has its way."""
    if other in (start, leading):
        return leading
    if leading == start:
        return other
    if not (isinstance(leading, dict) and isinstance(other, dict)):
        if must_agree:
            raise _Conflict
        return leading
    sides = leading, start if isinstance(start, dict) else {}, other
    merged = {}
    for key in leading | other:
        values = (side.get(key, _MISSING) for side in sides)
        value = _merge_values(*values, must_agree=must_agree or key in _WRITTEN_BY_HAND)
        if value is not _MISSING:
            merged[key] = value
    return merged


def _give_own_ids(cells: list[Json]) -> None:
    taken = set()
    for place, cell in enumerate(cells):
        if not cell.get("id") or cell["id"] in taken:
            cells[place] = cell | {"id": uuid.uuid4().hex[:8]}
        taken.add(cells[place]["id"])


def _indent_of(notebook: bytes) -> int:
    """Jupyter's is 1, and other editors differ. Keeping it keeps the diff small."""
    second_line = notebook[:200].partition(b"\n")[2]
    return len(second_line) - len(second_line.lstrip(b" ")) or 1
