"""TeX as MathML, which a browser draws with no script and nothing fetched."""

import functools
import re
from html import escape

import nh3
from math_core import LatexError, LatexToMathML

from opencli_nb.logs import log
from opencli_nb.render.formulas import LONGEST_FORMULA, Formula
from opencli_nb.text import encodable

_MACROS = {"substack": r"\begin{subarray}{c}#1\end{subarray}"}
_CONVERTER = LatexToMathML(macros=_MACROS, allow_unreliable_rendering=True, fancy_error=False)
# A definition can double its text a thousand times over, and a long phantom hides words.
_REFUSED = re.compile(
    r"\\(?:[gex]?def|let|(?:re)?newcommand|providecommand|DeclareMathOperator)(?![A-Za-z])"
    r"|\\[hv]?phantom(?!\s*\{[^{}]{0,8}\})"
)
_HUGE_LENGTH = re.compile(r'[":]-?\d{3,}[.\d]*[a-z]{2,3}[";]')
_ESCAPE_OR_PERCENT = re.compile(r"\\\\\[[-\d.]+[a-z]{2}\]|\\.|%", re.DOTALL)
_TEXT = re.compile(r"(\\text[a-z]{0,2})\{([^{}]*)\}")
_LABEL = re.compile(r"\\label\{[^{}]*\}|\\no(?:number|tag)\b")
_NUMBERED = re.compile(r"(\\(?:begin|end)\{(?:align|alignat|equation|gather|multline))\}")
_TAGS = """
    math menclose merror mfrac mi mmultiscripts mn mo mover mpadded mphantom mprescripts mroot mrow
    ms mspace msqrt mstyle msub msubsup msup mtable mtd mtext mtr munder munderover
    """
_ATTRIBUTES = """
    accent accentunder columnspan depth display displaystyle form height largeop linethickness
    lspace mathvariant maxsize minsize movablelimits notation rspace scriptlevel stretchy style
    symmetric voffset width
    """
# Not `width`: its percentages make aligned equations endless in a box that fits its content.
_STYLES = """
    border-bottom border-left border-right border-top font-size font-style font-weight justify-items
    margin-left math-shift padding-bottom padding-left padding-right padding-top text-align
    """
_CLEANER = nh3.Cleaner(
    tags=set(_TAGS.split()),
    attributes={"*": set(_ATTRIBUTES.split())},
    filter_style_properties=set(_STYLES.split()),
)


@functools.lru_cache(maxsize=2048)
def formula_html(formula: Formula) -> str:
    """Typeset if it can be, and else as it was written.

    JupyterLab strips MathML and our styles from an untrusted notebook, and would leave a
    fraction as two digits side by side. So the MathML is hidden until our styles show it, and
    the TeX stands beside it for JupyterLab's own typesetter. That skips an element with
    `data-mjx`, which is stripped in just that case.
    """
    mathml = typeset(formula)
    if not mathml:
        return f'<code class="oc-source">{escape(encodable(formula.source))}</code>'
    tex = escape(as_commonly_meant(formula.tex), quote=False)
    delimited = f"\\[{tex}\\]" if formula.kind == "display" else f"\\({tex}\\)"
    return (
        f'<span class="oc-math oc-{formula.kind}"><span hidden="hidden">{mathml}</span>'
        f'<span class="mathjax_process" data-mjx="skip">{delimited}</span></span>'
    )


@functools.lru_cache(maxsize=2048)
def typeset(formula: Formula) -> str:
    """Its MathML; empty if it is unfinished, not valid, or would do more than show itself."""
    tex = formula.tex
    if not tex or len(tex) > LONGEST_FORMULA or _REFUSED.search(tex) or encodable(tex) != tex:
        return ""
    tex = as_commonly_meant(tex)
    is_display = formula.kind == "display"
    needs_environment = "\\begin" not in tex and ("\\\\" in tex or "\\tag" in tex)
    if is_display and needs_environment:
        environment = "align*" if "&" in tex else "gather*"
        tex = f"\\begin{{{environment}}}{tex}\\end{{{environment}}}"
    try:
        mathml = _CONVERTER.convert_with_local_state(tex, displaystyle=is_display)
    except LatexError as error:
        log.debug("A formula is shown as text: %s", error)
        return ""
    return "" if _HUGE_LENGTH.search(mathml) else _CLEANER.clean(mathml)


def as_commonly_meant(tex: str) -> str:
    """Models write for forgiving typesetters. A strict one would drop or misread these."""
    tex = _ESCAPE_OR_PERCENT.sub(_plain_escape, tex)
    tex = _LABEL.sub("", tex)
    tex = tex.replace(r"\mbox{", r"\text{")
    tex = _TEXT.sub(_plain_text, tex)
    tex = tex.replace("{split}", "{aligned}")
    tex = re.sub(r"\\math(?:bbm|ds)\b", r"\\mathbb", tex)
    return _NUMBERED.sub(r"\1*}", tex)  # else every formula would be number (1)


def _plain_escape(found: re.Match[str]) -> str:
    if found[0] == "%":
        return r"\%"  # a percentage, not a comment
    return found[0][:2]  # without the spacing that may follow a line break


def _plain_text(found: re.Match[str]) -> str:
    """Let `\\text{}` hold a column's name, such as unit_price, or a formula between dollars."""
    command = found[1]
    pieces = re.split(r"(?<!\\)\$([^$]+)\$", found[2])
    for index in range(0, len(pieces), 2):
        words = re.sub(r"(?<!\\)[_#&$]", r"\\\g<0>", pieces[index])
        pieces[index] = f"{command}{{{words}}}"
    return "".join(pieces)
