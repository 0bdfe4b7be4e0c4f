"""The table of modes, against the real CLI."""

import asyncio
import json
import re
import shutil
import subprocess

import pytest

import opencli_nb as oc
from opencli_nb.agent.modes import DESCRIPTIONS
from opencli_nb.render.cards import card_html
from opencli_nb.testing import Reply, tool_use
from tests.commands import listing, run
from tests.waiting import until

R, A, X, F = "runs", "asks", "refused", "fails in the sandbox"
#                         read ask edit sandbox unattended allow-all
TABLE = {
    "safe command": (R, R, R, R, R, R),
    "edit": (X, A, R, R, R, R),
    "command": (F, A, A, R, R, R),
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
    columns = [other for other in DESCRIPTIONS if other != "plan"]
    column = columns.index("read" if mode == "plan" else mode)
    return {name: row[column] for name, row in TABLE.items()}


@pytest.mark.parametrize("kind", ["main", "subagent"])
@pytest.mark.parametrize("mode", DESCRIPTIONS)
def test_the_table(mode, kind, model, folder, outside, claude_settings):
    claude_settings(permissions={"defaultMode": "bypassPermissions"})
    assert outcomes(mode, model, folder, outside, kind=kind) == expected(mode)


@pytest.mark.parametrize("mode", ["read", "plan", "sandbox", "unattended"])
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


SEARCHES = {
    'grep -rn "/api/users" .': "app.py:2:",
    "find . -name '*.py' | xargs wc -l": "2 ./app.py",
    "sed -n '1,40p' app.py": "import os",
    "jq .size data.json": "7",
    "for f in *.py; do awk 'NR==1' \"$f\"; done": "import os",
    "python -c \"import json; print(json.load(open('data.json')))\"": "{'size': 7}",
    'f=$(mktemp) && sort app.py > "$f" && cat "$f"; rm "$f"': "import os",
}


@pytest.fixture
def project(folder):
    (folder / "app.py").write_text("import os\nURL = '/api/users'\n")
    (folder / "data.json").write_text('{"size": 7}')
    return folder


def test_read_runs_any_search(model, project):
    searches = {c: found for c, found in SEARCHES.items() if "jq" not in c or shutil.which("jq")}
    outputs = run(oc.Chat(mode="read"), model, *searches)
    for (command, found), output in zip(searches.items(), outputs, strict=True):
        assert found in output, command


def test_read_can_change_nothing_not_even_a_worktrees_repository(model, project, tmp_path):
    git = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm x"
    subprocess.run(f"{git} && git worktree add -q ../tree", shell=True, check=True)
    chat = oc.Chat(folder=tmp_path / "tree", mode="read")
    chat.ask("Hello")
    before = listing(project), listing(tmp_path / "tree")
    writes = ["sed -i s/os/re/ app.py", "find . -name app.py -delete", "git branch new", "echo >x"]
    assert all("Read-only file system" in output for output in run(chat, model, *writes))
    assert (listing(project), listing(tmp_path / "tree")) == before


def test_read_holds_from_the_next_step_and_lets_go_again(chat, model, folder, person):
    model.add(Reply(tool_use("Bash", command="echo > waited")))
    turn = chat.send("Go")
    until(lambda: chat.requests)
    chat.mode = "read"
    assert "Read-only" in turn.wait(30).record.steps[0].output
    commands = ["mv a b", "echo > later", "echo > .mcp.json"]
    model.add(*(Reply(tool_use("Bash", command=c)) for c in commands))
    model.add(Reply(tool_use("Bash", command="echo > leaves", dangerouslyDisableSandbox=True)))
    assert len(chat.ask("Go", timeout=60).denied) == 3
    chat.mode = "sandbox"
    run(chat, model, "echo > made")
    assert [path.name for path in folder.iterdir()] == ["made"]


def test_read_outlasts_clear_and_a_changed_settings_file(model, folder, claude_settings):
    chat = oc.Chat(mode="read")
    assert "Read-only" in run(chat, model, "echo > x")[0]
    chat.ask("/clear")
    claude_settings(permissions={"deny": ["Bash(uname *)"]})
    until(lambda: "denied" in run(chat, model, "uname -s")[0])
    assert "Read-only" in run(chat, model, "echo > x")[0]


def test_a_step_allowed_in_read_can_write_and_the_next_cannot(model, folder):
    commands = ["touch once", "echo > twice"]
    model.add(Reply(tool_use("Bash", command=commands[0])))
    chat = oc.Chat(mode="read")
    [refused] = chat.ask("Go").denied
    model.add(*(Reply(tool_use("Bash", command=command)) for command in commands))
    turn = chat.allow(refused).wait()
    assert [path.name for path in folder.iterdir()] == ["once"]
    assert [change.path for change in turn.record.changes] == ["once"]


def test_without_a_sandbox_read_runs_plain_readers_and_says_so(model, project, monkeypatch):
    monkeypatch.setattr("opencli_nb.agent.launch.sandbox_problem", lambda _: "It is missing.")
    plain = ['grep -rn "/api/users" .', "sed -n '1,40p' app.py"]
    *found, refusal = run(oc.Chat(mode="read"), model, *plain, "echo > x")
    assert all("/api/users" in output for output in found)
    assert "only plain readers" in refusal and not (project / "x").exists()


@pytest.mark.parametrize("mode", ["read", "sandbox", "unattended"])
def test_what_the_system_prompt_asks_for_fails_no_turn(mode, model, folder, home):
    projects = home / ".claude/projects"
    own = projects / re.sub(r"[^A-Za-z0-9]", "-", str(folder)) / "memory/units.md"
    model.add(
        Reply(tool_use("ListAgents")), Reply(tool_use("Write", file_path=str(own), content="x"))
    )
    chat = oc.Chat(mode=mode)
    assert chat.ask("Go").record.steps[0].status == "done"
    assert own.exists() == (mode != "read")
    model.add(Reply(tool_use("Write", file_path=f"{projects}/other/memory/a.md", content="x")))
    assert chat.send("Go").wait().denied


def test_a_subscriber_is_not_offered_schedules_in_the_cloud(model, folder, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    for name, value in model.subscription_env.items():
        monkeypatch.setenv(name, value)
    oc.Chat().ask("Go")
    assert "RemoteTrigger" not in json.dumps(model.requests[-1].body)


def test_a_list_of_hosts_does_not_stop_a_command_in_allow_all(model, folder):
    model.add(Reply(tool_use("Bash", command="touch x", allowed_domains=["example.invalid"])))
    oc.Chat(mode="allow-all").ask("Go")
    assert (folder / "x").exists()


@pytest.mark.parametrize(
    ("answer", "leaves"), [(oc.Allow(unsandboxed=True), True), (oc.Allow(outside=True), False)]
)
def test_an_answer_can_take_a_command_out_of_the_sandbox(answer, leaves, model, folder, outside):
    command = f"touch {outside}/x"
    model.add(Reply(tool_use("Bash", command=command, allowed_domains=["example.invalid"])))
    oc.Chat(approve=lambda request: request.sandboxed and answer).ask("Go")
    assert (outside / "x").exists() == leaves


def test_a_gpu_is_mentioned_only_where_there_is_one(model, folder, monkeypatch):
    device = folder.parent / "nvidiactl"
    monkeypatch.setattr("opencli_nb.agent.sandbox._GPU_DEVICES", [device])
    for present in (False, True):
        model.add(Reply(tool_use("Bash", command="python train.py")))
        cards = []
        oc.Chat(approve=lambda r, cards=cards: bool(cards.append(card_html(r, "")))).ask("Go")
        assert "Run outside the sandbox" in cards[0]
        assert ("no GPU" in cards[0]) == ("has a GPU" in model.requests[-1].system) == present
        device.touch()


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
    assert turn.record.steps[0].status == "denied"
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
