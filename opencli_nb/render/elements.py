"""The small pieces that steps, turns, cards and the panel are made of."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from pathlib import Path

from msgspec import to_builtins

from opencli_nb.conversation.model import Image
from opencli_nb.render import words

_IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]*")


@dataclass(frozen=True)
class DrawOptions:
    """How much of a conversation to draw, and for which kind of page."""

    folder: str = ""
    live: bool = False  # with buttons, which only a widget can serve
    limit: int | None = None  # characters shown of each output, input or diff

    def clipped(self, text: str, draw: Callable[[str], str], key: str = "") -> str:
        """Draw as much of `text` as the limit allows. A live view can ask for all of `key`."""
        if self.limit is None or len(text) <= self.limit:
            return draw(text)
        rest = words.counted(len(text) - self.limit, "more character")
        more = button("Show more", "Expand", key=key) if self.live and key else ""
        return f'{draw(text[: self.limit])}<div class="oc-cut">{rest} not shown {more}</div>'


def button(label: str, command: str, kind: str = "link", tip: str = "", **fields: object) -> str:
    """A button that sends the command of that name, from a `protocol.py`."""
    sent = escape(json.dumps({"type": command, **to_builtins(fields)}))
    title = f' title="{escape(tip)}"' if tip else ""
    if not label:  # its style draws an icon
        title += f' aria-label="{escape(tip)}"'
    return (
        f'<button type="button" class="oc-button oc-{kind}" data-command="{sent}"{title}>'
        f"{escape(label)}</button>"
    )


def fold(line: str, body: str, kind: str = "", *, opened: bool = False, mark: bool = True) -> str:
    """One line that a click opens, after a mark that shows it. `line` and `body` are HTML."""
    summary = f'<span class="oc-mark"></span>{line}' if mark else line
    if not body:
        return f'<div class="oc-fold {kind}"><div class="oc-line">{summary}</div></div>'
    return (
        f'<details class="oc-fold {kind}"{" open" if opened else ""}>'
        f'<summary class="oc-line">{summary}</summary><div class="oc-body">{body}</div></details>'
    )


def badge(text: str, kind: str = "", tip: str = "") -> str:
    title = f' title="{escape(tip)}"' if tip else ""
    return f'<span class="oc-badge {kind}"{title}>{escape(text)}</span>'


def image_html(image: Image, description: str) -> str:
    if image.media_type not in _IMAGE_TYPES or not _BASE64.fullmatch(image.data):
        return '<div class="oc-cut">A picture that cannot be shown</div>'
    source = f"data:{image.media_type};base64,{image.data}"
    return f'<img class="oc-image" alt="{escape(description)}" src="{source}">'


def first_line(text: str, size: int = 200) -> str:
    """The start of `text`, escaped, for a place that has one line."""
    line, _, rest = text.lstrip()[: size + 1].partition("\n")
    return escape(line[:size] + ("…" if rest or len(line) > size else ""))


def home_shortened(path: Path) -> str:
    home = Path.home()
    return str("~" / path.relative_to(home)) if path.is_relative_to(home) else str(path)


SCRIPTED = badge("Scripted", "oc-warn", "A script stands in for the model. The tools are real.")
