"""The panel beside notebook-intelligence, each in real JupyterLab with the same scripted model.

The peer runs if BENCHMARK_NBI_PYTHON names the Python of an environment that has it and matplotlib.
"""

from __future__ import annotations

import contextlib
import json
import os
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from nbformat.v4 import new_code_cell
from playwright.sync_api import BrowserContext, Page

from benchmarks import panel_floor
from benchmarks.report import Row
from opencli_nb.agent.discovery import find_claude
from opencli_nb.testing import Reply, ScriptedModel, tool_use
from tests.jupyterlab import Lab, Server, chromium_context, quieten
from tests.model_requests import asked
from tests.notebooks import PLOT, edit, insert, make_notebook, replace
from tests.panels import open_notebook
from tests.services import stop_services

PEER = "notebook-intelligence"
FLOOR = "The floor for a panel"
STARTS = int(os.environ.get("BENCHMARK_STARTS", "5"))
MESSAGES = 7  # after each start
MS_FOR_EACH_KEY = 60  # a quick typist; each tool may get ready meanwhile
SECONDS_FOR_A_FRAME = 1 / 60
PROMPT = "What does this notebook do, in one sentence?"
MENDED = "print(x + 1)"
WIDGETS = {
    "A later message in a cell's widget": "import opencli_nb as oc\noc.Chat()",
    "The floor for a widget": Path(__file__).with_name("widget_floor.py").read_text("utf-8")
    + "BareChat()",
}
# From the key to the first frame that is drawn with the text.
TIMING = """(text) => {
  window.timed = new Promise((resolve) => {
    let pressed;
    const note = (event) => event.key === "Enter" && (pressed ??= event.timeStamp);
    addEventListener("keydown", note, true);
    const observer = new MutationObserver((changes) => {
      if (!changes.some(({ target }) => target.textContent.includes(text))) return;
      observer.disconnect();
      requestAnimationFrame(() => resolve(performance.now() - pressed));
    });
    observer.observe(document.body, { childList: true, characterData: true, subtree: true });
  });
}"""


@dataclass
class Tool:
    name: str
    python: str | None = None
    panel: str = "opencli-nb-panel"
    box: str = "#opencli-nb-panel .oc-composer textarea"
    allow: str = "Allow once"
    options: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    files: dict[str, object] = field(default_factory=dict)  # in its home


PLAIN = Tool(
    "plain JupyterLab",
    options=["--ServerApp.jpserver_extensions=opencli_nb.lab=False"],
    files={".jupyter/labconfig/page_config.json": {"disabledExtensions": {"opencli-nb": True}}},
)


def tools() -> list[Tool]:
    floor = Tool(
        FLOOR,
        panel="bare-panel",
        box="#bare-panel textarea",
        options=[f"--ServerApp.jpserver_extensions={panel_floor.__name__}=True"],
        variables={"PYTHONPATH": str(Path(__file__).parent.parent)},
    )
    found = [Tool("ours"), floor]
    if python := os.environ.get("BENCHMARK_NBI_PYTHON"):
        toolsets = ["claude-code:built-in-tools", "nbi:built-in-jupyter-ui-tools"]
        settings = {"enabled": True, "setting_sources": ["user"], "tools": toolsets}
        folders = [Path(python).parent, find_claude(None).path.parent, *os.get_exec_path()]
        peer = Tool(
            PEER,
            python,
            panel="notebook-intelligence-tab",
            box=".sidebar-user-input textarea",
            allow="Approve",
            variables={"NBI_TOUR_DISABLED": "1", "PATH": os.pathsep.join(map(str, folders))},
            files={".jupyter/nbi/config.json": {"claude_settings": settings}},
        )
        found.append(peer)
    return found


def measure(scale: int) -> Iterator[Row]:
    starts: dict[str, list[float]] = {}
    firsts: dict[str, list[float]] = {}
    laters: dict[str, list[float]] = {}
    responses: dict[str, list[int]] = {}
    in_cells: dict[str, list[float]] = {job: [] for job in WIDGETS}
    with chromium_context() as context:
        for round_ in range(STARTS + 1):  # the first only fills the caches
            for tool in tools():
                with ScriptedModel() as model, _started(tool, context, model) as (lab, took):
                    if round_:
                        starts.setdefault(tool.name, []).append(took)
                        _get_ready(lab, tool, cells=20 * scale)
                        times = [_answer(lab.page, tool, model, n) for n in range(MESSAGES)]
                        firsts.setdefault(tool.name, []).append(times[0])
                        laters.setdefault(tool.name, []).extend(times[1:])
                    if round_ == STARTS and tool.name in ("ours", PEER):
                        responses[tool.name] = list(_mend_and_plot(lab, tool, model))
                    if round_ and tool.name == "ours":
                        for number, (job, code) in enumerate(WIDGETS.items(), 1):
                            in_cells[job] += _answers_in_a_cell(lab, model, code, number)

    def row(job: str, times: dict[str, list[float]]) -> Row:
        theirs = statistics.median(times[PEER]) if PEER in times else None
        return Row(job, statistics.median(times["ours"]), "s", PEER, theirs, times_faster=1)

    for way, job in enumerate(("all calls that can share a response do", "one call in each")):
        theirs = responses[PEER][way] if PEER in responses else None
        job = f"Model responses to mend a cell, add a plot and see both run; {job}"
        yield Row(job, responses["ours"][0], "responses", PEER, theirs, times_faster=2)
    yield row("Enter to first text on screen, later message", laters)
    yield row("The same for a new chat", firsts)
    yield row(FLOOR, laters | {"ours": laters[FLOOR]})
    yield from (row(job, laters | {"ours": times}) for job, times in in_cells.items())
    yield row("From the command to JupyterLab on screen", starts)
    yield Row("Added to plain JupyterLab's start", added_to_start(), limit=0.2)


