import json
import subprocess
import sys
from datetime import timedelta

import pytest

import opencli_nb as oc
from opencli_nb.agent.failures import CONTEXT_STAYS_FULL
from opencli_nb.chat.errand import Errand
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import SCRIPT
from opencli_nb.chat.protocol import Describe, ListCommands
from opencli_nb.saved.chats import list_chats
from opencli_nb.testing import Reply, thinking, tool_use
from tests.sessions import is_saved, tell
from tests.waiting import run_async, until

ENDLESS = Reply("word " * 2000, chunk_delay=1, times=100, when="endless")


def conversation_requests(model):
    return [request for request in model.requests if request.kind == "main"]


def test_importing_loads_nothing_heavy():
    code = "import sys, opencli_nb; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "claude_agent_sdk", "nest_asyncio", "IPython"} & set(loaded)


def test_every_public_name_exists():
    assert all(getattr(oc, name) is not None for name in dir(oc))


def test_a_turn_has_its_steps_its_answer_and_its_own_cost(chat, model, folder):
    (folder / "data.txt").write_text("42\n")
    model.add(
        Reply(thinking("Look first."), "Reading.", tool_use("Read", file_path="data.txt")),
        Reply("It is **42**."),
    )
    first = chat.ask("What is in {data} $HOME?")
    second = chat.ask("Thanks")

    assert [step.kind for step in first.record.steps] == ["thinking", "text", "tool", "text"]
    assert first.text == "It is **42**."
    assert first.tool_calls[["tool", "target"]].values.tolist() == [["Read", "data.txt"]]
    assert (first.record.usage.tokens, second.record.usage.tokens) == (240, 120)
    assert first.cost_usd == pytest.approx(2 * second.cost_usd) and second.cost_usd > 0
    assert "<strong>42</strong>" in first._repr_html_()
    assert chat.title == "What is in {data} $HOME?"
    assert "It is **42**." in json.dumps(conversation_requests(model)[-1].body["messages"])


def test_it_behaves_like_the_users_terminal(model, folder, home, claude_settings):
    claude_settings(model="claude-sonnet-4-5")
    (home / ".claude/CLAUDE.md").write_text("Call me Captain.")
    (home / ".claude/skills/knots").mkdir(parents=True)
    (home / ".claude/skills/knots/SKILL.md").write_text("---\ndescription: Ties\n---\nTie it.")
    (home / ".bashrc").write_text("export PATH=/usr/bin:/bin")
    where = "python -c 'import sys; print(sys.prefix)' && pip --version"
    model.add(Reply(tool_use("Bash", command=where)))
    chat = oc.Chat(approve=lambda request: True, instructions="Answer in Latin.")
    turn = chat.ask("Hello")

    request = conversation_requests(model)[0]
    assert len(request.system) > 5000 and "Jupyter" in request.system
    assert "Answer in Latin." in request.system
    assert "Call me Captain." in json.dumps(request.body)
    assert request.body["model"].startswith("claude-sonnet-4-5")
    assert "knots" in [command.name for command in tell(chat, ListCommands())]
    assert turn.record.steps[0].output.count(sys.prefix) == 2


def test_new_instructions_reach_a_resumed_conversation(model, folder):
    oc.Chat("job", instructions="First orders.").ask("one")
    oc.Chat("job", instructions="Second orders.").ask("two")
    system = conversation_requests(model)[-1].system
    assert "Second orders." in system and "First orders." not in system


def test_messages_queue_and_can_be_withdrawn_and_a_stop_keeps_partial_text(chat, model):
    model.add(ENDLESS)
    running, withdrawn, queued = map(chat.send, ["endless", "never mind", "later"])
    until(lambda: running.text)
    assert (running.status, queued.status) == ("running", "queued")
    assert withdrawn.withdraw() and not running.withdraw()

    running.stop()
    assert running.status == "stopped" and running.text.startswith("word ")
    assert queued.wait(30).text == "OK."
    assert [turn.prompt for turn in chat.turns] == ["endless", "later"]
    assert "never mind" not in json.dumps([request.body for request in model.requests])


