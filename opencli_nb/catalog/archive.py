"""Our own copy of the transcripts, which Claude Code deletes after 30 days."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import filterfalse
from pathlib import Path

from opencli_nb import places
from opencli_nb.catalog.progress import Progress
from opencli_nb.config.settings import load_settings
from opencli_nb.errors import OpencliError
from opencli_nb.files import PRIVATE, make_private_folder, replacing
from opencli_nb.masking.shown_text import masked_in_cells
from opencli_nb.render.words import counted
from opencli_nb.stored import Versioned, lock_for, read_stored, write_stored
from opencli_nb.transcripts import locate
from opencli_nb.transcripts.locate import EARLIER, archive_home, archived_homes, transcripts_in
from opencli_nb.transcripts.paths import CHANGED, SUFFIX

VERSION = 1
SECONDS_BETWEEN_COPIES = 600  # of one growing transcript, when archiving is automatic
_CHUNK = 1 << 20


class _Marker(Versioned):
    home: str


@dataclass
class Archived:
    """What one run did."""

    folders: list[Path] = field(default_factory=list)
    files: int = 0
    bytes: int = 0
    failed: dict[str, str] = field(default_factory=dict)  # the reason, by path

    _repr_pretty_ = masked_in_cells

    def __repr__(self) -> str:
        where = ", ".join(map(str, self.folders))
        files = f"{counted(self.files, 'file')} ({self.bytes / 1e6:,.1f} MB)"
        done = f"Copied {files} to {where}." if self.files else f"Nothing new to copy to {where}."
        failures = [f"Could not copy {path}: {why}" for path, why in self.failed.items()]
        return "\n".join(failures if failures and not self.files else [done, *failures])


def archive_transcripts(homes: Iterable[Path], *, quiet: bool = False) -> Archived:
    """Copy whatever is new, with all that a resume needs."""
    report = Archived()
    for home in homes:
        found = transcripts_in(home)
        report.failed.update(found.problems)
        _archive(home, found.files, report, quiet)
    return report


def archive_if_enabled(*, quiet: bool = True) -> Archived:
    """Follow the setting `archive`. Cheap enough to call before every query."""
    report = Archived()
    if not load_settings().archive:
        return report
    home = places.claude_home().resolve()
    archive = archive_home(home)
    recently = (time.time() - SECONDS_BETWEEN_COPIES) * 1e9
    kept = transcripts_in(archive).files
    due = []
    for path, signature in transcripts_in(home).files.items():
        copy = kept.get(str(archive) + path.removeprefix(str(home)))
        if not copy or (copy[:CHANGED] != signature[:CHANGED] and copy[CHANGED] < recently):
            due.append(path)
    if due:
        _archive(home, due, report, quiet)
    return report


def restore(session_id: str, home: Path | None = None) -> Path:
    """Put an archived conversation back, for `claude --resume` to find. Nothing is replaced."""
    home = home or places.claude_home()
    check_archive(home)
    kept = locate.find_transcript(session_id, archived_homes(home) or [archive_home(home)])
    archive = kept.parents[2]
    transcript = home / kept.relative_to(archive)
    if transcript.exists() and not _starts_with(transcript, kept):
        raise OpencliError(f"{transcript} exists and differs from {kept}. Move it away first.")
    subagents = _with_companions(locate.subagent_files(kept))
    try:
        # The copies get today's date; with their own, the next clean-up would take them again.
        for path in [*_companions(kept), *subagents, kept]:
            place = home / path.relative_to(archive)
            if not place.exists():
                _copy_whole(path, place)
    except OSError as error:
        raise OpencliError(f"Cannot restore {transcript}: {error.strerror}.") from error
    return transcript


def check_archive(home: Path) -> _Marker | None:
    """Refuse an archive that a newer version wrote."""
    return read_stored(archive_home(home) / "archive.json", _Marker, VERSION)


def _archive(home: Path, transcripts: Iterable[str], report: Archived, quiet: bool) -> None:
    archive = archive_home(home)
    report.folders.append(archive)
    earlier = archive / EARLIER / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
    files = dict.fromkeys(_with_companions(map(Path, transcripts)))
    try:
        lock = lock_for(archive / "archive.json")
        with lock, closing(Progress("Archiving", quiet=quiet, unit=" files")) as progress:
            if not check_archive(home):
                write_stored(archive / "archive.json", _Marker(VERSION, str(home)))
            for number, path in enumerate(files):
                progress.advance(number, len(files))
                name = path.relative_to(home)
                try:
                    copied = _keep(path, archive / name, earlier / name)
                    report.files += bool(copied)
                    report.bytes += copied
                except FileNotFoundError:
                    pass  # deleted since it was listed
                except OSError as error:
                    report.failed[str(path)] = error.strerror or str(error)
    except OSError as error:
        report.failed[str(home)] = f"{error.strerror} ({archive})"


def _with_companions(transcripts: Iterable[Path]) -> list[Path]:
    return [each for path in transcripts for each in (path, *_companions(path))]


def _companions(transcript: Path) -> Iterator[Path]:
    """Subagents, large outputs and tasks. A link could lead anywhere, so none is followed."""
    description = transcript.with_suffix(".meta.json")  # a subagent's
    if description.is_file() and not description.is_symlink():
        yield description
    tasks = transcript.parents[2] / "tasks" / transcript.stem
    for top in filterfalse(Path.is_symlink, [transcript.with_suffix(""), tasks]):
        for folder, _, names in os.walk(top):
            paths = (Path(folder, name) for name in names if name != ".lock")
            yield from (path for path in paths if path.is_file() and not path.is_symlink())


def _keep(source: Path, copy: Path, earlier: Path) -> int:
    """Bring the copy up to date, and return how many bytes that took."""
    status = source.stat()
    kept = copy.stat() if copy.exists() else None
    if kept and (kept.st_size, kept.st_mtime_ns) == (status.st_size, status.st_mtime_ns):
        return 0
    if kept and _starts_with(source, copy):
        # Cut short, this leaves a longer start of the source, which the next run completes.
        with source.open("rb") as new, copy.open("ab") as old:
            new.seek(kept.st_size)
            shutil.copyfileobj(new, old, _CHUNK)
        copied = copy.stat().st_size - kept.st_size
    else:
        if kept and copy.suffix == SUFFIX:  # rewritten or cut: the old lines must not be lost
            earlier.parent.mkdir(parents=True, exist_ok=True)
            copy.rename(earlier)
        _copy_whole(source, copy)
        copied = status.st_size
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    return copied


def _copy_whole(source: Path, copy: Path) -> None:
    make_private_folder(copy.parent)
    with replacing(copy) as draft:
        draft.touch(PRIVATE)
        shutil.copyfile(source, draft)


def _starts_with(path: Path, start: Path) -> bool:
    with path.open("rb") as whole, start.open("rb") as part:
        while chunk := part.read(_CHUNK):
            if whole.read(len(chunk)) != chunk:
                return False
    return True
