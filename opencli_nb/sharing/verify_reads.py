"""Giving a scratch run the files that the recorded one read besides its folder's inputs."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from opencli_nb.recording.fingerprints import Fingerprints, TooMuch
from opencli_nb.recording.format import Read, RecordedTurn
from opencli_nb.recording.inputs import Inputs
from opencli_nb.recording.mentions import place_of
from opencli_nb.recording.reads import Reads, ReadsCheck


def levels_above(turns: list[RecordedTurn]) -> int:
    """How far above its folder a run reached with `..`."""
    paths = (Path(read.path) for recorded in turns for read in recorded.reads)
    return max((path.parts.count("..") for path in paths), default=0)


class ReadFiles:
    """Beyond the folder, a stranger's recording gets only what is as recorded."""

    def __init__(self, source: Inputs, turns: list[RecordedTurn], folder: Path) -> None:
        self._source = source.folder
        self._turns = turns
        self._folder = folder
        self._reads = Reads(source, notebook=None, instructions=False)

    def lay_out(self, position: int) -> list[str]:
        """Returns what is not as recorded."""
        recorded = self._turns[position]
        # What the run itself wrote, the scratch run will write.
        written = {r.path for turn in self._turns[: position + 1] for r in turn.reads if r.written}
        written |= {output.path for turn in self._turns[:position] for output in turn.outputs}
        reads = [read for read in recorded.reads if read.path not in written]
        own = recorded.place == self._reads.place
        prints = Fingerprints(self._source)
        differing = []
        foreign = []
        for read in reads:
            path = place_of(read.path, self._source)
            is_inner = path.is_relative_to(self._source) and path.is_file()
            if (own or is_inner) and not (prints.is_personal(path) or prints.is_off_limits(path)):
                self._copy(read, prints)
                differing += self._compare([read], recorded).not_as_recorded
            else:
                foreign.append(read)
        check = self._compare(foreign, recorded)
        for read in foreign:
            if read.path in check.same:
                self._copy(read, prints)
        return differing + check.not_as_recorded

    def _compare(self, reads: list[Read], recorded: RecordedTurn) -> ReadsCheck:
        return self._reads.compare(reads, recorded.place, of_the_run=())

    def _copy(self, read: Read, prints: Fingerprints) -> None:
        if read.path.startswith(("/", "~/")) or read.by not in ("content", "cells"):
            return  # the agent finds it where it is
        with suppress(TooMuch):
            for member in prints.members(place_of(read.path, self._source)):
                target = place_of(os.path.relpath(member.path, self._source), self._folder)
                # The agent may have put a link on the way.
                if target.parent.resolve() == target.parent and not target.is_dir():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.unlink(missing_ok=True)
                    shutil.copy2(member.path, target)
