"""Which changes in a folder are one chat's doing.

An edit tool names its file, which is looked at before and after. Any other tool may write
anywhere, so the whole folder is. What changes while no tool runs is someone else's.
"""

from __future__ import annotations

import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from opencli_nb.agent.commands import programs_to_approve
from opencli_nb.conversation.model import Change, Json, Step, Turn
from opencli_nb.conversation.tools import EDIT_TOOLS
from opencli_nb.errors import OpencliError
from opencli_nb.workspace.activity import Activity, Call
from opencli_nb.workspace.change_log import log_changes
from opencli_nb.workspace.changes import UNSURE, action_between, net_changes
from opencli_nb.workspace.file_diffs import SAME_CELLS
from opencli_nb.workspace.revert import RevertReport, revert, undo_revert
from opencli_nb.workspace.snapshots import (
    LARGEST_COPY,
    Files,
    TooManyFiles,
    own_folders,
    snapshots_of,
)
from opencli_nb.workspace.versions import unread_size
from opencli_nb.workspace.walk import is_left_out

_CONTESTED = f"{UNSURE} another chat was at work in this folder."
_IN_BACKGROUND = f"{UNSURE} it changed while a command ran in the background."
_OPEN_IN_JUPYTER = f"{UNSURE} it may be open in Jupyter, which saves it by itself."
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|<<.*""", re.DOTALL)
_PATH = re.compile(r"[\w./+@-]+")
_DETACHES = re.compile(r"(?<![&>|])&(?![&>])")
_BACKGROUNDED = re.compile(r"Command .{0,120}background")  # as one is that outlasts its timeout
_JUST_NOW = 0.25  # seconds for which a look at a large folder stays good
_CLOCK_SLACK = 0.02


class Tracker:
    """Methods block only as long as they must; the looking is done on a thread of its own."""

    def __init__(self, folder: Path, chat_id: str, notebook: Path | None = None) -> None:
        self._snapshots = snapshots_of(folder)
        self._folder = self._snapshots.folder
        self.notebook = notebook  # the one being edited, which autosave rewrites
        self._activity = Activity(chat_id)
        self._worker = ThreadPoolExecutor(1, "opencli-nb-snapshots")
        self._queued_scan: Future[None] | None = None
        self._timer: threading.Timer | None = None
        self._calls: dict[str, Call] = {}
        self._edits: dict[str, tuple[str, str | None]] = {}  # running: the path and its version
        self._seen: Files | None = None
        self._scanned_at = 0.0
        self._scan_asked_at = 0.0
        self._steps: list[Change] = []
        self._detached = False  # a command of this turn left something running
        self._awaited = False  # Claude Code will start a turn when a background command ends
        self._problem = ""
        self._too_large = False

    def prepare(self) -> None:
        """Copy what is new while the model thinks, so that the first tool need not wait."""
        self._scan_soon()

    def before_tool(self, step_id: str, tool: str, arguments: Json) -> None:
        self.withdraw_tool(step_id)
        named = arguments.get("file_path") or arguments.get("notebook_path")
        if tool in EDIT_TOOLS and isinstance(named, str) and "\0" not in named:
            path = self._relative(self._folder / os.path.expanduser(named))  # noqa: PTH111
            self._run(self._start_edit, step_id, path).result()
            call = Call(id=step_id, folder=str(self._folder), path=str(self._folder / path))
        elif tool == "Bash" and _only_reads(str(arguments.get("command"))):
            return
        else:
            self._scan_before_a_command()
            text = str(arguments.get("command") or arguments.get("code") or json.dumps(arguments))
            if uncopied := self._uncopied_in(text[:10_000]):
                self._run(self._copy, uncopied).result()
            call = Call(id=step_id, folder=str(self._folder), text=text[:10_000])
            self._awaited |= tool == "Bash" and bool(arguments.get("run_in_background"))
            self._detached |= tool == "Bash" and bool(_DETACHES.search(_QUOTED.sub("", text)))
        self._calls[step_id] = call
        self._activity.publish(call)

    def withdraw_tool(self, step_id: str) -> None:
        """The tool is not running after all: it waits for an answer, or was refused."""
        self._edits.pop(step_id, None)
        if call := self._calls.pop(step_id, None):
            call.end = call.start = 0
            self._activity.publish(call)
            if self._scan_is_owed():
                self._scan_soon()

    def after_tool(self, step_id: str) -> None:
        if not (call := self._calls.get(step_id)):
            return
        call.end = time.time()
        self._activity.publish(call)
        if call.path:
            self._run(self._end_edit, step_id).result()
        elif self._snapshots.is_large:
            self._call_off_timer()
            self._timer = threading.Timer(_JUST_NOW, self._scan_soon)  # while the model thinks
            self._timer.daemon = True
            self._timer.start()
        else:
            self._scan_soon().result()

    def finish(self, turn: Turn, session_id: str | None, turn_number: int) -> None:
        """Set `turn.changes`, and log those that its transcript lacks."""
        steps = {step.id: step for step in turn.steps}
        going_on = any(_goes_on(steps[id_]) for id_ in self._calls if id_ in steps)
        self._awaited |= going_on
        for call in [call for call in self._calls.values() if call.end is None]:
            if call.id in steps and steps[call.id].status == "denied":
                self.withdraw_tool(call.id)
            else:
                self.after_tool(call.id)
        self._call_off_timer()
        if self._scan_is_owed() or self._detached or self._awaited:
            self._scan_soon()
        elif not (self._calls or self._steps):
            return
        reported = turn.changes
        self._run(self._conclude, turn, steps, session_id, turn_number).result()
        self._detached = False
        self._awaited &= bool(turn.prompt) or going_on
        if self._problem:
            known = {change.path for change in turn.changes}
            turn.changes = [*turn.changes, *(c for c in reported if c.path not in known)]
            text = f"Changes made by commands may be missing here: {self._problem}."
            turn.steps.append(Step(id=f"{turn.id}-changes", kind="notice", text=text))
            self._problem = self._problem if self._too_large else ""

    def revert(self, turn: Turn, paths: Iterable[str | Path] = ()) -> RevertReport:
        listed = {path for change in turn.changes for path in (change.path, change.old_path)}
        named = [p if p in listed else self._relative(self._folder / p) for p in map(str, paths)]
        return self._worker.submit(revert, self._snapshots, turn.changes, named).result()

    def undo_revert(self, turn: Turn) -> RevertReport:
        return self._worker.submit(undo_revert, self._snapshots, turn.changes).result()

    def _relative(self, path: Path) -> str:
        real = Path(os.path.realpath(path))
        inside = real.is_relative_to(self._folder)
        return real.relative_to(self._folder).as_posix() if inside else str(real)

    def _run(self, job: Callable[..., None], *arguments: object) -> Future[None]:
        """A full disk or an oversized folder is reported with the turn, and does not stop it."""

        def guarded() -> None:
            try:
                job(*arguments)
            except (OSError, OpencliError) as error:
                self._problem = str(error).removesuffix(".")
                self._too_large |= isinstance(error, TooManyFiles)

        return self._worker.submit(guarded)

    def _scan_before_a_command(self) -> None:
        """In a large folder, commands that follow each other at once count as one."""
        if self._call_off_timer():
            return
        if self._snapshots.is_large and time.time() - self._scan_asked_at < _JUST_NOW:
            self._run(lambda: None).result()  # that scan may still be copying
        else:
            self._scan_soon().result()

    def _uncopied_in(self, text: str) -> list[str]:
        """In a folder with more data than is copied, the files that a command names come first."""
        seen = self._seen or {}
        words = (word.removeprefix(f"{self._folder}/") for word in _PATH.findall(text))
        paths = {word.removeprefix("./") for word in words}
        return [path for path in paths if 0 < unread_size(seen.get(path, "")) <= LARGEST_COPY]

    def _scan_is_owed(self) -> bool:
        since, now = self._scan_asked_at, time.time()
        return any(not call.path and call.ran_during(since, now) for call in self._calls.values())

    def _call_off_timer(self) -> bool:
        """Whether the scan after the last command had yet to begin."""
        timer, self._timer = self._timer, None
        if timer is None or timer.finished.is_set():
            return False
        timer.cancel()
        return True

    def _scan_soon(self) -> Future[None]:
        self._scan_asked_at = time.time()
        scan = self._queued_scan
        if scan is None or scan.running() or scan.done():
            scan = self._queued_scan = self._run(self._scan)
        return scan

    # What follows runs on the worker.

    def _scan(self) -> None:
        if self._too_large:
            return
        started, files = time.time(), self._snapshots.refresh()
        seen, now = self._seen, dict(files)
        if seen is not None and seen != files:
            editing = {path for path, _ in list(self._edits.values())}
            paths = {path for path, _ in seen.items() ^ files.items()}
            self._attribute({path: files.get(path) for path in paths - editing}, seen)
            for path in editing:
                _set(now, path, seen.get(path))
        self._seen, self._scanned_at = now, started

    def _copy(self, paths: list[str]) -> None:
        self._scan()  # what an earlier command did to them must not be overlooked
        for path in paths:
            _set(self._seen or {}, path, self._snapshots.look(path))

    def _start_edit(self, step_id: str, path: str) -> None:
        version = self._snapshots.look(path)
        if self._seen is not None:
            covered = not Path(path).is_absolute() and not is_left_out(
                self._folder, path, own_folders()
            )
            if covered and self._seen.get(path) != version:
                self._attribute({path: version}, self._seen)
            _set(self._seen, path, version)
        self._edits[step_id] = path, version

    def _end_edit(self, step_id: str) -> None:
        if edit := self._edits.pop(step_id, None):
            path, before = edit
            after = self._snapshots.look(path)
            if self._seen is not None:
                _set(self._seen, path, after)
            if after != before:
                self._steps.append(_step(path, before, after, source="tool", tool_use_id=step_id))

    def _attribute(self, versions: dict[str, str | None], seen: Files) -> None:
        since, now = self._scanned_at, time.time()
        ours = [c for c in list(self._calls.values()) if not c.path and c.ran_during(since, now)]
        if not versions or not (ours or self._detached or self._awaited):
            return
        theirs = self._activity.others(since)
        notebook = self.notebook and self._relative(self.notebook)
        for path, version in sorted(versions.items()):
            file = self._folder / path
            if version is None and (file.is_file() or file.is_symlink()):
                continue  # still there, in a place that snapshots leave out
            naming = next((call for call in reversed(ours) if call.names(file)), None)
            rivals = self._rivals(theirs, path) if theirs else []
            claimed = any(call.names(file) for call in rivals)
            checkpointed = _checkpoint_time(file)
            if not naming and (
                claimed or path == notebook or (path in seen and checkpointed >= since)
            ):
                continue
            contested = claimed or (rivals and not naming)
            step = _step(path, seen.get(path), version, source="folder")
            step.note = _CONTESTED if contested else "" if ours else _IN_BACKGROUND
            if checkpointed and path in seen and not naming and file.suffix == ".ipynb":
                step.note = _OPEN_IN_JUPYTER
            step.tool_use_id = naming.id if naming and not contested else None
            self._steps.append(step)

    def _rivals(self, calls: list[Call], path: str) -> list[Call]:
        """The calls of other chats that could have written `path`."""
        file, at = self._folder / path, self._snapshots.changed_at(path)
        return [
            call
            for call in calls
            if (call.path == str(file) if call.path else file.is_relative_to(call.folder))
            and (at is None or call.path or call.ran_during(at, at + _CLOCK_SLACK))
        ]

    def _conclude(
        self, turn: Turn, steps: dict[str, Step], session_id: str | None, turn_number: int
    ) -> None:
        found, self._steps, self._calls = self._steps, [], {}
        for change in found:
            change.agent_id = (
                steps[change.tool_use_id].agent_id if change.tool_use_id in steps else None
            )
        turn.changes = self._net(found)
        unseen = [change for change in found if change.source == "folder"]
        if unseen and session_id:
            logged = turn.changes if len(unseen) == len(found) else self._net(unseen)
            log_changes(session_id, self._folder, turn_number, logged)

    def _net(self, steps: list[Change]) -> list[Change]:
        assert self._snapshots.store
        changes = net_changes(steps, self._snapshots.store)
        # New outputs in a notebook that no tool named are JupyterLab's autosave.
        return [c for c in changes if c.tool_use_id or not c.note.endswith(SAME_CELLS)]


def _only_reads(command: str) -> bool:
    return programs_to_approve(command, lambda _: True) in ([], ["sleep"])


def _goes_on(step: Step) -> bool:
    return step.status == "running" or bool(_BACKGROUNDED.match(step.output))


def _checkpoint_time(file: Path) -> float:
    """When a person last saved the file in Jupyter, which keeps a checkpoint each time; or 0."""
    with suppress(OSError):
        checkpoint = file.parent / ".ipynb_checkpoints" / f"{file.stem}-checkpoint{file.suffix}"
        # A copied or moved folder brings its checkpoints along, with their old times.
        return checkpoint.stat().st_mtime if file.exists() else 0
    return 0


def _step(path: str, before: str | None, after: str | None, **details: Any) -> Change:
    action = action_between(before, after)
    return Change(path=path, action=action, before=before, after=after, **details)


def _set(files: Files, path: str, version: str | None) -> None:
    if version is None:
        files.pop(path, None)
    else:
        files[path] = version
