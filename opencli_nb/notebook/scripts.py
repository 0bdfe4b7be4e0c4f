"""anywidget takes one script for a widget. Ours is widgets/loader.js, with our files as data."""

from __future__ import annotations

import base64
import json
import zlib

from opencli_nb import places


def read_modules(*folders: str) -> dict[str, str]:
    """The JavaScript in these folders of `widgets/`, by its path there."""
    root = places.shipped("widgets")
    paths = sorted(path for folder in folders for path in (root / folder).rglob("*.js"))
    return {path.relative_to(root).as_posix(): path.read_text(encoding="utf-8") for path in paths}


def widget_script(entry: str, modules: dict[str, str]) -> str:
    """What anywidget takes as `_esm`, for the widget that `modules[entry]` exports by default.

    It is compressed because each widget is sent a copy, and a notebook may save each copy.
    """
    loader = (places.shipped("widgets") / "loader.js").read_text(encoding="utf-8")
    sources = json.dumps({"entry": entry, "modules": modules})
    packed = base64.b64encode(zlib.compress(sources.encode())).decode()
    return f'{loader}\nexport default (await importPacked("{packed}")).default;\n'
