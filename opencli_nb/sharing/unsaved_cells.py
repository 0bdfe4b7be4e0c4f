"""A notebook to hand over has what its author sees, saved or not."""

from pathlib import Path

from opencli_nb.cells.files import MINOR_WITH_IDS, as_cell, as_stored, load_file
from opencli_nb.cells.model import Cell
from opencli_nb.conversation.model import Json
from opencli_nb.recording.cell_states import cells_at


def with_unsaved_cells(path: Path) -> Json:
    """The file's content, with the cells of the page that has it open. It blocks."""
    notebook = load_file(path)
    shown = cells_at(path)
    if shown is not None:
        saved = {cell["id"]: cell for cell in notebook["cells"]}
        notebook["cells"] = [stored_cell(cell, saved.get(cell.id)) for cell in shown]
        notebook["nbformat_minor"] = max(notebook.get("nbformat_minor", 0), MINOR_WITH_IDS)
    return notebook


def stored_cell(cell: Cell, known: Json | None) -> Json:
    """In nbformat's shape. It has the outputs of the `known` one only if it has its source."""
    if known is None or known["cell_type"] != cell.type:
        known = {"cell_type": cell.type, "id": cell.id, "metadata": {}}
    elif as_cell(known).source == cell.source:
        return known
    not_run: Json = {"outputs": [], "execution_count": None} if cell.type == "code" else {}
    return as_stored(known | {"source": cell.source} | not_run)
