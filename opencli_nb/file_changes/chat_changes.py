"""What a whole chat has done to each file, from how it found it to how it left it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from opencli_nb.conversation.model import Action, Change, Turn
from opencli_nb.file_changes.changes import describe
from opencli_nb.file_changes.store import Store


@dataclass
class _Life:
    """One file, through its changes and renames."""

    origin: str | None  # where it was before the chat; None if the chat made it
    changes: list[Change] = field(default_factory=list)

    @property
    def exists(self) -> bool:
        return self.changes[-1].action != "deleted"


def changes_by_file(turns: list[Turn], store: Path) -> list[Change]:
    """One row for each file. Changes that were reverted, or that cancel out, are left out."""
    lives: list[_Life] = []
    at: dict[str, _Life] = {}  # by where each is now, or was when it was deleted
    for change in [change for turn in turns for change in turn.changes if not change.reverted]:
        start = change.old_path or change.path
        life = at.pop(start, None)
        if life is None:
            life = _Life(None if change.action == "added" else start)
            lives.append(life)
        life.changes.append(change)
        if (deleted := at.get(change.path)) and life.origin is None:
            # A new file has moved into the place of one that was deleted.
            deleted.changes += life.changes
            life.changes, life = [], deleted
        at[change.path] = life
    rows = filter(None, (_net(life, store) for life in lives if life.changes))
    return sorted(rows, key=lambda row: row.path)


def _net(life: _Life, store: Path) -> Change | None:
    changes = life.changes
    first, last = changes[0], changes[-1]
    if len(changes) == 1:
        return first
    if life.origin is None and not life.exists:
        return None
    path = last.path if life.exists else life.origin or ""
    old_path = life.origin if life.origin not in (None, path) else None
    action = _action(life, old_path)
    doubt = next((change.uncertain for change in changes if change.uncertain), "")
    seen_whole = all(change.before or change.after for change in changes)
    if seen_whole and all(one.after == other.before for one, other in pairwise(changes)):
        if first.before == last.after and not old_path:
            return None
        row = _compared(path, action, first.before, last.after, store)
    else:  # someone else's work lies in between, and must not show as the chat's
        row = Change(
            path=path,
            action=action,
            added=sum(change.added for change in changes),
            removed=sum(change.removed for change in changes),
            diff="\n".join(change.diff for change in changes if change.diff),
            note=last.note,
        )
    return replace(row, old_path=old_path, uncertain=doubt)


def _action(life: _Life, old_path: str | None) -> Action:
    if life.origin is None:
        return "added"
    if not life.exists:
        return "deleted"
    return "renamed" if old_path else "changed"


@lru_cache(maxsize=2000)  # the panel asks every ten seconds
def _compared(
    path: str, action: Action, before: str | None, after: str | None, store: Path
) -> Change:
    change = Change(path=path, action=action, before=before, after=after)
    if before != after:
        describe(change, Store(store))
    return change
