"""All that we ask of ipykernel, and the only place that reaches into its private parts."""

from __future__ import annotations

import asyncio
import json
import os
import secrets
import sys
import threading
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import nest_asyncio2  # the original loses queued cells on ipykernel 7, and breaks on Python 3.14

from opencli_nb.conversation.model import Json
from opencli_nb.logs import swallowing

_early_handlers: dict[str, Callable[[Json], None]] = {}
_peeking = False
_arrival_listeners: list[Callable[[Arrival], None]] = []
_reading = threading.Lock()  # a signal handler may ask while a read is under way
_SECONDS_FOR_THE_SERVER = 2
_SECONDS_AHEAD = 0.1  # the kernel's own handling of a message would slow ours, as both need the GIL


def current_kernel() -> Any:
    """The kernel that this process is, or None in a script or a terminal."""
    ipython = sys.modules.get("IPython")
    return getattr(ipython and ipython.get_ipython(), "kernel", None)


def cell_is_running() -> bool:
    """True during a cell's `await` too, when the kernel's loop is free but the cell is not done."""
    return bool(current_kernel().shell.display_trap._nested_level)  # IPython 8 has no `is_active`


@dataclass(frozen=True)
class Cell:
    """One run of a cell. What is shown through it lands in that cell, from any thread."""

    request: Json

    @classmethod
    def running(cls) -> Cell:
        kernel = current_kernel()
        return cls(kernel.get_parent("shell") if kernel else {})

    @property
    def run_id(self) -> str:
        return str(self.request.get("header", {}).get("msg_id", ""))

    @property
    def id(self) -> str | None:
        """The same for each run of one cell, where the front end tells."""
        return self.request.get("metadata", {}).get("cellId")  # type: ignore[no-any-return]

    @property
    def attended(self) -> bool:
        """Whether a person is there to click. nbconvert and nbval say that nobody can type."""
        return bool(self.request.get("content", {}).get("allow_stdin"))

    @property
    def on_a_page(self) -> bool:
        """Whether a widget would be seen. A widget's own callback has a page, but no stdin."""
        return self.attended or self.request.get("msg_type") == "comm_msg"

    def show(self, data: Json) -> str:
        """Add an output, and return the id by which to update it."""
        display_id = secrets.token_hex(8)
        if threading.current_thread() is threading.main_thread():
            sys.stdout.flush()  # what the cell has printed comes first
        _publish(self, "display_data", data, display_id)
        return display_id

    def update(self, display_id: str, data: Json) -> None:
        # nbconvert listens only to the cell that it is running, which may be a later one by now.
        sender = self if self.on_a_page else Cell.running()
        _publish(sender, "update_display_data", data, display_id)


def _publish(cell: Cell, kind: str, data: Json, display_id: str) -> None:
    transient = {"display_id": display_id}
    # Metadata is saved, so a page that was reloaded can still tell which output an update is for.
    metadata = {"opencli_nb": transient} if cell.on_a_page else {}
    publish(kind, {"data": data, "metadata": metadata, "transient": transient}, cell.request)


def publish(kind: str, content: Json, parent: Json, buffers: list[bytes] | None = None) -> None:
    """Send a message to every page."""
    kernel = current_kernel()
    kernel.session.send(kernel.iopub_socket, kind, content, parent=parent, buffers=buffers)


def execution_count() -> int | None:
    """The number that the running cell will have."""
    result = current_kernel().shell.displayhook.exec_result
    return result.execution_count if result else None


@dataclass(frozen=True)
class Published:
    """A message on its way to the pages."""

    kind: str
    date: str
    parent_id: str
    content: bytes  # JSON, which may be large


def can_watch() -> bool:
    """Whether `watch_published` and `watch_arrivals` know this kernel's insides."""
    publisher = getattr(current_kernel(), "iopub_thread", None)
    return hasattr(publisher, "_really_send") and can_deliver_early()


def watch_published(listener: Callable[[Published], None]) -> None:
    """Have `listener` called with each message, in order, on the thread that publishes them."""
    kernel = current_kernel()
    send = kernel.iopub_thread._really_send

    def watch(frames: list[Any], *arguments: Any, **named: Any) -> None:
        send(frames, *arguments, **named)
        with swallowing(Exception):
            _, (_, header, parent, _, content, *_) = kernel.session.feed_identities(frames)
            about = json.loads(header)
            parent_id = json.loads(parent).get("msg_id", "")
            listener(Published(about["msg_type"], about["date"], parent_id, content))

    kernel.iopub_thread._really_send = watch


def between_messages(work: Callable[[], object]) -> None:
    """Do `work` on the thread that publishes, after all that has been sent so far."""

    def carefully() -> None:
        with swallowing(Exception):
            work()

    current_kernel().iopub_thread.schedule(carefully)


def publish_at_once(kind: str, content: Json, parent: Json) -> None:
    """For `between_messages`: no other message gets in ahead of this one."""
    kernel = current_kernel()
    message = kernel.session.msg(kind, content, parent=parent)
    kernel.iopub_thread._really_send(kernel.session.serialize(message))


@dataclass(frozen=True)
class Arrival:
    """A page's message, before the kernel gets to it."""

    message: Json
    sender: list[bytes]

    def reply(self, kind: str, content: Json) -> None:
        """Answer ahead of the kernel. Pages ignore its own, later reply."""
        kernel = current_kernel()
        stream = kernel.shell_stream
        send = partial(kernel.session.send, stream.socket, kind, content, self.message, self.sender)
        if reads_on_a_thread(kernel):
            stream.io_loop.add_callback(send)
        else:
            send()
        publish("status", {"execution_state": "idle"}, self.message)  # which ends the request


