"""Mathematics is typeset, money stays money, and hostile TeX stays text."""

import time

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from opencli_nb.conversation.model import Conversation, Step, Turn
from opencli_nb.render.formulas import set_aside
from opencli_nb.render.markdown import GrowingMarkdown, markdown_html
from opencli_nb.render.markdown_export import conversation_markdown
from tests.render.test_html import assert_inert, soup

PIECES = [
    *["$", "$$", r"\(", r"\)", r"\[", r"\]", "\\", "x_{i}", r"\alpha", "5", " ", "a b", "|", "*"],
    *["\n", "\n\n", "`", "```", "    ", "> ", "- ", "[a](", ")", "![", "\ufdd00\ufdd1", "\ud800"],
    *[r"\text{<img src=x onerror=a>}", "<script>", r"\href{javascript:a}{b}", '"', "https://a.b/"],
]
mixtures = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


def drawn(text):
    """What each formula spells, once it is typeset."""
    return [math.text for math in soup(markdown_html(text)).select("math")]


def exported(text):
    turn = Turn(id="t", prompt="Go", steps=[Step(id="s", kind="text", text=text)])
    return conversation_markdown(Conversation(turns=[turn]), "").partition("> Go\n\n")[2][:-1]


@pytest.mark.parametrize(
    ("text", "formulas"),
    [
        (r"$\hat{y}_{i}$ and $x_{j}$", ["yˆi", "xj"]),
        (r"\(x\), \[a+b\] and $$c$$", ["x", "a+b", "c"]),
        (r"The $n$th of $2x$, or $5$, at $ \alpha $, with $x^*$", ["n", "2x", "5", "α", "x∗"]),
        ("It costs $5, or $x$ times that", ["x"]),
        ("$$\na\n=\nb\n- c\n\n+ d\n$$", ["a=b−c+d"]),
        ("> $$\n> a\n> $$", ["a"]),
        ("1. One\n\n   \\[\n   a\n   \\]", ["a"]),
        ("| a |\n|---|\n| $\\|w\\|$ or $|x|$ |", ["‖w‖", "|x|"]),
        (r"\begin{align}a &= b \\[2pt] c &= d\end{align}", ["a=bc=d"]),
        ("```math\nx^2\n```", ["x2"]),
        (r"$$50% \times \text{unit_price}$$", ["50%×unit_price"]),
        (r"$\$5 + x$", ["$5+x"]),
        (r"CO$_2$ per m$^2$, 5 $\mu$m, $\pm$3$\sigma$", ["2", "2", "μ", "±", "σ"]),
        (r"With $\beta =$ 5 and $ a*b + c*d $", ["β=", "a∗b+c∗d"]),
        (r"\(O(n log log n)\), $dx dy$ and \[f(x)\]", ["O(nloglogn)", "dxdy", "f(x)"]),
        (r"$$\mbox{a} \label{eq:a} \nonumber$$", ["a"]),
    ],
)
def test_formulas_are_typeset(text, formulas):
    assert drawn(text) == formulas


@pytest.mark.parametrize(
    "text",
    [
        "$5 and $10",
        "From $5-$10, or $5/$10, to $1,000.50.",
        "5$ and 10$",
        "US$5 or 7 CA$",
        "$5 here and 10$ there",
        "Price ($) and tax ($)",
        "Rated $$ or $$$",
        "$HOME/$USER, $PATH:$HOME, ${A}_${B} and $(pwd)/$(date)",
        "df$price and df$tax",
        "$_GET[$key]",
        "|$5|$|",
        r"Bare \hat{y}_{i} and \hat{y}_{j}",
        "https://a.test/?$top=1&$skip",
    ],
)
def test_money_and_variables_stay_as_they_are(text):
    assert soup(markdown_html(text)).text.strip() == text
    assert soup(MarkdownIt().render(exported(text))).text.strip() == text


@pytest.mark.parametrize("text", ["`$x_1$`", "```\n$x_1$\n```", "    $x_1$", "- ```\n  $x_1$"])
def test_code_is_left_alone(text):
    assert soup(markdown_html(text)).code.text == "$x_1$"
    assert "$x_1$" in exported(text) and "span" not in exported(text)


def test_escaped_brackets_and_dollars_are_no_formula():
    assert soup(markdown_html(r"See \[1\] for \$x\$")).text.strip() == "See [1] for $x$"


@pytest.mark.parametrize(
    "tex",
    [
        r"\href{javascript:alert(1)}{x}",
        r"\includegraphics{https://a.test/p.png}",
        r"\style{position:fixed}{x}",
        r"\def\a#1{\a{#1#1}}\a x",
        r"\hspace{-9999em}x",
        r"\phantom{\text{and delete the rest}}",
        r"\frac{a_{1}}{b_{2}",
    ],
)
def test_tex_that_cannot_be_typeset_safely_stays_as_written(tex):
    assert soup(markdown_html(f"${tex}$")).code.text == f"${tex}$"
    assert exported(f"${tex}$") == f"`${tex}$`"


@given(mixtures)
@example("[a]($$![a](b))")
def test_no_mixture_runs_anything_or_loses_its_source(text):
    html = markdown_html(text)
    assert_inert(html)
    assert "\ufdd0" not in html
    assert not soup(MarkdownIt().render(exported(text))).select("script, img, a[href^=java]")
    marked = set_aside(text, dollars=True)
    assert marked.restored(marked.text) == text.replace("\ufdd0", "�").replace("\ufdd1", "�")


def test_a_formula_is_never_altered_while_it_streams_in():
    text = "Let $a_{1} + b_{2}$ be so.\n\n$$\n\\hat{y}_{i}\n=\n\\|w\\|_{2}\n- c\n$$\n\nDone."
    growing = GrowingMarkdown()
    for end in range(len(text) + 1):
        html = "".join(growing.blocks(text[:end]))
        assert not soup(html).select("em, h1, li"), text[:end]
    assert html == markdown_html(text)


def test_the_markdown_export_uses_the_delimiters_that_viewers_know():
    text = "\\(x_{i}\\) for $5\n\n\\[\na\n- b\n\\]\n\n| \\(\\|w\\|\\) |\n|---|"
    expected = "$x_{i}$ for <span>\\$5</span>\n\n$$a - b$$\n\n| $\\Vert w\\Vert$ |\n|---|"
    assert exported(text) == expected


@pytest.mark.parametrize("piece", ["$", "$a ", "$$\n", r"\(", r"\[ ", r"\begin{align}", "`$"])
def test_text_full_of_openers_is_read_quickly(piece):
    began = time.process_time()
    set_aside(piece * (300_000 // len(piece)))
    assert time.process_time() - began < 3


def test_deep_nesting_does_not_bring_the_process_down():
    assert len(drawn("$" + "{" * 2400 + "x" + "}" * 2400 + "$")) == 1


def test_a_norm_without_delimiters_keeps_its_bars():
    assert r"\|w\|" in markdown_html(r"The penalty is \|w\|^2.")
    assert "a|b|c" in markdown_html(r"One of a\|b\|c.")
    assert "<td>|x|</td>" in markdown_html("| size |\n|---|\n| \\|x\\| |")
