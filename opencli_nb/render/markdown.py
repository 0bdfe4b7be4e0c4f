"""A model's Markdown as HTML that runs nothing and fetches nothing."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING, Any, TypedDict

import nh3

from opencli_nb.render.code import TOKEN_CLASSES, code_html
from opencli_nb.render.formulas import MARK, Formula, Marked, line_starts, set_aside
from opencli_nb.render.mathml import formula_html, typeset
from opencli_nb.text import encodable

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MARKDOWN_LIMIT = 300_000  # characters; longer text is shown as it is

_MAX_NESTING = 24  # each level of a list takes two
_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_BARE_LINK = re.compile(r"(https?://[^\s<>\"]*[\w/=#])")
_PLAIN_SENTENCE = re.compile(r"[A-Za-z][A-Za-z0-9 ,.;?!'%$/()-]*(?<! )")
_FORMULA_PLACE = re.compile(r'<span class="oc-math">([0-9]+)</span>')
# A displayed formula has a line to itself, so a break beside it would leave an empty one.
_DISPLAY_PLACE = re.compile(r'(?:<br>\n)?<span class="oc-display">([0-9]+)</span>(?:<br>\n)?')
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
    allowed_classes={"div": {"oc-code"}, "span": {*TOKEN_CLASSES, "oc-math", "oc-display"}},
    filter_style_properties={"text-align"},
    set_tag_attribute_values={"a": {"target": "_blank"}},
    url_schemes={"http", "https", "mailto"},
)


class _Context(TypedDict):
    highlight: bool
    marked: Marked


@functools.lru_cache(maxsize=512)
def markdown_html(text: str) -> str:
    if _PLAIN_SENTENCE.fullmatch(text) and text.count("$") < 2:
        return f"<p>{text}</p>\n"
    parsed = _parse(text)
    if parsed is None:
        return _verbatim(text)
    return _render(*parsed, highlight=True)


@functools.cache
def load_parser() -> None:
    """Ahead of the first answer, which would otherwise wait for its import and its patterns."""
    GrowingMarkdown().blocks("Some *text*")


class GrowingMarkdown:
    """Renders text that is still being written. Only its last block is ever rendered again."""

    def __init__(self) -> None:
        self._settled_text = ""
        self._settled: list[str] = []

    def blocks(self, text: str) -> list[str]:
        if not text.startswith(self._settled_text):
            self._settled_text = ""
            self._settled = []
        rest = text[len(self._settled_text) :]
        parsed = _parse(rest)
        if parsed is None:
            return [*self._settled, _verbatim(rest)]
        tokens, marked = parsed
        starts = line_starts(marked.text)
        # A half-written line may yet turn out to continue the block before it.
        openings = [
            (index, token.map[0])
            for index, token in enumerate(tokens)
            if token.level == 0 and token.map and token.map[0] < len(starts) - 1
        ]
        index, line = openings[-1] if openings else (0, 0)
        if index:
            self._settled.append(_render(tokens[:index], marked, highlight=True))
            self._settled_text += rest[: len(marked.restored(marked.text[: starts[line]]))]
        return [*self._settled, _render(tokens[index:], marked, highlight=False)]


def _parse(text: str) -> tuple[list[Token], Marked] | None:
    """None for text that is too long, or so deeply nested that the parser would drop some."""
    if len(text) > MARKDOWN_LIMIT:
        return None
    marked = set_aside(text)
    tokens = _parser().parse(marked.text)
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        return None
    return tokens, marked


def _verbatim(text: str) -> str:
    return f'<div class="oc-verbatim">{escape(encodable(text))}</div>'


def _render(tokens: list[Token], marked: Marked, *, highlight: bool) -> str:
    marked = Marked(marked.text, list(marked.formulas))  # blocks of `math` code are added
    context = {"highlight": highlight, "marked": marked}
    html = _parser().renderer.render(tokens, _parser().options, context)
    html = _CHECKBOX.sub(lambda box: f"<li>{box[1] or ''}{'☐' if box[2] == ' ' else '☑'} ", html)
    if not marked.formulas:
        return _CLEANER.clean(encodable(html))
    # A mark that is left stands where no formula can: in code, say, or a link's address.
    html = MARK.sub(lambda mark: escape(marked.restored(mark[0])), html)
    html = _CLEANER.clean(encodable(html))
    for place in (_FORMULA_PLACE, _DISPLAY_PLACE):
        html = place.sub(lambda found: formula_html(marked.formulas[int(found[1])]), html)
    return html


def _place_of(number: int, marked: Marked) -> str:
    """Holds a formula's place while the rest is cleaned. Formulas have their own cleaner."""
    formula = marked.formulas[number]
    is_displayed = formula.kind == "display" and bool(typeset(formula))
    return f'<span class="{"oc-display" if is_displayed else "oc-math"}">{number}</span>'


def _code(_: Any, tokens: Sequence[Token], index: int, __: Any, context: _Context) -> str:
    token = tokens[index]
    marked = context["marked"]
    language = next(iter(token.info.split()), "").lower()
    code = marked.restored(token.content).removesuffix("\n")
    formula = Formula("display", code, code.strip())
    if language == "math" and typeset(formula):
        marked.formulas.append(formula)
        return f"<p>{_place_of(len(marked.formulas) - 1, marked)}</p>\n"
    return code_html(code, language, highlight=context["highlight"])


def _text(_: Any, tokens: Sequence[Token], index: int, __: Any, context: _Context) -> str:
    marked = context["marked"]
    in_link = bool(index) and tokens[index - 1].type == "link_open"
    if not marked.formulas:
        return _words(tokens[index].content, in_link)
    return "".join(
        _place_of(int(piece), marked) if odd % 2 else _words(piece, in_link)
        for odd, piece in enumerate(MARK.split(tokens[index].content))
    )


def _words(text: str, in_link: bool) -> str:
    if "://" not in text or in_link:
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


@functools.cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt  # slow to load, and an empty chat needs none

    # This preset escapes raw HTML.
    parser = MarkdownIt("js-default", {"breaks": True, "maxNesting": _MAX_NESTING})
    parser.add_render_rule("text", _text)
    parser.add_render_rule("fence", _code)
    parser.add_render_rule("code_block", _code)
    parser.add_render_rule("link_open", _link)
    parser.add_render_rule("image", _image)
    return parser
