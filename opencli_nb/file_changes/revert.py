"""Putting files back as they were before a turn, showing that ahead, and undoing it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from opencli_nb.conversation.doubts import REASONS, doubt_text
from opencli_nb.conversation.model import Change
from opencli_nb.errors import RevertError
from opencli_nb.file_changes import revert_plan
from opencli_nb.file_changes.announcements import name_of
from opencli_nb.file_changes.reports import PreviewRow, RevertReport
from opencli_nb.file_changes.restoring import carry_out
from opencli_nb.file_changes.revert_plan import Move, Obstacle, can_be_reverted, plan
from opencli_nb.file_changes.snapshots import Snapshots
from opencli_nb.file_changes.versions import (
    folders_above,
    is_folder,
    lineage_of,
    on_disk,
    same_content,
)
from opencli_nb.text import name_some

_NOT_EMPTY = "the folder holds other things than this turn's files"
_LATER_WORK = ("changed", "unsaved")
_WHY_NOT: dict[Obstacle, str] = {
    "gone": "no copy of the earlier content is kept, so that is gone for good",
    "unseen": "no snapshot covers it",
    "closed": "a folder above it is closed to you",
    "changed": "it has changed since",
    "in-use": "a program has it open as a database. Close that connection first",
    "unsaved": "it has unsaved changes in Jupyter. To give them up, close it without saving",
    "superseded": "someone else changed it in the middle of the turn, and that version stays",
}


@dataclass
class Reverter:
    """For one turn. `later` has the number of the last turn that has changed each path since."""

    snapshots: Snapshots
    changes: list[Change]
    later: Mapping[str, int] = field(default_factory=dict)
    what: str = "turn"  # made the changes
    unsaved: Collection[Path] = ()  # files with unsaved work in an editor

    def revert(self, paths: Iterable[str | Path] = ()) -> RevertReport:
        """Take back the changes to `paths`, or all that are surely the agent's.

        Nothing happens if later work would be lost or, unless files are named, if any part cannot
        come back.
        """
        named = self._as_listed(paths)
        chosen = list(filter(can_be_reverted, self._named(named)))
        report = RevertReport(undo=False)
        if not named:
            for change in chosen:
                if change.uncertain:
                    doubt = f"it may not be this agent's, as {REASONS[change.uncertain]}"
                    report.left[change.path] = f"{doubt}. To revert it, pass its name"
            chosen = [change for change in chosen if not change.uncertain]
        self._carry_out(chosen, report, named=bool(named))
        standing = (change for change in self.changes if not change.reverted)
        for folder in _folders_made_for(chosen) - _folders_made_for(standing):
            if self.snapshots.look(folder):
                report.left[folder] = _NOT_EMPTY
        return report

    def undo(self, paths: Iterable[str | Path] = ()) -> RevertReport:
        named = self._as_listed(paths)
        chosen = [change for change in self._named(named) if change.reverted]
        return self._carry_out(chosen, RevertReport(undo=True), named=bool(named))

    def preview(self) -> list[PreviewRow]:
        """One row for each file, those that need a decision first."""
        moves = self._plan(list(filter(can_be_reverted, self.changes)))
        remains = revert_plan.remains_of_the_gone(moves)
        rows: dict[str, PreviewRow] = {}
        for move in moves:
            change = move.change
            why_not = self._why_not(move)
            warning = why_not and f"{why_not[0].upper()}{why_not[1:]}."
            if change.path in rows:  # an earlier change of the same file
                rows[change.path].warning = warning
                continue
            warning = warning or doubt_text(change.uncertain)
            if not warning and change.path in remains:
                warning = "It may hold all that is left of what is gone."
            rows[change.path] = PreviewRow(
                path=change.path,
                effect=_effect(move),
                possible=not move.obstacle,
                ticked=not warning,
                warning=warning,
                snapshot_only=change.source == "folder",
            )
        return sorted(rows.values(), key=lambda row: (row.possible, row.ticked, row.path))

    def _plan(self, changes: list[Change], *, undo: bool = False) -> list[Move]:
        moves = plan(self.snapshots, changes, undo=undo)
        for move in moves if self.unsaved else ():
            is_unsaved = self.snapshots.folder / on_disk(move.source) in self.unsaved
            if is_unsaved and move.needed and not move.obstacle:
                move.obstacle = "unsaved"
                move.in_the_way = move.source
        return moves

    def _why_not(self, move: Move) -> str:
        """The words for a move's obstacle, if it has one."""
        if move.obstacle == "changed" and move.in_the_way in self.later:
            return f"turn {self.later[move.in_the_way]} has changed it since"
        if move.obstacle == "in-use" and revert_plan.is_database_log(move.source):
            return f"it is the log of an open database. {revert_plan.LOG_CANNOT_GO_BACK}"
        return _WHY_NOT[move.obstacle] if move.obstacle else ""

    @cached_property
    def _listed(self) -> set[str]:
        return {path for change in self.changes for path in change.paths}

    def _as_listed(self, paths: Iterable[str | Path]) -> set[str]:
        names = set()
        for path in map(str, paths):
            if path not in self._listed:
                file = self.snapshots.folder / path
                path = name_of(file.parent.resolve() / file.name)
            names.add(path.removeprefix(name_of(self.snapshots.folder, folder=True)))
        return names

    def _named(self, names: set[str]) -> list[Change]:
        """A folder's name stands for all that changed in it, unless it has a row of its own."""
        if not names:
            return self.changes
        chosen = []
        found = set()
        for change in self.changes:
            above = {folder for path in change.paths for folder in folders_above(path)}
            known_as = {*change.paths, *(above - self._listed)}
            known_as |= {name[:-1] for name in known_as if name[-1] == "/"} - self._listed
            if matching := names & known_as:
                chosen.append(change)
                found |= matching
        if unknown := names - found:
            raise RevertError(
                f"This {self.what} did not change {name_some(sorted(unknown))}. "
                f"It changed {name_some([change.path for change in self.changes]) or 'nothing'}."
            )
        return chosen

    def _carry_out(self, chosen: list[Change], report: RevertReport, named: bool) -> RevertReport:
        moves = self._plan(chosen, undo=report.undo)
        refusing = [m for m in moves if m.obstacle in _LATER_WORK or (m.obstacle and not named)]
        possible = [move for move in moves if not move.obstacle]
        if refusing:
            raise self._refusal(refusing, possible, undo=report.undo)
        carry_out(self.snapshots, [move for move in possible if move.needed])
        for move in moves:
            removes_a_folder = is_folder(move.present) and move.wanted is None
            if move.obstacle:
                report.left[move.change.path] = self._why_not(move)
            elif removes_a_folder and self.snapshots.look(move.source):
                report.left[move.change.path] = _NOT_EMPTY
            else:
                move.change.reverted = not report.undo
                report.restored.append(move.change.path)
        report.restored = sorted(set(report.restored))
        return report

    def _refusal(self, refusing: list[Move], possible: list[Move], *, undo: bool) -> RevertError:
        def paths(obstacle: Obstacle) -> list[str]:
            return sorted({m.in_the_way or m.target for m in refusing if m.obstacle == obstacle})

        lines = ["Nothing was changed."]
        if gone := paths("gone"):
            lines.append(f"Gone for good, as no copy is kept: {name_some(gone)}.")
        if remains := revert_plan.remains_of_the_gone([*refusing, *possible]):
            lines.append(f"What is left of that may be in {name_some(sorted(remains))}.")
        if unseen := paths("unseen"):
            lines.append(f"No snapshot covers {name_some(unseen)}.")
        if closed := paths("closed"):
            lines.append(f"In a folder that is closed to you: {name_some(closed)}.")
        if in_use := paths("in-use"):
            lines.append(revert_plan.open_databases_text(in_use))
        if unsaved := paths("unsaved"):
            lines.append(
                f"Unsaved changes in Jupyter would be lost: {name_some(unsaved)}. "
                "To give them up, close it without saving."
            )
        if changed := paths("changed"):
            since = "the revert" if undo else f"this {self.what}"
            lines.append(f"Later work would be lost. Changed since {since}: {name_some(changed)}.")
            if turns := sorted({self.later[p] for p in changed if p in self.later}, reverse=True):
                lines.append(f"Revert turn {', then '.join(map(str, turns))} first.")
        if superseded := paths("superseded"):
            lines.append(f"Someone else changed {name_some(superseded)} in the middle of the turn.")
        restorable = sorted({move.change.path for move in possible} - remains)
        if restorable:
            verb = "undo the revert of" if undo else "revert"
            lines.append(f"To {verb} what can be, pass the names: {name_some(restorable)}.")
        return RevertError(" ".join(lines), restorable)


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


def _folders_made_for(changes: Iterable[Change]) -> set[str]:
    with_a_file = (change for change in changes if change.after)
    return {f for c in with_a_file for f in folders_above(c.path) if f in c.folders}
