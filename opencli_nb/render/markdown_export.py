"""A conversation as a Markdown document.

It will be shown by viewers that we do not control, so nothing that a person, model or tool wrote
may come out as HTML, fetch a picture, or swallow what follows it.
"""

import re
from collections.abc import Iterator
from html import escape

from markdown_it import MarkdownIt

from opencli_nb.conversation import tools
from opencli_nb.conversation.model import Attachment, Change, Conversation, Step, Turn
from opencli_nb.render import words
from opencli_nb.render.changes import name_of, note_on
from opencli_nb.render.elements import image_html
from opencli_nb.render.formulas import MARK, Formula, Marked, set_aside
from opencli_nb.render.html import drawn_steps
from opencli_nb.render.markdown import MARKDOWN_LIMIT
from opencli_nb.render.mathml import as_commonly_meant, typeset
from opencli_nb.render.page import overview
from opencli_nb.render.steps import pretty_json

SCRIPTED = "**Scripted:** a script stood in for the model. The tools were real."
_MAY_BE_ACTIVE = re.compile(r"<|!\[|```|~~~|\]\(|\]:")
_CODE_OR_MARKUP = re.compile(r"(?ms)(^ *```.*?^ *```$|`[^`\n]+`|\\.)|(<|!(?=\[))")
_PUNCTUATION = re.compile(r"[\\`*_\[\]<>|&~#]")
_RUNS_CODE = re.compile(r"(?i)\s*(javascript|vbscript|data|file):")
_ENDS_ATTRIBUTE = re.compile(r"[\"'<>&]")  # JupyterLab puts a fence's language in one, unescaped
_OUR_TAGS = ("<span>", "</span>")
_ENDINGS = {"error": " (failed)", "denied": " (refused)", "stopped": " (stopped)"}
_DOLLAR = re.compile(r"\$([0-9]+(?:[.,][0-9]+)*)?")
# A viewer with no mathematics would take these for a tag, a picture or a link. TeX ignores spaces.
_MARKUP = re.compile(r"<(?=\S)|!(?=\[)|\](?=[(:])")
_ESCAPE_OR_BAR = re.compile(r"\\.|\|")
_BARS = {"|": r"\vert ", r"\|": r"\Vert "}


class _TrustingParser(MarkdownIt):
    """It lets everything through, as the most trusting viewer would."""

    def validateLink(self, url: str) -> bool:
        return True


_PARSER = _TrustingParser("commonmark", {"inline_definitions": True}).enable("table")


