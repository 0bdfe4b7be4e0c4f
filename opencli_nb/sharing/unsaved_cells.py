"""A notebook to hand over has what its author and the agent saw, saved or not. It blocks."""

from collections.abc import Iterator
from pathlib import Path

from opencli_nb.agent import runner
from opencli_nb.cells import documents
from opencli_nb.cells.files import (
    MINOR_WITH_IDS,
    as_cell,
    as_stored,
    load_file,
    notebook_bytes,
    stored_cells,
)
from opencli_nb.cells.history import load_history
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.versions import content_id
from opencli_nb.logs import swallowing
from opencli_nb.recording.cell_states import source_id
from opencli_nb.recording.format import NotebookVisit, RecordedTurn, apply_states
from opencli_nb.recording.inputs import UNREADABLE, Hashes
from opencli_nb.recording.originals import earlier_content


def with_unsaved_cells(path: Path) -> Json:
    """The file's content, with the cells of the page that has it open."""
    notebook = load_file(path)
    cells = runner.submit(documents.whole_cells(path)).result()
    if cells != notebook["cells"]:
        notebook |= {"cells": [*map(as_stored, cells)], "nbformat_minor": MINOR_WITH_IDS}
    return notebook


def follows_on(earlier: list[RecordedTurn], visit: NotebookVisit) -> bool:
    """Whether replaying the earlier turns leaves the notebook as this one found it."""
    visits = (each for last in earlier[-1:] for each in last.notebooks if each.path == visit.path)
    return any(list(each.left.items()) == list(visit.found.items()) for each in visits)


def unsaved_states(
    turns: list[RecordedTurn], folder: Path, contents: dict[str, bytes]
) -> dict[tuple[int, str], str]:
    """By a turn's position and path, the id of each notebook that it found unlike its file.

    Their content is added to `contents`, unless one of the cells is no longer known.
    """
    states = {}
    files: Hashes = {}
    for position, recorded in enumerate(turns):
        apply_states(files, recorded.inputs)
        for visit in (visit for visit in recorded.notebooks if visit.found and not visit.own):
            if visit.path not in recorded.inputs and follows_on(turns[:position], visit):
                continue
            saved = stored_cells(earlier_content(files.get(visit.path, ""), folder) or b"")
            keys = [_key(cell, folder) for cell in saved or ()]
            # With no copy or no ids to compare, the file has to do.
            if saved is None or keys == list(visit.found.items()):
                continue
            content = _as_found(visit, [*_kept_cells(visit.path, turns), *saved], folder)
            states[position, visit.path] = content_id(content) if content else UNREADABLE
            if content:
                contents[content_id(content)] = content
        apply_states(files, recorded.left)
    return states


def _kept_cells(name: str, turns: list[RecordedTurn]) -> Iterator[Json]:
    """Those that were kept for a revert."""
    for recorded in reversed(turns):
        if history := load_history(recorded.turn.id).notebooks.get(name):
            yield from map(as_stored, filter(None, history.before.cells.values()))


def _as_found(visit: NotebookVisit, earlier: list[Json], folder: Path) -> bytes | None:
    with swallowing(OpencliError, KeyError):
        notebook = with_unsaved_cells(folder / visit.path)
        known = {_key(cell, folder): cell for cell in [*notebook["cells"], *earlier]}
        return notebook_bytes(notebook | {"cells": [known[key] for key in visit.found.items()]})
    return None


def _key(cell: Json, folder: Path) -> tuple[str, str]:
    return cell["id"], source_id(as_cell(cell).source, folder)
