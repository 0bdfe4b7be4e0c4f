"""A running turn's findings on disk, where they outlive its process."""

from __future__ import annotations

import logging
import threading
from typing import Literal

import msgspec
from msgspec.structs import replace

from opencli_nb import places
from opencli_nb.file_changes import activity, liveness
from opencli_nb.file_changes.activity import Presence
from opencli_nb.file_changes.announcements import name_of
from opencli_nb.file_changes.findings import Findings
from opencli_nb.files import write_atomically
from opencli_nb.stored import Versioned

VERSION = 1

_log = logging.getLogger(__name__)


class Ledger(Versioned):
    chat_id: str
    turn_id: str
    findings: Findings  # with a look only while a command may be writing
    turn_is_over: bool = False  # only a background command goes on


class LedgerKeeper:
    """Keeps a chat's ledger on disk, and tells the others when it watches and when it writes."""

    def __init__(self, chat_id: str, findings: Findings) -> None:
        self.lock = threading.Lock()  # held to change the findings, and to call `write`
        self._ledger = Ledger(VERSION, chat_id, "", findings, turn_is_over=True)
        self._watcher: Presence | None = None
        self._writer: Presence | None = None

    def begin(self, turn_id: str) -> None:
        self._ledger.turn_id = turn_id
        self._ledger.turn_is_over = False

    def end(self) -> None:
        self._ledger.turn_is_over = True

    def watch(self) -> None:
        with self.lock:
            self._watcher = self._watcher or self._announce("watcher")

    def write(self, *, may_be_writing: bool) -> None:
        """`may_be_writing`: a command runs, or has run since the latest look."""
        ledger = self._ledger
        findings = ledger.findings
        if may_be_writing:
            self._writer = self._writer or self._announce("writer")
        else:
            activity.withdraw(self._writer)
            self._writer = None
            ledger = replace(ledger, findings=replace(findings, look=None, edits=[]))
        try:
            path = places.ledgers_home() / f"{liveness.own_name()}-{findings.owner}.json"
            if may_be_writing or findings.found or findings.editing or not ledger.turn_is_over:
                self._watcher = self._watcher or self._announce("watcher")
                write_atomically(path, msgspec.json.encode(ledger))
            else:
                activity.withdraw(self._watcher)
                self._watcher = None
                path.unlink(missing_ok=True)
        except OSError as error:
            _log.warning("If Python ends now, this turn's changes will be lost: %s", error)

    def _announce(self, role: Literal["watcher", "writer"]) -> Presence:
        findings = self._ledger.findings
        store = name_of(findings.snapshots.store.path)
        presence = Presence(
            role=role, place=findings.folder, owner=findings.owner, store=store, doubt="other-chat"
        )
        return activity.announce(presence)
