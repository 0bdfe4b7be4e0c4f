"""What a whole chat has done to each file, from how it found it to how it left it."""

from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from opencli_nb.conversation.model import Action, Change, Turn
from opencli_nb.file_changes.changes import action_between, describe
from opencli_nb.file_changes.store import Store


@dataclass
class _FileStory:
    """One file, through its changes and renames."""

    origin: str | None  # where it was before the chat; None if the chat made it
    changes: list[Change] = field(default_factory=list)

    @property
    def exists(self) -> bool:
        return self.changes[-1].action != "deleted"


def changes_by_file(turns: list[Turn], store: Path) -> list[Change]:
    """One row for each file. Changes that were reverted, or that cancel out, are left out."""
    stories: list[_FileStory] = []
    at: dict[str, _FileStory] = {}  # by where each is now, or was when it was deleted
    for change in [change for turn in turns for change in turn.changes if not change.reverted]:
        start = change.old_path or change.path
        story = at.pop(start, None)
        if story is None:
            story = _FileStory(None if change.action == "added" else start)
            stories.append(story)
        story.changes.append(change)
        deleted = at.get(change.path)
        if deleted and story.origin is None:
            # A new file has moved into the place of one that was deleted.
            deleted.changes += story.changes
            story.changes = []
            story = deleted
        at[change.path] = story
    rows = filter(None, (_net(story, store) for story in stories if story.changes))
    return sorted(rows, key=lambda row: row.path)


def _net(story: _FileStory, store: Path) -> Change | None:
    changes = story.changes
    first = changes[0]
    last = changes[-1]
    if len(changes) == 1:
        return first
    if story.origin is None and not story.exists:
        return None
    place = last.path if story.exists else None
    path = place or story.origin or ""
    old_path = story.origin if story.origin not in (None, path) else None
    action = "renamed" if old_path else action_between(story.origin, place)
    doubt = next((change.uncertain for change in changes if change.uncertain), "")
    seen_whole = all(change.before or change.after for change in changes)
    if seen_whole and all(one.after == other.before for one, other in pairwise(changes)):
        if first.before == last.after and not old_path:
            return None
        row = _compared(path, action, first.before, last.after, store)
    else:  # someone else's work lies in between, and must not show as the chat's
        is_counted = all(change.is_counted for change in changes)
        counted = changes if is_counted else []
        row = Change(
            path=path,
            action=action,
            added=sum(change.added for change in counted),
            removed=sum(change.removed for change in counted),
            is_counted=is_counted,
            diff="\n".join(change.diff for change in changes if change.diff),
            note=last.note,
        )
    return replace(row, old_path=old_path, uncertain=doubt)


@lru_cache(maxsize=2000)  # the panel asks every ten seconds
def _compared(
    path: str, action: Action, before: str | None, after: str | None, store: Path
) -> Change:
    change = Change(path=path, action=action, before=before, after=after)
    if before != after:
        describe(change, Store(store))
    return change
