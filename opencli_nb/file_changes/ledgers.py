"""A turn's findings, written down after every step so that they outlive its process."""

import os
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from opencli_nb import places
from opencli_nb.file_changes import activity, liveness
from opencli_nb.file_changes.activity import Presence
from opencli_nb.file_changes.announcements import name_of
from opencli_nb.file_changes.findings import Findings
from opencli_nb.file_changes.versions import Files
from opencli_nb.files import write_atomically
from opencli_nb.logs import log
from opencli_nb.stored import Versioned, read_stored

VERSION = 2
_MOST_INLINE = 1000  # paths of a look; more are written once, and not at every step


class Ledger(Versioned):
    """A running turn's findings on disk, where they outlive its process."""

    chat_id: str
    turn_id: str
    findings: Findings  # with a look only while a command may be writing, or is `unaudited`
    turn_is_over: bool = False  # only a background command goes on
    base: str = ""  # the suffix of the file beside this one that has the look's base
    unaudited: list[tuple[float, float]] = []  # when commands ran; later writes are not theirs


class _Base(Versioned):
    files: Files


class LedgerKeeper:
    """Keeps a chat's ledger on disk, and tells the others when it watches and when it writes."""

    def __init__(self, chat_id: str, findings: Findings) -> None:
        self.lock = threading.Lock()  # held to change the findings, and to call `write`
        self._ledger = Ledger(VERSION, chat_id, "", findings, turn_is_over=True)
        self._presences: dict[str, Presence] = {}  # by role
        self._base: tuple[Files, Path] | None = None

    def begin(self, turn_id: str) -> None:
        self._ledger.turn_id = turn_id
        self._ledger.turn_is_over = False

    def end(self) -> None:
        self._ledger.turn_is_over = True

    def watch(self) -> None:
        with self.lock:
            self._announce("watcher")

    def write(self, unaudited: list[tuple[float, float]], *, may_be_writing: bool) -> None:
        """`may_be_writing`: a command runs, or has run since the latest look.

        `unaudited`: when commands ran whose writes the system may not have told of.
        """
        ledger = self._ledger
        findings = ledger.findings
        if may_be_writing:
            self._announce("writer")
        else:
            activity.withdraw(self._presences.pop("writer", None))
            kept = findings if unaudited else replace(findings, look=None, edits=[])
            ledger = replace(ledger, findings=kept, unaudited=unaudited)
        if unaudited and ledger.turn_is_over and not may_be_writing:
            self._announce("auditor")
        else:
            activity.withdraw(self._presences.pop("auditor", None))
        has_news = may_be_writing or unaudited or findings.found or findings.editing
        try:
            path = places.ledgers_home() / f"{liveness.own_name()}-{findings.owner}.json"
            if has_news or not ledger.turn_is_over:
                self._announce("watcher")
                self._write(ledger, path)
            else:
                activity.withdraw(self._presences.pop("watcher", None))
                path.unlink(missing_ok=True)
        except OSError as error:
            log.warning("If Python ends now, this turn's changes will be lost: %s", error)

    def _write(self, ledger: Ledger, path: Path) -> None:
        earlier = self._base
        look = ledger.findings.look
        if look and len(look.base) > _MOST_INLINE:
            findings = replace(ledger.findings, look=replace(look, base={}))
            ledger = replace(ledger, findings=findings, base=self._keep(look.base, path).suffix)
        write_atomically(path, msgspec.json.encode(ledger))
        if earlier and earlier is not self._base:
            earlier[1].unlink(missing_ok=True)

    def _keep(self, base: Files, ledger: Path) -> Path:
        if not self._base or self._base[0] is not base or not self._base[1].exists():
            path = ledger.with_suffix(f".base{os.urandom(4).hex()}")
            write_atomically(path, msgspec.json.encode(_Base(VERSION, base)))
            weakref.finalize(self, _remove_if_unused, path)
            self._base = base, path
        return self._base[1]

    def _announce(self, role: Literal["watcher", "writer", "auditor"]) -> None:
        if role in self._presences:
            return
        findings = self._ledger.findings
        store = name_of(findings.snapshots.store.path)
        presence = Presence(
            role=role, place=findings.folder, owner=findings.owner, store=store, doubt="other-chat"
        )
        self._presences[role] = activity.announce(presence)


def read_ledger(path: Path) -> Ledger | None:
    ledger = read_stored(path, Ledger, VERSION)
    if ledger and ledger.base and (look := ledger.findings.look):
        base = read_stored(path.with_suffix(ledger.base), _Base, VERSION)
        ledger.findings.look = replace(look, base=base.files) if base else None
    return ledger


def clear_bases() -> None:
    """Remove those that dead processes have left without a ledger."""
    for path in places.ledgers_home().glob("[0-9a-f]*-*.base*"):
        if not liveness.is_alive(path.name.partition("-")[0]):
            _remove_if_unused(path)


def _remove_if_unused(base: Path) -> None:
    if not base.with_suffix(".json").exists():
        with suppress(OSError):
            base.unlink()
