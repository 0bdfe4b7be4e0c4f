"""Attempts as HTML: for a live view, and masked, for the copy that a notebook saves."""

from html import escape
from pathlib import Path

from msgspec.structs import astuple, replace

from opencli_nb import places
from opencli_nb.attempting.records import Check, Record
from opencli_nb.attempting.summary import UNDER_WAY, Summary
from opencli_nb.conversation.model import Change, Turn
from opencli_nb.durations import elapsed_text
from opencli_nb.file_changes.private_files import without_private
from opencli_nb.masking.redaction import Redactor
from opencli_nb.masking.shown_text import with_tilde
from opencli_nb.render import words
from opencli_nb.render.changes import change_html, total_counts_html
from opencli_nb.render.elements import SCRIPTED, DrawOptions, badge, fold, home_shortened
from opencli_nb.render.html import ROOT_CLASSES
from opencli_nb.render.markdown import markdown_html
from opencli_nb.text import encodable, plain_text, shortened
from opencli_nb.views.attempts.protocol import AttemptCard, CardParts

_LIVE_LIMIT = 20_000  # characters of each diff, answer or check's output
_SAVED_LIMIT = 4_000
_FILES_SHOWN = 100
_OPEN_UP_TO = 5
_STATUS_BADGES = {
    "working": badge("Working", "oc-info"),
    "approval": badge("Needs you", "oc-warn"),
    "checking": badge("Checking", "oc-info"),
    "stopped": badge("Stopped", "oc-warn"),
    "failed": badge("Failed", "oc-bad"),
    "not started": badge("Not started", "oc-warn"),
}


def heading_html(record: Record) -> str:
    facts = [words.counted(len(record.attempts), "attempt"), home_shortened(Path(record.folder))]
    if record.check:
        facts.append(f"check: {record.check}")
    scripted = f" {SCRIPTED}" if places.in_demo() else ""
    return encodable(
        f"<b>{escape(shortened(record.prompt, _SAVED_LIMIT))}</b>"
        f'<span class="oca-soft">{escape(" · ".join(facts))}</span>{scripted}'
    )


def card_of(record: Record, summary: Summary) -> AttemptCard:
    is_under_way = summary.status in UNDER_WAY
    has_a_copy = not summary.is_discarded
    return AttemptCard(
        number=summary.number,
        name=f"Attempt {summary.number}",
        parts=_parts(summary, _LIVE_LIMIT),
        line=_line(record, summary),
        is_applied=summary.is_applied,
        is_under_way=is_under_way,
        needs_you=summary.status == "approval",
        can_apply=summary.has_unapplied,
        can_check=bool(record.check) and has_a_copy and not is_under_way,
        can_discard=has_a_copy and not is_under_way,
    )


def saved_html(record: Record, summaries: list[Summary]) -> str:
    """Raises `OpencliError` if the patterns to mask cannot be read."""
    redactor = Redactor()
    cards = []
    for summary in summaries:
        if summary.changes:
            shared = without_private([Turn(id="", changes=summary.changes)], record.top)
            summary = replace(summary, changes=shared[0].changes)
        parts = astuple(_parts(redactor.value(summary), _SAVED_LIMIT))
        sections = "".join(f"<div>{part}</div>" for part in parts)
        cards.append(f'<section class="oca-card">{sections}</section>')
    heading = heading_html(redactor.value(record))
    body = (
        f'<div class="oca-top"><div class="oca-task">{heading}</div></div>'
        f'<div class="oca-cards">{"".join(cards)}</div>'
    )
    if "[masked:" in with_tilde(body):
        body += f'<p class="oc-notice">{escape(str(redactor.report))}</p>'
    return with_tilde(f'<div class="{ROOT_CLASSES} oc-static">{body}</div>')


def _parts(summary: Summary, limit: int) -> CardParts:
    options = DrawOptions(limit=limit)
    return CardParts(
        head=encodable(_head(summary)),
        answer=encodable(_answer(summary, options)),
        check=encodable(_check(summary, limit)),
        changes=encodable(_changes(summary.changes, options)),
    )


def _head(summary: Summary) -> str:
    facts = [summary.model]
    if summary.cost_usd is not None:
        facts.append(words.dollars(summary.cost_usd))
    if summary.duration is not None:
        facts.append(elapsed_text(summary.duration))
    badges = _STATUS_BADGES.get(summary.status, "") + _fate(summary)
    return (
        f'<div class="oca-name"><b>Attempt {summary.number}</b> {badges}</div>'
        f'<div class="oca-soft">{escape(" · ".join(filter(None, facts)))}</div>'
    )


def _fate(summary: Summary) -> str:
    fate = ""
    if summary.is_applied and summary.has_unapplied:
        fate = badge("Partly applied", "oc-warn", "The folder lacks some of its changes.")
    elif summary.is_applied:
        fate = badge("Applied", "oca-good")
    return fate + (badge("Copy discarded") if summary.is_discarded else "")


def _line(record: Record, summary: Summary) -> str:
    who = f"Attempt {summary.number}, in" if len(record.attempts) > 1 else "In"
    line = escape(encodable(f"{who} a copy of {Path(record.folder).name}"))
    if summary.changes is not None:
        count = words.counted(len(summary.changes), "file") if summary.changes else "no changes"
        line += f": {count} {total_counts_html(summary.changes)}"
    return f"{line} {_fate(summary)}"


def _answer(summary: Summary, options: DrawOptions) -> str:
    if summary.status in ("working", "approval"):
        return f'<p class="oca-soft">{escape(shortened(plain_text(summary.activity), 300))}</p>'
    html = ""
    if summary.answer:
        prose = options.clipped(plain_text(summary.answer), markdown_html)
        html = f'<div class="oc-prose">{prose}</div>'
    if summary.error:
        html += f'<div class="oc-error">{escape(plain_text(summary.error))}</div>'
    if summary.refused:
        refused = words.counted(summary.refused, "refused step")
        html += f'<p class="oca-soft">Its chat has {refused}.</p>'
    return html


def _check(summary: Summary, limit: int) -> str:
    check = summary.check
    if check is None:
        return ""
    if summary.check_is_outdated or summary.status in ("working", "approval"):
        verdict = badge("Out of date", "oc-warn", "It does not cover the latest changes.")
    else:
        verdict = _verdict(check)
    line = f"<b>Check</b> {verdict}"
    if check.duration is not None:
        line += f' <span class="oca-soft">{elapsed_text(check.duration)}</span>'
    output = check.output.strip("\n")
    if len(output) > limit:
        output = f"…{output[-limit:]}"
    body = f'<pre class="oca-output">{escape(output)}</pre>' if output else ""
    return fold(line, body, "oc-changes", opened=check.status == "not run")


def _verdict(check: Check) -> str:
    if check.status == "passed":
        return badge("Passed", "oca-good")
    if check.status == "failed":
        return badge(f"Failed, exit code {check.exit_code}", "oc-bad")
    kind = {"running": "oc-info", "timed out": "oc-bad"}.get(check.status, "oc-warn")
    return badge(check.status.capitalize(), kind)


def _changes(changes: list[Change] | None, options: DrawOptions) -> str:
    if changes is None:
        return ""
    if not changes:
        return '<p class="oca-soft">No files changed.</p>'
    rows = "".join(change_html(change, options) for change in changes[:_FILES_SHOWN])
    if len(changes) > _FILES_SHOWN:
        more = words.counted(len(changes) - _FILES_SHOWN, "more file")
        rows += f'<div class="oc-cut">{more} in attempt.changes</div>'
    line = f"<b>{words.counted(len(changes), 'file')} changed</b>{total_counts_html(changes)}"
    return fold(line, rows, "oc-changes", opened=len(changes) <= _OPEN_UP_TO)
