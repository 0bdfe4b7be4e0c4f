"""Importing, the first token, long chats and many chats, against an instant scripted model."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from os import environ
from pathlib import Path

import opencli_nb as oc
from benchmarks.report import Row, seconds
from opencli_nb.agent.discovery import find_claude
from opencli_nb.chat import registry
from opencli_nb.testing import Reply, ScriptedModel
from tests.sessions import on_step

OUR_SCRIPT = """
import opencli_nb as oc
print(oc.Chat().ask("Hello").text, flush=True)
"""
SDK_SCRIPT = """
import asyncio, sys
import claude_agent_sdk as sdk

async def main():
    options = sdk.ClaudeAgentOptions(cli_path=sys.argv[1])
    async for message in sdk.query(prompt="Hello", options=options):
        if isinstance(message, sdk.ResultMessage):
            print(message.result, flush=True)

asyncio.run(main())
"""
# The floor for a chat, as `claude` answers only once its sandbox has started.
SANDBOXED_SCRIPT = SDK_SCRIPT.replace("cli_path=", 'sandbox={"enabled": True}, cli_path=')


def measure(scale: int) -> Iterator[Row]:
    yield Row("`import opencli_nb`", statistics.median(import_time() for _ in range(9)), limit=0.05)
    (folder := Path("project")).mkdir()
    with ScriptedModel() as model:
        environ.update(model.env)
        yield from first_answers(folder)
        yield from first_tokens(folder)
        yield from long_chat(folder, model, 50 * scale)
        yield from many_chats(folder, model, 2 * scale)


def import_time() -> float:
    code = "import time; t = time.perf_counter(); import opencli_nb; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def first_answers(folder: Path) -> Iterator[Row]:
    scripts = OUR_SCRIPT, SDK_SCRIPT, SANDBOXED_SCRIPT
    rounds = [[first_answer(script, folder) for script in scripts] for _ in range(12)]
    # The first round fills the caches.
    ours, bare, sandboxed = map(statistics.median, zip(*rounds[1:], strict=True))
    job = "First answer in a new script"
    yield Row(job, ours, peer="a bare SDK script", theirs=bare, times_faster=1)
    yield Row(job, ours, peer="the same with the sandbox on", theirs=sandboxed)


def first_answer(script: str, folder: Path) -> float:
    """From the start of Python until the answer is printed."""
    command = [sys.executable, "-c", script, str(find_claude(None).path)]
    start = time.perf_counter()
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        assert process.stdout.readline() == b"OK.\n"
        return time.perf_counter() - start


def first_tokens(folder: Path) -> Iterator[Row]:
    with oc.Chat(folder=folder) as chat:
        yield Row("First token, first message of a Python process", first_token(chat))
        ours, theirs, session_id = [], [], None
        for _ in range(16):  # by turns, so that both meet the same load
            took, session_id = first_token_of_claude_p(folder, session_id)
            theirs.append(took)
            first_token(chat)  # the peer's exit has just pushed our process off the cores
            ours.append(first_token(chat))
    yield Row(
        "First token of a later message",
        statistics.median(ours[1:]),
        peer="`claude -p --resume`",
        theirs=statistics.median(theirs[1:]),
        times_faster=8,
    )
    with oc.Chat(folder=folder) as chat:
        yield Row("First token of a further chat, not started ahead", first_token(chat))


def first_token(chat: oc.Chat) -> float:
    arrivals: list[float] = []
    unsubscribe = on_step(chat, lambda step: step.text and arrivals.append(time.perf_counter()))
    start = time.perf_counter()
    chat.ask("Hello")
    unsubscribe()
    return arrivals[0] - start


def first_token_of_claude_p(folder: Path, session_id: str | None) -> tuple[float, str]:
    command = [str(find_claude(None).path), "-p", "Hello", "--output-format=stream-json"]
    command += ["--verbose", "--include-partial-messages"]
    command += ["--resume", session_id] if session_id else []
    start = time.perf_counter()
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        line = next(line for line in process.stdout if b'"text_delta"' in line)
        took = time.perf_counter() - start
        process.stdout.read()
    return took, json.loads(line)["session_id"]


def long_chat(folder: Path, model: ScriptedModel, turns: int) -> Iterator[Row]:
    chat = oc.Chat("long", folder=folder)
    waits = []
    for _ in range(turns):
        waits.append(first_token(chat))
        model.requests.clear()
    yield Row("First token, turns 2 to 21", statistics.median(waits[1:21]))
    yield Row(f"First token, last 20 of {turns} turns", statistics.median(waits[-20:]))

    model.add(Reply("word " * 2000, chunk_delay=0.05))
    streaming = threading.Event()
    on_step(chat, lambda step: step.text and streaming.set())
    chat.send("Go on")
    streaming.wait()
    yield Row("`chat.stop()`", seconds(chat.stop, repeats=1))
    yield Row("`chat.close()`", seconds(chat.close, repeats=1))

    def reopen() -> None:
        registry.close_all()
        oc.Chat("long", folder=folder)

    yield Row(f"Opening a saved chat of {turns} turns", seconds(reopen))


def many_chats(folder: Path, model: ScriptedModel, count: int) -> Iterator[Row]:
    chats = [oc.Chat(folder=folder) for _ in range(count)]

    def all_at_once() -> None:
        for turn in [chat.send("Hello") for chat in chats]:
            turn.wait().check()

    all_at_once()
    model.respond = lambda request: Reply("word " * 640, chunk_delay=0.01)
    yield Row(f"{count} chats at once, each a 2 s answer in 200 pieces", seconds(all_at_once, 3))
    registry.close_all()
