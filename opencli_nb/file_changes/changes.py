"""From the versions that a turn's files went through to its list of changes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable
from pathlib import Path, PurePath

from msgspec.structs import replace

from opencli_nb import workers
from opencli_nb.conversation.model import Action, Change
from opencli_nb.file_changes import file_diffs, versions
from opencli_nb.file_changes.store import Store
from opencli_nb.file_changes.versions import UNKEPT, content_of, folders_above, is_folder, is_unkept

_TOO_LARGE = "over 50 MB or unreadable, or the snapshots had no room for it"
_HISTORY_NOTES: dict[Action, str] = {
    "added": "A new git repository.",
    "changed": "Git history was destroyed. A copy of it is kept.",
    "deleted": "A git repository. A copy of its history is kept.",
}


def action_between(before: object, after: object) -> Action:
    if before is None:
        return "added"
    return "deleted" if after is None else "changed"


def net_changes(
    steps: Iterable[Change], store: Store, apart: Container[str | None] = ()
) -> list[Change]:
    """One change a file, with its diff. A file that someone else changed in between gets two.

    So does one that was changed both by the calls in `apart` and by others.
    """
    changes = _with_renames(_without_implied(_joined(steps, apart)))
    changes.sort(key=lambda change: change.path)
    return workers.call(len(changes), _described, changes, store.path)


def _joined(steps: Iterable[Change], apart: Container[str | None]) -> list[Change]:
    changes: list[Change] = []
    latest: dict[str, Change] = {}
    for step in steps:
        last = latest.get(step.path)
        is_same_party = last and (last.tool_use_id in apart) == (step.tool_use_id in apart)
        if last and is_same_party and last.after == step.before:
            last.after = step.after
            last.action = action_between(last.before, step.after)
            last.tool_use_id = step.tool_use_id
            last.agent_id = step.agent_id
            last.source = "folder" if step.source != last.source else last.source
            last.uncertain = last.uncertain or step.uncertain
        elif not _is_ordinary_git_work(step.before, step.after):
            latest[step.path] = replace(step)
            changes.append(latest[step.path])
    return [change for change in changes if change.before != change.after]


def _is_ordinary_git_work(before: str | None, after: str | None) -> bool:
    """Commits and the like are git's own to undo."""
    lineage = versions.lineage_of(before)
    return lineage is not None and lineage == versions.lineage_of(after)


def _without_implied(changes: list[Change]) -> list[Change]:
    """A folder that came or went with its files is noted with those, and gets no row."""
    came_or_went = [change for change in changes if change.action != "changed"]
    holding = {(folder, c.action) for c in came_or_went for folder in folders_above(c.path)}
    implied: dict[tuple[str, Action], int] = {}
    unkept = []
    listed = []
    for change in changes:
        version = change.after or change.before or ""
        if is_unkept(change.before) or is_unkept(change.after):
            unkept.append(change)
        elif is_folder(version) and (change.path, change.action) in holding:
            implied[change.path, change.action] = versions.mode_of(version)
        else:
            listed.append(change)
    listed += _lost_or_moved(unkept)
    if not implied:
        return listed
    for change in listed:
        sides = [(change.path, change.action)]
        if change.old_path:
            sides = [(change.path, "added"), (change.old_path, "deleted")]
        above = ((folder, action) for path, action in sides for folder in folders_above(path))
        change.folders = {key[0]: implied[key] for key in above if key in implied}
    return listed


def _lost_or_moved(unkept: list[Change]) -> list[Change]:
    """Of what snapshots leave out, only the outermost things that have gone from their place."""
    gone = {change.path: change for change in unkept if change.after is None}
    listed = [c for path, c in gone.items() if gone.keys().isdisjoint(folders_above(path))]
    arrived = [c for c in unkept if c.before is None and c.after != UNKEPT]
    for old, new in find_renames([*listed, *arrived], lambda change: change.before or change.after):
        old.action = "renamed"
        old.after = old.before
        old.old_path = old.path
        old.path = new.path
    return listed


def find_renames(
    changes: list[Change], content: Callable[[Change], Hashable]
) -> list[tuple[Change, Change]]:
    """Pairs of a deleted and an added file with the same `content`, unless that is None."""
    gone = defaultdict(list)
    for change in changes:
        if change.action == "deleted" and content(change) is not None:
            gone[content(change)].append(change)
    pairs = []
    for new in [change for change in changes if change.action == "added"]:
        if candidates := gone.get(content(new)):
            name = PurePath(new.path).name
            alike = (i for i, old in enumerate(candidates[:50]) if PurePath(old.path).name == name)
            pairs.append((candidates.pop(next(alike, 0)), new))
    return pairs


def _with_renames(changes: list[Change]) -> list[Change]:
    moved = set()
    for old, new in find_renames(_simple(changes), _moved_content):
        new.action = "renamed"
        new.old_path = old.path
        new.before = old.before
        new.folders = old.folders | new.folders
        moved.add(id(old))
    return [change for change in changes if id(change) not in moved]


def _moved_content(change: Change) -> Hashable:
    """An edit tool moves nothing, and all empty files are alike."""
    version = change.before or change.after or ""
    is_written = change.action == "added" and change.source == "tool"
    return None if is_written or versions.is_empty(version) else (version, change.uncertain)


def _simple(changes: list[Change]) -> list[Change]:
    """Files whose path no other change has or passes through, so that any order reverts them."""
    paths = Counter(change.path.removesuffix("/") for change in changes)
    above = {path: {folder[:-1] for folder in folders_above(path)} for path in paths}
    both = set().union(*above.values()) & paths.keys()
    both -= {change.path[:-1] for change in changes if change.path.endswith("/")}
    files = (change for change in changes if not change.path.endswith("/"))
    return [c for c in files if paths[c.path] == 1 and both.isdisjoint({c.path, *above[c.path]})]


def _described(changes: list[Change], store_path: Path) -> list[Change]:
    store = Store(store_path)
    room = file_diffs.ALL_DIFFS
    for change in changes:
        if change.action != "renamed":
            describe(change, store, room)
        room -= len(change.diff)
    return changes


def describe(change: Change, store: Store, room: int = file_diffs.LONGEST_DIFF) -> None:
    """Fill in the diff and the counts, or a note on why there are none."""
    before = change.before or ""
    after = change.after or ""
    if is_unkept(before):
        change.note = "Snapshots keep no copy of this. Unless it was moved, it is gone for good."
    elif versions.lineage_of(before or after):
        change.note = _HISTORY_NOTES[change.action]
    elif versions.is_closed(before) or versions.is_closed(after):
        change.note = "The folder could not be looked into, so what happened in it is not known."
    elif before and after and content_of(before) == content_of(after):
        modes = [f"{versions.mode_of(version) & 0o7777:o}" for version in (before, after)]
        change.note = f"Only the permissions changed, from {modes[0]} to {modes[1]}."
    elif is_folder(before or after):
        change.note = "An empty folder."
    else:
        _describe_content(change, store, room)


def _describe_content(change: Change, store: Store, room: int) -> None:
    old = store.get(change.before) if change.before else b""
    new = store.get(change.after) if change.after else b""
    change.is_counted = old is not None and new is not None
    if old is None:
        what = "it" if change.after is None else "its earlier content"
        change.note = f"Gone for good: no copy of {what} was kept. It was {_TOO_LARGE}."
    elif new is None:
        change.note = f"No diff: the file is {_TOO_LARGE}."
    else:
        file_diffs.describe(change, old, new, room)
        if versions.is_link(change.after or change.before or ""):
            change.note = "A symbolic link; the diff shows its target."
