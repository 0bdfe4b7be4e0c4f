"""Other authors, other models and other places: the tables, `show` and a glance agree on each."""

import json

import pytest

import opencli_nb as oc
from opencli_nb.catalog.catalog import CatalogWarning
from opencli_nb.testing import Reply
from opencli_nb.transcripts.glance import glance
from tests.transcript_lines import MODEL, Transcript

pytestmark = pytest.mark.usefixtures("readers_agree")
OPUS = "claude-opus-4-6"  # $5 in, $25 out
MILLION = {"input_tokens": 0, "output_tokens": 1_000_000}
ADVICE = {"type": "advisor_message", "model": OPUS, "input_tokens": 100_000, "output_tokens": 4000}
ITERATIONS = [{"type": "message", "input_tokens": 100, "output_tokens": 10}, ADVICE]
TEAMMATE = '<teammate-message teammate_id="scout" color="blue">\nFound it\n</teammate-message>'


def shown_cost(session_id):
    return sum(turn.usage.cost_usd for turn in oc.show(session_id).turns)


@pytest.mark.parametrize("folder", ["subagents/", "subagents/workflows/one/"])
def test_a_subagent_in_the_projects_folder_belongs_to_the_session_in_its_lines(config, folder):
    logs = [Transcript(config, name) for name in ("aaaa-1", "bbbb-2")]
    for log in logs:
        log.prompt("Look")
        call_id = log.use("Agent", prompt="Search")
        agent = log.subagent(f"of-{log.session_id}", folder).turn("Go", f"For {log.session_id}")
        agent.path.with_suffix(".meta.json").write_text(json.dumps({"toolUseId": call_id}))

    def check(name):
        assert oc.sessions().set_index("session_id").input_tokens[name] == 200
        assert set(oc.usage(session_id=name).agent_id.dropna()) == {f"of-{name}"}
        steps = oc.show(name).turns[0].steps
        assert [step.text for step in steps if step.parent] == [f"For {name}"]

    check("aaaa-1")
    check("bbbb-2")
    assert len(oc.sessions()) == 2
    oc.archive()
    for path in list(config.rglob("*.json*")):
        path.unlink()
    oc.restore("bbbb-2")
    assert {path.name.partition(".")[0] for path in config.rglob("*.json*")} == {
        "bbbb-2",
        "agent-of-bbbb-2",
    }
    check("bbbb-2")


def queue(log, text, **fields):
    log.chain("attachment", attachment={"type": "queued_command", "prompt": text, **fields})


HOOK = "Stop hook feedback:\n[lint]: Found it"
PEER = '<cross-session-message from="uds:x" from-name="api">\nFound it\n</cross-session-message>'
OTHER_AUTHORS = {  # how it is written, and whether it starts a turn
    "teammate": (lambda log: log.prompt(TEAMMATE), True),
    "introduced": (lambda log: log.prompt(f"Another Claude session sent a message:\n{PEER}"), True),
    "hidden peer": (lambda log: log.prompt(PEER, isMeta=True, origin={"kind": "peer"}), True),
    "channel": (lambda log: log.prompt("Found it", origin={"kind": "channel"}), True),
    "hook": (lambda log: log.prompt(HOOK), False),
    "queued hook": (lambda log: queue(log, HOOK), False),
    "queued teammate": (lambda log: queue(log, TEAMMATE), False),
    "queued peer": (lambda log: queue(log, "Found it", origin={"kind": "peer"}), False),
}


@pytest.mark.parametrize("author", OTHER_AUTHORS)
def test_what_another_agent_or_a_hook_wrote_is_no_prompt(log, author):
    write, starts_a_turn = OTHER_AUTHORS[author]
    log.turn("/review")
    write(log)
    log.turn("Thanks")
    assert oc.usage().turn.tolist() == [1, 2 + starts_a_turn]
    assert oc.sessions().prompts[0] == 2
    found = oc.search("Found it")
    assert found.kind.tolist() == ["notice"]
    assert "<" not in found.text[0]
    shown = oc.show(log.session_id)
    assert [turn.prompt for turn in shown.turns] == ["/review", *[""] * starts_a_turn, "Thanks"]
    assert oc.sessions().title[0] == shown.title == glance(log.path).title == "Thanks"


def test_a_teammate_is_named_and_leaves_the_agent_something_to_answer(log):
    log.turn().prompt(f"{TEAMMATE}\n\n{TEAMMATE.replace('scout', 'cook')}")
    assert oc.messages().text.iloc[-1] == (
        "Message from scout: Found it\n\nMessage from cook: Found it"
    )
    assert glance(log.path).last_step == "input"


