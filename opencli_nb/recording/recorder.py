"""Adding live turns to a recording, and setting aside what they replace."""

import os
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from opencli_nb import places
from opencli_nb.conversation.model import Change, Json, Turn
from opencli_nb.conversation.prompts import title_from_prompt
from opencli_nb.errors import ReplayError
from opencli_nb.file_changes.private_files import without_private
from opencli_nb.file_changes.versions import MODIFIED, read_content, stamp_at
from opencli_nb.file_changes.walk import RECORDING_HEADER
from opencli_nb.logs import swallowing
from opencli_nb.masking.redaction import Redactor
from opencli_nb.recording import format
from opencli_nb.recording.copies import Copier
from opencli_nb.recording.format import PREVIOUS, Header, Key, OutputFile, RecordedTurn, digest
from opencli_nb.recording.history import states_after
from opencli_nb.recording.inputs import Hashes
from opencli_nb.recording.notices import is_notice
from opencli_nb.recording.outputs import link_stays_inside
from opencli_nb.recording.packing import hide_names, mask_cells, without_masked, write_entries
from opencli_nb.recording.portable import portable, portable_answer
from opencli_nb.recording.recording import ATTRIBUTES, Entry, disarm, encoded, is_recording

KEPT_PREVIOUS = 20


def key_of(turn: Turn, options: Json, functions: dict[str, str], folder: Path) -> Key:
    given = portable(options, folder)
    return Key(
        prompt=digest(portable(turn.prompt, folder)),
        options={name: digest(value) for name, value in given.items() if value},
        attachments={format.attachment_key(item): item.digest for item in turn.attachments},
        functions=functions,
    )


