"""Approvals and interrupts while a cell is blocked, on both major versions of ipykernel."""

import re

import pytest

from opencli_nb.testing import Reply, tool_use
from tests.kernels import WIDGET
from tests.waiting import until

on_each_version = pytest.mark.parametrize(
    "kept_kernel", ["ipykernel 6", "ipykernel 7"], indirect=True
)
on_version_7 = pytest.mark.parametrize("kept_kernel", ["ipykernel 7"], indirect=True)
SETUP = "%load_ext opencli_nb\nimport opencli_nb as oc\nchat = oc.Chat()\n%claude --chat chat"
WAYS_TO_WAIT = ["chat.ask('Go')", "await chat.send('Go')", "%%claude\nGo"]
ALLOW = {"type": "Allow"}
ENDLESS = "Partial words. " + "more " * 600


def write(folder, name):
    return Reply(tool_use("Write", file_path=str(folder / name), content="x"))


def card_in(kernel, widget):
    """The id of the request that a widget shows, once it does."""
    kernel.request(widget, "GetChat")
    found = kernel.until(lambda: re.findall(r"'card:(\w+)'", str(kernel.custom(widget))))
    return found[-1]


@on_each_version
def test_a_click_reaches_a_blocked_cell_and_queued_cells_keep_their_order(
    kept_kernel, model, folder
):
    kernel = kept_kernel
    kernel.run(SETUP + "\norder = []")
    for number, code in enumerate(WAYS_TO_WAIT):
        model.add(write(folder, f"file{number}"), Reply("Written."))
        blocked = kernel.start(code)
        queued = [kernel.start(f"order.append(({n}, chat.turns[-1].status))") for n in (1, 2)]
        widget = kernel.widget(blocked)
        kernel.request(widget, "Answer", request_id=card_in(kernel, widget), decision=ALLOW)
        assert [kernel.finish(run)["status"] for run in (blocked, *queued)] == ["ok"] * 3
        assert (folder / f"file{number}").exists()
    assert kernel.run("print(order == [(1, 'done'), (2, 'done')] * 3)") == "True"


@on_each_version
def test_an_interrupt_ends_the_turn_and_the_queue_but_no_chat(kept_kernel, model):
    kernel = kept_kernel
    kernel.run(SETUP + "\nother = oc.Chat()\nimport time")
    model.add(Reply(ENDLESS, chunk_delay=1, when="Meanwhile"))
    kernel.run("meanwhile = other.send('Meanwhile')\nwhile not meanwhile.text: time.sleep(0.01)")
    for code in WAYS_TO_WAIT:
        model.add(Reply(ENDLESS, chunk_delay=1, when="Go"))
        watcher = kernel.widget(kernel.start("chat"))
        kernel.request(watcher, "GetChat")
        blocked, queued = kernel.start(code), kernel.start("ran_on = True")
        kernel.until(
            lambda w=watcher: any("Partial" in str(m.get("event")) for m in kernel.custom(w))
        )
        kernel.interrupt()
        assert kernel.finish(blocked)["status"] == "error"
        assert kernel.finish(queued)["status"] == "aborted"
        ended = kernel.run("turn = chat.turns[-1].wait(); print(turn.status, turn.text[:13])")
        assert ended == "stopped Partial words"
    assert kernel.run("print(meanwhile.status, chat.ask('Again').text)") == "running OK."


@on_each_version
def test_an_early_click_is_not_served_again_when_the_cell_ends(kept_kernel, model, folder):
    kernel = kept_kernel
    model.add(write(folder, "file"))
    blocked = kernel.start(
        "import opencli_nb as oc\nchat = oc.Chat()\ndisplay(chat)\nchat.ask('Go')"
    )
    widget = kernel.widget(blocked)
    card = card_in(kernel, widget)
    kernel.request(widget, "SendDraft", prompt="Once")
    kernel.request(widget, "Answer", request_id=card, decision={"type": "Deny"})
    kernel.finish(blocked)
    assert kernel.run("print([turn.wait().prompt for turn in chat.turns])") == "['Go', 'Once']"
    assert sum(WIDGET in output for output in kernel.outputs(blocked)) == 1


@on_version_7
def test_clicks_arrive_during_an_unrelated_cell_on_ipykernel_7(kept_kernel, model, folder):
    kernel = kept_kernel
    model.add(write(folder, "file"))
    widget = kernel.widget(kernel.start("import opencli_nb as oc\noc.Chat()"))
    busy = kernel.start("import os, time\nwhile not os.path.exists('file'): time.sleep(0.01)")
    kernel.request(widget, "SendDraft", prompt="Go")
    kernel.request(widget, "Answer", request_id=card_in(kernel, widget), decision=ALLOW)
    assert kernel.finish(busy)["status"] == "ok"
    assert not kernel.outputs(busy)


