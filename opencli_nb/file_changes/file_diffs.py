"""The diff and the line counts between two contents of a file."""

import tempfile
from pathlib import Path

import msgspec
from msgspec import Struct

from opencli_nb.conversation import diffs
from opencli_nb.conversation.model import Change
from opencli_nb.file_changes import git_command

LONGEST_DIFF = 200_000  # characters for one file
ALL_DIFFS = 4_000_000  # and for one list of changes
SAME_CELLS = "Only outputs or metadata changed."
_DIFFLIB_LINES = 600  # past this its worst case takes seconds
_CELL = "┄┄ "


class NotebookCell(Struct):
    cell_type: str = ""
    source: str | list[str] = ""


class _NotebookFile(Struct):
    cells: list[NotebookCell]


def describe(change: Change, before: bytes, after: bytes, room: int = LONGEST_DIFF) -> None:
    """Fill in the diff, the counts and the note. A missing side is empty."""
    if is_binary(before) or is_binary(after):
        sizes = " → ".join(f"{len(content):,}" for content in (before, after) if content)
        change.note = f"Binary file, {sizes} bytes."
        return
    cells = _as_cells(before, after) if change.path.endswith(".ipynb") else None
    old, new = cells or (before.decode(errors="replace"), after.decode(errors="replace"))
    room = max(0, min(room, LONGEST_DIFF))
    try:
        diff, change.added, change.removed = _compare(old, new, room)
    except git_command.GitFailed as error:
        change.note = f"No diff: {error}."
        change.is_counted = False
        return
    if cells:
        change.added -= diff.count(f"\n+{_CELL}")
        change.removed -= diff.count(f"\n-{_CELL}")
    if len(diff) > room:
        diff = diff[:room].rpartition("\n")[0]
        change.note = "The diff is cut short; the counts are whole."
    elif not diff and change.action == "changed":
        change.note = SAME_CELLS if cells else "Only the last line ending or the encoding changed."
    change.diff = diff


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:8000]


def _compare(old: str, new: str, room: int) -> tuple[str, int, int]:
    """At least `room` characters of the diff, and the lines added and removed."""
    old_lines = diffs.count_lines(old)
    new_lines = diffs.count_lines(new)
    if not old or not new:
        header = f"@@ -{_span(old_lines)} +{_span(new_lines)} @@\n"
        sign = "+" if new else "-"
        text = new or old
        body = sign + text.removesuffix("\n")[:room].replace("\n", f"\n{sign}")
        return header + body if text else "", new_lines, old_lines
    small = max(old_lines, new_lines) <= _DIFFLIB_LINES
    diff = diffs.unified(old, new) if small else _git_diff(old, new)
    return diff, diff.count("\n+"), diff.count("\n-")


def _git_diff(old: str, new: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in (("old", old), ("new", new)):
            Path(scratch, name).write_bytes(text.removesuffix("\n").encode() + b"\n")
        git = git_command.git_in(Path(scratch), GIT_DIR=scratch)
        options = ("--no-index", "--text", "--no-ext-diff", "--no-textconv", "--no-color")
        output = git_command.run(git, "diff", *options, "old", "new", fine=(0, 1))
    return output.decode().partition("+++ b/new\n")[2]


def _span(lines: int) -> str:
    return {0: "0,0", 1: "1"}.get(lines, f"1,{lines}")


def cells_of(notebook: bytes) -> list[NotebookCell] | None:
    """None if the content is no notebook."""
    try:
        return msgspec.json.decode(notebook, type=_NotebookFile).cells
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _as_cells(before: bytes, after: bytes) -> tuple[str, str] | None:
    old, new = (cells_of(content) if content else [] for content in (before, after))
    if old is None or new is None:
        return None
    return "".join(map(_cell_text, old)), "".join(map(_cell_text, new))


def _cell_text(cell: NotebookCell) -> str:
    source = "".join(cell.source).removesuffix("\n")
    return f"{_CELL}{cell.cell_type} cell\n{source}\n"
