"""What the agent is told of the document in front of the person, and only as far as it is new."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from opencli_nb.cells import documents, labs
from opencli_nb.cells.model import Cell, Focus
from opencli_nb.cells.naming import short_ids
from opencli_nb.cells.reading import has_failed, show
from opencli_nb.conversation.model import Attachment, Json
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.values.summaries import cut

BUDGET = 24_000  # bytes
FOCUS_KINDS = ("open file", "open notebook")
_LONGEST_SELECTION = 8_000
_SECONDS_TO_READ = 10  # a browser may have put the page to sleep
_WRITTEN_EARLIER = "They wrote this message earlier. The cells are told as they are now."


@dataclass
class _Told:
    """Of one notebook."""

    sources: dict[str, str] = field(default_factory=dict)  # in the notebook's order
    whole: set[str] = field(default_factory=set)  # the others were only outlined
    outputs: dict[str, list[Json]] = field(default_factory=dict)


class FocusTeller:
    def __init__(self) -> None:
        self._notebooks: dict[str, _Told] = {}
        self._heading = ""  # the latest

    def forget(self) -> None:
        """The agent may not have what it was told, as after a summary."""
        self._notebooks.clear()
        self._heading = ""

    def note_edit(self, path: str, cells: Sequence[Cell], touched: Sequence[str]) -> None:
        """The agent knows what it has done itself."""
        if told := self._notebooks.get(path):
            known = told.sources | {cell.id: cell.source for cell in cells if cell.id in touched}
            present = {cell.id: known[cell.id] for cell in cells if cell.id in known}
            gone = {id_: known[id_] for id_ in known.keys() - present.keys() - set(touched)}
            told.sources = present | gone  # what the user has deleted is still to be told
            told.whole.update(touched)

    def tell(self, focus: Focus, name: str) -> tuple[Attachment, list[Cell]]:
        """Also returns the cells whose source is in it."""
        heading = _heading(focus, name)
        news, whole = ("", []) if focus.cells is None else self._news(focus, focus.cells)
        attachment = Attachment(name=name, kind=FOCUS_KINDS[focus.cells is not None])
        attachment.unchanged = heading == self._heading and not news
        if not attachment.unchanged:
            attachment.text = f"{heading}\n{news}".strip()
        self._heading = heading
        return attachment, whole

    def _news(self, focus: Focus, cells: list[Cell]) -> tuple[str, list[Cell]]:
        is_first = focus.path not in self._notebooks
        told = self._notebooks.setdefault(focus.path, _Told())
        chief = (focus.failed, focus.active)

        def is_news(cell: Cell) -> bool:
            if told.sources.get(cell.id) != cell.source:
                return True
            has_other_outputs = told.outputs.get(cell.id, []) != cell.outputs
            return cell.id in chief and (cell.id not in told.whole or has_other_outputs)

        places = {cell.id: place for place, cell in enumerate(cells)}
        centre = places.get(focus.active or "", 0)
        wanted = sorted(
            filter(is_news, cells), key=lambda c: (c.id not in chief, abs(places[c.id] - centre))
        )
        deleted = [id_ for id_ in told.sources if id_ not in places]
        order = [id_ for id_ in told.sources if id_ in places]
        has_moved = order != [id_ for id_ in places if id_ in told.sources]
        shown = show(cells, wanted, outlined=None if has_moved else (), budget=BUDGET)
        told.sources = {cell.id: cell.source for cell in cells}
        told.whole.difference_update(cell.id for cell in wanted)
        told.whole.update(cell.id for cell in shown.whole)
        told.outputs |= {cell.id: cell.outputs for cell in shown.whole if cell.id in chief}
        parts = [shown.text]
        if shown.text and not is_first:
            parts.insert(0, "Only what has changed since you were last told:")
        if deleted:
            parts.append(cut(f"Deleted since then: {', '.join(deleted)}", 2000))
        return "\n".join(filter(None, parts)), shown.whole


async def as_it_is_now(focus: Focus) -> Focus:
    """For a message that has waited. A notebook that cannot be read is only named."""
    if focus.cells is None:
        return focus
    path = labs.after_renames(Path(focus.path), since=focus.taken or 0)
    with swallowing(OpencliError, OSError):  # a timeout is one of these
        notebook = await asyncio.wait_for(documents.read(path, outputs=True), _SECONDS_TO_READ)
        still_fails = any(cell.id == focus.failed and has_failed(cell) for cell in notebook.cells)
        failed = focus.failed if still_fails else None
        cells = [
            cell if cell.id in (focus.active, failed) else replace(cell, outputs=[])
            for cell in notebook.cells
        ]
        return replace(focus, path=str(path), cells=cells, failed=failed, has_waited=True)
    return replace(focus, path=str(path), cells=None)


def failure_to_fix(focus: Focus | None) -> tuple[str, ...] | None:
    """What a click on "Fix this" is about. It is the same after a rerun that fails alike."""
    if not focus or not focus.asks_for_fix:
        return None
    outputs = next((cell.outputs for cell in focus.cells or () if cell.id == focus.failed), [])
    errors = [f"{each['ename']}: {each.get('evalue')}" for each in outputs if "ename" in each]
    return focus.path, focus.failed or "", *errors


def _heading(focus: Focus, name: str) -> str:
    facts = [f"The user has {name} in front of them."]
    if focus.cells is not None:
        names = short_ids(focus.cells)
        facts.append(f"It has {len(names):,} cells, and the notebook tools use it by default.")
        facts.append("You can edit the cells that are shown here without reading them first.")
        if focus.active in names:
            facts.append(f"The active cell is {names[focus.active]}.")
        if focus.failed in names:
            facts.append(f"The last error was in cell {names[focus.failed]}.")
        if focus.python:
            facts.append(
                f"Its kernel runs {focus.python}, which your shell's `python` and `pip` may not. "
                "Use that path to check or install packages for it."
            )
        if focus.has_waited:
            facts.append(_WRITTEN_EARLIER)
    elif focus.path.endswith(".ipynb"):  # chosen in the file browser, say
        facts.append("Give it as `path` to the notebook tools, whose default may be another.")
    elif focus.line:
        facts.append(f"They are at line {focus.line}.")
    heading = " ".join(facts)
    if focus.selection:
        return f"{heading}\n<selected>\n{cut(focus.selection, _LONGEST_SELECTION)}\n</selected>"
    return heading
