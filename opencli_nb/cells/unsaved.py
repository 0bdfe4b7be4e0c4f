"""What an agent has done in a page and the page has not saved, and how that goes into the file."""

import time
from dataclasses import dataclass, field
from datetime import datetime

from opencli_nb.cells.files import MINOR_WITH_IDS
from opencli_nb.cells.protocol import UnsavedCell, UnsavedCells
from opencli_nb.conversation.model import Json


@dataclass(frozen=True)
class Unsaved:
    """Of one notebook in one page. It has none of the user's own unsaved work."""

    report: UnsavedCells  # the latest
    cells: dict[str, UnsavedCell] = field(default_factory=dict)
    since: float = field(default_factory=time.time)

    def after(self, report: UnsavedCells) -> "Unsaved":
        known = self.cells | {cell.id: cell for cell in report.news}
        return Unsaved(report, {id_: known[id_] for id_ in report.ids if id_ in known}, self.since)

    def put_into(self, notebook: Json, modified: datetime) -> bool:
        """Whether that has changed `notebook`, which is the file's content as of `modified`."""
        is_same_file = modified == datetime.fromisoformat(self.report.file_modified)
        stored = notebook["cells"]
        if not all("id" in cell for cell in stored):  # an older format, so the page made up ids
            if not is_same_file or len(stored) != len(self.report.file_ids):
                raise ValueError("The file has changed, and its cells have no ids.")
            stored = [
                {**cell, "id": id_} for cell, id_ in zip(stored, self.report.file_ids, strict=True)
            ]
        in_file = {cell["id"]: cell for cell in stored}
        cells = dict(in_file)
        for id_, unsaved in self.cells.items():
            if not _may_replace(unsaved, in_file.get(id_), is_same_file=is_same_file):
                continue
            if unsaved.cell:
                cells[id_] = _with_metadata_of(in_file.get(id_), unsaved.cell)
            else:
                cells.pop(id_, None)
        moved = {id_ for id_, unsaved in self.cells.items() if unsaved.is_placed}
        moved &= set(self.report.order)  # one that the user has deleted since keeps its place
        order = [id_ for id_ in in_file if id_ in cells and id_ not in moved]
        _place_the_rest(order, [id_ for id_ in self.report.order if id_ in cells])
        order += sorted(cells.keys() - set(order))  # the user has deleted it since
        merged = [cells[id_] for id_ in order]
        if merged == stored:
            return False
        notebook["cells"] = merged
        notebook["nbformat_minor"] = max(notebook["nbformat_minor"], MINOR_WITH_IDS)
        return True


def _may_replace(unsaved: UnsavedCell, stored: Json | None, *, is_same_file: bool) -> bool:
    """Never what someone has saved since, and a cell that was only run keeps its saved source."""
    source = _source(stored)
    if source == _source(unsaved.cell) or source in unsaved.replaced:
        return True
    return is_same_file and bool(unsaved.replaced)


def _with_metadata_of(stored: Json | None, cell: Json) -> Json:
    """Tags and the like are the user's. Trust belongs to the outputs."""
    if not stored or stored["cell_type"] != cell["cell_type"]:
        return cell
    metadata = {name: value for name, value in stored["metadata"].items() if name != "trusted"}
    if "trusted" in cell["metadata"]:
        metadata["trusted"] = cell["metadata"]["trusted"]
    return {**cell, "metadata": metadata}


def _source(cell: Json | None) -> str | None:
    return "".join(cell["source"]) if cell else None


def _place_the_rest(order: list[str], in_page: list[str]) -> None:
    """Each goes below the nearest cell above it in the page that the file has too."""
    placed = set(order)
    for above, id_ in zip([None, *in_page], in_page, strict=False):
        if id_ not in placed:
            order.insert(order.index(above) + 1 if above else 0, id_)
