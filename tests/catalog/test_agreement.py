"""The reader and the bulk scan apply the same rules. The awkward cases check that as they end."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb.conversation import steps
from opencli_nb.testing import Reply, tool_use
from opencli_nb.testing.corpus import generate
from opencli_nb.transcripts import reader
from opencli_nb.transcripts.glance import glance
from opencli_nb.transcripts.prices import Prices
from tests.catalog.agreement import assert_readers_agree
from tests.transcript_lines import MODEL, Transcript, call, new_id


def test_they_agree_on_the_corpus(config):
    truth = generate(config, sessions=60, megabytes=12)
    assert truth.forked_sessions and truth.subagent_files and truth.tool_errors
    assert assert_readers_agree(config) == truth.sessions


def refused(log):
    log.answer(call("Bash", call_id := new_id("toolu_"), command="rm a"))
    log.result(call_id, "No", is_error=True, toolDenialKind="user-rejected")


def stopped(log):
    log.answer(call("Bash", call_id := new_id("toolu_"), command="sleep 9"))
    log.result(call_id, is_error=True, toolDenialKind="x", toolCallEnded="stopped_during_run")
    log.prompt("[Request interrupted by user for tool use]")


def growing(log):
    response = new_id("msg_")
    for output in (1, 50):
        log.answer(new_id("Part "), id=response, usage={"output_tokens": output})


def delegated(log, cwd="/work/shop", folder="{session}/subagents/"):
    log.answer(call("Agent", call_id := new_id("toolu_"), prompt=call_id))
    agent = log.subagent(call_id, folder)
    agent.cwd = cwd
    agent.prompt(call_id)
    agent.use("Write", output="Created", file_path=f"{cwd}/new.py", content="a\nb\n")
    agent.answer("Found")
    log.result(call_id, details={"agentId": call_id})


MOVES = {
    "prompt": lambda log: log.prompt(new_id("Do ")),
    "skill": lambda log: log.prompt("<command-message>review</command-message>"),
    "command": lambda log: log.prompt("<command-name>/model</command-name>"),
    "shell": lambda log: log.prompt("<bash-input>ls</bash-input>"),
    "woken": lambda log: log.prompt("<task-notification></task-notification>"),
    "summary": lambda log: log.prompt("So far", isCompactSummary=True),
    "limit": lambda log: log.prompt("Output token limit hit. Resume directly.", isMeta=True),
    "answer": lambda log: log.answer(new_id("Said ")),
    "blank": lambda log: log.answer("\n\n"),
    "thought": lambda log: log.answer({"type": "thinking", "thinking": new_id("Hm ")}),
    "unknown block": lambda log: log.answer({"type": "hologram", "text": "…"}),
    "unpriced": lambda log: log.answer(new_id(), model="nobody's"),
    "error": lambda log: log.answer("Overloaded", model="<synthetic>", isApiErrorMessage=True),
    "fallback": lambda log: log.chain("system", subtype="model_fallback", content="Switched."),
    "growing": growing,
    "twice": lambda log: log.records and log.add(log.records[-1]),
    "edit": lambda log: log.edit("a.py"),
    "unanswered": lambda log: log.answer(call("Bash", new_id("toolu_"))),
    "refused": refused,
    "stopped": stopped,
    "todos": lambda log: log.use("TodoWrite", todos=[{"content": new_id()}]),
    "odd todos": lambda log: log.use("TodoWrite", todos="none"),
    "task": lambda log: log.use("TaskCreate", {"task": {"id": 1}}, subject=new_id()),
    "task done": lambda log: log.use("TaskUpdate", taskId=1, status="completed"),
    "subagent": delegated,
    "subagent further in": lambda log: delegated(log, "/work/shop/src"),
    "subagent elsewhere": lambda log: delegated(log, "/tmp", folder=""),
    "title": lambda log: log.add({"type": "ai-title", "aiTitle": new_id("Title ")}),
}


@settings(max_examples=60)
@given(st.lists(st.sampled_from(list(MOVES)), min_size=4, max_size=14))
@example(["shell", "skill", "prompt"])
@example(["command", "skill"])
@example(["prompt", "twice", "answer", "twice", "unknown block"])
@example(["task", "odd todos", "subagent further in", "subagent elsewhere"])
def test_they_agree_on_any_order_of_events(moves):
    with tempfile.TemporaryDirectory() as home:
        log = Transcript(Path(home))
        for move in [*moves, "thought"]:
            MOVES[move](log)
        assert assert_readers_agree(log.home) == 1
        seen = glance(log.path)
        [session] = oc.Catalog(home, quiet=True).sessions().fillna({"last_answer": ""}).itertuples()
        assert (seen.title, seen.last_answer) == (session.title, session.last_answer)


def test_a_subagents_files_are_named_from_the_project_wherever_it_starts(model, folder, config):
    (folder / "src").mkdir()
    model.add(
        Reply(tool_use("Bash", command="cd src")),
        Reply(tool_use("Agent", description="Write", prompt="Write it", run_in_background=False)),
        Reply(tool_use("Write", file_path=str(folder / "src/a.py"), content="a"), kind="subagent"),
    )
    with oc.Chat(mode="allow-all") as chat:
        chat.ask("Go")
    assert oc.changes().path.tolist() == ["src/a.py"]
    assert oc.tool_calls().target.iloc[-1] == "src/a.py"
    assert assert_readers_agree(config) == 1


FAULTS = {  # a rule of the reader's, and what a broken one might be
    "title": (reader, "title_type", lambda titles: ""),
    "prompts": (reader._Builder, "_user", lambda *arguments: []),
    "texts": (reader._Builder, "_follow_answer", lambda *arguments: None),
    "tool calls": (reader, "put_result", lambda *arguments: None),
    "changes": (steps, "change_from_result", lambda *arguments: None),
    "tokens": (reader, "add_response", lambda *arguments: None),
    "cost": (reader, "Prices", lambda own: Prices({MODEL: {"input": 1, "output": 1}})),
    "todos": (reader, "todos_after", lambda *arguments: None),
}


@pytest.mark.parametrize("aspect", FAULTS)
def test_a_rule_that_changes_on_one_side_is_noticed(log, monkeypatch, aspect):
    log.turn("Hello")
    for move in ("limit", "answer", "edit", "todos", "prompt", "title", "refused", "answer"):
        MOVES[move](log)
    assert assert_readers_agree(log.home) == 1
    monkeypatch.setattr(*FAULTS[aspect])
    with pytest.raises(AssertionError, match=f"^{aspect}:"):
        assert_readers_agree(log.home)
