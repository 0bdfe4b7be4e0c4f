"""Totals against what was really spent: by the generator, and by the real `claude`."""

import json
import os
import subprocess
from datetime import timedelta

import pytest

import opencli_nb as oc
from opencli_nb.agent.discovery import find_claude
from opencli_nb.catalog.catalog import CatalogWarning
from opencli_nb.testing import Reply, thinking, tool_use
from opencli_nb.testing.corpus import generate
from tests.transcript_lines import MODEL, Transcript

HAIKU = "claude-haiku-4-5-20251001"
NAMES = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_write_tokens": "cache_creation_input_tokens",
    "cache_read_tokens": "cache_read_input_tokens",
}


def tokens(table):
    return {theirs: table[ours].sum() for ours, theirs in NAMES.items()}


def overhead():
    rows = oc.usage().query("kind == 'overhead'")
    return rows[["session_id", "model", "input_tokens", "output_tokens"]].values.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_totals_equal_the_generators(config, request, seed):
    if seed % 2:
        request.getfixturevalue("as_if_large")
    truth = generate(config, sessions=80, megabytes=6, seed=seed)
    usage = oc.usage()
    sessions, calls = oc.sessions(), oc.tool_calls()
    assert usage.equals(oc.usage())
    assert (
        tokens(usage) == tokens(sessions) == {name: getattr(truth, name) for name in NAMES.values()}
    )
    assert usage.kind.value_counts().to_dict() == {
        "response": truth.api_responses,
        "overhead": truth.overhead_requests,
    }
    assert (len(sessions), sessions.forked_from.count()) == (truth.sessions, truth.forked_sessions)
    assert sessions.prompts.sum() == (oc.messages().kind == "prompt").sum() == truth.prompts
    assert sessions.tool_calls.sum() == len(calls) == truth.tool_calls
    assert (calls.is_error.sum(), len(oc.changes())) == (truth.tool_errors, truth.file_changes)
    turns = oc.turns()
    assert (len(turns), tokens(turns)) == (truth.prompts, tokens(usage))
    assert ((turns.outcome == "stopped").sum(), len(oc.commits())) == (
        truth.stopped_turns,
        truth.commits,
    )
    assert usage.agent_id.nunique() == truth.subagent_files
    assert len(oc.search(truth.needle)) == truth.needle_prompts
    assert sessions.cost_usd.sum() == pytest.approx(usage.cost_usd.sum())


def test_each_exit_adds_its_own_overhead_and_later_lines_hide_none(log):
    log.turn().exit({MODEL: (100, 10), HAIKU: (40, 4)})
    log.turn().exit({f"{MODEL}[1m]": (700, 70), HAIKU: (40, 4)})
    log.turn()
    assert overhead() == [["aaaa-1", HAIKU, 40, 4], ["aaaa-1", MODEL, 500, 50]]
    assert list(oc.usage().query("kind == 'overhead'").turn) == [1, 2]


def test_subagents_are_no_overhead_even_when_they_outlast_the_main_agent(log):
    log.turn().subagent("x").turn().turn()
    log.exit({MODEL: (300, 30)})
    assert overhead() == []


def test_a_model_under_another_name_is_not_counted_twice(log):
    log.turn().exit({"claude-sonnet-4-5": (100, 10), HAIKU: (40, 4)})
    assert overhead() == [["aaaa-1", HAIKU, 40, 4]]


def test_a_count_that_starts_again_is_compared_with_its_own_lines(log):
    log.turn().exit({MODEL: (101, 11)})
    log.clock += timedelta(hours=1)
    log.start_time = int(log.clock.timestamp() * 1000)
    log.turn().exit({MODEL: (102, 12)})
    assert overhead() == [["aaaa-1", MODEL, 1, 1], ["aaaa-1", MODEL, 2, 2]]


def test_two_writers_never_make_up_overhead(log):
    log.turn().turn().turn().exit({MODEL: (100, 10)})
    log.exit({MODEL: (200, 20)})
    assert overhead() == []


def test_a_fork_inherits_no_overhead(log):
    log.turn().subagent("x").turn()
    log.exit({MODEL: (250, 25)})
    fork = log.fork("fork", lambda record: {"requestSessionId": log.session_id})
    fork.start_time = log.start_time
    fork.turn().exit({MODEL: (357, 37)})
    assert overhead() == [["aaaa-1", MODEL, 50, 5], ["fork", MODEL, 7, 2]]


def test_an_unknown_model_is_unpriced_not_free(log, config):
    log.turn(model="homemade")
    Transcript(config, "mixed").turn().turn(model="homemade")
    with pytest.warns(CatalogWarning, match="homemade") as caught:
        usage, sessions = oc.usage(), oc.sessions().set_index("session_id")
    assert len(caught) == 1
    assert list(usage.cost_usd.isna()) == list(usage.model == "homemade")
    assert sessions.unpriced_tokens.to_dict() == {"mixed": 110, "aaaa-1": 110}
    assert sessions.cost_usd.dropna().to_dict() == {"mixed": pytest.approx(0.00045)}


