"""Things that happen at the same moment. Slowed steps make each order certain."""

import multiprocessing
import threading

import pytest

import opencli_nb as oc
from opencli_nb.chat.protocol import Describe, Warm
from opencli_nb.chat.turn_runner import TurnRunner
from opencli_nb.file_changes.tracking import Tracker
from opencli_nb.saved.chats import load_turns
from opencli_nb.testing import Reply, tool_use
from tests.sessions import records, tell
from tests.waiting import until

WAIT_FOR_GO = "until [ -e go ]; do sleep 0.02; done"


@pytest.fixture
def hold(monkeypatch):
    """Hold up the next call of a method, until the event that is returned is set."""
    releases = []

    def hold(owner, name):
        method, reached, release = getattr(owner, name), threading.Event(), threading.Event()

        def held(*arguments):
            monkeypatch.setattr(owner, name, method)
            reached.set()
            release.wait(60)
            return method(*arguments)

        monkeypatch.setattr(owner, name, held)
        releases.append(release)
        return reached, release

    # As in a kernel, where a launch has a thread on which it can be held.
    monkeypatch.setattr(TurnRunner, "launch_is_quick", lambda _: False)
    yield hold
    for release in releases:
        release.set()


@pytest.mark.parametrize("during", ["the end of one turn", "the start of the next"])
def test_an_unprompted_turn_keeps_its_place_and_its_cost(during, model, folder, hold):
    model.add(
        Reply(tool_use("Bash", command=WAIT_FOR_GO, run_in_background=True)),
        Reply("Started."),
        Reply("It is over.", when="task-notification"),
    )
    chat = oc.Chat(mode="allow-all")
    if during == "the end of one turn":
        reached, release = hold(Tracker, "finish")
        chat.send("first")
    else:
        chat.ask("first")
        reached, release = hold(TurnRunner, "launch")
    last = chat.send("last")
    assert reached.wait(60)
    (folder / "go").touch()
    until(lambda: [t for t in chat.turns if not t.prompt and t.cost_usd], timeout=10)
    release.set()
    last.wait(30)
    wanted = [("first", "Started.", 240), ("", "It is over.", 120), ("last", "OK.", 120)]
    for turns in (records(chat), load_turns(chat.id)):
        assert [(turn.prompt, turn.text, turn.usage.tokens) for turn in turns] == wanted
        assert {turn.status for turn in turns} == {"done"}


def test_a_slow_warm_start_does_not_end_the_first_turn(chat, model, hold):
    reached, release = hold(TurnRunner, "launch")
    tell(chat, Warm())
    assert reached.wait(60)
    model.respond = lambda request: (
        release.set() or Reply(tool_use("StructuredOutput", n=1), delay=0.3)
    )
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    assert chat.ask("Count", schema=schema).value == {"n": 1}


def test_closing_calls_off_a_warm_start(chat, hold):
    reached, release = hold(TurnRunner, "launch")
    details = chat._link.submit(Describe())
    assert reached.wait(60)
    chat.close()
    release.set()
    details.result(60)
    assert chat.confined is None


def test_messages_that_a_stop_left_unsent_are_saved_in_order(chat, hold):
    chat.ask("one")
    reached, release = hold(TurnRunner, "launch")
    chat.send("two"), chat.send("three")
    assert reached.wait(60)
    chat.stop()
    release.set()
    assert [turn.prompt for turn in load_turns(chat.id)] == ["one", "two", "three"]


def test_an_approval_that_comes_after_a_stricter_mode_does_not_count(model, folder):
    def approve(request):
        chat.mode = "read"
        return True

    model.add(Reply(tool_use("Write", file_path="a.txt", content="x")))
    chat = oc.Chat(approve=approve)
    assert chat.ask("Go").denied and not (folder / "a.txt").exists()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_is_told_why_it_cannot_chat(chat):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        opening = pool.apply_async(oc.Chat)
        with pytest.raises(oc.OpencliError, match="spawn"):
            opening.get(30)
