"""What an attempt has changed in its copy, and how much of that the folder has yet to get."""

import hashlib
from functools import lru_cache
from pathlib import Path

import msgspec

from opencli_nb.attempting.records import VERSION, Application, Differences, Record, Start
from opencli_nb.conversation.model import Change
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes import versions
from opencli_nb.file_changes.changes import action_between, net_changes
from opencli_nb.file_changes.packs import Pack
from opencli_nb.file_changes.snapshots import snapshots_of
from opencli_nb.file_changes.store import Store
from opencli_nb.file_changes.versions import Files
from opencli_nb.stored import read_stored


def work_of(record: Record, number: int) -> Differences:
    """From how the copy began to how it is now. `record.kept` has the content afterwards."""
    attempt = record.attempts[number]
    if attempt.discarded_at:
        return attempt.last_work
    copy = record.copy(number)
    if not copy.is_dir():
        raise OpencliError(f"The copy of attempt {number}, {copy}, is gone. Discard the attempt.")
    start = _start_in(record.pack.path)
    snapshots = snapshots_of(copy)
    work = differences(start.files, snapshots.survey().whole())
    for path in work.keys() & start.links:
        if versions.is_link(work[path][1] or versions.UNKEPT):
            del work[path]
    work = {path: pair for path, pair in work.items() if _is_work(path, pair[1])}
    carry_over(work, snapshots.store, record.kept)
    carry_over(work, record.pack, record.kept)  # should the store have been dropped
    return work


def first_links(record: Record) -> list[str]:
    """What each copy began with as a link to the original."""
    return [*map(versions.on_disk, _start_in(record.pack.path).links)]


def unapplied(record: Record, number: int, work: Differences) -> Differences:
    """From what the folder has taken of this attempt to all of `work`."""
    applications = record.attempts[number].applications
    first: dict[str, str | None] = {}
    for application in reversed(applications):
        first |= {path: before for path, (before, _) in application.taken.items()}
    before = first | {path: pair[0] for path, pair in work.items()}
    after = first | {path: pair[1] for path, pair in work.items()}
    for application in applications:
        before |= still_applied(application)
    return {path: (before[path], after[path]) for path in after if before[path] != after[path]}


def still_applied(application: Application) -> dict[str, str | None]:
    reverted = [change for change in application.changes if change.reverted]
    undone = {path for change in reverted for path in (*change.paths, *change.folders)}
    return {path: pair[1] for path, pair in application.taken.items() if path not in undone}


def differences(before: Files, after: Files) -> Differences:
    paths = {path for path, _ in before.items() ^ after.items()}
    return {path: (before.get(path), after.get(path)) for path in sorted(paths)}


def as_changes(work: Differences, store: Store) -> list[Change]:
    steps = [
        Change(
            path=path,
            action=action_between(before, after),
            before=before,
            after=after,
            source="folder",
        )
        for path, (before, after) in work.items()
    ]
    return net_changes(steps, store)


def digest_of(work: Differences) -> str:
    return hashlib.sha256(msgspec.json.encode(sorted(work.items()))).hexdigest()[:16]


def carry_over(work: Differences, source: Store | Pack, target: Store) -> None:
    """Give `target` both sides' content, as far as `source` has it."""
    for version in {version for pair in work.values() for version in pair if version}:
        if is_copied(version) and not target.touch(version):
            content = source.get(version)
            if content is not None:
                target.put(content)


def is_copied(version: str) -> bool:
    """Whether it is a file or a link that a store can hold."""
    return versions.was_read(version) and versions.is_file_or_link(versions.mode_of(version))


def too_large_to_keep(work: Differences) -> list[str]:
    return [path for path, (_, after) in work.items() if after and not versions.was_read(after)]


def _is_work(path: str, version: str | None) -> bool:
    """Environments, caches and git's own files stay in the copy."""
    is_gits = ".git" in path.casefold().split("/")  # on many disks, `.GIT` is the same folder
    return not (is_gits or versions.is_unkept(version))


@lru_cache(maxsize=4)
def _start_in(pack: Path) -> Start:
    start = read_stored(pack / "start.json", Start, VERSION)
    if start is None:
        raise OpencliError(
            f"{pack} is missing, so nothing says what these attempts changed. Take what you need "
            "from their copies by hand, and discard them with `force=True`."
        )
    return start
