"""The cache of one config directory: an index of files and segments, kept up with the disk.

Segments never change, and the index is replaced in one step, so reading needs no lock.
"""

from __future__ import annotations

import atexit
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from msgspec import Struct, msgpack

from opencli_nb import __version__, places, workers
from opencli_nb.catalog.batches import Batch, Done, read_batch, read_packed
from opencli_nb.catalog.progress import Progress
from opencli_nb.catalog.segments import LAYOUT, LENGTHS, TEXT, Segment, read_part, write_segment
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.transcripts.locate import folder_name_for
from opencli_nb.transcripts.paths import SIZE, Signature
from opencli_nb.transcripts.rows import Scanned
from opencli_nb.transcripts.sealed import SEAL_SIZE, read_sealed, read_start, write_sealed

RULES = 10  # raise it when the same lines should give other rows
_EDITION = f"{__version__} {RULES} {LAYOUT} {Scanned.__struct_fields__}".encode()

LONG_READ = 24_000_000  # bytes from which other processes are worth starting
COST_OF_OPENING = 30_000  # a file, in bytes read
WORTH_READING_AHEAD = 2 * COST_OF_OPENING  # it opens each file once more
SMALLEST_BATCH = 6_000_000
LARGEST_BATCH = 100_000_000
MERGE_AT = 12  # segments of one level
TOP_LEVEL = 3  # where long reads put theirs; never merged


class Index(Struct, gc=False):
    files: dict[str, Scanned] = {}
    segments: list[Segment] = []


class LoadedSegment:
    """Reads each column once, when it is first needed."""

    def __init__(self, folder: str, segment: Segment) -> None:
        self.folder = folder
        self.segment = segment
        self._columns: dict[str, Any] = {}

    def column(self, table: str, column: str) -> Any:
        """An Arrow array of text, or a NumPy array of numbers."""
        name = f"{table}.{column}"
        if name not in self._columns:
            content = read_part(self.folder, self.segment, name)
            code = LAYOUT[table][column]
            values = self._text(name, content) if code == TEXT else np.frombuffer(content, code)
            self._columns[name] = values
        return self._columns[name]

    def _text(self, name: str, content: bytes) -> pa.Array:
        lengths = np.frombuffer(read_part(self.folder, self.segment, name + LENGTHS), "i")
        offsets = np.zeros(len(lengths) + 1, "q")
        lengths.cumsum(out=offsets[1:])
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
        return pa.Array.from_buffers(pa.large_string(), len(lengths), buffers)


