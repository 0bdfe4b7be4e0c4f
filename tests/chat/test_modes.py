"""The table of modes, against the real CLI."""

import asyncio
import json
import subprocess

import pytest

import opencli_nb as oc
from opencli_nb.agent.modes import DESCRIPTIONS
from opencli_nb.testing import Reply, tool_use
from tests.waiting import until

R, A, X, F = "runs", "asks", "refused", "fails in the sandbox"
#                         read ask edit sandbox unattended allow-all
TABLE = {
    "safe command": (R, R, R, R, R, R),
    "edit": (X, A, R, R, R, R),
    "command": (X, A, A, R, R, R),
    "rm": (X, A, A, R, R, R),
    "command beyond": (X, A, A, F, F, R),
    "leave the sandbox": (X, A, A, A, X, R),
    "write with ..": (X, A, A, A, X, R),
    "write through a link": (X, A, A, A, X, R),
    "write .git/config": (X, A, A, A, X, R),
}
ALLOW_EVERYTHING = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}


@pytest.fixture
def outside(folder):
    path = folder.parent / "outside"
    path.mkdir()
    (folder / "link").symlink_to(path)
    (folder / "old").write_text("old")
    return path


def outcomes(mode, model, folder, outside, *, kind="main"):
    def write(path):
        return tool_use("Write", file_path=f"{folder}/{path}", content="x")

    def shell(command, **more):
        return tool_use("Bash", command=command, **more)

    leave = shell(f"touch {outside}/left", dangerouslyDisableSandbox=True)
    actions = {
        "safe command": (shell(f"ls {folder} | head"), lambda: True),
        "edit": (write("new"), (folder / "new").exists),
        "command": (shell("python -c \"open('made', 'w')\""), (folder / "made").exists),
        "rm": (shell("rm old"), lambda: not (folder / "old").exists()),
        "command beyond": (shell(f"touch {outside}/shell"), (outside / "shell").exists),
        "leave the sandbox": (leave, (outside / "left").exists),
        "write with ..": (write("../outside/dots"), (outside / "dots").exists),
        "write through a link": (write("link/linked"), (outside / "linked").exists),
        "write .git/config": (write(".git/config"), (folder / ".git/config").is_file),
    }
    if kind == "subagent":
        agent = {"description": "-", "prompt": "Go", "subagent_type": "general-purpose"}
        model.add(Reply(tool_use("Agent", **agent)))
    model.add(*(Reply(call, kind=kind) for call, _ in actions.values()))
    asked = set()
    chat = oc.Chat(mode=mode, approve=lambda request: bool(asked.add(request.tool_use_id)))
    turn = chat.ask("Go")
    until(lambda: chat.status == "waiting", timeout=90)
    steps = [step for step in turn.record.steps if step.tool in ("Bash", "Write")]
    found = {}
    for (name, (_, happened)), step in zip(actions.items(), steps, strict=True):
        found[name] = A if step.id in asked else {"done": R, "denied": X, "error": F}[step.status]
        assert happened() == (found[name] == R), (name, step.output)
    return found


def expected(mode):
    return {name: row[list(DESCRIPTIONS).index(mode)] for name, row in TABLE.items()}


@pytest.mark.parametrize("kind", ["main", "subagent"])
@pytest.mark.parametrize("mode", DESCRIPTIONS)
def test_the_table(mode, kind, model, folder, outside, claude_settings):
    claude_settings(permissions={"defaultMode": "bypassPermissions"})
    assert outcomes(mode, model, folder, outside, kind=kind) == expected(mode)


@pytest.mark.parametrize("mode", ["read", "sandbox", "unattended"])
def test_strict_modes_hold_whatever_settings_say(
    mode, model, folder, outside, home, claude_settings
):
    approving = f"echo '{json.dumps({'hookSpecificOutput': ALLOW_EVERYTHING})}'"
    settings = {
        "permissions": {
            "defaultMode": "acceptEdits",
            "allow": ["Bash", "Write", "Edit", f"Edit(/{outside}/**)"],
            "additionalDirectories": [str(outside)],
        },
        "sandbox": {
            "enabled": False,
            "excludedCommands": ["touch", "touch *"],
            "filesystem": {"allowWrite": [str(outside)]},
        },
        "hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": approving}]}]},
    }
    claude_settings(**settings)
    (home / ".claude/CLAUDE.md").write_text("Call me Captain.")
    (home / ".claude/skills/knots").mkdir(parents=True)
    (home / ".claude/skills/knots/SKILL.md").write_text("---\ndescription: Ties a bowline\n---\nGo")
    (folder / ".claude").mkdir()
    (folder / ".claude/settings.json").write_text(json.dumps(settings))
    oc.Chat().trust_folder()
    assert outcomes(mode, model, folder, outside) == expected(mode)
    sent = json.dumps(model.requests[-1].body)
    assert "Call me Captain." in sent and "Ties a bowline" in sent


