"""Keeps the outputs of cells that use a chat, for pages that did not run them, as after a reload.

Jupyter gives a cell's outputs only to the page that ran it. widgets/lab/cell-runs.js puts them
into the others. All here changes on the thread that publishes, so a page misses none and gets
none twice.
"""

import functools
import json
import threading
import time
from dataclasses import dataclass, field
from typing import cast, get_args

import msgspec

from opencli_nb.conversation.model import Json
from opencli_nb.notebook import kernel, new_pages
from opencli_nb.notebook.kernel import Arrival, Cell, Published
from opencli_nb.notebook.protocol import CellOutput, CellRun, CellRuns, OutputKind

SIZE_LIMIT = 4_000_000  # bytes of a cell's outputs, other than a chat's; the oldest are dropped
_ADDRESS = "opencli-nb:cell-runs"  # of a comm that is never opened, so other front ends ignore it
_OVERHEAD = 500  # bytes that an output takes, however short


@dataclass
class _KeptRun:
    run: CellRun
    displays: dict[str, CellOutput] = field(default_factory=dict)  # by display id
    sizes: dict[int, int] = field(default_factory=dict)  # by `id`, of outputs that may be dropped
    size: int = 0

    def hear(self, published: Published) -> None:
        if published.kind in get_args(OutputKind):
            self._add(published)
        elif published.kind == "update_display_data":
            content = json.loads(published.content)
            if display := self.displays.get(_display_id(content)):
                display.content = content
        elif published.kind == "status" and b'"idle"' in published.content:
            self.run.ended = time.time()

    def _add(self, published: Published) -> None:
        kind = cast(OutputKind, published.kind)
        output = CellOutput(kind, json.loads(published.content), published.date)
        outputs = self.run.outputs
        outputs.append(output)
        if display_id := _display_id(output.content):
            self.displays[display_id] = output
        if "opencli_nb" not in output.content.get("metadata", {}):
            self.sizes[id(output)] = len(published.content) + _OVERHEAD
            self.size += self.sizes[id(output)]
        while self.size > SIZE_LIMIT:
            first = next(index for index, each in enumerate(outputs) if id(each) in self.sizes)
            oldest = outputs.pop(first)
            self.size -= self.sizes.pop(id(oldest))
            self.displays.pop(_display_id(oldest.content), None)


_kept: dict[str, _KeptRun] = {}  # by the run's id
_clients_with_widgets: set[str] = set()  # connections of pages that have our extension


def keep(cell: Cell) -> None:
    """Keep what this run of the cell shows from now on."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not (cell.attended and on_main_thread and kernel.can_watch()):
        return
    new_pages.listen()
    # Between cells, as in a task that a cell has left behind, no end would ever be heard.
    if not cell.id or not kernel.cell_is_running():
        return
    _listen()
    run = CellRun(
        id=cell.run_id,
        client=cell.request["header"]["session"],
        cell_id=cell.id,
        source=cell.request["content"]["code"],
        count=kernel.execution_count(),
        started=time.time(),
        ended=None,
        outputs=[],
    )
    kernel.between_messages(lambda: _begin(run))


def cell_ids() -> set[str]:
    """Of the cells that are kept. Any thread may ask."""
    return {kept.run.cell_id for kept in list(_kept.values())}


def has_a_page_for_cards(cell: Cell) -> bool:
    """Whether the cell was run from a page that can show a card, even if that is now closed."""
    return cell.request["header"]["session"] in _clients_with_widgets


@functools.cache
def _listen() -> None:
    kernel.watch_published(_on_published)
    kernel.watch_arrivals(_on_arrival)
    kernel.current_kernel().shell.events.register("pre_run_cell", _before_a_cell)


def _begin(run: CellRun) -> None:
    if run.id not in _kept:
        _kept[run.id] = _KeptRun(run)
        _tell([run], {})


def _before_a_cell(*_: object) -> None:
    cell = Cell.running()
    kernel.between_messages(lambda: _forget_earlier_runs(cell))


def _forget_earlier_runs(cell: Cell) -> None:
    for run_id, kept in list(_kept.items()):
        if kept.run.cell_id == cell.id and run_id != cell.run_id:
            del _kept[run_id]


def _on_published(published: Published) -> None:
    if kept := _kept.get(published.parent_id):
        kept.hear(published)


def _on_arrival(arrival: Arrival) -> None:
    """The page asks with a request that any kernel takes, as it cannot know that we are here."""
    request = arrival.message
    page = request["metadata"].get(_ADDRESS)
    if request["msg_type"] != "kernel_info_request" or not page:
        return
    if page["has_widgets"]:
        _clients_with_widgets.add(request["header"]["session"])
    kernel.between_messages(lambda: _tell([kept.run for kept in _kept.values()], request))


def _tell(runs: list[CellRun], request: Json) -> None:
    content = {"comm_id": _ADDRESS, "data": msgspec.to_builtins(CellRuns(runs))}
    kernel.publish_at_once("comm_msg", content, request)


def _display_id(content: Json) -> str:
    return str((content.get("transient") or {}).get("display_id") or "")
