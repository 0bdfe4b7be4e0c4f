"""Putting files back as they were before a turn, and undoing that."""

from __future__ import annotations

import os
import stat
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from opencli_nb.conversation.model import Change
from opencli_nb.errors import RevertError
from opencli_nb.files import replacing, write_atomically
from opencli_nb.workspace import sidecar
from opencli_nb.workspace.changes import is_unsure
from opencli_nb.workspace.snapshots import Snapshots, TooManyFiles
from opencli_nb.workspace.versions import content_of, file_id, is_link, mode_of, unread_id, was_read
from opencli_nb.workspace.walk import stamp_of

_NAMED = 20


@dataclass(repr=False)
class RevertReport:
    """`restored` lists the files that were put back; `left` says why each other one was not."""

    undo: bool
    restored: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        done = "Undid the revert of" if self.undo else "Reverted"
        lines = [f"{done} {name_some(self.restored)}."] if self.restored else []
        for reason in dict.fromkeys(self.left.values()):
            paths = [path for path in self.left if self.left[path] == reason]
            lines.append(f"Could not restore {name_some(paths)}: {reason}.")
        return "\n".join(lines) or f"Nothing to {'undo' if self.undo else 'revert'}."


@dataclass
class _Move:
    """What one change needs: `source` goes from `present` to `wanted`, at `target`."""

    change: Change
    source: str
    target: str
    present: str | None
    wanted: str | None


