"""A retry, a fork and a steered message, late in a chat, and reading a plan's limits."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator
from os import environ, mkfifo
from pathlib import Path

import opencli_nb as oc
from benchmarks.report import Row, seconds
from opencli_nb.agent import plan_readings
from opencli_nb.testing import Reply, ScriptedModel, tool_use
from tests.waiting import until

REPEATS = 9
# The shell waits on a pipe, so that it ends the moment that it is told to.
WAITS = tool_use("Bash", command="touch started; read line < pipe")


def measure(scale: int) -> Iterator[Row]:
    (folder := Path("project")).mkdir()
    turns = 50 * scale
    with ScriptedModel() as model:
        environ.update(model.env)
        with oc.Chat(folder=folder, mode="allow-all") as chat:
            for number in range(turns):
                chat.ask(f"Message {number}")
            late = f"after {turns} turns"
            yield Row(f"A retry, until it has answered, {late}", seconds(lambda: retry(chat)))
            yield Row("Bringing back what it replaced", seconds(lambda: bring_back(chat)))
            yield Row(f"A fork, {late}", seconds(chat.fork))
            yield Row("A fork and its first answer", seconds(lambda: chat.fork().ask("Go on")))
            mkfifo(folder / "pipe")
            for name, steer in (("a steered message", True), ("no message", False)):
                times = [next_request(chat, model, folder, steer=steer) for _ in range(REPEATS)]
                job = f"From a command's end to the next request, with {name}"
                yield Row(job, statistics.median(times))
    yield from limits(10_000 * scale)


def retry(chat: oc.Chat) -> None:
    chat.turns[-1].retry()


def bring_back(chat: oc.Chat) -> None:
    chat.turns[-1].bring_back()


def next_request(chat: oc.Chat, model: ScriptedModel, folder: Path, *, steer: bool) -> float:
    model.add(Reply(WAITS))
    turn = chat.send("Average it")
    until((folder / "started").exists)
    (folder / "started").unlink()
    if steer:
        chat.send("Use the median", steer=True)
    start = time.time()
    (folder / "pipe").write_text("\n")
    turn.wait()
    request = [request for request in model.requests if request.kind == "main"][-1]
    assert ("Use the median" in request.newest_turn) == steer
    model.requests.clear()
    return request.at - start


def limits(readings: int) -> Iterator[Row]:
    window = plan_readings.Window(used=0.5, resets_at=time.time() + 3600)
    reading = plan_readings.Reading(
        plan_readings.VERSION,
        seen_at=time.time(),
        home=plan_readings.this_home(),
        account="0",
        windows={"five_hour": window, "seven_day": window},
    )
    for _ in range(readings):
        plan_readings.keep(reading)
    assert len(oc.limits()) == 2
    yield Row(f"`oc.limits()`, with {readings:,} readings", seconds(oc.limits))
    yield Row("The same with `history=True`", seconds(lambda: oc.limits(history=True)))
