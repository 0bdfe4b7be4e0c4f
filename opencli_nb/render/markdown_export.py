"""A conversation as a Markdown document.

It will be shown by viewers that we do not control, so nothing that a person, model or tool wrote
may come out as HTML, fetch a picture, or swallow what follows it.
"""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from typing import TYPE_CHECKING

from opencli_nb.conversation import tools
from opencli_nb.conversation.doubts import doubt_text
from opencli_nb.conversation.model import Change, Conversation, Step, Turn
from opencli_nb.render import words
from opencli_nb.render.elements import image_html
from opencli_nb.render.formulas import set_aside
from opencli_nb.render.html import parents
from opencli_nb.render.markdown import MARKDOWN_LIMIT
from opencli_nb.render.markdown_formulas import with_formulas, with_literal_dollars
from opencli_nb.render.page import EXPORT_MARK, overview
from opencli_nb.render.steps import pretty_json

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

SCRIPTED = "**Scripted:** a script stood in for the model. The tools were real."
_MAY_BE_ACTIVE = re.compile(r"<|!\[|```|~~~|\]\(|\]:")
_CODE_OR_MARKUP = re.compile(r"(?ms)(^ *```.*?^ *```$|`[^`\n]+`|\\.)|(<|!(?=\[))")
_PUNCTUATION = re.compile(r"[\\`*_\[\]<>|&~#]")
_RUNS_CODE = re.compile(r"(?i)\s*(javascript|vbscript|data|file):")
_ENDS_ATTRIBUTE = re.compile(r"[\"'<>&]")  # JupyterLab puts a fence's language in one, unescaped
_OUR_TAGS = ("<span>", "</span>")
_ENDINGS = {"error": " (failed)", "denied": " (refused)", "stopped": " (stopped)"}


