"""An interrupt at any moment of a wait leaves the runner free."""

import subprocess
import sys

import pytest

INTERRUPTING = """
import random, signal, sys
from concurrent.futures import Future
from opencli_nb.agent import runner
from opencli_nb.chat import person

person.LAP_SECONDS = 0  # so that an interrupt falls into our code, and not into its sleep
signal.signal(signal.SIGALRM, signal.default_int_handler)
moments = random.Random(1)
runner.loop()


def interrupt_soon():
    if not armed:
        armed.append(True)
        signal.setitimer(signal.ITIMER_REAL, moments.uniform(0.0001, 0.0003))


for _ in range(2000):
    future = Future()
    armed = []
    try:
        while True:
            {wait}
    except KeyboardInterrupt:
        pass
    runner.call(future.set_result, None)
print("free")
"""
WAITS = ["person.poll(future, interrupt_soon)", "interrupt_soon(); runner.call(int)"]


@pytest.mark.parametrize("wait", WAITS)
def test_an_interrupted_wait_does_not_hang_the_runner(wait):
    script = INTERRUPTING.format(wait=wait)
    ended = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert ended.stdout == "free\n", ended.stderr
