"""What a row without built-in tools depends on through the user's functions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import msgspec

from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.conversation.model import Turn
from opencli_nb.mapping.journal import Entry
from opencli_nb.recording.inputs import Inputs
from opencli_nb.recording.reads import Reads
from opencli_nb.recording.reasons import function_difference
from opencli_nb.values.function_digests import function_digests


class FunctionInputs:
    """Their code, and the files that their arguments and the attachments name."""

    def __init__(self, tools: Sequence[PythonTool], *, with_files: bool) -> None:
        self._with_files = with_files
        self._functions = function_digests(tools)
        self._differences: dict[bytes, str | None] = {}  # many rows read the same
        self.absent: set[str] = set()  # files that replayed rows read, and that are not here

    def note(self, entry: Entry, turn: Turn) -> None:
        entry.functions = self._functions
        if self._functions and self._with_files:
            entry.reads = self._reads.collect(turn, counted=(), excused=(), earlier=[])
            entry.place = self._reads.place

    def difference(self, entry: Entry) -> str | None:
        """Why a row cannot be replayed, in words."""
        for name, code in entry.functions.items():
            if self._functions.get(name) != code:
                return function_difference(name)
        if not entry.reads:
            return None
        key = msgspec.json.encode([entry.place, entry.reads])
        if key not in self._differences:
            finding = self._reads.compare(entry.reads, entry.place, entry.reads, counted=())
            self.absent.update(finding.absent)
            self._differences[key] = finding.difference
        return self._differences[key]

    @cached_property
    def _reads(self) -> Reads:
        inputs = Inputs(Path.cwd().resolve(), (), whole_folder=False)
        return Reads(inputs, notebook=None, instructions=False)
