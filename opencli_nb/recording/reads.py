"""What a turn is known to have read besides the folder's inputs, and whether that has changed."""

from __future__ import annotations

import fnmatch
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from opencli_nb.agent.instructions import instruction_files
from opencli_nb.conversation.model import Turn
from opencli_nb.file_changes.listings import own_folders
from opencli_nb.file_changes.versions import printable
from opencli_nb.file_changes.walk import is_left_out
from opencli_nb.masking.redaction import Redactor
from opencli_nb.recording import format
from opencli_nb.recording.fingerprints import Fingerprints, Member, TooMuch, fixed_part
from opencli_nb.recording.format import Measure, Read
from opencli_nb.recording.inputs import Inputs
from opencli_nb.recording.mentions import Mention, Mentions, place_of

UNSETTLED = "f" * 40  # the id of what changed after it was read; nothing matches it
_CLOCK_SLACK = 0.05  # seconds


@dataclass
class ReadsCheck:
    """The outcome of comparing one turn's reads."""

    difference: str | None = None  # in words
    path: str = ""  # of what differs
    same: set[str] = field(default_factory=set)
    absent: list[str] = field(default_factory=list)  # the author's machine has them, this has not
    unchecked: list[str] = field(default_factory=list)
    unrelated: list[str] = field(default_factory=list)  # new files in the folder

    @property
    def not_as_recorded(self) -> list[str]:
        return [*self.absent, self.path] if self.difference else self.absent

    def differs(self, path: str, how: str) -> ReadsCheck:
        return replace(self, path=path, difference=f"{how} input: {path}")


