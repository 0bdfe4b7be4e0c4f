"""The sections of the panel beside a chat."""

import itertools
from html import escape

from opencli_nb.conversation.details import Connector, ContextUse
from opencli_nb.conversation.model import Change, Turn
from opencli_nb.render import words
from opencli_nb.render.changes import change_html, total_counts_html
from opencli_nb.render.code import output_html
from opencli_nb.render.elements import DrawOptions, first_line, fold

COMMANDS_SHOWN = 5
FILES_SHOWN = 200
_OUTPUT_END = 4_000  # characters; a command's last words matter most
_CONNECTOR_COLOURS = {"connected": "oc-good", "failed": "oc-bad"}


def facts_html(facts: dict[str, str]) -> str:
    rows = (f"<dt>{name}</dt><dd>{escape(value)}</dd>" for name, value in facts.items() if value)
    return f"<dl>{''.join(rows)}</dl>"


def context_html(usage: ContextUse | None) -> str:
    if not usage:
        return _nothing("Known once Claude Code is running.")
    used = usage.parts.items()
    bar = "".join(f'<span style="width:{tokens / usage.room:.2%}"></span>' for _, tokens in used)
    rows = "".join(
        f"<li>{escape(name)}<span>{words.short_number(tokens)}</span></li>" for name, tokens in used
    )
    return (
        f"<p>{usage.tokens / usage.room:.0%} full: {words.short_number(usage.tokens)} of "
        f'{words.short_number(usage.room)} tokens</p><div class="oc-meter">{bar}</div>'
        f'<ul class="oc-legend">{rows}</ul>'
    )


def connectors_html(servers: list[Connector]) -> str:
    rows = ""
    for server in servers:
        status = server.status
        reason = _nothing(str(server.error)) if server.error else ""
        rows += (
            f'<li><span class="oc-dot {_CONNECTOR_COLOURS.get(status, "oc-warn")}"></span>'
            f"{escape(server.name)} "
            f'<span class="oc-where">{escape(status)}</span>{reason}</li>'
        )
    return f'<ul class="oc-connectors">{rows}</ul>' if rows else _nothing("No MCP servers.")


def changes_html(changes: list[Change], when_none: str) -> str:
    if not changes:
        return _nothing(when_none)
    options = DrawOptions(limit=20_000)
    rest = len(changes) - FILES_SHOWN
    return (
        f"<p>{words.counted(len(changes), 'file')}{total_counts_html(changes)}</p>"
        + "".join(change_html(change, options) for change in changes[:FILES_SHOWN])
        + (_nothing(f"And {rest:,} more.") if rest > 0 else "")
    )


def commands_html(turns: list[Turn]) -> str:
    """The latest commands, newest first, with the end of what each printed."""
    ran = (
        step
        for turn in reversed(turns)
        for step in reversed(turn.steps)
        if step.call.is_bash and step.status != "denied"
    )
    html = ""
    for step in itertools.islice(ran, COMMANDS_SHOWN):
        line = f'<span class="oc-target">{first_line(step.call.command)}</span>'
        printed = "…" * (len(step.output) > _OUTPUT_END) + step.output[-_OUTPUT_END:]
        body = printed and output_html(printed)
        html += fold(line, body, f"oc-step oc-is-{step.status}", opened=not html)
    return html or _nothing("No commands yet.")


def _nothing(text: str) -> str:
    return f'<p class="oc-cut">{escape(text)}</p>'
