"""Damaged frames at both ends of a chat's socket. `pytest --soak` tries many more.

A message is carried out, refused in words, or ends its connection. It is never a fault of ours.
"""

import asyncio
import gc
import json
import logging
import os
import random
import socket
from contextlib import contextmanager, suppress

import msgspec
import pytest

import opencli_nb as oc
from opencli_nb.agent import runner
from opencli_nb.agent.scratch import sockets_home
from opencli_nb.chat import protocol, registry
from opencli_nb.chat.chat import link_of
from opencli_nb.chat.remote import protocol as remote
from opencli_nb.chat.remote.mirror import Mirror
from opencli_nb.conversation.model import Image, Replaced
from opencli_nb.saved.claims import claim_on
from opencli_nb.testing import Reply, tool_use
from opencli_nb.wire.peer import Peer, frame_of
from tests.faults.fuzz import with_odd_bytes, with_odd_values

pytestmark = pytest.mark.timeout(1800)
SECONDS_TO_ANSWER = 60


@pytest.fixture
def seeds(request):
    return range(2000 if request.config.getoption("--soak") else 150)


@pytest.fixture
def chat(model, folder):
    chat = oc.Chat("fuzzed", mode="read")
    model.add(Reply("Writing.", tool_use("Write", file_path="a.txt", content="x")))
    chat.ask("Write")
    return chat


@contextmanager
def no_faults(caplog):
    """Gives a function to call after each seed. The first seed of each fault is reported."""
    faults = {}

    def note(seed):
        for record in caplog.records:
            if record.levelno >= logging.ERROR:
                told = logging.Formatter().format(record)
                place = told.rpartition('  File "')[2].partition("\n")[0]
                faults.setdefault(place, f"Seed {seed}: {told[-900:]}")
        caplog.clear()

    yield note
    gc.collect()  # asyncio reports a task's error only then
    note("unknown")
    assert not faults, "\n\n".join(faults.values())


def damaged_frames(messages, chance):
    frames = [len(body).to_bytes(4) + body for body in with_odd_values(messages, chance)]
    if chance.random() < 0.2:
        frames[-1] = with_odd_bytes(frames[-1], chance)
    return frames


def call(number, command):
    return msgspec.to_builtins({"type": "_Call", "id": number, "command": command})


@contextmanager
def watching(chat):
    """A bare connection to the chat's owner, and the messages that come over it."""

    def messages():
        with suppress(ConnectionResetError):
            while size := int.from_bytes(stream.read(4)):
                yield json.loads(stream.read(size))

    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
        connection.settimeout(SECONDS_TO_ANSWER)
        connection.connect(str(sockets_home() / claim_on(chat.id).socket))
        connection.sendall(frame_of(call(0, remote.Watch(chat.id, has_cells=False))))
        yield connection, messages()


def commands_for(turn):
    """All but those that end the chat, move it, or start `claude` afresh."""
    (request,) = turn.denied
    turn_id = turn.record.id
    offer = remote.ToolOffer("add", "Adds", {"type": "object", "properties": {}})
    fields = {"instructions": "Be brief.", "read_folders": [], "wait_for_reset": False}
    return [
        remote.Lend(approves=True, functions=[offer], budget_usd=5),
        protocol.Send("Hello", timeout=30, ceiling=0.5, allowed=[request]),
        protocol.SendAgain("unknown"),
        protocol.Retry("unknown", "Again", model="default"),
        protocol.Steer(turn_id),
        protocol.Withdraw(turn_id),
        protocol.Stop(turn_id),
        protocol.WaitFor(turn_id, awaited=True),
        protocol.AmendStep(turn_id, turn.record.steps[0].id, "shown", [Image("image/png", "AA")]),
        protocol.BringBack(Replaced(id="a", turn_id=turn_id, prompt="Write", turns=1)),
        protocol.Fork(turn_id, new_id="fork"),
        protocol.Answer(request.id, oc.Allow(remember=True)),
        protocol.Revoke("git"),
        protocol.Configure(origin="here", mode="read", fields=fields),
        protocol.SetMode("read"),
        protocol.SetFolder("sub"),
        protocol.SetSecrets(["HF_TOKEN"]),
        protocol.SetPinned(True),
        protocol.Rename("Title"),
        protocol.PreviewRevert(turn_id),
        protocol.Revert(turn_id, ["a.txt"]),
        protocol.UndoRevert(turn_id, ["a.txt"]),
    ]


