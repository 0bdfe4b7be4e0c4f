"""File changes that only snapshots saw. Transcripts lack them, so the catalogue reads them here."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from opencli_nb import places
from opencli_nb.conversation.doubts import upgrade_change
from opencli_nb.conversation.model import Change
from opencli_nb.files import append_lines, make_private_folder, write_atomically
from opencli_nb.logs import swallowing
from opencli_nb.stored import Versioned, refuse_newer

VERSION = 2


class LoggedChange(Struct, kw_only=True):
    version: int = VERSION
    session_id: str
    project: str
    turn: int
    timestamp: float
    change: Change


_Stamp = tuple[str, int, int]  # a file's path, size and time
_by_file: dict[_Stamp, list[LoggedChange]] = {}
_all: list[LoggedChange] = []


def log_folder() -> Path:
    return places.state_home() / "changes"


def log_changes(
    session_id: str, project: str, turn: int, changes: Iterable[Change], timestamp: float
) -> None:
    rows = [
        LoggedChange(
            session_id=session_id, project=project, turn=turn, timestamp=timestamp, change=change
        )
        for change in changes
    ]
    if rows:
        make_private_folder(log_folder())
        append_lines(_log_of(session_id), msgspec.json.Encoder().encode_lines(rows))


def forget_diffs(session_id: str) -> None:
    """Keep a conversation's rows, without anything of the files' content."""
    path = _log_of(session_id)
    if path.exists():
        rows = _read(path)
        for row in rows:
            row.version = VERSION
            row.change.diff = ""
        write_atomically(path, msgspec.json.Encoder().encode_lines(rows))


def private_paths(session_id: str | None) -> set[str]:
    """The files that a conversation's earlier turns found to be private."""
    path = _log_of(session_id)
    rows = _read(path) if path.exists() else []
    return {row.change.path for row in rows if row.change.sharing == "private"}


def read_changes() -> list[LoggedChange]:
    """Every logged change. While the log stays the same, so does the list object."""
    global _by_file, _all
    stamps = []
    with suppress(FileNotFoundError), os.scandir(log_folder()) as entries:
        stamps = sorted(
            (e.path, e.stat().st_size, e.stat().st_mtime_ns) for e in entries if e.name[0] != "."
        )
    if stamps != list(_by_file):
        _by_file = {stamp: _by_file.get(stamp) or _read(Path(stamp[0])) for stamp in stamps}
        _all = [row for rows in _by_file.values() for row in rows]
    return _all


def _log_of(session_id: str | None) -> Path:
    return log_folder() / f"{session_id}.jsonl"


def _read(path: Path) -> list[LoggedChange]:
    rows = []
    # A turn is logged again if its process ended before it was saved.
    for line in dict.fromkeys(path.read_bytes().splitlines()):
        with swallowing(msgspec.DecodeError, UnicodeError):
            refuse_newer(msgspec.json.decode(line, type=Versioned).version, VERSION, path)
            row = msgspec.json.decode(line, type=LoggedChange)
            if row.version == 1:
                upgrade_change(row.change)
            rows.append(row)
    return rows
