"""When to look at a chat's folder, so as to find what its tools change.

An edit tool names its file, which is looked at before and after. Any other tool may write
anywhere, so the whole folder is: if it is large, only where the system tells of a change, and all
of it before and after the turn. What changes while no tool runs is someone else's.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from opencli_nb.conversation.model import Change, Step, Turn
from opencli_nb.conversation.tools import ToolCall
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes import activity
from opencli_nb.file_changes.activity import Presence
from opencli_nb.file_changes.announcements import Announcement, name_of, with_missing_folders
from opencli_nb.file_changes.attribution import is_within
from opencli_nb.file_changes.findings import Findings
from opencli_nb.file_changes.ledgers import LedgerKeeper, clear_bases
from opencli_nb.file_changes.listings import TooManyFiles
from opencli_nb.file_changes.named_files import named_paths, without_a_copy, worth_copying
from opencli_nb.file_changes.reports import PreviewRow, RevertReport
from opencli_nb.file_changes.revert import Reverter
from opencli_nb.file_changes.snapshots import snapshots_of
from opencli_nb.file_changes.versions import on_disk
from opencli_nb.file_changes.writing_calls import detaches, goes_on, text_that_may_write

Span = tuple[float, float | None]  # a start, and an end unless it goes on

_JUST_NOW = 0.25  # seconds for which a slow look stays good


class Tracker:
    """Methods block only as long as they must; the looking is done on a thread of its own."""

    def __init__(
        self,
        folder: Path,
        chat_id: str,
        notebook: Path | None = None,
        cells: Callable[[], Sequence[Span]] = tuple,
        unsaved: Callable[[], Sequence[Path]] = tuple,
    ) -> None:
        """`notebook` is the one being edited. `cells` says when the user's own code ran.

        `unsaved` gives the files that have unsaved work in an editor.
        """
        self.notebook = notebook
        self._snapshots = snapshots_of(folder)
        self._folder = self._snapshots.folder
        self._cells = cells
        self._unsaved = unsaved
        place = name_of(self._folder, folder=True)
        self._findings = Findings(owner=os.urandom(8).hex(), folder=place)
        self._ledger = LedgerKeeper(chat_id, self._findings)
        self._worker = ThreadPoolExecutor(1, "opencli-nb-snapshots")
        self._queued_scan: Future[None] | None = None
        self._timer: threading.Timer | None = None
        self._commands: dict[str, float] = {}  # calls that may write anywhere, and their ends
        self._edits: dict[str, Announcement] = {}
        self._named: frozenset[str] = frozenset()  # by this turn's commands
        self._starts: dict[str, float] = {}  # of commands
        self._unaudited: list[tuple[float, float]] = []  # when those of the last turn ran
        self._scan_asked_at = 0.0
        self._detached = False  # a command of this turn left something running
        self._awaited = False  # Claude Code will start a turn when a background command ends
        self._problem = ""
        self._too_large = False
        self._run(activity.clear_old)
        self._run(clear_bases)

    def prepare(self) -> None:
        """Copy what is new ahead of time, so that the first tool need not wait."""
        self._scan_soon()

    def begin(self, turn_id: str) -> None:
        self._ledger.begin(turn_id)
        self.write_down()
        # A revert would lose a write of the user's that the system has not told of.
        self._scan_soon(everything=True)

    def before_tool(self, step_id: str, call: ToolCall) -> None:
        self.withdraw_tool(step_id)
        if file := self._edited_file(call):
            paths = with_missing_folders(file)
            self._edits[step_id] = Announcement(paths, "other-chat", self._findings.owner)
            self._run(self._start_edit, step_id, file).result()
        elif text := text_that_may_write(call):
            self._ledger.watch()
            named = named_paths(self._folder, text)
            self._named |= {on_disk(path) for path in named if not path.endswith("/")}
            self._scan_before_a_command()
            self._run(self._copy_named, named).result()
            self._starts[step_id] = time.time()
            self._commands[step_id] = math.inf
            if call.is_bash:
                self._awaited |= call.in_background
                self._detached |= detaches(text)
            self.write_down()

    def withdraw_tool(self, step_id: str) -> None:
        """The tool is not running after all: it waits for an answer, or was refused."""
        if announcement := self._edits.pop(step_id, None):
            self._findings.editing.pop(step_id, None)
            announcement.end()
        elif not self._commands.pop(step_id, None):
            return
        if self._ran_since(self._scan_asked_at):
            self._scan_soon()
        self.write_down()

    def after_tool(self, step_id: str) -> None:
        if announcement := self._edits.pop(step_id, None):
            self._run(self._end_edit, step_id).result()
            announcement.end()
        elif step_id in self._commands:
            self._commands[step_id] = time.time()
            if self._snapshots.is_slow:
                self._call_off_timer()
                self._timer = threading.Timer(_JUST_NOW, self._scan_soon)  # while the model thinks
                self._timer.daemon = True
                self._timer.start()
            else:
                self._scan_soon().result()

    def unrestorable(self, call: ToolCall) -> list[str]:
        """What a call names that a revert could not bring back."""
        if file := self._edited_file(call):
            paths = {file.removeprefix(self._findings.folder)}
        else:
            paths = named_paths(self._folder, text_that_may_write(call))
        if not paths:
            return []
        self._scan_soon().result()
        look = self._findings.look
        return without_a_copy(paths, look) if look else []

    def finish(self, turn: Turn, session_id: str | None, turn_number: int) -> None:
        """Set `turn.changes`. Call `saved` once the turn is."""
        steps = {step.id: step for step in turn.steps}
        going_on = any(goes_on(steps[id_]) for id_ in self._commands if id_ in steps)
        self._awaited |= going_on
        running = [id_ for id_, end in self._commands.items() if end == math.inf]
        for step_id in [*running, *self._edits]:
            if step_id in steps and steps[step_id].status == "denied":
                self.withdraw_tool(step_id)
            else:
                self.after_tool(step_id)
        self._call_off_timer()
        if self._ran_since(self._scan_asked_at) or self._in_background:
            self._scan_soon()
        elif not (self._commands or self._findings.found):
            return
        reported = turn.changes
        self._run(self._conclude, turn, session_id, turn_number, []).result()
        self._detached = False
        self._awaited &= bool(turn.prompt) or going_on
        if self._problem:
            known = {change.path for change in turn.changes}
            turn.changes = [*turn.changes, *(c for c in reported if c.path not in known)]
            text = f"Changes made by commands may be missing here: {self._problem}."
            turn.steps.append(Step(id=f"{turn.id}-changes", kind="notice", text=text))
            if not self._too_large:
                self._problem = ""

    def finish_background(self, turn: Turn, session_id: str | None, turn_number: int) -> None:
        """`claude` has ended between turns. Add what it left running did to the last of them."""
        self._scan_soon(everything=True)  # as no audit follows
        self._run(self._conclude, turn, session_id, turn_number, turn.changes).result()
        self._unaudited = []
        self._awaited = False

    @property
    def needs_audit(self) -> bool:
        return bool(self._unaudited)

    def audit(self, turn: Turn, session_id: str | None, turn_number: int) -> bool:
        """After `finish`: add to the turn what the system did not tell of. Whether there was any.

        That is a write through a hard link which was made meanwhile, from beyond the folder.
        """
        earlier = turn.changes
        self._run(self._audit, turn, session_id, turn_number).result()
        if turn.changes is earlier:  # else its ledger must stay until the turn is saved again
            self.write_down()
        return turn.changes is not earlier

    def saved(self) -> None:
        """The turn is stored with its changes, so its ledger can go."""
        self._ledger.end()
        self.write_down()

    def preview_revert(self, turn: Turn, later: Mapping[str, int]) -> list[PreviewRow]:
        return self._worker.submit(self._reverter(turn, later).preview).result()

    def revert(
        self, turn: Turn, paths: Iterable[str | Path] = (), later: Mapping[str, int] = {}
    ) -> RevertReport:
        reverter = self._reverter(turn, later)
        return self._worker.submit(reverter.revert, paths).result()

    def undo_revert(self, turn: Turn, paths: Iterable[str | Path] = ()) -> RevertReport:
        return self._worker.submit(self._reverter(turn, {}).undo, paths).result()

    @property
    def has_loose_ends(self) -> bool:
        """Whether background work may have changed files since the last turn."""
        return self._in_background or bool(self._commands or self._findings.found)

    @property
    def _in_background(self) -> bool:
        return self._detached or self._awaited

    def _reverter(self, turn: Turn, later: Mapping[str, int]) -> Reverter:
        return Reverter(self._snapshots, turn.changes, later, unsaved=self._unsaved())

    def _edited_file(self, call: ToolCall) -> str | None:
        if call.kind != "edit" or not call.paths or "\0" in call.paths[0]:
            return None
        file = self._folder / os.path.expanduser(call.paths[0])  # noqa: PTH111
        return name_of(Path(os.path.realpath(file)))

    def _ran_since(self, moment: float) -> list[str]:
        return [id_ for id_, end in list(self._commands.items()) if end >= moment]

    def write_down(self) -> None:
        with self._ledger.lock:
            look = self._findings.look
            unseen = self._ran_since(look.start if look else time.time())
            unaudited = self._unaudited + self._spans() if self._snapshots.is_watched else []
            self._ledger.write(unaudited, may_be_writing=bool(unseen) or self._in_background)

    def _run(self, job: Callable[..., object], *arguments: object) -> Future[None]:
        """A full disk or an oversized folder is reported with the turn, and does not stop it."""

        def guarded() -> None:
            try:
                job(*arguments)
            except (OSError, OpencliError) as error:
                self._problem = str(error).removesuffix(".")
                self._too_large |= isinstance(error, TooManyFiles)

        return self._worker.submit(guarded)

    def _scan_before_a_command(self) -> None:
        """Where looks are slow, commands that follow each other at once count as one."""
        if self._call_off_timer():
            return
        if not self._snapshots.is_slow or time.time() - self._scan_asked_at >= _JUST_NOW:
            self._scan_soon()

    def _call_off_timer(self) -> bool:
        """Whether the scan after the last command had yet to begin."""
        timer = self._timer
        self._timer = None
        if timer is None or timer.finished.is_set():
            return False
        timer.cancel()
        return True

    def _scan_soon(self, *, everything: bool = False) -> Future[None]:
        self._scan_asked_at = time.time()
        scan = self._queued_scan
        if everything or scan is None or scan.running() or scan.done():
            scan = self._queued_scan = self._run(self._scan, everything)
        return scan

    # What follows runs on the worker.

    def _scan(self, everything: bool = False) -> None:
        if self._too_large:
            return
        findings = self._findings
        now = findings.take_look(None if everything else self._named)
        untold = self._written_untold()
        if untold and findings.look:
            untold &= findings.look.differing(now)
        commands = self._ran_since(findings.look.start if findings.look else 0)
        found = []
        if commands or self._in_background or untold:
            found = findings.compare(now, self.notebook, self._cells_as_writers())
        if not (commands or self._in_background):
            found = [difference for difference in found if difference.path in untold]
        for difference in found:
            if not commands and difference.path not in untold:
                difference.doubt = difference.doubt or "background"
            if len(commands) == 1 and not difference.doubt:
                difference.step_id = commands[0]
            elif len(commands) > 1:
                difference.among = commands
        with self._ledger.lock:
            findings.advance(now, found)
        if commands or self._in_background or found:
            self.write_down()

    def _audit(self, turn: Turn, session_id: str | None, number: int) -> None:
        try:
            self._snapshots.refresh()
            if self._written_untold():
                self._scan()
                if self._findings.found and not self._commands:  # else the next turn has begun
                    self._conclude(turn, session_id, number, turn.changes)
        finally:
            self._unaudited = []

    def _written_untold(self) -> set[str]:
        """What commands wrote without the system's telling, whoever's look has found it."""
        untold = self._snapshots.untold()
        spans = self._unaudited + self._spans()
        return {path for path, moment in untold.items() if is_within(moment, spans)}

    def _spans(self) -> list[tuple[float, float]]:
        """When this turn's commands ran."""
        now = time.time()
        return [(self._starts[id_], min(end, now)) for id_, end in list(self._commands.items())]

    def _cells_as_writers(self) -> list[Presence]:
        place = self._findings.folder
        return [
            Presence(role="writer", place=place, doubt="cell", start=start, end=end)
            for start, end in self._cells()
        ]

    def _copy_named(self, named: set[str]) -> None:
        if look := self._findings.look:
            for path in worth_copying(named, look):
                self._snapshots.look(path)

    def _start_edit(self, step_id: str, file: str) -> None:
        self._findings.start_edit(step_id, file)
        self.write_down()

    def _end_edit(self, step_id: str) -> None:
        with self._ledger.lock:
            self._findings.end_edit(step_id)
        self.write_down()

    def _conclude(
        self, turn: Turn, session_id: str | None, number: int, earlier: list[Change]
    ) -> None:
        findings = replace(self._findings)
        if self._snapshots.is_watched:
            self._unaudited = self._spans()
        self._commands = {}
        self._starts = {}
        self._named = frozenset()
        self._findings.found = []
        turn.changes = earlier + findings.conclude(turn, session_id, number)
