"""Reading a recording, which may be a stranger's."""

import codecs
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import msgspec
from msgspec.structs import replace

from opencli_nb.conversation.doubts import upgrade_change
from opencli_nb.conversation.model import Conversation, Turn
from opencli_nb.conversation.old_counts import upgrade_counts
from opencli_nb.errors import ReplayError
from opencli_nb.file_changes.versions import content_id
from opencli_nb.file_changes.walk import RECORDING_HEADER
from opencli_nb.recording import format
from opencli_nb.recording.format import (
    CarriedFile,
    Header,
    RecordedTurn,
    turn_name,
    unrecorded_name,
)
from opencli_nb.recording.portable import local
from opencli_nb.stored import Versioned, refuse_newer

T = TypeVar("T")
Entry = tuple[str, bytes]  # a file of a recording, and its content
# Git must not convert line endings: the copies are checked by their hashes.
ATTRIBUTES: Entry = ("files/.gitattributes", b"* -text\n")
_UNREADABLE = (OSError, EOFError, RuntimeError, ValueError, OverflowError, BadZipFile, zlib.error)
# `zipfile` inflates the other kinds all at once, so a few kilobytes could fill the memory.
_BOUNDED = (ZIP_STORED, ZIP_DEFLATED)


class RecordingFiles:
    """The files of a recording's folder or zip, read within limits."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def file(self, stored: str) -> bytes:
        return self._copy("files", stored, format.LARGEST_INPUT)  # as a zip with inputs may have

    def carried_file(self, file: CarriedFile) -> bytes:
        return self._copy("inputs", file.stored, format.LARGEST_INPUT)

    def size_of(self, name: str) -> int:
        """Unpacked, by its own account; no more than that is read. 0 if it is missing."""
        with suppress(KeyError, OSError):
            if self._archive:
                archive, prefix = self._archive
                return archive.getinfo(prefix + name).file_size
            return (self.path / name).lstat().st_size
        return 0

    def damaged(self, reason: str) -> ReplayError:
        way_out = "Download it again, or ask for a fresh copy."
        if not self.path.is_file():
            way_out = 'Get a fresh copy of it, or record it again with replay="never".'
        return ReplayError(f"The recording {self.path} cannot be used: {reason}. {way_out}")

    def _copy(self, part: str, stored: str, limit: int) -> bytes:
        content = self._read(f"{part}/{stored}", limit)
        if content_id(content) != stored:
            raise self.damaged(f"{part}/{stored} does not have the content that was recorded")
        return content

    def _read(self, name: str, limit: int) -> bytes:
        try:
            if self._archive:
                archive, prefix = self._archive
                size = archive.getinfo(prefix + name).file_size
                if size <= limit:
                    with archive.open(prefix + name) as member:
                        return member.read(size + 1)  # whatever it would inflate to
            else:
                file = self.path / name
                if file.is_symlink() or ("/" in name and file.parent.is_symlink()):
                    raise self.damaged(f"{name} is a link")
                if not file.is_file():
                    raise FileNotFoundError
                if file.stat().st_size <= limit:
                    return file.read_bytes()
        except (FileNotFoundError, KeyError):
            raise self.damaged(f"{name} is missing") from None
        except _UNREADABLE as error:
            raise self.damaged(f"{name} cannot be read ({error})") from None
        raise self.damaged(f"{name} is too large (over {limit / 2**20:,.0f} MB)")

    @cached_property
    def _archive(self) -> tuple[ZipFile, str] | None:
        """The zip, and the folder inside it if someone zipped the recording's folder."""
        if self.path.is_dir():
            return None
        if self.path.stat().st_size > 2 * format.LARGEST_TOTAL:
            raise self.damaged("it is too large")
        try:
            archive = ZipFile(io.BytesIO(self.path.read_bytes()))
        except BadZipFile:
            raise self.damaged("it is not a zip, or was cut short") from None
        if any(member.compress_type not in _BOUNDED for member in archive.infolist()):
            raise self.damaged("it is not compressed the usual way (Deflate), so unzip it first")
        headers = [n for n in archive.namelist() if n.rpartition("/")[2] == RECORDING_HEADER]
        return archive, min(headers, key=len, default="").removesuffix(RECORDING_HEADER)


