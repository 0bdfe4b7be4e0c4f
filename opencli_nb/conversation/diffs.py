"""How a diff is made and counted. A diff is unified hunks with no file header."""

import difflib
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from opencli_nb.conversation.model import Change, Json
from opencli_nb.conversation.tools import ToolCall, relative_path

_REPLACED_UNKNOWN = "What it replaced was not stored."
_PLACES_UNKNOWN = "In how many places it was made was not stored."


def unified(before: str, after: str) -> str:
    lines = difflib.unified_diff(_lines(before), _lines(after), lineterm="")
    return "\n".join(itertools.islice(lines, 2, None))


def count(lines: Iterable[str]) -> tuple[int, int]:
    """Lines added and removed."""
    signs = "".join([line[:1] for line in lines])
    return signs.count("+"), signs.count("-")


def count_lines(text: str) -> int:
    return text.count("\n") + (text[-1:] not in ("", "\n"))


def change_from_result(
    details: Mapping[str, Any], folder: str, *, with_diff: bool = True
) -> Change | None:
    """The change that an edit tool's result reports. Bulk readers need only the counts."""
    path = details.get("filePath") or details.get("notebook_path")
    if not isinstance(path, str):
        return None
    path = relative_path(path, folder)
    if details.get("type") == "create":
        return _created(path, _text(details.get("content")), with_diff)
    if "notebook_path" in details:
        return _changed(path, [_between(details, "old_source", "new_source")])
    hunks = _dicts(details.get("structuredPatch"))
    if with_diff:
        return _changed(path, map(_hunk, hunks))
    added, removed = count(itertools.chain.from_iterable(map(_hunk_lines, hunks)))
    return Change(path=path, action="changed", added=added, removed=removed)


def change_from_input(call: ToolCall, output: str, folder: str) -> Change | None:
    """The change that a successful edit asked for; subagents' results come with no details."""
    if not call.paths:
        return None
    path = relative_path(call.paths[0], folder)
    arguments = call.input
    if "content" in arguments:
        change = _created(path, _text(arguments["content"]), with_diff=True)
        is_new = output.startswith(("File created", "Created"))
        return change if is_new else _uncounted(change, _REPLACED_UNKNOWN)
    if "new_source" in arguments:
        change = _changed(path, [_between(arguments, "old_source", "new_source")])
        is_new = arguments.get("edit_mode") == "insert"
        return change if is_new else _uncounted(change, _REPLACED_UNKNOWN)
    edits = _dicts(arguments.get("edits")) or [arguments]
    change = _changed(path, (_between(edit, "old_string", "new_string") for edit in edits))
    if any(edit.get("replace_all") for edit in edits):
        return _uncounted(change, _PLACES_UNKNOWN)
    return change


def _uncounted(change: Change, note: str) -> Change:
    """Its diff shows what was asked for, which is not all that changed."""
    return Change(path=change.path, action="changed", diff=change.diff, note=note, is_counted=False)


def _created(path: str, content: str, with_diff: bool) -> Change:
    diff = unified("", content) if with_diff else ""
    return Change(path=path, action="added", added=count_lines(content), diff=diff)


def _changed(path: str, hunks: Iterable[str]) -> Change:
    diff = "\n".join(filter(None, hunks))
    added, removed = count(diff.split("\n"))
    return Change(path=path, action="changed", added=added, removed=removed, diff=diff)


def _between(values: Mapping[str, Any], old: str, new: str) -> str:
    return unified(_text(values.get(old)), _text(values.get(new)))


def _hunk(hunk: Json) -> str:
    old = f"{hunk.get('oldStart')},{hunk.get('oldLines')}"
    new = f"{hunk.get('newStart')},{hunk.get('newLines')}"
    return "\n".join([f"@@ -{old} +{new} @@", *_hunk_lines(hunk)])


def _hunk_lines(hunk: Json) -> list[str]:
    lines = hunk.get("lines")
    return lines if isinstance(lines, list) and set(map(type, lines)) == {str} else []


def _dicts(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []
