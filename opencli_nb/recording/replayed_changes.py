"""The changes of a replayed turn, as they happened here, and which of them may be shared."""

import stat
from pathlib import Path

from msgspec.structs import replace

from opencli_nb.conversation.model import Change, Sharing
from opencli_nb.file_changes.changes import action_between, net_changes
from opencli_nb.file_changes.private_files import mark_sharing, sharing_of
from opencli_nb.file_changes.snapshots import Snapshots, snapshots_of
from opencli_nb.file_changes.versions import UNKEPT, folders_above
from opencli_nb.recording.format import OutputFile
from opencli_nb.recording.history import History
from opencli_nb.recording.inputs import Hashes
from opencli_nb.recording.outputs import ReplayPlan

_PRIVATE_FILE = f":{stat.S_IFREG | 0o600:o}"
_TURNS_AHEAD = 100


def replayed_changes(
    told: list[Change], outputs: list[OutputFile], plan: ReplayPlan
) -> list[Change]:
    """A recording may understate what it writes, so what was written is compared afresh.

    For files that were in place already, the recorded diff stands.
    """
    if not told and not outputs:
        return []
    snapshots = snapshots_of(plan.folder)
    by_path = {change.path: change for change in told}
    moved = {output.moved_from for output in outputs}
    written = []
    others = []
    for output in outputs:
        path = output.path
        known = by_path.pop(path, None)
        if path in moved and output.after is None:
            continue
        change = known or Change(path=path, action="added", source="folder")
        if path in plan.replaced and path not in plan.ahead:
            change = replace(change, before=plan.replaced[path], after=snapshots.look(path))
            change.action = action_between(change.before, change.after)
            written.append(replace(change, old_path=None, note="", diff="", added=0, removed=0))
        elif known or output.moved_from:
            others.append(_as_recorded(change, output, plan, snapshots))
    for change in by_path.values():
        version = snapshots.look(change.path) if change.path in plan.empty_folders else None
        if version:
            others.append(replace(change, old_path=None, before=None, after=version))
            continue
        why = "may not write there"
        if change.path.endswith("/") and change.action != "added":
            why = "does not change folders"
        note = f"Not replayed: a recording {why}."
        others.append(replace(change, note=note, old_path=None, before=UNKEPT, after=UNKEPT))
    changes = sorted([*net_changes(written, snapshots.store), *others], key=lambda c: c.path)
    for change in changes:
        made = plan.made_folders.intersection(folders_above(change.path))
        change.folders = {folder: (plan.folder / folder).stat().st_mode for folder in made}
    return changes


def _as_recorded(
    change: Change, output: OutputFile, plan: ReplayPlan, snapshots: Snapshots
) -> Change:
    here = snapshots.look(output.path)
    mode = (here or _PRIVATE_FILE).partition(":")[2]
    after = output.after and f"{output.after}:{mode}"
    if after and (output.path not in plan.ahead or output.path in plan.replaced):
        after = here
    change = replace(change, old_path=output.moved_from or None, after=after)
    if output.moved_from:
        return replace(change, action="renamed", before=after)
    return replace(change, before=output.before and f"{output.before}:{mode}")


class ReplayedSharing:
    """Asking git takes longer than replaying a turn, so it is asked for many turns at once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._rules: dict[str, str | None] = {}  # the ids of the .gitignore files, when asked
        self._answers: dict[str, Sharing] = {}

    def mark(self, changes: list[Change], history: History, found: Hashes) -> None:
        """For the turn at the history's position, once it is written. It `found` those files."""
        written = history.turns[history.position].left
        files = (*found.items(), *written.items())
        rules = {path: content for path, content in files if path.endswith(".gitignore")}
        if rules != self._rules or not written.keys() <= self._answers.keys():
            ahead = history.turns[history.position : history.position + _TURNS_AHEAD]
            paths = {output.path for recorded in ahead for output in recorded.outputs}
            self._rules = rules
            self._answers = sharing_of(paths, self._folder)
        mark_sharing(changes, self._folder, self._answers)
