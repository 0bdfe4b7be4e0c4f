"""Putting the inputs that a zip carries into a folder. The zip may be a stranger's."""

import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from opencli_nb.errors import ReplayError
from opencli_nb.file_changes.listings import own_folders
from opencli_nb.file_changes.revert_plan import is_blocked
from opencli_nb.file_changes.walk import is_left_out
from opencli_nb.recording import format
from opencli_nb.recording.format import Carried, CarriedFile, OutputFile
from opencli_nb.recording.inputs import Hashes
from opencli_nb.recording.outputs import ReplayPlan, link_stays_inside
from opencli_nb.recording.packing import write_entries
from opencli_nb.recording.recording import Recording
from opencli_nb.text import name_some

_IMPORTABLE = (".py", ".pyc", ".pyd", ".so", ".pth")
MOST_WRITTEN = 4 * format.LARGEST_TOTAL  # by all turns together


class InputUnpacker:
    def __init__(self, recording: Recording, folder: Path) -> None:
        self._recording = recording
        self._folder = folder
        self._carried = recording.header.carried or Carried()
        self._files: dict[str, dict[str | None, CarriedFile]] = defaultdict(dict)
        for file in self._carried.files:
            self._files[file.path][file.id] = file

    def check(self, now: Hashes) -> None:
        """Refuse a folder or a recording with which a replay could do harm."""
        folder = self._folder
        outputs = [output for recorded in self._recording.turns for output in recorded.outputs]
        sizes = (self._recording.size_of(f"files/{out.stored}") for out in outputs if out.stored)
        if sum(sizes) > MOST_WRITTEN:
            raise self._recording.damaged("its turns would write over 4 GB")
        written = [(out.path, out.after) for out in outputs if out.after]
        written += [(file.path, file.stored) for file in self._carried.files]
        code = {path for path, id_ in written if _may_be_imported(path) and now.get(path) != id_}
        if code and any(Path(place).resolve() == folder for place in sys.path):
            raise ReplayError(
                f"This Python imports from {folder}, so it could run {name_some(sorted(code))} "
                "unasked. Replay into another folder, such as a new one inside it."
            )

    def as_recorded(self, now: Hashes) -> Hashes:
        """A masked copy stands for the file that it was made from."""
        masked = (file for file in self._carried.files if file.id and file.id != file.stored)
        return now | {f.path: f.id for f in masked if f.id and now.get(f.path) == f.stored}

    def add_extras(self) -> list[str]:
        """What no turn of the folder compares, such as the notebook. Returns the new paths."""
        compared = {path for recorded in self._recording.turns for path in recorded.inputs}
        extras = [next(iter(f.values())) for path, f in self._files.items() if path not in compared]
        written = self._write(
            file for file in extras if not os.path.lexists(self._folder / file.path)
        )
        record = self._carried.record
        if (
            record
            and self._is_free(f"{record}/file")
            and not os.path.lexists(self._folder / record)
        ):
            write_entries(self._recording.entries(), self._folder / record)
        return written

    def lay_out(
        self,
        position: int,
        now: Hashes,
        replaceable: Collection[str],
        skipped: Collection[str] = (),
    ) -> list[str]:
        """The files as a turn found them, where that loses nothing. Returns the paths written.

        `replaceable` are those that are as the turns before have left them.
        """
        wanted = []
        gone = []
        for path, content in self._recording.turns[position].inputs.items():
            states = self._files.get(path, {})
            present = now.get(path)
            is_ours = path in replaceable or (present is not None and present in states)
            if present == content or path in skipped or not self._recording.header.carried:
                continue
            if content is None and is_ours:
                gone.append(path)
            elif content in states and (is_ours or not os.path.lexists(self._folder / path)):
                wanted.append(states[content])
        removals = [OutputFile(path=path) for path in filter(self._is_free, gone)]
        ReplayPlan(self._folder, removals=removals).carry_out()
        return self._write(wanted)

    def _write(self, files: Iterable[CarriedFile]) -> list[str]:
        plan = ReplayPlan(self._folder)
        for file in files:
            if not self._is_free(file.path):
                raise ReplayError(
                    f"The input {file.path} cannot be written in {self._folder}: a link, a file or "
                    "an environment is in the way. Replay into a new folder."
                )
            content = self._recording.carried_file(file)
            if file.kind == "link" and not link_stays_inside(file.path, os.fsdecode(content)):
                raise self._recording.damaged(f"its link {file.path} leads out of the folder")
            plan.writes.append((OutputFile(path=file.path, kind=file.kind), content))
        plan.carry_out()
        return [output.path for output, _ in plan.writes]

    def _is_free(self, path: str) -> bool:
        if not format.may_write(path) or is_blocked(self._folder, path, set()):
            return False
        return not is_left_out(self._folder, path, own_folders())


def _may_be_imported(path: str) -> bool:
    return path.lower().endswith(_IMPORTABLE)
