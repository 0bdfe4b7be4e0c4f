"""What reverting some changes, or undoing that, would take, and what stands in the way."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from opencli_nb import workers
from opencli_nb.conversation.model import Change
from opencli_nb.file_changes import versions
from opencli_nb.file_changes.listings import TooManyFiles
from opencli_nb.file_changes.open_files import of_open_databases
from opencli_nb.file_changes.snapshots import Snapshots
from opencli_nb.file_changes.store import Store
from opencli_nb.file_changes.versions import content_of, is_folder, on_disk, same_content, was_read
from opencli_nb.logs import swallowing
from opencli_nb.text import name_some

LOG_CANNOT_GO_BACK = (
    "Closing it would write the log into the database for good, so take that change back with SQL"
)

Obstacle = Literal[
    "gone",  # there is no copy of what is wanted
    "unseen",  # no snapshot was taken, as for a terminal's turn
    "closed",  # the permissions of a folder above it hide it
    "changed",  # it holds later work
    "in-use",  # a database connection would go on writing to the file that was replaced
    "unsaved",  # an editor has later work, which would collide with the revert at its next save
    "superseded",  # someone else changed it between two of this turn's changes
]


@dataclass
class Move:
    """What one change needs: `source` goes from `present` to `wanted`, at `target`."""

    change: Change
    source: str
    target: str
    present: str | None
    wanted: str | None
    needed: bool = True  # False if it is as wanted already
    obstacle: Obstacle | None = None
    in_the_way: str = ""  # the path that holds later work

    def reversed(self) -> Move:
        return Move(self.change, self.target, self.source, self.wanted, self.present)

    def meets_later_work(self, path: str) -> None:
        self.obstacle = "changed"
        self.in_the_way = path

    @property
    def renames(self) -> bool:
        return self.source != self.target


def can_be_reverted(change: Change) -> bool:
    """A replayed turn also lists what was not replayed, with nothing on either side."""
    return not change.reverted and not change.before == change.after == versions.UNKEPT


def plan(snapshots: Snapshots, changes: list[Change], *, undo: bool = False) -> list[Move]:
    """The moves in their order, each with its obstacle. It changes nothing in the folder."""
    moves = [Move(c, c.path, c.old_path or c.path, c.after, c.before) for c in reversed(changes)]
    if undo:
        moves = [move.reversed() for move in reversed(moves)]
    if len(moves) > workers.FEW_FILES:
        with swallowing(TooManyFiles):  # then each is read by itself
            snapshots.refresh()  # reads them all in one go
    leaving = {
        snapshots.folder / on_disk(move.source)
        for move in moves
        if move.wanted is None or move.renames
    }
    planned: dict[str, str | None] = {}
    sources = [on_disk(move.source) for move in moves]
    in_use = workers.call_elsewhere(of_open_databases, snapshots.folder, sources)
    for move in moves:
        _check(snapshots, move, planned, leaving)
        if move.needed and not move.obstacle and on_disk(move.source) in in_use:
            move.obstacle = "in-use"
        if not move.obstacle:
            planned |= {move.source: None, move.target: move.wanted}
    return moves


def open_databases_text(paths: list[str]) -> str:
    is_logged = any(map(is_database_log, paths))
    way_out = LOG_CANNOT_GO_BACK if is_logged else "Close that connection first"
    return f"Open as a database: {name_some(paths)}. {way_out}."


def is_database_log(path: str) -> bool:
    return path.endswith(("-wal", ".wal"))


def remains_of_the_gone(moves: list[Move]) -> set[str]:
    """The paths that may hold all that is left of something that cannot come back, as a `.gz`."""
    if not any(move.obstacle == "gone" for move in moves):
        return set()
    return {move.change.path for move in moves if _takes_new_content_away(move)}


def _takes_new_content_away(move: Move) -> bool:
    if move.obstacle or move.renames or not move.present or is_folder(move.present):
        return False
    return move.wanted is None or not was_read(move.present)


def _check(
    snapshots: Snapshots, move: Move, planned: dict[str, str | None], leaving: set[Path]
) -> None:
    def will_hold(path: str, version: str | None) -> bool:
        if path in planned:
            return same_content(planned[path], version)
        if is_behind_a_link(folder, path):  # what is found there belongs to another path
            return version is None
        return holds(snapshots, path, version)

    def is_at(path: str, version: str | None, free: str) -> bool:
        return will_hold(path, version) and (not move.renames or will_hold(free, None))

    folder = snapshots.folder
    if move.present is None and move.wanted is None:
        move.obstacle = "unseen"
    elif versions.is_unkept(move.wanted) and not move.renames:
        move.obstacle = "gone"
    elif any(versions.is_out_of_reach(folder / on_disk(p)) for p in (move.source, move.target)):
        move.obstacle = "closed"
    elif move.present and is_behind_a_link(folder, move.source):
        move.meets_later_work(move.source)
    elif is_at(move.source, move.present, free=move.target):
        if not _has_a_copy(snapshots.store, move):
            move.obstacle = "gone"
        elif move.present and is_blocked(folder, move.source, set()):
            move.meets_later_work(move.source)
        elif move.wanted and is_blocked(folder, move.target, leaving):
            move.meets_later_work(move.target)
    elif is_at(move.target, move.wanted, free=move.source):
        move.needed = False
    else:
        move.obstacle = "superseded" if move.source in planned else "changed"
        move.in_the_way = move.target if will_hold(move.source, move.present) else move.source


def _has_a_copy(store: Store, move: Move) -> bool:
    wanted = move.wanted
    if wanted is None or move.renames or is_folder(wanted) or same_content(move.present, wanted):
        return True
    aside = store.set_aside(aside_name(move.target, wanted))
    return store.touch(wanted) or aside.exists()


def aside_name(path: str, version: str) -> str:
    """Under which the store keeps a version that it has no ordinary copy of."""
    digest = hashlib.sha256(f"{path}\0{version}".encode()).hexdigest()
    return versions.lineage_of(version) or digest[:24]


def holds(snapshots: Snapshots, path: str, version: str | None) -> bool:
    """Whether `path` has the content of `version` now. Where it can, this keeps a copy."""
    file = snapshots.folder / on_disk(path)
    now = snapshots.look(path)
    if now and version and versions.is_unkept(version):  # the same folder, whatever is in it by now
        return content_of(version).endswith(f"-{file.stat().st_ino}")
    if now is None or version is None or was_read(now) == was_read(version):
        return same_content(now, version)
    with swallowing(OSError):
        if was_read(version):
            return versions.file_id(file) == content_of(version)
        return same_content(versions.unread_version(versions.stamp_of(file.lstat())), version)
    return False


def is_behind_a_link(folder: Path, path: str) -> bool:
    return any(map(os.path.islink, _places_above(folder, path)))


def _places_above(folder: Path, path: str) -> list[Path]:
    """From the outside in: past the first link or file, the rest leads somewhere else."""
    target = folder / on_disk(path)
    return [place for place in reversed(target.parents) if not folder.is_relative_to(place)]


def is_blocked(folder: Path, path: str, leaving: set[Path]) -> bool:
    """Whether writing `path` would follow a link or hit other files, once `leaving` are gone."""
    target = folder / on_disk(path)
    places = _places_above(folder, path)
    for place in [*places, target] if path.endswith("/") else places:
        if place.is_symlink() or place.is_file():
            return place not in leaving
    if path.endswith("/") or target.is_symlink() or not target.is_dir():
        return False
    inside = (item for item in target.rglob("*") if item.is_symlink() or not item.is_dir())
    return not all(item in leaving or _goes_with_a_repository(item, leaving) for item in inside)


def _goes_with_a_repository(item: Path, leaving: set[Path]) -> bool:
    return any(parent.name == ".git" and parent in leaving for parent in item.parents)
