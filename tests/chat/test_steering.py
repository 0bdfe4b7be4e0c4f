"""Messages that go in while a turn runs, the model and its effort, and a killed process."""

import shutil

import psutil
import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.chat import registry
from opencli_nb.chat.chat import link_of
from opencli_nb.chat.protocol import ListModels, Steer
from opencli_nb.render.markdown_export import conversation_markdown
from opencli_nb.testing import Reply, tool_use
from opencli_nb.transcripts.locate import find_transcript
from opencli_nb.views.chat.steering import model_state
from tests.chats import hold_back
from tests.model_requests import asked
from tests.services import services_under
from tests.sessions import records, tell
from tests.waiting import until

WAITS = tool_use("Bash", command="echo so far; touch started; until [ -e go ]; do sleep 0.05; done")


def in_a_command(model, folder, **options):
    model.add(Reply(WAITS))
    chat = oc.Chat("work", mode="allow-all", **options)
    turn = chat.send("Average it")
    until((folder / "started").exists)
    return chat, turn


def shown(chat):
    return model_state(link_of(chat).state.header, records(chat))


@pytest.mark.parametrize("detached", [False, True])
def test_a_steered_message_goes_in_at_the_next_step(model, folder, detached):
    chat, turn = in_a_command(model, folder, detached=detached)
    model.add(Reply("The median is 3.", when="median"))
    later = chat.send("Then plot it")
    steered = chat.send("Use the median", attach={"rows": ["zebra"]}, steer=True)
    (folder / "go").touch()
    assert steered.wait().text == turn.wait().text == "The median is 3."
    assert "zebra" in asked(model)[1].newest_turn and "plot" not in asked(model)[1].newest_turn
    later.wait()
    assert "> Use the median" in conversation_markdown(link_of(chat).conversation, "")
    chat.close()
    registry.close_all()
    first, _ = records(oc.Chat("work"))
    assert [step.kind for step in first.steps] == ["tool", "steer", "text"]


def test_a_queued_message_can_be_made_to_steer(model, folder):
    chat, turn = in_a_command(model, folder)
    tell(chat, Steer(chat.send("Use the median").record.id))
    with pytest.raises(oc.OpencliError, match="its own turn"):
        tell(chat, Steer(chat.send("/context").record.id))
    (folder / "go").touch()
    assert "Use the median" in [step.text for step in turn.wait().record.steps]


def test_it_gets_its_own_turn_if_the_running_one_ends_first(chat, model):
    release = hold_back(model, Reply("Done."))
    chat.send("One")
    until(lambda: asked(model))
    steered = chat.send("Two", steer=True)
    release()
    assert steered.wait().check().prompt == "Two"
    assert [turn.prompt for turn in chat.turns] == ["One", "Two"]


def test_a_stop_leaves_it_unsent(model, folder):
    chat, _ = in_a_command(model, folder)
    steered = chat.send("Use the median", steer=True)
    chat.stop()
    assert steered.record.is_unsent
    chat.ask("Next")
    assert "median" not in asked(model)[-1].history


def test_a_stop_that_meets_it_on_its_way_in_shows_it_as_heard(model, folder, monkeypatch):
    chat, turn = in_a_command(model, folder)
    steered = chat.send("Use the median", steer=True)
    release = hold_back(model, Reply("Never said."))
    queue = link_of(chat).session._queue
    process = queue.connection.process
    send = process.send

    async def send_and_stop(*message, **options):
        await send(*message, **options)
        queue.stop()

    monkeypatch.setattr(process, "send", send_and_stop)
    (folder / "go").touch()
    assert steered.wait().status == "stopped" and not steered.record.is_unsent
    assert [step.kind for step in turn.record.steps] == ["tool", "steer"]
    monkeypatch.setattr(process, "send", send)
    release()
    chat.ask("Next")
    assert "median" in asked(model)[-1].history


