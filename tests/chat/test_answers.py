"""Every view gives the same answer, whatever a real model's responses went through."""

import json

import pytest
from bs4 import BeautifulSoup

import opencli_nb as oc
from opencli_nb.chat.protocol import StepChanged, TurnChanged
from opencli_nb.render.live import LiveThread
from opencli_nb.testing import Reply, commentary, thinking, tool_use
from opencli_nb.transcripts.glance import glance
from tests.render.test_live import apply
from tests.waiting import until

WRONG, RIGHT = "The total is 41.", "The total is 42."
LIST = tool_use("Bash", command="ls")


def watch(chat):
    """The parts that a page would hold, had it followed every event."""
    thread, page = LiveThread(), {}

    def draw(event):
        if isinstance(event, TurnChanged):
            apply(page, thread.draw(event.turn))
        elif isinstance(event, StepChanged):
            apply(page, thread.draw(chat._link.turn(event.turn_id), {event.step.id}))

    chat._link.subscribe(draw)
    return page


def shown(html, selector):
    return [node.text.strip() for node in BeautifulSoup(html, "html.parser").select(selector)]


def cut_at_the_limit(text):
    return Reply(thinking(), text, stop_reason="max_tokens")


@pytest.mark.parametrize(
    ("script", "on_screen"),
    [
        pytest.param([Reply(WRONG, cut="connection"), Reply(RIGHT)], [RIGHT], id="connection"),
        pytest.param([Reply(WRONG, cut="overload"), Reply(RIGHT)], [RIGHT], id="overload"),
        pytest.param(
            [Reply(thinking(), WRONG, cut="overload"), Reply(RIGHT)], [RIGHT], id="after thinking"
        ),
        pytest.param(
            [Reply("Adding up.", LIST, cut="overload"), Reply(RIGHT)],
            ["Adding up.", RIGHT],
            id="in a tool call",
        ),
        pytest.param([Reply(WRONG, stop_reason="tool_use"), Reply(RIGHT)], [RIGHT], id="bad call"),
        pytest.param(
            [cut_at_the_limit("The to"), cut_at_the_limit("tal is"), Reply(thinking(), " 42.")],
            [RIGHT],
            id="max_tokens",
        ),
        pytest.param(
            [cut_at_the_limit("The to"), Reply(thinking(), "x", cut="overload"), Reply(RIGHT[6:])],
            [RIGHT],
            id="the rest is cut too",
        ),
        pytest.param(
            [Reply("First", refusal="cyber"), Reply(WRONG, refusal="cyber"), Reply(RIGHT)],
            ["First", RIGHT],
            id="refusal",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Claude Code fell back")
def test_all_views_agree_on_the_answer(chat, model, home, script, on_screen):
    model.add(*script)
    page = watch(chat)
    turn = chat.ask("Add up")
    chat.close()
    [transcript] = home.glob(".claude/projects/*/*.jsonl")
    stored = oc.show(chat.session_id)

    assert turn.text == stored.turns[0].text == RIGHT
    assert oc.sessions().last_answer.tolist() == [glance(transcript).last_answer] == [RIGHT]
    assert oc.messages().query("kind == 'answer'").text.tolist() == on_screen
    live = "".join(html for _, html in page.values())
    for html in (live, turn._repr_html_(), stored._repr_html_()):
        assert shown(html, ".oc-answer") == on_screen
        assert shown(html, ".oc-notice") == shown(live, ".oc-notice")
    oc.export(chat, "chat.md")
    assert WRONG not in (chat.folder / "chat.md").read_text()


def test_an_answer_that_a_hook_sends_back_is_not_the_final_one(chat, model, claude_settings):
    once = "test -e asked || { touch asked; echo Check it >&2; exit 2; }"
    claude_settings(hooks={"Stop": [{"hooks": [{"type": "command", "command": once}]}]})
    model.add(Reply(WRONG), Reply("Checked.", RIGHT))
    turn = chat.ask("Add up")
    chat.close()
    answers = {turn.text, oc.show(chat.session_id).turns[0].text, *oc.sessions().last_answer}
    assert answers == {f"Checked.\n\n{RIGHT}"}


def test_json_that_is_cut_in_mid_word_comes_whole_from_a_map(model, folder):
    model.add(cut_at_the_limit('{"city": "Dub'), Reply('lin"}'))
    assert json.loads(oc.map(["a"], "Where is {value}?").agent_answer[0]) == {"city": "Dublin"}


def test_commentary_is_shown_and_hidden_thinking_leaves_nothing(chat, model):
    task = tool_use("Agent", description="Look", prompt="Look", run_in_background=False)
    model.add(
        Reply(thinking(), commentary("A look first."), task),
        Reply(thinking(), commentary("Listing."), LIST, kind="subagent"),
        Reply(thinking(), RIGHT),
    )
    turn = chat.ask("Add up")
    chat.close()
    assert turn.text == RIGHT
    for html in (turn._repr_html_(), oc.show(chat.session_id)._repr_html_()):
        assert shown(html, ".oc-commentary") == ["A look first.", "Listing."]
        assert not shown(html, ".oc-thinking")
    oc.export(chat, "chat.md")
    assert "> Add up\n\nA look first.\n\n<details>" in (chat.folder / "chat.md").read_text()


def test_reasoning_stays_folded_where_commentary_is_not_asked_for(model, folder, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "1")
    model.add(Reply(thinking("Two and forty."), RIGHT))
    html = oc.Chat(model="claude-sonnet-4-5").ask("Add up")._repr_html_()
    assert shown(html, "details.oc-thinking .oc-prose") == ["Two and forty."]


def test_a_fallback_is_said_in_every_turn_that_it_lasts(chat, model):
    model.add(Reply(WRONG, refusal="cyber", times=2))
    with pytest.warns(oc.ChatWarning, match="fell back from"):
        first, second = chat.ask("One"), chat.ask("Two")
    chat.close()
    chosen, older = model.requests[0].model, model.requests[-1].model
    assert chosen != older
    assert "Switched to" in shown(first._repr_html_(), ".oc-notice")[-1]
    assert (second.record.model, second.record.fallback_from) == (older, chosen)
    for html in (second._repr_html_(), oc.show(chat.session_id)._repr_html_()):
        assert f"{older} in place of {chosen}" in shown(html, ".oc-footer")[-1]


@pytest.mark.filterwarnings("ignore:Claude Code fell back")
def test_a_fallback_is_said_after_a_restart_until_that_model_is_chosen(model, folder):
    model.add(Reply(WRONG, refusal="cyber", times=2))
    with oc.Chat(name="sums") as chat:
        chat.ask("One")
    chosen, older = model.requests[0].model, model.requests[-1].model
    with oc.Chat(name="sums") as chat:
        assert chat.ask("Two").record.fallback_from == chosen
        chat.ask(f"/model {older}")
        assert chat.ask("Three").record.fallback_from == ""
    assert [turn.fallback_from for turn in oc.show(chat.session_id).turns] == [
        chosen,
        chosen,
        "",
        "",
    ]
    oc.export(chat, "chat.md")
    assert (folder / "chat.md").read_text().count(f"{older} answered in place of {chosen}") == 2


@pytest.mark.filterwarnings("ignore:Claude Code fell back")
def test_the_older_model_is_no_fallback_once_it_is_asked_for(chat, model):
    model.add(Reply(WRONG, refusal="cyber", times=2))
    chat.model = chat.ask("One").record.model
    second = chat.ask("Two").record
    assert (second.model, second.fallback_from) == (chat.model, "")


def test_a_fallback_in_a_map_is_said_and_ends_with_its_row(model, folder):
    model.add(Reply(WRONG, refusal="cyber", times=2))
    with pytest.warns(oc.ChatWarning, match="1 of 3 rows were answered by"):
        table = oc.map(["first", "second", "third"], "Add up the {value}", concurrency=1)
    assert table.agent_answer.tolist() == ["OK."] * 3
    assert model.requests[-1].model == model.requests[0].model


def test_a_stop_keeps_the_text_that_continued_a_cut_one(chat, model):
    model.add(cut_at_the_limit("The to"), Reply("tal is", cut="silence"))
    turn = chat.send("Add up")
    until(lambda: turn.text == "The total is")
    turn.stop()
    assert (turn.status, turn.text, turn.error) == ("stopped", "The total is", "")
