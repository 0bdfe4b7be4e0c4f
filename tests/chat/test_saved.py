import json
import os
import shutil
import subprocess
import sys
import tempfile
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb.agent.discovery import find_claude
from opencli_nb.chat import registry
from opencli_nb.chat.protocol import CatchUp
from opencli_nb.config.settings import save_settings
from opencli_nb.conversation.model import Turn
from opencli_nb.saved.chats import ChatFile, ChatHeader, chats_folder, list_chats, load_turns
from opencli_nb.testing import Reply
from tests.sessions import is_saved, tell
from tests.waiting import until


def prompts(chat):
    return [turn.prompt for turn in chat.turns]


def history(model):
    return json.dumps([r for r in model.requests if r.kind == "main"][-1].body["messages"])


def in_terminal(prompt, *options):
    command = [find_claude(None).path, "-p", prompt, "--output-format=json", *options]
    return json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))["session_id"]


def test_a_named_chat_comes_back_and_fresh_starts_over(model, folder, tmp_path):
    chat = oc.Chat("report", mode="edit")
    chat.ask("Remember the albatross")
    chat.title = "Birds"
    assert oc.Chat("report") is chat and not oc.Chat("report", folder=tmp_path).turns
    registry.close_all()
    save_settings(mode="read")

    again = oc.Chat("report")
    assert (again.title, again.mode, again.pinned) == ("Birds", "edit", True)
    again.ask("What was it?")
    assert "albatross" in history(model)

    fresh = oc.Chat("report", fresh=True)
    fresh.ask("Anything?")
    assert "albatross" not in history(model) and fresh.mode == "read"
    assert sorted(len(load_turns(header.id)) for header in list_chats()) == [1, 2]
    assert {path.stat().st_mode & 0o777 for path in chats_folder().glob("*.jsonl")} == {0o600}


def test_a_rerun_cell_that_drops_approve_stops_approving(folder):
    chat = oc.Chat("job", approve=lambda request: True)
    assert oc.Chat("job") is chat and chat._link.setup.approve is None


def test_a_pinned_chat_outlives_its_transcript(model, folder, home):
    model.add(Reply("It is a large bird."))
    session_id = oc.Chat("report").ask("Remember the albatross").session_id
    registry.close_all()
    shutil.rmtree(home / ".claude/projects")
    chat = oc.Chat(resume=session_id)
    chat.ask("What was it?")
    assert chat.name == "report"
    assert "albatross" in history(model) and "large bird" in history(model)


def test_a_terminal_conversation_continues_in_its_folder(model, folder, tmp_path, monkeypatch):
    session_id = in_terminal("Remember the albatross")
    monkeypatch.chdir(tmp_path)
    chat = oc.Chat(resume=session_id[:8])
    assert (prompts(chat), chat.folder) == (["Remember the albatross"], folder)
    assert not is_saved(chat)
    chat.ask("What was it?")
    assert "albatross" in history(model) and chat.session_id == session_id
    assert oc.Chat(resume=session_id) is chat

    registry.close_all()
    monkeypatch.chdir(folder)
    in_terminal("Back in the terminal", "--resume", session_id)
    again = oc.Chat(resume=session_id)
    assert again.id == chat.id and prompts(again)[1:] == ["What was it?", "Back in the terminal"]
    again.delete()
    assert not list_chats() and len(oc.Chat(resume=session_id).turns) == 3


