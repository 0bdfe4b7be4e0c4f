"""`turns`, and that its sums are those of the other tables."""

import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb.catalog.columns import TOKEN_COLUMNS
from opencli_nb.conversation.model import Replaced
from opencli_nb.saved import replaced
from opencli_nb.saved.chats import ChatFile, ChatHeader
from opencli_nb.testing import Reply, plan_limits, tool_use
from opencli_nb.transcripts import scan
from tests.catalog.test_agreement import MOVES
from tests.transcript_lines import MODEL, Transcript, call, new_id
from tests.waiting import until

KEY = ["session_id", "turn"]
SPENT = [*TOKEN_COLUMNS, "unpriced_tokens", "cost_usd"]


def steer(log, words="Use the median"):
    log.chain("attachment", attachment={"type": "queued_command", "prompt": words})


def compact(log):
    log.chain("system", subtype="compact_boundary")
    log.prompt("So far", isCompactSummary=True)


def assert_sums_agree(catalog):
    turns = catalog.turns().set_index(KEY)
    assert turns.index.is_unique
    calls = catalog.tool_calls().groupby(KEY)
    expected = {
        **catalog.usage().groupby(KEY)[SPENT].sum(),
        "tool_calls": calls.size(),
        "errors": calls.is_error.sum(),
        "files": catalog.changes().groupby(KEY).path.nunique(),
    }
    for name, sums in expected.items():
        ours = turns[name][turns[name] > 0].to_dict()
        assert ours == pytest.approx(sums[sums > 0].to_dict()), name
    typed = turns[turns.kind.isin(["prompt", "steer"])]
    prompts = catalog.messages().query("kind == 'prompt'").set_index(KEY)
    assert typed.prompt.to_dict() == prompts.text.to_dict()
    for session in catalog.sessions().itertuples():
        own = turns[turns.index.get_level_values(0) == session.session_id]
        assert own.kind.isin(["prompt", "steer"]).sum() == session.prompts
        for name in (*TOKEN_COLUMNS, "tool_calls"):
            assert own[name].sum() == getattr(session, name)
        assert own.cost_usd.sum() == pytest.approx(pd.Series([session.cost_usd]).sum())
    usage = catalog.usage()
    for session_id, commits in catalog.commits().groupby("session_id"):
        is_later = usage.timestamp > commits.timestamp.max()
        before = usage[(usage.session_id == session_id) & ~is_later]
        assert commits.cost_usd.sum() == pytest.approx(before.cost_usd.sum())
        assert commits.set_index(KEY).index.isin(turns.index).all()


def retry(log, chat):
    """As a chat does it: in a copy that ends before the last prompt."""
    records = log.records
    prompts = [n for n, r in enumerate(records) if str(r.get("message")).count("Do ")]
    log.records = records[: max(prompts, default=0)]
    again = log.fork(new_id("retry-"), lambda record: {"requestSessionId": log.session_id})
    kept = replaced.ReplacedTurns(replaced.VERSION, turns=[], session_id=log.session_id, model=None)
    replaced.save_replaced(Replaced(id=new_id(), turn_id="", prompt="", turns=1, model=""), kept)
    chat.earlier_session_ids = [*chat.earlier_session_ids, log.session_id]
    chat.left_at = chat.left_at | {log.session_id: again.clock.timestamp()}
    chat.session_id = again.session_id
    ChatFile(chat.id).save(chat, [], [])
    return again.turn(new_id("Do "))


FURTHER = {
    "steer": steer,
    "compact": compact,
    "commit": lambda log: log.commit(new_id("Fix ")),
    "exit": lambda log: log.exit({MODEL: (100_000, 10_000)}),
}


@settings(max_examples=40)
@given(st.lists(st.sampled_from([*MOVES, *[*FURTHER, "prompt", "fork", "retry"] * 2]), max_size=16))
@example(["prompt", "commit", "prompt", "commit", "retry", "steer", "subagent", "retry", "commit"])
@example(["edit", "prompt", "unanswered", "fork", "edit", "commit", "compact", "fork", "exit"])
def test_sums_agree_on_any_history_however_it_is_read(moves):
    with (
        tempfile.TemporaryDirectory() as top,
        mock.patch.dict(os.environ, OPENCLI_NB_HOME=f"{top}/state"),
        mock.patch.object(scan, "SMALL_FILE", 0),
    ):
        log = Transcript(Path(top, "home"))
        catalog = oc.Catalog(log.home, quiet=True)
        chat = ChatHeader(id=new_id(), folder=log.cwd, mode="read")
        for move in moves:
            if move == "fork":
                log = log.fork(
                    new_id("fork-"), lambda _, of=log: {"requestSessionId": of.session_id}
                )
                chat = ChatHeader(id=new_id(), folder=log.cwd, mode="read")
            elif move == "retry":
                log = retry(log, chat)
            else:
                (MOVES | FURTHER)[move](log)
            catalog.refresh()
        assert_sums_agree(catalog)
        assert len(catalog.commits()) == moves.count("commit")
        assert len(catalog.sessions()) <= 1 + moves.count("fork")
        at_once = oc.Catalog(shutil.copytree(log.home, Path(top, "copy")), quiet=True)
        assert catalog.turns().equals(at_once.turns())
        assert catalog.commits().equals(at_once.commits())