def test_users_give_their_own_prices(log):
    from opencli_nb.config.settings import save_settings

    log.turn(model="homemade", usage={"cache_read_input_tokens": 1000})
    save_settings(prices={"homemade": {"input": 1e3, "output": 1e4}})
    assert oc.sessions().cost_usd[0] == pytest.approx(0.1 + 0.1 + 1)
    own = oc.Catalog(prices={"homemade": {"input": 0, "output": 0}})
    assert own.sessions().cost_usd[0] == own.usage().cost_usd[0] == 0
    with pytest.raises(oc.OpencliError, match="per million"):
        oc.Catalog(prices={"homemade": {"in": 1}})


def claude(*arguments):
    command = [find_claude().path, "-p", "--output-format=json", "--permission-mode=acceptEdits"]
    done = subprocess.run(
        [*command, *arguments], env=os.environ, capture_output=True, stdin=subprocess.DEVNULL
    )
    return json.loads(done.stdout)


def test_real_transcripts_agree_with_the_bill_and_with_claude_code(model, folder):
    cached = {"cache_creation_input_tokens": 700, "cache_read_input_tokens": 9000}
    notes = str(folder / "notes.md")
    model.add(
        Reply(
            thinking("Plan."),
            "Writing.",
            tool_use("Write", file_path=notes, content="a\nb\n"),
            usage=cached,
        ),
        Reply(tool_use("Edit", file_path=notes, old_string="b", new_string="c\nd")),
        Reply(tool_use("Bash", command="python -V"), tool_use("Bash", command="ls missing")),
        Reply(tool_use("Agent", description="Help", prompt="Write more.", run_in_background=False)),
        Reply(tool_use("Write", file_path=str(folder / "more.md"), content="x\n"), kind="subagent"),
    )
    session_id = claude("Take notes.")["session_id"]
    claude("--resume", session_id, "/compact")
    total = claude("--resume", session_id, "And then?")["total_cost_usd"]
    fork_id = claude("--resume", session_id, "--fork-session", "Or else?")["session_id"]
    fork_total = claude("--resume", fork_id, "/compact")["total_cost_usd"]

    sessions = oc.sessions().set_index("session_id")
    for each in (session_id, fork_id):
        assert tokens(oc.usage(session_id=each)) == model.billed(each)
    assert sessions.cost_usd[session_id] == pytest.approx(total)
    assert sessions.cost_usd.sum() == pytest.approx(fork_total)
    assert [row[0] for row in overhead()] == [session_id, fork_id]
    assert sessions.forked_from[fork_id] == session_id
    assert sessions.prompts.to_dict() == {session_id: 2, fork_id: 1}
    assert oc.changes()[["path", "action", "added", "removed"]].values.tolist() == [
        ["notes.md", "added", 2, 0],
        ["notes.md", "changed", 2, 1],
        ["more.md", "added", 1, 0],
    ]
    failed = oc.tool_calls().query("is_error").set_index("target")
    assert failed.denied.to_dict() == {"python -V": True, "ls missing": False}
    assert [turn.prompt for turn in oc.show(session_id).turns] == [
        "Take notes.",
        "/compact",
        "And then?",
    ]


def test_an_archived_conversation_resumes(model, folder, config):
    model.add(Reply(tool_use("Bash", command="seq 20000")))
    session_id = claude("Remember the word quince.", "--allowedTools=Bash(seq *)")["session_id"]
    oc.archive()
    config.joinpath("projects").rename(folder / "taken")
    assert oc.tool_call(oc.tool_calls()).output.split() == [str(n) for n in range(1, 20_001)]
    oc.restore(session_id[:8])
    assert claude("--resume", session_id, "Which word?")["session_id"] == session_id
    assert "quince" in model.requests[-1].history
    assert tokens(oc.usage()) == model.billed()


def test_a_chats_turn_has_the_rows_of_the_catalogue(model, folder):
    model.add(Reply(tool_use("Bash", command="echo x > made.txt")), Reply("Made."))
    with oc.Chat(mode="allow-all") as chat:
        turn = chat.ask("Make it.", attach={"n": 1})
        assert oc.sessions().status[0] in ("waiting", "working")
    same = ["session_id", "project", "turn", "tool_use_id", "tool", "target", "is_error", "denied"]
    assert turn.tool_calls.dtypes.equals(oc.tool_calls().dtypes)
    assert turn.tool_calls[same].equals(oc.tool_calls()[same])
    assert list(oc.messages().text) == ["Make it.", "Made."]
    [change] = oc.changes().itertuples()
    assert (change.path, change.source, change.turn) == ("made.txt", "folder", 1)
    assert oc.diff(change).endswith("+x")
    assert oc.show(change).turns[0].attachments[0].name == "n"
