"""Putting files back as they were before a turn, showing that ahead, and undoing it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from opencli_nb.conversation.doubts import REASONS, doubt_text
from opencli_nb.conversation.model import Change
from opencli_nb.errors import RevertError
from opencli_nb.file_changes import revert_plan
from opencli_nb.file_changes.reports import PreviewRow, RevertReport
from opencli_nb.file_changes.restoring import carry_out
from opencli_nb.file_changes.revert_plan import Move, Obstacle, can_be_reverted, plan
from opencli_nb.file_changes.snapshots import Snapshots
from opencli_nb.file_changes.versions import folders_above, is_folder, lineage_of, same_content
from opencli_nb.text import name_some

_NOT_EMPTY = "the folder holds other things than this turn's files"
_WHY_NOT: dict[Obstacle, str] = {
    "gone": "no copy of the earlier content is kept, so that is gone for good",
    "unseen": "no snapshot covers it",
    "closed": "a folder above it is closed to you",
    "changed": "it has changed since",
    "superseded": "someone else changed it in the middle of the turn, and that version stays",
}


def revert(
    snapshots: Snapshots,
    changes: list[Change],
    paths: Iterable[str] = (),
    later: Mapping[str, int] = {},
) -> RevertReport:
    """Take back the changes to `paths`, or all that are surely the agent's.

    Nothing happens if later work would be lost or, unless files are named, if any part cannot come
    back. `later` has the number of the last turn that has changed each path since.
    """
    named = set(paths)
    chosen = list(filter(can_be_reverted, _named(changes, named)))
    report = RevertReport(undo=False)
    if not named:
        for change in chosen:
            if change.uncertain:
                doubt = f"it may not be this agent's, as {REASONS[change.uncertain]}"
                report.left[change.path] = f"{doubt}. To revert it, pass its name"
        chosen = [change for change in chosen if not change.uncertain]
    _carry_out(snapshots, plan(snapshots, chosen), report, bool(named), later)
    for folder in _folders_due_to_go(changes, chosen):
        if snapshots.look(folder):
            report.left[folder] = _NOT_EMPTY
    return report


def undo_revert(
    snapshots: Snapshots, changes: list[Change], paths: Iterable[str] = ()
) -> RevertReport:
    named = set(paths)
    chosen = [change for change in _named(changes, named) if change.reverted]
    moves = plan(snapshots, chosen, undo=True)
    return _carry_out(snapshots, moves, RevertReport(undo=True), bool(named), {})


def preview(
    snapshots: Snapshots, changes: list[Change], later: Mapping[str, int]
) -> list[PreviewRow]:
    """One row for each file, those that need a decision first."""
    moves = plan(snapshots, list(filter(can_be_reverted, changes)))
    remains = revert_plan.remains_of_the_gone(moves)
    rows: dict[str, PreviewRow] = {}
    for move in moves:
        change = move.change
        if change.path in rows:  # an earlier change of the same file
            rows[change.path].warning = _sentence(_why_not(move, later)) if move.obstacle else ""
            continue
        warning = doubt_text(change.uncertain)
        if move.obstacle:
            warning = _sentence(_why_not(move, later))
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


def _why_not(move: Move, later: Mapping[str, int]) -> str:
    """The words for a move's obstacle."""
    assert move.obstacle
    if move.obstacle == "changed" and move.in_the_way in later:
        return f"turn {later[move.in_the_way]} has changed it since"
    return _WHY_NOT[move.obstacle]


def _folders_due_to_go(changes: list[Change], chosen: list[Change]) -> set[str]:
    """Those that the turn made, and in which none of its changes stands any more."""

    def made_for(some: Iterable[Change]) -> set[str]:
        with_a_file = (change for change in some if change.after)
        return {f for c in with_a_file for f in folders_above(c.path) if f in c.folders}

    return made_for(chosen) - made_for(change for change in changes if not change.reverted)


def _named(changes: list[Change], names: set[str]) -> list[Change]:
    """A folder's name stands for all that changed in it, unless it has a row of its own."""
    if not names:
        return changes
    listed = {path for change in changes for path in change.paths}
    chosen = []
    found = set()
    for change in changes:
        above = [folder for path in change.paths for folder in folders_above(path)]
        known_as = {*change.paths, *(folder for folder in above if folder not in listed)}
        known_as |= {name[:-1] for name in known_as if name[-1] == "/" and name[:-1] not in listed}
        if matching := names & known_as:
            chosen.append(change)
            found |= matching
    if unknown := names - found:
        raise RevertError(
            f"This turn did not change {name_some(sorted(unknown))}. "
            f"It changed {name_some([change.path for change in changes]) or 'nothing'}."
        )
    return chosen


def _carry_out(
    snapshots: Snapshots,
    moves: list[Move],
    report: RevertReport,
    named: bool,
    later: Mapping[str, int],
) -> RevertReport:
    refusing = [m for m in moves if m.obstacle == "changed" or (m.obstacle and not named)]
    possible = [move for move in moves if not move.obstacle]
    if refusing:
        raise _refusal(refusing, possible, report.undo, later)
    carry_out(snapshots, [move for move in possible if move.needed])
    for move in moves:
        if move.obstacle:
            report.left[move.change.path] = _why_not(move, later)
        elif is_folder(move.present) and move.wanted is None and snapshots.look(move.source):
            report.left[move.change.path] = _NOT_EMPTY
        else:
            move.change.reverted = not report.undo
            report.restored.append(move.change.path)
    report.restored = sorted(set(report.restored))
    return report


def _refusal(
    refusing: list[Move], possible: list[Move], undo: bool, later: Mapping[str, int]
) -> RevertError:
    def paths(*obstacles: Obstacle) -> list[str]:
        return sorted({m.in_the_way or m.target for m in refusing if m.obstacle in obstacles})

    lines = ["Nothing was changed."]
    if gone := paths("gone"):
        lines.append(f"Gone for good, as no copy is kept: {name_some(gone)}.")
    if remains := revert_plan.remains_of_the_gone([*refusing, *possible]):
        lines.append(f"What is left of that may be in {name_some(sorted(remains))}.")
    if unseen := paths("unseen"):
        lines.append(f"No snapshot covers {name_some(unseen)}.")
    if closed := paths("closed"):
        lines.append(f"In a folder that is closed to you: {name_some(closed)}.")
    if changed := paths("changed"):
        since = "the revert" if undo else "this turn"
        lines.append(f"Later work would be lost. Changed since {since}: {name_some(changed)}.")
        if turns := sorted({later[path] for path in changed if path in later}, reverse=True):
            lines.append(f"Revert turn {', then '.join(map(str, turns))} first.")
    if superseded := paths("superseded"):
        lines.append(f"Someone else changed {name_some(superseded)} in the middle of the turn.")
    restorable = sorted({move.change.path for move in possible} - remains)
    if restorable:
        verb = "undo the revert of" if undo else "revert"
        lines.append(f"To {verb} what can be, pass the names: {name_some(restorable)}.")
    return RevertError(" ".join(lines), restorable)