def name_some(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
    return ", ".join(paths[:_NAMED]) + more


def revert(snapshots: Snapshots, changes: list[Change], paths: Iterable[str] = ()) -> RevertReport:
    """Take back the changes to `paths`, or all. Nothing happens if later work would be lost."""
    named = set(paths)
    if unknown := named - {path for c in changes for path in (c.path, c.old_path)}:
        raise RevertError(
            f"This turn did not change {name_some(sorted(unknown))}. "
            f"It changed {name_some([change.path for change in changes]) or 'nothing'}."
        )
    report, moves = RevertReport(undo=False), []
    for change in reversed(changes):
        if change.reverted or (named and named.isdisjoint((change.path, change.old_path))):
            continue
        if is_unsure(change) and not named:
            report.left[change.path] = "it may be someone else's work; name it to revert it"
        else:
            old_path = change.old_path or change.path
            moves.append(_Move(change, change.path, old_path, change.after, change.before))
    return _carry_out(snapshots, moves, report)


def undo_revert(snapshots: Snapshots, changes: list[Change]) -> RevertReport:
    moves = [
        _Move(change, change.old_path or change.path, change.path, change.before, change.after)
        for change in changes
        if change.reverted
    ]
    return _carry_out(snapshots, moves, RevertReport(undo=True))


def write_file(path: Path, content: bytes, mode: int) -> None:
    """Put a file or a link at `path` in one step, in the place of empty folders if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_empty_folders(path)
    if stat.S_ISLNK(mode):
        with replacing(path) as draft:
            draft.symlink_to(os.fsdecode(content))
    else:
        write_atomically(path, content, mode=stat.S_IMODE(mode))


def is_blocked(folder: Path, path: str, leaving: set[Path]) -> bool:
    """Whether writing `path` would follow a link or hit other files, once `leaving` are gone."""
    target = folder / path
    for parent in target.parents:
        if parent in leaving:
            return False
        if parent == folder:
            break
        if parent.is_symlink() or parent.is_file():
            return True
    if target.is_symlink() or not target.is_dir():
        return False
    inside = (item for item in target.rglob("*") if item.is_symlink() or not item.is_dir())
    return any(item not in leaving for item in inside)


def _carry_out(snapshots: Snapshots, moves: list[_Move], report: RevertReport) -> RevertReport:
    if len(moves) > sidecar.FEW_FILES:
        with suppress(TooManyFiles):
            snapshots.refresh()  # reads them all in one go
    possible = []
    for move in moves:
        if reason := _obstacle(snapshots, move):
            report.left[move.change.path] = reason
        else:
            possible.append(move)
    needed = _check(snapshots, possible, report.undo)
    # Removals go first, as a file may be due where a folder is now; one file's moves keep order.
    counts = Counter(move.source for move in possible)
    for move in sorted(possible, key=lambda m: m.wanted is not None or counts[m.source] > 1):
        try:
            if id(move) in needed:
                _apply(snapshots, move)
        except OSError as error:
            report.left[move.change.path] = (error.strerror or str(error)).lower()
        else:
            move.change.reverted = not report.undo
            report.restored.append(move.change.path)
    report.restored = sorted(set(report.restored))
    return report


def _obstacle(snapshots: Snapshots, move: _Move) -> str | None:
    assert snapshots.store
    if (move.present is None and move.wanted is None) or "\\udc" in move.source + move.target:
        return "no snapshot covers it"
    if move.source != move.target or _same(move.present, move.wanted):
        return None
    if move.wanted and not snapshots.store.touch(content_of(move.wanted)):
        return "no copy of its earlier content is kept"
    if move.present and not was_read(move.present):
        return "it is too large to copy, so this could not be undone"
    return None


def _check(snapshots: Snapshots, moves: list[_Move], undo: bool) -> set[int]:
    """The ids of the moves that are still to be made. Raises if any would destroy something."""
    folder, conflicts, needed = snapshots.folder, set(), set()
    planned: dict[str, str | None] = {}
    leaving = {folder / m.source for m in moves if m.wanted is None}

    def holds(path: str, version: str | None) -> bool:
        return (
            _same(planned[path], version) if path in planned else _holds(snapshots, path, version)
        )

    for move in moves:
        renames = move.source != move.target
        if holds(move.source, move.present) and (not renames or holds(move.target, None)):
            needed.add(id(move))
            if is_blocked(folder, move.source, set()) and move.present:
                conflicts.add(move.source)
            if is_blocked(folder, move.target, leaving) and move.wanted:
                conflicts.add(move.target)
        elif not holds(move.target, move.wanted) or (renames and not holds(move.source, None)):
            conflicts.add(move.target if holds(move.source, move.present) else move.source)
        planned |= {move.source: None, move.target: move.wanted}
    if conflicts:
        since, way_out = (
            ("the revert", "Move them aside first")
            if undo
            else ("this turn", "Revert the later turns first, or revert only the other files")
        )
        raise RevertError(
            f"Nothing was changed, because later work would be lost. Changed since {since}: "
            f"{name_some(sorted(conflicts))}. {way_out}."
        )
    return needed


def _holds(snapshots: Snapshots, path: str, version: str | None) -> bool:
    file = snapshots.folder / path
    if version and not was_read(version):
        return os.path.lexists(file) and unread_id(stamp_of(file.lstat())) == content_of(version)
    now = snapshots.look(path)  # which also keeps a copy, for the undo
    if now and version and not was_read(now):
        with suppress(OSError):
            return file_id(file) == content_of(version)
    return _same(now, version)


def _same(one: str | None, other: str | None) -> bool:
    """Whether two versions have the same content, whatever their permissions."""
    if one is None or other is None:
        return one == other
    return content_of(one) == content_of(other) and is_link(one) == is_link(other)


def _apply(snapshots: Snapshots, move: _Move) -> None:
    assert snapshots.store
    source, target = snapshots.folder / move.source, snapshots.folder / move.target
    if move.wanted is None:
        source.unlink()
        return
    mode = mode_of(move.wanted)
    if move.present and not is_link(move.present) and not is_link(move.wanted):
        now = source.stat().st_mode
        mode = mode if now == mode_of(move.present) else now  # a later chmod stays
    if source != target:
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_empty_folders(target)
        source.rename(target)
    elif not _same(move.present, move.wanted):
        if (content := snapshots.store.get(content_of(move.wanted))) is None:
            raise OSError("the copy of its earlier content is damaged")
        write_file(target, content, mode)
    if not is_link(move.wanted):
        target.chmod(stat.S_IMODE(mode))


def _remove_empty_folders(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        for folder in [*sorted(path.rglob("*"), reverse=True), path]:
            folder.rmdir()
