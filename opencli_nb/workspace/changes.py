"""From the versions that a turn's files went through to its list of changes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePath

from msgspec.structs import replace

from opencli_nb.conversation.model import Action, Change
from opencli_nb.workspace import file_diffs, sidecar
from opencli_nb.workspace.store import Store
from opencli_nb.workspace.versions import content_id, content_of, is_link, mode_of

UNSURE = "May not be this agent's:"
NO_COPY = "No copy was kept: the file is over 50 MB, unreadable or past the snapshots' limit."
_EMPTY = content_id(b"")


def is_unsure(change: Change) -> bool:
    return change.note.startswith(UNSURE)


def action_between(before: object, after: object) -> Action:
    return "added" if before is None else "deleted" if after is None else "changed"


def printable(path: str) -> str:
    """A file name that JSON can hold. Names on disk need not be UTF-8."""
    return path if path.isascii() else path.encode(errors="backslashreplace").decode()


def net_changes(steps: Iterable[Change], store: Store) -> list[Change]:
    """One change a file, with its diff. A file that someone else changed in between gets two."""
    changes = _with_renames(_joined(steps))
    changes.sort(key=lambda change: change.path)
    return sidecar.call(len(changes), _described, changes, store.path)


def _joined(steps: Iterable[Change]) -> list[Change]:
    changes: list[Change] = []
    latest: dict[str, Change] = {}
    for step in steps:
        last = latest.get(step.path)
        if last and last.after == step.before and is_unsure(last) == is_unsure(step):
            last.after, last.action = step.after, action_between(last.before, step.after)
            last.tool_use_id, last.agent_id = step.tool_use_id, step.agent_id
            last.source = "folder" if step.source != last.source else last.source
        else:
            latest[step.path] = replace(step)
            changes.append(latest[step.path])
    return [change for change in changes if change.before != change.after]


def _with_renames(changes: list[Change]) -> list[Change]:
    gone, simple = defaultdict(list), _simple(changes)
    for change in simple:
        if change.before and not change.after and content_of(change.before) != _EMPTY:
            gone[change.before, change.note].append(change)
    moved = set()
    for change in simple if gone else ():
        if not change.before and (candidates := gone.get((change.after or "", change.note))):
            name = PurePath(change.path).name
            alike = (i for i, old in enumerate(candidates[:50]) if PurePath(old.path).name == name)
            old = candidates.pop(next(alike, 0))
            change.action, change.old_path, change.before = "renamed", old.path, old.before
            moved.add(id(old))
    return [change for change in changes if id(change) not in moved]


def _simple(changes: list[Change]) -> list[Change]:
    """Those whose path no other change has or passes through, so that any order reverts them."""
    paths = Counter(change.path for change in changes)
    above = {path: {path[:at] for at, c in enumerate(path) if c == "/"} for path in paths}
    folders = set().union(*above.values())
    both = folders & paths.keys()
    return [c for c in changes if paths[c.path] == 1 and both.isdisjoint({c.path, *above[c.path]})]


def _described(changes: list[Change], store_path: Path) -> list[Change]:
    store, room = Store(store_path), file_diffs.ALL_DIFFS
    for change in changes:
        doubt, change.note = change.note, ""
        if change.action != "renamed":
            _describe(change, store, room)
        room -= len(change.diff)
        change.note = f"{doubt} {change.note}".strip()
        change.path = printable(change.path)
        change.old_path = change.old_path and printable(change.old_path)
    return changes


def _describe(change: Change, store: Store, room: int) -> None:
    before, after = change.before, change.after
    if before and after and content_of(before) == content_of(after):
        modes = [f"{mode_of(version) & 0o7777:o}" for version in (before, after)]
        change.note = f"Only the permissions changed, from {modes[0]} to {modes[1]}."
        return
    old, new = (store.get(content_of(version)) if version else b"" for version in (before, after))
    if old is None or new is None:
        change.note = NO_COPY
        return
    file_diffs.describe(change, old, new, room)
    if is_link(after or before or ""):
        change.note = "A symbolic link; the diff shows its target."