def test_how_each_turn_ended(log):
    def error(text, **fields):
        log.answer(text, model="<synthetic>", isApiErrorMessage=True, **fields)

    log.turn("Well", "Done.", effort="low")
    log.prompt("Overloaded")
    error("API Error: 529")
    log.prompt("Overloaded at first")
    error("API Error: 529")
    log.answer("At last.")
    log.prompt("At an earlier version's limit")
    error("Claude AI usage limit reached|1780000000")
    log.prompt("Killed")
    log.answer("Looking.", id="both")
    log.answer(call("Bash", "left"), id="both")
    log.clock += pd.Timedelta(days=1)
    log.answer("No response requested.", model="<synthetic>")
    log.prompt("Typed")
    log.use("StructuredOutput", total=1)
    log.prompt("Steered")
    log.edit("a.py")
    steer(log)
    MOVES["stopped"](log)
    log.prompt("<command-name>/model</command-name>")
    log.prompt("Never answered")

    turns = oc.turns()
    turns["duration"] = turns.duration.dt.total_seconds()
    assert turns[["kind", "outcome", "answer", "effort", "duration"]].fillna(
        ""
    ).values.tolist() == [
        ["prompt", "done", "Done.", "low", 1],
        ["prompt", "failed", "", "", 1],
        ["prompt", "done", "At last.", "", 2],
        ["prompt", "limit", "", "", 1],
        ["prompt", "stopped", "Looking.", "", 2],
        ["prompt", "done", "", "", 2],
        ["prompt", "stopped", "", "", 2],
        ["steer", "stopped", "", "", 3],
        ["command", "done", "", "", 0],
        ["prompt", "stopped", "", "", 0],
    ]
    assert oc.turns(since=turns.timestamp[1], until=turns.timestamp[3]).turn.tolist() == [2, 3]


def test_a_real_chat_with_retries_is_one_conversation(model, folder):
    def turns(*columns):
        return oc.turns()[list(columns)].values.tolist()

    model.add(Reply(tool_use("Bash", command="echo 1 > a; echo 2 > b; false")), Reply("Made."))
    with oc.Chat(mode="allow-all", effort="high") as chat:
        first = chat.ask("One")
        first_id = chat.session_id
        again = chat.ask("Two").retry("Two again")
        until(lambda: turns("outcome") == [["done"]] * 3)
        assert turns("turn", "prompt", "replaced", "effort", "errors", "files") == [
            [1, "One", False, "high", 1, 2],
            [2, "Two", True, "high", 0, 0],
            [3, "Two again", False, "high", 0, 0],
        ]
        again.bring_back()
        assert turns("session_id", "replaced") == [
            [first_id, each] for each in (False, False, True)
        ]
        first.retry("From the start")
    [session] = oc.sessions().itertuples()
    assert (session.session_id, session.prompts) == (chat.session_id, 4)
    assert pd.isna(session.forked_from)
    assert turns("replaced") == [[True], [True], [True], [False]]
    assert oc.usage(session_id=first_id).output_tokens.sum() == model.billed()["output_tokens"]
    assert_sums_agree(oc.Catalog())

    chat.ask("/clear")
    chat.ask("Something else")
    chat.close()
    assert oc.sessions().prompts.tolist() == [1, 4]


def test_a_real_turn_has_no_outcome_until_it_ends_and_a_limit_is_no_failure(
    model, folder, monkeypatch
):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up")
    model.add(Reply(tool_use("Bash", command="until [ -e go ]; do sleep 0.05; done")))
    with oc.Chat(mode="allow-all", effort="high") as chat:
        turn = chat.send("Wait")
        until(lambda: oc.turns().tool_calls.sum() == 1)
        assert oc.turns().outcome.isna().all()
        model.add(Reply(status=429, headers=plan_limits(1), times=9))
        (folder / "go").touch()
        turn.wait()
        chat.effort = "low"
        chat.send("Refused before any response").wait()
    [answering] = oc.usage().model.unique()
    assert oc.turns()[["outcome", "model", "effort"]].values.tolist() == [
        ["limit", answering, "high"],
        ["limit", answering, "low"],
    ]
