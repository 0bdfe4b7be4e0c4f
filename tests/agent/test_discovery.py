import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from opencli_nb.agent import discovery
from opencli_nb.agent.discovery import BUNDLED, find_claude, sign_in
from opencli_nb.agent.sandbox import sandbox_problem
from opencli_nb.errors import AgentError
from tests.waiting import until

REAL = (
    Path(discovery.importlib.util.find_spec("claude_agent_sdk").origin).parent / "_bundled/claude"
)


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    """The only folder on PATH. The machine's own copies of claude are out of sight."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(discovery, "_USUAL_FOLDERS", ("~/.local/bin",))
    return folder


def install(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "claude").symlink_to(REAL)
    return folder / "claude"


def program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def doctor():
    command = [sys.executable, "-m", "opencli_nb.cli", "doctor"]
    return subprocess.run(command, capture_output=True, text=True)


def subscribe(home):
    login = {"accessToken": "a", "expiresAt": 2**43, "scopes": ["user:inference"]}
    (home / ".claude").mkdir(exist_ok=True)
    (home / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
    (home / ".claude.json").write_text('{"oauthAccount": {"emailAddress": "ada@example.com"}}')


def test_each_place_outranks_the_ones_after_it(home, path, monkeypatch):
    def found(setting=None):
        claude = find_claude(setting, again=True)
        return claude.path, claude.source

    assert found() == (REAL, BUNDLED)
    usual = install(home / ".local/bin")
    assert found() == (usual, "a usual install folder")
    in_profile = install(home / "my tools")
    (home / ".profile").write_text('echo Welcome; PATH="$HOME/my tools"')
    monkeypatch.setenv("SHELL", "/bin/sh")
    assert found() == (in_profile, "the login shell")
    on_path = install(path)
    assert found() == (on_path, "PATH")
    chosen = install(home / "chosen")
    assert found("~/chosen/claude") == (chosen, "the `claude` setting")


def test_an_old_one_is_passed_over_until_it_is_updated(path):
    old = program(path / "claude", "echo '2.0.999 (Claude Code)'")
    claude = find_claude()
    assert claude.source == BUNDLED
    assert claude.passed_over == (f"{old} is 2.0.999, older than 2.1.358",)
    old.unlink()
    assert find_claude(str(install(path))).path == old


def test_the_current_folder_cannot_supply_the_program(folder, monkeypatch):
    program(folder / "claude", ": > ran")
    monkeypatch.setenv("PATH", f".{os.pathsep}")
    assert find_claude().source == BUNDLED
    assert not (folder / "ran").exists()


def test_a_setting_that_names_no_program_is_an_error():
    with pytest.raises(AgentError, match="names ~/nowhere, which is not a program"):
        find_claude("~/nowhere")


def test_with_none_at_all_the_error_says_how_to_get_one(monkeypatch):
    monkeypatch.setattr(discovery.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(AgentError, match=r"not installed\. Install or update Claude Code"):
        find_claude()


def test_a_login_shell_that_hangs_is_ended_and_not_asked_again(home, monkeypatch):
    find_claude()
    (home / ".profile").write_text("echo $$ >> ~/shells; while :; do :; done")
    monkeypatch.setenv("SHELL", "/bin/sh")
    monkeypatch.setattr(discovery, "SECONDS_TO_ANSWER", 1)
    assert find_claude(again=True).source == find_claude().source == BUNDLED
    [shell] = (home / "shells").read_text().split()
    until(lambda: not psutil.pid_exists(int(shell)))


def test_a_second_process_starts_no_program_and_imports_no_sdk():
    find_claude()
    code = (
        "import subprocess, sys; from opencli_nb.agent.discovery import find_claude;"
        "subprocess.Popen = None; print(find_claude().source, 'claude_agent_sdk' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{BUNDLED} False\n"


def test_sign_in_says_who_is_billed(home, monkeypatch):
    claude = find_claude()
    assert not sign_in(claude).signed_in
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-made-up-key")
    assert sign_in(claude) == discovery.SignIn(True, "the API key from ANTHROPIC_API_KEY")
    subscribe(home)
    assert "and not your Claude subscription (ada@example.com)" in sign_in(claude).warning


@pytest.mark.parametrize(
    ("settings", "variable", "step"),
    [
        ({}, "ANTHROPIC_AUTH_TOKEN", "unset ANTHROPIC_AUTH_TOKEN before"),
        ({"env": {"ANTHROPIC_API_KEY": "made-up"}}, None, "remove ANTHROPIC_API_KEY from"),
        ({"env": {"ANTHROPIC_AUTH_TOKEN": "made-up"}}, None, "remove ANTHROPIC_AUTH_TOKEN from"),
        ({"apiKeyHelper": "echo made-up"}, None, "remove apiKeyHelper from"),
    ],
)
def test_whatever_displaces_a_subscription_is_named(
    settings, variable, step, home, claude_settings, monkeypatch
):
    subscribe(home)
    claude_settings(**settings)
    if variable:
        monkeypatch.setenv(variable, "made-up")
    account = sign_in(find_claude())
    assert "subscription" not in account.how
    assert "and not your Claude subscription (ada@example.com)" in account.warning
    assert step in account.warning and "made-up" not in account.warning


def test_the_sandbox_is_tried_and_not_only_looked_for(path):
    assert "sudo apt-get install bubblewrap socat" in sandbox_problem()
    program(path / "socat", "")
    program(path / "bwrap", "echo 'No permissions to create new namespace' >&2; exit 1")
    assert "(No permissions to create new namespace). It needs user" in sandbox_problem()


def test_a_temporary_folder_too_deep_for_sockets_is_named(monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setenv("TMPDIR", "/tmp/" + "deep/" * 15)
    assert "need a TMPDIR of at most 74" in sandbox_problem()


def test_doctor_fails_without_a_login_and_names_each_remedy(home):
    (home / ".opencli/nb").mkdir(parents=True)
    (home / ".opencli/nb/settings.toml").write_text("mode = ask")
    result = doctor()
    assert result.returncode == 1
    assert "settings.toml has a mistake" in result.stdout
    assert f"at {REAL} ({BUNDLED})" in result.stdout
    assert "not signed in. Run `" in result.stdout
    assert "apt-get install bubblewrap" in result.stdout


def test_doctor_passes_with_a_login_and_shows_no_secret(home, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-made-up-key")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://ada:a-made-up-key@127.0.0.1:9")
    subscribe(home)
    result = doctor()
    assert result.returncode == 0
    assert "ANTHROPIC_API_KEY is set, so that key is billed" in result.stdout
    assert "sends requests to 127.0.0.1:9" in result.stdout
    assert "a-made-up-key" not in result.stdout
