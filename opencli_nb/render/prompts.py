"""What the user has said as HTML: a turn's prompt, or a message that went in while it ran."""

from html import escape

from opencli_nb.conversation.model import Attachment, Replaced, Step, Turn
from opencli_nb.render import words
from opencli_nb.render.code import output_html
from opencli_nb.render.elements import DrawOptions, button, fold, image_html
from opencli_nb.text import without_terminal_codes

_STEER_TIP = "Claude reads it after its current step, without waiting for the turn’s end"


def prompt_html(turn: Turn, options: DrawOptions) -> str:
    if not turn.prompt and not turn.attachments:
        return '<div class="oc-notice">Continued after background work</div>'
    if turn.status == "queued":
        below = _queued(turn, options)
    else:
        below = button("", "PreviewRetry", "turn-menu", "Retry or fork", turn_id=turn.id)
        below = below if options.live else ""
    replaced = "".join(map(_replaced, turn.replaced)) if options.live else ""
    quotation = _quotation(turn.prompt, turn.attachments, below)
    # Under a cell this keeps the prompt in sight, as it may no longer be the cell's.
    return f'<div class="oc-retried">{replaced}{quotation}</div>' if turn.replaced else quotation


def steered_html(step: Step) -> str:
    below = '<div class="oc-queued">Sent while Claude was working</div>'
    return f'<div class="oc-steered">{_quotation(step.text, step.attachments, below)}</div>'


def plain_words(text: str) -> str:
    return escape(without_terminal_codes(text))


def _quotation(text: str, attachments: list[Attachment], below: str) -> str:
    """It stands out even where an untrusted notebook has lost our styles."""
    chips = "".join(map(_chip, attachments))
    return (
        f'<blockquote class="oc-prompt"><div class="oc-said">{plain_words(text)}</div>'
        + (chips and f'<div class="oc-chips">{chips}</div>')
        + f"{below}</blockquote>"
    )


def _queued(turn: Turn, options: DrawOptions) -> str:
    parts = ["Goes in at the next step" if turn.steers else "Queued"]
    if options.live and not turn.steers and not turn.prompt.startswith("/"):
        parts.append(button("Send at the next step", "Steer", tip=_STEER_TIP, turn_id=turn.id))
    if options.live:
        parts.append(button("Withdraw", "TakeBack", turn_id=turn.id))
    return f'<div class="oc-queued">{" ".join(parts)}</div>'


def _replaced(replaced: Replaced) -> str:
    facts = [words.counted(replaced.turns, "turn"), words.model_name(replaced.model)]
    said = f"Replaced {', '.join(filter(None, facts))}: {replaced.prompt}"
    tip = "Put them back in place of the turns from here on, files and cells too"
    bring_back = button("Bring back", "BringBack", tip=tip, replaced=replaced)
    line = f'<span title="{escape(said)}">{escape(said)}</span>'  # a sidebar cuts it short
    return f'<div class="oc-replaced">{line}{bring_back}</div>'


def _chip(attachment: Attachment) -> str:
    kind = f"{attachment.kind}, sent before" if attachment.unchanged else attachment.kind
    line = f"<b>{escape(attachment.name)}</b> <span>{escape(kind)}</span>"
    body = output_html(attachment.text) if attachment.text else ""
    if attachment.image:
        body += image_html(attachment.image, attachment.name)
    return fold(line, body, "oc-chip", mark=False)
