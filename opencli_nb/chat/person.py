"""Whoever sends messages from Python. This one is at a terminal; `notebook` has Jupyter's."""

import asyncio
import json
import select
import sys
import termios
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from opencli_nb.chat.protocol import Answer, Owner
from opencli_nb.conversation.requests import LEAVES_SANDBOX, Allow, Decision, Deny, Request
from opencli_nb.conversation.tools import label, target
from opencli_nb.text import name_some

_WARNINGS = {
    "unsandboxed": "This runs OUTSIDE the sandbox.",
    "network": "This reaches the NETWORK from the sandbox.",
    "write-outside": "This writes OUTSIDE the chat's own files.",
    "kernel-run": "This runs in your kernel, OUTSIDE every sandbox.",
}
LAP_SECONDS = 0.02
_one_prompt_at_a_time = threading.Lock()


class Person:
    def can_answer(self, chat: Owner) -> bool:
        """Asked on the thread that is about to send a message."""
        return bool(sys.stdin and not sys.stdin.closed and sys.stdin.isatty())

    def has_sent(self, chat: Owner) -> None: ...

    def sees(self, chat: Owner) -> bool:
        """Whether the chat's widget is before them. Asked on the runner."""
        return False

    def is_leaving(self) -> bool:
        """Asked after an interrupt, which is also how Jupyter begins a kernel's restart."""
        return False

    def show(self, chat: Owner, text: str) -> None:
        print(text)

    def wait(self, chat: Owner, future: Future[Any], timeout: float | None) -> None:
        # Even if they cannot answer, a request may wait: for a dashboard, or another's widget.
        is_asked = self.can_answer(chat)
        poll(future, lambda: self.prompt(chat) if is_asked else None, timeout)

    async def wait_async(self, chat: Owner, future: Future[Any]) -> None:
        awaited = asyncio.wrap_future(future)
        while not (await asyncio.wait([awaited], timeout=LAP_SECONDS))[0]:
            if chat.state.requests and self.can_answer(chat):
                await asyncio.to_thread(self.prompt, chat)

    def prompt(self, chat: Owner) -> None:
        """Put the first request that waits to them, in text."""
        with _one_prompt_at_a_time:
            for request in chat.state.requests[:1]:
                try:
                    decision = ask_in_terminal(request, partial(self._read, chat, request))
                except _NoLongerWaits:
                    _say("\nIt no longer waits: it was answered elsewhere, or its turn has ended.")
                else:
                    chat.submit(Answer(request.id, decision)).result()

    def _read(self, chat: Owner, request: Request, question: str) -> str:
        """Like `input()`, but only for as long as the request waits."""
        print(question, end="", flush=True)
        with suppress(OSError):  # an editor's console may have no file to watch
            while not select.select([sys.stdin], [], [], LAP_SECONDS)[0]:
                if all(other.id != request.id for other in chat.state.requests):
                    # What they had begun to type must not answer the next request.
                    with suppress(termios.error):
                        termios.tcflush(sys.stdin, termios.TCIFLUSH)
                    raise _NoLongerWaits
        return input()


class _NoLongerWaits(Exception): ...


def poll(future: Future[Any], lap: Callable[[], None], timeout: float | None = None) -> None:
    """Call `lap` again and again until the future is done, or raise `TimeoutError`."""
    started = time.monotonic()
    # An interrupt inside `concurrent.futures.wait` can leave the future locked, and the runner
    # then hangs as it completes it. A bare lock has no such moment.
    unfinished = threading.Lock()
    unfinished.acquire()
    future.add_done_callback(lambda _: unfinished.release())
    while not unfinished.acquire(timeout=LAP_SECONDS):
        lap()
        if timeout is not None and time.monotonic() - started > timeout:
            raise TimeoutError


def ask_in_terminal(request: Request, read: Callable[[str], str]) -> Decision:
    ask = {"question": _questions, "go-live": _going_live}.get(request.kind, _approval)
    try:
        return ask(request, read)
    except EOFError:
        return Deny()


def _approval(request: Request, read: Callable[[str], str]) -> Decision:
    whole = request.kind in ("tool", "plan")
    shown = request.input.get("plan") or json.dumps(request.input, indent=1, ensure_ascii=False)
    _say(f"\n{label(request.tool)}: {shown if whole else target(request.input)}")
    for line in filter(None, [request.diff, _WARNINGS.get(request.kind)]):
        _say(line)
    for cell in request.cells:
        _say(f"{cell.heading}\n{cell.diff or cell.source}")
    if request.call.runs_cells and request.input.get("restart"):
        _say("This first RESTARTS the kernel, which loses its variables.")
    if request.unrestorable:
        _say(f"No copy is kept of {name_some(request.unrestorable)}: a revert cannot restore that.")
    scope = ", ".join(map(str, request.grants))
    always = f", [a]lways allow {scope}" if scope else ""
    outside = ", run [o]utside the sandbox" if request.sandboxed else ""
    if request.gpu_outside:
        _say("The sandbox has no GPU.")
    reply = read(
        _inert(f"Allow? [y]es{always}{outside}, [n]o, or type a reason to refuse: ")
    ).strip()
    if reply.lower() in ("y", "yes"):
        return Allow(outside=request.kind in LEAVES_SANDBOX)
    if scope and reply.lower() in ("a", "always"):
        return Allow(remember=True)
    if outside and reply.lower() in ("o", "outside"):
        return Allow(unsandboxed=True)
    return Deny("" if reply.lower() in ("n", "no") else reply)


def _going_live(request: Request, read: Callable[[str], str]) -> Decision:
    lines = [f"  {line}" for line in request.input["differences"]]
    _say("\n".join(["\nThis turn differs from its recording:", *lines, request.reason]))
    return Allow() if read("Run it live? [y]es, [n]o: ").strip().lower() in ("y", "yes") else Deny()


def _questions(request: Request, read: Callable[[str], str]) -> Decision:
    answers = {}
    for question in request.input["questions"]:
        options = {str(n): option["label"] for n, option in enumerate(question["options"], 1)}
        _say("\n".join([question["question"], *(f"  {n}. {text}" for n, text in options.items())]))
        reply = read("Numbers, or your own answer: ").strip()
        picked = reply.replace(",", " ").split()
        numbered = picked and all(number in options for number in picked)
        answers[question["question"]] = ", ".join(options[n] for n in picked) if numbered else reply
    return Allow(answers=answers)


def _say(text: str) -> None:
    print(_inert(text))


def _inert(text: str) -> str:
    """An escape sequence could redraw the command that is being approved."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
