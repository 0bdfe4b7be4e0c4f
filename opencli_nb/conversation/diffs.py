"""How a diff is made and counted. A diff is unified hunks with no file header."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Iterable

from opencli_nb.conversation.model import Change, Json
from opencli_nb.conversation.tools import relative_path


def unified(before: str, after: str) -> str:
    lines = difflib.unified_diff(_lines(before), _lines(after), lineterm="")
    return "\n".join(itertools.islice(lines, 2, None))


def count(lines: Iterable[str]) -> tuple[int, int]:
    """Lines added and removed."""
    signs = [line[:1] for line in lines]
    return signs.count("+"), signs.count("-")


def change_from_result(details: Json, folder: str) -> Change | None:
    """The change that an edit tool's result reports."""
    path = details.get("filePath") or details.get("notebook_path")
    if not isinstance(path, str):
        return None
    created = details.get("type") == "create"
    if created:
        diff = unified("", details.get("content") or "")
    elif "notebook_path" in details:
        diff = unified(details.get("old_source") or "", details.get("new_source") or "")
    else:
        diff = "\n".join(_hunk(hunk) for hunk in details.get("structuredPatch") or ())
    added, removed = count(diff.split("\n"))
    return Change(
        path=relative_path(path, folder),
        action="added" if created else "changed",
        added=added,
        removed=removed,
        diff=diff,
    )


def _hunk(hunk: Json) -> str:
    old = f"{hunk.get('oldStart')},{hunk.get('oldLines')}"
    new = f"{hunk.get('newStart')},{hunk.get('newLines')}"
    return "\n".join([f"@@ -{old} +{new} @@", *hunk.get("lines", ())])


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []
