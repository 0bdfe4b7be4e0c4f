"""What a revert would do to each file, for a person to choose from."""

from __future__ import annotations

from collections.abc import Mapping

from opencli_nb.conversation.doubts import doubt_text
from opencli_nb.file_changes.reports import PreviewRow as PreviewRow
from opencli_nb.file_changes.revert import why_not
from opencli_nb.file_changes.revert_plan import Move, remains_of_the_gone
from opencli_nb.file_changes.versions import is_folder, lineage_of, same_content


def preview(moves: list[Move], later: Mapping[str, int]) -> list[PreviewRow]:
    """One row for each file, those that need a decision first."""
    remains = remains_of_the_gone(moves)
    rows: dict[str, PreviewRow] = {}
    for move in moves:
        change = move.change
        if change.path in rows:  # an earlier change of the same file
            rows[change.path].warning = _sentence(why_not(move, later)) if move.obstacle else ""
            continue
        warning = doubt_text(change.uncertain)
        if move.obstacle:
            warning = _sentence(why_not(move, later))
        elif change.path in remains:
            warning = warning or "It may hold all that is left of what is gone."
        rows[change.path] = PreviewRow(
            path=change.path,
            effect=_effect(move),
            possible=not move.obstacle,
            ticked=not warning,
            warning=warning,
            snapshot_only=change.source == "folder",
        )
    return sorted(rows.values(), key=lambda row: (row.possible, row.ticked, row.path))


def _effect(move: Move) -> str:
    if move.obstacle:
        return "cannot be restored" if move.obstacle == "gone" else "stays as it is"
    if not move.needed:
        return "is back already"
    if move.renames:
        return f"moves back to {move.target}"
    if move.wanted is None:
        return "is removed"
    if lineage_of(move.wanted):
        return "gets its history back"
    if move.present is None:
        return "comes back"
    if is_folder(move.wanted) or same_content(move.present, move.wanted):
        return "gets its permissions back"
    return "gets its earlier content"


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."
