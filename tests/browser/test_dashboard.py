import json
import os
import re
import signal

import ipykernel
import psutil
from playwright.sync_api import expect

import opencli_nb as oc
from opencli_nb.conversation.model import BACKGROUND_ENTRYPOINT
from opencli_nb.saved.chats import list_chats
from opencli_nb.testing import Reply, tool_use
from opencli_nb.testing.environment import skip_first_run_questions
from opencli_nb.transcripts.status import live_sessions
from tests.dashboards import DashboardPage
from tests.histories import History, assistant, call, result, talk, todos, user
from tests.terminals import Terminal
from tests.waiting import until

WAITS_FOR_GO = "touch started; until [ -e go ]; do sleep 0.05; done"
# A headless page is always in front, and shows no notifications.
IN_THE_BACKGROUND = """() => {
  window.notified = [];
  document.hasFocus = () => false;
  window.Notification = class {
    static permission = "granted";
    constructor(title, { body }) { notified.push(body); }
  };
}"""


def test_a_terminal_is_followed_through_every_state(lab, model, folder):
    model.add(Reply(tool_use("Bash", command=WAITS_FOR_GO)), Reply("The job is **done**."))
    model.add(Reply('{"title": "Nightly job"}', kind="title"))
    board = DashboardPage(lab)  # before Claude Code has made any folder to watch
    lab.page.evaluate(IN_THE_BACKGROUND)
    with Terminal(folder, "Start the nightly job") as terminal:
        board.expect_status("nightly job", "Needs approval")
        expect(lab.page).to_have_title(re.compile(r"^\(1\) "))
        board.row("nightly job").click()
        expect(board.chat).to_contain_text("open in another program")
        expect(board.chat.locator(".oc-place")).to_be_hidden()

        terminal.press_until("\r", (folder / "started").exists)
        board.expect_status("nightly job", "Working")
        expect(lab.page).to_have_title(re.compile(r"^[^(]"))
        (folder / "go").touch()
        board.expect_status("nightly job", "Has answered")
        expect(board.chat).to_contain_text("The job is done.")
        expect(board.root.locator(".ocd-strip")).to_contain_text(re.compile("1 waiting.*tokens"))
        assert lab.page.evaluate("notified") == ["Needs approval", "Has answered"]

        board.choose("nightly job", "Copy the resume command")
        expect(board.toast).to_contain_text("fork")
        assert board.clipboard().endswith(f"--resume={terminal.session_id} --fork-session")
        board.say("And the weekly one?")
        expect(board.chat).to_contain_text("OK.")
        expect(board.rows).to_have_count(2)
        expect(board.row("job (copy)")).to_be_visible()
        assert lab.execute("print(dashboard.selected.session_id)") != terminal.session_id

        os.kill(terminal.process.pid, signal.SIGKILL)
        expect(board.group("Resting")).to_contain_text("1")
        expect(board.rows).to_have_count(1)
    lab.page.evaluate("delete document.hasFocus")


def test_tasks_start_chats_that_are_approved_seen_and_closed(lab, model, folder):
    model.add(Reply(tool_use("Bash", command=WAITS_FOR_GO), when="First"))
    model.add(Reply("Never said.", when="Second", delay=120))
    board = DashboardPage(lab, "import time; time.sleep(120)")
    if busy := ipykernel.version_info[0] >= 7:
        lab.run(1)  # all of this works while a cell runs
    board.start("First task")
    board.expect_status("First", "Needs approval")
    board.chat.get_by_role("button", name="Allow once").click()
    board.expect_status("First", "Working")
    board.start("Second task")
    expect(board.chat).to_contain_text("Second task")
    (folder / "go").touch()
    board.expect_status("First", "Has answered")
    expect(board.row("First")).to_have_class(re.compile("unseen"))
    if busy:
        lab.interrupt()
        lab.wait_for(1)

    lab.execute("oc.Chat(resume=dashboard.frame.query('unseen').session_id.item()).close()")
    board.expect_status("First", "Has answered")
    board.row("First").click()
    expect(board.group("Resting")).to_contain_text("1")

    board.row("Second").hover()
    board.button("Close chat").click()
    dialog = board.root.get_by_role("alertdialog")
    expect(dialog).to_contain_text("at work, and will be stopped")
    lab.page.keyboard.press("Escape")
    assert len(list_chats()) == 2
    lab.page.keyboard.press("Delete")
    dialog.get_by_role("button", name="Close").click()
    expect(board.group("Resting")).to_contain_text("2")
    assert sorted(chat.title for chat in list_chats()) == ["First task", "Second task"]

    model.add(Reply(status=400, message="No such luck", when="Third", times=99))
    board.start("Third task")
    board.expect_status("Third", "Failed")
    board.row("Third").hover()
    expect(board.root.get_by_role("tooltip")).to_contain_text("No such luck")
    board.group("Resting").click()
    board.expect_status("Second", "Stopped before it finished")


