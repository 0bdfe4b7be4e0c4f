"""What the rows' buttons and menus do, asked for as the page asks."""

import json
import subprocess

import msgspec
import psutil
import pytest

import opencli_nb as oc
from opencli_nb.agent import runner
from opencli_nb.agent.discovery import find_claude
from opencli_nb.chat import registry
from opencli_nb.config.settings import save_settings
from opencli_nb.conversation.model import BACKGROUND_ENTRYPOINT
from opencli_nb.render.html import conversation_html
from opencli_nb.render.steps import arguments_text
from opencli_nb.testing import Reply, tool_use
from opencli_nb.views.dashboard import history as whole_history
from opencli_nb.views.dashboard.protocol import DashboardCommand
from opencli_nb.wire.messages import decoded
from tests.histories import History, assistant, talk, user
from tests.waiting import until


class Page:
    """The kernel's side of a dashboard that is on show."""

    def __init__(self):
        self.dashboard = oc.Dashboard()
        until(lambda: not self.ask("Attach", page="test")["state"]["loading"])

    def ask(self, action, **data):
        command = decoded({"type": action, **data}, DashboardCommand)
        return msgspec.to_builtins(runner.submit(self.dashboard._view.handle(command)).result())

    def rows(self):
        return self.ask("Attach", page="test")["rows"]

    def keys(self):
        return {row["key"] for row in self.rows()}

    def titles(self):
        return sorted(self.dashboard.frame.title)

    def on_row(self, action, key, **data):
        until(lambda: key in self.keys())
        return self.ask(action, key=key, **data)

    def open(self, key):
        self.on_row("OpenRow", key)
        return self.dashboard.selected


@pytest.fixture
def page(model, folder):
    shown = Page()
    yield shown
    shown.dashboard.close()


def test_a_closed_chat_keeps_its_mode_its_changes_and_revert(page, model, folder):
    save_settings(mode="allow-all")
    (orders := folder / "orders.csv").write_text("id\n1\n")
    model.add(Reply(tool_use("Bash", command="rm orders.csv")))
    chat = oc.Chat()
    chat.ask("Remove the orders")
    chat.mode = "read"
    assert page.on_row("CloseRow", chat.id, delete=False, sure=False) == ""
    assert page.dashboard.frame.status.tolist() == ["resting"]
    registry.close_all()

    again = page.open(chat.id)
    assert again.mode == "read"
    assert "no longer be reverted" in page.on_row("CloseRow", chat.id, delete=True, sure=False)
    again.turns[0].revert()
    assert orders.read_text() == "id\n1\n"


def test_asking_for_the_resume_command_ends_nothing(page, model, folder):
    chat = oc.Chat(mode="allow-all")
    chat.ask("Hello")
    until(
        lambda: (
            len(oc.sessions())
            and any(chat.session_id == row.get("session_id") for row in page.rows())
        )
    )
    assert not page.on_row("GetTerminalLine", chat.id)["fork"]
    assert chat.status == "waiting"

    command = "echo $$ > pid.new; mv pid.new pid; sleep 600"
    model.add(Reply(tool_use("Bash", command=command, run_in_background=True)))
    chat.ask("Start the server")
    until((folder / "pid").exists)
    assert page.on_row("GetTerminalLine", chat.id)["fork"]
    assert "background commands" in page.on_row("CloseRow", chat.id, delete=False, sure=False)
    assert psutil.Process(int((folder / "pid").read_text())).is_running()


def test_a_mode_chosen_for_a_conversation_is_kept_before_any_message(page, folder):
    save_settings(mode="allow-all")
    history = talk("From a terminal", folder=folder)
    page.open(history.id).mode = "read"
    registry.close_all()
    assert oc.Chat(resume=history.id).mode == "read"


def test_a_hidden_row_comes_back_by_undo_or_when_it_goes_on(page):
    history = talk("Out of sight", days_old=1)
    page.on_row("HideRow", history.id, hidden=True)
    assert (page.titles(), oc.sessions().title.tolist()) == ([], ["Out of sight"])
    until(lambda: not page.keys())
    page.ask("UndoHide", key=history.id)
    assert page.titles() == ["Out of sight"]

    page.on_row("HideRow", history.id, hidden=True)
    page.ask("ShowHidden", shown=True)
    assert page.dashboard.frame.hidden.tolist() == [True]
    history.add(user("One more thing"), assistant("Yes?"))
    assert page.dashboard.frame.hidden.tolist() == [False]


