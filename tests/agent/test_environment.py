"""A chat gets the environment of its creator, and none of the process that runs it."""

import os
import shlex
import shutil
import socket
import stat
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

import opencli_nb as oc
from opencli_nb.agent import scratch
from opencli_nb.agent.discovery import find_claude, sign_in
from opencli_nb.agent.environment import Environment
from opencli_nb.chat.program import Program
from opencli_nb.chat.setup import Kernel
from opencli_nb.testing import Reply, tool_use
from tests.commands import run


class Creator(Kernel):
    """Another program. It began as a copy of this one."""

    def __init__(self):
        self.given = Environment.here()
        self.variables = self.given.variables

    def environment(self):
        return replace(self.given, variables=dict(self.variables))


@pytest.fixture
def creator(model, folder, monkeypatch):
    kernel = Creator()
    monkeypatch.setattr("opencli_nb.chat.program._program", Program(kernel=kernel))
    return kernel


@pytest.fixture
def shared_tmp(monkeypatch):
    """Stands for /tmp, and is as short as a socket needs. TMPDIR is elsewhere."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        monkeypatch.setattr(scratch, "_SHARED_TMP", name)
        yield Path(name).resolve()


def test_claude_gets_the_creators_variables_and_no_others(creator, model, monkeypatch):
    creator.variables |= {"ONLY_THEIRS": "a b\nc", "IN_BOTH": "theirs", "CLAUDECODE": "outer"}
    monkeypatch.setenv("ONLY_OURS", "ours")
    monkeypatch.setenv("IN_BOTH", "ours")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")  # no turn would get an answer
    chat = oc.Chat(mode="allow-all")
    show = 'echo "$ONLY_THEIRS|${ONLY_OURS-unset}|$IN_BOTH|$CLAUDECODE"'
    assert run(chat, model, show) == ["a b\nc|unset|theirs|1"]
    creator.variables["IN_BOTH"] = "changed"
    assert "|theirs|" in run(chat, model, show)[0]  # the process is kept
    chat.close()
    assert "|changed|" in run(chat, model, show)[0]


def test_a_key_that_the_creator_lacks_is_not_billed(creator, model):
    del creator.variables["ANTHROPIC_API_KEY"]
    assert sign_in(find_claude()).signed_in
    assert not sign_in(find_claude(), creator.variables).signed_in
    with pytest.raises(oc.AgentError, match="not signed in"):
        oc.Chat().ask("Go")
    assert not model.requests


def test_the_creators_secrets_are_hidden_and_stay_off_the_disk(creator, model, tmp_path, home):
    for name in ("kernel.json", "robot.json"):
        (tmp_path / name).write_text("albatross")
    creator.given = replace(creator.given, private_paths=[str(tmp_path / "kernel.json")])
    creator.variables |= {"DB_PASSWORD": "albatross", "ROBOT_KEY_FILE": "../robot.json"}
    chat = oc.Chat(mode="unattended")
    [output] = run(chat, model, "env; cat ../kernel.json ../robot.json; echo end")
    assert "end" in output and "albatross" not in output
    policy = chat._link.session._queue.gate.policy
    assert "albatross" not in repr(policy)
    written = [*policy.process.scratch.rglob("*"), *home.rglob("*")]
    assert not [path for path in written if path.is_file() and b"albatross" in path.read_bytes()]


def test_our_scripts_do_not_heed_the_creators_python_variables(creator, model, folder, home):
    (folder / "signal.py").write_text("raise SystemExit('the guard imported this')")
    (home / ".cache/tool").mkdir(parents=True)
    (home / ".cache/tool/data").write_text("cached")
    creator.variables |= {"PYTHONHOME": "/nowhere", "PYTHONPATH": str(folder)}
    commands = ["echo $PYTHONHOME", "cat $XDG_CACHE_HOME/tool/data", "git init -q; git status -s"]
    assert run(oc.Chat(mode="sandbox"), model, *commands) == ["/nowhere", "cached", "?? signal.py"]


def test_claude_and_the_sandbox_are_looked_for_on_the_creators_path(creator, model, tmp_path):
    (theirs := tmp_path / "bin/claude").parent.mkdir()
    real = shlex.quote(str(find_claude().path))
    theirs.write_text(f'#!/bin/sh\nexport STARTED_BY=theirs\nexec {real} "$@"\n')
    theirs.chmod(0o700)
    creator.variables["PATH"] = f"{theirs.parent}:{os.environ['PATH']}"
    assert run(oc.Chat(mode="allow-all"), model, "echo $STARTED_BY") == ["theirs"]
    creator.variables["PATH"] = str(theirs.parent)
    with pytest.raises(oc.AgentError, match="needs bubblewrap"):
        oc.Chat(mode="sandbox").ask("Go")


def test_the_agent_gets_the_creators_python_and_cannot_change_it(creator, model, folder):
    (python := folder / "env/bin/python").parent.mkdir(parents=True)
    python.write_text("#!/bin/sh\necho theirs in $VIRTUAL_ENV")
    python.chmod(0o700)
    prefix = str(folder / "env")
    creator.given = replace(creator.given, python=str(python), prefix=prefix, is_virtual=True)
    found, changed = run(oc.Chat(mode="unattended"), model, "python", "touch env/start.pth")
    assert found == f"theirs in {prefix}" and "Read-only" in changed


def test_it_can_be_sent_and_shows_no_variable(folder, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "albatross")
    monkeypatch.setenv("JUPYTER_TOKEN_FILE", "token")
    here = Environment.here()
    assert msgspec.json.decode(msgspec.json.encode(here), type=Environment) == here
    assert "albatross" not in repr(here) and str(folder / "token") in here.private_paths
    folder.rmdir()
    assert Environment.here().python == sys.executable


@pytest.mark.parametrize("where", ["elsewhere", "around", "around with scratch", "named"])
def test_no_command_sees_the_sockets(where, model, folder, shared_tmp, monkeypatch):
    if where == "around with scratch":  # as when TMPDIR is not set
        monkeypatch.setattr("tempfile.tempdir", str(shared_tmp))
    sockets = scratch.sockets_home()
    options = {
        "elsewhere": {},
        "around": {"folder": shared_tmp, "secrets": [shared_tmp]},
        "around with scratch": {"folder": shared_tmp},
        "named": {"read_folders": [sockets.parent, sockets]},
    }
    chat = oc.Chat(mode="unattended", **options[where])
    assert run(chat, model, "python -c 'print(1)'") == ["1"]
    assert stat.S_IMODE(sockets.stat().st_mode) == 0o700
    with socket.socket(socket.AF_UNIX) as owner:
        owner.bind(str(sockets / "owner"))
        model.add(Reply(tool_use("Write", file_path=str(sockets / "written"), content="x")))
        look = (
            f"ls {sockets}; touch {sockets}/made; mv {sockets.parent} {shared_tmp}/moved; echo end"
        )
        [output] = run(chat, model, look)
    assert "end" in output and "owner" not in output
    assert [path.name for path in sockets.iterdir()] == ["owner"]


def test_the_sockets_cannot_be_named(folder, shared_tmp):
    with pytest.raises(oc.OpencliError, match="no sandboxed command gets it"):
        oc.Chat(secrets=[scratch.sockets_home()])


@pytest.mark.parametrize("fault", ["open parent", "open", "link", "file"])
def test_a_sockets_folder_that_is_not_ours_alone_stops_no_chat(fault, model, folder, shared_tmp):
    sockets = scratch.make_sockets_home()
    if fault.startswith("open"):
        (sockets.parent if fault == "open parent" else sockets).chmod(0o755)
    else:
        shutil.rmtree(sockets)
    if fault == "link":
        (shared_tmp / "other").mkdir(mode=0o700)
        sockets.symlink_to(shared_tmp / "other")
    if fault == "file":
        sockets.touch()
    with pytest.raises(oc.OpencliError, match=r"not yours alone|File exists"):
        scratch.make_sockets_home()
    assert run(oc.Chat(mode="sandbox"), model, "echo one") == ["one"]