class Recording(RecordingFiles):
    """A folder or zip that was checked when opened. Its turns are portable, as they are stored."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._room = format.LARGEST_TOTAL
        if not (path.is_file() or is_recording(path)):
            cause = f"it has no {RECORDING_HEADER}" if path.exists() else "it does not exist"
            raise ReplayError(f"{path} is not a recording: {cause}.")
        version = self._decode(RECORDING_HEADER, Versioned).version
        refuse_newer(version, format.VERSION, path, ReplayError)
        self.header = self._decode(RECORDING_HEADER, Header)
        if self.header.carried:
            self._check_carried(self.header.carried)
        numbers = range(1, len(self.header.turns) + 1)
        self.turns = [self._checked(turn_name(number)) for number in numbers]
        # A zip also has the turns that were stopped or failed. They are read, and never replayed.
        numbers = range(1, len(self.header.unrecorded) + 1)
        self.unrecorded = [self._checked(unrecorded_name(number)) for number in numbers]

    @property
    def all_turns(self) -> list[RecordedTurn]:
        """The recorded turns and the others, in the order in which they were taken."""
        placed = list(zip(self.header.unrecorded, self.unrecorded, strict=True))
        placed += enumerate(self.turns)
        return [recorded for _, recorded in sorted(placed, key=lambda pair: pair[0])]

    @property
    def folder(self) -> Path | None:
        """The folder that the run worked in, if the recording lies in it or beside it."""
        if not (self.header.folder and self.path.is_dir()) or "\0" in self.header.folder:
            return None
        folder = (self.path / self.header.folder).resolve()
        # A stranger must not point `verify` at the reader's home.
        too_wide = Path.home().resolve().is_relative_to(folder) or folder.name.startswith(".")
        return folder if format.are_near(self.path, folder) and not too_wide else None

    def conversation(self, folder: Path | str) -> Conversation:
        return Conversation(
            title=self.header.title,
            folder=str(folder),
            turns=[local(recorded.turn, folder) for recorded in self.all_turns],
            scripted=self.header.scripted,
        )

    def entries(self) -> Iterator[Entry]:
        """The recording's own files, so no inputs that it carries. The header is last."""
        kept = {output.stored for turn in self.turns for output in turn.outputs if output.stored}
        yield from ((f"files/{stored}", self.file(stored)) for stored in sorted(kept))
        if kept:
            yield ATTRIBUTES
        yield from turn_entries(replace(self.header, carried=None), self.turns, self.unrecorded)

    def _check_carried(self, carried: format.Carried) -> None:
        if fault := format.fault_of_carried(carried):
            raise self.damaged(f"its list of inputs {fault}")
        size = sum(self.size_of(f"inputs/{file.stored}") for file in carried.files)
        if size > format.LARGEST_TOTAL:
            raise self.damaged("its inputs would unpack to over 1 GB")

    def _checked(self, name: str) -> RecordedTurn:
        recorded = self._decode(name, RecordedTurn)
        if fault := format.fault_of(recorded):
            raise self.damaged(f"{name} {fault}")
        if recorded.version < 2:
            for change in recorded.turn.changes:
                upgrade_change(change)
        upgrade_counts(recorded.turn)
        disarm(recorded.turn)
        return recorded

    def _decode(self, name: str, kind: type[T]) -> T:
        content = self._read(name, min(format.LARGEST_TURN, self._room))
        self._room -= len(content)
        try:
            return msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            merged = b"\n<<<<<<< " in content or content.startswith(b"<<<<<<< ")
            cause = "it has a merge conflict" if merged else error
            raise self.damaged(f"{name} is damaged ({cause})") from None


def is_recording(path: Path) -> bool:
    return (path / RECORDING_HEADER).exists()


def disarm(turn: Turn) -> None:
    """Drop what only means something on one machine, or that someone could act on."""
    turn.replayed = None
    turn.status = turn.status if turn.finished else "stopped"
    earlier: set[str | None] = set()
    for step in turn.steps:
        step.request = None
        step.status = "stopped" if step.status == "running" else step.status
        step.parent = step.parent if step.parent in earlier else None
        earlier.add(step.id)
    for cell in turn.cells:
        cell.reverted = False
    for change in turn.changes:
        change.before = change.after = None
        change.reverted = False
        change.folders = {}


def encoded(value: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def turn_entries(
    header: Header, turns: list[RecordedTurn], unrecorded: Sequence[RecordedTurn] = ()
) -> Iterator[Entry]:
    yield from ((turn_name(number), encoded(turn)) for number, turn in enumerate(turns, 1))
    yield from ((unrecorded_name(n), encoded(turn)) for n, turn in enumerate(unrecorded, 1))
    ids = [recorded.turn.id for recorded in turns]
    yield RECORDING_HEADER, encoded(replace(header, version=format.VERSION, turns=ids))
