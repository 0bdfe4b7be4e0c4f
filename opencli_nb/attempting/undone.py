"""Applied changes that have left the folder by other means than `revert()`, as by `git restore`.

The record alone would say that the folder has them, and they could not be applied again.
"""

from collections.abc import Hashable, Iterable
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from opencli_nb.attempting.records import Application, Differences, Record
from opencli_nb.attempting.work import still_applied
from opencli_nb.file_changes import versions
from opencli_nb.file_changes.snapshots import read_version
from opencli_nb.file_changes.store import LARGEST_COPY
from opencli_nb.file_changes.versions import MODE, SIZE, on_disk, same_content

_FILES_WATCHED = 200


def as_it_stands(record: Record, numbers: Iterable[int]) -> Record:
    """For reading only: the changes may come back, as with `git stash pop`."""
    record = replace(record, attempts=list(record.attempts))
    for number in numbers:
        # Only what is about to change is copied, as a deep copy of a large apply is slow.
        attempt = record.attempts[number]
        applications = [
            Application(taken=dict(each.taken), changes=[replace(c) for c in each.changes])
            for each in attempt.applications
        ]
        record.attempts[number] = replace(attempt, applications=applications)
        note_undone(record, number)
    return record


def note_undone(record: Record, number: int) -> None:
    """A file that is back to how an apply found it counts as reverted."""
    _note_undone(Path(record.top), record.attempts[number].applications)


def signs_of_undoing(record: Record, number: int) -> Hashable:
    """A view asks several times a second, so only the first files of a large apply count."""
    applications = reversed(record.attempts[number].applications)
    paths = islice((path for each in applications for path in each.taken), _FILES_WATCHED)
    return tuple(versions.stamp_at(Path(record.top, on_disk(path))) for path in paths)


def _note_undone(top: Path, applications: list[Application]) -> None:
    steps = [_steps_in_the_folder(application) for application in applications]
    for path in {path for each in steps for path in each if not path.endswith("/")}:
        places = [place for place, each in enumerate(steps) if path in each]
        standing = _count_standing(_version_now(top, path), [steps[n][path] for n in places])
        for place in places[standing:]:
            del applications[place].taken[path]
    for application in applications:
        for change in application.changes:
            was_taken = any(path in application.taken for path in change.paths)
            if not was_taken and not change.path.endswith("/"):
                change.reverted = True


def _steps_in_the_folder(application: Application) -> Differences:
    """A file that the folder already had as the attempt has it is among them."""
    steps = dict(application.taken)
    for change in application.changes:
        if change.old_path:
            steps |= {change.old_path: (change.before, None), change.path: (None, change.after)}
        else:
            steps[change.path] = change.before, change.after
    return {path: steps[path] for path in still_applied(application)}


def _count_standing(present: str | None, steps: list[tuple[str | None, str | None]]) -> int:
    """How many of one file's steps still stand. After an edit of the user's, all do."""
    for place, (before, after) in reversed(list(enumerate(steps))):
        if same_content(present, after):
            return place + 1
        if same_content(present, before):
            return place
    return len(steps)


def _version_now(top: Path, path: str) -> str | None:
    file = top / on_disk(path)
    stamp = versions.stamp_at(file)
    if stamp is None or not versions.is_file_or_link(stamp[MODE]):
        return None
    if stamp[SIZE] > LARGEST_COPY:
        return versions.unread_version(stamp)
    return read_version(file, stamp, None)
