"""Making a stopped turn, with its changes, of the ledger that a dead process has left."""

import time
from pathlib import Path

from msgspec.structs import replace

from opencli_nb.conversation.model import Turn, may_have_steered
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.attribution import is_within
from opencli_nb.file_changes.ledgers import Ledger, clear_bases, read_ledger
from opencli_nb.file_changes.listings import TooManyFiles
from opencli_nb.file_changes.private_files import inherit_sharing
from opencli_nb.file_changes.versions import CHANGED, on_disk, stamp_at
from opencli_nb.logs import swallowing
from opencli_nb.saved.chats import ChatFile, ChatHeader
from opencli_nb.stored import lock_for
from opencli_nb.transcripts.locate import find_transcript
from opencli_nb.transcripts.reader import read_conversation
from opencli_nb.transcripts.status import live_sessions

_SECONDS_TO_END = 3  # the guard has ended `claude` and its commands by then
# What `claude` makes of a request that waited when its owner died. Nobody has refused that.
_NEVER_ANSWERED = "Tool permission stream closed"


def finish(path: Path) -> None:
    with lock_for(path.with_name("finishing")):
        if ledger := read_ledger(path):
            _finish(ledger)
            path.unlink()
            clear_bases()


def _finish(ledger: Ledger) -> None:
    file = ChatFile(ledger.chat_id)
    header, turns = file.read()
    numbers = {turn.id: number for number, turn in enumerate(turns, 1)}
    number = numbers.get(ledger.turn_id)
    if not header or not number:
        return  # the chat was deleted, or never saved
    turn = turns[number - 1]
    _wait_for_claude(header.session_id)
    if not ledger.turn_is_over:
        _stop(turn, header, may_have_steered(turns))
    findings = ledger.findings
    _look_a_last_time(ledger)
    if ledger.unaudited:  # the audit may have got as far as saving the turn
        listed = {(change.path, change.before, change.after) for change in turn.changes}
        findings.found = [
            it for it in findings.found if (it.path, it.before, it.after) not in listed
        ]
    turn.changes += findings.conclude(turn, header.session_id, number)
    inherit_sharing(turn, turns)
    file.save(header, [turn], turns, withdrawn=turn.steered_ids)


def _wait_for_claude(session_id: str | None) -> None:
    """Just after a kill, its command may still be writing."""
    deadline = time.monotonic() + _SECONDS_TO_END
    while session_id in live_sessions() and time.monotonic() < deadline:
        time.sleep(0.05)


def _stop(turn: Turn, header: ChatHeader, steered: set[str]) -> None:
    """The saved turn has only its prompt. What was said and done is in the transcript."""
    with swallowing(OpencliError, OSError):  # there may be none yet
        told = read_conversation(find_transcript(header.session_id or ""), steered=steered)
        for same in (other for other in told.turns if other.id == turn.id):
            turn.steps = max(turn.steps, same.steps, key=len)  # ours, if it had time to save
            turn.model = same.model
            turn.usage = same.usage
            turn.todos = same.todos
            turn.duration = same.duration
            # Else the transcript's version, which has no snapshots, would take this one's place.
            header.last_active = max(header.last_active, (same.started or 0) + 0.001)
    turn.status = "stopped"
    turn.changes = []
    for step in turn.steps:
        was_waiting = step.status == "denied" and _NEVER_ANSWERED in step.output
        if step.status == "running" or was_waiting:
            step.status = "stopped"
    header.last_status = "stopped"


def _look_a_last_time(ledger: Ledger) -> None:
    """Anything may have happened since the kill, so nothing that is found now is certain."""
    findings = ledger.findings
    for step_id in list(findings.editing):
        findings.end_edit(step_id, "interrupted")
    if findings.look and findings.snapshots.folder.is_dir():
        with swallowing(TooManyFiles):
            now = findings.take_look()
            found = findings.compare(now, None)
            if ledger.unaudited:
                found = [each for each in found if _is_from_a_command(each.path, ledger)]
            findings.advance(now, [replace(each, doubt="interrupted") for each in found])


def _is_from_a_command(path: str, ledger: Ledger) -> bool:
    stamp = stamp_at(ledger.findings.snapshots.folder / on_disk(path))
    return stamp is not None and is_within(stamp[CHANGED] / 1e9, ledger.unaudited)
