"""The service as a process: being the only one, its log, and its end."""

import logging
import os
import signal
import sys
import threading
import time

from filelock import BaseFileLock

from opencli_nb.agent import runner
from opencli_nb.chat.remote.service import log_path, socket_path
from opencli_nb.files import make_private_folder
from opencli_nb.logs import log
from opencli_nb.service.service import Service
from opencli_nb.stored import try_lock
from opencli_nb.wire import sockets

_LARGEST_LOG = 5_000_000  # bytes; beyond that it begins afresh at the next start
_SECONDS_FOR_THE_LAST_ONE = 30  # which has stopped listening, and is ending its agents
_SECONDS_TO_END = 8
# A shell starts a background job with two of these ignored, which commands would inherit.
_ENDINGS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)


def serve_on_demand() -> None:
    """Its starter has sent its errors to the log, and waits for its output to be closed."""
    lock = _be_the_only_one()
    if lock is None:
        return
    _begin_log()
    ending = threading.Event()
    for number in _ENDINGS:
        signal.signal(number, lambda *_: ending.set())
    service = runner.call(Service, ending.set)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    log.info("Started as process %d, with opencli-nb %s", os.getpid(), sockets.version())
    ending.wait()
    try:
        runner.submit(service.end()).result(_SECONDS_TO_END)
    finally:
        log.info("Ended")
        os._exit(0)  # no thread may hold it up, and the guards end whatever is left


def _be_the_only_one() -> BaseFileLock | None:
    """None if another has started."""
    make_private_folder(log_path().parent)
    deadline = time.monotonic() + _SECONDS_FOR_THE_LAST_ONE
    while not (lock := try_lock(log_path())):
        if sockets.is_listening(socket_path()):
            return None
        if time.monotonic() > deadline:
            sys.exit(
                f"Another service holds {log_path().with_suffix('.lock')}, and does not answer"
            )
        time.sleep(0.02)
    return lock


def _begin_log() -> None:
    if log_path().exists() and log_path().stat().st_size > _LARGEST_LOG:
        os.truncate(log_path(), 0)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
