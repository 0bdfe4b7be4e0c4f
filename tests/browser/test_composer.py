"""Nothing that a person writes or clicks is lost, done twice or done in the wrong place."""

import json
import re

import nbformat
import pytest
from playwright.sync_api import expect

from opencli_nb.testing import Reply, tool_use
from tests.chats import ENDLESS, ChatPage, newest_request, open_chat
from tests.dashboards import DashboardPage
from tests.histories import talk
from tests.waiting import until

SOCKET = "notebookPanel.sessionContext.session.kernel._ws"
HOLD = f"() => {{ window.held = []; {SOCKET}.send = (message) => held.push(message) }}"
RELEASE = f"delete {SOCKET}.send; held.forEach((message) => {SOCKET}.send(message))"
PICTURES = ".oc-tray img"
NUMBERS = ["One", "Two", "Three"]


def test_a_draft_outlasts_a_rerun_and_a_reload_and_is_never_saved(lab, model):
    chat = open_chat(lab)
    chat.composer.fill("Half a zebra")
    chat.paste_picture()
    picture = chat.find(PICTURES).get_attribute("src")
    for disturb in (lab.run, lab.reload):
        disturb()
        expect(chat.composer).to_have_value("Half a zebra")
        expect(chat.find(PICTURES)).to_have_attribute("src", picture)
    state = lab.execute("import ipywidgets; print(ipywidgets.Widget.get_manager_state())")
    assert "zebra" not in json.dumps(lab.save()) + state
    chat.composer.press("Enter")
    chat.wait_for_turns(1)
    lab.run()
    chat.composer.press_sequentially("New")
    expect(chat.composer).to_have_value("New")
    expect(chat.find(PICTURES)).to_have_count(0)


def test_the_dashboard_keeps_its_drafts_too(lab, model, folder):
    talk("Earlier work", folder=folder)
    board = DashboardPage(lab)
    task, chat = board.root.get_by_label("Start a task"), ChatPage(board.root)

    def open_the_conversation():
        lab.execute("dashboard.selected = oc.sessions().session_id[0]")

    open_the_conversation()
    chat.composer.fill("Half a reply")
    task.fill("Half a task")
    lab.start_over()
    lab.run()
    lab.wait_for(0)
    expect(task).to_have_value("Half a task")
    open_the_conversation()
    expect(chat.composer).to_have_value("Half a reply")
    task.press("Enter")
    expect(task).to_have_value("")


def test_a_restart_keeps_the_draft_and_the_queue_and_withdraw_the_pictures(lab, model):
    model.add(Reply(ENDLESS, chunk_delay=1))
    chat = open_chat(lab, "'report'")
    chat.send("Go")
    expect(chat.find(".oc-answer")).to_contain_text("Partial")
    chat.paste_picture()
    expect(chat.find(PICTURES)).to_have_count(1)
    chat.send("Second")
    chat.button("Withdraw").click()
    expect(chat.find(PICTURES)).to_have_count(1)
    for prompt in ("Second again", "Third"):
        chat.send(prompt)

    lab.restart()
    expect(chat.find(".oc-failed")).to_contain_text("cut off this turn")
    expect(chat.button("Stop")).to_have_count(0)
    chat.button("Dismiss").click()
    chat.composer.fill("A draft")
    chat.composer.press("Enter")
    expect(chat.find(".oc-failed")).to_contain_text("lost its kernel")

    lab.start_over()
    lab.run()
    expect(chat.find(".oc-said")).to_have_text(["Go", "Second again", "Third"])
    expect(chat.composer).to_have_value("A draft")
    chat.button("Withdraw").last.click()
    expect(chat.composer).to_have_value("Third\n\nA draft")
    expect(chat.button("Send now")).to_have_count(1)
    chat.button("Send now").click()
    expect(chat.find(".oc-answer").last).to_have_text("OK.")
    expect(chat.find(".oc-said")).to_have_text(["Go", "Second again"])
    picture = chat.find(".oc-chip img").get_attribute("src").partition(",")[2]
    assert picture in json.dumps(newest_request(model).body)


