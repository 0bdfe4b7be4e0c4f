"""A conversation as static HTML: no script, nothing fetched, `<details>` for folding."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Callable
from html import escape

from opencli_nb import places
from opencli_nb.conversation.model import Conversation, Step, Turn
from opencli_nb.render.elements import SCRIPTED, Look
from opencli_nb.render.steps import step_html
from opencli_nb.render.turns import ending_html, prompt_html
from opencli_nb.text import encodable

# Jupyter typesets HTML outputs, which would make a formula of the text between two prices.
ROOT_CLASSES = "oc-root tex2jax_ignore mathjax_ignore"
MAX_NESTING = 20  # subagents within subagents; deeper ones are drawn at the top


def conversation_html(conversation: Conversation, *, limit: int | None = None) -> str:
    """The whole conversation, to be shown with `stylesheet()`. Nothing is redacted here.

    `limit` cuts each output and diff at that many characters, and says so.
    """
    look = Look(folder=conversation.folder, limit=limit)
    turns = "".join(turn_html(turn, look) for turn in conversation.turns)
    return framed(turns, conversation, heading=True)


def framed(turns: str, conversation: Conversation, *, heading: bool) -> str:
    """Turns that are drawn already, under their conversation's heading."""
    top = SCRIPTED if conversation.scripted else ""
    if heading:
        title = f'<b class="oc-title">{escape(conversation.title or "Conversation")}</b>'
        top = f'{title} <span class="oc-where">{escape(conversation.folder)}</span> {top}'
    top = top and f'<div class="oc-heading">{top}</div>'
    return encodable(f'<div class="{ROOT_CLASSES} oc-static">{top}{turns}</div>')


def turn_html(turn: Turn, look: Look) -> str:
    steps = drawn_steps(turn, lambda step, inner: step_html(step, look, "".join(inner)))
    return (
        f'<div class="oc-turn">{prompt_html(turn, look)}'
        f'<div class="oc-steps">{"".join(steps)}</div>{ending_html(turn, look)}</div>'
    )


def drawn_steps(turn: Turn, draw: Callable[[Step, list[str]], str]) -> list[str]:
    """The turn's own steps. `draw` is given each with the drawn steps of its subagent."""
    children: dict[str | None, list[Step]] = defaultdict(list)
    for step, parent in zip(turn.steps, parents(turn.steps), strict=True):
        children[parent].append(step)

    def within(parent: str | None) -> list[str]:
        # Popped, so that steps which share an id are still drawn once each.
        return [draw(step, within(step.id)) for step in children.pop(parent, ())]

    return within(None)


def parents(steps: list[Step]) -> list[str | None]:
    """The step that each is drawn within. One whose parent is in another turn stands alone."""
    depths: dict[str | None, int] = {}
    found = []
    for step in steps:
        depth = depths.get(step.parent, MAX_NESTING) + 1
        nested = depth <= MAX_NESTING
        found.append(step.parent if nested else None)
        if step.kind == "tool":
            depths.setdefault(step.id, depth if nested else 0)
    return found


@functools.cache
def stylesheet(name: str = "conversation") -> str:
    """The CSS of `widgets/styles/<name>.css`, made small, as saved notebooks hold copies of it."""
    css = (places.shipped("widgets") / f"styles/{name}.css").read_text(encoding="utf-8")
    css = re.sub(r"/\*.*?\*/", "", css, flags=re.DOTALL)
    return re.sub(r"\s*([{};])\s*|\s+", lambda found: found[1] or " ", css).strip()
