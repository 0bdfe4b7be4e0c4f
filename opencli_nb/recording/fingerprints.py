"""The id of a file, a folder or a pattern anywhere on this machine.

A stranger's recording chooses these paths. So only regular files are opened, the work is bounded,
and what is personal gets a keyed id, which nobody else can make or test a guess against.
"""

import fnmatch
import hmac
import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from opencli_nb import places
from opencli_nb.file_changes.file_diffs import cells_of
from opencli_nb.file_changes.listings import own_folders
from opencli_nb.file_changes.private_files import is_secret_file
from opencli_nb.file_changes.versions import chunks_of, content_id, remembered_file_id, stamp_of
from opencli_nb.file_changes.walk import RECORDING_HEADER, SKIPPED_FOLDERS
from opencli_nb.files import write_atomically
from opencli_nb.logs import swallowing
from opencli_nb.recording.format import Measure
from opencli_nb.recording.inputs import UNREADABLE
from opencli_nb.recording.mentions import WILDCARD
from opencli_nb.stored import lock_for

MOST_BYTES = 2**30  # hashed for one turn
MOST_ENTRIES = 20_000  # of folders, listed for one path
_MOST_ENTRIES_IN_ALL = 100_000  # for one turn
_LARGEST_NOTEBOOK = 2**27
_KEY_BYTES = 32

_NOT_FILES = (Path("/dev"), Path("/proc"), Path("/sys"), Path("/run"))
_DISKS = (Path("/run/media"), Path("/dev/shm"))
_SYSTEM = re.compile(r"/(s?bin|lib\w*|usr|etc|boot|nix|System|Library|private/etc)(/|$)")
_INSTALLED = frozenset({"site-packages", "dist-packages", *SKIPPED_FOLDERS})


class TooMuch(Exception):
    """There is more at a path than may be looked at."""


class Member(NamedTuple):
    path: Path
    name: str  # from the folder that was named; empty for a file that was named itself
    status: os.stat_result


