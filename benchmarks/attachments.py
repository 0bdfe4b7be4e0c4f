"""Summaries of values, mentions, typed answers and kernel tools."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from IPython.core.interactiveshell import InteractiveShell
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.report import Row, seconds
from opencli_nb.notebook.mentions import completions, mentions
from opencli_nb.testing import Reply, ScriptedModel, tool_use
from opencli_nb.values.attachments import summarise
from opencli_nb.values.schemas import Schema
from tests.kernels import Kernel


@dataclass
class Line:
    item: str
    count: int


def measure(scale: int) -> Iterator[Row]:
    frame = _mixed_frame(10_000_000)
    generator = np.random.default_rng(1)
    figure = Figure()
    figure.subplots().plot(generator.normal(size=1000))
    gradient = Image.radial_gradient("L").resize((4000, 3000)).convert("RGB")
    tables = {
        "ten million rows of 8 mixed columns": frame,
        "ten million rows, 60 columns of text": pd.concat([frame["note"]] * 60, axis=1),
        "a thousand rows": frame.head(1000),
        f"{5000 * scale:,} columns": pd.DataFrame(generator.normal(size=(1000, 5000 * scale))),
        "an array of ten million": frame["amount"].to_numpy(),
        f"a dict of {1_000_000 * scale:,}": dict.fromkeys(range(1_000_000 * scale), "value"),
    }
    for name, value in tables.items():
        yield Row(f"Summarise {name}", seconds(partial(_attach, value)), limit=0.2)
    yield Row("Attach a figure", seconds(partial(_attach, figure)))
    yield Row("Attach a 12-megapixel image", seconds(partial(_attach, gradient)))
    recorded = partial(_attach, frame.head(1_000_000 * scale), digests=True)
    yield Row(f"Summarise and hash {1_000_000 * scale:,} rows, to record", seconds(recorded, 1))

    InteractiveShell.instance().push({f"table_{n}": frame for n in range(1000 * scale)})
    prompt = "Compare @table_1 with `@this`, and write to me@example.org.\n" * 2000 * scale
    yield Row(f"Find mentions in {len(prompt):,} characters", seconds(partial(mentions, prompt)))
    yield Row(f"Complete among {1000 * scale:,} variables", seconds(completions))

    answer = {"value": [{"item": "tea", "count": count} for count in range(10_000 * scale)]}

    def to_frame() -> None:
        schema = Schema(list[Line])
        schema.frame(schema.parse(answer))

    yield Row(f"Validate {10_000 * scale:,} records into a frame", seconds(to_frame))
    yield from _kernel_calls(20 * scale)


def _kernel_calls(calls: int) -> Iterator[Row]:
    """From the model's request for a tool to its result, through `claude` and a real kernel."""
    tools = {
        "run_python": tool_use("mcp__kernel__run_python", code="1 + 1"),
        "inspect_variable": tool_use("mcp__kernel__inspect_variable", name="chat"),
        "a user's function": tool_use("mcp__python__double", number=2),
    }
    with ScriptedModel() as model, closing(Kernel(Path.cwd(), **model.env)) as kernel:
        kernel.run(
            "import statistics, opencli_nb as oc\n"
            "def double(number: int): return 2 * number\n"
            "chat = oc.Chat(kernel=True, tools=[double], mode='allow-all')"
        )
        for name, call in tools.items():
            model.add(Reply(call, times=calls), Reply("Done."))
            took = kernel.run(
                "steps = [step for step in chat.ask('Go').record.steps if step.tool]\n"
                "assert {step.status for step in steps} == {'done'}\n"
                "print(statistics.median(step.duration for step in steps))"
            )
            yield Row(f"One call of {name} while a cell waits", float(took))


def _attach(value: object, *, digests: bool = False) -> None:
    summarise({"value": value}, earlier=[], digests=digests)


def _mixed_frame(rows: int) -> pd.DataFrame:
    generator = np.random.default_rng(0)
    words = pd.Series([f"customer note {number}" for number in range(100_000)])
    picks = generator.integers(0, len(words), rows)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "amount": generator.normal(size=rows),
            "count": pd.array(picks, dtype="Int64"),
            "paid": picks % 2 == 0,
            "when": pd.date_range("2020-01-01", periods=rows, freq="s", tz="UTC"),
            "region": pd.Categorical.from_codes(picks % 3, ["north", "south", "west"]),
            "note": words.array.take(picks),
            "legacy": pd.Series(words.to_numpy(dtype=object)[picks], dtype=object),
        }
    )
