"""What a running turn has been found to change so far."""

import time
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from opencli_nb.conversation.model import Change, Doubt, Turn
from opencli_nb.file_changes import activity
from opencli_nb.file_changes.activity import Presence, Write
from opencli_nb.file_changes.announcements import name_of, with_missing_folders
from opencli_nb.file_changes.attribution import Comparison, Difference, FolderLook
from opencli_nb.file_changes.change_log import log_changes
from opencli_nb.file_changes.changes import action_between, net_changes
from opencli_nb.file_changes.derived_files import Derivations
from opencli_nb.file_changes.snapshots import Snapshots, snapshots_of
from opencli_nb.file_changes.store import Store
from opencli_nb.file_changes.versions import on_disk


class Findings(Struct, kw_only=True):
    owner: str  # how others know this chat's tracker
    folder: str  # as `name_of` gives it
    look: FolderLook | None = None  # the latest
    found: list[Difference] = []
    edits: list[Write] = []  # by edit tools, which the next look must not put down to a command
    editing: dict[str, list[Write]] = {}  # by step, those under way; they have no `after` yet
    saved_over: dict[str, str] = {}  # by path, what a file held before somebody else wrote it

    @property
    def snapshots(self) -> Snapshots:
        return snapshots_of(Path(on_disk(self.folder)))

    def take_look(self, suspects: Collection[str] | None = None) -> FolderLook:
        start = time.time()
        survey = self.snapshots.survey(suspects)
        changes = dict(survey.changes)
        for write in [write for writes in list(self.editing.values()) for write in writes]:
            if (path := self._inside(write.path)) != write.path:
                changes[path] = write.before
        return FolderLook(base=survey.base, changes=changes, start=start, end=time.time())

    def compare(
        self, now: FolderLook, notebook: Path | None, cells: Sequence[Presence] = ()
    ) -> list[Difference]:
        """What has happened since the latest look that nobody else has owned up to."""
        if self.look is None:
            return []
        present = [*activity.present(self.owner), *cells]
        writes = activity.writes_since(self.look.start, self.owner) + self.edits
        for path in {self._inside(write.path) for write in writes}:
            if version := self.look.get(path):
                self.saved_over.setdefault(path, version)
        found = Comparison(self.snapshots, self.look, now, present, notebook).differences(writes)
        self._tell_others(found, now, present)
        return found

    def advance(self, now: FolderLook, found: list[Difference]) -> None:
        self.found += found
        self.edits = [write for write in self.edits if write.end >= now.start]
        self.look = now

    def start_edit(self, step_id: str, file: str) -> None:
        start = time.time()
        self.editing[step_id] = [
            Write(path=path, before=self.snapshots.look(self._inside(path)), start=start, end=start)
            for path in with_missing_folders(file)
        ]

    def end_edit(self, step_id: str, doubt: Doubt = "") -> None:
        for write in self.editing.get(step_id, ()):
            path = self._inside(write.path)
            write.after = self.snapshots.look(path)
            write.end = time.time()
            if write.after != write.before:
                self.edits.append(write)
                self.found.append(
                    Difference(path, write.before, write.after, write.end, doubt, step_id, True)
                )
        self.editing.pop(step_id, None)

    def conclude(self, turn: Turn, session_id: str | None, number: int) -> list[Change]:
        """The turn's changes. Those that its transcript lacks are logged."""
        snapshots = self.snapshots
        agents: dict[str | None, str | None] = {step.id: step.agent_id for step in turn.steps}
        calls = {call for found in self.found for call in found.calls}
        of_earlier_turns = calls - agents.keys() if agents else set()
        disputed = self._disputed_with(of_earlier_turns)
        steps = []
        for found in sorted(self.found, key=lambda found: found.time):
            before = snapshots.as_read(found.before)
            after = snapshots.as_read(found.after)
            steps.append(
                Change(
                    path=found.path,
                    action=action_between(before, after),
                    before=before,
                    after=after,
                    source="tool" if found.by_edit_tool else "folder",
                    uncertain=found.doubt or ("background" if found.path in disputed else ""),
                    tool_use_id=found.step_id,
                    agent_id=agents.get(found.step_id),
                )
            )
        changes = net_changes(steps, snapshots.store, apart=of_earlier_turns)
        unseen = [step for step in steps if step.source == "folder" and session_id]
        # Where edit tools had a part, the log gets only what commands did.
        by_commands = net_changes(unseen, snapshots.store) if len(unseen) < len(steps) else []
        if changes or by_commands:
            Derivations(turn, snapshots, self.saved_over).mark(changes, by_commands, session_id)
        if unseen and session_id:
            logged = by_commands if len(unseen) < len(steps) else changes
            # The tables place a row in its turn by this time.
            ended = max([turn.started or 0, *(step.timestamp or 0 for step in turn.steps)])
            when = ended if turn.finished and ended else time.time()
            log_changes(session_id, self.folder.removesuffix("/"), number, logged, when)
        return changes

    def _disputed_with(self, calls: set[str]) -> set[str]:
        """The files in which these calls may have had a part that cannot be told from the rest."""
        by_those = {found.path for found in self.found if not calls.isdisjoint(found.calls)}
        return by_those & {found.path for found in self.found if not found.step_id}

    def _inside(self, path: str) -> str:
        return path.removeprefix(self.folder)

    def _tell_others(
        self, found: list[Difference], now: FolderLook, present: list[Presence]
    ) -> None:
        """A chat whose command ran meanwhile may be the one that wrote these."""
        own_store = self.snapshots.store
        seen = Write(path="", start=now.start, end=now.end, doubt="other-chat", owner=self.owner)
        writes = {}
        for watcher in (presence for presence in present if presence.role == "watcher"):
            for path in {difference.path for difference in found}:
                if watcher.covers(self.folder + path):
                    version = now.get(path)
                    writes[path] = replace(seen, path=self.folder + path, after=version)
                    if version and watcher.store != name_of(own_store.path):
                        # A chat in a folder above or below ours has copies of its own.
                        Store(Path(on_disk(watcher.store))).copy_from(own_store, [version])
        activity.report(list(writes.values()))
