"""The one thread and event loop on which every agent runs.

Cells block the kernel's own loop, so agents cannot live there. Chats change only on this loop,
which is why they need no locks.
"""

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures import thread as thread_pools
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from opencli_nb.errors import OpencliError

T = TypeVar("T")

_THREAD_NAME = "opencli-nb runner"
_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_pid = 0  # of the process that has the thread
_tasks: set[asyncio.Task[Any]] = set()  # the loop itself keeps only weak references


def loop() -> asyncio.AbstractEventLoop:
    global _loop, _pid
    if _loop and _pid != os.getpid():
        raise OpencliError(
            "Chats cannot run in a fork of a process that has used one. They already run side by "
            "side with `chat.send()` and `oc.map()`; or use multiprocessing's `spawn` method."
        )
    with _starting:
        if _loop is None:
            _pid = os.getpid()
            _loop = asyncio.new_event_loop()
            # Users' `approve` functions may block their threads for as long as they like.
            _loop.set_default_executor(ThreadPoolExecutor(64, "opencli-nb worker"))
            # Connections stay open to the end, and asyncio would report each one's task as lost.
            atexit.register(_loop.set_exception_handler, lambda *_: None)
            threading.Thread(target=_loop.run_forever, name=_THREAD_NAME, daemon=True).start()
        return _loop


def on_runner() -> bool:
    return threading.current_thread().name == _THREAD_NAME


def python_is_exiting() -> bool:
    """The runner goes on for a moment after that begins, as at a kernel's restart."""
    # Thread pools refuse work from then on, and the main thread ends only after theirs have.
    return thread_pools._shutdown  # noqa: SLF001


def before_exit(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Run it on the runner when this program ends, and wait for it unless Ctrl-C is pressed."""

    def wait() -> None:
        if _pid == os.getpid():
            with suppress(KeyboardInterrupt):
                submit(work()).result()

    # As `concurrent.futures` does. By the time of `atexit`, worker threads take no more work.
    threading._register_atexit(wait)  # type: ignore[attr-defined]  # noqa: SLF001


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run a coroutine on the runner, from any thread."""
    # An empty context keeps the calling cell's identity out of work that outlasts it.
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, loop())


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """On the runner: start work that nobody need wait for."""
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


def soon(function: Callable[..., object], *arguments: object) -> None:
    """Call a function on the runner without waiting for it."""
    loop().call_soon_threadsafe(function, *arguments, context=contextvars.Context())


def call(function: Callable[..., T], *arguments: object) -> T:
    """Call a quick function on the runner and return its result."""
    if on_runner():
        return function(*arguments)

    outcome: Future[T] = Future()
    # The caller waits on this, as an interrupt could leave a future locked against the runner.
    finished: SimpleQueue[None] = SimpleQueue()

    def work() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)
        finished.put(None)

    soon(loop().call_soon, work)  # two steps, so as not to overtake what `submit` has started
    finished.get()
    return outcome.result()
