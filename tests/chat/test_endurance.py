"""Many chats, many turns and many kills. `pytest --soak` runs them at full size."""

import gc
import random
import subprocess
import sys
import threading
from contextlib import suppress

import psutil
import pytest

import opencli_nb as oc
from opencli_nb.saved.chats import load_turns, named_id
from opencli_nb.testing import Reply, tool_use
from tests.processes import alive
from tests.waiting import until

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def size(request):
    return lambda usual, full: full if request.config.getoption("--soak") else usual


def is_claude(process, owner):
    """It stands behind its guard. The owner's other children are workers, which have none."""
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(process.ppid()).ppid() == owner and "claude" in process.name()
    return False


def test_many_chats_stream_at_once_without_mixing(model, folder, size):
    answers = {f"<{number}>": f"answer {number} " * 60 for number in range(size(5, 20))}
    all_asked = threading.Barrier(len(answers), timeout=170)

    def respond(request):
        all_asked.wait()
        return next(
            Reply(a, chunk_delay=0.01) for p, a in answers.items() if p in request.newest_turn
        )

    model.respond = respond
    turns = {prompt: oc.Chat().send(prompt) for prompt in answers}
    assert {prompt: turn.wait(170).text for prompt, turn in turns.items()} == answers


def test_a_long_chat_leaks_nothing(chat, model, size):
    def held():
        gc.collect()
        ours = psutil.Process()
        threads = [thread for thread in threading.enumerate() if "opencli" in thread.name]
        return len(threads), ours.num_fds(), len(ours.children(recursive=True))

    for _ in range(10):
        chat.ask("warm up")
    before = held()
    for number in range(size(40, 500)):
        chat.ask(f"turn {number}")
        model.requests.clear()
    # The last turn's look at the folder may still have files open.
    until(lambda: all(now <= then + 2 for now, then in zip(held(), before, strict=True)))
    assert len(load_turns(chat.id)) == len(chat.turns)


def test_kills_at_random_moments_lose_no_finished_turn_and_leave_no_orphan(model, folder, size):
    script = (
        "import os, opencli_nb as oc\n"
        "chat = oc.Chat('job', mode='allow-all')\n"
        "chat._link.subscribe(lambda event: os.write(1, b'event\\n'))\n"
        "while True:\n"
        "    turn = chat.send('work').wait()\n"
        "    os.write(1, f'{turn.status} {turn.record.id}\\n'.encode())\n"
    )
    work = Reply("Working on it.", tool_use("Bash", command="sleep 0.05; date +%N > out"))
    model.respond = lambda request: None if request.last_tool else work
    chance, finished = random.Random(1), set()
    for round_number in range(size(2, 50)):
        with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:

            def read_until_a_turn_is_done():
                while not (line := parent.stdout.readline().decode()).startswith("done"):
                    assert line
                finished.add(line.split()[1])

            def read_on_for_a_while():
                for _ in range(chance.randrange(30)):
                    finished.update(parent.stdout.readline().decode().partition("done ")[2].split())
                return psutil.Process(parent.pid).children(recursive=True)

            read_until_a_turn_is_done()
            (claude,) = [each for each in read_on_for_a_while() if is_claude(each, parent.pid)]
            family = [claude.parent(), claude, *claude.children(recursive=True)]
            claude.kill()
            until(lambda family=family: not alive(family), timeout=5)
            read_until_a_turn_is_done()
            family = read_on_for_a_while()
            parent.kill()
        until(lambda family=family: not alive(family), timeout=5)
        saved = {turn.id for turn in load_turns(named_id("job", folder)) if turn.status == "done"}
        assert finished <= saved, round_number
        model.requests.clear()


def test_spaces_and_accents_in_every_path(model, tmp_path, monkeypatch):
    odd = tmp_path / "Zoë's données (v2)"
    for name in ("home", "work", "tmp"):
        (odd / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(odd / "home"))
    monkeypatch.setattr("tempfile.tempdir", str(odd / "tmp"))
    model.add(Reply(tool_use("Bash", command="python -c 'print(1)' > 'é è.txt'")))
    chat = oc.Chat("naïve", folder=odd / "work", mode="sandbox")
    turn = chat.ask("Go")
    assert turn.changes.path.tolist() == ["é è.txt"]
    turn.revert()
    assert not (odd / "work/é è.txt").exists()
    chat.close()
    chat.ask("Again")
    assert "é è.txt" in model.requests[-1].newest_turn
    assert oc.sessions().project.tolist() == [str(odd / "work")]


@pytest.mark.skipif(sys.platform != "linux", reason="mounts are made with bubblewrap")
@pytest.mark.parametrize("trouble", ["read-only", "full"])
def test_a_home_that_cannot_be_written_still_chats(trouble, model, folder, home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(folder.parent / "claude"))
    mount = (
        ["--ro-bind", home, home] if trouble == "read-only" else ["--size", "4096", "--tmpfs", home]
    )
    script = """
import contextlib, pathlib, opencli_nb as oc
with contextlib.suppress(OSError):
    (pathlib.Path.home() / "filler").write_bytes(bytes(10_000))
chat = oc.Chat("job", mode="edit")
turn = chat.ask("Go")
assert "could not be saved" in chat.notes[0], chat.notes
assert turn.changes.path.tolist() == ["a.txt"], turn.record
assert oc.sessions().prompts.tolist() == [1]
"""
    model.add(Reply(tool_use("Write", file_path="a.txt", content="x")))
    command = ["bwrap", "--dev-bind", "/", "/", *mount, sys.executable, "-c", script]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    assert "ChatWarning: This chat could not be saved" in ended.stderr
    assert (folder / "a.txt").read_text() == "x"