class Cache:
    def __init__(self, home: Path, folder: Path) -> None:
        self.index = Index()
        self.unreadable: dict[str, str] = {}
        self._home = home
        self.folder = folder
        self.seal = b""  # the index's, when we last read or wrote it
        self._loaded: dict[str, LoadedSegment] = {}
        self._held: object = None  # the last question that `_holds` said yes to, and the seal then

    def segments(self) -> list[LoadedSegment]:
        self._loaded = {each.name: self._open(each) for each in self.index.segments}
        return list(self._loaded.values())

    def refresh(
        self,
        files: dict[str, Signature],
        whole: bool,
        progress: Progress,
        meanwhile: Callable[[], object],
    ) -> None:
        """Make the index hold exactly `files`. Unless `whole`, a long read is for `usage` only."""
        self.unreadable = {}
        if self._holds(files, whole) or (self._reload() and self._holds(files, whole)):
            return
        with self._locked():
            self._update(files, whole, progress, meanwhile)

    def recover(self, segment: str) -> None:
        """Another process may just have merged the segment away. If not, start over."""
        if any(each.name == segment for each in self.index.segments):
            with self._locked():
                if any(each.name == segment for each in self.index.segments):
                    self._save(Index())

    def _reload(self) -> bool:
        """Take up what another process has stored. Returns whether there was anything."""
        path = self.folder / "index"
        before = self.seal
        if not self.seal or read_start(path, SEAL_SIZE) != self.seal:
            index, seal = read_sealed(path, Index, _EDITION)
            if index or self.seal:
                self.index = index or Index()
                self.seal = seal
        return self.seal != before

    def _holds(self, files: dict[str, Signature], whole: bool) -> bool:
        if not self.seal:  # nothing is loaded, which says nothing of what is stored
            return not files and not (self.folder / "index").exists()
        question = self.seal, whole, files
        if question == self._held:  # several times quicker than asking each file
            return True
        if len(files) != len(self.index.files) or any(self._stale(files, whole)):
            return False
        self._held = question
        return True

    def _stale(self, files: dict[str, Signature], whole: bool) -> Iterator[str]:
        known = self.index.files.get
        for path, signature in files.items():
            file = known(path)
            if not file or file.signature != signature or whole > file.whole:
                yield path

    def _update(
        self,
        files: dict[str, Signature],
        whole: bool,
        progress: Progress,
        meanwhile: Callable[[], object],
    ) -> None:
        known = self.index.files
        first_id = max((file.id for file in known.values()), default=0) + 1
        stale = [
            known.get(path) or Scanned(first_id + number, path, "", "", whole)
            for number, path in enumerate(self._stale(files, whole))
        ]
        work = {file.id: _work(file, files[file.path][SIZE], whole) for file in stale}
        total = sum(work.values())
        results: list[Done] = []
        try:
            if total < LONG_READ:
                whole = whole or sum(files[file.path][SIZE] for file in stale) < LONG_READ
                results.append(read_batch(Batch(str(self.folder), 0, whole, stale)))
                return
            groups = list(_in_batches(stale, work))
            folder = str(self.folder)
            batches = [
                Batch(folder, TOP_LEVEL, whole, group, work[group[-1].id] > WORTH_READING_AHEAD)
                for group in groups
            ]
            jobs = list(map(msgpack.encode, batches))
            so_far = 0
            with closing(workers.share(read_packed, jobs, meanwhile)) as finished:
                for number, packed in finished:
                    results.append(msgpack.decode(packed, type=Done))
                    so_far += sum(work[file.id] for file in groups[number])
                    progress.advance(so_far, total)
        finally:  # an interrupted read keeps what it has
            self._commit(files, results)

    def _commit(self, files: dict[str, Signature], results: list[Done]) -> None:
        failed = {path: why for done in results for path, why in done.unreadable.items()}
        self.unreadable = {path: why for path, why in failed.items() if why}
        known = self.index.files
        kept = {path: file for path, file in known.items() if path in files and path not in failed}
        outdated = {file.id for path, file in known.items() if path not in kept}
        if self.seal and not outdated and not any(done.files for done in results):
            return
        for done in results:
            kept.update((file.path, file) for file in done.files)
            outdated.update(done.replaced)
        segments = [
            each if outdated.isdisjoint(each.files) else self._rewrite([each], outdated, each.level)
            for each in self.index.segments
        ]
        segments += [done.segment for done in results]
        self._save(Index(kept, self._merged(list(filter(None, segments)))))

    def _merged(self, segments: list[Segment]) -> list[Segment]:
        for level in range(TOP_LEVEL):
            alike = [each for each in segments if each.level == level]
            if len(alike) >= MERGE_AT:
                segments = [each for each in segments if each.level != level]
                segments += filter(None, [self._rewrite(alike, set(), level + 1)])
        return segments

    def _rewrite(self, segments: list[Segment], without: set[int], level: int) -> Segment | None:
        """One segment with the rows of `segments`, less those of some files."""
        files = sorted({file for segment in segments for file in segment.files} - without)
        if not files:
            return None
        sources = list(map(self._open, segments))
        return write_segment(sources[0].folder, level, files, _kept_columns(sources, files))

    def _open(self, segment: Segment) -> LoadedSegment:
        return self._loaded.get(segment.name) or LoadedSegment(str(self.folder), segment)

    def _save(self, index: Index) -> None:
        self.seal = write_sealed(self.folder / "index", index, _EDITION)
        self.index = index
        needed = {"index", "home", "lock", *(segment.name for segment in index.segments)}
        for path in self.folder.iterdir():
            if path.name not in needed:
                with swallowing(OSError):  # the next save tries again
                    path.unlink()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock  # slow to import, and reading needs no lock

        try:
            self._make_folder()
        except OSError:  # a read-only home, say: the cache then lasts as long as the process
            self.folder = Path(tempfile.mkdtemp(prefix="opencli-nb-"))
            atexit.register(shutil.rmtree, self.folder, ignore_errors=True)
        try:
            with FileLock(self.folder / "lock", mode=0o600):
                self._reload()
                yield
        except OSError as error:
            raise OpencliError(
                f"Cannot write the cache in {self.folder}: {error.strerror}. Make room there, "
                "or set OPENCLI_NB_CACHE to another folder."
            ) from error

    def _make_folder(self) -> None:
        for folder in (self.folder.parent.parent, self.folder.parent, self.folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.folder / "home").touch(0o600)
        (self.folder / "home").write_bytes(bytes(self._home))


_caches: WeakValueDictionary[Path, Cache] = WeakValueDictionary()


def cache_for(home: Path) -> Cache:
    """The process's one cache for a config directory."""
    caches = places.cache_home() / "catalog"
    folder = caches / folder_name_for(home)
    _forget_vanished(caches)
    return _caches.setdefault(folder, Cache(home, folder))


def _forget_vanished(caches: Path) -> None:
    """A directory that was deleted whole is never refreshed again, so its cache goes here."""
    for note in caches.glob("*/home"):
        with swallowing(OSError, ValueError):
            if not Path(note.read_text("utf-8")).exists():
                shutil.rmtree(note.parent)


def _kept_columns(sources: list[LoadedSegment], files: list[int]) -> Iterator[tuple[str, Any]]:
    for table, columns in LAYOUT.items():
        keep = np.isin(np.concatenate([source.column(table, "file") for source in sources]), files)
        if not keep.any():
            continue
        for column, code in columns.items():
            name = f"{table}.{column}"
            parts = [source.column(table, column) for source in sources]
            if code == TEXT:
                text = pa.concat_arrays(parts).filter(keep)
                offsets = np.frombuffer(text.buffers()[1], "q", len(text) + 1)
                yield name + LENGTHS, [np.diff(offsets).astype("i")]
                yield name, [memoryview(text.buffers()[2])[: offsets[-1]]]
            else:
                yield name, [np.concatenate(parts)[keep]]


def _work(file: Scanned, size: int, whole: bool) -> int:
    likely_appended = file.whole >= whole and size >= file.signature[SIZE]
    return COST_OF_OPENING + size - (file.offset if likely_appended else 0)


def _in_batches(files: list[Scanned], work: dict[int, int]) -> Iterator[list[Scanned]]:
    """Large files first and ever smaller batches, so that the workers finish together."""
    left = sum(work.values())
    batch: list[Scanned] = []
    size = 0
    for file in sorted(files, key=lambda file: -work[file.id]):
        batch.append(file)
        size += work[file.id]
        if size >= min(max(left // (2 * workers.CORES), SMALLEST_BATCH), LARGEST_BATCH):
            yield batch
            left -= size
            batch = []
            size = 0
    if batch:
        yield batch