class Recorder:
    """Continues the recording at `path` after `kept`, its first turns."""

    def __init__(self, path: Path, folder: Path, kept: list[RecordedTurn], old: Header) -> None:
        self.path = path
        self.folder = folder
        self.turns = kept
        self._header = replace(old, version=format.VERSION, folder=None, carried=None)
        self._header.unrecorded = [after for after in old.unrecorded if after < len(kept)]
        if format.are_near(path, folder):
            self._header.folder = os.path.relpath(folder, path).replace(os.sep, "/")
        self._redactor = Redactor()
        self._stale = False  # files of a replaced recording are still there

    def add(
        self, recorded: RecordedTurn, before: Hashes, after: Hashes, packages: dict[str, str]
    ) -> None:
        """Mask, complete and write a live turn. `before` and `after` are the inputs around it."""
        turn = recorded.turn
        copy = portable(turn, self.folder)
        disarm(copy)
        (copy,) = without_private([copy], self.folder)
        # Why this run went live is no part of the conversation.
        copy.steps = [step for step in copy.steps if not is_notice(step)]
        for step in copy.steps:
            step.text = portable_answer(step.text)
        options = {name: value for name, value in recorded.options.items() if value}
        given = portable(options, self.folder)
        self._redactor.report.clear()
        copier = Copier(recorded, self.turns, before, self.folder, self._redactor)
        # A secret that only the conversation gives away is then known in the files too.
        recorded.turn, recorded.options = self._redactor.value((copy, given))
        recorded.notebooks = [portable(visit, self.folder) for visit in recorded.notebooks]
        mask_cells(recorded, self._redactor)
        self._make_room()
        write_entries(self._files(copier, turn.changes, after), self.path)
        recorded.inputs = dict(before.items())
        hide_names(recorded, self._redactor)
        whole = recorded.inputs
        changed = format.differing(whole, states_after(self.turns))
        recorded.inputs = {path: whole.get(path) for path in changed}
        recorded.kinds = {p: kind for p, kind in recorded.kinds.items() if recorded.inputs.get(p)}
        recorded.masked = dict(self._redactor.report)
        content = encoded(recorded)
        if len(content) > format.LARGEST_TURN or len(recorded.outputs) > format.MOST_OUTPUTS:
            raise ReplayError("it is larger than a recorded turn may be")
        if fault := format.fault_of(recorded):
            raise ReplayError(f"it {fault}")
        self._header.title = self._header.title or title_from_prompt(recorded.turn.prompt)
        self._header.scripted |= places.in_demo()
        self._header.packages = without_masked(packages, self._redactor)
        turns = [*self.turns, recorded]
        write_entries([(format.turn_name(len(turns)), content)], self.path)
        self._write_header(turns)
        self.turns = turns
        self._drop_unused()

    def _files(self, copier: Copier, changes: list[Change], after: Hashes) -> Iterator[Entry]:
        """Fill in the outputs of the copier's turn, and give the copies to keep."""
        recorded = copier.recorded
        before = copier.before
        moves = {c.path: c.old_path for c in changes if c.old_path and c.old_path in before}
        paths = {path for change in changes for path in change.paths}
        # An older recording's output that was written again may look unchanged.
        paths |= {path for path in recorded.leftovers if self._written_since(path, recorded.turn)}
        room = format.LARGEST_TOTAL
        for path in sorted(paths & (before.keys() | after.keys())):
            output = OutputFile(path=path, before=before.get(path), after=after.get(path))
            content = self.content_of(output) if output.after else None
            is_link = output.kind == "link"
            leaves = is_link and not link_stays_inside(path, os.fsdecode(content or b""))
            if leaves or not format.may_write(path):
                recorded.ignored.append(path)
                continue
            recorded.outputs.append(output)
            old_path = moves.get(path)
            if old_path and before[old_path] == output.after and format.may_write(old_path):
                output.moved_from = old_path
            elif content is not None:
                room -= len(content)
                stored = copier.copy(output, content) if room >= 0 else None
                if stored is not None:
                    yield f"files/{output.stored}", stored
        if any(output.stored for output in recorded.outputs):
            yield ATTRIBUTES

    def content_of(self, output: OutputFile) -> bytes | None:
        """What the turn left there, unless it is too large. It also sets the output's kind."""
        file = self.folder / output.path
        with swallowing(OSError):
            status = file.lstat()
            output.kind = format.kind_of(status.st_mode)
            if status.st_size <= format.LARGEST_FILE:
                return read_content(file, status.st_mode)
        return None

    def _written_since(self, path: str, turn: Turn) -> bool:
        stamp = stamp_at(self.folder / path)
        return stamp is not None and stamp[MODIFIED] / 1e9 >= (turn.started or 0) - 0.01

    def _write_header(self, turns: list[RecordedTurn]) -> None:
        self._header.turns = [recorded.turn.id for recorded in turns]
        write_entries([(RECORDING_HEADER, encoded(self._header))], self.path)

    def _make_room(self) -> None:
        """Set aside whatever follows our turns, so that the recording is whole at every moment."""
        ours = [recorded.turn.id for recorded in self.turns]
        on_disk = self._ids_on_disk()
        if on_disk == ours:
            return
        if ours and (on_disk or [])[: len(ours)] != ours:
            raise ReplayError("the recording was replaced or removed since this chat began")
        if is_recording(self.path):
            self._set_aside()
        self._write_header(self.turns)

    def _ids_on_disk(self) -> list[str] | None:
        with swallowing(OSError, ValueError, RecursionError):
            header = (self.path / RECORDING_HEADER).read_text("utf-8-sig")
            return msgspec.json.decode(header, type=Header).turns
        return None

    def _set_aside(self) -> None:
        # Kept out of git: it is there in case the old recording was never committed.
        write_entries([(f"{PREVIOUS}/.gitignore", b"*\n")], self.path)
        previous = self.path / PREVIOUS
        name = datetime.now(UTC).strftime("%Y-%m-%dT%H-%M-%S.%f")
        skip = shutil.ignore_patterns(PREVIOUS)
        try:
            shutil.copytree(self.path, previous / name, symlinks=True, ignore=skip)
        except shutil.Error as error:  # which lists every file; half a copy would pass as whole
            shutil.rmtree(previous / name, ignore_errors=True)
            raise ReplayError(f"the old recording cannot be kept ({error.args[0][0][2]})") from None
        for old in sorted(previous.glob("????-??-??T*"))[:-KEPT_PREVIOUS]:
            shutil.rmtree(old, ignore_errors=True)
        self._stale = True

    def _drop_unused(self) -> None:
        if not self._stale:
            return
        used = {f"files/{output.stored}" for turn in self.turns for output in turn.outputs}
        used |= {format.turn_name(number) for number in range(1, len(self.turns) + 1)}
        used.update(map(format.unrecorded_name, range(1, len(self._header.unrecorded) + 1)))
        patterns = ("turns/[0-9]*.json", "unrecorded/[0-9]*.json", "files/" + "?" * 40)
        for file in [file for pattern in patterns for file in self.path.glob(pattern)]:
            if file.relative_to(self.path).as_posix() not in used and not file.parent.is_symlink():
                file.unlink()
        self._stale = False
