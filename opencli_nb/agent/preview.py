"""The diff that an edit would make, before it is made."""

from __future__ import annotations

import json
from pathlib import Path

from opencli_nb.conversation.diffs import unified
from opencli_nb.conversation.tools import ToolCall
from opencli_nb.logs import swallowing

LARGEST_FILE = 5_000_000  # beyond this, the diff is of the replaced text alone


def preview(call: ToolCall, path: Path) -> str:
    arguments = call.input
    small = path.is_file() and path.stat().st_size <= LARGEST_FILE
    before = path.read_text(encoding="utf-8", errors="replace") if small else ""
    if call.tool == "Write":
        return unified(before, str(arguments.get("content", "")))
    if call.tool == "NotebookEdit":
        mode = arguments.get("edit_mode")
        old = "" if mode == "insert" else _cell_source(before, arguments.get("cell_id"))
        return unified(old, "" if mode == "delete" else str(arguments.get("new_source", "")))
    after = before
    for edit in arguments.get("edits") or [arguments]:
        old = str(edit.get("old_string", ""))
        new = str(edit.get("new_string", ""))
        if old not in after:
            return unified(old, new)
        after = after.replace(old, new, -1 if edit.get("replace_all") else 1)
    return unified(before, after)


def _cell_source(notebook: str, cell_id: object) -> str:
    with swallowing(ValueError, LookupError, TypeError):  # the tool reports a broken notebook
        for index, cell in enumerate(json.loads(notebook)["cells"]):
            if cell_id in (cell.get("id"), f"cell-{index}"):
                return "".join(cell["source"])
    return ""