def test_an_owner_outlives_damaged_commands(chat, seeds, caplog):
    commands = commands_for(chat.turns[0])
    with no_faults(caplog) as note:
        for seed in seeds:
            chance = random.Random(seed)
            for command in chance.sample(commands, 5):
                with watching(chat) as (connection, messages), suppress(ConnectionError):
                    next(message for message in messages if message.get("id") == 0)
                    (frame,) = damaged_frames([call(1, command)], chance)
                    connection.sendall(frame)
                    if int.from_bytes(frame[:4]) != len(frame) - 4:  # it would wait for the rest
                        connection.shutdown(socket.SHUT_WR)
                    try:
                        next((message for message in messages if "id" in message), None)
                    except TimeoutError:
                        pytest.fail(f"Seed {seed}: no answer to {frame[:1000]}")
            note(seed)
    chat.stop()
    count = len(chat.turns)
    registry.close_all()
    registry.remove(chat.id)
    again = oc.Chat("fuzzed", instructions="Be brief.", read_folders=["."], secrets=[])
    assert len(again.turns) == count
    assert again.ask("Still there?").text == "OK."


def test_a_watcher_outlives_damaged_events_and_replies(chat, model, seeds, caplog):
    with watching(chat) as (_, messages):
        sent = [next(message for message in messages if "event" in message)]
        model.add(Reply("word " * 20, tool_use("Read", file_path="a.txt"), chunk_delay=0.01))
        chat.ask("Read")
        while sent[-1].get("event", {}).get("type") != "TurnEnded":
            sent.append(next(messages))
    sent = [message for message in sent if "event" in message]
    sent.append({"type": "_Reply", "id": 0, "value": {"chat_id": "a", "session_id": None}})
    sent.append(call(1, remote.RunTool("python", "add", {"a": 1})))
    sent.append(call(2, remote.CheckValue("a", {"value": 1})))

    async def watch(link, frames):
        ours, theirs = socket.socketpair()
        peer = Peer(*await asyncio.open_unix_connection(sock=ours))
        mirror = Mirror(link, link.session._contents, link.setup, peer)
        reply = mirror.call(protocol.Fork())
        _, writer = await asyncio.open_unix_connection(sock=theirs)
        writer.writelines(frames)
        writer.write_eof()
        await peer.closed
        writer.close()
        with suppress(oc.OpencliError):
            await reply

    link = link_of(oc.Chat())
    with no_faults(caplog) as note:
        for seed in seeds:
            chance = random.Random(seed)
            frames = [*map(frame_of, sent)]
            at = chance.choice([len(sent) - 3, *chance.sample(range(len(sent)), 5)])
            frames[at : at + 1] = chance.choice([[], *3 * [damaged_frames([sent[at]], chance)]])
            runner.submit(watch(link, frames)).result(SECONDS_TO_ANSWER)
            note(seed)


@pytest.mark.parametrize("wrong", [["Be brief."], "half an emoji: \ud83d"], ids=["list", "text"])
def test_a_setting_that_could_not_be_saved_is_refused(chat, wrong):
    with pytest.raises(oc.OpencliError, match="cannot have that `instructions`"):
        oc.Chat("fuzzed", instructions=wrong, fresh=True)
    assert len(oc.Chat("fuzzed").turns) == 1


def test_a_chat_that_cannot_be_encoded_goes_on_unsaved(chat):
    with pytest.warns(oc.ChatWarning, match="could not be saved.*not UTF-8"):
        chat.secrets = [os.fsdecode(b"/nowhere/caf\xe9")]
    chat.secrets = []
    assert chat.ask("Go on").text == "OK." and not chat.notes
