"""Sharing a long read among processes.

They are started afresh: a kernel has threads, so forking it is unsafe, and `multiprocessing`
would run a user's unguarded script again.
"""

from __future__ import annotations

import marshal
import os
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path

from msgspec import msgpack

from opencli_nb.catalog.worker import Batch, Done, read_batch

MOST_WORKERS = 8
_START = (  # nothing in a worker makes cycles
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[1:];"
    "import opencli_nb.catalog.worker as w; w.serve()"
)


def worker_count() -> int:
    return min(os.cpu_count() or 1, MOST_WORKERS)


def read_apart(
    batches: list[Batch], meanwhile: Callable[[], object]
) -> Generator[tuple[Batch, Done], None, None]:
    """Results as they come. Closing the generator ends the processes."""
    waiting = deque(batches)
    finished: queue.SimpleQueue[tuple[Batch, Done | None] | None] = queue.SimpleQueue()
    processes: list[subprocess.Popen[bytes]] = []
    feeders: list[threading.Thread] = []
    try:
        with suppress(OSError):
            for _ in range(min(worker_count(), len(batches))):
                processes.append(_start())
                feeders.append(
                    threading.Thread(target=_feed, args=(processes[-1], waiting, finished))
                )
                feeders[-1].start()
        meanwhile()
        for _ in feeders:
            while result := finished.get():
                batch, done = result
                # What stopped a worker, such as a full disk, is met again here and raised.
                yield batch, done or read_batch(batch)
        for batch in waiting:
            yield batch, read_batch(batch)
    finally:
        for process in processes:
            process.kill()
        for feeder in feeders:
            feeder.join()


def _start() -> subprocess.Popen[bytes]:
    # Without `site` it starts sooner. The current folder may hold anything, so it is left out.
    paths = [path for path in sys.path if path and path != os.getcwd()]  # noqa: PTH109
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _START, *paths, str(Path(__file__).parents[2])],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def _feed(
    process: subprocess.Popen[bytes],
    waiting: deque[Batch],
    finished: queue.SimpleQueue[tuple[Batch, Done | None] | None],
) -> None:
    assert process.stdin and process.stdout
    try:
        with suppress(IndexError, OSError), process:
            while batch := waiting.popleft():
                try:
                    marshal.dump(msgpack.encode(batch), process.stdin)
                    process.stdin.flush()
                    finished.put((batch, msgpack.decode(marshal.load(process.stdout), type=Done)))
                except (OSError, EOFError, ValueError):
                    finished.put((batch, None))
                    return
    finally:
        finished.put(None)