class Fingerprints:
    """Serves one turn, since the limits are for a turn."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bytes_left = MOST_BYTES
        self._entries_left = _MOST_ENTRIES_IN_ALL

    def is_off_limits(self, path: Path) -> bool:
        """Devices and the like, and folders so wide that they never stay the same."""
        start = fixed_part(path)
        real = Path(os.path.realpath(start))
        if _is_no_file(real) or real == Path(real.anchor):
            return True
        narrowing = path.relative_to(start).parts
        if any(part.strip("*") for part in narrowing) and "**" not in narrowing:
            return False
        wide = (self._folder, Path.home().resolve(), Path(tempfile.gettempdir()).resolve())
        return any(place.is_relative_to(real) for place in wide)

    def is_personal(self, path: Path) -> bool:
        """Settings, credentials and installed programs, which differ from person to person."""
        real = Path(os.path.realpath(fixed_part(path)))
        return self._is_personal_name(path) or self._is_personal_name(real)

    def members(self, path: Path) -> list[Member]:
        """The regular files at a path, in a fixed order. Raises `TooMuch`."""
        start = fixed_part(path)
        personal = self.is_personal(path)
        waiting = [(start, path.relative_to(start).parts)]
        found = []
        floor = max(self._entries_left - MOST_ENTRIES, 0)
        while waiting:
            place, pattern = waiting.pop()
            with swallowing(OSError):
                status = place.stat()
                if place != start and not self._belongs(place, personal=personal):
                    continue
                if stat.S_ISDIR(status.st_mode):
                    waiting += self._children(place, pattern, floor)
                elif stat.S_ISREG(status.st_mode) and not pattern:
                    name = "" if place == start else place.relative_to(start).as_posix()
                    found.append(Member(place, name, status))
        return sorted(found, key=lambda member: member.name)

    def can_hash(self, members: list[Member]) -> bool:
        return sum(member.status.st_size for member in members) <= self._bytes_left

    def id_of(self, members: list[Member], by: Measure, *, personal: bool) -> str | None:
        """None if there is no file. Raises `TooMuch`."""
        if not members:
            return None
        if by != "stamp":
            if not self.can_hash(members):
                raise TooMuch
            self._bytes_left -= sum(member.status.st_size for member in members)
        ids = [_member_id(member, by) for member in members]
        whole = ids[0]
        if members[0].name:
            lines = (f"{id_} {member.name}\0" for id_, member in zip(ids, members, strict=True))
            whole = content_id(os.fsencode("".join(lines)))
        return self.keyed(whole) if personal else whole

    def keyed(self, text: str) -> str:
        key = _own_key(places.state_home() / "recording-key")
        return hmac.new(key, os.fsencode(text), "sha256").hexdigest()[:40]

    def _children(
        self, place: Path, pattern: tuple[str, ...], floor: int
    ) -> Iterator[tuple[Path, tuple[str, ...]]]:
        if (place / RECORDING_HEADER).exists():
            return
        if pattern[:1] == ("**",):
            pattern = ()
        with os.scandir(place) as entries:
            for entry in entries:
                self._entries_left -= 1
                if self._entries_left < floor:
                    raise TooMuch
                if not pattern or fnmatch.fnmatchcase(entry.name, pattern[0]):
                    yield place / entry.name, pattern[1:]

    def _belongs(self, place: Path, *, personal: bool) -> bool:
        """Whether something that was found inside a folder is part of its id."""
        if place.name.startswith(".") or place.name in _INSTALLED or place == self._folder:
            return False
        if place.is_symlink():
            if place.is_dir() or self.is_off_limits(place):
                return False
            return personal or not self.is_personal(place)
        if personal:
            return not _is_no_file(place)
        return not (is_secret_file(place.name) or str(place) in own_folders())

    def _is_personal_name(self, path: Path) -> bool:
        # What the path shares with the folder says nothing: a project may lie in /usr/src.
        shared = Path(os.path.commonpath([path, self._folder]))
        rest = path.relative_to(shared)
        if any(part.startswith(".") or part in _INSTALLED for part in rest.parts):
            return True
        if path.name == "CLAUDE.local.md" or path == Path.home() / "CLAUDE.md":
            return True
        if is_secret_file(rest.as_posix()) or (len(shared.parts) <= 2 and _SYSTEM.match(str(path))):
            return True
        apart = (*own_folders(), sys.prefix, sys.base_prefix, f"{Path.home()}/Library")
        return any(path.is_relative_to(p) and not self._folder.is_relative_to(p) for p in apart)


def fixed_part(path: Path) -> Path:
    """The path up to its first wildcard. A file may have one in its very name."""
    while WILDCARD.search(str(path)) and not os.path.lexists(path):
        path = path.parent
    return path


def _is_no_file(path: Path) -> bool:
    return any(map(path.is_relative_to, _NOT_FILES)) and not any(map(path.is_relative_to, _DISKS))


def _member_id(member: Member, by: Measure) -> str:
    status = member.status
    if by == "stamp":
        return content_id(b"%d %d" % (status.st_size, status.st_mtime_ns))
    with swallowing(OSError):
        if by == "cells" and status.st_size <= _LARGEST_NOTEBOOK:
            return _cells_id(b"".join(chunks_of(member.path, status.st_size)))
        return remembered_file_id(member.path, stamp_of(status))
    return UNREADABLE


def _cells_id(content: bytes) -> str:
    cells = cells_of(content)
    if cells is None:
        return content_id(content)
    sources = ["".join(cell.source) for cell in cells]
    return content_id(msgspec.json.encode([source for source in sources if source.strip()]))


@lru_cache(maxsize=4)
def _own_key(path: Path) -> bytes:
    """Without the file, this user's recordings are compared as anyone else's would be."""
    key = os.urandom(_KEY_BYTES)
    with swallowing(OSError):
        if not path.exists():
            with lock_for(path):  # the rows of a map all come here at once
                if not path.exists():
                    write_atomically(path, key)
        return path.read_bytes()
    return key
