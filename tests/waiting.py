import asyncio
import time
from concurrent.futures import ThreadPoolExecutor


def until(condition, timeout=30):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def run_async(coroutine):
    """On a thread: after any browser test, Playwright's loop counts as running on the main one."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()