@on_version_7
def test_a_card_with_no_view_appears_under_the_cell_that_sent_and_then_goes(
    kept_kernel, model, folder
):
    kernel = kept_kernel
    model.add(write(folder, "file"))
    sender = kernel.start("import opencli_nb as oc\nturn = oc.Chat().send('Go')")
    later = kernel.start("import os, time\nwhile not os.path.exists('file'): time.sleep(0.01)")
    widget = kernel.widget(sender)
    kernel.request(widget, "Answer", request_id=card_in(kernel, widget), decision=ALLOW)
    kernel.finish(later)
    kernel.until(lambda: all(shown == {"text/plain": ""} for shown in kernel.outputs(sender)))
    assert not kernel.outputs(later)


def test_a_card_that_came_before_the_chat_was_shown_is_not_there_twice(kept_kernel, model, folder):
    kernel = kept_kernel
    model.add(write(folder, "file"))
    run = kernel.start(
        "import time, opencli_nb as oc\nchat = oc.Chat()\nchat.send('Go')\n"
        "while not chat.requests: time.sleep(0.01)\nchat"
    )
    kernel.finish(run)
    kernel.until(lambda: kernel.outputs(run)[0] == {"text/plain": ""}, 10)
    assert kernel.run("print(len(chat.requests))") == "1"


def test_where_nobody_can_click_a_request_is_denied_at_once(kept_kernel, model, folder):
    model.add(write(folder, "file"))
    run = kept_kernel.start("import opencli_nb as oc\noc.Chat().ask('Go')", attended=False)
    reply = kept_kernel.finish(run)
    assert reply["ename"] == "AgentError" and "nobody could answer" in reply["evalue"]
    assert not (folder / "file").exists() and not kept_kernel.outputs(run)


def test_a_front_end_without_widgets_is_asked_with_input(kept_kernel, model, folder):
    kernel = kept_kernel
    model.add(write(folder, "file"))
    run = kernel.start("""
import opencli_nb as oc
from unittest.mock import patch
from opencli_nb.notebook import channel, program
channel.page_has_spoken.clear()
with patch.object(program, "SILENCE_SECONDS", 0.1):
    oc.Chat().ask("Go")
""")
    assert "Allow?" in kernel.client.get_stdin_msg(timeout=60)["content"]["prompt"]
    kernel.client.input("y")
    assert kernel.finish(run)["status"] == "ok" and (folder / "file").exists()


def test_running_a_cell_again_closes_its_earlier_widget(kept_kernel):
    kernel = kept_kernel
    kernel.run("import opencli_nb as oc\nchat = oc.Chat()")
    first = kernel.widget(kernel.start("chat", cell_id="a"))
    kernel.run("chat", cell_id="b")
    kernel.run("chat", cell_id="a")
    assert [closed["comm_id"] for closed in kernel.sent("comm_close")] == [first]


def test_running_a_cell_again_leaves_no_idle_process_behind(kept_kernel):
    code = "import opencli_nb as oc\nchat = oc.Chat()\nchat.ask('Go')\nchat"
    kept_kernel.run(code, cell_id="a")
    kept_kernel.run("first = chat\nassert first.status == 'waiting'\n" + code, cell_id="a")
    until(lambda: kept_kernel.run("print(first.status, chat.status)") == "resting waiting")


def test_a_name_typed_in_full_is_the_first_completion(kept_kernel):
    shown = kept_kernel.start("import opencli_nb as oc\nold_df = dfs = df = 1\noc.Chat()")
    offers = kept_kernel.request(kept_kernel.widget(shown), "Complete", trigger="@", typed="df")
    assert [offer["text"] for offer in offers["value"]] == ["df", "dfs", "old_df"]


def test_nested_asyncio_is_an_opt_in_that_keeps_queued_cells(each_kernel):
    kernel = each_kernel
    kernel.run("%load_ext opencli_nb\nimport asyncio, opencli_nb as oc\nchat = oc.Chat()")
    nested = "print(asyncio.run(asyncio.sleep(0.3, 'nested')))"
    assert kernel.finish(kernel.start(nested))["ename"] == "RuntimeError"
    kernel.run("oc.allow_nested_asyncio()")
    runs = [kernel.start(code) for code in (nested, "print('next')", "print(chat.ask('Go').text)")]
    assert [kernel.finish(run)["status"] for run in runs] == ["ok"] * 3
    assert [kernel.printed(run) for run in runs] == ["nested", "next", "OK."]
