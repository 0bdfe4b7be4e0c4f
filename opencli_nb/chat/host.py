"""What a chat needs from the program around it. This is a plain script; a kernel has its own."""

from __future__ import annotations

import asyncio
import concurrent.futures
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.chat.terminal import ask_in_terminal
from opencli_nb.conversation import model
from opencli_nb.errors import OpencliError

if TYPE_CHECKING:
    from opencli_nb.chat.chat import Chat

_LOOK_SECONDS = 0.05
_one_prompt_at_a_time = threading.Lock()


class Host:
    def present(self, chat: Chat, turn: model.Turn) -> bool:
        """Whether a person can answer this turn's requests. Called on the sender's thread."""
        return bool(sys.stdin and not sys.stdin.closed and sys.stdin.isatty())

    def wait(self, chat: Chat, future: Future[Any], timeout: float | None) -> None:
        """Return when the future is done, or raise `TimeoutError`."""
        started = time.monotonic()
        while not concurrent.futures.wait([future], _LOOK_SECONDS).done:
            self._prompt(chat)
            if timeout is not None and time.monotonic() - started > timeout:
                raise TimeoutError

    async def wait_async(self, chat: Chat, future: Future[Any]) -> None:
        awaited = asyncio.wrap_future(future)
        while not (await asyncio.wait([awaited], timeout=_LOOK_SECONDS))[0]:
            if chat.requests:
                await asyncio.to_thread(self._prompt, chat)

    def display(self, chat: Chat) -> None:
        print(repr(chat))

    def notebook_path(self) -> Path | None:
        return None

    def cell_times(self) -> list[tuple[float, float | None]]:
        """When the user's own code began and ended, where that is known."""
        return []

    def mentions(self, prompt: str, folder: Path) -> dict[str, object]:
        """The values that a prompt names with `@`. A file of `folder` is no value."""
        return {}

    def kernel_tools(self, chat: Chat) -> list[PythonTool]:
        raise OpencliError("`kernel=True` needs a Jupyter kernel. In a script, pass `tools=`.")

    def function_tool(self, chat: Chat, function: Callable[..., object]) -> PythonTool:
        from opencli_nb.values.functions import as_tool

        return as_tool(function)

    def shows(self, chat: Chat) -> bool:
        """Whether a person has the chat's widget before them. Called on the runner."""
        return False

    def settle(self, options: dict[str, Any]) -> dict[str, Any]:
        """The options that a new chat really gets."""
        return options

    def before_turn(self, chat: Chat) -> None:
        """Called on the runner. An `OpencliError` fails the turn."""

    def after_turn(self, chat: Chat, turn: model.Turn) -> None:
        """Called on the runner."""

    def _prompt(self, chat: Chat) -> None:
        with _one_prompt_at_a_time:
            for request in chat.requests[:1]:
                chat.answer(request.id, ask_in_terminal(request))


_host = Host()


def current_host() -> Host:
    return _host


def running_notebook() -> Path | None:
    path = _host.notebook_path()
    return path.resolve() if path else None


def set_host(host: Host) -> None:
    global _host
    _host = host
