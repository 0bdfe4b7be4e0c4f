"""Gives a page its widgets while a cell waits for a chat, as after a reload.

The kernel would answer only when the cell ends, and the cell may wait for a click on that page.
All widgets are sent, not only ours: a page asks once, and calls those that are missing lost.
"""

import base64
import functools
import threading
from typing import Any

from opencli_nb.conversation.model import Json
from opencli_nb.logs import swallowing
from opencli_nb.notebook import kernel
from opencli_nb.notebook.kernel import Arrival, Cell, Published

_unanswered: dict[str, Arrival] = {}  # by message id


@functools.cache
def listen() -> None:
    kernel.watch_arrivals(_note)
    kernel.watch_published(_forget_if_taken_up)


def answer() -> None:
    """Called again and again by whoever waits. Only a waiting cell leaves widgets safe to read."""
    if not _unanswered or threading.current_thread() is not threading.main_thread():
        return
    cell = Cell.running()
    if not cell.attended or not kernel.cell_is_running():
        return
    for message_id in list(_unanswered):
        if arrival := _unanswered.pop(message_id, None):
            with swallowing(Exception):  # another library's widget must not end the cell
                _answer(arrival)
    kernel.publish("status", {"execution_state": "busy"}, cell.request)  # the page never heard


def _note(arrival: Arrival) -> None:
    message = arrival.message
    match message:
        case (
            {"msg_type": "kernel_info_request"}
            | {"msg_type": "comm_info_request", "content": {"target_name": "jupyter.widget"}}
            | {"msg_type": "comm_open", "content": {"target_name": "jupyter.widget.control"}}
            | {"msg_type": "comm_msg", "content": {"data": {"method": "request_state"}}}
        ):
            _unanswered[message["msg_id"]] = arrival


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