def test_an_old_conversation_continues_in_its_folder_or_another(lab, model, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    old = talk("Remember the number", "It is 4711.", folder=elsewhere, days_old=3)
    talk("Lost its folder", folder=tmp_path / "gone")
    board = DashboardPage(lab)
    board.group("Resting").click()
    board.row("Remember").click()
    board.chat.get_by_label("Message").fill("Half a thought")
    board.row("Lost").click()
    expect(board.chat).to_contain_text(str(tmp_path / "gone"))
    board.chat.get_by_role("button", name="gone").click()
    board.chat.get_by_label("Folder", exact=True).fill(str(elsewhere))
    lab.page.keyboard.press("Enter")
    expect(board.chat).not_to_contain_text(str(tmp_path / "gone"))

    board.row("Remember").click()
    expect(board.chat.get_by_label("Message")).to_have_value("Half a thought")
    board.say("Which number?")
    board.expect_status("Remember", "Has answered")
    request = next(r for r in model.requests if r.kind == "main")
    assert "4711" in json.dumps(request.body["messages"])
    assert str(elsewhere) in json.dumps(request.body)
    assert request.session_id == old.id
    expect(board.rows).to_have_count(2)
    expect(board.row("Remember")).to_have_attribute("aria-selected", "true")


def test_groups_search_and_what_python_sees(lab):
    for number in range(11):
        talk(f"Chore {number}", days_old=number + 1)
    History(user("Plan"), *todos("pending", "pending"), assistant("Later."), folder="/work/etl")
    long_answer = "**Bold** start. " + "Filler. " * 80 + "aardvark"
    History(user("Audit"), assistant("An early zebra."), user("More"), assistant(long_answer))
    talk("A row of map", entrypoint=BACKGROUND_ENTRYPOINT, folder="/work/maps")
    board = DashboardPage(lab, "oc.Dashboard(oc.sessions().nsmallest(2, 'last_active'))")
    expect(board.groups).to_have_text(["Waiting for you", "Open todos", "Resting"])
    expect(board.rows).to_have_text(["Plan"])
    board.expect_status("Plan", "2 open todos")
    board.group("Resting").click()
    expect(board.rows).to_have_count(1 + 8)
    board.list.get_by_text("Show more").click()
    expect(board.rows).to_have_count(1 + 12)

    board.row("Chore 2").hover()
    expect(board.row("Chore 2").get_by_text("3 d · shop")).to_be_visible()
    board.row("Audit").hover()
    expect(board.root.get_by_role("tooltip").locator("strong")).to_have_text("Bold")

    for query, found in [("ETL", ["Plan"]), ("10 chore", ["Chore 10"]), ("aardvark", ["Audit"])]:
        board.search.fill(query)
        expect(board.rows).to_have_text(found)
    assert lab.execute("print(*dashboard.frame.title)") == "Audit"
    board.search.fill("zebra")
    expect(board.root).to_contain_text("Nothing matches.")
    board.root.get_by_label("Search the full text").check()
    expect(board.rows).to_have_text(["Audit"])
    assert lab.execute("print(*dashboard.frame.title)") == "Audit"

    talk("From last year", "A zebra too.", days_old=400)
    board.search.fill("a zebra")
    expect(board.rows).to_have_text(["From last year"])
    expect(board.root).to_contain_text("Includes 1 older conversation.")

    ran = [command := call("Bash", command="git show 8be9b48"), result(command)]
    History(user("In a worktree"), *ran, assistant("Seen."), folder="/work/etl/.worktrees/tax")
    board.search.fill("8be9b48")
    expect(board.rows).to_have_text(["In a worktree"])

    board.search.fill("")
    board.view("Project")
    expect(board.groups).to_have_text(["etl", "shop"])
    board.view("Background runs")
    expect(board.groups).to_have_text(["etl", "maps", "shop"])
    expect(lab.run(1).locator(".ocd-row .ocd-title")).to_have_text(["From last year", "Chore 10"])


def test_a_chat_is_found_by_its_name(lab, model):
    talk("Chore")
    with oc.Chat("train") as chat:
        chat.ask("Try three models")
    board = DashboardPage(lab)
    board.root.get_by_placeholder("Search").fill("train")
    expect(board.rows).to_have_text(["Try three models"])
    board.row("Try three models").hover()
    expect(board.root.get_by_role("tooltip")).to_contain_text("Chat “train”")


def test_the_row_menu_by_keyboard(lab, folder):
    history = talk("Plain title", "With key sk-ant-api03-" + "Ab1" * 30, folder=folder)
    board, keys = DashboardPage(lab), lab.page.keyboard
    board.view("Project")
    before = history.path.read_bytes()

    def pick(item):
        keys.press("Shift+F10")
        entry = board.root.get_by_role("menuitem", name=item, exact=True)
        while not entry.evaluate("entry => entry === document.activeElement"):
            keys.press("ArrowDown")
        keys.press("Enter")

    board.search.focus()
    keys.press("ArrowDown")
    keys.type("bdd")  # notebook commands
    pick("Copy the id")
    until(lambda: board.clipboard() == history.id)
    pick("Rename")
    keys.type("Better title\n")
    expect(board.rows).to_have_text(["Better title"])
    keys.press("F2")
    keys.type("Not this")
    keys.press("Escape")
    pick("Export…")
    expect(board.root.get_by_role("menuitem", name="Web page")).to_be_focused()
    with lab.page.expect_download() as download:
        keys.press("Enter")
    exported = download.value.path().read_text()
    assert ("Better title" in exported, "sk-ant" in exported) == (True, False)

    pick("Pin")
    expect(board.row("Better")).to_have_class(re.compile("pinned"))
    assert [(chat.title, chat.pinned) for chat in list_chats()] == [("Better title", True)]
    pick("Delete chat")
    expect(board.root.get_by_role("alertdialog")).to_contain_text("It is pinned")
    keys.press("Tab")
    keys.press("Enter")
    expect(board.rows).to_have_count(0)
    board.view("Hidden")
    expect(board.row("Better")).to_have_class(re.compile("hidden"))
    board.search.focus()
    keys.press("ArrowDown")
    pick("Unhide")
    expect(board.row("Better")).not_to_have_class(re.compile("hidden|pinned"))
    board.view("Hidden")
    board.search.focus()
    keys.press("ArrowDown")
    keys.press("h")
    expect(board.rows).to_have_count(0)
    board.button("Undo").press("Enter")
    expect(board.rows).to_have_text(["Better title"])
    board.search.focus()
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(board.chat.get_by_label("Message")).to_be_focused()
    assert (list_chats(), history.path.read_bytes(), len(lab.sources())) == ([], before, 1)


def test_the_terminal_and_the_file_browser(
    lab, model, claude_settings, monkeypatch, home, tmp_path
):
    (inside := lab.root / f"it's a {tmp_path.name}").mkdir()
    history = talk("Inside the root", folder=inside)
    talk("Beyond the root", folder=tmp_path)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / ".claude"))
    claude_settings(env=model.env)  # the terminal has the server's environment, not the test's
    skip_first_run_questions(inside, home / ".claude")
    board = DashboardPage(lab)
    board.group("Resting").click()
    board.choose("Beyond", "Show the folder")
    expect(board.toast).to_contain_text("its path is copied")
    board.choose("Inside", "Show the folder")
    expect(lab.page.locator(".jp-BreadCrumbs")).to_contain_text(inside.name)
    lab.command("filebrowser:go-to-path", path="/")

    board.choose("Inside", "Resume in a terminal")
    try:
        expect(lab.page.locator(".jp-Terminal")).to_be_visible()
        live = until(lambda: live_sessions().get(history.id))
        assert (live.entrypoint, psutil.Process(live.pid).cwd()) == ("cli", str(inside))
    finally:
        lab.page.evaluate("jupyterapp.serviceManager.terminals.shutdownAll()")
        lab.page.evaluate("jupyterapp.shell.collapseLeft()")