def conversation_markdown(conversation: Conversation, note: str) -> str:
    """`note` says what was masked."""
    blocks = [f"<!-- {EXPORT_MARK} -->", heading_markdown(conversation, note)]
    for number, turn in enumerate(conversation.turns, 1):
        blocks += [f"## Turn {number}", *_turn(turn, conversation.folder)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def heading_markdown(conversation: Conversation, note: str) -> str:
    lines = [conversation.folder, overview(conversation), note]
    blocks = [f"# {_plain(conversation.title or 'Conversation')}", *map(_plain, lines)]
    return "\n\n".join(filter(None, [*blocks, SCRIPTED if conversation.scripted else ""]))


def _turn(turn: Turn, folder: str) -> Iterator[str]:
    children: dict[str | None, list[Step]] = defaultdict(list)
    for step, parent in zip(turn.steps, parents(turn.steps), strict=True):
        children[parent].append(step)

    def steps(parent: str | None) -> list[str]:
        return [_step(step, folder, steps(step.id)) for step in children.pop(parent, ())]

    prompt = turn.prompt or "*Continued after background work*"
    yield _prose("\n".join(f"> {line}" for line in prompt.splitlines()))
    for item in turn.attachments:
        picture = image_html(item.image, " ".join(item.name.split())) if item.image else ""
        yield _fold(f"Attached: {item.name} ({item.kind})", _fenced(item.text), picture)
    yield from steps(None)
    yield "\n".join(
        f"- [{'x' if todo.status == 'completed' else ' '}] {_plain(todo.text)}"
        for todo in turn.todos
    )
    if turn.value is not None:
        yield _fenced(pretty_json(turn.value), "json")
    if turn.error:
        said = _plain(turn.error)
        yield said if turn.status == "stopped" else f"**Failed:** {said}"
    yield from map(_change, turn.changes)
    if turn.fallback_from:
        yield f"*{_plain(turn.model)} answered in place of {_plain(turn.fallback_from)}.*"
    if turn.replayed:
        yield f"*Replayed from a recording of {words.date(turn.replayed.recorded_at)}.*"
    if turn.status == "stopped":
        yield "*Stopped.*"


def _step(step: Step, folder: str, inner: list[str]) -> str:
    match step.kind:
        case "text":
            return _prose(step.text)
        case "thinking" if step.commentary:
            return _prose(step.text)
        case "thinking" | "summary":
            return _fold(step.kind.capitalize(), _prose(step.text)) if step.text.strip() else ""
        case "notice":
            return f"*{_plain(step.text)}*" if step.text.strip() else ""
    target = tools.target(step.input, folder).strip().partition("\n")[0][:100]
    line = f"{tools.label(step.tool)}: {target}".removesuffix(": ") + _ENDINGS.get(step.status, "")
    if step.change and step.change.diff:
        return _fold(line, _fenced(step.change.diff, "diff"))
    call = step.call
    if call.is_bash and call.command:
        given = _fenced(call.command, "sh")
    elif call.code:
        given = _fenced(call.code, "python")
    else:
        given = _fenced(pretty_json(step.input), "json") if step.input else ""
    pictures = (image_html(image, "A picture from this step") for image in step.images)
    return _fold(line, given, *inner, _fenced(step.output), *pictures)


def _change(change: Change) -> str:
    name = f"{change.old_path} → {change.path}" if change.old_path else change.path
    line = f"{change.action.capitalize()} {name} (+{change.added} −{change.removed})"
    line += ", reverted" if change.reverted else ""
    line += ", uncertain" if change.uncertain else ""
    note = f"{doubt_text(change.uncertain)} {change.note}".strip()
    return _fold(line, _fenced(change.diff, "diff"), _plain(note))


def _fold(line: str, *blocks: str) -> str:
    shown = with_literal_dollars(escape(" ".join(line.split()), quote=False), "&#36;")
    summary = f"<details><summary>{shown}</summary>"
    return "\n\n".join([summary, *filter(None, blocks), "</details>"])


def _fenced(text: str, language: str = "") -> str:
    fence = max(["``", *(re.findall("```+", text) if "```" in text else ())], key=len) + "`"
    return text and f"{fence}{language}\n{text}\n{fence}"


def _plain(text: str) -> str:
    """One line that shows as it was written."""
    return with_literal_dollars(_PUNCTUATION.sub(r"\\\g<0>", " ".join(text.split())), "\\$")


def _prose(text: str) -> str:
    """Markdown as it was written, else with its tags escaped, else as a block of code."""
    if len(text) > MARKDOWN_LIMIT:
        return _fenced(text) if _MAY_BE_ACTIVE.search(text) or "$" in text else text
    marked = set_aside(text, dollars=True)
    if not _MAY_BE_ACTIVE.search(text):
        return with_formulas(marked)
    escaped = _CODE_OR_MARKUP.sub(lambda found: found[1] or f"\\{found[2]}", marked.text)
    for attempt in (marked, marked._replace(text=escaped)):
        written = with_formulas(attempt)
        # Once for tags of its own, and once as it will be read, for our spans can change that.
        if _is_inert(with_formulas(attempt, spans=False)) and _is_inert(written, _OUR_TAGS):
            return written
    return _fenced(text)


def _is_inert(text: str, allowed_tags: tuple[str, ...] = ()) -> bool:
    blocks = _parser().parse(f"{text}\n\nThe end.")
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    tokens = [t for t in tokens if t.type != "html_inline" or t.content not in allowed_tags]
    return blocks[-1].type == "paragraph_close" and not any(
        token.type in ("html_block", "html_inline", "image", "definition")
        or _ENDS_ATTRIBUTE.search(token.info)
        or _RUNS_CODE.match(str(token.attrGet("href") or ""))
        for token in tokens
    )


@functools.cache
def _parser() -> MarkdownIt:
    """One that lets everything through, as the most trusting viewer would."""
    from markdown_it import MarkdownIt

    class Trusting(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return True

    return Trusting("commonmark", {"inline_definitions": True}).enable("table")
