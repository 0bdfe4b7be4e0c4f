"""A notebook as it is now: in the page that has it open, unsaved work included, or in its file."""

import asyncio
from collections.abc import Callable, Collection
from pathlib import Path

from opencli_nb.cells import labs
from opencli_nb.cells.files import apply_to_file, load_file, read_file
from opencli_nb.cells.model import Applied, Notebook, Plan
from opencli_nb.cells.protocol import ApplyPlan, ReadCells
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError

_TRIES = 3


async def read(path: Path, *, outputs: bool = False, pictures_of: Collection[str] = ()) -> Notebook:
    """A file gives all outputs and pictures, whatever is asked for."""
    shown = await labs.ask_page(path, ReadCells(str(path), outputs, list(pictures_of)))
    return shown or await asyncio.to_thread(read_file, path)


def exists(path: Path) -> bool:
    return path.exists() or path in labs.open_notebooks()


async def read_or_blank(path: Path) -> Notebook:
    return await read(path) if exists(path) else Notebook(cells=[])


async def whole_cells(path: Path, ids: Collection[str] | None = None) -> list[Json]:
    """Those cells, or all, in nbformat's shape and with their outputs uncut."""
    for _ in range(_TRIES):
        shown = await labs.ask_page(path, ReadCells(str(path), False, []))
        if shown is None:
            cells = (await asyncio.to_thread(load_file, path))["cells"]
            return [cell for cell in cells if ids is None or cell["id"] in ids]
        # A page gives them so only for the cells of a plan. This one changes nothing.
        plan = Plan(expected={c.id: c.source for c in shown.cells if ids is None or c.id in ids})
        applied = await labs.ask_page(path, ApplyPlan(str(path), plan))
        if applied and not applied.has_conflict:
            return [applied.before[id_] for id_ in plan.expected]
    raise OpencliError(f"{path.name} keeps changing, so it could not be read. Try again.")


async def change(path: Path, plan_for: Callable[[Notebook], Plan]) -> tuple[Notebook, Applied]:
    """Returns the notebook as it was, once the change is there. `plan_for` may refuse it."""
    for _ in range(_TRIES):
        notebook = await read_or_blank(path)
        plan = plan_for(notebook)
        applied = await labs.ask_page(path, ApplyPlan(str(path), plan))
        applied = applied or await asyncio.to_thread(apply_to_file, path, plan)
        if not applied.has_conflict:
            return notebook, applied
    raise OpencliError(f"{path.name} keeps changing, so nothing was changed. Try again.")