def deliver_early(comm_id: str, handler: Callable[[Json], None]) -> None:
    """Hand a widget's custom messages to `handler` as they arrive, even while a cell runs.

    Each still reaches the widget later, the usual way. `handler` may be called on the thread that
    reads the kernel's socket, so it must only enqueue.
    """
    _early_handlers[comm_id] = handler
    can_deliver_early()


@cache
def open_the_control_line() -> bool:
    """Whether pages should copy their messages to the control socket, where we now take them.

    On ipykernel 6 only that socket has a thread of its own, which reads while a cell runs.
    """
    kernel = current_kernel()
    stream: Any = getattr(kernel, "control_stream", None)
    forward = getattr(stream, "_recv_callback", None)
    if forward is None or reads_on_a_thread(kernel):
        return False

    def take(frames: list[Any]) -> Any:
        with swallowing(Exception):  # whatever else it is, the kernel must get it
            if _hand_to_widget(_peek_at(kernel.session, frames).message):
                return None
        return forward(frames)

    stream.io_loop.add_callback(stream.on_recv, take, copy=False)
    return True


def stop_delivering(comm_id: str) -> None:
    _early_handlers.pop(comm_id, None)


def watch_arrivals(listener: Callable[[Arrival], None]) -> None:
    """As `deliver_early`, for all other messages."""
    _arrival_listeners.append(listener)


def can_deliver_early() -> bool:
    """Install the hook if need be. False on a kernel whose insides we do not know."""
    global _peeking
    kernel = current_kernel()
    stream: Any = getattr(kernel, "shell_stream", None)
    forward = getattr(stream, "_recv_callback", None)
    if _peeking or forward is None:
        return _peeking

    def peek(frames: list[Any]) -> Any:
        with swallowing(Exception):  # whatever it is, the kernel must still get its message
            arrival = _peek_at(kernel.session, frames)
            if _hand_to_widget(arrival.message):
                stream.io_loop.call_later(_SECONDS_AHEAD, forward, frames)
                return None
            for listener in _arrival_listeners:
                listener(arrival)
        return forward(frames)

    if reads_on_a_thread(kernel):
        stream.io_loop.add_callback(stream.on_recv, peek, copy=False)
    else:
        stream.on_recv(peek, copy=False)
    _peeking = True
    return True


def read_waiting_messages() -> None:
    """Let clicks in on ipykernel 6, where nothing reads the socket while a cell blocks.

    Cells that are read here are queued, and keep their order.
    """
    kernel = current_kernel()
    on_main_thread = threading.current_thread() is threading.main_thread()
    if _peeking and on_main_thread and not reads_on_a_thread(kernel) and not _reading.locked():
        import zmq

        with _reading:
            kernel.shell_stream.flush(zmq.POLLIN)


def reads_on_a_thread(kernel: Any) -> bool:
    return getattr(kernel, "shell_channel_thread", None) is not None


def _peek_at(session: Any, frames: list[Any]) -> Arrival:
    sender, parts = session.feed_identities(frames, copy=False)
    # Without its content the signature is checked but not recorded, so the kernel still accepts it.
    message = session.deserialize(parts, content=False, copy=False)
    message["content"] = session.unpack(message["content"])
    return Arrival(message, sender)


def _hand_to_widget(message: Json) -> bool:
    """Returns whether a widget of ours has taken it."""
    content = message["content"]
    is_custom = message["msg_type"] == "comm_msg" and content["data"].get("method") == "custom"
    handler = _early_handlers.get(content["comm_id"]) if is_custom else None
    if handler:
        handler(content["data"]["content"])
    return handler is not None


def notebook_file() -> Path | None:
    """The notebook that this kernel serves. None where nothing tells, as under nbconvert."""
    kernel = current_kernel()
    variables = kernel.shell.user_ns if kernel else {}
    named = variables.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
    if not named:
        return None
    return _ask_the_server() or (Path(named) if Path(named).is_file() else None)


def has_id(kernel_id: str) -> bool:
    """Whether Jupyter's server knows this kernel by that id."""
    from ipykernel.connect import get_connection_file

    with swallowing(OSError, RuntimeError):
        return Path(get_connection_file()).stem.endswith(kernel_id)
    return False


def _ask_the_server() -> Path | None:
    """The kernel only knows the name it started with, and Untitled.ipynb seldom keeps that."""
    import urllib.request  # slow to import

    from ipykernel.connect import get_connection_file

    with swallowing(OSError, ValueError, LookupError, RuntimeError):
        connection = Path(get_connection_file())
        about = connection.with_name(f"jpserver-{os.environ['JPY_PARENT_PID']}.json")
        server = json.loads(about.read_bytes())
        request = urllib.request.Request(
            f"{server['url']}api/sessions", headers={"Authorization": f"token {server['token']}"}
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=_SECONDS_FOR_THE_SERVER) as response:
            for session in reversed(json.load(response)):
                path = Path(server["root_dir"], session["path"])
                if has_id(session["kernel"]["id"]) and path.is_file():
                    return path
    return None


def run_on_a_new_loop(work: Coroutine[Any, Any, object]) -> object:
    """Like `asyncio.run`, on a thread whose own loop is held up meanwhile, so no cell can begin."""
    with ExitStack() as undo:
        if held_up := asyncio._get_running_loop():
            if task := asyncio.current_task():  # from Python 3.14 on, a thread has only one
                asyncio._leave_task(held_up, task)
                undo.callback(asyncio._enter_task, held_up, task)
            undo.callback(asyncio._set_running_loop, held_up)
            asyncio._set_running_loop(None)
        # With a factory, it leaves the thread's default loop as it is.
        return undo.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop)).run(work)


def allow_nested_asyncio() -> None:
    """Let `asyncio.run()` work inside a cell, whose event loop is already running.

    This patches asyncio for the rest of the process.
    """
    nest_asyncio2.apply()
