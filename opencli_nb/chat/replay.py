"""Deciding, turn by turn, whether a recording stands in for the model, and recording if not."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from opencli_nb.conversation.model import Json, Replayed, Step, Turn
from opencli_nb.conversation.tools import KERNEL_RUN
from opencli_nb.errors import OpencliError, ReplayError
from opencli_nb.runs.copies import files_report
from opencli_nb.runs.format import RecordedTurn
from opencli_nb.runs.history import History
from opencli_nb.runs.inputs import Hashes, Inputs
from opencli_nb.runs.outputs import masked_error, plan_outputs
from opencli_nb.runs.packing import write_entries
from opencli_nb.runs.policy import replay_policy, why_only
from opencli_nb.runs.portable import local
from opencli_nb.runs.reasons import input_differences, key_differences, what_was_checked
from opencli_nb.runs.recorder import OWN_NOTICE, PREVIOUS, Recorder, key_of
from opencli_nb.runs.recording import Recording, is_recording
from opencli_nb.runs.replayed_changes import replayed_changes
from opencli_nb.workspace.git_state import git_state
from opencli_nb.workspace.private_files import mark_sharing
from opencli_nb.workspace.redaction import Report, has_mask
from opencli_nb.workspace.revert import name_some

_RECORDED_FIELDS = (
    *("steps", "status", "started", "duration", "model", "usage", "changes", "todos", "value"),
)


class Replayer:
    """Call `replay` before every turn, and `record` after each that ran live."""

    def __init__(
        self,
        record: Path,
        folder: Path,
        replay: str = "auto",
        inputs: Iterable[str | os.PathLike[str]] = (),
        notebook: Path | None = None,
        folder_inputs: bool = True,
    ) -> None:
        self._folder, self._notebook = folder.resolve(), notebook
        self._policy = replay_policy(replay, record)
        self._inputs = Inputs(self._folder, inputs, whole_folder=folder_inputs)
        self.path = _usable_folder(record.resolve(), self._folder)
        self._recording, self._history = self._open()
        self._recorder: Recorder | None = None
        self._diverged = self._policy == "never"
        self._before: Hashes | None = None
        self._broken = False

    @property
    def live(self) -> bool:
        """Whether the next turn will call the model, whatever it is."""
        used_up = self._history.position == len(self._history.turns)
        return self._policy != "only" and (self._diverged or used_up)

    def replay(
        self,
        turn: Turn,
        options: Json,
        approve_code: Callable[[str], bool] | None = None,
        run_code: Callable[[str], None] | None = None,
    ) -> bool:
        """Fill in `turn` and write its files. False if it must run live."""
        self._before = now = self._history.as_recorded(self._inputs.scan())
        if self.live:
            return False
        reason = self._try(turn, options, now, approve_code, run_code)
        if reason is None:
            self._history.advance()
            return True
        number = self._history.position + 1
        if self._policy == "only":
            raise ReplayError(
                f"Turn {number} cannot be replayed from {self.path}: {reason}. "
                f"Since {why_only()}, no model was called. Undo the change, or record it again."
            )
        self._diverged = True
        text = f"Running live from turn {number} on: {reason}. "
        text += f"The old recording will be kept in {self.path.name}/{PREVIOUS}."
        if reworked := self._history.left_by_replaced_turns(now)[1]:
            text += f" Its changes to {name_some(reworked)} are still in place."
        _notify(turn, text)
        return False

    def record(self, turn: Turn, options: Json, facts: Json) -> None:
        """Add a turn that succeeded. A failed one must not cost anyone the old recording."""
        before, self._before = self._before, None
        if turn.status != "done" or before is None:
            return
        try:
            recorded = self._record(turn, options, facts, before)
        except (OpencliError, OSError, UnicodeError) as error:
            cause = str(error).removesuffix(".")
            _notify(turn, f"This turn was not recorded: {cause}.", failed=True)
            self._broken = True
        else:
            masked = str(Report(recorded.masked)) if recorded.masked else ""
            if said := f"{masked} {files_report([recorded])}".strip():
                _notify(turn, f"Recorded. {said}")

    def _open(self) -> tuple[Recording | None, History]:
        try:
            recording = Recording(self.path) if is_recording(self.path) else None
            return recording, History(recording, self._folder)
        except ReplayError:
            if self._policy != "never":
                raise
            return None, History(None, self._folder)

    def _try(
        self,
        turn: Turn,
        options: Json,
        now: Hashes,
        approve_code: Callable[[str], bool] | None,
        run_code: Callable[[str], None] | None,
    ) -> str | None:
        """Replay the turn, or say why not."""
        history, recording = self._history, self._recording
        if recording is None:
            return "nothing is recorded there"
        if history.position == len(history.turns):
            return f"the recording ends after turn {history.position}"
        recorded = history.turns[history.position]
        if recorded.key is None:
            return "it is an export of a chat that was not recorded, so its inputs are unknown"
        history.ignored.update(self._inputs.drivers(now, self._notebook))
        reasons = key_differences(recorded, key_of(turn, options, self._folder), turn, options)
        if reasons := reasons or input_differences(history, now, self._inputs):
            return "; ".join(reasons)
        plan = plan_outputs(recording, history, now, self._folder)
        if recorded.outputs and (options.get("mode") == "read" or not self._inputs.whole_folder):
            return "it changes files, which this chat may not"
        if obstacle := plan.obstacle():
            return obstacle
        replayed = local(recorded.turn, self._folder)
        if has_mask(msgspec.json.encode(replayed.value)):
            raise masked_error("its value")
        code = _kernel_code(replayed)
        if code and not (approve_code and run_code):
            return "it ran code in the kernel, and this chat has no kernel"
        if approve_code and not all(map(approve_code, code)):
            raise ReplayError(
                "This turn ran code in the kernel, which needs approval again and did not get it. "
                "Nothing was replayed. Allow it in the chat, or pass `approve=`."
            )
        plan.carry_out()
        if code and run_code:
            with plan.keeping(recorded.outputs):
                for source in code:
                    run_code(source)
        replayed.changes = replayed_changes(replayed.changes, recorded.outputs, plan)
        mark_sharing(replayed.changes, self._folder)
        for name in _RECORDED_FIELDS:
            setattr(turn, name, getattr(replayed, name))
        checked = what_was_checked(history, turn)
        checked += " Its model was scripted." if recording.header.scripted else ""
        turn.replayed = Replayed(recorded_at=recorded.recorded_at, checked=checked)
        return None

    def _record(self, turn: Turn, options: Json, facts: Json, before: Hashes) -> RecordedTurn:
        history, inputs = self._history, self._inputs
        if self._broken:
            raise ReplayError("an earlier turn is missing from the recording")
        if not self._recorder:
            old = self._recording.header if self._recording else None
            kept = history.turns[: history.position]
            self._recorder = Recorder(self.path, self._folder, kept, old)
        repository = git_state(self._folder) if inputs.whole_folder else None
        leftovers, reworked = history.left_by_replaced_turns(before)
        recorded = RecordedTurn(
            recorded_at=time.time(),
            cli_version=facts.get("cli_version") or "",
            commit=repository.commit if repository else "",
            options=options,
            turn=turn,
            ignored=inputs.drivers(before, self._notebook),
            leftovers=leftovers,
            reworked=reworked,
        )
        after = history.as_recorded(inputs.scan()) if turn.changes or leftovers else before
        changed = {path for change in turn.changes for path in (change.path, change.old_path)}
        counted = {
            path: content
            for path, content in before.items()
            if path in changed
            or not (
                path in recorded.ignored
                or inputs.leaves_out(path)
                or inputs.is_export(path, content)
            )
        }
        self._recorder.add(recorded, counted, after)
        return recorded


def _usable_folder(path: Path, folder: Path) -> Path:
    """Where to record. A zip is unpacked beside itself, once."""
    if path.suffix.lower() == ".zip" and not path.is_dir():
        archive, path = path, path.with_suffix("")
        if not path.exists():
            write_entries([*Recording(archive).entries()], path)
    occupied = path.is_file() or (path.is_dir() and any(p.name[0] != "." for p in path.iterdir()))
    if folder.is_relative_to(path) or (occupied and not is_recording(path)):
        raise ReplayError(
            f"{path} holds other things than a recording. "
            "Give `record` a folder of its own, such as runs/first."
        )
    return path


def _kernel_code(turn: Turn) -> list[str]:
    ran = [s for s in turn.steps if s.tool == KERNEL_RUN and s.status != "denied"]
    code = [str(step.input.get("code", "")) for step in ran]
    if any(map(has_mask, code)):
        raise masked_error("the code that it ran in the kernel")
    return code


def _notify(turn: Turn, text: str, *, failed: bool = False) -> None:
    step_id = f"{OWN_NOTICE}{turn.id}-{len(turn.steps)}"
    turn.steps.append(
        Step(id=step_id, kind="notice", text=text, status="error" if failed else "done")
    )
