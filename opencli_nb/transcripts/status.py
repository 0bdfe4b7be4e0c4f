"""Which conversations have a `claude` running, and the one rule for their status."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
from msgspec import Struct

from opencli_nb import places
from opencli_nb.conversation.model import Status
from opencli_nb.logs import swallowing
from opencli_nb.transcripts.glance import Glance, glance
from opencli_nb.transcripts.locate import Inventory
from opencli_nb.transcripts.paths import MODIFIED, project_name

# Only the registry tells a slow tool from one that waits for approval. Without it, we guess.
SECONDS_UNTIL_APPROVAL_IS_LIKELY = 30
_CLOCK_SLACK = 2  # seconds by which a process's start time may be off
_SECONDS_TO_REGISTER = 3
_URGENCY: list[Status] = ["waiting", "working", "approval"]


class LiveSession(Struct, frozen=True, kw_only=True):
    session_id: str
    pid: int
    status: Status  # "working", "approval" or "waiting"
    entrypoint: str = ""
    guessed: bool = False  # from the transcript, as the registry did not say


class _Registration(Struct, rename="camel"):
    pid: int
    session_id: str
    started_at: float | None = None
    proc_start: str | int | None = None
    entrypoint: str | None = None
    status: str | None = None
    waiting_for: str | None = None


def status_of(live: LiveSession | None, open_todos: int = 0) -> Status:
    if live is not None:
        return live.status
    return "todos" if open_todos else "resting"


def live_sessions(home: Path | None = None) -> dict[str, LiveSession]:
    """The conversations that a process holds now. Of two holders, the more urgent counts."""
    holders = sorted(live_processes(home), key=lambda live: _URGENCY.index(live.status))
    return {live.session_id: live for live in holders}


def live_processes(home: Path | None = None) -> list[LiveSession]:
    """Every `claude` that holds a conversation."""
    home = home or places.claude_home()
    registered = [_from_entry(entry, home) for entry in _registry(home) if _is_running(entry)]
    return [*registered, *_unregistered(home, registered)]


def registered_pids(session_id: str, *, besides: int | None = None) -> set[int]:
    """The processes that the registry shows to hold one conversation."""
    others = (entry for entry in _registry(places.claude_home()) if entry.pid != besides)
    return {entry.pid for entry in others if entry.session_id == session_id and _is_running(entry)}


def is_alive(pid: int) -> bool:
    with suppress(psutil.Error):  # it has gone
        return psutil.Process(pid).status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    return False


def has_run_since(live: LiveSession | None, when: float) -> bool:
    """Whether the process that holds a conversation is the one that held it then."""
    with suppress(psutil.Error):  # it has ended
        return live is not None and psutil.Process(live.pid).create_time() <= when
    return False


def wait_until_ended(processes: list[psutil.Process], seconds: float) -> bool:
    """Unlike psutil's, it does not wait for a zombie, which in a container may stay for good."""
    deadline = time.monotonic() + seconds
    while any(process.is_running() and is_alive(process.pid) for process in processes):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


_last_readable: dict[Path, _Registration] = {}


def _registry(home: Path) -> Iterator[_Registration]:
    for path in (home / "sessions").glob("*.json"):
        # An entry is rewritten in place, so it can be caught half written.
        with swallowing(OSError, ValueError):
            _last_readable[path] = msgspec.json.decode(path.read_bytes(), type=_Registration)
        if path in _last_readable:
            yield _last_readable[path]


def _is_running(entry: _Registration) -> bool:
    """A killed process leaves its entry behind, and its id may since have gone to another."""
    try:
        if not is_alive(entry.pid):
            return False
        process = psutil.Process(entry.pid)
        if psutil.LINUX and str(entry.proc_start).isdecimal():
            # Ticks since boot, which a change of the wall clock cannot disturb.
            since_boot = -psutil.boot_time() + process.create_time()
            return round(since_boot * os.sysconf("SC_CLK_TCK")) == int(str(entry.proc_start))
        started = entry.started_at
        return started is None or process.create_time() <= started / 1000 + _CLOCK_SLACK
    except (psutil.Error, ValueError, OverflowError):
        return False


def _from_entry(entry: _Registration, home: Path) -> LiveSession:
    status: Status | None = None
    if entry.status == "busy":
        status = "working"
    elif entry.status in ("idle", "shell") or entry.waiting_for == "dialog open":
        status = "waiting"
    elif entry.status == "waiting":
        status = "approval"
    return LiveSession(
        session_id=entry.session_id,
        pid=entry.pid,
        status=status or _guess(_glance_at(entry.session_id, home)),
        entrypoint=entry.entrypoint or "",
        guessed=status is None,
    )


def _glance_at(session_id: str, home: Path) -> Glance | None:
    paths = (project / f"{session_id}.jsonl" for project in (home / "projects").glob("*"))
    return next((glance(path) for path in paths if path.is_file()), None)


def _guess(seen: Glance | None) -> Status:
    if seen is None or seen.last_step == "answer":
        return "waiting"
    overdue = time.time() - seen.last_active >= SECONDS_UNTIL_APPROVAL_IS_LIKELY
    return "approval" if seen.last_step == "tool" and overdue else "working"


def _unregistered(home: Path, registered: list[LiveSession]) -> Iterator[LiveSession]:
    """Older versions keep no registry: pair each `claude` with its folder's newest transcript."""
    pids = {live.pid for live in registered}
    taken = {live.session_id for live in registered}
    by_folder: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
    for process in _claude_processes():
        with suppress(psutil.Error):  # it has ended, or is another user's
            # A `claude` starts copies of itself as helpers.
            known = process.pid in pids or process.ppid() in pids
            if not known and time.time() - process.create_time() > _SECONDS_TO_REGISTER:
                by_folder[process.cwd()].append((process.create_time(), process.pid))
    for folder, processes in by_folder.items():
        project = Inventory()
        project.add_conversations(home / "projects" / project_name(folder))
        modified = {path: file[MODIFIED] / 1e9 for path, file in project.files.items()}
        newest_first = sorted(modified, key=modified.__getitem__, reverse=True)
        for started, pid in sorted(processes, reverse=True):
            written = (path for path in newest_first if modified[path] >= started)
            for seen in filter(None, map(glance, written)):
                if seen.last_active >= started and not (seen.ended or seen.session_id in taken):
                    taken.add(seen.session_id)
                    yield LiveSession(
                        session_id=seen.session_id,
                        pid=pid,
                        status=_guess(seen),
                        entrypoint=seen.entrypoint,
                        guessed=True,
                    )
                    break


_others: set[int] = set()


def _claude_processes() -> list[psutil.Process]:
    """Looking at every process is slow on a shared server, so the others are remembered."""
    pids = set(psutil.pids())
    _others.intersection_update(pids)
    found = []
    for pid in pids - _others:
        try:
            process = psutil.Process(pid)
            if process.name().removesuffix(".exe") == "claude":
                found.append(process)
            elif time.time() - process.create_time() > 10:  # a young one may yet become `claude`
                _others.add(pid)
        except psutil.Error:
            _others.add(pid)
    return found