@pytest.mark.parametrize("lost", ["send", "onmessage"], ids=["request", "reply"])
def test_what_is_lost_with_a_connection_happens_once(lab, model, folder, lost):
    model.add(Reply(tool_use("Bash", command="echo once >> log")))
    chat = open_chat(lab)

    def while_cut_off(act, has_happened):
        lab.page.evaluate(f"void ({SOCKET}.{lost} = () => {{}})")
        act()
        if lost == "onmessage":
            until(has_happened)
        lab.page.evaluate(f"{SOCKET}.close(4000)")

    chat.composer.fill("Go")
    while_cut_off(lambda: chat.composer.press("Enter"), lambda: model.requests)
    expect(chat.composer).to_have_value("")
    expect(chat.card).to_be_visible()
    while_cut_off(chat.button("Allow once").click, (folder / "log").exists)
    chat.wait_for_turns(1)
    chat.send("Again")
    expect(chat.find(".oc-said")).to_have_text(["Go", "Again"])
    assert (folder / "log").read_text() == "once\n"


def test_messages_that_are_written_before_the_kernel_answers_go_in_order(lab, model):
    chat = open_chat(lab)
    lab.page.evaluate(HOLD)
    chat.composer.press_sequentially("One\n\nTwo\nThree\nA draft")
    expect(chat.find(".oc-sending > *")).to_have_text([f"Sending: {n}" for n in NUMBERS])
    lab.page.evaluate(RELEASE)
    chat.wait_for_turns(3)
    expect(chat.find(".oc-said")).to_have_text(NUMBERS)
    expect(chat.find(".oc-sending")).to_be_empty()
    expect(chat.composer).to_have_value("A draft")


def test_a_refused_message_comes_back_with_its_reason_and_those_after_it(lab, model):
    chat = open_chat(lab, before="rows = []")
    lab.page.evaluate(HOLD)
    chat.composer.press_sequentially("One\n@rows.two ?\nThree\nA draft")
    lab.page.evaluate(RELEASE)
    expect(chat.composer).to_have_value("@rows.two ?\n\nThree\n\nA draft")
    expect(chat.find(".oc-failed")).to_contain_text("@rows.two cannot be sent")
    expect(chat.find(".oc-said")).to_have_text(["One"])


def test_another_view_does_not_offer_a_message_that_is_on_its_way(lab, model):
    lab.open("import opencli_nb as oc\nchat = oc.Chat('both')\nchat", "chat")
    first, second = ChatPage(lab.run(0)), ChatPage(lab.run(1))
    first.composer.fill("One")
    expect(second.composer).to_have_value("One")
    lab.page.evaluate(HOLD)
    first.composer.press("Enter")
    expect(second.composer).to_have_value("")
    second.composer.fill("Two")
    expect(first.find(".oc-sending")).to_have_text("Sending: One")
    lab.page.evaluate(RELEASE)
    first.wait_for_turns(1)
    for view in (first, second):
        expect(view.composer).to_have_value("Two")


@pytest.mark.parametrize(("lost", "left"), [("send", "One\n\nMore"), ("onmessage", "More")])
def test_after_a_reload_a_message_is_a_draft_only_if_it_never_arrived(lab, model, lost, left):
    chat = open_chat(lab)
    lab.save()
    chat.paste_picture()
    expect(chat.find(PICTURES)).to_have_count(1)
    lab.page.evaluate(f"void ({SOCKET}.{lost} = () => {{}})")
    chat.composer.press_sequentially("One\nMore")
    until(lambda: lost == "send" or model.requests)
    lab.reload()
    expect(chat.composer).to_have_value(left)
    expect(chat.find(PICTURES)).to_have_count(int(lost == "send"))


@pytest.mark.parametrize("ending", ["restart", "shutdown"])
def test_a_card_that_nobody_can_answer_goes_with_the_kernel(own_lab, model, ending):
    lab = own_lab
    model.add(Reply(tool_use("Bash", command="touch made")))
    chat = open_chat(lab)
    chat.send("Go")
    expect(chat.card).to_be_visible()
    expect(chat.composer).to_have_attribute("placeholder", re.compile("Enter queues"))
    if ending == "restart":
        lab.restart()
    else:
        lab.page.evaluate("notebookPanel.sessionContext.shutdown()")
    expect(chat.card).to_be_hidden()
    expect(chat.composer).not_to_have_attribute("placeholder", re.compile("Enter queues"))


