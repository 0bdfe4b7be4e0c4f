import json
import re

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from opencli_nb.conversation.details import Connector
from opencli_nb.conversation.model import (
    Attachment,
    Change,
    Conversation,
    Image,
    Replayed,
    Step,
    Todo,
    Turn,
    Usage,
)
from opencli_nb.conversation.requests import Grant, Request
from opencli_nb.durations import elapsed_text
from opencli_nb.render import panel, words
from opencli_nb.render.cards import _TITLES, card_html, needs_card
from opencli_nb.render.code import code_html
from opencli_nb.render.html import conversation_html
from opencli_nb.render.markdown import GrowingMarkdown, _parse, _render, markdown_html

HOSTILE = "\"'><script>alert(1)</script><img src=x onerror=alert(1)><b data-command=trust>"
BLOCKS = [
    "A paragraph\nof two lines.",
    "# Heading",
    "1. one\n\n2. two\n\n10. ten",
    "- a\n  - b\n\n  more\n- c",
    "```\ncode\n\n# not a heading\n```",
    "| a | b |\n|---|---|\n| 1 | 2 |",
    "> quoted\n>\n> twice",
    "Title\n=====",
    "    indented\n\n    code",
]


def soup(html):
    return BeautifulSoup(html, "html.parser")


def page(*steps, limit=None, **fields):
    turn = Turn(id="turn", prompt="Go", steps=list(steps), **fields)
    return soup(conversation_html(Conversation(folder="/work", turns=[turn]), limit=limit))


def assert_inert(html):
    for tag in soup(html).find_all():
        assert tag.name not in ("script", "iframe", "link", "style", "object")
        assert not any(name.startswith("on") for name in tag.attrs)
        assert tag.get("src", "data:image/png;base64,").startswith("data:image/png;base64,")
        assert re.match("https?:|mailto:", tag.get("href", "https:"))
        assert json.loads(tag.get("data-command", '{"type": "Answer"}'))["type"] == "Answer"


def test_text_in_every_field_stays_text():
    bad, picture = HOSTILE, Image(HOSTILE, HOSTILE)
    change = Change(path=bad, action=bad, diff=f"+{bad}", old_path=bad, note=bad)
    arguments = dict.fromkeys(["command", "code", "plan", "prompt", "host", bad], bad)
    steps = [
        Step(id=bad, kind=kind, text=bad, status=bad) for kind in ("text", "thinking", "notice")
    ]
    for tool in (bad, "Bash", "Agent", "ExitPlanMode", "mcp__kernel__run_python"):
        images = [picture, Image("image/png", bad)]
        steps.append(
            Step(id=tool, kind="tool", tool=tool, input=arguments, output=bad, images=images)
        )
    turn = Turn(
        id=bad,
        prompt=bad,
        error=bad,
        model=bad,
        value={bad: bad},
        steps=steps,
        changes=[change],
        attachments=[Attachment(name=bad, kind=bad, text=bad, image=picture)],
        todos=[Todo(text=bad, status=bad)],
        replayed=Replayed(recorded_at=1e300, checked=bad),
    )
    assert_inert(conversation_html(Conversation(title=bad, folder=bad, turns=[turn])))
    arguments["questions"] = [{"question": bad, "options": [{"label": bad, "description": bad}]}]
    arguments["differences"] = [bad]
    for kind in _TITLES:
        grants = [Grant("Bash", bad)]
        request = Request(id=bad, kind=kind, tool=bad, input=arguments, diff=bad, grants=grants)
        assert_inert(card_html(request, ""))
    assert_inert(panel.facts_html({"Branch": bad}) + panel.commands_html([turn]))
    assert_inert(panel.connectors_html([Connector(bad, bad, bad)]))


PIECES = [HOSTILE, "[a](", "![a](", "javascript:alert(1)", "//host/x", "http://h/x", ")", "```"]


@given(st.lists(st.sampled_from([*PIECES, "\n", "<", ">", '"', " ", "[a]: ", "\ud83d"])))
def test_no_markdown_runs_or_fetches_anything(pieces):
    assert_inert(markdown_html("".join(pieces)))


def test_markdown_that_nests_too_deeply_loses_no_text():
    for depth in range(1, 40):
        assert "end" in markdown_html("".join("  " * n + "- x\n" for n in range(depth)) + "\nend")
        assert "end" in markdown_html(">" * depth + " end")


def test_links_open_in_a_new_tab_and_images_and_relative_links_do_not_load():
    html = soup(
        markdown_html("![plot](https://a.test/p.png) [out](/logout) https://b.test/x. a.py")
    )
    links = [(a.text, a.get("href"), a["target"]) for a in html.select("a")]
    assert links == [
        ("plot", "https://a.test/p.png", "_blank"),
        ("out", None, "_blank"),
        ("https://b.test/x", "https://b.test/x", "_blank"),
    ]


