"""Chats that another process owns: a token's way to a view, and the service's start and upkeep."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import opencli_nb as oc
from benchmarks.chat import first_token
from benchmarks.report import Row, seconds
from opencli_nb.chat import registry
from opencli_nb.service.control import service_process, service_status, stop_service
from opencli_nb.testing import Reply, ScriptedModel
from tests.sessions import on_step
from tests.waiting import until

# The monotonic clock is the same in every process of a machine.
WATCHING = """
import json, sys, time, opencli_nb as oc
from tests.sessions import on_step
chat, arrivals = oc.Chat("timed", folder="project"), {}
on_step(chat, lambda step: arrivals.setdefault(len(step.text), time.monotonic()))
print(flush=True)
input()
print(json.dumps(arrivals))
"""


def measure(scale: int) -> Iterator[Row]:
    (folder := Path("project")).mkdir()
    with ScriptedModel() as model:
        os.environ.update(model.env)
        try:
            yield from tokens(folder, model, words=2000 * scale)
            yield from detached(folder, model, turns=50 * scale)
            yield from idle()
        finally:
            stop_service()


def tokens(folder: Path, model: ScriptedModel, words: int) -> Iterator[Row]:
    with oc.Chat("timed", folder=folder) as chat:
        here: dict[int, float] = {}
        # Before the chat has an owner, so that this is told ahead of the socket.
        on_step(chat, lambda step: here.setdefault(len(step.text), time.monotonic()))
        chat.ask("Hello")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", WATCHING], **pipes) as view:
            view.stdout.readline()
            model.add(Reply("word " * words, chunk_delay=0.005))
            chat.ask("Go on")
            there = json.loads(view.communicate("\n")[0])
    added = [when - here[int(size)] for size, when in there.items()]
    job = f"Added to a token by a view in another process, {len(added):,} tokens"
    yield Row(f"{job}, median", statistics.median(added), limit=0.005)
    yield Row("The same, 99th percentile", statistics.quantiles(added, n=100)[-1], limit=0.005)


def detached(folder: Path, model: ScriptedModel, turns: int) -> Iterator[Row]:
    chat = oc.Chat("detached", folder=folder, detached=True)
    yield Row("First token of a detached chat, with the service's start", first_token(chat))
    with oc.Chat(folder=folder, detached=True) as further:
        yield Row("First token of a further detached chat", first_token(further))
    with oc.Chat(folder=folder) as own:
        pairs = [(first_token(chat), first_token(own)) for _ in range(turns)]
    ours, theirs = map(statistics.median, zip(*pairs[1:], strict=True))
    yield Row(
        "First token of a later message, detached", ours, peer="in this process", theirs=theirs
    )

    def reopen() -> None:
        registry.close_all()
        assert len(oc.Chat("detached", folder=folder).turns) == turns + 1

    yield Row(f"Opening a chat of {turns} turns that the service owns", seconds(reopen))
    chat = oc.Chat("detached", folder=folder)
    modes = itertools.cycle(["read", "ask"])
    yield Row("Changing its mode", seconds(lambda: setattr(chat, "mode", next(modes))))
    command = [sys.executable, "-m", "opencli_nb.cli", "service", "status"]
    yield Row("`opencli-nb service status`", seconds(lambda: subprocess.check_output(command)))
    yield Row("Stopping the service, with a `claude`", seconds(stop_service, repeats=1))


def idle() -> Iterator[Row]:
    with subprocess.Popen([sys.executable, "-m", "opencli_nb.cli", "service", "run"]):
        until(lambda: (now := service_status()) and now.keepers)
        service = service_process()
        share = service.cpu_percent(interval=20)
        yield Row("The idle service's CPU", share, "%", limit=1)
        yield Row("Its memory, before any chat", service.memory_info().rss / 1e6, "MB")
        stop_service()
