"""Formulas and dollar signs as Markdown that GitHub, JupyterLab and editors all read alike."""

from __future__ import annotations

import re

from opencli_nb.render.formulas import MARK, Formula, Marked
from opencli_nb.render.mathml import as_commonly_meant, typeset

_DOLLAR = re.compile(r"\$([0-9]+(?:[.,][0-9]+)*)?")
# A viewer with no mathematics would take these for a tag, a picture or a link. TeX ignores spaces.
_MARKUP = re.compile(r"<(?=\S)|!(?=\[)|\](?=[(:])")
_ESCAPE_OR_BAR = re.compile(r"\\.|\|")
_BARS = {"|": r"\vert ", r"\|": r"\Vert "}


def with_literal_dollars(line: str, dollar: str) -> str:
    """`dollar` is how to spell the sign, in Markdown or in HTML.

    JupyterLab typesets whatever stands between two dollar signs, even escaped ones, unless an
    element parts them.
    """
    if line.count("$") < 2:
        return line.replace("$", dollar)
    return _DOLLAR.sub(lambda found: f"<span>{dollar}{found[1] or ''}</span>", line)


def with_formulas(marked: Marked, *, spans: bool = True) -> str:
    """Put back what was set aside. `spans` adds the elements of `with_literal_dollars`."""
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