def test_one_that_is_live_in_another_program_is_forked(model, folder):
    script = (
        "import os; os.environ['OPENCLI_NB_HOME'] = '~/apart'\n"
        "import opencli_nb as oc; c = oc.Chat(); c.ask('albatross')\n"
        "print(c.session_id, flush=True); input()\n"
        "c.ask('meanwhile'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
        session_id = other.stdout.readline().strip()
        chat = oc.Chat(resume=session_id)
        assert "goes on in a copy" in chat.notes[0]
        other.stdin.write("\n")
        other.stdin.flush()
        other.stdout.readline()
        until(lambda: tell(chat, CatchUp()) or prompts(chat) == ["albatross", "meanwhile"])
        chat.ask("What was it?")
        other.communicate("\n")
    assert chat.session_id != session_id and "albatross" in history(model)
    assert chat.title == "albatross (copy)"


def test_two_processes_take_turns_in_one_chat(model, folder):
    script = (
        "import opencli_nb as oc; c = oc.Chat('shared'); print(flush=True)\n"
        "for n in range(3): c.ask(f'theirs {n}')"
    )
    chat = oc.Chat("shared")
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        for number in range(3):
            chat.ask(f"ours {number}")
    chat.ask("last")
    wanted = [f"{who} {number}" for who in ("ours", "theirs") for number in range(3)]
    assert sorted(prompts(chat)[:-1]) == wanted
    assert [turn.prompt for turn in load_turns(chat.id)] == prompts(chat)
    assert all(prompt in history(model) for prompt in wanted)


def test_a_kill_loses_no_finished_turn_nor_the_running_prompt(model, folder):
    model.add(Reply("Noted."), Reply("late", delay=600))
    script = "import opencli_nb as oc; c = oc.Chat('job'); c.ask('one'); c.ask('two')"
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        until(lambda: [h for h in list_chats() if len(load_turns(h.id)) == 2], timeout=90)
        process.kill()
    turns = oc.Chat("job").turns
    assert [(t.prompt, t.status, t.text) for t in turns] == [
        ("one", "done", "Noted."),
        ("two", "stopped", ""),
    ]


def test_a_turn_killed_before_its_ledger_was_written_is_not_done(model, folder):
    chat = oc.Chat("job")
    record = chat.ask("one").record
    registry.close_all()
    file = ChatFile(chat.id)
    header = file.read()[0]
    header.last_active = record.started
    file.save(header, [Turn(id=record.id, prompt="one", status="running")], [])
    assert [(turn.status, turn.text) for turn in oc.Chat("job").turns] == [("stopped", "OK.")]


def test_a_chat_that_cannot_be_saved_says_so_and_catches_up(chat, home):
    (blocker := home / ".opencli/nb/chats").parent.mkdir(parents=True)
    blocker.write_text("not a folder")
    with pytest.warns(oc.ChatWarning, match="could not be saved") as heard:
        chat.ask("one")
    assert [warning.filename for warning in heard] == [__file__]
    with pytest.warns(oc.ChatWarning, match="could not be saved"):
        chat.title = "Renamed"
    assert "could not be saved" in chat.notes[0]
    blocker.unlink()
    chat.ask("two")
    assert not chat.notes and len(load_turns(chat.id)) == 2


def test_a_newer_or_damaged_file_is_refused_and_left_alone(folder):
    path = ChatFile(oc.Chat("job").id).path
    registry.close_all()
    path.parent.mkdir(parents=True)
    for content, message in (('{"version": 99}\n', "newer opencli-nb"), ("\0\0", "damaged")):
        path.write_text(content)
        with pytest.raises(oc.OpencliError, match=message):
            oc.Chat("job")
        assert not list_chats() and path.read_text() == content


@given(st.lists(st.tuples(st.integers(0, 1), st.text(), st.integers(0, 40)), min_size=1))
def test_any_mix_of_writers_and_torn_writes_keeps_every_turn(writes):
    with tempfile.TemporaryDirectory() as state, mock.patch.dict(os.environ, OPENCLI_NB_HOME=state):
        files = [ChatFile("x"), ChatFile("x")]
        for number, (writer, text, torn) in enumerate(writes):
            turn = Turn(id=str(number), prompt=text)
            header = ChatHeader(id="x", folder="/", mode="ask", last_active=number + 1)
            files[writer].save(header, [turn], [turn])
            with files[0].path.open("ab") as file:
                file.write(b'{"header":{"id":"x","folder":"/","mode":"ask"}}'[:torn])
        assert [turn.prompt for turn in load_turns("x")] == [text for _, text, _ in writes]
        assert list_chats()[0].last_active == len(writes)


def test_what_a_terminal_adds_while_our_process_idles_is_not_lost(chat, model):
    chat.ask("one")
    in_terminal("Remember the albatross", "--resume", chat.session_id)
    chat.ask("two")
    assert prompts(chat) == ["one", "Remember the albatross", "two"]
    assert "albatross" in history(model)
