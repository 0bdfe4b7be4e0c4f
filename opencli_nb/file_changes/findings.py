"""What a running turn has been found to change so far.

It is written down after every step, so that a turn whose process dies can still be reverted.
"""

import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from opencli_nb import places
from opencli_nb.conversation.model import Change, Doubt, Turn
from opencli_nb.file_changes import activity, liveness
from opencli_nb.file_changes.activity import Presence, Write
from opencli_nb.file_changes.announcements import name_of, with_missing_folders
from opencli_nb.file_changes.attribution import Comparison, Difference, FolderLook
from opencli_nb.file_changes.change_log import log_changes
from opencli_nb.file_changes.changes import action_between, net_changes
from opencli_nb.file_changes.derived_files import Derivations
from opencli_nb.file_changes.snapshots import Snapshots, snapshots_of
from opencli_nb.file_changes.store import Store
from opencli_nb.file_changes.versions import on_disk
from opencli_nb.files import write_atomically
from opencli_nb.logs import log
from opencli_nb.stored import Versioned

VERSION = 1  # of a ledger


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

    def take_look(self) -> FolderLook:
        start = time.time()
        files = self.snapshots.survey()
        for write in [write for writes in list(self.editing.values()) for write in writes]:
            if (path := self._inside(write.path)) != write.path:
                files.pop(path, None)
                if write.before:
                    files[path] = write.before
        return FolderLook(start, time.time(), files)

    def compare(
        self, now: FolderLook, notebook: Path | None, cells: Sequence[Presence] = ()
    ) -> list[Difference]:
        """What has happened since the latest look that nobody else has owned up to."""
        if self.look is None:
            return []
        present = [*activity.present(self.owner), *cells]
        writes = activity.writes_since(self.look.start, self.owner) + self.edits
        for path in {self._inside(write.path) for write in writes} & self.look.files.keys():
            self.saved_over.setdefault(path, self.look.files[path])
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
                    uncertain=found.doubt,
                    tool_use_id=found.step_id,
                    agent_id=agents.get(found.step_id),
                )
            )
        changes = net_changes(steps, snapshots.store)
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
                    version = now.files.get(path)
                    writes[path] = replace(seen, path=self.folder + path, after=version)
                    if version and watcher.store != name_of(own_store.path):
                        _hand_over(version, own_store, Store(Path(on_disk(watcher.store))))
        activity.report(list(writes.values()))


def _hand_over(version: str, ours: Store, theirs: Store) -> None:
    """For a chat in a folder above or below ours, which has copies of its own."""
    if (content := ours.get(version)) is not None:
        theirs.put(content)
        theirs.account(theirs.added, None)


class Ledger(Versioned):
    """A running turn's findings on disk, where they outlive its process."""

    chat_id: str
    turn_id: str
    findings: Findings  # with a look only while a command may be writing
    turn_is_over: bool = False  # only a background command goes on


class LedgerKeeper:
    """Keeps a chat's ledger on disk, and tells the others when it watches and when it writes."""

    def __init__(self, chat_id: str, findings: Findings) -> None:
        self.lock = threading.Lock()  # held to change the findings, and to call `write`
        self._ledger = Ledger(VERSION, chat_id, "", findings, turn_is_over=True)
        self._presences: dict[str, Presence] = {}  # by role

    def begin(self, turn_id: str) -> None:
        self._ledger.turn_id = turn_id
        self._ledger.turn_is_over = False

    def end(self) -> None:
        self._ledger.turn_is_over = True

    def watch(self) -> None:
        with self.lock:
            self._announce("watcher")

    def write(self, *, may_be_writing: bool) -> None:
        """`may_be_writing`: a command runs, or has run since the latest look."""
        ledger = self._ledger
        findings = ledger.findings
        if may_be_writing:
            self._announce("writer")
        else:
            activity.withdraw(self._presences.pop("writer", None))
            ledger = replace(ledger, findings=replace(findings, look=None, edits=[]))
        try:
            path = places.ledgers_home() / f"{liveness.own_name()}-{findings.owner}.json"
            if may_be_writing or findings.found or findings.editing or not ledger.turn_is_over:
                self._announce("watcher")
                write_atomically(path, msgspec.json.encode(ledger))
            else:
                activity.withdraw(self._presences.pop("watcher", None))
                path.unlink(missing_ok=True)
        except OSError as error:
            log.warning("If Python ends now, this turn's changes will be lost: %s", error)

    def _announce(self, role: Literal["watcher", "writer"]) -> None:
        if role in self._presences:
            return
        findings = self._ledger.findings
        store = name_of(findings.snapshots.store.path)
        presence = Presence(
            role=role, place=findings.folder, owner=findings.owner, store=store, doubt="other-chat"
        )
        self._presences[role] = activity.announce(presence)
