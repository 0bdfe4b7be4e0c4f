"""A notebook that no page has open. What is not touched is written back as it was. It blocks."""

import hashlib
import json
import os
import stat
from pathlib import Path

from opencli_nb import places
from opencli_nb.cells.model import Applied, Cell, Notebook, Plan
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.announcements import Announcement, name_of, with_missing_folders
from opencli_nb.files import SHARED, write_atomically
from opencli_nb.logs import swallowing
from opencli_nb.stored import lock_for

LARGEST = 500 * 2**20
MINOR_WITH_IDS = 5
# What using JSON as a notebook raises, if it is none.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_PYTHON = {"name": "python3", "display_name": "Python 3", "language": "python"}


def read_file(path: Path) -> Notebook:
    content = load_file(path)
    kernel = content["metadata"].get("kernelspec", {}).get("name", "")
    return Notebook(cells=[*map(as_cell, content["cells"])], kernel=kernel)


def apply_to_file(path: Path, plan: Plan) -> Applied:
    """A notebook that does not exist is made."""
    key = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
    with lock_for(places.cache_home() / "notebooks" / key):
        content = load_file(path) if path.exists() else _blank()
        cells = {cell["id"]: cell for cell in content["cells"]}
        if _has_conflict(plan, cells):
            return Applied(has_conflict=True)
        before = {id_: dict(cells[id_]) for id_ in plan.expected if id_ in cells}
        order = [id_ for id_ in cells if id_ not in plan.removed]
        for id_, rewritten in plan.rewritten.items():
            fields = ("source", "outputs", "execution_count")
            cells[id_] = as_stored(cells[id_] | {k: rewritten[k] for k in fields if k in rewritten})
        for placement in plan.placed:
            if placement.cell:
                cells[placement.id] = as_stored(placement.cell)
            else:
                order.remove(placement.id)
            order.insert(order.index(placement.after) + 1 if placement.after else 0, placement.id)
        content["cells"] = [cells[id_] for id_ in order]
        content["nbformat_minor"] = max(content.get("nbformat_minor", 0), MINOR_WITH_IDS)
        _write(path, content)
    return Applied(has_conflict=False, before=before)


def as_cell(stored: Json) -> Cell:
    return Cell(
        id=stored["id"],
        type=stored["cell_type"],
        source="".join(stored["source"]),
        count=stored.get("execution_count"),
        outputs=stored.get("outputs", []),
    )


def stored_cells(content: bytes) -> list[Json] | None:
    """Those of a copy of a notebook. None if it is damaged, or its cells have no ids."""
    with swallowing(*MALFORMED):
        cells: list[Json] = json.loads(content)["cells"]
        return cells if all(map(as_cell, cells)) else None
    return None


def _has_conflict(plan: Plan, cells: dict[str, Json]) -> bool:
    sources = {id_: "".join(cell["source"]) for id_, cell in cells.items()}
    anchors = {placement.after for placement in plan.placed} - {None, *plan.expected}
    is_as_expected = all(sources.get(id_) == source for id_, source in plan.expected.items())
    return not (is_as_expected and anchors <= cells.keys())


def load_file(path: Path) -> Json:
    try:
        if path.stat().st_size > LARGEST:
            raise OpencliError(f"{path.name} is over 500 MB. Clear its outputs first.")
        content: Json = json.loads(path.read_bytes())
        if content["nbformat"] != 4:
            raise OpencliError(
                f"{path.name} is not in format 4. Open and save it in Jupyter first."
            )
        content.setdefault("metadata", {})
        _tidy(content["cells"])
    except OSError as error:
        raise OpencliError(f"Cannot read {path}: {error.strerror}.") from None
    except MALFORMED as error:
        raise OpencliError(
            f"{path.name} is not a notebook, or is damaged: {error!r:.200}"
        ) from None
    return content


def _tidy(cells: list[Json]) -> None:
    """Older notebooks have no ids, and a merge can repeat one."""
    taken = {cell.get("id") for cell in cells}
    used = set()
    for index, cell in enumerate(cells):
        if not isinstance(cell.get("id"), str) or cell["id"] in used:
            cell["id"] = f"cell-{index}"
            while cell["id"] in taken:
                cell["id"] += "-"
        used.add(cell["id"])
        cell.setdefault("metadata", {}).pop("trusted", None)  # no file can vouch for itself
        as_cell(cell)


def as_stored(cell: Json) -> Json:
    """As Jupyter writes one, so that its next save changes no line."""
    metadata = {key: value for key, value in cell["metadata"].items() if key != "trusted"}
    source = "".join(cell["source"]).splitlines(keepends=True)
    return dict(sorted((cell | {"source": source, "metadata": metadata}).items()))


def _blank() -> Json:
    return {"cells": [], "metadata": {"kernelspec": _PYTHON}, "nbformat": 4, "nbformat_minor": 5}


def notebook_bytes(content: Json, indent: int = 1) -> bytes:
    text = json.dumps(content, indent=indent, ensure_ascii=False) + "\n"
    return text.encode(errors="backslashreplace")  # half a character is escaped, as in JSON


def _write(path: Path, content: Json) -> None:
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
    if mode is not None and not os.access(path, os.W_OK):
        raise OpencliError(f"{path.name} is read-only.")
    # As a save in Jupyter is: a turn lists the cells that it changed, and not the file as well.
    announcement = Announcement(with_missing_folders(name_of(path)), "editor")
    try:
        write_atomically(path, notebook_bytes(content), mode=mode or SHARED)
        if mode is not None:
            path.chmod(mode)  # which the umask may have narrowed
    finally:
        announcement.end()