@pytest.mark.parametrize("has_ledger", [True, False])
def test_one_that_went_in_stays_in_its_turn_when_the_service_is_killed(
    model, folder, tmp_path, has_ledger
):
    chat, turn = in_a_command(model, folder, detached=True)
    steered = chat.send("Use the median", steer=True)
    model.add(Reply(tool_use("Bash", command="touch heard; until [ -e never ]; do sleep 1; done")))
    (folder / "go").touch()
    until((folder / "heard").exists)
    until(lambda: "touch heard" in find_transcript(chat.session_id).read_text())
    if not has_ledger:  # as when the agent has only read
        shutil.rmtree(places.ledgers_home())
    (service,) = services_under(tmp_path)
    service.kill()
    assert steered.wait().status == turn.wait().status == "stopped"
    assert steered.prompt == "Average it"
    chat.ask("Go on")
    chat.close()
    registry.close_all()
    first, _ = records(oc.Chat("work"))
    assert [step.kind for step in first.steps] == ["tool", "steer", "tool"]


def test_a_running_command_shows_its_output_so_far(model, folder):
    _, turn = in_a_command(model, folder)
    (step,) = turn.record.steps
    until(lambda: "so far" in step.output)
    assert step.status == "running"


def test_model_and_effort_outlast_the_process(model, folder):
    def last():
        return asked(model)[-1].model, asked(model)[-1].body["output_config"]["effort"]

    chat = oc.Chat("work", effort="max")
    chat.ask("One")
    assert last()[1] == "max"
    chat.ask("/effort low")
    chat.ask("/model sonnet")
    chat.ask("/effort nonsense")
    assert (chat.model, chat.effort) == ("sonnet", "low")
    registry.close_all()
    chat = oc.Chat("work")
    chat.ask("Two")
    assert "sonnet" in last()[0] and last()[1] == "low"
    chat.ask("/model default")
    chat.ask("/effort auto")
    assert (chat.model, chat.effort) == (None, None)
    with pytest.raises(oc.OpencliError, match="low, medium"):
        chat.effort = "hard"


def test_the_header_knows_the_model_and_how_full_its_context_is(chat, model):
    assert (shown(chat).name, shown(chat).context) == ("Default model", None)
    assert "haiku" in [choice.value for choice in tell(chat, ListModels())]
    model.add(Reply("Long.", usage={"cache_read_input_tokens": 99_880}))
    chat.ask("One")
    until(lambda: shown(chat).context)
    assert shown(chat).name.startswith("Opus ") and "100k of" in shown(chat).context_note
    chat.model = "haiku"
    assert (shown(chat).name, shown(chat).context) == ("Haiku", None)


def test_what_a_killed_process_spent_counts_once(model, folder):
    model.add(Reply(tool_use("Bash", command="ls")))
    model.add(Reply("Half of it", usage={"input_tokens": 50_000}, cut="silence"))
    chat = oc.Chat("work", budget_usd=0.1)
    turn = chat.send("Go")
    until(lambda: turn.text)
    psutil.Process(link_of(chat).session._queue.connection.pid).kill()
    assert turn.wait().status == "failed"
    assert turn.record.usage.input_tokens == model.billed()["input_tokens"] and turn.cost_usd > 0.1
    with pytest.raises(oc.AgentError, match="budget"):
        chat.ask("More")
    assert oc.Chat("work").ask("More").record.usage.input_tokens == 100


def test_so_does_what_its_subagents_wrote(model, folder):
    model.add(Reply(tool_use("Agent", description="-", prompt="Go", run_in_background=False)))
    model.add(Reply(WAITS, kind="subagent", usage={"output_tokens": 7000}))
    chat = oc.Chat("work", mode="allow-all")
    turn = chat.send("Go")
    until((folder / "started").exists)
    (transcript,) = until(lambda: list(places.claude_home().rglob("agent-*.jsonl")))
    until(lambda: '"output_tokens":7000' in transcript.read_text())
    psutil.Process(link_of(chat).session._queue.connection.pid).kill()
    assert turn.wait().record.usage.output_tokens == model.billed()["output_tokens"]
