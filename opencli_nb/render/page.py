"""A conversation as one web page that needs no other file, runs nothing and fetches nothing."""

from html import escape

from opencli_nb.conversation.model import Conversation, Turn
from opencli_nb.render import words
from opencli_nb.render.elements import DrawOptions, first_line, fold
from opencli_nb.render.html import framed, stylesheet, turn_html

_CONTENTS_FROM = 5  # prompts
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'"


def page_html(conversation: Conversation, note: str) -> str:
    """`note` says what was masked."""
    options = DrawOptions(folder=conversation.folder)
    turns = "".join(
        f'<section id="turn-{number}">{turn_html(turn, options)}</section>\n'
        for number, turn in enumerate(conversation.turns, 1)
    )
    about = f'<p class="oc-about">{escape(overview(conversation))}<br>{escape(note)}</p>'
    body = framed(about + _contents(conversation.turns) + turns, conversation, heading=True)
    return f"""<!doctype html>
<html lang="en">
<meta name="generator" content="{words.EXPORT_MARK}">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{escape(conversation.title or "Conversation")}</title>
<style>{stylesheet()}{stylesheet("page")}</style>
<main>{body}</main>
</html>
"""


def overview(conversation: Conversation) -> str:
    """Its date, size, models and cost, in one line."""
    turns = conversation.turns
    started = next((turn.started for turn in turns if turn.started), None)
    calls = sum(step.kind == "tool" for turn in turns for step in turn.steps)
    cost = sum(turn.usage.cost_usd or 0 for turn in turns)
    unpriced = sum(turn.usage.unpriced_tokens for turn in turns)
    facts = [
        words.date(started) if started else "",
        words.counted(len(turns), "turn"),
        words.counted(calls, "tool call"),
        ", ".join(dict.fromkeys(turn.model for turn in turns if turn.model)),
        f"est. {words.dollars(cost)}" if cost else "",
        f"{words.short_number(unpriced)} tokens unpriced" if unpriced else "",
    ]
    return " · ".join(filter(None, facts))


def _contents(turns: list[Turn]) -> str:
    links = [
        f'<li value="{number}"><a href="#turn-{number}">{first_line(turn.prompt, 100)}</a></li>'
        for number, turn in enumerate(turns, 1)
        if turn.prompt
    ]
    if len(links) < _CONTENTS_FROM:
        return ""
    return fold("<b>Prompts</b>", f"<ol>{''.join(links)}</ol>", "oc-contents")
