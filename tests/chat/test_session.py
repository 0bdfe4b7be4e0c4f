"""A session with no handle, which is only sent bytes and only sends bytes."""

import gc
import weakref

import msgspec
import pytest

import opencli_nb as oc
from opencli_nb.agent import runner
from opencli_nb.chat import protocol, registry
from opencli_nb.chat.opening import open_chat
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import SCRIPT
from opencli_nb.config.settings import settings_path
from opencli_nb.testing import Reply, tool_use
from opencli_nb.wire.messages import reply_type
from tests.sessions import tell
from tests.waiting import until


def travelled(value, kind):
    return msgspec.json.decode(msgspec.json.encode(value), type=kind)


class Mirror:
    """What a view in another process could know."""

    def __init__(self, session):
        self.state = None
        self.turns = {}
        self._link = session
        session.subscribe(lambda event: self._hear(travelled(event, protocol.Event)))

    def tell(self, command):
        reply = self._link.submit(travelled(command, type(command))).result(60)
        return travelled(reply, reply_type(type(command)))

    def _hear(self, event):
        match event:
            case protocol.StateChanged(state):
                self.state = state
            case protocol.TurnChanged(turn):
                self.turns[turn.id] = turn
            case protocol.TurnRemoved(turn):
                del self.turns[turn.id]


def test_a_chat_is_run_and_followed_through_bytes_alone(model, folder):
    model.add(Reply(tool_use("Write", file_path="a.txt", content="x")), Reply("Written."))
    session = open_chat(Options(), SCRIPT)
    mirror = Mirror(session)
    turn_id = mirror.tell(protocol.SendDraft("Write it"))
    assert mirror.tell(protocol.Withdraw(mirror.tell(protocol.Send("Never mind"))))
    (request,) = until(lambda: mirror.state.requests)
    mirror.tell(protocol.Answer(request.id, oc.Allow(remember=True)))
    assert mirror.tell(protocol.WaitFor(turn_id)).session_id == mirror.state.header.session_id
    assert mirror.turns[turn_id].text == "Written." and mirror.state.header.grants

    assert [row.path for row in mirror.tell(protocol.PreviewRevert(turn_id))] == ["a.txt"]
    assert mirror.tell(protocol.Revert(turn_id)).restored == ["a.txt"]
    assert not (folder / "a.txt").exists()
    # On the runner, as the chat may still be learning its model, and is midway for other threads.
    assert runner.call(lambda: list(mirror.turns.values()) == session.conversation.turns)
    assert runner.call(lambda: mirror.state == session.state)


def test_what_is_no_command_is_refused(chat):
    with pytest.raises(oc.OpencliError, match="takes no command Released"):
        tell(chat, protocol.Released())


def test_a_closed_chat_that_nobody_holds_is_forgotten(model, folder):
    with oc.Chat() as chat:
        chat.ask("Go")
    session = weakref.ref(chat._link)
    del chat
    until(lambda: gc.collect() is not None and session() is None)
    assert not registry.open_links()


def test_a_broken_settings_file_fails_the_turn_and_not_the_chat(chat):
    chat.ask("One")
    settings_path().parent.mkdir(parents=True, exist_ok=True)
    settings_path().write_text("mode = ")
    turns = [chat.send("Two"), chat.send("Three")]
    until(lambda: all(turn.done for turn in turns))
    assert all(settings_path().name in turn.error for turn in turns)
    assert chat.title == "One"
    settings_path().unlink()
    chat.ask("Four")


def test_a_folder_that_cannot_be_looked_at_fails_the_turn_and_not_the_chat(chat, folder):
    chat.ask("One")
    away = folder.rename(folder.with_name("away"))
    folder.symlink_to("x" * 300)  # an error other than "not found", as on a dead mount
    turn = chat.send("Two")
    until(lambda: turn.done)
    assert turn.status == "failed" and chat.notes
    folder.unlink()
    away.rename(folder)
    chat.ask("Three")


def test_a_call_that_is_refused_does_not_change_who_approves(model, folder, tmp_path):
    model.add(Reply("One."), Reply(tool_use("Write", file_path="a.txt", content="x")))
    with oc.Chat(mode="ask", approve=lambda request: False) as chat:
        chat.ask("One")
        with pytest.raises(oc.OpencliError, match="keeps its folder"):
            oc.Chat(resume=chat.session_id, folder=tmp_path, approve=lambda request: True)
        assert chat.ask("Write").denied


def test_a_message_that_is_sent_again_stays_plain_text(chat, model, tmp_path):
    (tmp_path / "private.txt").write_text("albatross")
    turn_id = tell(chat, protocol.Send(f"Notes: @{tmp_path / 'private.txt'}", verbatim=True))
    tell(chat, protocol.WaitFor(turn_id))
    tell(chat, protocol.WaitFor(tell(chat, protocol.SendAgain(turn_id))))
    assert [turn.status for turn in chat.turns] == ["done", "done"]
    assert "albatross" not in str([request.body for request in model.requests])


def test_a_turn_without_a_message_cannot_be_sent_again(chat):
    unprompted = chat.ask("One").record
    unprompted.prompt = ""
    with pytest.raises(oc.OpencliError, match="must be some text"):
        tell(chat, protocol.SendAgain(unprompted.id))
