"""Who can reach a socket, and what it makes of what arrives."""

import asyncio
import json
import os
import socket
import stat
import sys

import msgspec
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb.agent.scratch import sockets_home
from opencli_nb.chat.protocol import Send
from opencli_nb.chat.remote.protocol import ToOwner
from opencli_nb.chat.remote.service import socket_path
from opencli_nb.saved.claims import claim_on
from opencli_nb.testing import Reply, tool_use
from opencli_nb.wire.messages import decoded
from opencli_nb.wire.peer import frame_of, read_frame
from tests.commands import run
from tests.services import services_under
from tests.waiting import run_async, until

# As our own client does it, with nothing but Python.
ANSWERING = """
import json, socket, sys
path, chat_id, request_id = sys.argv[1:]
connection = socket.socket(socket.AF_UNIX)
connection.connect(path)
stream = connection.makefile("rb")
def receive():
    return json.loads(stream.read(int.from_bytes(stream.read(4))))
def call(number, **command):
    body = json.dumps({"type": "_Call", "id": number, "command": command}).encode()
    connection.sendall(len(body).to_bytes(4) + body)
    while receive().get("id") != number:
        pass
print(receive())
call(1, type="Watch", chat_id=chat_id, has_cells=False)
call(2, type="Answer", request_id=request_id, decision={"type": "Allow"})
print("ANSWERED")
"""


@pytest.fixture
def asking(model, folder):
    """A detached chat whose request waits, and the command line that answers it."""
    model.add(Reply(tool_use("Write", file_path="a.txt", content="x")))
    chat = oc.Chat(detached=True)
    chat.send("Write")
    (request,) = until(lambda: chat.requests, 60)
    (folder / "answer.py").write_text(ANSWERING)
    path = sockets_home() / claim_on(chat.id).socket
    return chat, f"python answer.py {path} {chat.id} {request.id}"


def test_the_user_can_answer_over_the_socket(asking, folder):
    chat, command = asking
    assert os.system(command.replace("python", sys.executable, 1)) == 0
    chat.turns[0].wait()
    assert (folder / "a.txt").exists()


@pytest.mark.parametrize("detached", [False, True])
def test_a_sandboxed_command_finds_no_socket(asking, model, folder, detached):
    chat, command = asking
    looking = f"ls -A {sockets_home()} ~/.opencli/nb/owners; env"
    tried, seen = run(oc.Chat(mode="sandbox", detached=detached), model, command, looking)
    assert "Error" in tried and "protocol" not in tried
    names = [socket_path().name, claim_on(chat.id).socket, f"{chat.id}.json"]
    assert "HOME=" in seen and not any(name in seen for name in names)
    assert chat.requests and not (folder / "a.txt").exists()


def test_a_command_outside_the_sandbox_is_turned_away(asking, model, folder):
    chat, command = asking
    (folder / "ours.py").write_text(
        "import opencli_nb as oc\n"
        f"chat = oc.Chat(resume={chat.session_id!r})\n"
        f"chat.answer({chat.requests[0].id!r}, oc.Allow())"
    )
    orphaned = f"(setsid {command} > out 2>&1 &); "
    orphaned += "until grep -qE 'Error|ANSW' out; do sleep 0.1; done; cat out"
    said = run(oc.Chat(mode="allow-all"), model, command, orphaned, "python ours.py")
    assert all("an agent started" in output and "ANSWERED" not in output for output in said)
    assert len(said) == 3 and chat.requests


def test_the_sockets_are_the_users_alone_and_nothing_listens_on_the_network(asking, tmp_path):
    paths = [sockets_home(), socket_path(), sockets_home() / claim_on(asking[0].id).socket]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o600]
    (service,) = services_under(tmp_path)
    assert [c for c in service.net_connections("inet") if c.status == psutil.CONN_LISTEN] == []


def test_another_version_gets_a_plain_message(asking, program):
    chat, _ = asking
    other = program().run("oc.__version__ = '9.0'")
    for code in (
        "oc.Chat(detached=True).send('Hi')",
        f"oc.Chat(resume={chat.session_id!r}).stop()",
    ):
        with pytest.raises(
            AssertionError, match=r"runs opencli-nb .* and this is 9\.0.*service stop"
        ):
            other.run(code)
    assert chat.requests


def test_rubbish_ends_only_its_own_connection(asking):
    chat, _ = asking
    call = {"type": "_Call", "id": 1, "command": {"type": "Delete"}}
    frames = [b"\xff" * 8, b"\0\0\0\2{]", frame_of([1]), frame_of(call), b"\0\1\0\0" + b"[" * 2**16]
    for path in (socket_path(), sockets_home() / claim_on(chat.id).socket):
        for frame in frames:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(str(path))
                connection.sendall(frame)
                connection.shutdown(socket.SHUT_WR)
                assert b"version" in connection.makefile("rb").read()
    chat.answer(chat.requests[0].id, oc.Allow())
    assert chat.turns[0].wait().status == "done"


async def _read_all(content, piece):
    reader = asyncio.StreamReader()
    for start in range(0, len(content), piece):
        reader.feed_data(content[start : start + piece])
    reader.feed_eof()
    frames = []
    while not reader.at_eof():
        frames.append(await read_frame(reader))
    return frames


@given(st.lists(st.text() | st.binary().map(os.fsdecode)), st.integers(1, 50))
def test_any_text_arrives_as_it_was_sent(prompts, piece):
    sent = [Send(prompt, schema={prompt: 2**70}) for prompt in prompts]
    frames = run_async(_read_all(b"".join(map(frame_of, sent)), piece))
    assert [decoded(frame, ToOwner) for frame in frames] == sent


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=6,
)


@given(st.sampled_from(ToOwner.__args__), st.data())
def test_any_command_is_understood_or_refused_in_words(kind, data):
    fields = data.draw(st.dictionaries(st.sampled_from(["other", *kind.__struct_fields__]), JSON))
    try:
        command = decoded({"type": kind.__name__, **fields}, ToOwner)
    except oc.OpencliError as error:
        assert "not understood" in str(error)
    else:
        assert decoded(json.loads(msgspec.json.encode(command)), ToOwner) == command
