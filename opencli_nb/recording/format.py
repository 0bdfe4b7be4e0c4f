"""What a recording's files hold. docs/formats.md describes the format for other readers."""

import hashlib
import re
import stat
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple

from opencli_nb.conversation.model import Attachment, Json, Turn
from opencli_nb.file_changes.store import LARGEST_COPY, MB
from opencli_nb.file_changes.walk import RECORDING_HEADER, SKIPPED_FOLDERS

VERSION = 3
PREVIOUS = "previous"  # the folder, in a recording, of those that it replaced
MOST_TURNS = 50_000
MOST_OUTPUTS = 50_000  # files that one turn writes
MOST_READS = 5_000  # files, folders and patterns that one turn read, besides the folder's own
LARGEST_FILE = LARGEST_COPY
LARGEST_TURN = 256 * MB
LARGEST_TOTAL = 1024 * MB  # of all turns' JSON, and of the files that one turn writes
LARGEST_INPUT = 256 * MB  # that a zip carries
MOST_INPUTS = 50_000
MOST_PACKAGES = 5_000
DEEPEST_VALUE = 200
LATEST_TIME = 4e9

ContentId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40}\Z")]
Kind = Literal["file", "executable", "link"]
Measure = Literal["content", "cells", "stamp", "nothing"]
PACKAGE_WORD = r"\A[A-Za-z0-9][A-Za-z0-9_.+!-]{0,99}\Z"
PackageWord = Annotated[str, Meta(pattern=PACKAGE_WORD)]  # a name or a version
CellState = dict[str, str]  # a hash of each cell's source, by its id, from the top
OUTSIDE = "outside-inputs"  # the folder for the inputs that lay beyond the run's own

# Files here configure or start programs, so a stranger must not write them.
_PROTECTED = frozenset(
    name.casefold() for name in (*SKIPPED_FOLDERS, ".claude", ".mcp.json", RECORDING_HEADER)
)
_OUTPUT_TYPES = ("stream", "display_data", "execute_result", "error")
_ODD = re.compile(r"[\\\x00-\x1f]|^[A-Za-z]:|(?i:git|claude|mcp)~\d")  # GIT~1 is .git on Windows


class CarriedFile(Struct, kw_only=True, omit_defaults=True):
    """One state of an input, or the notebook, in a zip that has them."""

    path: str  # where it is unpacked
    id: ContentId | None = None  # by which turns know it; None if none compares it
    stored: ContentId  # its name under inputs/
    kind: Kind = "file"


class Carried(Struct, kw_only=True):
    files: Annotated[list[CarriedFile], Meta(max_length=MOST_INPUTS)] = []
    drivers: list[str] = []  # those of them that run the chat: notebooks and scripts
    record: str | None = None  # where those look for the recording
    left_out: dict[str, str] = {}  # why, for each input that a turn needs and the zip lacks


class Header(Struct, kw_only=True):
    version: int = VERSION
    title: str = ""
    scripted: bool = False
    folder: str | None = None  # the way from the recording to the folder, if they are near
    turns: Annotated[list[str], Meta(max_length=MOST_TURNS)] = []  # their ids
    # For each turn under unrecorded/, how many of `turns` came before it.
    unrecorded: Annotated[list[int], Meta(max_length=MOST_TURNS)] = []
    packages: Annotated[dict[PackageWord, PackageWord], Meta(max_length=MOST_PACKAGES)] = {}
    carried: Carried | None = None


class Key(Struct, kw_only=True):
    """Hashes of what the agent was given, taken before masking."""

    prompt: str
    options: dict[str, str] = {}
    attachments: dict[str, str] = {}
    functions: dict[str, str] = {}  # the code of each of `tools`


class Read(Struct, kw_only=True, omit_defaults=True):
    """A file, folder or pattern that a turn read, and that is not among the folder's inputs."""

    path: Annotated[str, Meta(pattern=r"\A[^\x00]+\Z", max_length=4096)]
    id: ContentId | None = None  # None if nothing was there
    by: Measure = "content"
    personal: bool = False  # the id is keyed, so only its author can compare it
    written: bool = False  # the turn changed it, and the id is of what it left


class OutputFile(Struct, kw_only=True, omit_defaults=True):
    """A file as a turn found and left it. An id of None means that there was no file."""

    path: str
    before: ContentId | None = None
    after: ContentId | None = None
    stored: ContentId | None = None  # its name under files/, if a copy is kept
    kind: Kind = "file"
    moved_from: str | None = None
    portable: bool = False  # the copy has a placeholder for the folder's path
    sealed_with: ContentId | None = None  # the earlier content that it takes to open the copy
    left_out: str = ""  # why no copy is kept, as in "it holds a file of secrets"

    @property
    def paths(self) -> list[str]:
        return [self.path, self.moved_from] if self.moved_from else [self.path]


class RecordedCell(Struct, kw_only=True, omit_defaults=True):
    """A cell that a turn edited, moved or ran, as it left it."""

    id: Annotated[str, Meta(min_length=1, max_length=256)]
    type: Annotated[str, Meta(pattern=r"\A(code|markdown|raw)\Z")] = "code"
    source: str = ""
    edited: bool = False  # or moved; else it only ran
    outputs: list[Json] | None = None  # None if it did not run
    count: Annotated[int, Meta(ge=0)] | None = None


