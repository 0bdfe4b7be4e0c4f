"""Carrying out a revert's moves: all of them, or none."""

import errno
import os
import shutil
import stat
from collections import Counter
from pathlib import Path

from opencli_nb.errors import RevertError
from opencli_nb.file_changes import repositories, versions
from opencli_nb.file_changes.announcements import announced
from opencli_nb.file_changes.revert_plan import Move, aside_name, holds
from opencli_nb.file_changes.snapshots import Snapshots
from opencli_nb.file_changes.versions import folders_above, is_folder, is_link, on_disk
from opencli_nb.file_changes.walk import REBUILT_FOLDERS
from opencli_nb.files import make_private_folder, replacing, write_atomically
from opencli_nb.logs import log, swallowing
from opencli_nb.text import name_some


class HalfDone(RevertError):
    """A move failed, and so did taking back those before it."""


def carry_out(snapshots: Snapshots, moves: list[Move], verb: str = "restored") -> None:
    """Raises `RevertError` if one fails, after taking back those before it."""
    # Removals go first, as a file may be due where a folder is now; one file's moves keep order.
    counts = Counter(move.source for move in moves)
    moves = sorted(moves, key=lambda move: move.wanted is not None or counts[move.source] > 1)
    paths = [path for m in moves for path in (m.source, m.target, *m.change.folders)]
    with announced(snapshots.folder, paths):
        done, failure = _Restorer(snapshots).make(moves, verb)
        if not failure:
            return
        back = [move.reversed() for move in reversed(done)]
        undone, second_failure = _Restorer(snapshots).make(back, verb)
    if second_failure:
        stuck = name_some([move.source for move in back[len(undone) :]])
        raise HalfDone(
            f"{failure} The files that had been {verb} by then stay so: {stuck}. "
            "Nothing is lost. Put that right and try again."
        )
    raise RevertError(f"Nothing was changed. {failure} Put that right and try again.")


def write_file(path: Path, content: bytes, mode: int) -> None:
    """Put a file or a link at `path` in one step, in the place of empty folders if need be."""
    _make_way(path)
    if stat.S_ISLNK(mode):
        with replacing(path) as draft:
            draft.symlink_to(os.fsdecode(content))
    else:
        write_atomically(path, content, mode=stat.S_IMODE(mode))


