"""The dashboard: first rows beside the SDK's list, live changes, and a long list in a browser."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
from playwright.sync_api import expect

from benchmarks.report import Row, seconds
from opencli_nb.testing import ScriptedModel
from opencli_nb.testing.corpus import generate
from tests.dashboards import DashboardPage
from tests.histories import History, assistant, call, result, talk, user
from tests.jupyterlab import Lab, running_lab
from tests.terminals import Terminal
from tests.waiting import until

PEER = "the SDK's list_sessions()"
IDLE_SECONDS = 20
# Each runs in a new process that has imported pandas, and prints its time to import and to list.
_TIMED = """
import pandas, time
start = time.perf_counter()
{imports}
imported = time.perf_counter()
assert len({rows}) >= 30
print(imported - start, time.perf_counter() - imported)
"""
_READER = "from opencli_nb.views.dashboard.list_reader import ListReader"
_NEXT_FRAME = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
_TYPE = f"""async (box) => {{
  const times = [];
  for (const text of ["w", "we", "wee", "week", "week 1", "week 12", "week 1", "wee", "w", ""]) {{
    {_NEXT_FRAME};
    const start = performance.now();
    box.value = text;
    box.dispatchEvent(new Event("input"));
    box.getBoundingClientRect();
    times.push(performance.now() - start);
  }}
  return times;
}}"""
_SCROLL = f"""async (list) => {{
  const times = [];
  for (let frame = 0; frame < 120; frame++) {{
    {_NEXT_FRAME};
    const start = performance.now();
    list.scrollTop += frame % 10 ? 140 : list.scrollHeight / 14;
    list.dispatchEvent(new Event("scroll"));
    list.getBoundingClientRect();
    times.push(performance.now() - start);
  }}
  list.scrollTop = 0;
  return times;
}}"""
_SHOWN_AT = """([selector, text]) => {
  window.shown = new Promise((resolve) => {
    const look = () => {
      const nodes = [...document.querySelectorAll(`.jp-OutputArea ${selector}`)]; // not the panel's
      if (nodes.some((node) => node.textContent.includes(text))) resolve(Date.now() / 1000);
      else requestAnimationFrame(look);
    };
    look();
  });
}"""


def measure(scale: int) -> Iterator[Row]:
    yield from _first_rows(1000 * scale, min(1000 * scale, 3000))
    with ScriptedModel() as model, tempfile.TemporaryDirectory() as scratch:
        os.environ.update(model.env)
        with running_lab(Path(scratch)) as lab:
            expect.set_options(timeout=30_000 * scale)
            yield from _in_a_browser(lab, 10_000 * scale, 5000 * scale)


def _first_rows(sessions: int, megabytes: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as corpus:
        generate(Path(corpus), sessions, megabytes)

        def timed(imports: str, rows: str) -> tuple[float, float]:
            command = [sys.executable, "-c", _TIMED.format(imports=imports, rows=rows)]
            environment = {**os.environ, "CLAUDE_CONFIG_DIR": corpus}
            runs = [subprocess.check_output(command, env=environment).split() for _ in range(5)]
            importing, listing = (statistics.median(map(float, t)) for t in zip(*runs, strict=True))
            return importing, listing

        theirs = timed("from claude_agent_sdk import list_sessions", "list_sessions()")
        first = timed(
            _READER, "ListReader(None, None, background=False).read_first_screen().entries"
        )
        whole = timed(_READER, "ListReader(90, None, background=False).read().entries")
    of = f"of {sessions:,} conversations, no cache"
    yield Row(f"First rows {of}", first[1], peer=PEER, theirs=theirs[1], times_faster=8)
    yield Row("The same, with each one's imports", sum(first), peer=PEER, theirs=sum(theirs))
    yield Row(f"All rows {of}", whole[1], peer=PEER, theirs=theirs[1])


def _in_a_browser(lab: Lab, conversations: int, messages: int) -> Iterator[Row]:
    for number in range(conversations):
        prompt, answer = f"Report for week {number}", f"Week {number} is done. " * 30
        talk(
            prompt, answer, folder=f"/work/p{number % 40}", days_old=1 + 28 * number / conversations
        )
    records = []
    for number in range(messages // 4):
        step = call("Bash", command=f"python step.py {number}")
        records += [user(f"Step {number}"), step, result(step), assistant(f"Did **{number}**.")]
    (folder := Path.home() / "project").mkdir()
    History(user("The long one"), *records, assistant("The very end."), folder=folder)
    page, many = lab.page, f"{conversations:,} conversations"

    def until_shown(selector: str, text: str, cause: Callable[[], object]) -> float:
        page.evaluate(_SHOWN_AT, [selector, text])
        start = time.time()
        cause()
        return float(page.evaluate("shown")) - start

    board = DashboardPage(lab)
    board.root.locator(".ocd-days span").first.wait_for(timeout=600_000)
    lab.execute("dashboard.close()")
    yield Row(
        f"Running the cell again to the first rows on screen, {many}",
        until_shown(".ocd-recent", "The long one", lambda: lab.run(0)),
    )
    board.root.locator(".ocd-days span").first.wait_for(timeout=600_000)
    board.group("Resting").click()
    board.list.get_by_text("Show more").click()
    yield Row(
        f"A key in the search box, slowest, {many}",
        max(board.search.evaluate(_TYPE)),
        "ms",
        limit=50,
    )
    frames = statistics.quantiles(board.list.evaluate(_SCROLL), n=20)[-1]
    yield Row(f"A frame of scrolling, 95th percentile, {many}", frames, "ms", limit=16)

    click = board.row("The long one").element_handle()
    opening = until_shown(".oc-chat", "The very end.", lambda: click.evaluate("row => row.click()"))
    yield Row(f"Opening a conversation of {messages:,} messages", opening, limit=1)
    yield from _live_changes(board, until_shown, folder, many)

    def in_kernel(code: str) -> float:
        return seconds(lambda: lab.execute(code), 3)

    yield Row(f"`dashboard.frame`, {many}", in_kernel("dashboard.frame"))
    lab.execute("rows = dashboard.frame")
    yield Row(f"`Dashboard(frame)`, {many}", in_kernel("oc.Dashboard(rows).close()"))
    board.search.fill("Did **77**")
    box = board.root.get_by_label("Search the full text").element_handle()
    searching = until_shown(".ocd-row", "The long one", lambda: box.evaluate("box => box.click()"))
    yield Row(f"Searching the full text, {many}", searching)


def _live_changes(
    board: DashboardPage, until_shown: Callable[..., float], folder: Path, many: str
) -> Iterator[Row]:
    history, delays = talk("Changing", folder=folder), []
    for number in range(7):
        time.sleep(1)
        title = {"type": "custom-title", "customTitle": f"Change {number}"}
        delays.append(until_shown(".ocd-row", f"Change {number}", lambda t=title: history.add(t)))
    yield Row(f"Transcript change to screen, slowest of 7, {many}", max(delays), limit=1)

    with Terminal(folder, "Say something") as terminal:
        entry = terminal.entry
        board.root.get_by_text("1 waiting").wait_for()
        until(lambda: json.loads(entry.read_text())["status"] == "idle")
        time.sleep(15)  # for the spending to be added up again
        kernel = psutil.Process(int(board.lab.execute("print(__import__('os').getpid())")))
        before = sum(kernel.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        share = 100 * (sum(kernel.cpu_times()[:2]) - before) / IDLE_SECONDS
        yield Row(f"The kernel's CPU when idle, {many}", max(share, 0.01), "%", limit=1)
        killed = until_shown(".ocd-strip", "Nobody waiting", lambda: terminal.process.kill(9))
    yield Row(f"A killed `claude` to screen, {many}", killed, limit=1)