def test_stop_sends_nothing_that_was_queued_and_leaves_other_chats_alone(chat, model):
    model.add(ENDLESS)
    other = oc.Chat().send("endless too")
    running, queued = chat.send("endless"), chat.send("unsent")
    until(lambda: running.text and other.text)
    chat.stop()
    assert (running.status, queued.status, other.status) == ("stopped", "stopped", "running")
    assert chat.ask("still there?").text == "OK."
    assert "unsent" not in json.dumps([request.body for request in model.requests])


def test_a_stop_right_after_sending_is_not_lost(chat, model):
    model.add(Reply("late", delay=60, times=100, when="slow"))
    for _ in range(2):  # before the process is there, then with it
        turn = chat.send("slow")
        chat.stop()
        assert turn.status == "stopped"
        chat.ask("clear the way")


def test_a_time_limit_that_is_no_number_sends_nothing(chat):
    with pytest.raises(TypeError, match="timedelta"):
        chat.ask("refused", timeout=timedelta(seconds=5))
    assert chat.turns == []
    assert chat.status != "working"


def test_await_and_time_limits(chat, model):
    async def awaited():
        return (await chat.send("hello")).text

    assert run_async(awaited()) == "OK."
    model.add(Reply("late", delay=60, times=2))
    with pytest.raises(oc.AgentError, match="Raise `timeout`") as error:
        chat.ask("slow", timeout=0.2)
    assert error.value.turn.status == "stopped"
    turn = chat.send("slow again")
    with pytest.raises(TimeoutError):
        turn.wait(0.1)
    assert turn.status == "running"


def test_a_background_subagent_nests_and_then_starts_a_turn_by_itself(chat, model, person):
    model.add(
        Reply(tool_use("Agent", description="Dig", prompt="Dig", subagent_type="general-purpose")),
        Reply("Started."),
        Reply(tool_use("Bash", command="touch found.txt"), kind="subagent"),
        Reply("It found something.", when="task-notification"),
    )
    first = chat.ask("Delegate")
    request = until(lambda: chat.requests)[0]
    assert request.agent_id and first.record.steps[0].status == "running"
    chat.answer(request.id, oc.Allow())

    unprompted = until(lambda: chat.turns[1:])[0].wait(30)
    assert (unprompted.prompt, unprompted.text) == ("", "It found something.")
    agent, *rest = first.record.steps
    assert agent.status == "done"
    assert [step.tool for step in rest if step.parent == agent.id] == ["Bash", ""]
    assert chat.changes.path.tolist() == ["found.txt"]


def test_stop_ends_background_work_too(chat, model):
    model.add(
        Reply(tool_use("Agent", description="Dig", prompt="Dig", subagent_type="general-purpose")),
        Reply("late", kind="subagent", delay=60),
    )
    turn = chat.ask("Delegate")
    assert chat.status == "working"
    chat.stop()
    until(lambda: turn.record.steps[0].status == "stopped")
    assert chat.ask("next").status == "done"


def test_todos_follow_the_agents_list(chat, model):
    model.add(
        Reply(
            *(tool_use("TaskCreate", subject=text, description="-") for text in ("Load", "Plot"))
        ),
        Reply(tool_use("TaskUpdate", taskId="1", status="completed")),
    )
    todos = chat.ask("Plan").record.todos
    assert [(todo.text, todo.status) for todo in todos] == [
        ("Load", "completed"),
        ("Plot", "pending"),
    ]
    chat.close()
    assert chat.status == "todos"


def test_summarising_shows_and_clearing_starts_a_new_session(chat, model):
    seen = []
    chat._link.subscribe(lambda event: seen.append(chat.activity))
    chat.ask("Remember the albatross")
    (summary,) = chat.ask("/compact").record.steps
    assert summary.kind == "summary" and "The conversation so far" in summary.text
    assert "Summarising the conversation…" in seen and chat.activity == ""

    before = chat.session_id
    chat.ask("/clear")
    chat.close()
    chat.ask("And now?")
    assert chat.session_id != before
    assert "conversation so far" not in json.dumps(conversation_requests(model)[-1].body)


