"""Exports that the browser saves, as the kernel may be on another machine."""

import base64
import tempfile
from pathlib import Path
from typing import Any

from opencli_nb.errors import OpencliError
from opencli_nb.views.protocol import Download

LARGEST = 200_000_000  # bytes

_offered: set[str] = set()  # not every browser renames a download whose name is taken


def formats() -> dict[str, str]:
    """What to call each format, by its suffix."""
    from opencli_nb.sharing.export import FORMATS

    return dict(FORMATS)


def exported_file(source: Any, title: str, suffix: str) -> Download:
    """`source` is whatever `export` takes. It blocks."""
    from opencli_nb.sharing.export import export, export_name, numbered_names

    names = numbered_names(export_name(title, suffix))
    name = next(name for name in names if name not in _offered)
    with tempfile.TemporaryDirectory() as scratch:
        exported = export(source, Path(scratch, name))
        if exported.path.stat().st_size > LARGEST:
            raise OpencliError("That is too large to download. Write it with `oc.export` instead.")
        content = base64.b64encode(exported.path.read_bytes()).decode()
    _offered.add(name)
    return Download(name, content, exported.note)
