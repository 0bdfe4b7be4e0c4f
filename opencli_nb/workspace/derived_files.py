"""Files into which a command put lines of a private file, as `head patients.csv > few.csv` does.

Git has nothing against the new name, but the rows are no more for sharing than before.
"""

from __future__ import annotations

import io
import logging
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from opencli_nb.conversation.model import Change, Turn
from opencli_nb.workspace.named_files import named_paths
from opencli_nb.workspace.snapshots import Snapshots
from opencli_nb.workspace.versions import content_of, is_folder, is_link, on_disk, was_read

log = logging.getLogger(__name__)

MOST_COMPARED = 1 << 30  # bytes of private files, in one turn
_SHORTEST_LINE = 10  # shorter ones are the same by chance
_BLOCK = 1 << 22
_HAS_A_HEADER = (".csv", ".tsv")


def possible_sources(turn: Turn, changes: list[Change], snapshots: Snapshots) -> dict[str, str]:
    """The files that the turn changed or names, each with the version that it found."""
    if not any(map(_may_be_derived, changes)):
        return {}
    texts = {text for step in turn.steps for text in step.input.values() if isinstance(text, str)}
    named = {path for text in texts for path in named_paths(snapshots.folder, text)}
    latest = snapshots.latest
    versions: dict[str, str | None] = {path: latest.get(path) for path in named}
    versions |= {change.path: None for change in changes}
    versions |= {change.old_path or change.path: change.before for change in changes}
    return {path: version for path, version in versions.items() if version and _is_file(version)}


def mark_derived(changes: list[Change], private: Mapping[str, str], snapshots: Snapshots) -> None:
    """Make private each change that adds a line of one of these files."""
    if not private:
        return
    written = filter(_may_be_derived, changes)
    added = [(change, _added_lines(change, snapshots)) for change in written]
    wanted = set(chain.from_iterable(lines for _, lines in added))
    if not wanted:
        return
    for path, block in _blocks(private, snapshots):
        if repeated := wanted.intersection(block):
            for change, lines in added:
                if not change.made_from and change.path != path and not repeated.isdisjoint(lines):
                    change.sharing, change.made_from = "private", content_of(private[path])


def _may_be_derived(change: Change) -> bool:
    return change.source == "folder" and bool(change.after and _is_file(change.after))


def _is_file(version: str) -> bool:
    return not (is_folder(version) or is_link(version))


def _copy_of(version: str | None, snapshots: Snapshots) -> bytes | None:
    if version and was_read(version) and snapshots.store:
        return snapshots.store.get(content_of(version))
    return None


def _added_lines(change: Change, snapshots: Snapshots) -> set[bytes]:
    after = _copy_of(change.after, snapshots) or b""
    if _is_binary(after):
        return set()
    before = _copy_of(change.before, snapshots) or b""
    lines = set(after.splitlines()).difference(before.splitlines())
    return {line for line in lines if len(line.strip()) >= _SHORTEST_LINE}


def _blocks(files: Mapping[str, str], snapshots: Snapshots) -> Iterator[tuple[str, list[bytes]]]:
    """The files' lines, a few megabytes at a time."""
    room = MOST_COMPARED
    for path, version in sorted(files.items()):
        try:
            with _opened(path, version, snapshots) as file:
                if path.endswith(_HAS_A_HEADER):
                    file.readline(_BLOCK)
                while room > 0 and (block := file.read(_BLOCK)) and not _is_binary(block):
                    room -= len(block)
                    yield path, (block + file.readline(_BLOCK)).splitlines()
        except OSError as error:
            log.info("%s cannot be compared with what was made of it: %s", path, error)


def _opened(path: str, version: str, snapshots: Snapshots) -> BinaryIO:
    """A file that is too large to copy is read as it is now."""
    copy = _copy_of(version, snapshots)
    if copy is None:
        return Path(snapshots.folder, on_disk(path)).open("rb")
    return io.BytesIO(copy)


def _is_binary(content: bytes) -> bool:
    return b"\0" in content[:8000]
