"""What does not make a run go live, and the question before something does."""

import sys

import pexpect
import pytest

import opencli_nb as oc
from opencli_nb.conversation.model import Step
from opencli_nb.render.cards import card_html
from tests.agents import Recorded, write
from tests.waiting import until

PROJECT = {
    "README.md": "",
    "rules.md": "",
    "jan.csv": "1",
    "in/a.pdf": "",
    "a.log": "",
    "b.log": "",
}


def bash(command):
    return "Bash", {"command": command}


@pytest.mark.parametrize(
    ("call", "new", "counts"),
    [
        (None, "notes.md", False),
        (None, "feb.csv", False),
        (None, "CLAUDE.md", True),
        (None, "named.txt", True),
        (("Read", {"file_path": "jan.csv"}), "feb.csv", False),
        (bash("ls -la; cat rules.md; python sum.py"), "notes.md", False),
        (bash("python sum.py"), "plots/sales.png", False),
        (bash("python sum.py"), "feb.csv", True),
        (bash("python sum.py"), ".env", True),
        (bash("python sum.py"), "c.log", True),
        (bash("cat notes.md || true"), "notes.md", True),
        (bash("wc *.md"), "notes.md", True),
        (bash("cat *"), "notes.md", True),
        (bash("ls in"), "in/b.pdf", True),
        (bash("grep -rn total ."), "notes.md", True),
        (("Glob", {"pattern": "**/*"}), "notes.md", False),
        (("Glob", {"pattern": "**/*.md"}), "notes.md", True),
        (("Grep", {"pattern": "total"}), "notes.md", True),
        (("Grep", {"pattern": "total", "glob": "*.csv"}), "notes.md", False),
    ],
)
def test_a_new_file_counts_if_the_turn_could_have_used_it(folder, call, new, counts):
    write(folder, PROJECT)
    steps = [Step(id="s", kind="tool", tool=call[0], input=call[1])] if call else []
    Recorded(folder).ask("See named.txt", steps=steps)
    write(folder, {new: "x"})
    if counts:
        with pytest.raises(oc.ReplayError, match=f"new input: {new}"):
            Recorded(folder, "only").ask("See named.txt")
    else:
        checked = Recorded(folder).ask("See named.txt").replayed.checked
        assert f"Not checked: {new} (new" in checked


def test_a_person_is_asked_and_nothing_else_can_answer(run_all, model, folder, person):
    run_all(["Count", "Sum up"])
    paid = len(model.requests)
    write(folder, {"notes.md": "Mine."})
    assert [turn.replayed for turn in run_all(["Count", "Sum up"]).turns] == [True, True]

    write(folder, {"data.csv": "n\n9\n", "<b>.csv": ""})
    chat = oc.Chat(record="runs/a", mode="allow-all", approve=lambda request: True)
    for answer in ("stop", False, True):
        turn = chat.send("Count")
        (request,) = until(lambda: chat.requests)
        card = card_html(request, str(folder))
        assert "Changed input: data.csv" in card and "&lt;b&gt;.csv" in card
        assert "replaces 2 recorded turns, which cost $" in card
        chat.mode = "allow-all"  # which answers every tool's request
        assert chat.requests and len(model.requests) == paid
        if answer == "stop":
            turn.stop()
            assert turn.wait().status == "stopped"
        elif answer:
            chat.answer(request.id, answer)
            assert not turn.wait().check().replayed
        else:
            chat.answer(request.id, answer)
            with pytest.raises(oc.ReplayError, match=r"not run live.*changed input: data\.csv"):
                turn.wait().check()
            assert len(oc.Run("runs/a").turns) == 2
    assert not chat.ask("Sum up").replayed  # asked once for the run


def test_a_terminal_is_asked(run_all, model, folder):
    run_all(["Sum up"]).close()
    paid = len(model.requests)
    code = "import opencli_nb as oc; oc.Chat(record='runs/a', mode='allow-all').ask('Other')"
    with pexpect.spawn(sys.executable, ["-c", code], timeout=120) as terminal:
        terminal.expect("The prompt changed from 'Sum up'")
        terminal.expect("Run it live")
        terminal.sendline("")
        terminal.expect("ReplayError: Turn 1 was not run live")
        terminal.expect(pexpect.EOF)
    assert len(model.requests) == paid
