"""Code, program output and diffs as HTML. All of it is escaped here."""

import functools
import itertools
from html import escape
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from opencli_nb.text import without_terminal_codes

HIGHLIGHT_LIMIT = 30_000  # characters; Pygments needs about 3 ms for each thousand

_TOKEN_CLASSES = {
    "Token.Comment": "oc-c",
    "Token.Keyword": "oc-k",
    "Token.Operator.Word": "oc-k",
    "Token.Operator": "oc-o",
    "Token.Literal.String": "oc-s",
    "Token.Literal.Number": "oc-n",
    "Token.Name.Builtin": "oc-b",
    "Token.Name.Tag": "oc-b",
    "Token.Name.Function": "oc-f",
    "Token.Name.Class": "oc-f",
    "Token.Name.Decorator": "oc-o",
    "Token.Generic.Inserted": "oc-plus",
    "Token.Generic.Deleted": "oc-minus",
}
TOKEN_CLASSES = frozenset(_TOKEN_CLASSES.values())
_LINE_CLASSES = {"+": "oc-added", "-": "oc-removed", "@": "oc-hunk"}


def code_html(code: str, language: str = "", *, highlight: bool = True) -> str:
    """A block of code. The live view adds its Copy and Insert buttons."""
    worth_colouring = highlight and language and len(code) <= HIGHLIGHT_LIMIT
    lexer = _lexer(language) if worth_colouring else None
    body = _highlighted(code, lexer) if lexer else escape(code, quote=False)
    return (
        f'<div class="oc-code" data-language="{escape(language)}">'
        f"<pre><code>{body}</code></pre></div>"
    )


def output_html(text: str) -> str:
    return input_html(without_terminal_codes(text))


def input_html(text: str) -> str:
    """Nothing is left out of what a tool is given, as terminal codes can hold any text."""
    return f'<pre class="oc-output">{escape(text, quote=False)}</pre>'


def diff_html(diff: str) -> str:
    runs = itertools.groupby(diff.split("\n"), lambda line: _LINE_CLASSES.get(line[:1], "oc-same"))
    blocks = ((name, escape("\n".join(lines), quote=False)) for name, lines in runs)
    body = "".join(f'<span class="{name}">{text}\n</span>' for name, text in blocks)
    return f'<pre class="oc-diff">{body}</pre>'


def line_counts_html(added: int, removed: int) -> str:
    plus = f'<span class="oc-plus">+{added:,}</span>' if added else ""
    minus = f'<span class="oc-minus">−{removed:,}</span>' if removed else ""
    return f' <span class="oc-counts">{plus} {minus}</span>' if plus or minus else ""


def _highlighted(code: str, lexer: Lexer) -> str:
    # The unprocessed tokens add up to the very same text, so what is copied is what was written.
    tokens = lexer.get_tokens_unprocessed(code)
    pieces = []
    for name, run in itertools.groupby(tokens, lambda token: _class_of(token[1])):
        pieces.append((name, "".join(token[2] for token in run)))
    if "".join(text for _, text in pieces) != code:  # a few lexers drop an unfinished last line
        return escape(code, quote=False)
    return "".join(
        f'<span class="{name}">{escape(text, False)}</span>' if name else escape(text, False)
        for name, text in pieces
    )


@functools.cache
def _class_of(kind: Any) -> str:
    if kind is None:
        return ""
    return _TOKEN_CLASSES.get(str(kind)) or _class_of(kind.parent)


@functools.lru_cache(maxsize=256)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None