def test_text_stays_text_and_nothing_is_saved(lab, folder):
    markup = "<img src=x onerror='window.injected=1'> ![](http://127.0.0.1:9/x.png)"
    talk(f"Secret plan {markup}", f"Secret answer {markup}", folder=folder)
    board = DashboardPage(lab)
    lab.execute("dashboard.selected = oc.sessions().session_id[0]")
    expect(board.chat).to_contain_text("Secret answer <img")
    board.search.fill("Secret")
    board.row("Secret plan <img").hover()
    expect(board.root.get_by_role("tooltip")).to_contain_text("Secret answer <img")
    expect(board.root.locator("img")).to_have_count(0)
    state = lab.execute("import ipywidgets; print(ipywidgets.Widget.get_manager_state())")
    saved = json.dumps(lab.save())
    assert "Run this cell to see it" in saved
    assert "Secret" not in saved + state


def test_a_reload_and_a_restart(lab, folder):
    board = DashboardPage(lab)
    board.start("From the side")
    expect(board.chat).to_contain_text("OK.")
    expect(lab.page).to_have_title(re.compile(r"^\(1\) [^(]"))
    lab.reload()
    expect(board.root.locator(".oc-chat")).to_contain_text("From the side")
    expect(lab.page).to_have_title(re.compile(r"^\(1\) "))
    lab.restart()
    expect(board.root).to_contain_text("The kernel has gone")
    expect(lab.page).to_have_title(re.compile(r"^[^(]"))


def test_a_dropped_update_is_made_up_and_watching_ends_with_the_last_view(lab):
    running = "print(sum('dashboard' in t.name for t in __import__('threading').enumerate()))"
    board = DashboardPage(lab)
    expect(board.root).to_contain_text("Today")
    lab.execute(
        "push, dropped = dashboard._calls.push, []\n"
        "dashboard._calls.push = lambda e: dropped.append(e) if hasattr(e, 'rows') else push(e)"
    )
    talk("Only its number arrives")
    expect(board.group("Resting")).to_contain_text("1")
    assert lab.execute("print(any(update.rows for update in dropped))") == "True"

    assert lab.execute(running) != "0"
    lab.command("notebook:clear-all-cell-outputs")
    until(lambda: lab.execute(running) == "0")
