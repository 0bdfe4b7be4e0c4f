"""A widget that talks in messages, which unlike traits are small, early and never saved."""

import base64
import json
import threading
import uuid
import zlib
from collections.abc import Awaitable, Callable
from types import UnionType
from typing import Any

import anywidget
import traitlets

from opencli_nb import places
from opencli_nb.agent import runner
from opencli_nb.notebook import kernel
from opencli_nb.views.calls import CallServer

page_has_spoken = threading.Event()  # a console, or a server without anywidget, never speaks


class MessageWidget(anywidget.AnyWidget):
    """Carries a view's commands and events, also while a cell is running."""

    _own_id = traitlets.Unicode().tag(sync=True)  # anywidget keeps `model_id` from the page
    _has_control_line = traitlets.Bool().tag(sync=True)

    def __init__(
        self, commands: type | UnionType, handle: Callable[[Any], Awaitable[object]], **traits: Any
    ) -> None:
        """`handle` answers each of the `commands`, on the runner. The page shows its errors."""
        own_id = uuid.uuid4().hex
        self._calls = CallServer(commands, handle, self.send)
        traits["_has_control_line"] = kernel.open_the_control_line()
        super().__init__(model_id=own_id, _own_id=own_id, **traits)
        self.on_msg(lambda _widget, content, _buffers: self._receive(content))
        kernel.deliver_early(self.model_id, self._receive)

    def close(self) -> None:
        if self.comm is not None:
            kernel.stop_delivering(self.model_id)
        super().close()

    def _receive(self, content: object) -> None:
        page_has_spoken.set()
        runner.submit(self._calls.receive(content))


def read_modules(*folders: str) -> dict[str, str]:
    """The JavaScript in these folders of `widgets/`, by its path there."""
    root = places.shipped("widgets")
    paths = sorted(path for folder in folders for path in (root / folder).rglob("*.js"))
    return {path.relative_to(root).as_posix(): path.read_text(encoding="utf-8") for path in paths}


def widget_script(entry: str, modules: dict[str, str]) -> str:
    """What anywidget takes as `_esm`, for the widget that `modules[entry]` exports by default.

    It takes only one script, so ours is widgets/loader.js, with our files as data.
    It is compressed because each widget is sent a copy, and a notebook may save each copy.
    """
    loader = (places.shipped("widgets") / "loader.js").read_text(encoding="utf-8")
    sources = json.dumps({"entry": entry, "modules": modules})
    packed = base64.b64encode(zlib.compress(sources.encode())).decode()
    return f'{loader}\nexport default (await importPacked("{packed}")).default;\n'
