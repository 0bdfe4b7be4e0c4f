"""Ending code on the kernel's main thread from another thread, without ever hitting a cell."""

from __future__ import annotations

import ctypes
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from types import FrameType
from typing import Any

from opencli_nb.agent.python_tools import ToolResult
from opencli_nb.notebook import new_pages
from opencli_nb.notebook.kernel import current_kernel, read_waiting_messages, reads_on_a_thread

_POLITE_STOPS = 3  # after these, `except:` no longer holds the code, and `finally:` may be cut
_POLL_SIGNAL = getattr(signal, "SIGURG", signal.SIGTERM)  # one that nothing else here uses
_current: ContextVar[Stoppable | None] = ContextVar("stoppable", default=None)


class Stopped(KeyboardInterrupt):
    """Stop was pressed. A plain KeyboardInterrupt is the user's interrupt of the kernel."""


def raise_if_interrupted() -> None:
    """For after code that may swallow an interrupt, as `!command` and some training loops do."""
    work = _current.get()
    if work and work.interruption:
        raise work.interruption


class Stoppable:
    def __init__(self, work: Callable[[], ToolResult]) -> None:
        self.thread: threading.Thread | None = None  # set while the work runs
        self.interruption: type[KeyboardInterrupt] | None = None
        self._work = work
        self._stops = 0
        self._polling = False
        self._signalling = threading.Lock()

    def run(self) -> ToolResult:
        with ExitStack() as restore:
            if threading.current_thread() is threading.main_thread():
                restore.enter_context(new_pages.agent_at_work())
                # An idle kernel ignores SIGINT, so it needs a handler even for its usual effect.
                handlers: dict[int, Any] = {signal.SIGINT: self._interrupt}
                if not reads_on_a_thread(current_kernel()):
                    handlers[_POLL_SIGNAL] = self._poll
                for number, handler in handlers.items():
                    restore.callback(signal.signal, number, signal.signal(number, handler))
            restore.callback(_current.reset, _current.set(self))
            restore.callback(self._settle, sys.gettrace())
            try:
                self.thread = threading.current_thread()
                return self._enter()
            finally:
                self.thread = None

    def stop(self) -> None:
        with self._signalling:
            self._stops += 1
            self.interruption = Stopped
            thread = self.thread
            if thread is threading.main_thread():
                _signal_main_thread(signal.SIGINT)
            elif thread:
                target = ctypes.c_ulong(thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(target, ctypes.py_object(Stopped))

    def let_clicks_in(self) -> None:
        """ipykernel 6 reads clicks on the thread that the work is using, so Stop needs a way in."""
        with self._signalling:
            if self.thread is threading.main_thread() and not reads_on_a_thread(current_kernel()):
                _signal_main_thread(_POLL_SIGNAL)

    def _enter(self) -> ToolResult:
        raise_if_interrupted()
        return self._work()

    def _settle(self, trace: Any) -> None:
        """Let a signal that is on its way reach our handler before a cell's is put back."""
        with self._signalling:
            stopped = self._stops
        if stopped:
            sys.settrace(trace)
            time.sleep(0.01)

    def _interrupt(self, _number: int, frame: FrameType | None) -> None:
        if self.thread is None or self._polling:
            return
        if self._stops > _POLITE_STOPS:
            # An exception from a trace function is raised inside the `except:` block itself.
            sys.settrace(lambda *_: None)
            while frame and frame.f_code is not Stoppable._enter.__code__:
                module = frame.f_globals.get("__name__", "")
                if not module.startswith(("opencli_nb.", "contextlib")):
                    frame.f_trace = _raise_at_next_line
                frame = frame.f_back
        self.interruption = self.interruption or KeyboardInterrupt
        raise self.interruption

    def _poll(self, _number: int, _frame: FrameType | None) -> None:
        if self.thread is None or self._polling:
            return
        self._polling = True  # an exception now could lose a message
        try:
            read_waiting_messages()
            new_pages.answer()
        finally:
            self._polling = False


def _raise_at_next_line(_frame: FrameType, event: str, _argument: object) -> Any:
    if event == "line":
        raise Stopped
    return _raise_at_next_line


def _signal_main_thread(number: signal.Signals) -> None:
    """A real signal also wakes a blocked system call."""
    signal.pthread_kill(threading.main_thread().ident or 0, number)
