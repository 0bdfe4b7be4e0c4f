"""What the rows' buttons and menus do, asked for as the page asks."""

import psutil
import pytest

import opencli_nb as oc
from opencli_nb.agent import runner
from opencli_nb.chat import registry
from opencli_nb.testing import Reply, tool_use
from opencli_nb.workspace.settings import save_settings
from tests.waiting import until


class Page:
    """The kernel's side of a dashboard that is on show."""

    def __init__(self):
        self.dashboard = oc.Dashboard()
        until(lambda: not self.ask("attach", view="test")["facts"].get("loading", True))

    def ask(self, action, **data):
        return runner.submit(self.dashboard.handle(action, data)).result()

    def keys(self):
        return {row[0] for row in self.ask("attach", view="test")["rows"]}

    def on_row(self, action, key, **data):
        until(lambda: key in self.keys())
        return self.ask(action, key=key, **data)

    def open(self, key):
        self.on_row("open", key)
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
    assert page.on_row("close", chat.id, delete=False, sure=False) == ""
    assert page.dashboard.frame.status.tolist() == ["resting"]
    registry.close_all()

    again = page.open(chat.id)
    assert again.mode == "read"
    assert "no longer be reverted" in page.on_row("close", chat.id, delete=True, sure=False)
    again.turns[0].revert()
    assert orders.read_text() == "id\n1\n"


def test_asking_for_the_resume_command_ends_nothing(page, model, folder):
    chat = oc.Chat(mode="allow-all")
    chat.ask("Hello")
    assert not page.on_row("terminal_command", chat.id)["fork"]
    assert chat.status == "waiting"

    command = "echo $$ > pid.new; mv pid.new pid; sleep 600"
    model.add(Reply(tool_use("Bash", command=command, run_in_background=True)))
    chat.ask("Start the server")
    until((folder / "pid").exists)
    assert page.on_row("terminal_command", chat.id)["fork"]
    assert "background commands" in page.on_row("close", chat.id, delete=False, sure=False)
    assert psutil.Process(int((folder / "pid").read_text())).is_running()
