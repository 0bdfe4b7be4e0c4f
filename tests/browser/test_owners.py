"""Chats across notebooks, tabs and restarts."""

import re

import pytest
from playwright.sync_api import expect

from opencli_nb.testing import Reply, tool_use
from tests.chats import ChatPage, hold_back, open_chat
from tests.dashboards import DashboardPage
from tests.jupyterlab import Lab
from tests.model_requests import asked
from tests.waiting import until

WRITE = tool_use("Write", file_path="a.txt", content="x")


@pytest.fixture
def second_tab(lab, request):
    """Another tab of the browser, whose notebooks get a kernel of their own."""
    page = lab.page.context.new_page()
    page.goto(re.sub(r"/lab.*", "/lab/workspaces/second?reset", lab.page.url))
    tab = Lab(page, lab.root, prefix=request.node.name)
    yield tab
    tab.end_own_kernel()
    page.close()
    assert not tab.errors


def test_another_notebooks_chat_is_watched_answered_and_reverted(lab, second_tab, model, folder):
    model.add(Reply("I will write it.", WRITE), Reply("Written."))
    dashboard = DashboardPage(second_tab)
    own = open_chat(lab)
    own.send("Write the file")
    dashboard.expect_status("Write the file", "Needs approval")
    expect(dashboard.row("Write the file")).to_contain_text(".ipynb")
    dashboard.row("Write the file").click()
    seen = ChatPage(dashboard.root)
    expect(seen.root).to_contain_text("I will write it.")
    expect(seen.find(".oc-place")).to_contain_text(".ipynb")
    seen.button("Allow once").click()
    expect(own.card).to_have_count(0)
    expect(own.root).to_contain_text("Written.")

    seen.find(".oc-mode").click()
    dashboard.root.get_by_role("menuitemradio", name="Read Reads").click()
    expect(own.find(".oc-mode")).to_have_text("Read")
    seen.send("Anything else?")
    own.wait_for_turns(2)
    expect(dashboard.rows).to_have_count(1)
    seen.button("Revert").click()
    seen.button("Revert 1 file").click()
    until(lambda: not (folder / "a.txt").exists())
    expect(own.button("Undo revert")).to_be_visible()


def test_a_dashboards_chat_works_on_through_a_restart(lab, second_tab, model, folder):
    go_on = hold_back(model, Reply(WRITE))
    other = DashboardPage(second_tab)
    dashboard = DashboardPage(lab)
    dashboard.start("Write the file")
    until(lambda: asked(model), 60)
    lab.restart()
    go_on()
    model.respond = None
    other.expect_status("Write the file", "Needs approval")
    expect(other.group("Waiting for you")).to_contain_text("1")
    expect(other.row("Write the file")).to_contain_text("Service")

    again = DashboardPage(lab)
    for each in (again, other):
        each.row("Write the file").click()
        expect(ChatPage(each.root).card).to_have_count(1)
    ChatPage(again.root).button("Allow once").click()
    ChatPage(other.root).wait_for_turns(1)
    assert (folder / "a.txt").exists()


@pytest.mark.parametrize("asks", [False, True])
def test_a_turn_that_a_restart_cuts_says_so_and_continues(lab, model, asks):
    model.add(Reply("I have begun.", tool_use("Bash", command="ls")), Reply("late", delay=600))
    if asks:
        lab.open("import opencli_nb as oc; oc.Chat('job').ask('Work')")
        lab.run()
    else:
        open_chat(lab, "'job'").send("Work")
    until(lambda: len(asked(model)) == 2, 60)
    lab.restart()
    chat = open_chat(lab, "'job'")
    expect(chat.find(".oc-cut-off")).to_contain_text("its kernel was restarted")
    expect(chat.root).to_contain_text("I have begun.")
    expect(chat.find(".oc-error, .oc-banner")).to_have_count(0)
    chat.button("Continue").press("Enter")
    chat.wait_for_turns(2)
    expect(chat.composer).to_be_focused()
    assert "I have begun." in asked(model)[-1].history
    expect(chat.button("Continue")).to_be_hidden()


def test_keep_running_detaches_the_chat(lab, model):
    chat = open_chat(lab, "'job'")
    go_on = hold_back(model, Reply("One."))
    chat.send("First")
    expect(chat.find(".oc-place")).to_have_text("This kernel")
    chat.find(".oc-place").click()
    chat.root.get_by_text("Keep running without this kernel").click()
    expect(chat.find(".oc-banner")).to_contain_text("once its work here is over")
    go_on()
    expect(chat.find(".oc-place")).to_have_text("Service")
    expect(chat.find(".oc-banner")).to_have_count(0)

    go_on = hold_back(model, Reply("Finished after the restart."))
    chat.send("Second")
    until(lambda: len(asked(model)) == 2, 60)
    lab.restart()
    expect(chat.root).to_contain_text("the chat goes on")
    chat = open_chat(lab, "'job'")
    expect(chat.button("Stop")).to_be_visible()
    go_on()
    expect(chat.root).to_contain_text("Finished after the restart.")


def test_a_card_that_was_saved_says_where_its_chat_is(lab, model):
    model.add(Reply(tool_use("Write", file_path="made.txt", content="x")))
    lab.open("import opencli_nb as oc\nturn = oc.Chat().send('Work')")
    cell = lab.run()
    expect(cell.locator(".oc-card")).to_be_visible()
    note = cell.get_by_text("Find it in the dashboard")
    expect(note).to_be_attached()
    expect(note).to_be_hidden()
    notebook = lab.save()
    lab.end_kernel()
    lab.open(notebook=notebook)
    expect(note).to_be_visible()
    expect(cell.get_by_text("model not found")).to_be_attached()
    expect(cell.get_by_text("model not found")).to_be_hidden()


def test_a_restart_does_not_stop_the_detached_turn_that_a_cell_waits_for(lab, model):
    go_on = hold_back(model, Reply("Finished after the restart."))
    lab.open("%load_ext opencli_nb", "%%claude --chat job --detached\nWork")
    lab.run_all()
    until(lambda: asked(model), 60)
    lab.restart()
    go_on()
    expect(open_chat(lab, "'job'").root).to_contain_text("Finished after the restart.")
