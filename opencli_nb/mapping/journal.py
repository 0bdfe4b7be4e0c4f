"""The recording of a `map` without built-in tools: one line for each row that succeeded.

Lines are only ever added, so an interrupt loses nothing and older answers stay in the file.
"""

import codecs
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.conversation.model import Turn
from opencli_nb.errors import OpencliError, ReplayError
from opencli_nb.files import append_lines, writing
from opencli_nb.masking.redaction import Redactor
from opencli_nb.recording.format import Read
from opencli_nb.recording.inputs import Inputs
from opencli_nb.recording.reads import Reads, without_masked_names
from opencli_nb.recording.reasons import function_difference
from opencli_nb.stored import Versioned, decode_stored
from opencli_nb.values.function_digests import function_digests

VERSION = 1
FILE_NAME = "rows.jsonl"
MAX_BYTES = 2**30
_ENDINGS = (b'"masked":false}', b'"masked":true}')


class FinishedRow(Versioned, kw_only=True):
    key: str  # of everything that was sent, before masking
    prompt: str
    answer: str
    value: Any
    model: str
    cost_usd: float | None
    duration: float | None
    session_id: str | None
    recorded_at: float
    functions: dict[str, str] = msgspec.field(default_factory=dict)  # hashes of their code
    reads: list[Read] = msgspec.field(default_factory=list)  # the files that they were told of
    place: str = ""
    masked: bool = False  # the result had a secret in it, so it cannot stand in for a run


class Journal:
    """Not thread-safe: one `map` adds to it under its own lock."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self._redactor: Redactor | None = None
        if self.path.is_symlink():
            raise ReplayError(f"{self.path} is a link, which a recording never has. Remove it.")

    def read(self) -> dict[str, FinishedRow]:
        """The latest entry of each key."""
        try:
            if self.path.stat().st_size > MAX_BYTES:
                raise ReplayError(f"{self.path} is over 1 GB. Record parts of the data apart.")
            lines = self.path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines()
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise ReplayError(f"Cannot read {self.path}: {error.strerror}.") from None
        entries = {}
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                entry = decode_stored(line, FinishedRow, VERSION, f"{self.path}, line {number},")
                entries[entry.key] = entry
            except OpencliError as error:
                if not _is_torn(line):
                    raise ReplayError(str(error)) from None
        return entries

    def prepare(self) -> None:
        """Find out before anything is paid for whether it can be kept."""
        self._redactor = Redactor()
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
        append_lines(self.path, b"")

    def add(self, entry: FinishedRow) -> bool:
        """False if it will not replay, as its result had to be masked."""
        assert self._redactor
        prompt, answer, value = self._redactor.value([entry.prompt, entry.answer, entry.value])
        masked = answer != entry.answer or value != entry.value
        reads = without_masked_names(entry.reads, self._redactor)
        shared = msgspec.structs.replace(
            entry, prompt=prompt, answer=answer, value=value, reads=reads, masked=masked
        )
        append_lines(self.path, msgspec.json.encode(shared) + b"\n")
        return not masked


def _is_torn(line: bytes) -> bool:
    """Whether a crash cut the line short. Its row just runs again."""
    start = b'{"version":%d,' % VERSION
    return line.startswith(start[: len(line)]) and not line.rstrip().endswith(_ENDINGS)


class FunctionInputs:
    """Their code, and the files that their arguments and the attachments name."""

    def __init__(self, tools: Sequence[PythonTool], *, with_files: bool) -> None:
        self._with_files = with_files
        self._functions = function_digests(tools)
        self._differences: dict[bytes, str | None] = {}  # many rows read the same
        self.absent: set[str] = set()  # files that replayed rows read, and that are not here

    def note(self, entry: FinishedRow, turn: Turn) -> None:
        entry.functions = self._functions
        if self._functions and self._with_files:
            entry.reads = self._reads.collect(turn, counted=(), excused=(), earlier=[])
            entry.place = self._reads.place

    def difference(self, entry: FinishedRow) -> str | None:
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
        return Reads(Inputs(Path.cwd().resolve()), instructions=False)
