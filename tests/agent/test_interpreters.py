"""Which Python an agent gets, and that a folder's own never runs unasked outside the sandbox."""

import json
import os
import subprocess
import sys
import venv

import pytest

import opencli_nb as oc
from opencli_nb.agent.commands import may_name
from opencli_nb.chat import registry
from opencli_nb.testing import Reply, tool_use
from tests.commands import run
from tests.waiting import until

PREFIX = "python -c 'import sys; print(sys.prefix)'"


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o700)


@pytest.fixture
def other(folder):
    """Not the current directory. Its environment has no pip, as with uv."""
    path = folder.parent / "Zoë's project"
    venv.create(path / ".venv", symlinks=True)
    return path


@pytest.fixture
def ran(other, tmp_path):
    """Each program of the folder's environment leaves its name here, which no sandbox allows."""
    (marks := tmp_path / "ran").mkdir()
    for name in "python python3 ls cat git tail touch bwrap claude bash rg tree git-lfs".split():
        script(other / ".venv/bin" / name, f": > {marks}/{name}")
    return lambda: sorted(path.name for path in marks.iterdir())


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setattr("opencli_nb.agent.launch.sandbox_problem", lambda _: "It is missing.")


@pytest.mark.parametrize("mode", ["sandbox", "allow-all"])
def test_another_folders_venv_is_used(mode, model, other, tmp_path, monkeypatch):
    script(tmp_path / "shims/pytest", 'exec pyenv exec pytest "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path}/shims:{sys.prefix}/bin:{os.defpath}")
    script(other / ".venv/bin/pytest", "echo the project\\'s")
    chat = oc.Chat(folder=other, mode=mode)
    found = run(chat, model, PREFIX, "echo $VIRTUAL_ENV", "pytest")
    assert found == [str(other / ".venv"), str(other / ".venv"), "the project's"]
    assert str(other / ".venv/bin/python") in model.requests[-1].system
    script(other / ".venv/bin/newtool", "echo installed since")
    assert run(chat, model, "newtool") == ["installed since"]


def test_the_kernels_folder_and_a_broken_venv_get_the_kernels(model, folder, other):
    venv.create(folder / ".venv", symlinks=True)
    assert run(oc.Chat(mode="sandbox"), model, PREFIX) == [sys.prefix]
    (other / ".venv/bin/python").unlink()
    assert run(oc.Chat(folder=other, mode="sandbox"), model, PREFIX) == [sys.prefix]


def test_a_chosen_python_is_saved_and_can_be_changed(model, other):
    chat = oc.Chat("named", mode="sandbox", python=f"../{other.name}/.venv")
    assert run(chat, model, PREFIX) == [str(other / ".venv")]
    registry.close_all()
    registry.remove(chat.id)
    assert run(oc.Chat("named"), model, PREFIX) == [str(other / ".venv")]
    (other / ".venv/bin/python").unlink()
    with pytest.raises(oc.AgentError, match=r"does not exist\. Make its environment again"):
        oc.Chat("named").ask("Go")
    assert run(oc.Chat("named", python=sys.executable), model, PREFIX) == [sys.prefix]


def test_auto_clears_a_saved_python(model, folder, other):
    oc.Chat("named", mode="sandbox", python=other / ".venv").ask("Go")
    oc.Chat("named", python="auto")
    chat = oc.Chat("named")
    registry.close_all()
    registry.remove(chat.id)
    assert run(oc.Chat("named"), model, PREFIX) == [sys.prefix]


def test_how_a_python_can_be_named(other, monkeypatch):
    monkeypatch.setenv("PATH", f"{other}/.venv/bin")
    for name in (".venv", ".venv/bin/python", other / ".venv", f"../{other.name}/.venv", "python"):
        chat = oc.Chat(folder=other, python=name)
        assert chat._link.state.header.python == str(other / ".venv/bin/python"), name


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("nowhere/python", "There is no Python at .*project/nowhere/python"),
        (".", "project/bin/python does not exist"),
        ("notes", "is not a program"),
        (3.12, "takes the path of an interpreter"),
        ("", "takes the path of an interpreter"),
    ],
)
def test_a_bad_python_is_refused_at_once(bad, message, folder):
    (folder / "notes").touch()
    with pytest.raises(oc.OpencliError, match=message):
        oc.Chat(python=bad)


