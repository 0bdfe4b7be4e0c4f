"""A chat that another process owns, from here."""

import gc
import os
import signal
import threading
import time
import weakref
from dataclasses import dataclass

import msgspec
import psutil
import pytest

import opencli_nb as oc
from opencli_nb.catalog.overview import overview
from opencli_nb.chat.protocol import Describe, SendDraft, Warm
from opencli_nb.saved import claims
from opencli_nb.saved.chats import ChatFile, list_chats, load_turns
from opencli_nb.testing import Reply, tool_use
from tests.chats import ENDLESS
from tests.model_requests import asked, offered
from tests.sessions import on_step, records, tell
from tests.waiting import run_async, until

OWNING = "chat = oc.Chat('job'); chat.ask('First')"
ATTENDED = "from opencli_nb.chat.person import Person; Person.can_answer = lambda *_: True"


def write(name):
    return Reply(tool_use("Write", file_path=name, content="x"))


def test_it_streams_here_and_can_be_stopped(model, folder, program):
    owner = program().run(OWNING)
    before = set(psutil.Process().children())  # an earlier test may have left a pool's helper
    chat = oc.Chat("job")
    texts = []
    on_step(chat, lambda step: texts.append(step.text))
    model.add(Reply(ENDLESS, chunk_delay=0.02))
    owner.run("turn = chat.send('Go on')")
    until(lambda: len(set(texts)) > 5)
    assert chat.status == "working" and not chat.turns[1].done
    chat.stop()
    assert owner.value("[turn.status, turn.text]") == ["stopped", chat.turns[1].text]
    assert set(psutil.Process().children()) <= before


def test_its_request_is_answered_here_and_its_change_reverted(model, folder, program):
    model.add(Reply("One."), write("a.txt"))
    owner = program().run(ATTENDED).run(OWNING).run("turn = chat.send('Write')")
    chat = oc.Chat("job")
    (request,) = until(lambda: chat.requests)
    (row,) = overview()
    assert (row.status, row.owner) == ("approval", "program.py")
    chat.answer(request.id, oc.Allow())
    turn = chat.turns[1].wait()
    assert turn.changes.path.tolist() == ["a.txt"]

    (folder / "a.txt").write_text("mine")
    with pytest.raises(oc.RevertError, match=r"a\.txt"):
        turn.revert()
    (folder / "a.txt").write_text("x")
    assert turn.revert().restored == ["a.txt"] and not (folder / "a.txt").exists()
    assert owner.value("turn.record.changes[0].reverted") and turn.record.changes[0].reverted


def test_read_mode_chosen_here_holds_from_the_agents_next_step(model, folder, program):
    chosen = threading.Event()
    steps = iter([write("a.txt"), write("b.txt")])
    model.respond = lambda request: (not request.last_tool or chosen.wait(60)) and next(steps, None)
    owner = program().run("chat = oc.Chat('job', mode='edit'); turn = chat.send('Write')")
    until((folder / "a.txt").exists)
    chat = oc.Chat("job")
    chat.mode = "read"
    chosen.set()
    assert owner.value("[chat.mode, len(turn.wait().denied)]") == ["read", 1]
    assert not (folder / "b.txt").exists()


def test_a_reply_from_here_makes_no_second_conversation(model, folder, program):
    owner = program().run("chat = oc.Chat(); chat.ask('Remember the albatross')")
    chat = oc.Chat(resume=owner.value("chat.session_id"))
    assert not chat.notes
    assert chat.ask("What was it?").session_id == owner.value("chat.session_id")
    assert "albatross" in asked(model)[-1].history
    assert owner.value("len(chat.turns)") == 2
    assert len(overview()) == len(oc.sessions()) == 1


def test_two_that_continue_a_terminals_conversation_share_one_chat(model, folder, program):
    with oc.Chat() as first:
        session_id = first.ask("One").session_id
    first.delete()
    other = program().run(f"chat = oc.Chat(resume={session_id!r})")
    chat = oc.Chat(resume=session_id)
    other.run("chat.ask('Two')")
    chat.ask("Three")
    assert [turn.prompt for turn in chat.turns] == ["One", "Two", "Three"]
    assert len(list_chats()) == len(oc.sessions()) == 1


def test_looking_starts_no_process_and_saves_nothing(model, folder, program):
    program().run(OWNING).exit()
    (saved,) = (ChatFile(header.id).path for header in list_chats())
    before = saved.read_bytes()
    children = set(psutil.Process().children())
    chat = oc.Chat("job")
    tell(chat, Describe())
    assert chat.turns[0].text == "OK." and chat.status == "resting"
    assert saved.read_bytes() == before
    assert not claims.all_claims() and set(psutil.Process().children()) <= children


def test_getting_ready_for_a_reply_is_not_waiting_for_one(model, folder, program):
    program().run(OWNING).exit()
    chat = oc.Chat("job")
    tell(chat, Warm())
    until(lambda: chat.confined is not None)
    assert ([row.status for row in overview()], chat.notes) == (["resting"], [])
    other = program().run("chat = oc.Chat('job'); chat.ask('Mine')")
    assert claims.claim_on(chat.id).label == "program.py"  # whoever sends takes it
    assert other.value("chat.notes") == [] and len(oc.sessions()) == 1


def test_a_view_that_was_open_all_along_writes_no_stale_setting_back(model, folder, program):
    with oc.Chat("job", mode="allow-all") as chat:
        chat.ask("One")
    program().run("oc.Chat('job', mode='read', secrets=['TOKEN']).ask('Two')").exit()
    chat.title = "Seen"
    (header,) = list_chats()
    assert (header.mode, header.secrets, header.title) == ("read", ["TOKEN"], "Seen")
    assert (chat.mode, len(chat.turns)) == ("read", 2)


@pytest.mark.parametrize("is_owned", [True, False])
def test_a_deleted_chat_does_not_come_back(model, folder, program, is_owned):
    chat = oc.Chat("job")
    chat.ask("One")
    if not is_owned:
        chat.close()
    program().run("oc.Chat('job').delete()")
    chat.title = "Still here?"
    with pytest.raises(oc.OpencliError, match="has been deleted"):
        chat.send("Two")
    assert not list_chats() and "has been deleted" in chat.notes[0]
    assert not oc.Chat("job").turns


def test_starting_over_elsewhere_leaves_the_new_chat_alone(model, folder, program):
    old = oc.Chat("job")
    old.ask("One")
    program().run("oc.Chat('job', fresh=True).ask('Anew')")
    old.title = "Old"
    assert [turn.prompt for turn in oc.Chat("job").turns] == ["Anew"]
    assert sorted(header.title for header in list_chats()) == ["Anew", "One"]


@pytest.mark.parametrize("ending", ["kill", "exit"])
def test_a_turn_whose_owner_ends_says_so_and_goes_on_here(model, folder, program, ending):
    model.add(write("a.txt"), Reply("late", delay=600))
    owner = program().run("chat = oc.Chat('job', mode='edit'); chat.send('Work')")
    until(lambda: len(asked(model)) == 2)
    chat = oc.Chat("job")
    turn = chat.turns[0]
    getattr(owner, ending)()
    assert turn.wait(30).status == "stopped"
    assert turn.error == "This turn was cut off when the program that ran it ended."
    assert turn.changes.path.tolist() == ["a.txt"] and not chat.notes
    assert [step.status for step in turn.record.steps] == ["done"]
    session_id = chat.session_id
    assert chat.ask("Continue").session_id == session_id and "Work" in asked(model)[-1].history
    assert [bool(turn.cut_off) for turn in load_turns(chat.id)] == [True, False]


def test_a_script_that_ends_first_finishes_what_others_have_sent(model, folder, program):
    may_answer = threading.Event()
    owner = program().run(OWNING)
    model.add(Reply(ENDLESS, chunk_delay=0.02))
    owner.run("chat.send('Left running')")
    chat = oc.Chat("job")
    until(lambda: len(chat.turns) == 2 and chat.turns[1].record.steps)
    model.respond = lambda request: may_answer.wait(60) and Reply("For you.")
    sent = chat.send("Mine")
    until(lambda: len(chat.turns) == 3)
    ending = threading.Thread(target=owner.exit)
    ending.start()
    until(lambda: sent.status == "running")
    late = chat.send("Sent while it ends")
    may_answer.set()
    assert sent.wait().check().text == late.wait().check().text == "For you."
    ending.join()
    assert [turn.status for turn in chat.turns] == ["done", "stopped", "done", "done"]
    assert owner.process.returncode == 0


