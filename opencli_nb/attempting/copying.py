"""Making the copies of a set of attempts, and the throwaway ones for checks, and removing them."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import msgspec

from opencli_nb import places, workers
from opencli_nb.agent.caches import private_cache
from opencli_nb.agent.copied_folders import copy_named, denied_paths, origin_file
from opencli_nb.attempting.copy_files import Copied, copy_files, make_folders, set_modes
from opencli_nb.attempting.listing import Listing, list_folder
from opencli_nb.attempting.records import VERSION, Record, Start
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.listings import MOST_FILES
from opencli_nb.file_changes.restoring import remove_tree
from opencli_nb.file_changes.snapshots import snapshots_of
from opencli_nb.file_changes.store import MB, store_path
from opencli_nb.file_changes.versions import Files, Stamp, mode_of, printable
from opencli_nb.files import make_private_folder, write_atomically, writing
from opencli_nb.logs import swallowing

_BLOCK = 4096  # the least that a file takes on disk


def make_copies(record: Record, secret: list[Path]) -> None:
    """All are alike, even if the folder changes meanwhile. `secret` paths are never copied."""
    top = Path(record.top)
    numbers = range(len(record.attempts))
    copies = [record.copy(number) for number in numbers]
    make_private_folder(places.copies_home())
    make_private_folder(record.pack.path)
    with tempfile.TemporaryDirectory(dir=record.home) as scratch:
        denied = denied_paths(Path(record.folder), top)
        listing = list_folder(top, Path(scratch), secret=secret, denied=denied)
        _check_room(listing, len(copies))
        with writing(places.copies_home()):
            for number in numbers:
                write_atomically(origin_file(record.copy_name(number)), os.fsencode(top))
            copied = _fill(listing, copies, record.pack.path)
    record.pack.finish(copied.places)
    record.kept.open()
    start = Start(
        VERSION,
        files={printable(path): v for path, v in (copied.files | listing.folders).items()},
        links=[*map(printable, listing.links)],
    )
    write_atomically(record.pack.path / "start.json", msgspec.json.encode(start))
    for number in numbers:
        for folder in {record.copy(number), record.folder_in_copy(number)}:
            prefix = "".join(f"{part}/" for part in folder.relative_to(copies[number]).parts)
            _seed(folder, prefix, copied.stamps[number], copied.files, record.pack.path)


@contextmanager
def throwaway_copy(record: Record, number: int) -> Iterator[Path]:
    """The place for one. What a killed check left there goes first."""
    name = _throwaway_name(record, number)
    top = Path(record.top)
    copy = copy_named(name, top)
    _remove(record, name)
    try:
        with writing(places.copies_home()):
            make_private_folder(copy.parent)
            write_atomically(origin_file(name), os.fsencode(top))
        yield copy
    finally:
        with swallowing(OpencliError, OSError):  # the verdict stands, and a discard tries again
            _remove(record, name)


def remove_copy(record: Record, number: int) -> None:
    _remove(record, _throwaway_name(record, number))
    _remove(record, record.copy_name(number))


def _throwaway_name(record: Record, number: int) -> str:
    return f"{record.copy_name(number)}-check"


def _remove(record: Record, name: str) -> None:
    """With what was kept for its chat's reverts and commands."""
    copy = copy_named(name, Path(record.top))
    if copy.parent.exists():
        with writing(copy.parent):
            workers.call(MOST_FILES, remove_tree, copy.parent)
    origin_file(name).unlink(missing_ok=True)
    for folder in (copy, copy / Path(record.folder).relative_to(record.top)):
        for place in (store_path(folder), private_cache(folder)):
            shutil.rmtree(place, ignore_errors=True)


def _check_room(listing: Listing, count: int) -> None:
    needed = listing.size + count * (listing.size + _BLOCK * len(listing.files))
    free = shutil.disk_usage(places.copies_home()).free
    if needed > free:
        raise OpencliError(
            f"The copies need {needed // MB:,} MB, and {places.copies_home()} has {free // MB:,} "
            "MB free. Free some space, or discard some of `oc.kept_attempts()`."
        )


def _fill(listing: Listing, copies: list[Path], pack: Path) -> Copied:
    holding = {path.rpartition("/")[0] for path in (*listing.files, *listing.links)}
    folders = sorted({*holding, *(path.removesuffix("/") for path in listing.folders), ""})
    # In workers, as each system call here would wait for the thread that imports the SDK.
    count = len(listing.files)
    workers.call(count, make_folders, [f"{copy}/{folder}" for copy in copies for folder in folders])
    copied = _copy_in_parts(listing, copies, pack)
    listing.links += copied.unreadable
    for copy in copies:
        for path in listing.links:
            (copy / path).symlink_to(listing.top / path)
        for prefix, repository in listing.repositories.items():
            repository.place(copy / prefix)
    modes = {
        f"{copy}/{folder}": stat.S_IMODE(mode_of(version))
        for copy in copies
        for folder, version in listing.folders.items()
    }
    workers.call(count, set_modes, modes)
    return copied


def _copy_in_parts(listing: Listing, copies: list[Path], pack: Path) -> Copied:
    """One part for each core. Neighbours stay together, as a folder takes one writer at a time."""
    count = len(listing.files)
    parts = workers.CORES if count > 10 * workers.FEW_FILES else 1
    remaining = iter(listing.files.items())
    shares = [dict(islice(remaining, count // parts + 1)) for _ in range(parts)]
    names = [*map(str, copies)]

    def copy_part(part: int) -> Copied:
        return workers.call(count, copy_files, str(listing.top), shares[part], names, pack, part)

    with ThreadPoolExecutor(parts) as pool:
        whole, *others = pool.map(copy_part, range(parts))
    for other in others:
        whole.files.update(other.files)
        whole.places.update(other.places)
        whole.unreadable.extend(other.unreadable)
        for stamps, more in zip(whole.stamps, other.stamps, strict=True):
            stamps.update(more)
    return whole


def _seed(folder: Path, prefix: str, stamps: dict[str, Stamp], files: Files, pack: Path) -> None:
    if prefix:
        inside = [path for path in files if path.startswith(prefix)]
        stamps = {path.removeprefix(prefix): stamps[path] for path in inside}
        files = {path.removeprefix(prefix): files[path] for path in inside}
    snapshots_of(folder).seed(stamps, files, pack)
