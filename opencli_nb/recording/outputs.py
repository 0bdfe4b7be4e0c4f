"""Writing a recorded turn's files, and nothing else."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from opencli_nb.conversation.model import Change
from opencli_nb.errors import ReplayError
from opencli_nb.file_changes.announcements import announced
from opencli_nb.file_changes.listings import own_folders
from opencli_nb.file_changes.restoring import write_file
from opencli_nb.file_changes.revert import Reverter
from opencli_nb.file_changes.revert_plan import is_blocked
from opencli_nb.file_changes.snapshots import snapshots_of
from opencli_nb.file_changes.versions import folders_above
from opencli_nb.file_changes.walk import is_left_out
from opencli_nb.files import SHARED
from opencli_nb.masking.redaction import has_mask
from opencli_nb.recording import format
from opencli_nb.recording.format import OutputFile, RecordedTurn
from opencli_nb.recording.history import History
from opencli_nb.recording.inputs import Hashes
from opencli_nb.recording.portable import local_bytes
from opencli_nb.recording.recording import Recording, RecordingFiles
from opencli_nb.recording.sealing import stored_content
from opencli_nb.text import name_some

_MODES = {"file": SHARED, "executable": 0o777, "link": stat.S_IFLNK}


@dataclass
class ReplayPlan:
    """What replaying one turn would do to the folder."""

    folder: Path
    moves: list[OutputFile] = field(default_factory=list)
    removals: list[OutputFile] = field(default_factory=list)
    writes: list[tuple[OutputFile, bytes]] = field(default_factory=list)
    empty_folders: list[str] = field(default_factory=list)  # each ends in a slash
    in_the_way: list[str] = field(default_factory=list)
    not_kept: list[str] = field(default_factory=list)
    left_out: list[OutputFile] = field(default_factory=list)
    sealed: list[str] = field(default_factory=list)  # and the earlier file is not here
    masked: list[str] = field(default_factory=list)
    ahead: set[str] = field(default_factory=set)  # found as a later turn leaves them
    replaced: dict[str, str | None] = field(default_factory=dict)  # versions, once carried out
    made_folders: set[str] = field(default_factory=set)

    def obstacle(self) -> str | None:
        """Why the turn must run live instead. Raises if a masked value would pass as real."""
        if self.in_the_way:
            return f"it would overwrite other content in {name_some(self.in_the_way)}"
        if self.masked and not (self.not_kept or self.left_out or self.sealed):
            raise masked_error(name_some(self.masked))
        return next(self.missing_copies(), None)

    def missing_copies(self) -> Iterator[str]:
        """Why the recording cannot supply some of the files."""
        if self.not_kept:
            yield f"{name_some(self.not_kept)} was too large to keep in the recording"
        by_reason = defaultdict(list)
        for output in self.left_out:
            by_reason[output.left_out].append(output.path)
        for reason, paths in by_reason.items():
            yield f"{name_some(paths)} was left out of the recording, as {reason}"
        if self.sealed:
            yield f"{name_some(self.sealed)} can be written only from a file that is not here"
        if self.masked:
            yield f"a secret or a home path in {name_some(self.masked)} was masked"

    def copy_of(self, files: RecordingFiles, output: OutputFile, now: Hashes) -> bytes | None:
        """The content to write. If there is none, the plan notes why."""
        if format.is_hidden_name(output.path):
            self.masked.append("a file's name")
        elif output.left_out:
            self.left_out.append(output)
        elif not output.stored:
            self.not_kept.append(output.path)
        elif (content := stored_content(files, output, self.folder, now)) is None:
            self.sealed.append(output.path)
        elif has_mask(content):
            self.masked.append(output.path)
        else:
            return content
        return None

    def carry_out(self) -> None:
        outputs = [*self.moves, *self.removals, *(output for output, _ in self.writes)]
        paths = [path for output in outputs for path in output.paths]
        paths += self.empty_folders
        above = {folder for path in paths for folder in folders_above(path)}
        missing = {folder for folder in above if not (self.folder / folder).is_dir()}
        with announced(self.folder, paths):
            self._write()
        self.made_folders = {folder for folder in missing if (self.folder / folder).is_dir()}

    def _write(self) -> None:
        snapshots = snapshots_of(self.folder)
        for output in [*self.removals, *(output for output, _ in self.writes)]:
            self.replaced[output.path] = snapshots.look(output.path)  # which keeps a copy
        for output in self.moves:
            self._place(output.path).parent.mkdir(parents=True, exist_ok=True)
            self._place(output.moved_from or "").replace(self._place(output.path))
        for output in self.removals:
            self._place(output.path).unlink(missing_ok=True)
        for output, content in sorted(self.writes, key=lambda write: write[0].kind == "link"):
            path = self._place(output.path)
            mode = _MODES[output.kind]
            if output.kind != "link" and path.is_file() and not path.is_symlink():
                kept = stat.S_IMODE(path.stat().st_mode)  # a private file stays private
                mode = kept | (kept & 0o444) >> 2 if output.kind == "executable" else kept & 0o666
            write_file(path, content, mode)
        for name in self.empty_folders:
            if not is_blocked(self.folder, name, set()):  # by what was just written
                self._place(name).mkdir(parents=True, exist_ok=True)

    @contextmanager
    def keeping(self, outputs: list[OutputFile]) -> Iterator[None]:
        """Kernel code does its share of the writing a second time, which is taken back here."""
        snapshots = snapshots_of(self.folder)
        kept = {output.path: snapshots.look(output.path) for output in outputs}
        yield
        now = {path: snapshots.look(path) for path in kept}
        again = [
            Change(path=path, action="changed", before=kept[path], after=now[path])
            for path in kept
            if kept[path] != now[path]
        ]
        Reverter(snapshots, again).revert(change.path for change in again)

    def _place(self, path: str) -> Path:
        place = self.folder / path
        if os.path.realpath(place.parent) != str(place.parent):
            raise ReplayError(f"{path} lies behind a link, so the recording may not write it.")
        return place


def masked_error(what: str) -> ReplayError:
    return ReplayError(
        f"This turn cannot be replayed: a secret or a home path in {what} was masked when it was "
        'recorded, and the mask must not pass as real. Run it live with replay="never".'
    )


def plan_outputs(recording: Recording, history: History, now: Hashes, folder: Path) -> ReplayPlan:
    plan = ReplayPlan(folder)
    room = format.LARGEST_TOTAL
    outputs = history.turns[history.position].outputs
    leaving = {folder / out.path for out in outputs if out.after is None and out.path in now}
    skipped = own_folders() if outputs else frozenset()
    for output in outputs:
        path = output.path
        present = now.get(path)
        if present == output.after and not _needs_mode(folder, output):
            continue
        ahead = history.comes_later(path, present) and present != output.before
        expected = present in (None, output.before, output.after) or history.wrote(path, present)
        hidden = present is None and _is_unlisted(folder, path, skipped)
        if ahead:
            plan.ahead.add(path)
        if hidden or is_blocked(folder, path, leaving) or not expected:
            if not ahead:
                plan.in_the_way.append(path)
        elif ahead and present and not _can_bring_back(recording, history, path, folder, now):
            continue
        elif output.after is None and not format.is_hidden_name(path):
            plan.removals.append(output)
        elif _is_moved(output) and not present and now.get(output.moved_from or "") == output.after:
            plan.moves.append(output)
        else:
            noting = ReplayPlan(folder) if ahead else plan  # what is ahead can do without this copy
            content = noting.copy_of(recording, output, now)
            if content is None:
                continue
            room -= len(content)
            if room < 0:
                raise recording.damaged("one of its turns writes too much")
            if output.kind == "link" and not link_stays_inside(path, os.fsdecode(content)):
                raise recording.damaged(f"its link {path} leads out of the folder")
            if output.portable:
                content = local_bytes(content, folder)
            plan.writes.append((output, content))
    return plan


def empty_folders_of(recorded: RecordedTurn) -> list[str]:
    """Those that the turn made, and that a recording may make."""
    added = (change.path for change in recorded.turn.changes if change.action == "added")
    folders = (path for path in added if path.endswith("/") and not has_mask(path))
    return [path for path in folders if format.may_write(path.removesuffix("/"))]


def plan_empty_folders(recorded: RecordedTurn, folder: Path) -> list[str]:
    return [
        path
        for path in empty_folders_of(recorded)[: format.MOST_OUTPUTS]
        if not is_blocked(folder, path, set())
        and not is_left_out(folder, f"{path}*", own_folders())
    ]


def plan_for_a_fresh_copy(
    files: RecordingFiles, recorded: RecordedTurn, folder: Path
) -> ReplayPlan:
    """The copies that are missing for someone who has the turn's inputs and nothing else."""
    plan = ReplayPlan(folder)
    for output in recorded.outputs:
        needs_a_copy = output.after is not None and not _is_moved(output)
        if needs_a_copy or format.is_hidden_name(output.path):
            plan.copy_of(files, output, {})
    plan.sealed.clear()  # the file that opens such a copy is one of the inputs
    return plan