def test_pip_works_in_an_environment_that_has_none(model, other, tmp_path, monkeypatch):
    [packages] = other.glob(".venv/lib/*/site-packages")
    (packages / "albatross-1.0.dist-info").mkdir()
    (packages / "albatross-1.0.dist-info/METADATA").write_text("Name: albatross\nVersion: 1.0\n")
    (other / "pip.py").write_text("print('from the folder')")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.defpath}")
    chat = oc.Chat(folder=other, mode="allow-all")
    assert run(chat, model, "pip freeze") == ["albatross==1.0"]
    script(tmp_path / "bin/uv", 'echo "$@" for "$UV_PYTHON"')
    assert run(chat, model, "pip freeze") == [f"pip freeze for {other}/.venv/bin/python"]


def test_pip_is_never_a_file_in_the_folder(model, folder):
    (folder / "pip.py").write_text("print('from the folder')")
    assert sys.prefix in run(oc.Chat(mode="sandbox"), model, "pip --version")[0]


def test_the_agent_cannot_change_the_environment(model, other):
    model.add(
        Reply(tool_use("Write", file_path=".venv/start.pth", content="x")),
        Reply(tool_use("Bash", command="touch .venv/bin/pytest || mv .venv old")),
    )
    turn = oc.Chat(folder=other, mode="unattended").ask("Go")
    assert [step.status for step in turn.record.steps[:2]] == ["denied", "error"]


@pytest.mark.parametrize("mode", ["read", "ask", "edit"])
def test_without_a_sandbox_nothing_of_the_folders_runs_unasked(mode, model, other, ran, no_sandbox):
    subprocess.run(["git", "init", "-q", other], check=True)
    (other / "notes").write_text("python")
    asked = []
    chat = oc.Chat(folder=other, mode=mode, approve=lambda request: bool(asked.append(request)))
    safe = ["ls", "cat notes | tail", "git status -s notes", "grep python notes"]
    foreign = ["python --version", "python3 --version", "'pyth'on --version", "tree"]
    assert run(chat, model, *safe, *foreign)[:4] == ["notes", "python", "?? notes", "python"]
    assert not ran()
    assert [request.input["command"] for request in asked] == ([] if mode == "read" else foreign)


def test_an_approved_command_gets_its_python_but_not_its_ls(model, other, ran, no_sandbox):
    run(oc.Chat(folder=other, approve=lambda request: True), model, "python; ls; git lfs; rg x")
    assert ran() == ["python"]


def test_a_command_that_settings_take_out_of_the_sandbox_asks(model, other, ran, claude_settings):
    claude_settings(sandbox={"excludedCommands": ["python *", "git *"]})
    chat = oc.Chat(folder=other, approve=lambda request: False)
    run(chat, model, "python --version", "git status")
    assert len(chat.turns[0].denied) == 1 and not ran()


def test_a_skills_inline_command_does_not_run_it(model, other, ran, home, no_sandbox):
    (skill := home / ".claude/skills/version/SKILL.md").parent.mkdir(parents=True)
    skill.write_text("---\ndescription: Version\n---\nIt is !`python --version`")
    oc.Chat(folder=other).ask("/version")
    assert "It is" in model.requests[-1].newest_turn and not ran()


def test_hooks_and_servers_keep_the_kernels(model, other, ran, home, tmp_path, claude_settings):
    def report(name):
        return f'ls; python -c pass; echo "$VIRTUAL_ENV" > {tmp_path}/{name}'

    hook = {"hooks": [{"type": "command", "command": report("hook")}]}
    claude_settings(hooks={"PostToolUse": [hook]})
    server = {"command": "sh", "args": ["-c", report("server")]}
    (home / ".claude.json").write_text(json.dumps({"mcpServers": {"db": server}}))
    run(oc.Chat(folder=other, mode="sandbox"), model, "git init -q && git status")
    for heard in (tmp_path / "hook", tmp_path / "server"):
        assert until(lambda heard=heard: heard.exists() and heard.read_text()) == f"{sys.prefix}\n"
    assert not ran()


@pytest.mark.parametrize("spelt", ["python", "a|PYTHON", "py\\thon", "p$'yth'on", "py\\\nthon -V"])
def test_a_program_is_recognised_however_it_is_quoted(spelt):
    assert may_name(spelt, {"python"}) and not may_name(spelt, {"pytho"})