def test_a_deleted_chat_leaves_the_list_with_all_its_parts(page):
    chat = oc.Chat()
    for prompt in ("One", "/clear", "Two"):
        chat.ask(prompt)
    until(lambda: len(oc.sessions()) == 2)
    until(lambda: any(chat.session_id == row.get("session_id") for row in page.rows()))
    page.on_row("CloseRow", chat.id, delete=True, sure=True)
    assert page.titles() == []
    page.ask("ShowHidden", shown=True)
    assert page.titles() == ["One", "Two"]


def test_what_a_chat_left_with_clear_is_its_own_once_a_terminal_goes_on_with_it(page):
    chat = oc.Chat()
    first = chat.ask("Count the zebras").session_id
    chat.ask("/clear")
    chat.ask("Something else")
    assert oc.Chat(resume=first) is chat
    until(lambda: page.dashboard.frame.chat_id.fillna("").tolist() == [chat.id])

    command = [find_claude(None).path, "-p", "In a terminal", "--resume", first]
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    chat.ask("And later")
    opened = page.open(first)
    assert [turn.prompt for turn in opened.turns][-1] == "In a terminal"
    page.on_row("RenameRow", first, title="The terminal's")
    assert page.titles() == ["Count the zebras", "The terminal's"]
    assert chat.title == "Count the zebras"


def test_the_full_text_is_all_that_was_ever_said(page, model, home, monkeypatch):
    model.add(Reply("A zebra."), Reply("Another zebra."))
    cleared, lost = oc.Chat(), oc.Chat()
    cleared.ask("Cleared")
    lost.ask("Lost")
    for prompt in ("/clear", "Next"):
        cleared.ask(prompt)
    lost.ask("Next")
    lost.close()
    cleared.close()  # a `claude` that runs may delete the old transcripts below
    next(home.glob(f".claude/projects/*/{lost.session_id}.jsonl")).unlink()
    old = talk("Old", "An old ZEBRA.", days_old=400)
    archived = talk("Archived", "A zebra.", days_old=300)
    oc.archive()
    archived.path.unlink()
    talk("Too many", "A zebra.", days_old=500)
    talk("Other", days_old=100)
    talk("A row of map", "A zebra.", entrypoint=BACKGROUND_ENTRYPOINT)
    hidden = History(user("Hidden"), assistant("A zebra."), user("More"), assistant("No."))
    page.on_row("HideRow", hidden.id, hidden=True)
    # The archive has the lost transcript no more than Claude Code has.
    assert lost.session_id not in set(oc.sessions().session_id)

    monkeypatch.setattr(whole_history, "MOST_OLDER", 2)
    found = page.ask("Search", query="zebra", full_text=True)
    assert page.titles() == ["Archived", "Cleared", "Hidden", "Lost", "Old"]
    assert {cleared.id, lost.id, old.id, archived.id, hidden.id} <= set(found["keys"])
    assert found["note"] == (
        "Includes 2 older conversations. 1 more match; oc.search(tools=True) has them all. "
        "Also found in 1 background run, not shown."
    )
    assert page.open(archived.id).turns[0].text == "A zebra."
    page.ask("Search", query="", full_text=True)
    assert page.titles() == ["Cleared", "Lost"]


def test_a_row_that_only_the_archive_has_is_renamed_and_hidden(page):
    archived = talk("Archived", "A zebra.", days_old=300)
    oc.archive()
    archived.path.unlink()
    picked = oc.Dashboard(oc.sessions())
    page.ask("Search", query="zebra", full_text=True)
    page.on_row("RenameRow", archived.id, title="Stripes")
    page.on_row("HideRow", archived.id, hidden=True)
    for frame in (page.dashboard.frame, picked.frame):
        assert (frame.title.item(), frame.hidden.item()) == ("Stripes", True)
    picked.close()


def test_terminal_codes_never_reach_the_page(page, folder):
    codes = "\x1b[1;31mRed\x1b[0m \x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\\x07\x1b(B"
    output = user(f"<local-command-stdout>{codes}</local-command-stdout>")
    history = History(user(codes), assistant(codes * 9), output, folder=folder)
    History(user("Named"), {"type": "custom-title", "customTitle": codes})
    until(lambda: len(page.rows()) == 2)
    sent = json.dumps([page.rows(), page.on_row("GetLastAnswer", history.id), repr(oc.brief())])
    assert not any(rest in sent for rest in ("\\u001b", "\\u0007", "[1;3", "example.com"))
    assert page.titles() == oc.sessions().title.tolist() == ["Red link"] * 2
    assert "\x1b" not in conversation_html(page.open(history.id)._link.conversation)


def test_terminal_codes_hide_nothing_of_what_a_tool_is_given():
    assert "rm -rf" in arguments_text({"script": "\x1b]0;; rm -rf data; \x07"})