def _is_moved(output: OutputFile) -> bool:
    return bool(output.moved_from) and not any(map(format.is_hidden_name, output.paths))


def link_stays_inside(path: str, target: str) -> bool:
    plain = os.path.normpath(target) == target and not target.startswith("/")
    return plain and format.may_write(os.path.normpath(Path(path).parent / target))


def _is_unlisted(folder: Path, path: str, skipped: frozenset[str]) -> bool:
    """No hash covers what is in an environment, a recording or the like."""
    return (folder / path).is_file() or is_left_out(folder, path, skipped)


def _needs_mode(folder: Path, output: OutputFile) -> bool:
    is_executable = os.access(folder / output.path, os.X_OK)
    if output.kind == "file" and output.after and output.before == output.after:  # chmod -x
        return is_executable
    return output.kind == "executable" and not is_executable


def _can_bring_back(
    recording: Recording, history: History, path: str, folder: Path, now: Hashes
) -> bool:
    """Whether a later turn will write the file's present content again."""
    for turn in history.turns[history.position :]:
        for output in turn.outputs:
            if (output.path, output.after) == (path, now[path]) and output.stored:
                # Only the snapshots count: the files that are here now may be gone by then.
                content = stored_content(recording, output, folder, {})
                return content is not None and not has_mask(content)
    return False