class _Restorer:
    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._store = snapshots.store
        # Folders stay open to us until the end, as they may be read-only before or after.
        self._modes: dict[Path, int] = {}
        self._emptied: set[Path] = set()

    def make(self, moves: list[Move], verb: str) -> tuple[list[Move], str]:
        """The moves that were made, and why the next one failed."""
        done: list[Move] = []
        try:
            for move in sorted(moves, key=_changes_a_folder, reverse=True):
                try:
                    self._make(move)
                except OSError as error:
                    cause = (error.strerror or str(error)).lower()
                    return done, f"{move.target} could not be {verb}: {cause}."
                done.append(move)
        finally:
            self._close_folders()
        return done, ""

    def _make(self, move: Move) -> None:
        source = self._place(move.source)
        target = self._place(move.target)
        self._open_read_only_folders(move.source)
        self._open_read_only_folders(move.target)
        if move.present:
            self._open_folders_above(move.source, move.change.folders)
        if not holds(self._snapshots, move.source, move.present):
            raise OSError("it was changed just now")
        if move.wanted is None:
            self._remove(move)
            return
        self._make_folders_above(move.target, move.change.folders)
        mode = _mode_to_give(source, move)
        if is_folder(move.wanted):
            target.mkdir(parents=True, exist_ok=True)
            self._open_folder(target, mode)
        elif versions.lineage_of(move.wanted):
            self._remove(move)
            repositories.restore(move.wanted, target, self._store)
        else:
            if move.renames:
                _make_way(target)
                source.rename(target)
            elif not versions.same_content(move.present, move.wanted):
                self._replace(move, mode)
            if not is_link(move.wanted):
                target.chmod(stat.S_IMODE(mode))

    def _remove(self, move: Move) -> None:
        """Whatever goes has a copy, or is set aside, so that it can come back."""
        place = self._place(move.source)
        if move.present is None:
            return
        if is_folder(move.present):
            self._open_folder(place, self._modes.get(place, place.stat().st_mode))
            self._remove_if_empty(place)
        elif versions.lineage_of(move.present):
            remove_tree(place)  # looking at it has brought its mirror up to date
        elif self._store.touch(move.present):
            place.unlink()
        else:
            aside = self._aside(move.source, move.present)
            make_private_folder(aside.parent)
            _move(place, aside)

    def _replace(self, move: Move, mode: int) -> None:
        assert move.wanted
        place = self._place(move.target)
        aside = self._aside(move.target, move.wanted)
        content = self._store.get(move.wanted)
        if content is None and not aside.exists():
            raise OSError("the copy of its earlier content is damaged")
        has_no_copy = move.present and not self._store.touch(move.present)
        if has_no_copy:
            self._remove(move)
        try:
            if content is None:
                _make_way(place)
                _move(aside, place)
                shutil.rmtree(aside.parent, ignore_errors=True)
            else:
                write_file(place, content, mode)
        except OSError:
            if has_no_copy and move.present:
                _move(self._aside(move.source, move.present), place)
            raise

    def _open_read_only_folders(self, path: str) -> None:
        """A command can rewrite a file in one, or unlock it for a moment."""
        for place in map(self._place, ["", *folders_above(path)]):
            if place.is_symlink() or not place.is_dir():
                return
            status = place.stat()
            is_ours = place.is_relative_to(self._snapshots.folder) and status.st_uid == os.getuid()
            if is_ours and not status.st_mode & stat.S_IWUSR:
                self._open_folder(place, status.st_mode)

    def _open_folders_above(self, path: str, came_with_it: dict[str, int]) -> None:
        for folder in filter(came_with_it.__contains__, folders_above(path)):
            place = self._place(folder)
            self._emptied.add(place)
            if place not in self._modes:
                self._open_folder(place, place.stat().st_mode)

    def _make_folders_above(self, path: str, went_with_it: dict[str, int]) -> None:
        for folder in filter(went_with_it.__contains__, folders_above(path)):
            place = self._place(folder)
            if not place.is_dir():
                place.mkdir(parents=True)
                self._open_folder(place, went_with_it[folder])

    def _open_folder(self, place: Path, final_mode: int) -> None:
        self._modes[place] = stat.S_IMODE(final_mode)
        _set_mode(place, stat.S_IMODE(final_mode) | stat.S_IRWXU)

    def _close_folders(self) -> None:
        for place in sorted(self._modes, reverse=True):
            if place.is_symlink() or not place.is_dir():
                continue  # a file has taken its place
            try:
                if not (place in self._emptied and self._remove_if_empty(place)):
                    _set_mode(place, self._modes[place])
            except OSError as error:
                log.warning("The folder %s was left as it is: %s", place, error)

    def _remove_if_empty(self, folder: Path) -> bool:
        inside = list(folder.iterdir())
        if not all(map(self._is_dispensable, inside)):
            return False
        with swallowing(OSError):
            for leftover in inside:
                shutil.rmtree(leftover)
            folder.rmdir()
        return not folder.exists()

    def _is_dispensable(self, item: Path) -> bool:
        """A cache that Python makes again, or checkpoints of which the store has copies."""
        if item.is_symlink() or not item.is_dir():
            return False
        if item.name == ".ipynb_checkpoints":
            files = item.iterdir()
            return all(f.is_file() and self._store.touch(versions.file_id(f)) for f in files)
        return item.name in REBUILT_FOLDERS

    def _place(self, path: str) -> Path:
        return self._snapshots.folder / on_disk(path)

    def _aside(self, path: str, version: str) -> Path:
        return self._store.set_aside(aside_name(path, version)) / "file"


def _changes_a_folder(move: Move) -> bool:
    return is_folder(move.present) and is_folder(move.wanted)


def _mode_to_give(source: Path, move: Move) -> int:
    """A `chmod` that came after the change stays."""
    assert move.wanted
    if move.present and not is_link(move.present) and not is_link(move.wanted):
        now = source.stat().st_mode
        if now != versions.mode_of(move.present):
            return now
    return versions.mode_of(move.wanted)


def _set_mode(place: Path, mode: int) -> None:
    if stat.S_IMODE(place.stat().st_mode) != mode:
        place.chmod(mode)


def _move(source: Path, target: Path) -> None:
    """To another disk too, where the target appears only once it is whole."""
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with replacing(target) as draft:
            shutil.copy2(source, draft, follow_symlinks=False)
        source.unlink()


def remove_tree(top: Path) -> None:
    """A read-only folder in it would stop the removal half way."""
    _set_mode(top, stat.S_IRWXU)
    for folder, children, _ in os.walk(top):
        for child in (Path(folder, name) for name in children):
            if not child.is_symlink():
                _set_mode(child, stat.S_IRWXU)
    shutil.rmtree(top)


def _make_way(path: Path) -> None:
    """Make the folders above a file, and remove empty ones that are in its place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        for folder in [*sorted(path.rglob("*"), reverse=True), path]:
            folder.rmdir()
