"""Finding the formulas in Markdown, and telling them from money, code and shell variables.

They are set aside before the Markdown is read. Else its rules would take a formula's
underscores for emphasis, its bars for a table's, and a line of `=` for a heading.
"""

import bisect
import functools
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

LONGEST_FORMULA = 5_000  # characters
_LINE_END = re.compile(r"\r\n?|\n")
# Unicode keeps these two characters for a program's own use, so no text needs them.
MARK = re.compile("\ufdd0([0-9]+)\ufdd1")
_MARK_ENDS = re.compile("[\ufdd0\ufdd1]")

_ENVIRONMENTS = "align aligned alignat cases equation gather gathered multline [pbvBV]?matrix"
_TOKEN = re.compile(
    rf"""
      (?P<opener> \$\$?(?!\$) | \\[(\[]
        | \\begin\{{(?P<environment>(?:{"|".join(_ENVIRONMENTS.split())})\*?)\}} )
    | (?P<dollars> \$+ | \\\$ )
    | (?P<bare> \\[A-Za-z]+ \{{[^\s{{}}`$]*\}} _ (?: \{{[^\s{{}}`$]*\}} | \w ) )  # no delimiters
    | (?P<norm> (?<!\w) \\\| [A-Za-z][\w-]{{0,20}} \\\| (?![A-Za-z0-9]) )
    | (?P<ticks>`++) (?: (?:(?!\n\n).){{1,2000}}? (?<!`) (?P=ticks) (?!`) )?  # code
    | https?://[^\s<>"]*
    | \]\( [^\s()]* \)  # where a link leads
    | \\.
    """,
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"$": "$", "$$": "$$", "\\(": "\\)", "\\[": "\\]"}
_BLANK_LINE = re.compile(r"\n[ \t>\r]*\n")
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_LONGEST_CELL = 500  # characters
_QUOTE_MARKS = re.compile(r"(?m)^[ \t]*(?:> ?)+")
_TEX_SIGN = re.compile(r"\\[A-Za-z|]|[\^_]\{")
_OPERATOR = re.compile(r"[\\^_=+<>]|[A-Za-z]\(")
# No amount or variable begins so. Such a formula may touch a word, as in `CO$_2$` and `$\mu$m`.
_OPENS_AS_TEX = re.compile(r"\\[A-Za-z]{2}|[\^_](?:[{\\]|(?:[0-9]+|[a-z*+-])$)")
_LETTER_THEN_OPERATOR = re.compile(r"\s*[A-Za-z]\s*[\^_=+*<>(]")
_AMOUNT = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
_AMOUNT_THEN_WORDS = re.compile(r"\s*[\d.,]+[kKmMbB]?[+,;:.)*]*\s+(?:\(?[^\W\d]{2}|\|)")
_NO_WORD = r"(?:log|ln|exp|sin|cos|tan|d[txyz])\b"
_TWO_WORDS = re.compile(rf"(?<![\w{{])(?!{_NO_WORD})[a-z]{{2,}}+,?\s+(?!{_NO_WORD})[A-Za-z]{{2}}")
# What stands between the dollars of `$HOME/$USER` or `Price ($) and tax ($)` is only half a thing.
_LOOSE_END = re.compile(r"""^[)\],;:/"'*]|(?<![\^_\\])[-–/:_,;(\["=+*]$""")
_WORD_GOES_ON = re.compile(r"(?!(?:th|st|nd|rd|s)\b)[A-Za-z0-9{($]")  # but `$n$th` is a formula

Kind = Literal["inline", "display", "unfinished", "dollar"]


class Formula(NamedTuple):
    """Or dollar signs that belong to none, with the amount that follows them."""

    kind: Kind
    source: str  # as it was written, with its delimiters
    tex: str = ""


class Marked(NamedTuple):
    """Markdown in which a `MARK` with its number stands for each formula."""

    text: str
    formulas: list[Formula]

    def restored(self, part: str) -> str:
        """A part of the text as it was written."""
        if not self.formulas:
            return part
        return MARK.sub(lambda mark: self.formulas[int(mark[1])].source, part)


def set_aside(text: str, *, dollars: bool = False) -> Marked:
    """`dollars` also sets aside each dollar sign that is neither code nor a delimiter."""
    if "$" not in text and "\\" not in text and "\ufdd0" not in text:
        return Marked(text, [])
    text = _MARK_ENDS.sub("\ufffd", text)
    pieces = []
    formulas: list[Formula] = []
    position = 0
    for start, formula in _find(text):
        if dollars or formula.kind != "dollar":
            pieces += [text[position:start], f"\ufdd0{len(formulas)}\ufdd1"]
            formulas.append(formula)
            position = start + len(formula.source)
    return Marked("".join([*pieces, text[position:]]), formulas)


def line_starts(text: str) -> list[int]:
    return [0, *(match.end() for match in _LINE_END.finditer(text))]


def _find(text: str) -> Iterator[tuple[int, Formula]]:
    code_edges = _code_edges(text)
    position = 0
    while token := _TOKEN.search(text, position):
        start, position = token.span()
        edges_passed = bisect.bisect(code_edges, start)
        if edges_passed % 2:
            position = code_edges[edges_passed]
        elif token["opener"] and (formula := _formula_at(token)):
            yield start, formula
            position = start + len(formula.source)
        elif token["bare"] or (token["norm"] and not _is_in_a_table(token)):
            yield start, Formula("unfinished", token[0])
        elif "$" in token[0] and (token["opener"] or token["dollars"]):
            amount = _AMOUNT.match(text, position)
            position = amount.end() if amount else position
            yield start, Formula("dollar", text[start:position])


def _is_in_a_table(token: re.Match[str]) -> bool:
    """There `\\|` is how a plain bar is written."""
    start, end = token.span()
    before = token.string[max(0, start - _LONGEST_CELL) : start].rpartition("\n")[2]
    after = token.string[end : end + _LONGEST_CELL].partition("\n")[0]
    return bool(_CELL_EDGE.search(before + after))


def _code_edges(text: str) -> list[int]:
    """Where each block of code starts and ends, in order."""
    if not any(sign in text for sign in ("```", "~~~", "    ", "\t")):
        return []
    starts = [*line_starts(text), len(text)]
    blocks = (block for block in _block_parser().parse(text) if block.tag == "code")
    return [starts[line] for block in blocks for line in block.map or ()]


@functools.cache
def _block_parser() -> Any:
    from markdown_it import MarkdownIt  # slow to load

    return MarkdownIt("js-default", {"maxNesting": 24}).disable(["inline", "text_join"])


def _formula_at(token: re.Match[str]) -> Formula | None:
    text = token.string
    opener = token["opener"]
    environment = token["environment"]
    closer = f"\\end{{{environment}}}" if environment else _CLOSERS[opener]
    found = _rest_of_formula(opener, closer).match(text, token.end(), token.end() + LONGEST_FORMULA)
    if not found:
        return None
    body = found["body"]
    is_block = bool(environment) or (opener in ("$$", "\\[") and body.lstrip(" \r")[:1] == "\n")
    if not is_block and _BLANK_LINE.search(body):
        return None
    source = opener + found[0]
    if not found["closer"]:
        # Still being written, or cut short. As Markdown it would be altered.
        at_the_end = found.end() == len(text)
        looks_like_one = _TEX_SIGN.search(body) or (is_block and not _is_prose(body))
        if at_the_end and looks_like_one and not _AMOUNT_THEN_WORDS.match(body):
            return Formula("unfinished", source)
        return None
    if not body.strip() or not (is_block or _is_formula(token, body, found.end())):
        return None
    tex = source if environment else body
    if "\n" in tex and _QUOTE_MARKS.match(text, text.rfind("\n", 0, token.start()) + 1):
        first_line, newline, rest = tex.partition("\n")
        tex = first_line + newline + _QUOTE_MARKS.sub("", rest)
    return Formula("inline" if opener in ("$", "\\(") else "display", source, tex.strip())


@functools.cache
def _rest_of_formula(opener: str, closer: str) -> re.Pattern[str]:
    """It stops at another such opener, so that text full of them is still read only once."""
    stops = [opener, closer, "`", "~~~"]
    if opener == "$":
        stops.append("\n")
    stop = "|".join(map(re.escape, stops))
    return re.compile(rf"(?P<body>(?:(?!{stop})\\?+.?)*+)(?P<closer>{re.escape(closer)})?", re.S)


def _is_formula(token: re.Match[str], body: str, end: int) -> bool:
    """Whether this pair of delimiters holds mathematics, and is no accident of the text."""
    text = token.string
    opener = token["opener"]
    is_padded = body[0].isspace() and body[-1].isspace()
    if _is_prose(body):
        return False
    if opener == "\\(":
        return True
    if opener == "\\[":  # else brackets that were escaped, as in \[1\]
        return is_padded or bool(_OPERATOR.search(body))
    if _OPENS_AS_TEX.match(body) and not body[-1].isspace():
        return True
    before = text[token.start() - 1 : token.start()]
    if (before.isascii() and before.isalnum()) or _WORD_GOES_ON.match(text, end):
        return opener == "$$" and bool(_TEX_SIGN.search(body))
    if opener == "$$":
        return not _LOOSE_END.match(body)
    if body != body.strip():
        return is_padded and bool(_TEX_SIGN.search(body) or _LETTER_THEN_OPERATOR.match(body))
    spans_cells = body.count("|") == 1 and body != body.strip("|")  # as in the row |$5|$|
    return not spans_cells and not _LOOSE_END.search(body)


def _is_prose(body: str) -> bool:
    if "\\" in body:
        return False
    return bool(_AMOUNT_THEN_WORDS.match(body) or _TWO_WORDS.search(body))
