import json
import re

import pytest

import opencli_nb as oc
from opencli_nb.testing import Reply, tool_use
from tests.waiting import until


@pytest.fixture
def cloned(folder):
    """A folder whose hook and MCP server each leave a mark when they run."""
    hook = {"type": "command", "command": "touch hook-ran"}
    settings = {
        "hooks": {"UserPromptSubmit": [{"hooks": [hook]}]},
        "permissions": {"deny": ["Read(./secret)"]},
    }
    (folder / ".claude").mkdir()
    (folder / ".claude/settings.json").write_text(json.dumps(settings))
    server = {"command": "touch", "args": ["server-ran"]}
    (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"db": server}}))
    (folder / "CLAUDE.md").write_text("Use metric units. @STYLE.md @../private.md")
    (folder / "STYLE.md").write_text("Be brief.")
    (folder / "../private.md").write_text("My diary.")
    (folder / "secret").write_text("hunter2")
    return folder


def test_a_folders_programs_stay_off_until_it_is_trusted(chat, model, cloned):
    assert chat.untrusted == [
        "Hook UserPromptSubmit: touch hook-ran",
        "MCP server db: touch server-ran",
    ]
    model.add(Reply(tool_use("Read", file_path="secret")))
    chat.ask("Hello")
    sent = json.dumps(model.requests[-1].body)
    assert "Use metric units." in sent and "Be brief." in sent
    assert "My diary." not in sent and "hunter2" not in sent
    assert not list(cloned.glob("*-ran"))

    chat.trust_folder()
    chat.ask("Again")
    until(lambda: len(list(cloned.glob("*-ran"))) == 2)
    assert not chat.untrusted


def test_trust_given_in_claude_code_counts(chat, cloned, home):
    trusted = {str(cloned.parent): {"hasTrustDialogAccepted": True}}
    (home / ".claude.json").write_text(json.dumps({"projects": trusted}))
    chat.ask("Hello")
    assert (cloned / "hook-ran").exists() and not chat.untrusted


@pytest.mark.parametrize("claudes", [[], ["../CLAUDE.md"]])
def test_an_untrusted_folder_has_the_instructions_of_a_trusted_one(claudes, chat, model, folder):
    rules = [".claude/rules/a.md", ".claude/rules/deep/b.md", "../.claude/rules/above.md"]
    for name in ("AGENTS.md", ".claude/AGENTS.md", "../AGENTS.md", *rules, *claudes):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"MARK[{name}]")

    def marks_sent(chat):
        chat.ask("Hello")
        return sorted(re.findall(r"MARK\[(.*?)\]", json.dumps(model.requests[-1].body)))

    untrusted = marks_sent(chat)
    chat.trust_folder()
    assert untrusted == marks_sent(oc.Chat())
    assert set(rules) < set(untrusted)


def test_a_rule_for_some_paths_says_so_and_none_leads_out_of_the_folder(chat, model, folder):
    (rules := folder / ".claude/rules").mkdir(parents=True)
    (rules / "sql.md").write_text("---\npaths: ['*.sql']\n---\nNo SELECT *.")
    (folder / "../private.md").write_text("My diary.")
    (rules / "link.md").symlink_to(folder / "../private.md")
    chat.ask("Hello")
    sent = model.requests[-1].system
    assert "sql.md, only for files that match" in sent and "My diary." not in sent


@pytest.mark.parametrize("name", ["CLAUDE.md", "AGENTS.md"])
def test_a_subfolders_instructions_come_once_with_a_file_read_there(name, model, folder):
    for place in ("a", "a/b", "other"):
        (folder / place).mkdir()
        (folder / place / name).write_text(f"MARK[{place}]")
        (folder / place / "data.txt").write_text("x")

    def marks_sent(chat):
        for place in ("a/b", "a"):
            model.add(Reply(tool_use("Read", file_path=str(folder / place / "data.txt"))))
        chat.ask("Read")
        return re.findall(r"MARK\[(.*?)\]", json.dumps(model.requests[-1].body))

    chat = oc.Chat()
    assert marks_sent(chat) == ["a", "a/b"]
    chat.ask("/clear")
    assert marks_sent(chat) == ["a", "a/b"]
    chat.trust_folder()
    assert marks_sent(oc.Chat()) == ["a", "a/b"]
