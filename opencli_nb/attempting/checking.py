"""Running the check on a throwaway copy of an attempt's copy, which it therefore cannot change."""

import threading
import time
from dataclasses import replace
from pathlib import Path

from opencli_nb.agent.copied_folders import denied_paths
from opencli_nb.agent.modes import Policy
from opencli_nb.attempting.chats import why_busy
from opencli_nb.attempting.copying import throwaway_copy
from opencli_nb.attempting.records import Check, CheckStatus, Record, editing
from opencli_nb.attempting.sandboxed import (
    Ended,
    StandIn,
    require_sandbox_for_checks,
    run_sandboxed,
    run_to_the_end,
)
from opencli_nb.attempting.work import digest_of, first_links, work_of
from opencli_nb.attempting.writable_links import replace_with_copies
from opencli_nb.chat.program import Program
from opencli_nb.config.settings import load_settings, standing_secrets
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes import liveness
from opencli_nb.text import plain_text

_SECONDS_TO_COPY = 600
_ABOUT_LINKS = (
    "[A check writes only to its copy, where an ignored folder that is large or holds a secret is "
    "a read-only link to yours. To write in one such as build/, start the check with "
    "`rm -r build && mkdir build &&`.]"
)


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


def secret_paths(record: Record, program: Program) -> list[Path]:
    """Those that were named too, so that taking the name away hides them again."""
    policy = policy_in(Path(record.folder), record, program)
    return replace(policy, secrets=()).hidden().paths


def _run(record: Record, number: int, program: Program, stop: threading.Event) -> Check:
    assert record.check
    policy = policy_in(record.folder_in_copy(number), record, program)
    require_sandbox_for_checks(policy.environment.variables)
    denied = denied_paths(Path(record.folder), Path(record.top))
    work = digest_of(work_of(record, number))  # first, so that any later change outdates the check
    with throwaway_copy(record, number) as throwaway:
        stand_in = StandIn(record.copy(number), throwaway)
        _fill(stand_in, stop)
        if stop.is_set():
            return Check(status="stopped")
        hidden = [path.resolve() for path in (*secret_paths(record, program), *denied)]
        replace_with_copies(first_links(record), throwaway.resolve(), Path(record.top), hidden)
        started = time.monotonic()
        ended = run_sandboxed(record.check, policy, stand_in, denied, record.check_timeout, stop)
        duration = time.monotonic() - started
    status = _status(ended, stop)
    output = plain_text(ended.output)
    if status == "failed" and "Read-only file system" in output:
        output = f"{output.rstrip()}\n{_ABOUT_LINKS}"
    return Check(
        status=status,
        exit_code=ended.exit_code,
        output=output,
        duration=duration,
        work=work,
    )


def _status(ended: Ended, stop: threading.Event) -> CheckStatus:
    if ended.exit_code is None:
        return "stopped" if stop.is_set() else "timed out"
    return "failed" if ended.exit_code else "passed"


def _fill(stand_in: StandIn, stop: threading.Event) -> None:
    """Unlike `shutil`, `cp` can be stopped, keeps hard links and pipes, and clones where it can."""
    command = ["cp", "-a", str(stand_in.real), str(stand_in.throwaway)]
    copied = run_to_the_end(command, _SECONDS_TO_COPY, stop)
    if copied.exit_code != 0 and not stop.is_set():
        cause = plain_text(copied.output).strip() or f"It took over {_SECONDS_TO_COPY} seconds."
        raise OpencliError(
            f"The attempt's files could not be copied for the check. {cause}\n"
            "Put that right, and run the check again."
        )