def test_each_turn_gets_its_senders_functions(model, folder, program):
    def where() -> str:
        return f"in {os.getpid()}"

    owner = program().run("chat = oc.Chat('job', approve=lambda request: False); chat.ask('One')")
    chat = oc.Chat("job", tools=[where], approve=lambda request: True)
    model.add(Reply(tool_use("mcp__python__where")), write("a.txt"), Reply("Done."))
    assert chat.ask("Go").record.steps[0].output == f"in {os.getpid()}"
    model.add(write("b.txt"))
    assert owner.value("len(chat.ask('Go').denied)") == 1
    assert "mcp__python__where" not in offered(asked(model)[-1])
    assert sorted(path.name for path in folder.glob("*.txt")) == ["a.txt"]


def test_a_typed_answer_is_checked_by_its_sender(model, folder, program):
    @dataclass
    class Even:
        number: int

        def __post_init__(self):
            if self.number % 2:
                raise ValueError("it is odd")

    program().run(OWNING)
    chat = oc.Chat("job")
    model.add(Reply(tool_use("StructuredOutput", value=[1])))
    assert chat.ask("List", schema=list[int]).value == [1]
    assert program().value("oc.Chat('job').turns[1].value") == [1]
    model.add(Reply(tool_use("StructuredOutput", number=3)))
    with pytest.raises(oc.AgentError, match="it is odd") as failure:
        chat.ask("Even", schema=Even)
    assert failure.value.turn.status == "failed"


def test_the_copy_here_is_the_owners_after_all_kinds_of_steps(model, folder, program):
    owner = program().run("chat = oc.Chat('job', mode='edit'); chat.ask('One')")
    chat = oc.Chat("job")
    model.add(
        Reply("Half an ans", stop_reason="max_tokens"),
        Reply("wer.", tool_use("TaskCreate", subject="Plan", description="It")),
        Reply("This breaks off. " * 20, cut="overload"),
        Reply("Größe 😀 " * 50, tool_use("Write", file_path="a.txt", content="x")),
    )
    tell(chat, SendDraft("Go"))
    assert chat.send("Never mind").withdraw()
    chat.turns[1].wait()
    theirs = owner.value("__import__('msgspec').to_builtins([t.record for t in chat.turns])")
    assert msgspec.json.decode(msgspec.json.encode(records(chat))) == theirs
    assert len(theirs[1]["steps"]) >= 4 and theirs[1]["todos"]


def test_it_can_be_sent_to_from_an_async_approve_function(model, folder, program):
    program().run(OWNING)
    theirs = oc.Chat("job")
    heard = []

    async def approve(request):
        heard.append((await theirs.send("May it?")).text)
        return True

    model.add(write("a.txt"), Reply("It may."))
    oc.Chat(approve=approve).ask("Write")
    assert heard == ["It may."]
    assert run_async(_awaited(theirs.send("Again"))).status == "done"


async def _awaited(turn):
    return await turn


def test_an_owner_that_is_frozen_holds_up_no_reader(model, folder, program):
    owner = program().run(OWNING)
    owner.process.send_signal(signal.SIGSTOP)
    started = time.monotonic()
    chat = oc.Chat("job")
    assert [turn.text for turn in chat.turns] == ["OK."] and time.monotonic() - started < 20
    owner.process.send_signal(signal.SIGCONT)
    chat.ask("Second")
    assert owner.value("len(chat.turns)") == 2


def test_a_chat_that_nobody_here_holds_is_watched_no_longer(model, folder, program):
    owner = program().run(OWNING)
    link = weakref.ref(oc.Chat("job")._link)
    until(lambda: gc.collect() is not None and link() is None)
    until(lambda: not owner.value("len(chat._link._ownership.host._watchers)"))


def test_an_owner_on_another_machine_is_named(model, folder, program):
    program().run(OWNING)
    (claim,) = claims.all_claims().values()
    claims.restate(msgspec.structs.replace(claim, host="node-7", socket="not-here"))
    chat = oc.Chat("job")
    assert "program.py on the machine node-7" in chat.notes[0] and chat.turns[0].text == "OK."
    with pytest.raises(oc.OpencliError, match="Close it there"):
        chat.send("Second")
