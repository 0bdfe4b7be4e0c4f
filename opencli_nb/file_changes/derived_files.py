"""Files into which a command put lines of a private file, as `head patients.csv > few.csv` does.

Git has nothing against the new name, but the rows are no more for sharing than before.
"""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeGuard

from opencli_nb.conversation.model import Change, Turn
from opencli_nb.file_changes.change_log import private_paths
from opencli_nb.file_changes.file_diffs import is_binary
from opencli_nb.file_changes.named_files import LONGEST_TEXT, named_paths, words_of
from opencli_nb.file_changes.private_files import mark_sharing, sharing_of
from opencli_nb.file_changes.snapshots import Snapshots
from opencli_nb.file_changes.versions import Files, content_of, is_folder, is_link, on_disk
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


class Derivations:
    """Sets `sharing` on the changes of a turn that has just ended, with what they were made of."""

    def __init__(self, turn: Turn, snapshots: Snapshots, saved_over: Files) -> None:
        self._snapshots = snapshots
        self._saved_over = saved_over
        self._store = snapshots.store
        given = (value for step in turn.steps for value in step.input.values())
        self._texts = {value for value in given if isinstance(value, str)}
        self._typed = "\n".join(self._texts).encode(errors="replace")
        self._shared: list[Source] = []

    def mark(self, changes: list[Change], by_commands: list[Change], session: str | None) -> None:
        """For both lists in one go, as private files may be large."""
        folder = self._snapshots.folder
        both = changes + by_commands
        written = [c for c in both if c.source == "folder" and _is_file(c.after)]
        at_start = midway = []
        if written:
            unchanged = self._named().difference(*(change.paths for change in changes))
            named = _files({path: self._snapshots.latest.get(path) for path in unchanged})
            at_start = sorted(named + _as_found(changes))
            midway = _as_found(by_commands)
        sources = at_start + midway
        said = sharing_of({it.path for it in sources} | {change.path for change in both}, folder)
        mark_sharing(changes, folder, said)
        mark_sharing(by_commands, folder, said)
        hidden = private_paths(session) if sources else set()
        hidden |= {path for path in said if said[path] == "private"}
        private = [source for source in sources if source.path in hidden]
        overwritten = sorted({source.path for source in private} & self._saved_over.keys())
        private = [Source(path, self._saved_over[path]) for path in overwritten] + private
        # What a file held midway does not vouch for a line: it may be the very copy.
        self._shared = [it for it in at_start if said[it.path] == "open" and it.path not in hidden]
        self._mark_derived(written, private)

    def _mark_derived(self, written: list[Change], private: list[Source]) -> None:
        """Make private each change that adds a line which only `private` files had."""
        rewritten = [change for change in written if change.sharing == "private"]
        if not private and not rewritten:
            return
        added = [(change, self._added_lines(change)) for change in written]
        self._trace(added, {source: source.version for source in private})

        # `python fetch.py > patients.csv; head patients.csv > few.csv`. Only new files count, as
        # the log of a test run quotes the source that was just edited.
        new = [(c, lines) for c, lines in added if c.action == "added" and c.sharing != "private"]
        origins: dict[Source, str] = {}
        for change in rewritten:
            source = Source(change.path, change.after or "")
            origins.setdefault(source, change.made_from or change.before or source.version)
        self._trace(new, origins)

    def _trace(self, added: list[tuple[Change, set[bytes]]], origins: dict[Source, str]) -> None:
        """Give each untraced change the origin of the first source whose lines it adds."""
        wanted = set(chain.from_iterable(lines for _, lines in added))
        if not wanted:
            return
        for source, block in self._blocks(origins):
            if repeated := wanted.intersection(block):
                for change, lines in added:
                    is_untraced = not change.made_from and change.path != source.path
                    if is_untraced and not all(map(self._is_known, repeated & lines)):
                        change.sharing = "private"
                        change.made_from = content_of(origins[source])
                if all(change.made_from for change, _ in added):
                    return

    def _is_known(self, line: bytes) -> bool:
        """Whether it gives nothing away, as source code that an ignored log quotes."""
        return not _WORDY.search(line) or line.strip() in self._typed or line in self._shared_lines

    @cached_property
    def _shared_lines(self) -> set[bytes]:
        """Tables do not count: a second copy of the rows is no reason to share them."""
        lines: set[bytes] = set()
        room = _MOST_SHARED
        for path, version in self._shared:
            if room > 0 and not path.endswith(_HAS_A_HEADER):
                content = self._store.get(version) or b""
                room -= len(content)
                lines.update(content.splitlines())
        return lines

    def _named(self) -> set[str]:
        """Also what is in a named folder, and a bare name anywhere: `cd` outlasts its command."""
        named = {path for text in self._texts for path in named_paths(self._snapshots.folder, text)}
        folders = tuple(path for path in named if path.endswith("/"))
        words = (word for text in self._texts for word in words_of(text[:LONGEST_TEXT]))
        names = {word.rpartition("/")[2] for word in words}
        names -= {"", *(path.rpartition("/")[2] for path in named)}
        further = (
            path
            for path in self._snapshots.latest
            if path[path.rfind("/") + 1 :] in names or (folders and path.startswith(folders))
        )
        return named.union(islice(further, _MOST_FURTHER))

    def _added_lines(self, change: Change) -> set[bytes]:
        after = self._store.get(change.after) or b""
        if is_binary(after):
            return set()
        before = self._store.get(change.before) or b""
        lines = set(after.splitlines()).difference(before.splitlines())
        lines.update(_PLACE.sub(b"", b"\n".join(lines)).splitlines())
        return {line for line in lines if len(line.strip()) >= _SHORTEST_LINE}

    def _blocks(self, sources: Iterable[Source]) -> Iterator[tuple[Source, list[bytes]]]:
        """The files' lines, a few megabytes at a time."""
        room = MOST_COMPARED
        for source in sources:
            with swallowing(OSError), self._opened(source) as file:
                if source.path.endswith(_HAS_A_HEADER):
                    file.readline(_BLOCK)
                while room > 0:
                    block = file.read(_BLOCK)
                    if not block or is_binary(block):
                        break
                    room -= len(block)
                    yield source, (block + file.readline(_BLOCK)).splitlines()

    def _opened(self, source: Source) -> BinaryIO:
        """A file that is too large to copy is read as it is now."""
        copy = self._store.get(source.version)
        if copy is None:
            return Path(self._snapshots.folder, on_disk(source.path)).open("rb")
        return io.BytesIO(copy)


def _as_found(changes: list[Change]) -> list[Source]:
    return _files({change.old_path or change.path: change.before for change in changes})


def _files(versions: Mapping[str, str | None]) -> list[Source]:
    return [Source(path, it) for path, it in sorted(versions.items()) if _is_file(it)]


def _is_file(version: str | None) -> TypeGuard[str]:
    return bool(version and not is_folder(version) and not is_link(version))