def conversation_markdown(conversation: Conversation, note: str) -> str:
    """`note` says what was masked."""
    blocks = [f"<!-- {words.EXPORT_MARK} -->", heading_markdown(conversation, note)]
    for number, turn in enumerate(conversation.turns, 1):
        blocks += [f"## Turn {number}", *_turn(turn, conversation.folder)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def heading_markdown(conversation: Conversation, note: str) -> str:
    lines = [conversation.folder, overview(conversation), note]
    blocks = [
        f"# {plain_markdown(conversation.title or 'Conversation')}",
        *map(plain_markdown, lines),
    ]
    return "\n\n".join(filter(None, [*blocks, SCRIPTED if conversation.scripted else ""]))


def _message(text: str, attachments: list[Attachment]) -> Iterator[str]:
    yield _prose("\n".join(f"> {line}" for line in text.splitlines()))
    for item in attachments:
        picture = image_html(item.image, " ".join(item.name.split())) if item.image else ""
        yield _fold(f"Attached: {item.name} ({item.kind})", _fenced(item.text), picture)


def _turn(turn: Turn, folder: str) -> Iterator[str]:
    yield from _message(turn.prompt or "*Continued after background work*", turn.attachments)
    yield from drawn_steps(turn, lambda step, inner: _step(step, folder, inner))
    yield "\n".join(
        f"- [{'x' if todo.status == 'completed' else ' '}] {plain_markdown(todo.text)}"
        for todo in turn.todos
    )
    if turn.value is not None:
        yield _fenced(pretty_json(turn.unwrapped_value), "json")
    if turn.error:
        said = plain_markdown(turn.error)
        yield said if turn.status == "stopped" else f"**Failed:** {said}"
    for cell in turn.cells:
        yield _fold(f"{cell.path}: {cell.heading}", _fenced(cell.diff, "diff"))
    yield from map(_change, turn.changes)
    if turn.fallback_from:
        answered, chosen = map(plain_markdown, (turn.model, turn.fallback_from))
        yield f"*{answered} answered in place of {chosen}.*"
    if turn.replayed:
        yield f"*Replayed from a recording of {words.date(turn.replayed.recorded_at)}.*"
    if turn.status == "stopped":
        yield f"*{turn.cut_off or 'Stopped.'}*"


def _step(step: Step, folder: str, inner: list[str]) -> str:
    match step.kind:
        case "text":
            return _prose(step.text)
        case "thinking" if step.commentary:
            return _prose(step.text)
        case "thinking" | "summary":
            return _fold(step.kind.capitalize(), _prose(step.text)) if step.text.strip() else ""
        case "steer":
            return "\n\n".join(_message(step.text, step.attachments))
        case "notice":
            return f"*{plain_markdown(step.text)}*" if step.text.strip() else ""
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
    line = f"{change.action.capitalize()} {name_of(change)}"
    if change.added or change.removed:  # neither is known of a file that is too large, say
        line += f" (+{change.added} −{change.removed})"
    line += ", reverted" if change.reverted else ""
    line += ", uncertain" if change.uncertain else ""
    return _fold(line, _fenced(change.diff, "diff"), plain_markdown(note_on(change)))


def _fold(line: str, *blocks: str) -> str:
    shown = _with_literal_dollars(escape(" ".join(line.split()), quote=False), "&#36;")
    summary = f"<details><summary>{shown}</summary>"
    return "\n\n".join([summary, *filter(None, blocks), "</details>"])


def _fenced(text: str, language: str = "") -> str:
    inner_fences = re.findall("```+", text) if "```" in text else []
    fence = max(inner_fences, key=len, default="``") + "`"
    return text and f"{fence}{language}\n{text}\n{fence}"


def plain_markdown(text: str) -> str:
    """One line that shows as it was written."""
    return _with_literal_dollars(_PUNCTUATION.sub(r"\\\g<0>", " ".join(text.split())), "\\$")


def _prose(text: str) -> str:
    """Markdown as it was written, else with its tags escaped, else as a block of code."""
    if len(text) > MARKDOWN_LIMIT:
        return _fenced(text) if _MAY_BE_ACTIVE.search(text) or "$" in text else text
    marked = set_aside(text, dollars=True)
    if not _MAY_BE_ACTIVE.search(text):
        return _with_formulas(marked)
    escaped = _CODE_OR_MARKUP.sub(lambda found: found[1] or f"\\{found[2]}", marked.text)
    for attempt in (marked, Marked(escaped, marked.formulas)):
        written = _with_formulas(attempt)
        # Once for tags of its own, and once as it will be read, for our spans can change that.
        if _is_inert(_with_formulas(attempt, spans=False)) and _is_inert(written, _OUR_TAGS):
            return written
    return _fenced(text)


def _is_inert(text: str, allowed_tags: tuple[str, ...] = ()) -> bool:
    blocks = _PARSER.parse(f"{text}\n\nThe end.")
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    tokens = [t for t in tokens if t.type != "html_inline" or t.content not in allowed_tags]
    return blocks[-1].type == "paragraph_close" and not any(
        token.type in ("html_block", "html_inline", "image", "definition")
        or _ENDS_ATTRIBUTE.search(token.info)
        or _RUNS_CODE.match(str(token.attrGet("href") or ""))
        for token in tokens
    )


def _with_literal_dollars(line: str, dollar: str) -> str:
    """`dollar` is how to spell the sign, in Markdown or in HTML.

    JupyterLab typesets whatever stands between two dollar signs, even escaped ones, unless an
    element parts them.
    """
    if line.count("$") < 2:
        return line.replace("$", dollar)
    return _DOLLAR.sub(lambda found: f"<span>{dollar}{found[1] or ''}</span>", line)


def _with_formulas(marked: Marked, *, spans: bool = True) -> str:
    """Put back what was set aside, in a form that GitHub, JupyterLab and editors read alike.

    `spans` adds the elements of `_with_literal_dollars`.
    """
    if not marked.formulas:
        return marked.text
    parted = spans and sum(max(1, each.source.count("$")) for each in marked.formulas) > 1

    def written(mark: re.Match[str]) -> str:
        formula = marked.formulas[int(mark[1])]
        if formula.kind == "dollar":
            return _money(formula.source, parted=parted)
        if typeset(formula):
            return _formula(formula, line=mark.string)
        return f"`{' '.join(formula.source.split())}`"  # a formula never holds a backtick

    return "\n".join(MARK.sub(written, line) for line in marked.text.split("\n"))


def _money(source: str, *, parted: bool) -> str:
    form = r"<span>\\$\1</span>" if parted else r"\\$\1"
    return _DOLLAR.sub(form, source.removeprefix("\\"))


def _formula(formula: Formula, line: str) -> str:
    """Its TeX is on one line, so that no part of it can be taken for a list or a heading."""
    tex = _MARKUP.sub(r"\g<0> ", " ".join(as_commonly_meant(formula.tex).split()))
    if "|" in line:  # it may be a row of a table
        tex = _ESCAPE_OR_BAR.sub(lambda found: _BARS.get(found[0], found[0]), tex).strip()
    if formula.kind == "inline":
        return f"${tex}$"
    return f"$${tex}$$"
