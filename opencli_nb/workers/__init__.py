"""Running functions in other Python processes, or in this one if those are lost.

Workers are started afresh. A kernel has threads, so forking it is unsafe, and `multiprocessing`
would run a user's unguarded script again.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from opencli_nb.logs import log, swallowing

T = TypeVar("T")
FEW_FILES = 100  # up to here, staying in this process is quicker than starting another
CORES = min(os.cpu_count() or 1, 8)
IDLE_SECONDS = 600  # then a worker ends, which frees its memory and its watches

_SCRIPT = Path(__file__).with_name("serve.py")
_THIS_IS_A_WORKER = sys.argv[:1] == [str(_SCRIPT)]


class WorkerLost(Exception):
    """It could not be started, or someone ended it."""


class Worker:
    """One process. A `lasting` one collects its garbage, ends when idle, and holds no folder."""

    def __init__(self, *, lasting: bool) -> None:
        try:
            isolated_and_quick = [sys.executable, "-I", "-S"]
            self._process = subprocess.Popen(
                [
                    *isolated_and_quick,
                    _SCRIPT,
                    str(IDLE_SECONDS if lasting else 0),
                    *_module_paths(),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=sys.prefix if lasting else None,
                start_new_session=True,  # interrupting the kernel must not reach it
            )
        except OSError as error:
            raise WorkerLost from error

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        process = self._process
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps((function, arguments)))
            process.stdin.flush()
            result: T | Exception = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            raise WorkerLost from error
        if isinstance(result, Exception):
            raise result
        return result

    def stop(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


def _module_paths() -> list[Path]:
    """Modules in the current folder may be a stranger's, or the agent's, unless we are there."""
    ours = Path(__file__).parents[2]
    here = Path.cwd()
    paths = [*(Path(path or here) for path in sys.path), ours]
    return [path for path in paths if path == ours or (path.is_absolute() and path != here)]


_idle: list[Worker] = []
_remembering: list[Worker] = []  # one at most
_remembering_is_free = threading.Lock()


def call(files: int, function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, in a worker if it will touch more than a few `files`.

    Every system call gives up the GIL, and beside a busy cell a thread waits 5 ms to get it back.
    Listing 10,000 files would then take minutes.
    """
    if files <= FEW_FILES:
        return function(*arguments)
    return call_elsewhere(function, *arguments)


def call_elsewhere(function: Callable[..., T], *arguments: Any) -> T:
    """In a worker, however little there is to do."""
    if _THIS_IS_A_WORKER:
        return function(*arguments)
    return _call_in_any_of(_idle, function, *arguments)


def call_in_the_same(function: Callable[..., T], *arguments: Any) -> T:
    """In the same worker each time, for a function that is quicker if it remembers."""
    with _remembering_is_free:
        return _call_in_any_of(_remembering, function, *arguments)


def _call_in_any_of(kept: list[Worker], function: Callable[..., T], *arguments: Any) -> T:
    """One that was kept may have ended since. The last resort is this process."""
    while kept:
        try:
            worker = kept.pop()
        except IndexError:  # another thread has taken it
            break
        with swallowing(WorkerLost):
            return _call_and_keep(worker, kept, function, *arguments)
    with swallowing(WorkerLost):
        return _call_and_keep(Worker(lasting=True), kept, function, *arguments)
    return function(*arguments)


def _call_and_keep(
    worker: Worker, kept: list[Worker], function: Callable[..., T], *arguments: Any
) -> T:
    try:
        result = worker.call(function, *arguments)
    except BaseException:  # after an interrupt, its answer would go to the next caller
        worker.stop()
        raise
    kept.append(worker)
    return result


@atexit.register
def _stop_idle() -> None:
    for kept in (_idle, _remembering):
        while kept:
            kept.pop().stop()


def _leave_to_the_parent() -> None:
    """After a fork, two processes would read each other's answers."""
    global _idle, _remembering, _remembering_is_free
    _parents.extend(_idle + _remembering)
    _idle = []
    _remembering = []
    _remembering_is_free = threading.Lock()


_parents: list[Worker] = []  # kept, since collecting one warns that it still runs
os.register_at_fork(after_in_child=_leave_to_the_parent)


def share(
    function: Callable[[bytes], T], jobs: Sequence[bytes], meanwhile: Callable[[], object]
) -> Generator[tuple[int, T], None, None]:
    """Each job's number and result, as they come. Closing the generator ends the processes."""
    started: list[Worker] = []
    free: SimpleQueue[Worker] = SimpleQueue()

    def run(job: bytes) -> T:
        if not started:
            raise WorkerLost
        worker = free.get()
        try:
            return worker.call(function, job)
        finally:
            free.put(worker)

    with ThreadPoolExecutor(CORES) as pool:
        try:
            with swallowing(WorkerLost):  # those that did start take all the jobs
                for _ in jobs[:CORES]:
                    started.append(Worker(lasting=False))
                    free.put(started[-1])
            numbers = {pool.submit(run, job): number for number, job in enumerate(jobs)}
            meanwhile()
            for future in as_completed(numbers):
                number = numbers[future]
                try:
                    result = future.result()
                except WorkerLost:
                    log.debug("A worker was lost, so its job is done here", exc_info=True)
                    result = function(jobs[number])
                yield number, result
        finally:
            for worker in started:
                worker.stop()
