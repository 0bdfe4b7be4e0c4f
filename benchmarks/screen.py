"""The chat widget and the magic, in real JupyterLab: from the model's socket to a drawn frame."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from benchmarks.report import Row, seconds
from opencli_nb.conversation.model import Conversation, Json, Step, Turn
from opencli_nb.render.html import conversation_html
from opencli_nb.render.markdown import markdown_html
from opencli_nb.testing import Reply, ScriptedModel, wire
from tests.chats import ChatPage, open_chat
from tests.jupyterlab import Lab, running_lab

TOKENS = 200  # of 16 characters, as the scripted model cuts an answer of this size
ANSWER = """The **total** for region {n} is higher than in `orders.csv`, for two reasons:

- some orders appear twice
- refunds are counted as sales

```python
clean = orders.drop_duplicates("id").query("total > {n}")
print(clean.groupby("region").total.sum())
```
"""
WATCH = """(thread) => {
  window.frames_seen = [];
  new MutationObserver(() => {
    const token = thread.lastElementChild.textContent.match(/(?<=token)[0-9]{4}/g)?.at(-1);
    if (token) requestAnimationFrame(() => frames_seen.push([Number(token), Date.now()]));
  }).observe(thread, { childList: true, subtree: true });
}"""


def history(messages: int) -> list[Turn]:
    """Each turn is a prompt, a command, its output and an answer."""
    return [
        Turn(
            id=f"turn{n}",
            prompt=f"Why is region {n} too high?",
            steps=[
                Step(
                    id=f"call{n}",
                    kind="tool",
                    tool="Bash",
                    input={"command": f"grep {n} orders.csv"},
                    output=f"{n},2026-03-09,49.00\n" * 40,
                ),
                Step(id=f"answer{n}", kind="text", text=ANSWER.format(n=n)),
            ],
        )
        for n in range(messages // 4)
    ]


def measure(scale: int) -> Iterator[Row]:
    messages = 500 * scale
    conversation = Conversation(turns=history(messages))

    def draw() -> None:
        markdown_html.cache_clear()
        conversation_html(conversation)

    yield Row(f"Static HTML of {messages:,} messages", seconds(draw))
    (folder := Path.home() / "project").mkdir()
    os.chdir(folder)
    with ScriptedModel() as model, running_lab(Path.home() / "lab") as lab:
        os.environ.update(model.env)
        for size in (0, messages):
            yield from _chat(lab, model, size)
        yield from _magic(lab, 20 * scale)


def _chat(lab: Lab, model: ScriptedModel, messages: int) -> Iterator[Row]:
    fill = f"import sys; sys.path.append({str(Path(__file__).parent.parent)!r})\n"
    fill += "from benchmarks.screen import history\n"
    chat = open_chat(lab, after=f"{fill}chat._link.conversation.turns += history({messages})")
    chat.composer = chat.find("textarea")  # finding it by its label holds up a long page
    chat.send("Start Claude Code")
    chat.find(".oc-answer", has_text="OK.").wait_for()
    while chat.find(".oc-earlier").is_visible():  # all of the history is on the page
        shown = chat.find(".oc-turn").count()
        chat.find(".oc-earlier").click()
        chat.find(".oc-turn").nth(shown).wait_for(state="attached")
    lab.page.wait_for_timeout(2000)  # the saved copy is drawn meanwhile
    delays = _token_delays(lab, model, chat)
    size = f"{messages:,} messages of history"
    yield Row(f"Token to screen, median, {size}", statistics.median(delays), limit=0.05)
    yield Row(f"Token to screen, 95th percentile, {size}", statistics.quantiles(delays, n=20)[-1])

    typing = "field.focus(); field.value = '@cha'; field.dispatchEvent(new Event('input'))"
    yield Row(f"Completing `@`, {size}", _until_drawn(chat, typing, "[role=option]"))
    opening = "root.querySelector('[aria-pressed]').click()"
    yield Row(f"Opening the details, {size}", _until_drawn(chat, opening, ".oc-panel dl"))
    lab.page.evaluate(
        "notebookPanel.model.sharedModel.addCell({cell_type: 'code', source: 'chat'})"
    )
    started = time.perf_counter()
    lab.run(1).locator("textarea").wait_for()
    yield Row(f"Showing a chat, {size}", time.perf_counter() - started)


def _until_drawn(chat: ChatPage, act: str, selector: str) -> float:
    """Timed in the page, as Playwright's own searches grow with the history."""
    return chat.root.evaluate(f"""async (root) => {{
      const field = root.querySelector("textarea"), started = performance.now();
      {act};
      while (!root.querySelector("{selector}")) await new Promise(requestAnimationFrame);
      return (performance.now() - started) / 1000;
    }}""")


def _token_delays(lab: Lab, model: ScriptedModel, chat: ChatPage) -> list[float]:
    written: list[float] = []

    def stamped(message: Json, events=wire.events) -> Iterator[Json]:
        for event in events(message):
            yield event
            if event["type"] == "content_block_delta":
                written.append(time.time())

    tokens = [f"token{n:04} word" + ("\n\n" if n % 25 == 24 else ", ") for n in range(TOKENS)]
    model.add(Reply("".join(tokens), chunk_delay=0.01, delay=0.5))
    chat.find(".oc-turns").evaluate(WATCH)
    with patch.object(wire, "events", stamped):
        chat.send("Stream")
        while len(written) < TOKENS:
            time.sleep(0.1)  # asking the page would slow it down
    lab.page.wait_for_function(f"frames_seen.at(-1)?.[0] === {TOKENS - 1}")
    frames = lab.page.evaluate("frames_seen")
    return [
        next(at for newest, at in frames if newest >= token) / 1000 - sent
        for token, sent in enumerate(written)
    ]


def _magic(lab: Lab, cells: int) -> Iterator[Row]:
    start = "%load_ext opencli_nb\n%claude --record runs/cells"
    for how in ("live", "replayed"):
        lab.open(start, *(f"%%claude\nQuestion {n}" for n in range(cells)))
        started = time.perf_counter()
        lab.run_all()
        lab.page.wait_for_function(
            "notebookPanel.model.cells.get(notebookPanel.model.cells.length - 1).executionCount",
            timeout=600_000,
        )
        each = (time.perf_counter() - started) / cells
        yield Row(f"Run All of {cells} `%%claude` cells, {how}, each", each)