def test_a_context_that_stays_full_is_named_once(chat, model):
    model.add(Reply(tool_use("Bash", command="ls"), usage={"input_tokens": 990_000}, times=8))
    turn = chat.send("Go").wait(60)
    assert turn.error == CONTEXT_STAYS_FULL
    assert {step.kind for step in turn.record.steps} == {"tool", "summary"}


def test_an_unknown_model_has_no_cost(model, folder):
    turn = oc.Chat(model="house-model").ask("Go")
    assert (turn.cost_usd, turn.record.usage.unpriced_tokens) == (None, 120)


def test_separate_turns_share_a_process_but_no_history(model, folder):
    with Errand(Options(), SCRIPT) as errand:
        first = errand.send("albatross").wait()
        pid = errand.connection.pid
        errand.start_afresh()
        second = errand.send("/clear").wait()
    assert second.text == "OK." and second.cost_usd == first.cost_usd
    assert first.session_id != second.session_id and pid == errand.connection.pid
    assert "albatross" not in json.dumps(model.requests[-1].body) and not list_chats()


def test_half_a_character_does_not_break_saving(chat, model):
    model.add(Reply("cut \ud83d here"))
    assert chat.ask("lone \ud83d").text.startswith("cut ")
    assert is_saved(chat) and not chat.notes


def test_details_need_no_turn(chat, model):
    details = tell(chat, Describe())
    assert details.context.tokens > 0 and details.model.startswith("claude")
    assert "ANTHROPIC_API_KEY" in details.signed_in
    assert not conversation_requests(model) and not is_saved(chat)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "yolo"}, "read, plan, ask, edit"),
        ({"budget_usd": 0}, "above 0"),
        ({"approve": True}, "must be a function"),
        ({"replay": "only"}, "needs `record=`"),
        ({"resume": "0123"}, "0123"),
    ],
)
def test_bad_options_name_the_way_out(folder, options, message):
    with pytest.raises(oc.OpencliError, match=message):
        oc.Chat(**options)


def test_the_home_directory_is_never_picked(home, monkeypatch):
    for place in (home, home.parent):
        monkeypatch.chdir(place)
        assert oc.Chat().folder == home / ".opencli/workspace"
    assert oc.Chat(folder="~").folder == home


def test_a_resumed_subagent_and_a_workflow_count_as_work(model, folder):
    chat = oc.Chat(mode="allow-all")
    model.add(Reply(tool_use("Agent", description="-", prompt="Go", run_in_background=False)))
    agent_id = chat.ask("Delegate").record.steps[1].agent_id
    script = "export const meta = {name: 'w', description: 'd'}\nreturn await agent('Go')"
    for call in (
        tool_use("SendMessage", to=agent_id, message="More", summary="More"),
        tool_use("Workflow", script=script),
    ):
        command = "until [ -e go ]; do sleep 0.02; done; rm go"
        model.add(Reply(call), Reply(tool_use("Bash", command=command), kind="subagent"))
        steps = chat.ask("Go on").record.steps
        assert (chat.status, steps[0].status) == ("working", "running")
        (folder / "go").touch()
        until(lambda: not chat.turns[-1].prompt and chat.turns[-1].done)
        assert {step.status for step in steps} == {"done"}
        assert {step.parent for step in steps} <= {None, steps[0].id}


def test_a_message_that_a_hook_blocks_is_no_success(chat, claude_settings):
    hook = {"type": "command", "command": "echo No secrets, please >&2; exit 2"}
    claude_settings(hooks={"UserPromptSubmit": [{"hooks": [hook]}]})
    with pytest.raises(oc.AgentError, match="No secrets, please"):
        chat.ask("My key is 1234")
