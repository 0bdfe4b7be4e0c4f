import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb.mapping.rows import plan_rows
from opencli_nb.mapping.template import Template

ROW = {
    "text": "It's late",
    "n": 1234.5,
    "unit price": 2,
    "a[b]: c!": "odd",
    "tags": ["x", "y", "z"],
    "day": pd.Timestamp("2026-03-01 12:00"),
    "gap": None,
}
COLUMNS = dict(pd.DataFrame([ROW]).items())


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("{text[:4]}|{text[-4:]}|{text[ 1 : 2 ]}|{text[:]}", "It's|late|t|It's late"),
        ("{ text }|{text }|{ unit price }|{ n:.0f }", "It's late|It's late|2|1234"),
        ("{text!r}|{text[:2]!r:>5}|{n!r}|{text!s}", "\"It's late\"| 'It'|1234.5|It's late"),
        ("{n: .2f}|{n:,}|{unit price: >3}", " 1234.50|1,234.5|  2"),
        ("{tags[:2]}|{day[:10]}|{day:%H:%M}", "['x', 'y']|2026-03-01|12:00"),
        ("{a[b]: c!}|{a[b]: c![:1]}", "odd|o"),
        ("<{gap[:3]!r}>", "<>"),
        ("{{ text }} {{text[:2]}}", "{ text } {text[:2]}"),
    ],
)
def test_a_value_is_filled_in_as_python_would(template, filled):
    assert Template(template, COLUMNS).fill(0) == filled


@pytest.mark.parametrize(
    "text",
    [
        *('{"text": "…"}', '{ "n":1 }', "{'text': text}", "{n: 5}", "{ text: string, n?: int }"),
        *("{text, n}", '{"text", ...}', "{yes|no}", r"\d{1,3} {4} {} { }", "f() { return n; }"),
        *("{ n:1 }", "{ text:string }", "p { color:red }", "{text|image}", '{"text"}', "{<text>}"),
        *("import { useState } from", "if x { return text }", '{ console.log("x") }', "{ f(n) }"),
        *("{items.map(f)}", "{% if text %}", "{() => go(text)}", "{ print $n }", '{env["HOME"]}'),
        *(r"x_{n+1} e^{-n} \sum_{i=1}^{2n} \frac{n+1}{n*2} \sqrt[3]{n/2}", r"\{n \mid n > 0\}"),
    ],
)
def test_data_and_code_stay_as_written(text):
    assert Template(text, COLUMNS).fill(0) == text


@pytest.mark.parametrize(
    "braces",
    [
        *(
            "{ text.upper() }",
            "{row['txet']}",
            "{txet[:200]}",
            "{txet!r}",
            "{row.text}",
            "{text[0]}",
            "{text[::2]}",
        ),
        *("{text[:n]}", "{text!x}", "{text=}", "{len(text)}", "{text.upper()}", "{row['text']}"),
        *("{n * 2}", "{text|truncate(20)}", "{text or 'none'}", "{', '.join(tags)}"),
    ],
)
def test_any_other_request_for_a_value_is_refused(braces):
    with pytest.raises(oc.OpencliError, match="For the braces themselves") as refusal:
        Template(f"{{text}} {braces}", COLUMNS)
    escaped = str(refusal.value).rpartition("write ")[2].removesuffix(".")
    assert Template(escaped, COLUMNS).fill(0) == braces


def test_spaced_braces_are_fields_in_a_prompt_that_writes_its_fields_so():
    with pytest.raises(oc.OpencliError, match="no column 'txet'"):
        Template("{ n }: { txet }", COLUMNS)


def test_without_data_the_prompt_is_sent_as_written():
    prompt = r"Simplify \frac{a}{b} and {{x}}"
    (row,), _ = plan_rows(None, prompt, model=None, folder=None, models=["haiku"], folders=None)
    assert row.prompt == prompt


@given(
    st.sampled_from(["[", "!", ".r"]), st.text(" []!.()=-r0", max_size=6), st.text(" ", max_size=2)
)
def test_braces_that_take_a_part_of_a_column_are_never_sent_as_they_are(sign, rest, space):
    try:
        filled = Template(f"{{{space}text{sign}{rest}}}", COLUMNS).fill(0)
    except oc.OpencliError:
        return
    assert "{" not in filled
