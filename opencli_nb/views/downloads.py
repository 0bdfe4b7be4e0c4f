"""Exports that the browser saves, as the kernel may be on another machine."""

import base64
import tempfile
import uuid
from pathlib import Path
from typing import Any

from opencli_nb.errors import OpencliError
from opencli_nb.render.words import size
from opencli_nb.views.protocol import Download, InputsPreview, ListedInput

LARGEST = 200_000_000  # bytes
_TOO_LARGE = "That is too large to download. Write it with `oc.export` instead."
_OUT_OF_DATE = "That list is out of date. Choose “Run with its inputs…” again."

# The newest zip that was listed, with its note. Made again, it could hold files that nobody saw.
_drafts: dict[str, tuple[str, bytes]] = {}
_offered: set[str] = set()  # not every browser renames a download whose name is taken


def formats() -> dict[str, str]:
    """What to call each format, by its suffix."""
    from opencli_nb.sharing.export import FORMATS

    return dict(FORMATS)


def inputs_preview(source: Any) -> InputsPreview:
    """It blocks."""
    from opencli_nb.sharing.export import shortlist, zip_with_inputs

    exported, content = zip_with_inputs(source)
    draft = uuid.uuid4().hex
    _drafts.clear()
    if exported.size <= LARGEST:
        _drafts[draft] = exported.note, content

    def listed(*, included: bool) -> list[ListedInput]:
        items = shortlist([item for item in exported.contents if item.included == included])
        return [ListedInput(i.path, "" if i.size is None else size(i.size), i.note) for i in items]

    return InputsPreview(
        included=listed(included=True),
        left_out=listed(included=False),
        size=size(exported.size),
        note=exported.note,
        refusal=_TOO_LARGE if exported.size > LARGEST else "",
        draft=draft,
    )


def exported_file(source: Any, title: str, suffix: str, draft: str = "") -> Download:
    """`source` is whatever `export` takes. It blocks."""
    from opencli_nb.sharing.export import export, export_name, numbered_names

    names = numbered_names(export_name(title, suffix))
    name = next(name for name in names if name not in _offered)
    if draft:
        try:
            note, content = _drafts.pop(draft)
        except KeyError:
            raise OpencliError(_OUT_OF_DATE) from None
    else:
        with tempfile.TemporaryDirectory() as scratch:
            exported = export(source, Path(scratch, name))
            note = exported.note
            content = exported.path.read_bytes()
    if len(content) > LARGEST:
        raise OpencliError(_TOO_LARGE)
    _offered.add(name)
    return Download(name, base64.b64encode(content).decode(), note)
