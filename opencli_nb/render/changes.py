"""The cells and files that a turn changed, each opening on its diff."""

from collections.abc import Sequence
from html import escape

from opencli_nb.conversation.doubts import doubt_text
from opencli_nb.conversation.model import CellChange, Change, Turn
from opencli_nb.render import words
from opencli_nb.render.cell_diffs import cell_diff_html
from opencli_nb.render.code import diff_html, line_counts_html
from opencli_nb.render.elements import DrawOptions, badge, button, fold

_OPEN_UP_TO = 5  # changed files; a longer list starts folded
_FILES_SHOWN = 200  # where there is a limit


def turn_changes_html(turn: Turn, options: DrawOptions, key: str) -> str:
    changes = turn.changes
    everything: list[Change | CellChange] = [*turn.cells, *changes]
    if not everything:
        return ""
    shown = changes if options.limit is None else changes[:_FILES_SHOWN]
    with_buttons = options.live and len(everything) > 1
    rows = ""
    for cell in turn.cells:
        own_button = _own_button(turn, cell, cell.name) if with_buttons else ""
        rows += _cell_html(cell, options, key, own_button)
    for change in shown:
        own_button = _own_button(turn, change, change.path) if with_buttons else ""
        rows += change_html(change, options, key, own_button)
    if hidden := len(changes) - len(shown):
        rows += f'<div class="oc-cut">{words.counted(hidden, "more file")} in turn.changes</div>'
    counts = {"cell": len(turn.cells), "file": len({change.path for change in changes})}
    what = " and ".join(words.counted(count, noun) for noun, count in counts.items() if count)
    line = f"<b>{what} changed</b>{total_counts_html(everything)} "
    if uncertain := len({change.path for change in changes if change.uncertain}):
        line += badge(f"{uncertain:,} uncertain", "oc-warn", "These may not be this agent's.")
    line += '<span class="oc-gap"></span>'
    if options.live and any(change.reverted for change in everything):
        line += button("Undo revert", "UndoRevert", turn_id=turn.id)
    if options.live and not all(change.reverted for change in everything):
        line += button("Revert all" if with_buttons else "Revert", "Revert", turn_id=turn.id)
    return fold(line, rows, "oc-changes", opened=len(everything) <= _OPEN_UP_TO)


def change_html(change: Change, options: DrawOptions, key: str = "", action: str = "") -> str:
    """A file's line, opening on its diff. In a turn, `key` names the part; `action` is HTML."""
    name = escape(name_of(change))
    line = (
        f'<span class="oc-action">{escape(change.action)}</span>'
        f' <span class="oc-target" title="{name}">{name}</span>'
        f"{line_counts_html(change.added, change.removed)} "
    )
    remark = note = note_on(change)
    if not note and key and change.source == "folder":
        remark = "by a command" if change.tool_use_id else "seen in the folder"
    if remark:
        line += f'<span class="oc-remarked">{escape(remark)}</span> '
    if change.reverted:
        line += badge("Reverted")
    elif change.uncertain:
        line += badge("Uncertain", "oc-warn")
    body = options.clipped(change.diff, diff_html, key) if change.diff else ""
    if note:
        body += f'<div class="oc-cut">{escape(note)}</div>'
    return fold(line + action, body, "oc-change oc-reverted" if change.reverted else "oc-change")


def _cell_html(cell: CellChange, options: DrawOptions, key: str, action: str) -> str:
    path = escape(cell.path)
    line = (
        f'<span class="oc-action">{escape(cell.action)}</span>'
        f' <span class="oc-target oc-cell-number">cell {cell.number}</span>'
        f"{line_counts_html(cell.added, cell.removed)} "
        f'<span class="oc-remarked" title="{path}">{path}</span> '
    )
    if cell.reverted:
        line += badge("Reverted")
    body = options.clipped(cell.diff, cell_diff_html, key) if cell.diff else ""
    return fold(line + action, body, "oc-change oc-reverted" if cell.reverted else "oc-change")


def name_of(change: Change) -> str:
    return f"{change.old_path} → {change.path}" if change.old_path else change.path


def note_on(change: Change) -> str:
    return f"{doubt_text(change.uncertain)} {change.note}".strip()


def total_counts_html(changes: Sequence[Change | CellChange]) -> str:
    """Nothing if a part is not known, as the rest would pass for the whole."""
    if any(isinstance(change, Change) and not change.is_counted for change in changes):
        return ""
    return line_counts_html(sum(c.added for c in changes), sum(c.removed for c in changes))


def _own_button(turn: Turn, change: Change | CellChange, name: str) -> str:
    if change.reverted:
        return button("Undo", "UndoRevert", turn_id=turn.id, paths=[name])
    return button("Revert", "Revert", turn_id=turn.id, paths=[name])