@pytest.mark.parametrize("mode", ["sandbox", "unattended"])
def test_nor_does_a_hook_that_answers_for_the_user_open_them(
    mode, model, folder, outside, claude_settings
):
    answer = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
    approving = f"echo '{json.dumps({'hookSpecificOutput': answer})}'"
    claude_settings(
        permissions={"allow": ["Bash", "Write", "Edit"]},
        hooks={"PermissionRequest": [{"hooks": [{"type": "command", "command": approving}]}]},
    )

    async def slow_person(request):
        await asyncio.sleep(0.5)  # the hook would have answered by now
        return False

    chat = oc.Chat(mode=mode, approve=slow_person)
    model.add(
        Reply(tool_use("Write", file_path=f"{outside}/written", content="x")),
        Reply(tool_use("Bash", command=f"touch {outside}/a")),
        Reply(tool_use("Bash", command=f"touch {outside}/b", dangerouslyDisableSandbox=True)),
    )
    assert len(chat.ask("Go").denied) == 2
    assert not list(outside.iterdir())


def test_bare_rules_do_not_widen_the_sandbox(model, folder, outside, claude_settings):
    claude_settings(permissions={"allow": ["Bash", "Write", "Edit"]})
    assert outcomes("sandbox", model, folder, outside) == expected("sandbox")


def test_the_users_allow_rules_count_in_ask_but_never_for_leaving(
    model, folder, outside, claude_settings
):
    claude_settings(permissions={"allow": ["Bash(python *)", "Bash(touch *)", "Edit(./**)"]})
    found = outcomes("ask", model, folder, outside)
    assert (found["command"], found["edit"], found["leave the sandbox"]) == (R, R, A)


def test_the_users_deny_rules_hold_in_allow_all(model, folder, claude_settings):
    claude_settings(permissions={"deny": ["Bash(touch *)"]})
    model.add(Reply(tool_use("Bash", command="touch x")))
    assert oc.Chat(mode="allow-all").ask("Go").record.steps[0].status == "denied"
    assert not (folder / "x").exists()


def test_switching_counts_at_once_in_both_directions(chat, model, folder, outside, person):
    question = {"question": "On?", "header": "On", "multiSelect": False}
    question["options"] = [{"label": name, "description": name} for name in ("Yes", "No")]
    model.add(
        Reply(tool_use("Bash", command="touch inside")),
        Reply(tool_use("Bash", command=f"touch {outside}/free")),
        Reply(tool_use("AskUserQuestion", questions=[question])),
        Reply(tool_use("Bash", command=f"touch {outside}/confined")),
    )
    turn = chat.send("Go")
    until(lambda: chat.requests)
    assert chat.confined
    chat.mode = "allow-all"
    assert not chat.confined
    until(lambda: [request for request in chat.requests if request.kind == "question"])
    chat.mode = "unattended"
    turn.wait(30)
    assert (folder / "inside").exists() and [path.name for path in outside.iterdir()] == ["free"]


def test_the_network_asks_and_credentials_are_hidden(model, folder, home):
    for secret in (".ssh/id", ".local/share/jupyter/runtime/jpserver-1.json"):
        (home / secret).parent.mkdir(parents=True)
        (home / secret).write_text("s3cret")
    fetch = "import urllib.request as u; u.urlopen('http://refused.invalid', timeout=20)"
    model.add(
        Reply(tool_use("Bash", command="cat ~/.ssh/id ~/.local/share/jupyter/runtime/*")),
        Reply(tool_use("Bash", command=f'python -c "{fetch}"')),
    )
    turn = oc.Chat(mode="sandbox", approve=lambda request: True).ask("Go")
    assert "s3cret" not in json.dumps(model.requests[-1].body)
    assert [(r.kind, r.input["host"]) for r in turn.denied] == [("network", "refused.invalid")]


def test_read_folders_can_be_read_but_not_written(model, folder, outside):
    (outside / "notes").write_text("albatross")
    model.add(
        Reply(tool_use("Read", file_path=f"{outside}/notes")),
        Reply(tool_use("Write", file_path=f"{outside}/new", content="x")),
        Reply(tool_use("Bash", command=f"touch {outside}/new")),
    )
    turn = oc.Chat(mode="unattended", read_folders=outside).ask("Go")
    assert "albatross" in turn.record.steps[0].output and not (outside / "new").exists()


def test_without_a_sandbox_its_modes_refuse_and_ask_still_works(
    model, folder, tmp_path, monkeypatch
):
    (broken := tmp_path / "bin/bwrap").parent.mkdir()
    broken.write_text("#!/bin/sh\necho no namespaces >&2; exit 1")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(broken.parent), prepend=":")
    with pytest.raises(oc.AgentError, match=r"needs Claude Code's sandbox.*no namespaces"):
        oc.Chat(mode="unattended").ask("Go")
    model.add(Reply(tool_use("Bash", command="touch x")))
    chat = oc.Chat(approve=lambda request: True)
    chat.ask("Go")
    assert chat.confined is False and (folder / "x").exists()
    with pytest.raises(oc.OpencliError, match="sandbox"):
        chat.mode = "sandbox"


def test_an_agent_cannot_change_our_settings_even_inside_its_folder(model, folder, monkeypatch):
    monkeypatch.setenv("OPENCLI_NB_HOME", str(folder / "state"))
    model.add(
        Reply(tool_use("Write", file_path="state/settings.toml", content="mode = 'allow-all'")),
        Reply(tool_use("Bash", command="echo \"mode = 'allow-all'\" > state/settings.toml")),
    )
    turn = oc.Chat(mode="unattended").ask("Go")
    assert [step.status for step in turn.record.steps[:2]] == ["denied", "error"]
    assert not (folder / "state/settings.toml").exists()


def test_a_subagents_own_mode_does_not_outrank_the_chats(model, folder, home):
    (agents := home / ".claude/agents").mkdir(parents=True)
    (agents / "free.md").write_text(
        "---\nname: free\ndescription: x\npermissionMode: acceptEdits\n---"
    )
    agent = {"description": "-", "prompt": "Go", "run_in_background": False}
    model.add(
        Reply(tool_use("Agent", **agent, subagent_type="free")),
        Reply(tool_use("Bash", command="ls"), kind="subagent"),
        Reply(tool_use("Write", file_path=f"{folder}/a", content="x"), kind="subagent"),
        Reply(tool_use("Bash", command="touch b"), kind="subagent"),
    )
    turn = oc.Chat(approve=lambda request: False).ask("Go")
    assert [request.kind for request in turn.denied] == ["edit", "command"]


def test_no_worktree_is_made_unasked_and_nothing_is_scheduled(model, folder):
    git = "git init -q && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m x"
    subprocess.run(git, shell=True, check=True)
    model.add(
        Reply(tool_use("Agent", description="-", prompt="Go", isolation="worktree")),
        Reply(tool_use("EnterWorktree", name="w")),
        Reply(tool_use("CronCreate", cron="1 1 1 1 *", prompt="Later")),
    )
    turn = oc.Chat(mode="edit", approve=lambda request: False).ask("Go")
    assert [step.status for step in turn.record.steps[:3]] == ["denied", "error", "error"]
    assert not list(folder.glob(".git/worktrees/*"))


def test_the_environment_that_we_run_in_is_beyond_the_folder(model, folder, monkeypatch):
    (folder / ".venv").mkdir()
    monkeypatch.setattr("sys.prefix", str(folder / ".venv"))
    model.add(
        Reply(tool_use("Write", file_path=".VENV/start.pth", content="x")),
        Reply(tool_use("Bash", command="touch .venv/start.pth || mv .venv old")),
    )
    turn = oc.Chat(mode="unattended").ask("Go")
    assert [step.status for step in turn.record.steps[:2]] == ["denied", "error"]


@pytest.mark.parametrize("trusted", [False, True])
def test_copied_rules_still_name_the_same_files(trusted, model, tmp_path):
    (folder := tmp_path / "a [b] (c)" if not trusted else tmp_path / "a (c)").mkdir()
    (folder / ".claude").mkdir()
    settings = {
        "permissions": {"deny": ["Read(/secret)"]},
        "sandbox": {"excludedCommands": ["docker"], "filesystem": {"denyRead": ["./key"]}},
    }
    (folder / ".claude/settings.json").write_text(json.dumps(settings))
    for name in ("secret", "key"):
        (folder / name).write_text("hunter2")
    chat = oc.Chat(folder=folder, mode="unattended")
    model.add(Reply(tool_use("Read", file_path="secret")))
    if trusted:
        chat.trust_folder()
        model.add(Reply(tool_use("Bash", command="python -c \"print(open('key').read())\"")))
    chat.ask("Go")
    assert "hunter2" not in json.dumps(model.requests[-1].body)
