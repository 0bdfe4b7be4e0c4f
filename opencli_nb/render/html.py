"""A conversation as static HTML: no script, nothing fetched, `<details>` for folding."""

import functools
import re
import time
from collections import defaultdict
from collections.abc import Callable
from html import escape

from opencli_nb import places
from opencli_nb.conversation.model import Conversation, Step, Todo, Turn
from opencli_nb.durations import elapsed_text
from opencli_nb.render import words
from opencli_nb.render.changes import turn_changes_html
from opencli_nb.render.code import code_html
from opencli_nb.render.elements import SCRIPTED, DrawOptions, badge, button, fold
from opencli_nb.render.prompts import plain_words, prompt_html
from opencli_nb.render.steps import pretty_json, step_html
from opencli_nb.text import encodable

# Jupyter typesets HTML outputs, which would make a formula of the text between two prices.
ROOT_CLASSES = "oc-root tex2jax_ignore mathjax_ignore"
MAX_NESTING = 20  # subagents within subagents; deeper ones are drawn at the top
_TODO_MARKS = {"completed": "☑", "in_progress": "▸"}
_CONTINUE = "You were cut off. Check how far your last step got, and continue."


def conversation_html(conversation: Conversation, *, limit: int | None = None) -> str:
    """The whole conversation, to be shown with `stylesheet()`. Nothing is redacted here.

    `limit` cuts each output and diff at that many characters, and says so.
    """
    options = DrawOptions(folder=conversation.folder, limit=limit)
    turns = "".join(turn_html(turn, options) for turn in conversation.turns)
    return framed(turns, conversation, heading=True)


def framed(turns: str, conversation: Conversation, *, heading: bool) -> str:
    """Turns that are drawn already, under their conversation's heading."""
    top = SCRIPTED if conversation.scripted else ""
    if heading:
        title = f'<b class="oc-title">{escape(conversation.title or "Conversation")}</b>'
        top = f'{title} <span class="oc-where">{escape(conversation.folder)}</span> {top}'
    top = top and f'<div class="oc-heading">{top}</div>'
    return encodable(f'<div class="{ROOT_CLASSES} oc-static">{top}{turns}</div>')


def turn_html(turn: Turn, options: DrawOptions) -> str:
    steps = drawn_steps(turn, lambda step, inner: step_html(step, options, "".join(inner)))
    return (
        f'<div class="oc-turn">{prompt_html(turn, options)}'
        f'<div class="oc-steps">{"".join(steps)}</div>{ending_html(turn, options)}</div>'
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


def ending_key(turn: Turn) -> str:
    return f"ending:{turn.id}"


def ending_html(turn: Turn, options: DrawOptions) -> str:
    html = _todos(turn.todos)
    if not turn.finished:
        return html
    if turn.value is not None:
        value = options.clipped(
            pretty_json(turn.unwrapped_value),
            lambda text: code_html(text, "json"),
            ending_key(turn),
        )
        html += fold('<b class="oc-label">Value</b>', value)
    if turn.error:
        can_retry = options.live and turn.prompt
        again = button("Try again", "SendAgain", turn_id=turn.id) if can_retry else ""
        if can_retry and (turn.resets_at or 0) > time.time():
            again += button("Go on at the reset", "SendAgain", turn_id=turn.id, wait_for_reset=True)
        html += f'<div class="oc-error" role="alert">{plain_words(turn.error)} {again}</div>'
    if turn.cut_off:
        go_on = button("Continue", "SendDraft", "primary", prompt=_CONTINUE) if options.live else ""
        html += f'<div class="oc-cut-off"><span>{turn.cut_off}</span> {go_on}</div>'
    if turn.is_unsent:
        send = button("Send now", "SendAgain", turn_id=turn.id)
        withdraw = button("Withdraw", "TakeBack", turn_id=turn.id)
        buttons = f"{send} {withdraw}" if options.live else ""
        return f'<div class="oc-footer">Not sent {buttons}</div>'
    return html + turn_changes_html(turn, options, ending_key(turn)) + _footer(turn)


def _todos(todos: list[Todo]) -> str:
    items = "".join(
        f'<li class="oc-is-{escape(todo.status)}">'
        f"<span>{_TODO_MARKS.get(todo.status, '☐')}</span>{escape(todo.text)}</li>"
        for todo in todos
    )
    return items and f'<ul class="oc-todos" aria-label="Todos">{items}</ul>'


def _footer(turn: Turn) -> str:
    usage = turn.usage
    facts = []
    if turn.status == "stopped" and not turn.cut_off:
        facts.append("Stopped")
    if turn.fallback_from:
        facts.append(f"{turn.model} in place of {turn.fallback_from}")
    if turn.duration is not None:
        facts.append(elapsed_text(turn.duration))
    if usage.tokens:
        facts.append(f"{words.short_number(usage.tokens)} tokens")
    if usage.cost_usd:
        when = " when recorded" if turn.replayed else ""
        facts.append(f"est. {words.dollars(usage.cost_usd)}{when}")
    if usage.unpriced_tokens:
        facts.append(f"{words.short_number(usage.unpriced_tokens)} tokens unpriced")
    tip = (
        f"{turn.model} · {usage.input_tokens:,} in, {usage.output_tokens:,} out, "
        f"{usage.cache_read_tokens:,} read from cache, {usage.cache_write_tokens:,} written to it"
    ).removeprefix(" · ")
    html = f'<div class="oc-footer" title="{escape(tip)}">{escape(" · ".join(facts))}</div>'
    if turn.replayed:
        line = f"{badge('Replayed', 'oc-info')} recorded {words.date(turn.replayed.recorded_at)}"
        checked = f"No model was called. {escape(turn.replayed.checked)}"
        html = f'<div class="oc-replayed">{line}. {checked}</div>{html}'
    return html
