"""A model's Markdown as HTML that runs nothing and fetches nothing."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import nh3

from opencli_nb.render.code import TOKEN_CLASSES, code_html
from opencli_nb.text import encodable

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MARKDOWN_LIMIT = 300_000  # characters; longer text is shown as it is

_MAX_NESTING = 24  # each level of a list takes two
_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_BARE_LINK = re.compile(r"(https?://[^\s<>\"]*[\w/=#])")
_PLAIN_SENTENCE = re.compile(r"[A-Za-z][A-Za-z0-9 ,.;?!'%$/()-]*(?<! )")
_LINE_END = re.compile(r"\r\n?|\n")
_CHECKBOX = re.compile(r"<li>(\n<p>)?\[([ xX])\] ")
_TAGS = "a blockquote br code div em h1 h2 h3 h4 h5 h6 hr li ol p pre s span strong ul"
_CLEANER = nh3.Cleaner(
    tags={*_TAGS.split(), "table", "tbody", "td", "th", "thead", "tr"},
    attributes={
        "a": {"href", "title"},
        "div": {"data-language"},
        "ol": {"start"},
        "td": {"style"},
        "th": {"style"},
    },
    allowed_classes={"div": {"oc-code"}, "span": set(TOKEN_CLASSES)},
    filter_style_properties={"text-align"},
    set_tag_attribute_values={"a": {"target": "_blank"}},
    url_schemes={"http", "https", "mailto"},
)


@functools.lru_cache(maxsize=512)
def markdown_html(text: str) -> str:
    if _PLAIN_SENTENCE.fullmatch(text):
        return f"<p>{text}</p>\n"
    tokens = _parse(text)
    return _verbatim(text) if tokens is None else _render(tokens, highlight=True)


class GrowingMarkdown:
    """Renders text that is still being written. Only its last block is ever rendered again."""

    def __init__(self) -> None:
        self._settled_text = ""
        self._settled: list[str] = []

    def blocks(self, text: str) -> list[str]:
        if not text.startswith(self._settled_text):
            self._settled_text, self._settled = "", []
        rest = text[len(self._settled_text) :]
        if (tokens := _parse(rest)) is None:
            return [*self._settled, _verbatim(rest)]
        line_starts = [0, *(match.end() for match in _LINE_END.finditer(rest))]
        # A half-written line may yet turn out to continue the block before it.
        openings = [
            (index, token.map[0])
            for index, token in enumerate(tokens)
            if token.level == 0 and token.map and token.map[0] < len(line_starts) - 1
        ]
        index, line = openings[-1] if openings else (0, 0)
        if index:
            self._settled.append(_render(tokens[:index], highlight=True))
            self._settled_text += rest[: line_starts[line]]
        return [*self._settled, _render(tokens[index:], highlight=False)]


def _parse(text: str) -> list[Token] | None:
    """None for text that is too long, or so deeply nested that the parser would drop some."""
    if len(text) > MARKDOWN_LIMIT:
        return None
    tokens = _parser().parse(text)
    return None if any(token.level >= _MAX_NESTING - 1 for token in tokens) else tokens


def _verbatim(text: str) -> str:
    return f'<div class="oc-verbatim">{escape(encodable(text))}</div>'


def _render(tokens: list[Token], *, highlight: bool) -> str:
    parser = _parser()
    html = parser.renderer.render(tokens, parser.options, {"highlight": highlight})
    html = _CHECKBOX.sub(lambda box: f"<li>{box[1] or ''}{'☐' if box[2] == ' ' else '☑'} ", html)
    return _CLEANER.clean(encodable(html))


@functools.cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    # This preset escapes raw HTML.
    parser = MarkdownIt("js-default", {"breaks": True, "maxNesting": _MAX_NESTING})
    parser.add_render_rule("text", _text)
    parser.add_render_rule("fence", _code)
    parser.add_render_rule("code_block", _code)
    parser.add_render_rule("link_open", _link)
    parser.add_render_rule("image", _image)
    return parser


def _code(_: Any, tokens: Sequence[Token], index: int, __: Any, env: dict[str, bool]) -> str:
    token = tokens[index]
    language = next(iter(token.info.split()), "").lower()
    return code_html(token.content.removesuffix("\n"), language, highlight=env["highlight"])


def _text(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    text = tokens[index].content
    if "://" not in text or (index and tokens[index - 1].type == "link_open"):
        return escape(text, quote=False)
    return "".join(
        f"{_anchor(piece)}{escape(piece)}</a>" if odd % 2 else escape(piece, quote=False)
        for odd, piece in enumerate(_BARE_LINK.split(text))
    )


def _link(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    return _anchor(str(tokens[index].attrGet("href")))


def _image(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    token = tokens[index]
    return f"{_anchor(str(token.attrGet('src')))}{escape(token.content or 'image')}</a>"


def _anchor(address: str) -> str:
    # A relative link would lead into the Jupyter server, with the user's login.
    href = f' href="{escape(address)}"' if _LINK.match(address) else ""
    return f'<a{href} title="{escape(address[:500])}">'
