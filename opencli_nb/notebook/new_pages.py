"""Gives a page its widgets while a cell or an agent's code runs, as after a reload.

The kernel would answer only when the cell ends, and the cell may wait for a click on that page.
All widgets are sent, not only ours: a page asks once, and calls those that are missing lost.
"""

import asyncio
import base64
import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opencli_nb.cells.protocol import RUNNING_CLIENT
from opencli_nb.conversation.model import Json
from opencli_nb.logs import swallowing
from opencli_nb.notebook import kernel
from opencli_nb.notebook.kernel import Arrival, Cell, Published

_SECONDS_FOR_THE_KERNEL = 0.2  # to get to a request by itself

_unanswered: dict[str, Arrival] = {}  # by message id
_agents_at_work = 0  # on the main thread, where one may ask another


@functools.cache
def listen() -> None:
    kernel.watch_arrivals(_note)
    kernel.watch_published(_forget_if_taken_up)


@contextmanager
def agent_at_work() -> Iterator[None]:
    """Its code holds the kernel up as a cell does, and Stop is on the page that waits."""
    global _agents_at_work
    _agents_at_work += 1
    try:
        yield
    finally:
        _agents_at_work -= 1


def answer() -> None:
    """Called again and again by whoever waits, as ipykernel 6 has no other thread for it."""
    if not _unanswered or threading.current_thread() is not threading.main_thread():
        return
    if _agents_at_work or (Cell.running().attended and kernel.cell_is_running()):
        for message_id in list(_unanswered):
            _answer_early(message_id)


def _answer_if_held_up(message_id: str) -> None:
    """On the thread that reads the kernel's socket, whatever the cell is busy with."""
    if _agents_at_work or kernel.cell_is_running():
        _answer_early(message_id)
    elif message_id in _unanswered:  # a queued cell may be about to start
        _look_later(message_id)


def _look_later(message_id: str) -> None:
    asyncio.get_running_loop().call_later(_SECONDS_FOR_THE_KERNEL, _answer_if_held_up, message_id)


def _answer_early(message_id: str) -> None:
    if arrival := _unanswered.pop(message_id, None):
        # Another library's widget may fail, or change meanwhile. The kernel still answers later.
        with swallowing(Exception):
            _answer(arrival)
        kernel.between_messages(_say_busy)


def _say_busy() -> None:
    """A new page has never heard it, and an answer ends with "idle"."""
    if kernel.cell_is_running():  # so its own "idle" is still to come
        kernel.publish_at_once("status", {"execution_state": "busy"}, {})


def _note(arrival: Arrival) -> None:
    message = arrival.message
    match message:
        case {"header": {"username": username}} if username == RUNNING_CLIENT:
            pass  # it asks in order to learn when the kernel is free
        case (
            {"msg_type": "kernel_info_request"}
            | {"msg_type": "comm_info_request", "content": {"target_name": "jupyter.widget"}}
            | {"msg_type": "comm_open", "content": {"target_name": "jupyter.widget.control"}}
            | {"msg_type": "comm_msg", "content": {"data": {"method": "request_state"}}}
        ):
            _unanswered[message["msg_id"]] = arrival
            if kernel.reads_on_a_thread(kernel.current_kernel()):
                _look_later(message["msg_id"])


def _forget_if_taken_up(published: Published) -> None:
    _unanswered.pop(published.parent_id, None)


def _answer(arrival: Arrival) -> None:
    message = arrival.message
    match message["msg_type"]:
        case "kernel_info_request":  # a page holds its other messages back until this is answered
            info = kernel.current_kernel().kernel_info
            arrival.reply("kernel_info_reply", {"status": "ok", **info})
        case "comm_open":  # the page then asks for one widget at a time, as it does when too late
            closing = {"comm_id": message["content"]["comm_id"], "data": {}}
            kernel.publish("comm_close", closing, message)
        case "comm_info_request":
            open_ids = list(kernel.current_kernel().comm_manager.comms)
            comms = {each: {"target_name": "jupyter.widget"} for each in open_ids if _widget(each)}
            arrival.reply("comm_info_reply", {"status": "ok", "comms": comms})
        case "comm_msg":
            _send_state(message)


def _send_state(request: Json) -> None:
    """The widget's own `send_state` would not say which request it answers."""
    comm_id = request["content"]["comm_id"]
    widget = _widget(comm_id)
    embedded = widget.get_manager_state(widgets=[widget])["state"][comm_id]
    buffers = embedded.get("buffers", [])
    paths = [buffer["path"] for buffer in buffers]
    update = {"method": "update", "state": embedded["state"], "buffer_paths": paths}
    binary = [base64.b64decode(buffer["data"]) for buffer in buffers]
    kernel.publish("comm_msg", {"comm_id": comm_id, "data": update}, request, binary)


def _widget(comm_id: str) -> Any:
    import ipywidgets  # slow to import

    found = ipywidgets.widget_serialization["from_json"](f"IPY_MODEL_{comm_id}", None)
    return found if isinstance(found, ipywidgets.Widget) else None