@given(st.text("aB 1.,;?!'%$/()-", min_size=1))
def test_the_shortcut_for_plain_sentences_agrees_with_the_parser(text):
    assert markdown_html(text) == _render(*_parse(text), highlight=True)


@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=6), st.integers(1, 30))
def test_streamed_blocks_add_up_to_the_whole_and_settled_ones_never_change(blocks, step):
    text, growing, settled = "\n\n".join(blocks), GrowingMarkdown(), []
    for end in [*range(0, len(text), step), len(text)]:
        drawn = growing.blocks(text[:end])
        assert drawn[: len(settled)] == settled
        settled = drawn[:-1]
    assert "".join(drawn) == markdown_html(text)


@given(st.text("ab(\"'#\n\t $<"), st.sampled_from(["python", "bash", "console", "json", "none"]))
def test_highlighted_code_copies_as_it_was_written(code, language):
    assert soup(code_html(code, language)).code.text == code


def test_a_step_is_one_line_that_opens_on_what_came_back():
    read = Step(id="a", kind="tool", tool="Read", input={"file_path": "/work/a.py"}, output="x = 1")
    failed = Step(id="b", kind="tool", tool="Bash", input={"command": "make\nls"}, status="error")
    failed.output = "\x1b[31mno rule\x1b[0m"
    first, second = page(read, failed).select("details")
    assert first.summary.text.split() == ["Reads", "a.py"] and first.pre.text == "x = 1"
    assert second.summary.text.split() == ["Command", "make…", "Failed"]
    assert [pre.text for pre in second.select("pre")] == ["make\nls", "no rule"]


def test_subagents_nest_and_no_step_is_lost_however_they_refer_to_each_other():
    chain = [Step(id=str(n), kind="tool", tool="Agent", parent=str(n - 1)) for n in range(1100)]
    odd = [Step(id="x", kind="tool", tool="Read", parent="x")] * 2
    html = page(*chain, *odd)
    assert len(html.select(".oc-step")) == 1102
    assert len(html.select_one(".oc-step").select(".oc-step")) == 20


def test_a_cut_is_marked_and_only_made_when_asked_for():
    step = Step(id="a", kind="tool", tool="Read", output="x" * 5000)
    assert "4,900 more characters not shown" in page(step, limit=100).text
    assert "x" * 5000 in page(step).text


@pytest.mark.parametrize(
    ("usage", "footer"),
    [
        (Usage(input_tokens=1200, cost_usd=0.0123), "1 min 15 s · 1.2k tokens · est. $0.012"),
        (Usage(input_tokens=5, unpriced_tokens=5), "1 min 15 s · 5 tokens · 5 tokens unpriced"),
    ],
)
def test_a_turn_ends_with_its_time_tokens_and_cost(usage, footer):
    assert page(duration=75, usage=usage).select_one(".oc-footer").text == footer


def test_numbers_do_not_round_into_nonsense():
    assert [words.short_number(n) for n in (999, 1000, 999_999)] == ["999", "1k", "1M"]
    assert [elapsed_text(s) for s in (59.7, 3599.9)] == ["1 min 0 s", "1 h 0 min"]
    assert words.dollars(0.0001) == "<$0.001"


def test_a_card_hides_nothing_of_a_command():
    command = "echo safe\u202e" + "\n" * 50 + "rm -rf x\r"
    request = Request(id="r", kind="command", tool="Bash", input={"command": command})
    card = soup(card_html(request, ""))
    assert card.code.text == r"echo safe\u202e" + "\n" * 50 + r"rm -rf x\r"
    assert "51 lines" in card.text and needs_card(request, "")


def test_leaving_the_sandbox_and_the_network_have_cards_unlike_the_rest():
    for kind, allow in [("unsandboxed", "Run outside the sandbox"), ("network", "Allow this host")]:
        request = Request(id="r", kind=kind, tool="Bash", input={"command": "ls", "host": "a.test"})
        card = soup(card_html(request, ""))
        assert "oc-danger" in card.form["class"] and needs_card(request, "")
        assert [button.text for button in card.select("button")] == [allow, "Deny"]


def test_the_panel_has_the_last_five_commands_and_the_connectors():
    steps = [Step(id="s", kind="tool", tool="Bash", input={"command": f"c{n}"}) for n in range(7)]
    turns = [Turn(id="1", steps=steps)]
    assert soup(panel.commands_html(turns)).text == "c6c5c4c3c2"
    states = [Connector("s", state) for state in ("connected", "failed", "needs-auth")]
    dots = soup(panel.connectors_html(states)).select(".oc-dot")
    assert [dot["class"][1] for dot in dots] == ["oc-good", "oc-bad", "oc-warn"]
