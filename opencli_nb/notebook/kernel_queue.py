"""When an agent's work may touch the kernel: between cells, or while a cell waits for that agent.

It runs on the main thread, as cells do, since connections and figures belong to that thread.
"""

import asyncio
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from opencli_nb.agent.python_tools import ToolResult
from opencli_nb.errors import OpencliError
from opencli_nb.notebook.kernel import cell_is_running, current_kernel
from opencli_nb.notebook.kernel_stop import Stoppable

WAIT_LIMIT = 600  # seconds that work waits for a busy kernel
INTERRUPTED = ToolResult("The user interrupted this before it finished.", is_error=True)
_TICK = 0.1


@dataclass(eq=False)
class _KernelJob:
    chat_id: str
    work: Stoppable
    outcome: Future[ToolResult] = field(default_factory=Future)
    offered: bool = False  # the kernel's loop has a callback for it


_waiting: list[_KernelJob] = []
_running: list[_KernelJob] = []  # several only when an agent's code asks another agent
_one_at_a_time = threading.RLock()


async def in_kernel(
    chat_id: str,
    work: Callable[[], ToolResult],
    when_stopped: Callable[[], object] = lambda: None,
) -> ToolResult:
    """Awaited on the runner. Cancelling it withdraws the work, or ends it if it has begun.

    In that last case `when_stopped` is called, on the runner, once the work is over.
    """
    job = _KernelJob(chat_id, Stoppable(work))
    _waiting.append(job)
    outcome = asyncio.wrap_future(job.outcome)
    deadline = time.monotonic() + WAIT_LIMIT
    try:
        while not outcome.done():
            if job.outcome.running():
                job.work.let_clicks_in()
            elif time.monotonic() > deadline and job.outcome.cancel():
                return ToolResult(
                    f"The user's cells kept the kernel busy for {WAIT_LIMIT} s, so nothing ran.",
                    is_error=True,
                )
            elif not job.offered:
                job.offered = True
                current_kernel().io_loop.add_callback(_run_if_idle, job)
            await asyncio.wait([outcome], timeout=_TICK)
        return outcome.result()
    except asyncio.CancelledError:
        if not job.outcome.cancel():
            _stop(job)
            outcome.add_done_callback(lambda _: when_stopped())
        raise
    finally:
        _waiting.remove(job)


def pump(chat_id: str) -> None:
    """Do the work that a chat has asked for. Called again and again by whoever waits for it."""
    here = threading.current_thread()
    if any(job.chat_id == chat_id and job.work.thread is here for job in _running):
        raise OpencliError("Code that a chat is running cannot wait for that chat. Use send().")
    for job in _waiting.copy():
        if job.chat_id == chat_id and _may_run_here():
            _run(job)


def _may_run_here() -> bool:
    """A worker thread may too, if the cell only waits, as it does for a pool that calls `ask()`."""
    main = threading.main_thread()
    if threading.current_thread() is main:
        return True
    frames = sys._current_frames()  # noqa: SLF001 - documented
    doing = frames[main.ident or 0].f_globals.get("__name__")
    return cell_is_running() and doing in ("threading", "selectors")


def _run_if_idle(job: _KernelJob) -> None:
    job.offered = False
    if not cell_is_running() and not _running:
        _run(job)


def _run(job: _KernelJob) -> None:
    if not _one_at_a_time.acquire(blocking=False):
        return
    try:
        is_taken = job.outcome.running() or job.outcome.done()
        if not is_taken and job.outcome.set_running_or_notify_cancel():
            _finish(job)
    finally:
        _one_at_a_time.release()


def _finish(job: _KernelJob) -> None:
    result = INTERRUPTED
    _running.append(job)
    try:
        result = job.work.run()
    except KeyboardInterrupt:
        pass  # which `result` says already
    except (Exception, asyncio.CancelledError) as error:
        result = ToolResult(f"{type(error).__name__}: {error}", is_error=True)
    finally:
        _running.remove(job)
        job.outcome.set_result(result)
    if job.work.interruption is KeyboardInterrupt:
        # A waiting cell gets it the kernel's own way. Raised in a task, it would end the loop.
        signal.raise_signal(signal.SIGINT)


def _stop(job: _KernelJob) -> None:
    if not job.outcome.done():
        job.work.stop()
        asyncio.get_running_loop().call_later(0.5, _stop, job)
