"""Cells as a model is given them, within a budget however large the notebook is."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from opencli_nb.cells.model import Cell
from opencli_nb.cells.naming import short_ids
from opencli_nb.conversation.model import Image, Json
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.text import one_line, shortened, without_terminal_codes
from opencli_nb.values.pictures import picture_of
from opencli_nb.values.summaries import cut

BUDGET = 40_000  # bytes of UTF-8, which follow tokens better than characters do
MOST_PICTURES = 4
_OUTLINE_SHARE = 0.6  # of the budget, at most
_OUTPUT_OF_A_CELL = 2_000
_OUTPUT_OF_THE_FEW = 8_000
_FEW = 4
_FIRST_WORDS = (70, 40, 24)  # characters on an outline's line, as far as there is room
_PICTURES = ("image/png", "image/jpeg")
_TEXTS = ("text/markdown", "text/plain", "text/latex", "text/html")
_OUTLINE_NOTE = (
    "Lines that start with # are cells that are not shown: place, id, start. "
    'Read those with `cells`, by id or as "#20-40".'
)


@dataclass
class Shown:
    text: str
    whole: list[Cell] = field(default_factory=list)  # those whose source is in it


def show(
    cells: Sequence[Cell],
    wanted: Sequence[Cell],
    *,
    outlined: Collection[str] | None = None,
    pictured: Collection[str] = (),
    budget: int = BUDGET,
) -> Shown:
    """As many of `wanted` as fit, the first first, among an outline of the others.

    `outlined` narrows that outline to these ids. `pictured` are those whose pictures follow.
    """
    characters = budget
    while True:
        shown = _within(cells, wanted, outlined, pictured, characters)
        size = len(shown.text.encode())
        if size <= budget:
            return shown
        characters = min(characters * 9 // 10, len(shown.text) * budget // size)


def _within(
    cells: Sequence[Cell],
    wanted: Sequence[Cell],
    outlined: Collection[str] | None,
    pictured: Collection[str],
    budget: int,
) -> Shown:
    names = short_ids(cells)
    numbers = {cell.id: number for number, cell in enumerate(cells, 1)}
    output_limit = _OUTPUT_OF_THE_FEW if len(wanted) <= _FEW else _OUTPUT_OF_A_CELL
    listed = {*numbers} if outlined is None else {*outlined, *(cell.id for cell in wanted)}
    lines = _outline([c for c in cells if c.id in listed], names, numbers, budget * _OUTLINE_SHARE)
    room = budget - sum(len(line) + 1 for line in lines.values()) - 4 * len(_OUTLINE_NOTE)
    whole: list[Cell] = []
    for cell in wanted:
        outputs = cut(_outputs_text(cell, cell.id in pictured), output_limit)
        block = _block(cell, names[cell.id], numbers[cell.id], outputs)
        added = len(block) - len(lines.get(cell.id, ""))
        if added > room and whole:
            break
        lines[cell.id] = cut(block, room + len(lines.get(cell.id, "")))
        if added > room:  # the agent must not take its two ends for all of it
            break
        room -= added
        whole.append(cell)
    parts = [lines[cell.id] for cell in cells if cell.id in lines]
    if unlisted := len(listed - lines.keys()):
        parts.append(f"[{unlisted:,} more cells are not listed, of {len(cells):,} in all.]")
    if len(listed) > len(whole):
        parts.append(_OUTLINE_NOTE)
    return Shown(cut("\n".join(parts), budget), whole)


def with_pictures(cells: Iterable[Cell]) -> list[str]:
    """The ids of the first that have any, as far as pictures are sent."""
    ids = [cell.id for cell in cells for output in cell.outputs if _picture_kind(output)]
    return list(dict.fromkeys(ids[:MOST_PICTURES]))


def pictures_in(cells: Iterable[Cell]) -> list[Image]:
    """It blocks, to fit them to what the model takes."""
    found = [(_picture_kind(output), output) for cell in cells for output in cell.outputs]
    images = []
    for kind, output in [pair for pair in found if pair[0]][:MOST_PICTURES]:
        with swallowing(OpencliError):  # a damaged one must not cost the rest
            if picture := picture_of(Image(kind, "".join(output["data"][kind]))):
                images.append(picture.image)
    return images


def has_failed(cell: Cell) -> bool:
    return any(output.get("output_type") == "error" for output in cell.outputs)


def _outline(
    cells: list[Cell], names: dict[str, str], numbers: dict[str, int], room: float
) -> dict[str, str]:
    def line(cell: Cell, longest: int) -> str:
        kind = "" if cell.type == "code" else f"({cell.type}) "
        failed = "(failed) " if has_failed(cell) else ""
        start = shortened(one_line(cell.source[:200]), longest)
        return f"#{numbers[cell.id]} {names[cell.id]} {kind}{failed}{start}"

    for longest in _FIRST_WORDS:
        lines = {cell.id: line(cell, longest) for cell in cells}
        if sum(map(len, lines.values())) + len(lines) <= room:
            return lines
    fitting = {}
    for id_, text in lines.items():
        room -= len(text) + 1
        if room < 0:
            break
        fitting[id_] = text
    return fitting


def _block(cell: Cell, name: str, number: int, outputs: str) -> str:
    facts = f'id="{name}" place="{number}" type="{cell.type}"'
    if cell.running:
        facts += ' running="now"'
    elif cell.count:
        facts += f' execution_count="{cell.count}"'
    shown = f"<output>\n{outputs}\n</output>\n" if outputs else ""
    source = f"{cell.source}\n" if cell.source else ""
    return f"<cell {facts}>\n{source}{shown}</cell>"


def _outputs_text(cell: Cell, is_pictured: bool) -> str:
    texts = (_output_text(output, is_pictured) for output in cell.outputs)
    joined = "\n".join(cut(text, _OUTPUT_OF_THE_FEW).rstrip() for text in texts if text)
    return without_terminal_codes(joined)


def _output_text(output: Json, is_pictured: bool) -> str:
    if output.get("output_type") == "error":
        summary = f"{output.get('ename')}: {output.get('evalue')}"
        return "\n".join(output.get("traceback") or ()) or summary
    if _picture_kind(output):
        return (
            "[A picture, which follows.]"
            if is_pictured
            else "[A picture. Name this cell to see it.]"
        )
    data = output.get("data") or {"text/plain": output.get("text", "")}
    kind = next((kind for kind in _TEXTS if kind in data), None)
    return "".join(data[kind]) if kind else f"[Output of type {', '.join(data)}]"


def _picture_kind(output: Json) -> str:
    return next((kind for kind in _PICTURES if kind in output.get("data", ())), "")