def test_a_person_may_quote_a_hook_or_a_teammate(log):
    log.prompt(HOOK, promptSource="typed")
    log.prompt(f"What is {TEAMMATE}?")
    queue(log, HOOK, origin={"kind": "human"})
    assert oc.sessions().prompts[0] == 3


@pytest.mark.parametrize("with_totals", [False, True])
@pytest.mark.parametrize("read_between", [False, True])
def test_an_advisor_counts_once_at_its_own_price(log, as_if_large, with_totals, read_between):
    log.prompt("Plan")
    for usage in ({}, {"iterations": ITERATIONS}, {"iterations": ITERATIONS}):
        log.answer(id="msg_1", usage=usage)
        if read_between:
            oc.usage()
    if with_totals:
        log.exit({MODEL: (100, 10), OPUS: (100_000, 4000)})
    log.fork("bbbb-2")
    usage = oc.usage()
    assert usage[["model", "kind", "turn", "input_tokens"]].values.tolist() == [
        [MODEL, "response", 1, 100],
        [OPUS, "response", 1, 100_000],
    ]
    assert usage.cost_usd.tolist() == pytest.approx([0.00045, 0.6])
    assert oc.sessions().cost_usd.sum() == pytest.approx(0.60045) == shown_cost("aaaa-1")
    assert set(oc.sessions().model) == {MODEL}


def test_odd_iterations_cost_no_record(log):
    log.turn(usage={"iterations": "many", "inference_geo": 7})
    log.turn(usage={"iterations": [None, 3, ADVICE | {"output_tokens": None}]})
    assert oc.usage().input_tokens.tolist() == [100, 100, 100_000]


def test_inference_in_the_us_costs_a_tenth_more(log):
    searched = {"server_tool_use": {"web_search_requests": 100}}
    for place in ("us", "global", "not_available", "", None):
        log.turn(usage=MILLION | searched | {"inference_geo": place})
    log.exit({MODEL: (0, 6_000_000)})
    usage = oc.usage()
    assert usage.cost_usd.tolist() == pytest.approx([17.5, 16, 16, 16, 16, 16.5])
    assert set(usage.model) == {MODEL}
    assert shown_cost(log.session_id) == pytest.approx(81.5)


def test_the_us_surcharge_applies_to_fast_mode_and_to_own_prices(log):
    log.turn(model="mine", usage=MILLION | {"inference_geo": "us", "speed": "fast"})
    with pytest.warns(CatalogWarning, match="for 'mine:fast', so"):
        oc.usage()
    usage = oc.Catalog(prices={"mine:fast": {"input": 1, "output": 10}}).usage()
    assert usage[["model", "fast"]].values.tolist() == [["mine", True]]
    assert usage.cost_usd[0] == pytest.approx(11)


def test_an_advisor_in_the_us_costs_what_claude_code_says(model, folder):
    model.add(Reply("Done.", usage={"inference_geo": "us", "iterations": ITERATIONS}))
    with oc.Chat(model=MODEL) as chat:
        turn = chat.ask("Plan")
    assert turn.cost_usd > 0.66
    assert oc.usage().kind.tolist() == ["response", "response"]
    assert oc.usage().cost_usd.sum() == pytest.approx(turn.cost_usd)
    assert shown_cost(turn.session_id) == pytest.approx(turn.cost_usd)


GATEWAY_PRICES = {
    "anthropic/claude-sonnet-4.5": 15,
    "anthropic/claude-4.5-sonnet-20250929": 15,
    "openrouter/anthropic/claude-opus-4.6[1m]": 25,
    "anthropic/claude-3.5-haiku": 4,
    "anthropic/claude-3.7-sonnet:thinking": 15,
    "anthropic--claude-4.5-sonnet": 15,
    "databricks-claude-opus-4-1": 75,
    "@Anthropic/Claude-Haiku-4-5": 5,
    "vertex_ai/claude-sonnet-4-5@20250929": 15,
    "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0": 16.5,
    "openai/gpt-5": 10,
}


def test_a_gateways_model_names_are_priced(log):
    for name in GATEWAY_PRICES:
        log.turn(model=name, usage=MILLION)
    assert oc.usage().set_index("model").cost_usd.to_dict() == pytest.approx(GATEWAY_PRICES)
    assert shown_cost(log.session_id) == pytest.approx(sum(GATEWAY_PRICES.values()))


def test_a_name_that_only_resembles_a_model_has_no_price(log):
    for name in ("anthropic/claude-opus-4.99", "me/small-claude-opus-4.6-distilled", "a/", "/"):
        log.turn(model=name)
    with pytest.warns(CatalogWarning, match="No price"):
        assert oc.usage().cost_usd.isna().all()
