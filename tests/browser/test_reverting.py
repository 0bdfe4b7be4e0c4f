"""Choosing what to revert, in the widget."""

from playwright.sync_api import expect

from opencli_nb.testing import Reply, tool_use
from tests.agents import files_in, write
from tests.chats import ChatPage, open_chat
from tests.waiting import until


def bash(command):
    return Reply(tool_use("Bash", command=command))


def row(chat, path):
    return chat.find(".oc-revert label", has_text=path)


def test_a_revert_shows_what_it_will_do_and_is_undone_by_file(lab, model, folder):
    write(folder, {"old.txt": "before\n"})
    edit = Reply(tool_use("Write", file_path=str(folder / "<b>.txt"), content="x\n"))
    model.add(edit, bash("echo after > old.txt; echo made > new.txt"))
    chat = open_chat(lab, "mode='allow-all'")
    chat.send("Go")
    expect(chat.find(".oc-changes > summary")).to_contain_text("3 files changed")
    after = files_in(folder)

    chat.button("Revert all").click()
    expect(row(chat, "<b>.txt")).to_have_text("<b>.txt is removed")
    expect(row(chat, "old.txt")).to_have_text("old.txt gets its earlier contentSnapshot")
    expect(chat.button("Revert 3 files")).to_be_focused()
    lab.page.keyboard.press("Escape")
    expect(chat.composer).to_be_focused()
    assert files_in(folder) == after

    chat.button("Revert all").click()
    row(chat, "<b>.txt").get_by_role("checkbox").uncheck()
    chat.button("Revert 2 files").click()
    expect(chat.root).to_contain_text("Reverted new.txt, old.txt.")
    assert files_in(folder) == {"old.txt": b"before\n", "<b>.txt": b"x\n"}

    new = chat.find(".oc-change", has_text="new.txt")
    new.get_by_role("button", name="Undo").click()
    expect(new).not_to_contain_text("Reverted")
    assert files_in(folder) == after | {"old.txt": b"before\n"}

    write(folder, {"new.txt": "my own work\n"})
    chat.button("Revert all").click()
    expect(row(chat, "new.txt")).to_contain_text("It has changed since.")
    expect(row(chat, "new.txt").get_by_role("checkbox")).to_be_disabled()
    write(folder, {"<b>.txt": "typed while the card was open\n"})
    chat.button("Revert 1 file").click()
    expect(chat.find(".oc-failed")).to_contain_text("Changed since this turn: <b>.txt.")
    assert (folder / "<b>.txt").exists()


def test_what_a_cell_writes_meanwhile_is_uncertain_and_can_still_be_reverted(lab, model, folder):
    model.add(bash("touch ../started; until [ -e ../go ]; do sleep 0.05; done"))
    lab.open(
        "import opencli_nb as oc\nchat = oc.Chat(mode='allow-all')\nchat",
        "open('mine.csv', 'w').write('1')",
    )
    chat = ChatPage(lab.run())
    chat.send("Go")
    until((folder.parent / "started").exists)
    lab.run(1)
    lab.wait_for(1)
    (folder.parent / "go").touch()
    expect(chat.find(".oc-change")).to_contain_text("a cell of yours was running")
    chat.button("Revert").click()
    expect(chat.button("Revert 0 files")).to_be_disabled()
    row(chat, "mine.csv").get_by_role("checkbox").check()
    chat.button("Revert 1 file").click()
    expect(chat.root).to_contain_text("Reverted mine.csv.")
    assert files_in(folder) == {}


def test_a_card_warns_of_a_file_with_no_copy_and_its_remains_are_not_ticked(lab, model, folder):
    with (folder / "big data.csv").open("wb") as file:
        file.truncate(51 * 2**20)
    model.add(bash("gzip -1 'big data.csv'"))
    chat = open_chat(lab)
    chat.send("Go")
    expect(chat.card).to_contain_text("No copy is kept of big data.csv.")
    chat.button("Allow once").click()
    expect(chat.find(".oc-change").first).to_contain_text("Gone for good")
    chat.button("Revert all").click()
    expect(row(chat, "big data.csv.gz")).to_contain_text("all that is left")
    expect(chat.button("Revert 0 files")).to_be_disabled()
