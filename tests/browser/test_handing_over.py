"""The Export menu's zip with inputs, and the question before a recorded turn goes live."""

import shutil

from playwright.sync_api import expect

import opencli_nb as oc
from opencli_nb.testing import Reply, tool_use
from tests.agents import write
from tests.chats import ChatPage, open_chat


def shots(lab, name, before=lambda: None):  # SHOT
    for theme, width in (("Dark", 560), ("Light", 1200)):  # SHOT
        lab.page.set_viewport_size({"width": width, "height": 800})  # SHOT
        lab.theme(theme)  # SHOT
        before()  # SHOT
        lab.page.wait_for_timeout(500)  # SHOT
        lab.page.screenshot(path=f"/var/tmp/ho_{name}_{theme}.png")  # SHOT


def test_the_menu_lists_the_inputs_first_and_a_card_asks_before_going_live(
    lab, model, folder, tmp_path
):
    write(folder, {"<i>data.csv": "1" * 2500, ".env": "A=b"})
    write(folder, {f"invoices/2027/a-rather-long-name-of-an-invoice-{n}.pdf": "x" * n for n in range(30)})  # SHOT
    model.add(Reply(tool_use("Bash", command="wc -c *.csv > size.txt")), Reply("Measured."))
    chat = open_chat(lab, "record='runs/a', mode='allow-all'")
    chat.send("Measure")
    chat.wait_for_turns(1)
    def again():  # SHOT
        lab.page.keyboard.press("Escape")  # SHOT
        chat.button("Export").click()  # SHOT
        chat.root.get_by_role("menuitem", name="Run with its inputs").click()  # SHOT
        expect(chat.find(".oc-input-list")).to_be_visible()  # SHOT
        if lab.page.viewport_size["width"] < 600: [lab.page.keyboard.press("PageDown") for _ in range(4)]  # SHOT
    shots(lab, "menu", again)  # SHOT
    lab.page.keyboard.press("Escape")  # SHOT
    keyboard = lab.page.keyboard
    chat.button("Export").click()
    expect(chat.root.get_by_role("menuitem").first).to_be_focused()
    keyboard.press("End")
    keyboard.press("Enter")
    rows = chat.find(".oc-input-row")
    expect(rows.filter(has_text="<i>data.csv")).to_contain_text("2.5 kB")
    expect(rows.last).to_contain_text(".enva file of secrets")
    expect(chat.root.get_by_role("menuitem", name="Download")).to_be_focused()
    with lab.page.expect_download() as download:
        keyboard.press("Enter")
    run = oc.Run(shutil.copy(download.value.path(), tmp_path / "run.zip"))
    assert (run.replay(tmp_path / "there").folder / "size.txt").read_text().startswith("2500")

    paid = len(model.requests)
    write(folder, {"<i>data.csv": "2"})
    chat = ChatPage(lab.run())
    expect(chat.find(".oc-footer")).to_have_count(0)
    chat.send("Measure")
    expect(chat.card).to_contain_text("Changed input: <i>data.csv")
    shots(lab, "card")  # SHOT
    chat.card.get_by_role("button", name="Stop").click()
    expect(chat.root).to_contain_text("was not run live")
    assert len(model.requests) == paid
    chat.send("Measure")
    chat.card.get_by_role("button", name="Run live").click()
    expect(chat.root).to_contain_text("Running live from turn 1 on")
