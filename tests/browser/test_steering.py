"""Retrying, forking, planning, steering and choosing the model, in a page and by keyboard."""

import re

from playwright.sync_api import expect

from opencli_nb.testing import Reply, tool_use
from tests.agents import files_in, write
from tests.chats import ChatPage, newest_request, open_chat
from tests.panels import Panel, reload_once_kept
from tests.plans import planner


def bash(command):
    return Reply(tool_use("Bash", command=command))


def choose(within, name):
    within.locator(".oc-menu button", has_text=name).first.press("Enter")


def test_a_prompt_is_edited_retried_and_brought_back(lab, model, folder):
    model.add(bash("touch apple"), Reply("Made an apple."), Reply("Second."), bash("touch berry"))
    chat = open_chat(lab, "mode='allow-all'")
    for count, prompt in enumerate(["Make <b>an apple</b>", "And then?"], 1):
        chat.send(prompt)
        chat.wait_for_turns(count)
    chat.button("Retry or fork").first.press("Enter")
    choose(chat.root, "Edit and retry")
    expect(chat.card).to_contain_text("the one after it")
    expect(chat.card.get_by_label("Revert apple")).to_be_checked()
    expect(chat.card.get_by_label("Message to retry")).to_be_focused()
    chat.card.get_by_label("Message to retry").fill("Make a berry")
    lab.reload()
    chat.button("Retry or fork").first.press("Enter")
    choose(chat.root, "Edit and retry")
    expect(chat.card.get_by_label("Message to retry")).to_have_value("Make a berry")
    lab.page.keyboard.press("Enter")
    expect(chat.find(".oc-said")).to_have_text(["Make a berry"])
    chat.wait_for_turns(1)
    expect(chat.composer).to_be_focused()
    expect(chat.find(".oc-replaced")).to_contain_text("Make <b>an apple</b>")
    expect(chat.root.get_by_title("Make <b>an apple</b>")).to_be_visible()
    expect(chat.find(".oc-title")).to_have_text("Make a berry")
    assert set(files_in(folder)) == {"berry"}

    write(folder, {"berry": "mine"})
    chat.button("Bring back").press("Enter")
    expect(chat.find(".oc-failed")).to_contain_text("Changed since this turn: berry")
    write(folder, {"berry": ""})
    chat.button("Bring back").press("Enter")
    chat.wait_for_turns(2)
    assert set(files_in(folder)) == {"apple"}

    chat.send("/rewind")
    choose(chat.root, "And then?")
    expect(chat.card.get_by_label("Message to retry")).to_have_value("And then?")
    lab.page.keyboard.press("Escape")
    chat.send("/fork")
    expect(chat.find(".oc-remark")).to_contain_text("oc.Chat(resume=")


def test_a_cells_output_follows_its_turn_to_another_model(lab, model):
    model.add(Reply("First try."), Reply("Second try."))
    lab.open("%load_ext opencli_nb", "%%claude\nGuess")
    lab.run()
    chat = ChatPage(lab.run(1))
    chat.wait_for_turns(1)
    chat.button("Retry or fork").press("Enter")
    choose(chat.root, "another model")
    chat.card.get_by_label("Model").select_option("haiku")
    chat.button("Retry").press("Enter")
    expect(chat.find(".oc-answer")).to_have_text(["Second try."])
    assert "haiku" in newest_request(model).model
    chat.button("Bring back").press("Enter")
    expect(chat.find(".oc-answer")).to_have_text(["First try."])


def test_the_panel_plans_steers_changes_the_model_and_forks(own_lab, model, folder):
    panel = Panel(own_lab).show()
    panel.send("/model")
    choose(panel.node, "Sonnet")
    panel.node.get_by_role("button", name=re.compile("Model: Sonnet")).press("Enter")
    choose(panel.node, "Extra high")
    expect(panel.node.locator(".oc-effort")).to_have_text("Extra high")

    model.respond = planner
    panel.send("/plan Convert")
    expect(panel.card.locator("strong")).to_have_text("Convert")
    panel.card.get_by_label("Comment on the plan").fill("Shorter")
    reload_once_kept(own_lab.page, '"current":"opencli-nb-panel"')
    own_lab.wait_for_launcher()
    expect(panel.card.get_by_label("Comment on the plan")).to_have_value("Shorter")
    panel.card.get_by_label("Comment on the plan").press("Enter")
    expect(panel.card).to_contain_text("Just convert")
    model.add(bash("echo so far; echo 'and <more>'; until [ -e go ]; do sleep 0.05; done"))
    panel.card.get_by_label("Comment on the plan").fill("Keep the names")
    panel.button("Approve, run in the sandbox").press("Enter")
    expect(panel.button("Mode: Sandbox")).to_be_visible()
    expect(panel.node.locator(".oc-tail")).to_have_text("so far\nand <more>")
    request = newest_request(model)
    assert "Keep the names" in request.newest_turn
    assert "sonnet" in request.model and request.body["output_config"]["effort"] == "xhigh"

    panel.box.fill("Use the median")
    panel.box.press("ControlOrMeta+Enter")
    expect(panel.thread).to_contain_text("Goes in at the next step")
    panel.send("And round it")
    panel.button("Send at the next step").press("Enter")
    expect(panel.button("Send at the next step")).to_have_count(0)
    model.add(Reply("It is 3.", usage={"cache_read_input_tokens": 300_000}))
    (folder / "go").touch()
    panel.wait_for("It is 3.")
    expect(panel.node.locator(".oc-steered .oc-said")).to_have_text(
        ["Keep the names", "Use the median", "And round it"]
    )
    expect(panel.node.get_by_role("button", name=re.compile("context is .*% full"))).to_be_visible()

    panel.button("Retry or fork").press("Enter")
    choose(panel.node, "Fork from here")
    expect(panel.node.locator(".oc-title")).to_have_text("Convert (fork)")
    panel.button("All conversations").click()
    panel.node.locator(".ocd-row", has_text="Convert (fork)").click()
    panel.ask("Go on", "OK.")
