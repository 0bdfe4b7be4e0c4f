"""Files into which a command put lines of a private file, as `head patients.csv > few.csv` does.

Git has nothing against the new name, but the rows are no more for sharing than before.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from opencli_nb.conversation.model import Change, Turn
from opencli_nb.file_changes.file_diffs import is_binary
from opencli_nb.file_changes.named_files import LONGEST_TEXT, named_paths, words_of
from opencli_nb.file_changes.snapshots import Snapshots
from opencli_nb.file_changes.versions import content_of, is_folder, is_link, on_disk
from opencli_nb.logs import swallowing

MOST_COMPARED = 1 << 30  # bytes of private files, in one turn
_SHORTEST_LINE = 10  # shorter ones are the same by chance
_MOST_FURTHER = 1000  # files that are not named by their path
_MOST_SHARED = 1 << 24  # bytes
_WORDY = re.compile(rb"[0-9A-Za-z\x80-\xff]")  # a rule of dashes is not
_PLACE = re.compile(rb"(?m)^(?:[\w./-]{0,200}\.\w+:(?:\d+:)?| *\d+[:\t])")  # of grep and cat -n
_BLOCK = 1 << 22
_HAS_A_HEADER = (".csv", ".tsv")


class Source(NamedTuple):
    """A file, in a version whose lines a command may have copied."""

    path: str
    version: str


def named_sources(turn: Turn, changes: list[Change], snapshots: Snapshots) -> list[Source]:
    """The files that the turn names and left as they were."""
    changed = {path for change in changes for path in change.paths}
    unchanged = _named(_texts(turn), snapshots) - changed
    return _files({path: snapshots.latest.get(path) for path in unchanged})


def changed_sources(changes: list[Change]) -> list[Source]:
    """The files as the changes found them."""
    return _files({change.old_path or change.path: change.before for change in changes})


def mark_derived(
    turn: Turn,
    changes: list[Change],
    private: list[Source],
    shared: list[Source],
    snapshots: Snapshots,
) -> None:
    """Make private each change that adds a line which only `private` files had."""
    written = list(filter(may_be_derived, changes))
    rewritten = [change for change in written if change.sharing == "private"]
    if not private and not rewritten:
        return
    added = [(change, _added_lines(change, snapshots)) for change in written]
    known = _KnownLines("\n".join(_texts(turn)).encode(errors="replace"), shared, snapshots)
    for change, source in _repeats(added, private, known, snapshots):
        change.sharing = "private"
        change.made_from = content_of(source.version)

    # `python fetch.py > patients.csv; head patients.csv > few.csv`. Only new files count, as the
    # log of a test run quotes the source that was just edited.
    new = [(c, lines) for c, lines in added if c.action == "added" and c.sharing != "private"]
    origins: dict[Source, str | None] = {}
    for change in rewritten:
        origins.setdefault(
            Source(change.path, change.after or ""), change.made_from or change.before
        )
    for change, source in _repeats(new, list(origins), known, snapshots):
        change.sharing = "private"
        change.made_from = content_of(origins[source] or source.version)


@dataclass
class _KnownLines:
    """Lines that give nothing away, such as the source code that an ignored log quotes."""

    typed: bytes
    shared: list[Source]
    snapshots: Snapshots

    def covers(self, line: bytes) -> bool:
        return not _WORDY.search(line) or line.strip() in self.typed or line in self._of_files

    @cached_property
    def _of_files(self) -> set[bytes]:
        """Tables do not count: a second copy of the rows is no reason to share them."""
        lines: set[bytes] = set()
        room = _MOST_SHARED
        for path, version in self.shared:
            if room > 0 and not path.endswith(_HAS_A_HEADER):
                content = _copy_of(version, self.snapshots) or b""
                room -= len(content)
                lines.update(content.splitlines())
        return lines


def _repeats(
    added: list[tuple[Change, set[bytes]]],
    sources: list[Source],
    known: _KnownLines,
    snapshots: Snapshots,
) -> Iterator[tuple[Change, Source]]:
    """The changes not yet traced to a file, each with the first source whose lines it adds."""
    wanted = set(chain.from_iterable(lines for _, lines in added))
    if not wanted:
        return
    for source, block in _blocks(sources, snapshots):
        if repeated := wanted.intersection(block):
            for change, lines in added:
                is_untraced = not change.made_from and change.path != source.path
                if is_untraced and not all(map(known.covers, repeated & lines)):
                    yield change, source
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


def may_be_derived(change: Change) -> bool:
    return change.source == "folder" and bool(change.after and _is_file(change.after))


def _files(versions: Mapping[str, str | None]) -> list[Source]:
    return [Source(path, it) for path, it in sorted(versions.items()) if it and _is_file(it)]


def _is_file(version: str) -> bool:
    return not (is_folder(version) or is_link(version))


def _copy_of(version: str | None, snapshots: Snapshots) -> bytes | None:
    if version:
        return snapshots.store.get(content_of(version))
    return None


def _added_lines(change: Change, snapshots: Snapshots) -> set[bytes]:
    after = _copy_of(change.after, snapshots) or b""
    if is_binary(after):
        return set()
    before = _copy_of(change.before, snapshots) or b""
    lines = set(after.splitlines()).difference(before.splitlines())
    lines.update(_PLACE.sub(b"", b"\n".join(lines)).splitlines())
    return {line for line in lines if len(line.strip()) >= _SHORTEST_LINE}


def _blocks(sources: list[Source], snapshots: Snapshots) -> Iterator[tuple[Source, list[bytes]]]:
    """The files' lines, a few megabytes at a time."""
    room = MOST_COMPARED
    for source in sources:
        with swallowing(OSError), _opened(source, snapshots) as file:
            if source.path.endswith(_HAS_A_HEADER):
                file.readline(_BLOCK)
            while room > 0:
                block = file.read(_BLOCK)
                if not block or is_binary(block):
                    break
                room -= len(block)
                yield source, (block + file.readline(_BLOCK)).splitlines()


def _opened(source: Source, snapshots: Snapshots) -> BinaryIO:
    """A file that is too large to copy is read as it is now."""
    copy = _copy_of(source.version, snapshots)
    if copy is None:
        return Path(snapshots.folder, on_disk(source.path)).open("rb")
    return io.BytesIO(copy)
