"""What is stored of a set of attempts. Any process may change it, under its lock."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from msgspec import Struct

from opencli_nb import places
from opencli_nb.agent.copied_folders import copy_name_of, copy_named
from opencli_nb.conversation.model import Change, Mode
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.packs import Pack
from opencli_nb.file_changes.store import Store
from opencli_nb.file_changes.versions import Files
from opencli_nb.logs import swallowing
from opencli_nb.stored import Versioned, lock_for, read_stored, write_stored

VERSION = 1
_COPY_NAME = re.compile(r"([0-9a-f]{8})-(\d+)")

Differences = dict[str, tuple[str | None, str | None]]  # by path: the version before, and after
CheckStatus = Literal["running", "passed", "failed", "timed out", "stopped", "not run"]


class Check(Struct, kw_only=True, omit_defaults=True):
    """One run of the command that judges an attempt."""

    status: CheckStatus
    exit_code: int | None = None
    output: str = ""
    duration: float | None = None
    work: str = ""  # a digest of the changes that it judged
    process: str = ""  # that runs it


class Application(Struct, kw_only=True):
    """One `apply()`."""

    taken: Differences  # from the copy
    changes: list[Change]  # to the folder, which differ from those where files were merged


class AttemptRecord(Struct, kw_only=True, omit_defaults=True):
    number: int
    model: str | None = None
    chat_id: str = ""
    check: Check | None = None
    applications: list[Application] = []
    discarded_at: float | None = None
    last_work: Differences = {}  # what its copy held when that was discarded


class Record(Versioned, kw_only=True):
    id: str
    created_at: float
    prompt: str
    folder: str
    top: str  # what was copied: the folder, or the repository that it is in
    mode: Mode
    python: str
    instructions: str = ""
    read_folders: list[str] = []
    secrets: list[str] = []
    check: str | None = None
    check_timeout: float = 600
    attempts: list[AttemptRecord] = []

    @property
    def home(self) -> Path:
        return records_home() / self.id

    @property
    def pack(self) -> Pack:
        """The content that the copies began with. It goes with the last of them."""
        return Pack(self.home / "start")

    @property
    def kept(self) -> Store:
        """Both sides of every change, so that neither applying nor reverting needs a copy."""
        return Store(self.home / "kept")

    def copy_name(self, number: int) -> str:
        return f"{self.id}-{number}"

    def copy(self, number: int) -> Path:
        """The counterpart of `top`."""
        return copy_named(self.copy_name(number), Path(self.top))

    def folder_in_copy(self, number: int) -> Path:
        return self.copy(number) / Path(self.folder).relative_to(self.top)


class Start(Versioned, kw_only=True):
    """How every copy began."""

    files: Files  # folders too
    links: list[str]  # to what was not copied


def records_home() -> Path:
    return places.state_home() / "attempts"


def record_path(set_id: str) -> Path:
    return records_home() / set_id / "attempts.json"


def load_record(set_id: str) -> Record:
    record = read_stored(record_path(set_id), Record, VERSION)
    if record is None:
        raise OpencliError(f"There are no attempts {set_id}. `oc.kept_attempts()` lists all.")
    return record


def save_record(record: Record) -> None:
    write_stored(record_path(record.id), record)


@contextmanager
def editing(set_id: str) -> Iterator[Record]:
    """Saved at the end of the block, unless that raises."""
    load_record(set_id)  # else the lock would make its folder again
    with lock_for(record_path(set_id)):
        record = load_record(set_id)
        yield record
        save_record(record)


def list_records() -> list[Record]:
    """The newest first."""
    records = []
    for path in records_home().glob("*/attempts.json"):
        with swallowing(OpencliError):  # loading it by its id says what is wrong
            records.append(load_record(path.parent.name))
    return sorted(records, key=lambda record: record.created_at, reverse=True)


def attempt_in(folder: Path) -> tuple[str, int] | None:
    """The id of the set and the number of the attempt whose copy holds `folder`."""
    named = _COPY_NAME.fullmatch(copy_name_of(folder) or "")
    if named and record_path(named[1]).exists():
        return named[1], int(named[2])
    return None
