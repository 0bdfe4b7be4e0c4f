"""Running the check in an attempt's copy, and taking back what it leaves there."""

import shutil
import threading
import time
from pathlib import Path

from opencli_nb.agent.copied_folders import denied_paths
from opencli_nb.agent.modes import Policy
from opencli_nb.attempting.chats import chats_in_copy, signs_of_work, why_busy
from opencli_nb.attempting.records import Check, CheckStatus, Record, editing
from opencli_nb.attempting.sandboxed import Ended, run_sandboxed
from opencli_nb.attempting.work import as_changes, differences, digest_of, work_of
from opencli_nb.chat.program import Program
from opencli_nb.config.settings import load_settings, standing_secrets
from opencli_nb.errors import OpencliError, RevertError
from opencli_nb.file_changes import liveness
from opencli_nb.file_changes.revert import Reverter
from opencli_nb.file_changes.snapshots import Snapshots, snapshots_of
from opencli_nb.file_changes.versions import Files, on_disk
from opencli_nb.text import plain_text


def run_check(set_id: str, number: int, program: Program, stop: threading.Event) -> Check:
    """It blocks, and stores the result."""
    with editing(set_id) as record:
        if not record.check:
            raise OpencliError("These attempts have no check. Give `check=` when you start them.")
        if record.attempts[number].discarded_at:
            raise OpencliError(f"Attempt {number} is discarded, so there is no copy to check.")
        if busy := why_busy(record, number, program):
            raise OpencliError(busy)
        record.attempts[number].check = Check(status="running", process=liveness.own_name())
    check = Check(status="stopped")
    try:
        check = _run(record, number, program, stop)
    except (OpencliError, OSError) as error:
        check = Check(status="not run", output=str(error))
    finally:
        with editing(set_id) as latest:
            latest.attempts[number].check = check
    return check


def policy_in(folder: Path, record: Record, program: Program) -> Policy:
    return Policy(
        mode="unattended",
        folder=folder,
        secrets=[*standing_secrets(load_settings()), *record.secrets],
        environment=program.kernel.environment(),
        python=record.python,
    )


def _run(record: Record, number: int, program: Program, stop: threading.Event) -> Check:
    assert record.check
    signs = signs_of_work(chats_in_copy(record, number, program))
    work = digest_of(work_of(record, number))
    snapshots = snapshots_of(record.copy(number))
    before = snapshots.survey()
    policy = policy_in(record.folder_in_copy(number), record, program)
    denied = denied_paths(Path(record.folder), Path(record.top))
    started = time.monotonic()
    ended = run_sandboxed(record.check, policy, denied, record.check_timeout, stop)
    duration = time.monotonic() - started
    was_left_alone = signs == signs_of_work(chats_in_copy(record, number, program))
    if was_left_alone:  # else an agent's new work is among the changes
        _take_back(snapshots, before, record.home / f"taken-back/{number}-{time.time_ns()}")
        work = digest_of(work_of(record, number))
    return Check(
        status=_status(ended, stop),
        exit_code=ended.exit_code,
        output=plain_text(ended.output),
        duration=duration,
        work=work,
    )


def _status(ended: Ended, stop: threading.Event) -> CheckStatus:
    if ended.exit_code is None:
        return "stopped" if stop.is_set() else "timed out"
    return "failed" if ended.exit_code else "passed"


def _take_back(snapshots: Snapshots, before: Files, kept_in: Path) -> None:
    """Its reports and other litter are not the attempt's work."""
    written = differences(before, snapshots.survey())
    for name in map(on_disk, written):  # a person may have saved one of them meanwhile
        source = snapshots.folder / name
        if source.is_file() and source == source.resolve():  # a link could lead to a secret
            (kept_in / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, kept_in / name)
    reverter = Reverter(snapshots, as_changes(written, snapshots.store))
    try:
        reverter.revert()
    except RevertError as error:
        if error.restorable:
            reverter.revert(error.restorable)
