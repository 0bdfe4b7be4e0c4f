"""What each file of the folder is to become, given an attempt's changes and its own."""

import os
import stat
from dataclasses import dataclass, field
from pathlib import Path

from opencli_nb.attempting.line_merging import merge_lines
from opencli_nb.attempting.notebook_merging import merge_notebooks
from opencli_nb.attempting.records import Differences
from opencli_nb.attempting.work import is_copied
from opencli_nb.file_changes import file_diffs, versions
from opencli_nb.file_changes.revert_plan import is_behind_a_link
from opencli_nb.file_changes.snapshots import Snapshots
from opencli_nb.file_changes.versions import content_of, mode_of, on_disk, same_content
from opencli_nb.file_changes.walk import REBUILT_FOLDERS

_USUAL_FOLDER = versions.folder_version(stat.S_IFDIR | 0o755)


@dataclass
class Merge:
    steps: Differences = field(default_factory=dict)  # from what the folder has now
    merged: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)  # in `steps` as the attempt has them
    blocked: list[str] = field(default_factory=list)  # files where the user has a folder


def merge(snapshots: Snapshots, work: Differences) -> Merge:
    """It changes nothing in the folder. The snapshots' store has the content of `work`."""
    result = Merge()
    for path, (start, attempts) in work.items():
        if not path.endswith("/"):
            _merge_file(snapshots, result, path, start, attempts)
    for path in sorted(filter(lambda path: path.endswith("/"), work), reverse=True):
        _merge_folder(snapshots, result, path, *work[path])
    arriving = [path for path, (_, wanted) in result.steps.items() if wanted]
    for path in arriving:
        is_file = not path.endswith("/")
        if is_file and f"{path}/" not in result.steps and _present(snapshots, f"{path}/"):
            result.blocked.append(path)
    for folder in {folder for path in arriving for folder in versions.folders_above(path)}:
        if folder not in result.steps and _present(snapshots, folder) is None:
            result.steps[folder] = None, _USUAL_FOLDER
    return result


def _present(snapshots: Snapshots, path: str) -> str | None:
    return None if is_behind_a_link(snapshots.folder, path) else snapshots.look(path)


def _merge_file(
    snapshots: Snapshots, result: Merge, path: str, start: str | None, attempts: str | None
) -> None:
    present = _present(snapshots, path)
    if same_content(present, start):
        wanted = attempts
    elif same_content(present, attempts) or (present and same_content(attempts, start)):
        wanted = present
    elif wanted := _merged_text(snapshots, path, present, start, attempts):
        result.merged.append(path)
    else:
        result.conflicts.append(path)
        wanted = attempts
    if wanted and present and attempts and not any(map(versions.is_link, (wanted, present))):
        has_new_mode = start is not None and mode_of(start) != mode_of(attempts)
        wanted = f"{content_of(wanted)}:{mode_of(attempts if has_new_mode else present):o}"
    if wanted != present:
        result.steps[path] = present, wanted


def _merge_folder(
    snapshots: Snapshots, result: Merge, path: str, start: str | None, attempts: str | None
) -> None:
    """After all that is in it. A folder that the user has put something into stays."""
    present = _present(snapshots, path)
    if attempts is None:
        is_taken = present is not None and _will_be_empty(snapshots.folder, path, result.steps)
    else:
        is_taken = present == start
    if is_taken:
        result.steps[path] = present, attempts


def _will_be_empty(top: Path, folder: str, steps: Differences) -> bool:
    with os.scandir(top / on_disk(folder)) as entries:
        inside = [
            folder + versions.printable(entry.name) + "/" * entry.is_dir(follow_symlinks=False)
            for entry in entries
            if entry.name not in REBUILT_FOLDERS
        ]
    return all(path in steps and steps[path][1] is None for path in inside)


def _merged_text(snapshots: Snapshots, path: str, *sides: str | None) -> str | None:
    """The version with the changes of both, if those do not overlap. The start is the second."""
    contents = []
    for version in sides:
        if not version or not is_copied(version) or versions.is_link(version):
            return None
        content = snapshots.store.get(version)
        if content is None or file_diffs.is_binary(content):
            return None
        contents.append(content)
    merge_contents = merge_notebooks if path.endswith(".ipynb") else merge_lines
    merged = merge_contents(*contents)
    if merged is None:
        return None
    assert sides[0]
    return f"{snapshots.store.put(merged)}:{mode_of(sides[0]):o}"