class NotebookVisit(Struct, kw_only=True, omit_defaults=True):
    """A notebook that the notebook tools have worked on, in this turn or an earlier one."""

    path: str
    own: bool = False  # it runs chats, so further cells in it do not count
    found: CellState = {}
    left: CellState = {}
    cells: list[RecordedCell] = []
    removed: list[str] = []

    @property
    def changes_it(self) -> bool:
        return bool(self.cells or self.removed)


class RecordedTurn(Struct, kw_only=True, omit_defaults=True):
    version: int = 1  # a recording that is continued keeps its older turns
    recorded_at: Annotated[float, Meta(ge=0, le=LATEST_TIME)]
    cli_version: str = ""
    commit: str = ""
    options: Json = {}
    masked: dict[str, int] = {}
    turn: Turn
    key: Key | None = None  # an export has none, and so never replays
    outputs: Annotated[list[OutputFile], Meta(max_length=MOST_OUTPUTS)] = []
    inputs: dict[str, str | None] = {}  # only what differs from how the last turn left them
    kinds: dict[str, Kind] = {}  # of those inputs that are no plain files
    leftovers: list[str] = []  # inputs that an older recording of this run made
    reworked: list[str] = []  # inputs that it changed
    ignored: list[str] = []
    reads: Annotated[list[Read], Meta(max_length=MOST_READS)] = []
    place: str = ""  # a keyed hash, by which the author's own folder is recognised
    notebooks: Annotated[list[NotebookVisit], Meta(max_length=MOST_READS)] = []
    named: dict[str, str] = {}  # where the paths of `inputs=` lay, of those beyond the folder

    @property
    def left(self) -> dict[str, str | None]:
        """What it left in each file that it changed."""
        return {output.path: output.after for output in self.outputs}


def kind_of(mode: int) -> Kind:
    if stat.S_ISLNK(mode):
        return "link"
    return "executable" if mode & stat.S_IXUSR else "file"


def apply_states(hashes: dict[str, str], changes: dict[str, str | None]) -> None:
    """Bring `hashes` up to date with a turn's `inputs`, or with what it `left`."""
    for path, content in changes.items():
        if content is None:
            hashes.pop(path, None)
        else:
            hashes[path] = content


def differing(one: Mapping[str, str | None], other: Mapping[str, str | None]) -> list[str]:
    """The names that only one of the two has, or that they have with different hashes."""
    return sorted({name for name, _ in one.items() ^ other.items()})


def turn_name(number: int) -> str:
    return f"turns/{number:03}.json"


def unrecorded_name(number: int) -> str:
    return f"unrecorded/{number:03}.json"


def hidden_name(path: str) -> str:
    """What stands for a file's name that had to be masked."""
    return f"#{digest(path)}"


def is_hidden_name(path: str) -> bool:
    return bool(re.fullmatch(r"#[0-9a-f]{64}", path))


def are_near(recording: Path, folder: Path) -> bool:
    """Whether the two travel together: `runs/a` inside the folder, or beside it."""
    return recording.is_relative_to(folder) or folder.parent in recording.parents[:2]


def digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def attachment_key(item: Attachment) -> str:
    """Even a name may need masking."""
    return digest(item.name)[:16]


def fault_of(recorded: RecordedTurn) -> str | None:
    """What makes a turn unusable though its types are right."""
    turn = recorded.turn
    paths = [path for output in recorded.outputs for path in output.paths]
    if fault := fault_of_paths([*paths, *(visit.path for visit in recorded.notebooks)]):
        return fault
    if not all(
        visit.path.endswith(".ipynb") or is_hidden_name(visit.path) for visit in recorded.notebooks
    ):
        return "has cells for a file that is no notebook"
    shown = [out for v in recorded.notebooks for cell in v.cells for out in cell.outputs or ()]
    if any(output.get("output_type") not in _OUTPUT_TYPES for output in shown):
        return "has a cell's output of no known type"
    numbers = [turn.started, turn.duration, *astuple(turn.usage)]
    for step in turn.steps:
        numbers += [step.timestamp, step.duration, step.waited]
    numbers += [number for change in turn.changes for number in (change.added, change.removed)]
    if any(abs(number) > LATEST_TIME for number in numbers if number) or (turn.started or 0) < 0:
        return "has an impossible time or count"
    level = [turn.value, recorded.options, *shown, *(step.input for step in turn.steps)]
    for _ in range(DEEPEST_VALUE):
        nested = (item for item in level if isinstance(item, dict | list))
        level = [part for n in nested for part in (n.values() if isinstance(n, dict) else n)]
        if not level:
            return None
    return f"has a value that is over {DEEPEST_VALUE} levels deep"


def fault_of_carried(carried: Carried) -> str | None:
    paths = [file.path for file in carried.files]
    return fault_of_paths([*paths, *carried.drivers, *filter(None, [carried.record])])


def fault_of_paths(paths: Iterable[str]) -> str | None:
    refused = next((path for path in paths if not may_write(path)), None)
    return None if refused is None else f"would write to {refused!r}, which no recording may"


def may_write(path: str) -> bool:
    """Whether a recording may name `path`: a plain path inside the folder, spelt in any way."""
    if _ODD.search(path):
        return False
    # File systems ignore case, invisible characters, trailing dots and what follows a colon.
    seen = "".join(c for c in path if c.isascii() or unicodedata.category(c) != "Cf").casefold()
    names = [name.partition(":")[0].rstrip(". ") for name in seen.split("/")]
    return all(names) and _PROTECTED.isdisjoint(names)
