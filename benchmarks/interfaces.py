"""From a key to the drawn result in real JupyterLab, and from a command's start to its end.

BENCHMARK_PARTS names some of the parts, such as "files,commands". Each has a home of its own.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from nbformat import v4
from playwright.sync_api import Locator

import opencli_nb as oc
from benchmarks import interface_inputs as inputs
from benchmarks.jobs import OURS, command
from benchmarks.report import Row, seconds
from benchmarks.stopwatch import Stopwatch
from opencli_nb.testing import Reply, ScriptedModel, plan_limits, tool_use
from tests.attempts import each_runs
from tests.jupyterlab import Lab, running_lab
from tests.notebooks import edit, insert, make_notebook, read, replace
from tests.panels import open_notebook, reload_once_kept

PANEL = "#opencli-nb-panel"
OPEN_PANEL = f"{PANEL}:not(.lm-mod-hidden)"  # it is filled while it is still closed
BOX = ".oc-composer textarea"
LAST_TURN = ".oc-turns > :last-child"
ENDED = f"{LAST_TURN}:has(.oc-footer)"
TYPING = "a b c d e f g h i"
SECONDS_TO_DRAW = 40  # JupyterLab takes minutes over 5,000 cells, and nobody waits for that
REWRITE = "sed -i s/alt/neu/ *.csv"


def measure(scale: int) -> Iterator[Row]:
    parts = {
        "list": the_list,
        "chat": long_chat,
        "cells": many_cells,
        "files": many_files,
        "attempts": attempts,
        "commands": commands,
    }
    wanted = os.environ.get("BENCHMARK_PARTS")
    scratch = Path.cwd()
    for name in wanted.split(",") if wanted else parts:
        (folder := scratch / name / "project").mkdir(parents=True)
        os.chdir(folder)
        with ScriptedModel() as model:
            os.environ.update(model.env, HOME=str(folder.parent))
            yield from parts[name](model, scale)


def the_list(model: ScriptedModel, scale: int) -> Iterator[Row]:
    inputs.conversations(Path.cwd(), count := 1000 * scale)
    for name in model.env:
        del os.environ[name]
    os.environ.update(model.subscription_env)
    with _lab() as lab:
        watch = Stopwatch(lab.page, f"{count:,} conversations")
        panel = lab.page.locator(PANEL)
        lab.page.wait_for_timeout(4000)  # as a person looks at the page, and the closed panel loads
        show = _command(lab, "opencli-nb:list")
        yield watch.until(
            "Opening the panel's list", show, f"{OPEN_PANEL} .ocd-group", f"{count:,}"
        )
        search = panel.locator("input[type=search]")
        yield watch.key("A key in its filter", search, "F r a g e Space 1")
        search.fill("Frage")
        panel.locator(".ocd-more").click()
        yield watch.key("Page Down in all of it", panel.locator(".ocd-list"), "PageDown " * 9)
        search.fill("Zeile77x")
        full_text = panel.locator(".ocd-scope input").check
        yield watch.until("Its first full-text search", full_text, ".ocd-row", "Frage 77:")
        row = panel.locator(".ocd-row").first
        yield watch.until("Opening a row", row.click, LAST_TURN, "Frage 77:")
        lab.command("opencli-nb:new-chat")
        panel.locator(".oc-welcome").wait_for()
        _ask(model, panel, "Warm")
        model.add(Reply("Nah.", headers=plan_limits(0.92, 0.25)))
        gauge = "[role=meter][aria-valuenow='92']"
        yield watch.send("Enter to the plan's gauge", panel.locator(BOX), "Mehr", gauge)
        as_tab = _command(lab, "opencli-nb:open-tab")
        whole = ".ocp-dashboard .ocd-group"
        yield watch.until("Opening the dashboard's tab", as_tab, whole, f"{count:,}")


def long_chat(model: ScriptedModel, scale: int) -> Iterator[Row]:
    turns = 50 * scale
    with oc.Chat("lang") as chat:
        for number in range(turns):
            model.add(Reply(inputs.wide_answer(number)))
            chat.ask(f"Frage {number}: {inputs.WORDS}")
            model.requests.clear()
    last = f"Ende{turns - 1}x"
    with _lab() as lab:
        watch = Stopwatch(lab.page, f"{turns} turns")
        panel = lab.page.locator(PANEL)
        box = panel.locator(BOX)
        lab.command("opencli-nb:list")
        panel.locator("input[type=search]").fill("Frage 0")
        row = panel.locator(".ocd-row").first
        yield watch.until("Opening a chat in the panel", row.click, LAST_TURN, last)
        yield watch.key("A key in its message box", box, TYPING)
        _ask(model, panel, "Warm")
        model.add(Reply("Weiter."))
        yield watch.send("A later message", box, "Und?", ENDED, "Weiter.")
        reload_once_kept(lab.page, '"current":"opencli-nb-panel"')
        lab.page.wait_for_function("window.jupyterapp")
        yield watch.until("After a reload, from JupyterLab's start", list, ENDED, "Weiter.")
        lab.wait_for_launcher()
        yield from _steer(model, watch, panel)
        _button(panel, "Export").click()
        page = _item(panel, ".html")
        yield watch.press("Export as a web page", page, ".oc-remark", "Downloaded")
        yield watch.send("`/rewind`", box, "/rewind", ".oc-menu[role=menu]", "Go back to")
        lab.page.keyboard.press("Escape")
        yield watch.send("A fork", box, "/fork", f"{PANEL} .oc-title", "(fork)")

        watch = Stopwatch(lab.page, f"{turns} turns, in a cell")
        lab.page.evaluate("jupyterapp.shell.collapseRight()")
        open_notebook(lab, make_notebook("import opencli_nb as oc\noc.Chat", "oc.Chat('lang')"))
        lab.run(0)
        lab.wait_for(0)
        shown = f".jp-Cell {LAST_TURN}"
        yield watch.until("Showing the widget", lambda: lab.run(1), shown, "Weiter.")
        yield watch.key("A key in its message box", lab.cell(1).locator(BOX), TYPING)


def _steer(model: ScriptedModel, watch: Stopwatch, chat: Locator) -> Iterator[Row]:
    model.add(Reply("Anders."))
    chat.locator(f"{LAST_TURN} [aria-label='Retry or fork']").press("Enter")
    yield watch.press("The card of a retry", _item(chat, "Edit and retry"), ".oc-retry textarea")
    prompt = chat.locator(".oc-retry textarea")
    yield watch.press("The retry, until it has answered", prompt, ENDED, "Anders.")
    back = chat.locator("button", has_text="Bring back").last
    yield watch.press("Bringing back", back, ENDED, "Weiter.")


def many_cells(model: ScriptedModel, scale: int) -> Iterator[Row]:
    notebook = inputs.small_cells(count := 500 * scale)
    magic = ["%load_ext opencli_nb", "%%claude\nErste", "%%claude\nZweite", "print(7 * 1234)"]
    notebook.cells[:0] = map(v4.new_code_cell, magic)
    with _lab() as lab:
        watch = Stopwatch(lab.page, f"{count:,} cells")
        open_notebook(lab, notebook)
        _wait_until_calm(lab)
        lab.cell(4).locator(".cm-content").click()
        editor = lab.page.locator(".jp-mod-active .cm-content")
        yield watch.key("A key in a cell, before the panel is opened", editor, "Space " * 9)
        ask = _command(lab, "opencli-nb:ask")
        yield watch.until(
            "Opening the panel, with its chip",
            ask,
            f"{OPEN_PANEL} .oc-chat .oc-sends",
            "cell 5",
        )
        yield watch.key("A key in a cell, with the chip", editor, "Space " * 9)
        panel = lab.page.locator(PANEL)
        box = panel.locator(BOX)
        yield watch.key("A key in the message box", box, TYPING)
        lab.page.wait_for_timeout(4000)  # `claude` starts while a person types
        model.add(Reply("Eins."), Reply("Zwei."), read(), Reply("Gelesen."))
        yield watch.send("A first message", box, "Was ist das?", ENDED, "Eins.")
        yield watch.send("A later message", box, "Und?", ENDED, "Zwei.")
        yield watch.send("A turn that reads the notebook", box, "Lies", ENDED, "Gelesen.")
        chosen = [f"c{number}" for number in range(0, count, count // 20)]
        changes = [replace(name, f"print({name!r})") for name in chosen]
        model.add(
            read(cells=chosen), edit(*changes, insert("c1", "1 + 1"), run=True), Reply("Geändert.")
        )
        job = "The card for editing and running 21 cells"
        yield watch.send(job, box, "Ändere", ".oc-cards .oc-card")
        allow = panel.locator(".oc-card button", has_text="Allow once")
        yield watch.press("Allowing it, until the answer", allow, ENDED, "Geändert.")
        yield from _revert(watch, panel)

        lab.page.evaluate("jupyterapp.shell.collapseRight()")
        lab.run(0)
        lab.page.wait_for_function("startedCell.executionCount")
        model.add(Reply("Drei."), Reply("Vier."))
        answer = ".jp-Cell .oc-answer"
        yield watch.until("A first `%%claude`", lambda: lab.run(1), answer, "Drei.")
        lab.page.wait_for_function("startedCell.executionCount")
        yield watch.until("A later `%%claude`", lambda: lab.run(2), answer, "Vier.")
        lab.page.wait_for_function("startedCell.executionCount")
        printed = ".jp-Cell[data-windowed-list-index='3'] .jp-OutputArea"
        yield watch.until("A cell that only prints", lambda: lab.run(3), printed, "8638")


def many_files(model: ScriptedModel, scale: int) -> Iterator[Row]:
    inputs.flat_files(Path.cwd(), count := 200 * scale)
    with _lab() as lab:
        watch = Stopwatch(lab.page, f"{count:,} files")
        panel = lab.page.locator(PANEL)
        lab.command("opencli-nb:new-chat")
        _ask(model, panel, "Warm")
        model.add(Reply(tool_use("Bash", command=REWRITE)), Reply("Fertig."))
        panel.locator(BOX).fill("Ersetze")
        panel.locator(BOX).press("Enter")
        allow = panel.locator(".oc-card button", has_text="Allow once")
        listed = f"{count:,} files changed"
        yield watch.press("A command that changes all, until their list", allow, ENDED, listed)
        summary = panel.locator(".oc-changes > summary")
        yield watch.press("Unfolding the list", summary, ".oc-changes[open]")
        _button(panel, "Export").click()
        with_inputs = _item(panel, "Run with its inputs")
        yield watch.press("Export with inputs: their list", with_inputs, ".oc-input-list")
        download = _item(panel, "Download")
        yield watch.press("Its download", download, ".oc-remark", "Downloaded")
        yield from _revert(watch, panel)


def _revert(watch: Stopwatch, chat: Locator) -> Iterator[Row]:
    revert = chat.locator(".oc-changes > summary button", has_text="Revert all")
    yield watch.press("The card of Revert", revert, ".oc-revert form")
    confirm = chat.locator(".oc-revert [type=submit]")
    yield watch.press("Revert", confirm, ".oc-remark", "Reverted")


def attempts(model: ScriptedModel, scale: int) -> Iterator[Row]:
    inputs.flat_files(Path.cwd(), count := 200 * scale)
    each_runs(model, REWRITE)
    with _lab() as lab:
        watch = Stopwatch(lab.page, f"{count:,} files")
        first = "%load_ext opencli_nb\nimport claude_agent_sdk"
        open_notebook(lab, make_notebook(first, "%%claude_attempts -n 3\nErsetze"))
        lab.run(0)
        lab.wait_for(0)
        job = "`%%claude_attempts`, three that change all, until the cell ends"
        prompt = ".jp-Cell:has(.oca .oca-card button) .jp-InputPrompt"
        yield watch.until(job, lambda: lab.run(1), prompt, "[2]")
        card = lab.page.locator(".oca .oca-card").last
        apply = card.locator("button", has_text="Apply").first
        yield watch.press("Applying one", apply, ".oca .oca-card", "Applied Messung")
        revert = card.locator("button", has_text="Revert apply")
        yield watch.press("Reverting that", revert, ".oca .oca-card", "Reverted")


def commands(model: ScriptedModel, scale: int) -> Iterator[Row]:
    inputs.flat_files(Path.cwd(), files := 200 * scale)
    warnings.filterwarnings("ignore", "Recorded")  # of what a recording leaves out
    model.add(Reply(tool_use("Bash", command=REWRITE)))
    with oc.Chat(mode="allow-all", record="../run") as chat:
        chat.ask("Ersetze")
    inputs.conversations(Path.cwd(), count := 1000 * scale)
    inputs.duties_with_runs(duties := 20 * scale)
    yield Row(
        "Python's start, with pandas", seconds(command(sys.executable, "-c", "import pandas"))
    )
    yield Row(f"`turns`, no cache, {count:,} conversations", seconds(command(*OURS, "turns"), 1))
    sizes = {
        f"{count:,} conversations": [
            *("turns", "turns --csv", "commits"),
            *("search Zeile77x --tools", "search 売上 --tools", "brief", "doctor"),
        ],
        f"{duties} duties": ["duties list", "duties runs"],
        f"{files:,} files": [
            "export run run.html",
            "export run run.zip --inputs --yes",
            "open run.zip --no-lab",
        ],
    }
    os.chdir("..")
    for size, lines in sizes.items():
        for line in lines:
            yield Row(f"`{line}`, {size}", seconds(command(*OURS, *line.split()), 3))


@contextlib.contextmanager
def _lab() -> Iterator[Lab]:
    with running_lab(Path.home() / "lab", root=Path.cwd(), inherit=True) as lab:
        lab.page.set_default_timeout(180_000)
        lab.wait_for_launcher()
        yield lab
        lab.check_errors()


def _wait_until_calm(lab: Lab) -> None:
    """JupyterLab draws the cells that are out of view while it is idle."""
    drawn = "notebookPanel.content.widgets.filter((cell) => !cell.isPlaceholder()).length"
    deadline = time.monotonic() + SECONDS_TO_DRAW
    before = None
    while time.monotonic() < deadline:
        now = lab.page.evaluate(drawn)
        if now == before:
            return
        before = now
        time.sleep(2)


def _command(lab: Lab, name: str) -> Callable[[], object]:
    return lambda: lab.command(name)


def _ask(model: ScriptedModel, chat: Locator, prompt: str) -> None:
    model.add(Reply("Bereit."))
    chat.locator(BOX).fill(prompt)
    chat.locator(BOX).press("Enter")
    chat.locator(ENDED, has_text="Bereit.").wait_for()


def _button(chat: Locator, label: str) -> Locator:
    return chat.locator(f".oc-chat button[aria-label='{label}']")


def _item(chat: Locator, text: str) -> Locator:
    return chat.locator(".oc-menu button", has_text=text)
