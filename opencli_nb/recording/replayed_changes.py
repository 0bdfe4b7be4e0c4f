"""The changes of a replayed turn, as they happened on this machine."""

from __future__ import annotations

import stat

from msgspec.structs import replace

from opencli_nb.conversation.model import Change
from opencli_nb.file_changes.changes import action_between, net_changes
from opencli_nb.file_changes.snapshots import Snapshots, snapshots_of
from opencli_nb.file_changes.versions import UNKEPT, folders_above
from opencli_nb.recording.format import Output
from opencli_nb.recording.outputs import Plan

_PRIVATE_FILE = f":{stat.S_IFREG | 0o600:o}"


def replayed_changes(told: list[Change], outputs: list[Output], plan: Plan) -> list[Change]:
    """A recording may understate what it writes, so what was written is compared afresh.

    For files that were in place already, the recorded diff stands.
    """
    if not told and not outputs:
        return []
    snapshots, by_path = snapshots_of(plan.folder), {change.path: change for change in told}
    moved = {output.moved_from for output in outputs}
    written, others = [], []
    for output in outputs:
        path, known = output.path, by_path.pop(output.path, None)
        if path in moved and output.after is None:
            continue
        change = known or Change(path=path, action="added", source="folder")
        if path in plan.replaced and path not in plan.ahead:
            before, after = plan.replaced[path], snapshots.look(path)
            change = replace(change, before=before, after=after, old_path=None, note="")
            written.append(
                replace(change, action=action_between(before, after), diff="", added=0, removed=0)
            )
        elif known or output.moved_from:
            others.append(_as_recorded(change, output, plan, snapshots))
    for change in by_path.values():
        if change.path in plan.empty_folders and (version := snapshots.look(change.path)):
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


def _as_recorded(change: Change, output: Output, plan: Plan, snapshots: Snapshots) -> Change:
    here = snapshots.look(output.path)
    mode = (here or _PRIVATE_FILE).partition(":")[2]
    after = output.after and f"{output.after}:{mode}"
    if after and (output.path not in plan.ahead or output.path in plan.replaced):
        after = here
    if output.moved_from:
        return replace(
            change, action="renamed", old_path=output.moved_from, before=after, after=after
        )
    return replace(
        change, old_path=None, before=output.before and f"{output.before}:{mode}", after=after
    )