def test_code_is_inserted_in_order_once_and_whole(lab, model, folder):
    (work := folder / "my work").mkdir()
    command = f"echo {'long ' * 1500}end"
    model.add(
        Reply(tool_use("Bash", command=command)),
        Reply(tool_use("mcp__kernel__run_python", code="rows = 21")),
        Reply("```python\nfirst = 1\n```\n\n```sh\necho second\n```"),
    )
    made = f"oc.Chat('code', folder={str(work)!r}, mode='allow-all', kernel=True)"
    lab.open(f"import opencli_nb as oc\n{made}", "mine = 1")
    chat = ChatPage(lab.run())
    chat.send("Go")
    chat.wait_for_turns(1)

    def insert(block):
        before = lab.sources()
        block.get_by_role("button", name="Insert as cell").dblclick()
        until(lambda: lab.sources() != before)

    for block in chat.find(".oc-answer .oc-code").all():
        insert(block)
    lab.run()
    for line in ("Command", "Kernel"):
        chat.step(line).locator("summary").click()
        insert(chat.step(line))
    assert lab.sources()[1:] == [
        "first = 1",
        "%%bash\necho second",
        f"%%bash\ncd '{work}' || exit\n{command}",
        "rows = 21",
        "mine = 1",
    ]
    chat.step("Command").get_by_role("button", name="Copy").click()
    until(lambda: lab.page.evaluate("navigator.clipboard.readText()") == command)
    assert len({cell.id for cell in lab.save().cells}) == 6


def test_code_is_inserted_from_a_running_cell_the_dashboard_and_a_tab(lab, model):
    model.add(Reply("```python\nx = 1\n```\n\n" + ENDLESS, chunk_delay=0.3))
    board = DashboardPage(lab, "%load_ext opencli_nb", "%%claude\nGo", "last = 1")
    lab.run(1)
    running = ChatPage(lab.run(2))
    expect(running.find(".oc-answer")).to_contain_text("Partial")
    running.button("Insert as cell").press("Enter")
    until(lambda: lab.sources()[3:] == ["x = 1", "last = 1"])
    lab.interrupt()
    expect(running.find(".oc-footer")).to_contain_text("Stopped")
    expect(lab.cell(2)).to_contain_text("KeyboardInterrupt")
    lab.execute("dashboard.selected = dashboard.frame.session_id[0]")
    ChatPage(board.root).button("Insert as cell").click()
    until(lambda: lab.sources()[1] == "x = 1")
    lab.command("notebook:create-output-view")
    ChatPage(lab.page.locator(".jp-LinkedOutputView")).button("Insert as cell").click()
    until(lambda: lab.sources()[5:] == ["last = 1", "x = 1"])


def test_code_is_never_inserted_in_another_notebook_of_the_kernel(lab, model):
    model.add(Reply("```python\nx = 1\n```"))
    first = open_chat(lab)
    first.send("Go")
    first.wait_for_turns(1)
    second = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("chat")])
    nbformat.write(second, lab.root / "second.ipynb")
    lab.page.evaluate("""async () => {
      const kernel = { id: notebookPanel.sessionContext.session.kernel.id };
      window.firstPanel = notebookPanel;
      await jupyterapp.commands.execute("docmanager:open", { path: "second.ipynb", kernel });
    }""")
    lab.switch_to("second.ipynb")
    lab.run()

    def only_copies(view):
        lab.page.evaluate("navigator.clipboard.writeText('')")
        view.get_by_role("button", name="Insert as cell").click()
        until(lambda: lab.page.evaluate("navigator.clipboard.readText()") == "x = 1")

    only_copies(lab.page)
    lab.command("notebook:create-output-view")
    only_copies(lab.page.locator(".jp-LinkedOutputView"))
    assert lab.page.evaluate("firstPanel.model.cells.length") == 1


def test_a_chat_that_appears_late_leaves_the_focus_and_the_active_cell(lab):
    board = DashboardPage(lab, "mine = 1")
    new_chat = board.root.get_by_title("New chat")
    hold = f"""() => {{
      const socket = {SOCKET}, deliver = socket.onmessage, held = [];
      socket.onmessage = (message) => held.push(message);
      window.release = () => {{ socket.onmessage = deliver; held.forEach(deliver); }};
    }}"""
    lab.page.evaluate(hold)
    new_chat.click()
    editor = lab.cell(1).locator(".cm-content")
    editor.click()
    lab.page.evaluate("release()")
    expect(ChatPage(board.root).composer).to_be_visible()
    lab.page.keyboard.type("2")
    assert lab.sources()[1] == "mine = 12"

    # As when a command has chosen another cell, and the focus has yet to follow.
    lab.page.evaluate(hold)
    new_chat.click()
    lab.page.evaluate("notebookPanel.content.activeCellIndex = 1; release()")
    expect(ChatPage(board.root).composer).to_be_focused()
    assert lab.page.evaluate("notebookPanel.content.activeCellIndex") == 1
