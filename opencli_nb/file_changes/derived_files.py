"""Files into which a command put lines of a private file, as `head patients.csv > few.csv` does.

Git has nothing against the new name, but the rows are no more for sharing than before.
"""

from __future__ import annotations

import io
import logging
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from opencli_nb.conversation.model import Change, Turn
from opencli_nb.file_changes.named_files import LONGEST_TEXT, named_paths, words_of
from opencli_nb.file_changes.snapshots import Snapshots
from opencli_nb.file_changes.versions import content_of, is_folder, is_link, on_disk, was_read

log = logging.getLogger(__name__)

MOST_COMPARED = 1 << 30  # bytes of private files, in one turn
_SHORTEST_LINE = 10  # shorter ones are the same by chance
_MOST_FURTHER = 1000  # files that are not named by their path
_MOST_SHARED = 1 << 24  # bytes
_WORDY = re.compile(rb"[0-9A-Za-z\x80-\xff]")  # a rule of dashes is not
_PLACE = re.compile(rb"(?m)^(?:[\w./-]{0,200}\.\w+:(?:\d+:)?| *\d+[:\t])")  # of grep and cat -n
_BLOCK = 1 << 22
_HAS_A_HEADER = (".csv", ".tsv")


def possible_sources(turn: Turn, changes: list[Change], snapshots: Snapshots) -> dict[str, str]:
    """The files that the turn changed or names, each with the version that it found."""
    if not any(map(_may_be_derived, changes)):
        return {}
    latest = snapshots.latest
    named = _named(_texts(turn), snapshots)
    versions: dict[str, str | None] = {path: latest.get(path) for path in named}
    versions |= {change.path: None for change in changes}
    versions |= {change.old_path or change.path: change.before for change in changes}
    return {path: version for path, version in versions.items() if version and _is_file(version)}


def mark_derived(
    turn: Turn,
    changes: list[Change],
    private: Mapping[str, str],
    shared: Mapping[str, str],
    snapshots: Snapshots,
) -> None:
    """Make private each change that adds a line which only `private` files had."""
    written = list(filter(_may_be_derived, changes))
    rewritten = [change for change in written if change.sharing == "private"]
    if not private and not rewritten:
        return
    added = [(change, _added_lines(change, snapshots)) for change in written]
    known = _KnownLines("\n".join(_texts(turn)), shared, snapshots)
    for change, path in _repeats(added, private, known, snapshots):
        change.sharing, change.made_from = "private", content_of(private[path])

    # `python fetch.py > patients.csv; head patients.csv > few.csv`. Only new files count, as the
    # log of a test run quotes the source that was just edited.
    new = [pair for pair in added if pair[0].action == "added" and pair[0].sharing != "private"]
    latest = {change.path: change.after for change in rewritten if change.after}
    origins = {change.path: change.made_from or change.before for change in rewritten}
    for change, path in _repeats(new, latest, known, snapshots):
        change.sharing, change.made_from = "private", content_of(origins[path] or latest[path])


class _KnownLines:
    """Lines that give nothing away, such as the source code that an ignored log quotes."""

    def __init__(self, typed: str, shared: Mapping[str, str], snapshots: Snapshots) -> None:
        self._typed = typed.encode(errors="replace")
        self._shared = shared
        self._snapshots = snapshots

    def cover(self, lines: set[bytes]) -> bool:
        return all(map(self._covers, lines))

    def _covers(self, line: bytes) -> bool:
        return not _WORDY.search(line) or line.strip() in self._typed or line in self._of_files

    @cached_property
    def _of_files(self) -> set[bytes]:
        """Tables do not count: a second copy of the rows is no reason to share them."""
        lines: set[bytes] = set()
        room = _MOST_SHARED
        for path, version in sorted(self._shared.items()):
            if room > 0 and not path.endswith(_HAS_A_HEADER):
                content = _copy_of(version, self._snapshots) or b""
                room -= len(content)
                lines.update(content.splitlines())
        return lines


def _repeats(
    added: list[tuple[Change, set[bytes]]],
    files: Mapping[str, str],
    known: _KnownLines,
    snapshots: Snapshots,
) -> Iterator[tuple[Change, str]]:
    """The changes not yet traced to a file, each with one of `files` whose lines it adds."""
    wanted = set(chain.from_iterable(lines for _, lines in added))
    if not wanted:
        return
    for path, block in _blocks(files, snapshots):
        if repeated := wanted.intersection(block):
            for change, lines in added:
                is_untraced = not change.made_from and change.path != path
                if is_untraced and not known.cover(repeated & lines):
                    yield change, path
            if all(change.made_from for change, _ in added):
                return


def _texts(turn: Turn) -> set[str]:
    return {text for step in turn.steps for text in step.input.values() if isinstance(text, str)}


def _named(texts: set[str], snapshots: Snapshots) -> set[str]:
    """Also what is in a named folder, and a bare name anywhere: `cd` outlasts its command."""
    named = {path for text in texts for path in named_paths(snapshots.folder, text)}
    folders = tuple(path for path in named if path.endswith("/"))
    names = {word.rpartition("/")[2] for text in texts for word in words_of(text[:LONGEST_TEXT])}
    names -= {"", *(path.rpartition("/")[2] for path in named)}
    further = (
        path
        for path in snapshots.latest
        if path.startswith(folders) or path.rpartition("/")[2] in names
    )
    return named.union(islice(further, _MOST_FURTHER))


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
    lines.update(_PLACE.sub(b"", b"\n".join(lines)).splitlines())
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