def added_to_start() -> float:
    """Starts differ by more than this, so it takes more of them, with each tool first in turn."""
    times: dict[str, list[float]] = {"ours": [], PLAIN.name: []}
    pair = [Tool("ours"), PLAIN]
    with chromium_context() as context, ScriptedModel() as model:
        for _ in range(4 * STARTS):
            pair.reverse()
            for tool in pair:
                with _started(tool, context, model) as (_, took):
                    times[tool.name].append(took)
    return statistics.median(times["ours"]) - statistics.median(times[PLAIN.name])


@contextlib.contextmanager
def _started(
    tool: Tool, context: BrowserContext, model: ScriptedModel
) -> Iterator[tuple[Lab, float]]:
    """With a new home, so with no service running."""
    scratch = Path.home() / os.urandom(4).hex()
    (root := scratch / "project").mkdir(parents=True)
    quieten(home := scratch / "home")
    for name, content in tool.files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(json.dumps(content))
    environment = {**os.environ, **model.env, "HOME": str(home), "PYTHONPATH": "", **tool.variables}
    server = Server(scratch, root, environment, python=tool.python)
    server.command += tool.options
    page = context.new_page()
    try:
        began = time.perf_counter()
        server.start()
        page.goto(f"{server.address}lab?token={server.token}", wait_until="commit")
        page.wait_for_function("document.querySelector('.jp-LauncherCard')")
        took = time.perf_counter() - began
        yield Lab(page, root), took
    finally:
        page.close()
        server.stop()
        stop_services(home)


def _get_ready(lab: Lab, tool: Tool, cells: int) -> None:
    notebook = make_notebook("x = 20", "print(x + y)")
    for number in range(cells):
        notebook.cells.append(new_code_cell(f"value = {number}"))
    open_notebook(lab, notebook)
    lab.run_all()
    lab.cell(1).get_by_text("NameError").first.wait_for()
    lab.save()
    lab.page.evaluate("notebookPanel.content.activeCellIndex = 1")
    show = panel_floor.PAGE if tool.name == FLOOR else "(id) => jupyterapp.shell.activateById(id)"
    lab.page.evaluate(show, tool.panel)
    lab.page.wait_for_timeout(3000)  # as a person looks at the page first


def _answer(page: Page, tool: Tool, model: ScriptedModel, number: int) -> float:
    model.add(Reply(text := f"Answer{number}x"))
    box = page.locator(tool.box)
    box.press_sequentially(PROMPT if number == 0 else "And then?", delay=MS_FOR_EACH_KEY)
    page.evaluate(TIMING, text)
    # Else Enter would always come at the same point between two frames, which a person's does not.
    time.sleep(number % MESSAGES / MESSAGES * SECONDS_FOR_A_FRAME)
    page.keyboard.press("Enter")
    drawn = page.evaluate("timed")
    page.wait_for_timeout(700)  # for the turn's end
    return float(drawn) / 1000


def _answers_in_a_cell(lab: Lab, model: ScriptedModel, code: str, number: int) -> list[float]:
    """The peer has no widget, so these stand beside its panel's."""
    lab.page.evaluate("jupyterapp.shell.collapseRight()")
    notebook = make_notebook(code)
    notebook.cells[0].metadata["jupyter"] = {"source_hidden": True}
    open_notebook(lab, notebook, f"widget-{number}.ipynb")
    lab.run_all()
    widget = Tool("ours", box=".jp-Cell .jp-OutputArea textarea:visible")
    numbers = range(number * MESSAGES, (number + 1) * MESSAGES)
    return [_answer(lab.page, widget, model, each) for each in numbers][1:]


def _mend_and_plot(lab: Lab, tool: Tool, model: ScriptedModel) -> Iterator[int]:
    """Each way is the shortest that the tools allow, given what the model has been told."""
    is_told = "NameError" in asked(model)[-1].history and "x + y" in asked(model)[-1].history
    if tool.name != PEER:
        assert is_told
        ways = [[edit(replace("b", MENDED), insert("b", PLOT), run=True)]]
    else:

        def call(name: str, index: int, **more: str) -> dict[str, object]:
            return tool_use(f"mcp__nbi__{name}", cell_index=index, **more)

        def steps() -> list[list[dict[str, object]]]:
            reading = [] if is_told else [[call("get-cell-type-and-source", 1)]]
            acting = [
                call("set-cell-type-and-source", 1, cell_type="code", source=MENDED),
                call("insert-cell", 2, cell_type="code", source=PLOT),
                *(call(name, n) for name in ("run-cell", "get-cell-output") for n in (1, 2)),
            ]
            return [*reading, acting]

        ways = [
            [Reply(*calls) for calls in steps()],
            [Reply(one) for calls in steps() for one in calls],
        ]
    for number, replies in enumerate(ways):
        before = len(asked(model))
        model.add(*replies, Reply(done := f"Done{number}x"))
        lab.page.locator(tool.box).fill("Fix this cell and add a plot")
        lab.page.keyboard.press("Enter")
        allow = lab.page.get_by_role("button", name=tool.allow, exact=True)
        while not lab.page.get_by_text(done).count():
            if allow.count():
                allow.last.click()
            lab.page.wait_for_timeout(200)
        lab.cell(1).get_by_text("21").wait_for()
        lab.cell(2).locator("img").wait_for()
        lab.page.wait_for_timeout(700)
        yield len(asked(model)) - before