class Reads:
    """Follows one chat. `instructions` is whether its agent is given the CLAUDE.md files."""

    def __init__(self, inputs: Inputs, *, instructions: bool) -> None:
        self._inputs = inputs
        self._folder = inputs.folder
        self._instructions = instructions
        self.mentions = Mentions(self._folder)
        self._prints = Fingerprints(self._folder)  # made anew for each turn, as its limits are

    @property
    def place(self) -> str:
        """The same only for this user in this folder."""
        return self._prints.keyed(str(self._folder))

    def collect(
        self, turn: Turn, counted: Collection[str], excused: Collection[str], earlier: list[Read]
    ) -> list[Read]:
        """The reads of a turn that has just ended.

        `counted` are the folder's files that are compared anyway, and `excused` its other ones.
        """
        self._prints = Fingerprints(self._folder)
        began = turn.started or 0
        mentions: dict[Path, list[Mention]] = defaultdict(list)
        for path in self._instruction_files(counted):
            mentions[path].append(Mention(path, began, began, may_write=False, certain=True))
        wanted: dict[Path, list[Path]] = {}
        for mention in self.mentions.of(turn):
            if mention.path not in wanted:
                wanted[mention.path] = self._uncounted(mention.path, counted, excused)
            for path in wanted[mention.path]:
                mentions[path].append(mention)
        writers = [mention for some in mentions.values() for mention in some if mention.may_write]
        reads = {}
        for path in sorted(mentions):
            if read := self._read(path, mentions[path], writers, began):
                reads[read.path] = read
        reads |= self._reworked(earlier, reads)
        found = list(reads.values())
        if len(found) > format.MOST_READS:
            rest = Read(path=f"{len(found) - format.MOST_READS + 1:,} further paths", by="nothing")
            found[format.MOST_READS - 1 :] = [rest]
        return found

    def compare(
        self,
        reads: list[Read],
        place: str,
        of_the_run: Iterable[Read],
        counted: Collection[str] = (),
    ) -> ReadsCheck:
        """Stops at the first difference, so that a stranger cannot try many guesses at a file.

        `counted` are the files that a scan of the folder found.
        """
        check = ReadsCheck()
        prints = self._prints = Fingerprints(self._folder)
        own = place == self.place
        # A second Run All finds a file as the last turn that wrote it left it.
        last = {read.path: read for read in of_the_run if read.written}
        for read in [*reads, *self._new_instructions(reads, counted, own=own)]:
            path = place_of(read.path, self._folder)
            if self._inputs.matches_a_pattern(read.path):
                continue
            personal = read.personal or prints.is_personal(path)
            if read.by == "nothing" or prints.is_off_limits(path) or (personal and not own):
                check.unchecked.append(read.path)
                continue
            try:
                now = prints.id_of(prints.members(path), read.by, personal=personal)
            except TooMuch:  # it was within the limits when it was recorded
                return check.differs(read.path, "changed")
            if now == read.id or (read.path in last and now in (None, last[read.path].id)):
                if now:
                    check.same.add(read.path)
            elif now is None and not own:
                check.absent.append(read.path)
            elif now is None:
                return check.differs(read.path, "missing")
            else:
                return check.differs(read.path, "changed" if read.id else "new")
        return check

    def _instruction_files(self, counted: Collection[str]) -> Iterator[Path]:
        if not self._instructions:
            return
        for path in instruction_files(self._folder):
            is_inner_folder = path.is_relative_to(self._folder) and path.is_dir()
            if not is_inner_folder and not self._is_covered(path, counted):
                yield path

    def _new_instructions(
        self, reads: list[Read], counted: Collection[str], *, own: bool
    ) -> Iterator[Read]:
        known = {read.path for read in reads}
        for path in self._instruction_files(()):
            name = name_of(path, self._folder)
            is_known = name in known or format.hidden_name(name) in known
            is_compared = name in counted and not self._inputs.leaves_out(name)
            if not (is_known or is_compared) and (own or not self._prints.is_personal(path)):
                yield Read(path=name)

    def _is_covered(self, path: Path, counted: Collection[str]) -> bool:
        """Whether it is compared as one of the folder's files, or of `inputs=`."""
        if path.is_relative_to(self._folder) and name_of(path, self._folder) in counted:
            return True
        return any(map(path.is_relative_to, self._inputs.named.values()))

    def _uncounted(
        self, path: Path, counted: Collection[str], excused: Collection[str]
    ) -> list[Path]:
        """What a path names that is not compared anyway."""
        start = fixed_part(path)
        if not path.is_relative_to(self._folder):
            real = Path(os.path.realpath(start))
            if not real.is_relative_to(self._folder):
                # Claude Code keeps a long output in its own folder, for the agent to read.
                ours = [place for place in own_folders() if not self._folder.is_relative_to(place)]
                unwanted = self._prints.is_off_limits(path) or any(map(real.is_relative_to, ours))
                return [] if unwanted or self._is_covered(path, counted) else [path]
            path = real / path.relative_to(start)
            start = real
        name = path.relative_to(self._folder).as_posix()
        if not os.path.exists(start) or self._is_covered(path, counted):  # noqa: PTH110 - never raises
            return []
        if start.is_file() or is_left_out(self._folder, f"{name}/*", frozenset()):
            return [] if name == ".git" or self._prints.is_off_limits(path) else [path]
        matches = {self._folder / other for other in fnmatch.filter(excused, name)}
        return [m for m in matches - {self._inputs.notebook} if not self._is_covered(m, counted)]

    def _read(
        self, path: Path, mentions: list[Mention], writers: list[Mention], began: float
    ) -> Read | None:
        if not os.path.lexists(fixed_part(path)):
            looked_for = any(mention.certain for mention in mentions)
            if not (looked_for and len(path.parts) > 2 and os.path.isdir(path.parent)):  # noqa: PTH112
                return None
        read, members = self._measured(path)
        if not members and read.by != "nothing" and not any(m.certain for m in mentions):
            return None
        changed = max((member.status.st_ctime for member in members), default=0)
        if changed <= began or read.by == "cells":  # autosave rewrites the notebook
            return read
        related = (m for m in writers if m.path.is_relative_to(fixed_part(path)) or m in mentions)
        by_a_step = any(m.start - _CLOCK_SLACK <= changed <= m.end + _CLOCK_SLACK for m in related)
        if by_a_step or changed < min(mention.start for mention in mentions):
            read.written = True
        else:
            read.id = UNSETTLED
        return read

    def _measured(self, path: Path) -> tuple[Read, list[Member]]:
        name = name_of(path, self._folder)
        if self._inputs.matches_a_pattern(name):
            return Read(path=name, by="nothing"), []
        try:
            members = self._prints.members(path)
        except TooMuch:
            return Read(path=name, by="nothing"), []
        by: Measure = "content"
        if not self._prints.can_hash(members):
            by = "stamp"
        elif path == self._inputs.notebook:
            by = "cells"  # its outputs hold this very turn
        personal = by == "stamp" or self._prints.is_personal(path)
        content = self._prints.id_of(members, by, personal=personal)
        return Read(path=name, id=content, by=by, personal=personal), members

    def _reworked(self, earlier: list[Read], reads: dict[str, Read]) -> dict[str, Read]:
        """Folders that earlier turns read and that this one wrote into, as it left them."""
        written = [place_of(name, self._folder) for name, read in reads.items() if read.written]
        if not written:
            return {}
        found = {}
        for name in sorted({read.path for read in earlier} - reads.keys()):
            path = place_of(name, self._folder)
            holds_one = any(file.is_relative_to(fixed_part(path)) for file in written)
            if holds_one and not self._prints.is_off_limits(path):
                found[name] = self._measured(path)[0]
                found[name].written = True
        return found


def without_masked_names(reads: list[Read], redactor: Redactor) -> list[Read]:
    """A file cannot be found by its name's hash, so one whose name is masked goes unchecked."""
    shown = []
    for read in reads:
        is_masked = redactor.text(read.path) != read.path
        shown.append(Read(path=format.hidden_name(read.path), by="nothing") if is_masked else read)
    return shown


def name_of(path: Path, folder: Path) -> str:
    """A name that is likely to lead to the same file after the project has moved."""
    shared = Path(os.path.commonpath([path, folder]))
    home = Path.home()
    # Two places in /home or /tmp are no project, unless they are side by side.
    side_by_side = len(shared.parts) > 1 and shared in (folder, folder.parent)
    together = len(shared.parts) > 2 or side_by_side
    if path.is_relative_to(home) and (not together or _is_of_the_home(path, home, folder)):
        return printable(f"~/{path.relative_to(home).as_posix()}")
    name = os.path.relpath(path, folder) if together else str(path)
    return printable(f"./{name}" if name.startswith("~/") else name)


def _is_of_the_home(path: Path, home: Path, folder: Path) -> bool:
    if path.is_relative_to(folder):
        return False
    return not folder.is_relative_to(home) or path.relative_to(home).as_posix().startswith(".")
