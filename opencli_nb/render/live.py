"""A conversation as parts that a page keeps up to date one by one.

A token redraws one block of one answer, so its cost does not grow with the history.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from opencli_nb.conversation.model import Step, Turn
from opencli_nb.render.elements import DrawOptions
from opencli_nb.render.html import ending_html, ending_key, parents
from opencli_nb.render.markdown import GrowingMarkdown
from opencli_nb.render.prompts import prompt_html
from opencli_nb.render.steps import step_html, step_key
from opencli_nb.text import encodable

SLOT = "<div data-slot></div>"  # where a part's own parts go
FIRST_LIMIT = 6_000  # characters of an output or diff, until someone asks for more
_MORE = 20  # times as many, at each asking
_STEP_KEY = re.compile("step:[^/]*")  # with a slash, it is a block of a step


class Part(NamedTuple):
    """Replaces the part with its key, else goes at the end of its parent. No HTML removes it."""

    key: str
    parent: str
    html: str | None


class LiveThread:
    """Remembers what a page has of each turn, and gives the parts that it lacks."""

    def __init__(self, folder: Callable[[], str] = lambda: "") -> None:
        self._folder = folder
        self._drawn: dict[str, dict[str, Part]] = {}  # by turn, then key; parents come first
        self._growing: dict[str, GrowingMarkdown] = {}
        self._limits: dict[str, int] = {}

    def has(self, turn_id: str) -> bool:
        return turn_id in self._drawn

    def parts(self, turns: Iterable[Turn]) -> list[Part]:
        """All that has been drawn of these turns, for a page that has nothing."""
        return [part for turn in turns for part in self._drawn.get(turn.id, {}).values()]

    def draw(self, turn: Turn, steps: Collection[str] | None = None) -> list[Part]:
        """What has changed in a turn, looking only at the steps with these ids if given."""
        if not self.has(turn.id):
            steps = None
        drawn = self._drawn.setdefault(turn.id, {})
        changed = []
        for part in self._parts(turn, steps, drawn):
            known = drawn.get(part.key)
            if part.html is None:
                if drawn.pop(part.key, None):
                    changed.append(part)
            elif not known or known.html != part.html:
                drawn[part.key] = part
                changed.append(part)
        return changed

    def remove(self, turn_id: str) -> list[Part]:
        return [Part(f"turn:{turn_id}", "", None)] if self._drawn.pop(turn_id, None) else []

    def expand(self, key: str) -> str | None:
        """Show more of a part at the next drawing. Returns the id of its turn."""
        self._limits[key] = self._limits.get(key, FIRST_LIMIT) * _MORE
        return next((turn for turn, drawn in self._drawn.items() if key in drawn), None)

    def _parts(
        self, turn: Turn, wanted: Collection[str] | None, drawn: Collection[str]
    ) -> Iterator[Part]:
        key = f"turn:{turn.id}"
        inside = f"steps:{turn.id}"
        if wanted is None:
            yield Part(key, "thread", '<div class="oc-turn" data-slot></div>')
            yield _part(f"prompt:{turn.id}", key, prompt_html(turn, self._options("")))
            yield Part(inside, key, SLOT)
        steps = list(turn.steps)  # a replay fills them in from another thread
        yield from self._withdrawn(steps, wanted, drawn)
        within = parents(steps)
        nesting = set(within)
        gaining = {step.parent for step in steps if step.parent and step_key(step) not in drawn}
        for step, parent in zip(steps, within, strict=True):
            if wanted is None or step.id in wanted or step.id in gaining:
                place = inside if parent is None else f"step:{parent}"
                yield from self._step_parts(step, place, step.id in nesting, drawn)
        ending = ending_key(turn)
        yield _part(ending, key, ending_html(turn, self._options(ending)))

    def _withdrawn(
        self, steps: list[Step], wanted: Collection[str] | None, drawn: Collection[str]
    ) -> Iterator[Part]:
        """The removal of each step that was drawn and has since left its turn."""
        if wanted is None:
            wanted = [key.removeprefix("step:") for key in drawn if _STEP_KEY.fullmatch(key)]
        for step_id in set(wanted).difference(step.id for step in steps):
            key = f"step:{step_id}"
            self._growing.pop(key, None)
            yield from _removed_blocks(key, 0, drawn)
            yield Part(key, "", None)

    def _step_parts(
        self, step: Step, place: str, nests: bool, drawn: Collection[str]
    ) -> Iterator[Part]:
        key = step_key(step)
        blocks = []
        if step.status == "running" and step.kind in ("text", "thinking"):
            blocks = self._growing.setdefault(key, GrowingMarkdown()).blocks(step.text)
        else:
            self._growing.pop(key, None)
        yield from _removed_blocks(key, len(blocks), drawn)
        inner = SLOT if blocks or nests else ""
        yield _part(key, place, step_html(step, self._options(key), inner))
        for number, block in enumerate(blocks):
            yield Part(f"{key}/{number}", key, block)

    def _options(self, key: str) -> DrawOptions:
        return DrawOptions(self._folder(), live=True, limit=self._limits.get(key, FIRST_LIMIT))


def _removed_blocks(key: str, number: int, drawn: Collection[str]) -> Iterator[Part]:
    while f"{key}/{number}" in drawn:
        yield Part(f"{key}/{number}", key, None)
        number += 1


def _part(key: str, parent: str, html: str) -> Part:
    return Part(key, parent, encodable(html))
