"""Cards, grants, trust, changes and the panel, in the page."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from opencli_nb.agent.sandbox import sandbox_problem
from opencli_nb.testing import Reply, tool_use
from tests.chats import ENDLESS, ChatPage, newest_request, open_chat


def bash(command, **more):
    return Reply(tool_use("Bash", command=command, **more))


def write(path, content="new\n"):
    return Reply(tool_use("Write", file_path=str(path), content=content))


def test_allow_once_deny_with_a_reason_and_think_again(lab, model, folder):
    model.add(write(folder / "a.txt"), write(folder / "b.txt"), Reply("Not done."))
    chat = open_chat(lab)
    chat.send("Go")
    expect(chat.card.locator(".oc-added")).to_have_text("+new")
    assert not (folder / "a.txt").exists()
    chat.button("Allow once").click()
    expect(chat.card).to_contain_text("b.txt")
    chat.button("Allow once").dispatch_event("click", {"detail": 2})  # the end of a double click
    chat.root.get_by_label("Reason for refusing").fill("Use a database")
    chat.root.get_by_label("Reason for refusing").press("Enter")
    chat.wait_for_turns(1)
    assert "Use a database" in newest_request(model).newest_turn
    assert (folder / "a.txt").exists() and not (folder / "b.txt").exists()
    expect(chat.step("Changes b.txt")).to_contain_text("Refused")
    expect(chat.composer).to_be_focused()
    model.add(write(folder / "b.txt"))
    chat.button("Allow and continue").click()
    chat.wait_for_turns(2)
    assert (folder / "b.txt").exists()
    expect(chat.button("Allow and continue")).to_have_count(0)


def test_a_commands_card_can_run_it_outside_the_sandbox(lab, model, folder):
    inside, outside = "[ $SANDBOX_RUNTIME ] && touch in", "[ $SANDBOX_RUNTIME ] || touch out"
    model.add(bash(inside), bash(outside), Reply("Done."))
    chat = open_chat(lab)
    chat.send("Go")
    chat.button("Allow once").click()
    expect(chat.card).to_contain_text("touch out")
    chat.button("Run outside the sandbox").click()
    chat.wait_for_turns(1)
    assert (folder / "in").exists() and (folder / "out").exists()


def test_a_grant_names_its_scope_is_listed_and_can_be_revoked(lab, model, folder):
    model.add(bash("touch a"), bash("touch b"), Reply("Done."), bash("touch c"))
    chat = open_chat(lab)
    chat.send("Go")
    expect(chat.card.locator("code")).to_have_text("touch a")
    chat.button("Allow for this chat: touch commands").click()
    chat.wait_for_turns(1)
    assert (folder / "b").exists()
    chat.button("1 allowed").click()
    chat.root.get_by_role("menuitem", name="Revoke touch commands").click()
    expect(chat.find(".oc-grants")).to_be_hidden()
    chat.send("Again")
    expect(chat.card.locator("code")).to_have_text("touch c")


def test_leaving_the_sandbox_always_takes_its_own_card(lab, model, tmp_path):
    if problem := sandbox_problem():
        pytest.skip(problem)
    outside = tmp_path / "outside"
    leave = {"command": f"touch {outside}", "dangerouslyDisableSandbox": True}
    model.add(bash(**leave), Reply("Not done."), bash(**leave))
    chat = open_chat(lab, "mode='sandbox'")
    expect(chat.find(".oc-confined")).to_have_text("Sandboxed")
    chat.send("Go")
    expect(chat.find(".oc-danger button")).to_have_text(["Run outside the sandbox", "Deny"])
    chat.button("Deny").click()
    chat.wait_for_turns(1)
    chat.button("Allow and continue").click()
    expect(chat.find(".oc-danger button")).to_have_text(["Run outside the sandbox", "Cancel"])
    assert not outside.exists()
    chat.button("Run outside the sandbox").click()
    chat.wait_for_turns(2)
    assert outside.exists()


def test_questions_and_plans_have_cards(lab, model):
    options = [{"label": name, "description": f"As {name}"} for name in ("CSV", "Parquet")]
    questions = [
        {"question": text, "header": "Format", "options": options, "multiSelect": several}
        for text, several in [("Read which?", True), ("Write which?", False)]
    ]
    model.add(
        Reply(tool_use("AskUserQuestion", questions=questions)),
        Reply(tool_use("EnterPlanMode")),
    )

    def plan(request):
        if request.last_tool == "EnterPlanMode":
            file = re.search(r"/\S+/plans/[\w-]+\.md", json.dumps(request.body["messages"]))[0]
            return write(file, "1. **Convert** the files")
        return Reply(tool_use("ExitPlanMode")) if request.last_tool == "Write" else None

    model.respond = plan
    chat = open_chat(lab)
    chat.send("Go")
    for name in ("CSV", "Parquet"):
        chat.root.get_by_role("checkbox", name=name).check()
    chat.button("Answer").click()
    expect(chat.root.get_by_role("radio", name="CSV")).to_be_focused()
    lab.page.keyboard.press("Space")
    chat.root.get_by_label("Your own answer").last.fill("Feather")
    lab.page.keyboard.press("Enter")
    expect(chat.card.locator("strong")).to_have_text("Convert")
    told = json.dumps(newest_request(model).body["messages"])
    assert "CSV, Parquet" in told and "Feather" in told and "CSV, Feather" not in told
    chat.button("Approve plan").click()
    chat.wait_for_turns(1)


def test_kernel_code_is_shown_and_asked_for_and_its_output_lands_in_the_chat(lab, model):
    model.add(Reply(tool_use("mcp__kernel__run_python", code="print(rows * 2)")))
    chat = open_chat(lab, before="rows = 21")
    chat.button("Mode: Ask").click()
    chat.root.get_by_role("menuitemcheckbox", name="Kernel tools").click()
    chat.send("Go")
    expect(chat.find(".oc-caution code")).to_have_text("print(rows * 2)")
    chat.button("Allow once").click()
    expect(chat.step("Kernel: run python").locator(".oc-output")).to_have_text("42")
    expect(lab.cell(0).locator(".jp-OutputArea-child")).to_have_count(2)  # the widget and its copy


def test_run_all_waits_for_cards_under_blocked_cells(lab, model, folder):
    model.add(write(folder / "a"), Reply("Wrote **a**."), write(folder / "b"), Reply("Wrote b."))
    model.add(Reply(ENDLESS, chunk_delay=0.5))
    lab.open(
        "%load_ext opencli_nb\nimport opencli_nb as oc",
        "%%claude\nWrite a",
        "print(oc.Chat().ask('Write b').text)",
        "%%claude\nGo on for ever",
        "print('never')",
    )
    lab.run_all()
    first, second, third = (ChatPage(lab.cell(index)) for index in (1, 2, 3))
    first.button("Allow once").click()
    second.button("Allow once").click()
    expect(lab.cell(2).locator(".jp-OutputArea")).to_have_text("Wrote b.")
    expect(second.root).to_have_count(0)
    expect(third.find(".oc-answer")).to_contain_text("Partial")
    expect(first.find(".oc-answer")).to_have_text("Wrote a.")
    expect(first.button("Stop")).to_have_count(0)
    lab.interrupt()
    expect(third.find(".oc-footer")).to_contain_text("Stopped")
    expect(lab.cell(4).locator(".jp-InputArea-prompt")).to_have_text("[ ]:")
    first.button("Revert").click()
    first.button("Revert 1 file").click()
    expect(first.root).to_contain_text("Reverted")
    assert not (folder / "a").exists()


def test_trust_is_offered_and_the_panel_follows_the_work(lab, model, folder):
    broken = {"command": str(folder / "no-such-server")}
    (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"warehouse": broken}}))
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-b", "trunk"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    model.add(bash("echo printed | tee made.txt"))
    chat = open_chat(lab, "mode='allow-all'")
    chat.find(".oc-trust summary").click()
    expect(chat.find(".oc-trust pre")).to_contain_text("no-such-server")
    chat.button("Trust this folder").click()
    expect(chat.find(".oc-trust")).to_have_count(0)

    def section(name):
        return chat.root.get_by_role("region", name=name)

    chat.button("Details").click()
    expect(section("Environment")).to_contain_text("trunk")
    expect(section("Environment")).to_contain_text("API key")
    expect(section("Environment")).to_contain_text("bin/python")
    expect(section("Context")).to_contain_text("System prompt")
    chat.send("Go")
    expect(section("Output").locator("pre")).to_have_text("printed")
    section("Changes").get_by_text("made.txt").click()
    expect(section("Changes").locator(".oc-added")).to_be_visible()
    expect(section("Connectors").locator("li:has(.oc-bad) p")).not_to_be_empty()
    section("Changes").get_by_role("combobox").select_option("Since the last commit")
    (folder / "mine.txt").write_text("1\n")
    expect(section("Changes")).to_contain_text("mine.txt")
    (folder / "later.txt").write_text("1\n")
    expect(section("Changes")).to_contain_text("later.txt")  # with no turn, after ten seconds
    chat.button("Details").click()
    expect(chat.find(".oc-panel")).to_be_hidden()
