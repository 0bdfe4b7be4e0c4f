"""Messages that wait: they outlast the process, and go out once, as they were written."""

import subprocess
import sys
import threading

import pandas as pd
import pytest
from PIL import Image

import opencli_nb as oc
from opencli_nb.chat import registry
from opencli_nb.chat.protocol import CatchUp
from opencli_nb.conversation.model import Turn
from opencli_nb.saved.chats import ChatFile, ChatHeader, load_turns
from opencli_nb.testing import Reply
from tests.sessions import records, send_again, tell
from tests.waiting import until

KILLED_WITH_A_QUEUE = """
import os, opencli_nb as oc
from PIL import Image
chat = oc.Chat("report")
chat.send("First")
chat.send("Second", attach={"rows": ["zebra"], "plot": Image.new("RGB", (9, 9))})
chat.send("Withdrawn").withdraw()
chat.send("Third")
os._exit(0)
"""
WITHDRAWING = """
import opencli_nb as oc
assert all(turn.withdraw() for turn in oc.Chat("report").turns[1:])
"""


def test_queued_messages_outlast_their_process_and_are_sent_once(model, folder):
    subprocess.run([sys.executable, "-c", KILLED_WITH_A_QUEUE], check=True)
    chat = oc.Chat("report")
    _, second, third = chat.turns
    assert [turn.prompt for turn in chat.turns] == ["First", "Second", "Third"]
    assert second.record.is_unsent and third.record.is_unsent
    send_again(chat, second).wait().check()
    assert "zebra" in model.requests[-1].newest_turn
    assert second.record.attachments[1].image.data in str(model.requests[-1].body)
    assert third.withdraw() and not third.withdraw()
    registry.close_all()
    kept = [(turn.prompt, turn.status) for turn in oc.Chat("report").turns]
    assert kept == [("First", "stopped"), ("Second", "done")]


def test_a_saved_message_takes_its_place_when_it_starts():
    file, header = ChatFile("a"), ChatHeader(id="a", folder="/", mode="ask")
    file.save(header, [], [Turn(id="1", status="queued"), Turn(id="2", status="queued")])
    file.save(header, [Turn(id="background"), Turn(id="1")], [])
    assert [turn.id for turn in load_turns("a")] == ["background", "1", "2"]


def test_messages_that_another_kernel_withdrew_go_and_are_not_sent_again(model, folder):
    subprocess.run([sys.executable, "-c", KILLED_WITH_A_QUEUE], check=True)
    chat = oc.Chat("report")
    _, second, _ = chat.turns
    subprocess.run([sys.executable, "-c", WITHDRAWING], check=True)
    with pytest.raises(oc.OpencliError, match="another view"):
        send_again(chat, second)
    tell(chat, CatchUp())
    assert [turn.prompt for turn in chat.turns] == ["First"]


def test_a_queued_message_that_another_kernel_withdrew_is_not_sent(model, folder):
    withdrawn = threading.Event()
    model.respond = lambda _request: withdrawn.wait(60) and None
    chat = oc.Chat("report")
    chat.send("First")
    second = chat.send("Second")
    until(lambda: model.requests)
    subprocess.run([sys.executable, "-c", WITHDRAWING], check=True)
    withdrawn.set()
    assert second.wait().status == "stopped"
    chat.ask("Last")
    assert "Second" not in model.requests[-1].history
    assert [turn.prompt for turn in chat.turns] == ["First", "Last"]
    assert [turn.prompt for turn in load_turns(chat.id)] == ["First", "Last"]


def test_a_value_is_not_called_unchanged_after_another_version_may_have_arrived(chat, model):
    def version(number):
        return {"df": pd.DataFrame({"n": [number]}), "plot": Image.new("RGB", (9, 9))}

    def by_name_alone(turn):
        return [item.name for item in turn.record.attachments if item.unchanged]

    chat.ask("One", attach=version(1))
    model.add(Reply("Never said.", delay=60))
    stopped = chat.send("Two", attach=version(2))
    until(lambda: "Two" in model.requests[-1].newest_turn)
    assert by_name_alone(chat.send("Queued", attach=version(1))) == []
    chat.turns[-1].withdraw()
    chat.stop()
    assert by_name_alone(stopped) == ["plot"]
    assert by_name_alone(chat.ask("One again", attach=version(1))) == ["plot"]
    again = send_again(chat, stopped).wait()
    assert again.record.attachments[1].image is not None
    assert stopped.record in records(chat)
