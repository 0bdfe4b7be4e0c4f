"""The sandbox's placeholders do not outlast their use."""

import subprocess
import sys

import pytest

import opencli_nb as oc
from opencli_nb.agent.litter import Litter
from opencli_nb.testing import Reply, tool_use
from tests import commands
from tests.commands import run
from tests.processes import alive, claude_of, family_with_sleep
from tests.waiting import until

WAIT = "until [ -e ../go ]; do sleep 0.05; done"


@pytest.fixture
def repository(folder):
    subprocess.run(["git", "init", "-q"], check=True)
    (folder / "src/deep").mkdir(parents=True)
    return folder


def listing(folder):
    """Of `.git`, only the lock: Claude Code keeps some empty guards in there for good."""
    names = commands.listing(folder)
    return [name for name in names if not name.startswith(".git/") or name.endswith(".lock")]


def start_waiting(chat, model, folder, **more):
    model.add(Reply(tool_use("Bash", command=f"touch started; {WAIT}", **more)))
    turn = chat.send("Go")
    until((folder / "started").exists)
    (folder / "started").unlink()
    return turn


def test_commands_leave_nothing_wherever_they_ran(model, repository):
    before = listing(repository)
    chat = oc.Chat(mode="sandbox")
    assert run(chat, model, "cd src/deep", "echo one")[-1] == "one"
    assert listing(repository) == before
    sneaky = f"cd {repository}; python -c \"open('.cla' + 'ude/.cc-writes/x', 'w')\""
    assert "Read-only" in run(chat, model, sneaky)[0]
    assert listing(repository) == before
    run(oc.Chat(folder="src", mode="sandbox"), model, "echo two")
    assert listing(repository) == before


def test_nor_does_a_killed_claude_and_the_users_own_files_stay(model, repository):
    (repository / ".claude").mkdir()
    (repository / ".bashrc").touch(mode=0o444)  # just like a placeholder
    before = listing(repository)
    chat = oc.Chat(mode="sandbox")
    turn = start_waiting(chat, model, repository)
    assert (repository / ".git/config.lock").exists()
    for name, content in {".zshrc": "", ".mcp.json": "{}"}.items():
        (repository / name).unlink()
        (repository / name).write_text(content)
    claude_of(chat).kill()
    assert turn.wait(30).status == "failed"
    assert listing(repository) == sorted([*before, ".mcp.json", ".zshrc"])


@pytest.mark.parametrize("killed", [True, False])
def test_nor_does_a_python_that_is_killed_or_exits(killed, model, repository):
    before = listing(repository)
    model.add(Reply(tool_use("Bash", command="sleep 600")))
    script = "import opencli_nb as oc; oc.Chat(mode='sandbox').send('Go'); input()"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        family = until(lambda: family_with_sleep(parent.pid), timeout=90)
        assert listing(repository) != before
        if killed:
            parent.kill()
        assert parent.communicate(b"\n")[1] == b""
    until(lambda: not alive(family), timeout=10)
    assert listing(repository) == before


@pytest.mark.parametrize("background", [False, True])
def test_another_chats_command_stays_confined_and_the_last_one_out_clears_up(
    background, model, folder
):
    first, second = oc.Chat(mode="sandbox"), oc.Chat(mode="sandbox")
    killed = start_waiting(first, model, folder)
    turn = start_waiting(second, model, folder, run_in_background=background)
    if background:
        turn.wait(30)
    claude_of(first).kill()
    killed.wait(30)
    assert (folder / ".mcp.json").exists()  # the other command's protection is mounted on it
    (folder / "../go").touch()
    until(lambda: not listing(folder))


def test_after_a_crash_of_everything_the_next_command_clears_up(folder, tmp_path):
    code = (
        "import sys; from pathlib import Path; from opencli_nb.agent.litter import Litter;"
        "Litter(Path.cwd(), Path(sys.argv[1])).before_command(Path.cwd(), [])"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "list"], check=True)
    (folder / ".profile").touch(mode=0o444)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "hooks").touch(mode=0o444)
    (folder / ".claude").symlink_to(elsewhere)
    litter = Litter(folder, tmp_path / "list")
    litter.before_command(folder, [])
    assert not (folder / ".profile").exists() and (elsewhere / "hooks").exists()
    litter.clear()


def test_nor_does_a_stopped_command(model, folder):
    start_waiting(oc.Chat(mode="sandbox"), model, folder).stop()
    until(lambda: not listing(folder), timeout=5)


def test_git_overlooks_placeholders_and_still_ignores_what_the_user_does(model, repository, home):
    (home / ".gitconfig").write_text("[core]\nexcludesFile = ~/ignored\n")
    (home / "ignored").write_text("*.log")
    (inner := repository / "a [b]").mkdir()
    for name in ("src/.bashrc", "a [b]/new.py", "run.log"):
        (repository / name).write_text("x")
    listed = "git status --short -uall"
    for folder, command in ((inner, f"cd ..; {listed}"), (repository, listed)):
        [status] = run(oc.Chat(folder=folder, mode="sandbox"), model, command)
        assert status.splitlines()[:2] == ['?? "a [b]/new.py"', "?? src/.bashrc"]
        assert status.count("??") == 2
    add = "cd src; git -C .. add -A && git ls-files ..; git config core.excludesFile"
    [added] = run(oc.Chat(mode="sandbox"), model, add)
    assert added.splitlines() == ["../a [b]/new.py", ".bashrc", "~/ignored"]
