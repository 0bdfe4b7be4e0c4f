"""Bringing an attempt's changes into the folder, and taking them back. Both are revert's moves."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from opencli_nb.agent.failures import missing_folder
from opencli_nb.attempting.chats import why_busy
from opencli_nb.attempting.merging import Merge, merge
from opencli_nb.attempting.records import Application, Differences, Record, editing, save_record
from opencli_nb.attempting.undone import note_undone
from opencli_nb.attempting.work import as_changes, carry_over, too_large_to_keep, unapplied, work_of
from opencli_nb.cells.labs import running_labs
from opencli_nb.chat.program import Program
from opencli_nb.errors import ApplyError, RevertError
from opencli_nb.file_changes.reports import RevertReport
from opencli_nb.file_changes.restoring import HalfDone, carry_out
from opencli_nb.file_changes.revert import Reverter
from opencli_nb.file_changes.revert_plan import Move, aside_name, open_databases_text, plan
from opencli_nb.file_changes.snapshots import Snapshots, snapshots_of
from opencli_nb.file_changes.versions import on_disk
from opencli_nb.files import make_private_folder, replacing
from opencli_nb.masking.shown_text import masked_in_cells
from opencli_nb.saved.claims import claims_folder
from opencli_nb.text import name_some


@dataclass(repr=False)
class ApplyReport:
    """`applied` lists the files that changed. Some are also in `merged` or `overwritten`."""

    applied: list[str] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)
    overwritten: list[str] = field(default_factory=list)

    _repr_pretty_ = masked_in_cells

    def __repr__(self) -> str:
        if not self.applied:
            return "Nothing to apply: this attempt has no changes that are not applied."
        lines = [f"Applied {name_some(self.applied)}."]
        if self.merged:
            lines.append(f"Merged with the folder's own changes: {name_some(self.merged)}.")
        if self.overwritten:
            lines.append(f"Replaced the folder's own version of {name_some(self.overwritten)}.")
        return "\n".join(lines)


def apply(set_id: str, number: int, program: Program, *, overwrite: bool = False) -> ApplyReport:
    """All of what the folder has yet to get, or nothing."""
    with editing(set_id) as record:
        top = Path(record.top)
        if busy := why_busy(record, number, program):
            raise ApplyError(f"Nothing was changed. {busy}")
        if not top.is_dir():
            raise ApplyError(missing_folder(top))
        note_undone(record, number)
        work = unapplied(record, number, work_of(record, number))
        snapshots = snapshots_of(top)
        snapshots.store.open()
        carry_over(work, record.kept, snapshots.store)
        merged = merge(snapshots, work)
        snapshots.store.account(snapshots.store.added, None)
        if merged.conflicts and not overwrite:
            raise _conflict(merged.conflicts)
        if unsaved := _why_not_written(top, merged.steps, program):
            raise ApplyError(unsaved)
        if not work:
            return ApplyReport()
        return _bring_in(record, number, snapshots, work, merged)


def revert(
    set_id: str, number: int, program: Program, paths: Iterable[str | Path] = ()
) -> RevertReport:
    """The latest `apply` that still stands."""
    with editing(set_id) as record:
        note_undone(record, number)
        application = standing_application(record, number)
        if application is None:
            return RevertReport(undo=False)
        top = Path(record.top)
        changes = application.changes
        standing = [path for change in changes if not change.reverted for path in change.paths]
        if unsaved := _why_not_written(top, standing, program):
            raise RevertError(unsaved)
        snapshots = snapshots_of(top)
        snapshots.store.open()
        sides = {change.path: (change.before, change.after) for change in changes}
        carry_over(sides, record.kept, snapshots.store)
        report = Reverter(snapshots, changes, what="apply").revert(paths)
        _tell_jupyter()
        return report


def standing_application(record: Record, number: int) -> Application | None:
    for application in reversed(record.attempts[number].applications):
        if not all(change.reverted for change in application.changes):
            return application
    return None


def _bring_in(
    record: Record, number: int, snapshots: Snapshots, work: Differences, merged: Merge
) -> ApplyReport:
    _set_aside_large_files(record.copy(number), snapshots, merged.steps)
    changes = as_changes(merged.steps, snapshots.store)
    moves = plan(snapshots, changes, undo=True)  # as if they had been made there, and reverted
    blocked = [move for move in moves if move.obstacle]
    if blocked or merged.blocked:
        raise _refusal(blocked, merged.blocked)
    carry_over(merged.steps, snapshots.store, record.kept)
    for change in changes:
        change.diff = ""
    # Saved ahead, so that whatever a crash leaves half done can be reverted.
    applications = record.attempts[number].applications
    applications.append(Application(taken=work, changes=changes))
    save_record(record)
    try:
        carry_out(snapshots, [move for move in moves if move.needed], verb="written")
    except RevertError as error:
        if not isinstance(error, HalfDone):
            applications.pop()
            save_record(record)
        raise ApplyError(str(error)) from None
    _tell_jupyter()
    return ApplyReport([change.path for change in changes], merged.merged, merged.conflicts)


def _set_aside_large_files(copy: Path, snapshots: Snapshots, steps: Differences) -> None:
    """That is where a move looks for content that is too large for the store."""
    for path in too_large_to_keep(steps):
        source = copy / on_disk(path)
        aside = snapshots.store.set_aside(aside_name(path, steps[path][1] or "")) / "file"
        if source.is_file() and not aside.exists():
            make_private_folder(aside.parent)
            with replacing(aside) as draft:
                shutil.copy2(source, draft)


def conflict_text(paths: list[str]) -> str:
    return (
        "Nothing was changed. These were changed both in the folder and by the attempt, and "
        f"cannot be merged: {name_some(paths)}."
    )


def _conflict(paths: list[str]) -> ApplyError:
    way_out = "Undo your own there, or call `apply(overwrite=True)`, which can be reverted."
    return ApplyError(f"{conflict_text(paths)} {way_out}", paths)


def _refusal(blocked: list[Move], by_folders: list[str]) -> ApplyError:
    lines = ["Nothing was changed."]
    if gone := [move.target for move in blocked if move.obstacle == "gone"]:
        lines.append(f"No copy is kept of the attempt's {name_some(gone)}.")
    if in_use := [move.source for move in blocked if move.obstacle == "in-use"]:
        lines.append(open_databases_text(in_use))
    in_the_way = (move for move in blocked if move.obstacle not in ("gone", "in-use"))
    others = {move.in_the_way or move.target for move in in_the_way}
    others.update(by_folders)
    if others:
        lines.append(
            f"A file, a folder or a link of yours is in the way of {name_some(sorted(others))}. "
            "Move it, and try again."
        )
    return ApplyError(" ".join(lines))


def _why_not_written(top: Path, paths: Iterable[str], program: Program) -> str:
    """Saving an open document would undo what was written behind it, or lose the unsaved work."""
    files = {str(top / on_disk(path)): path for path in paths}
    labs = list(running_labs())
    unsaved = sorted({files[file] for lab in labs for file in lab.unsaved if file in files})
    running = str(program.kernel.notebook_path())
    if unsaved:
        way_out = "Save or close that, and try again."
        if files.get(running) in unsaved:  # running a cell leaves it unsaved again
            way_out = "Save it, and then use the button in the widget."
        names = name_some(unsaved)
        return f"Nothing was changed. Open in Jupyter with unsaved work: {names}. {way_out}"
    if running in files and not any(running in lab.notebooks for lab in labs):
        return (
            f"Nothing was changed. {files[running]} is this kernel's notebook, and its editor does "
            "not say whether it is saved. Close it, and do this from another notebook or a script."
        )
    return ""


def _tell_jupyter() -> None:
    """Its server reloads a changed document only if there is a trace of a chat's work just now."""
    make_private_folder(claims_folder())
    os.utime(claims_folder())
