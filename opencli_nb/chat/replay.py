"""Deciding, turn by turn, whether a recording stands in for the model, and recording if not."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from opencli_nb.conversation.model import Json, Replayed, Step, Turn
from opencli_nb.conversation.tools import FUNCTION_PREFIX, KERNEL_PREFIX, KERNEL_RUN
from opencli_nb.errors import OpencliError, ReplayError
from opencli_nb.runs.format import Key, RecordedTurn
from opencli_nb.runs.history import History
from opencli_nb.runs.inputs import Hashes, Inputs
from opencli_nb.runs.outputs import masked_error, plan_outputs
from opencli_nb.runs.policy import replay_policy, why_only
from opencli_nb.runs.portable import local
from opencli_nb.runs.recorder import OWN_NOTICE, PREVIOUS, Recorder, attachment_key, key_of
from opencli_nb.runs.recording import Recording, is_recording, write_entries
from opencli_nb.runs.replayed_changes import replayed_changes
from opencli_nb.workspace.git_state import git_state
from opencli_nb.workspace.redaction import Report, has_mask
from opencli_nb.workspace.revert import name_some
from opencli_nb.workspace.versions import content_id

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
        self._recording = self._open()
        self._history = History(self._recording, self._folder)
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
        _notify(
            turn,
            f"Running live from turn {number} on: {reason}. "
            f"The old recording will be kept in {self.path.name}/{PREVIOUS}.",
        )
        return False

    def record(self, turn: Turn, options: Json, facts: Json) -> None:
        """Add a turn that succeeded. A failed one must not cost anyone the old recording."""
        before, self._before = self._before, None
        if turn.status != "done" or before is None:
            return
        try:
            masked = Report(self._record(turn, options, facts, before).masked)
        except (OpencliError, OSError, UnicodeError) as error:
            cause = str(error).removesuffix(".")
            _notify(turn, f"This turn was not recorded: {cause}.", failed=True)
            self._broken = True
        else:
            if masked:
                _notify(turn, f"Recorded. {masked}")

    def _open(self) -> Recording | None:
        try:
            return Recording(self.path) if is_recording(self.path) else None
        except ReplayError:
            if self._policy != "never":
                raise
            return None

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
        reasons = _key_differences(recorded, key_of(turn, options, self._folder), turn, options)
        if reasons := reasons or self._input_differences(now):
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
        for name in _RECORDED_FIELDS:
            setattr(turn, name, getattr(replayed, name))
        turn.replayed = Replayed(recorded_at=recorded.recorded_at, checked=self._checked(turn))
        return None

    def _input_differences(self, now: Hashes) -> list[str]:
        found: dict[str, list[str]] = {"changed": [], "missing": [], "new": []}
        for path, how in self._history.differences(now, self._inputs):
            hint = (
                " (in its line endings only)" if self._only_line_endings(path, how, found) else ""
            )
            found[how].append("a file whose name is masked" if path[:1] == "#" else path + hint)
        reasons = [f"{how} input: {name_some(paths)}" for how, paths in found.items() if paths]
        if found["new"]:
            reasons[-1] += f' (if it is a result, leave it out with inputs=["!{found["new"][0]}"])'
        return reasons

    def _only_line_endings(self, path: str, how: str, found: dict[str, list[str]]) -> bool:
        file = self._inputs.named.get(path, self._folder / path)
        if how != "changed" or len(found[how]) > 20 or not file.is_file():
            return False
        if file.stat().st_size > 2**24:
            return False
        unix = file.read_bytes().replace(b"\r\n", b"\n")
        return self._history.expected[path] in map(content_id, (unix, unix.replace(b"\n", b"\r\n")))

    def _checked(self, turn: Turn) -> str:
        files = len(self._history.expected)
        scripted = bool(self._recording and self._recording.header.scripted)
        parts = ["the prompt", "options"]
        parts += ["attachments"] if turn.attachments else []
        parts += ["earlier turns"] if self._history.position else []
        parts += [f"{files:,} input file{'s' * (files != 1)}"] if files else []
        in_kernel = any(s.tool.startswith((KERNEL_PREFIX, FUNCTION_PREFIX)) for s in turn.steps)
        unseen = (
            "Databases, the network and what it got from the kernel"
            if in_kernel
            else "Databases and the network"
        )
        return (
            f"Checked: {', '.join(parts[:-1])} and {parts[-1]}. "
            f"{unseen} cannot be checked.{' Its model was scripted.' * scripted}"
        )

    def _record(self, turn: Turn, options: Json, facts: Json, before: Hashes) -> RecordedTurn:
        history, inputs = self._history, self._inputs
        if self._broken:
            raise ReplayError("an earlier turn is missing from the recording")
        if not self._recorder:
            old = self._recording.header if self._recording else None
            kept = history.turns[: history.position]
            self._recorder = Recorder(self.path, self._folder, kept, old)
        ignored = inputs.drivers(before, self._notebook)
        after = (
            history.as_recorded(inputs.scan()) if turn.changes or self._stale(before) else before
        )
        repository = git_state(self._folder) if inputs.whole_folder else None
        left_out = {
            p
            for p in before
            if p in ignored or inputs.leaves_out(p) or inputs.is_export(p, before[p])
        }
        left_out -= {change.path for change in turn.changes}
        return self._recorder.add(
            turn,
            options,
            {path: content for path, content in before.items() if path not in left_out},
            after,
            cli_version=facts.get("cli_version") or "",
            commit=repository.commit if repository else "",
            ignored=ignored,
            leftovers=self._stale(before),
        )

    def _stale(self, before: Hashes) -> list[str]:
        """Files that only the replaced turns made. A fresh clone may or may not have them."""
        history = self._history
        made = {
            output.path
            for recorded in history.turns[history.position :]
            for output in recorded.outputs
            if output.before is None or output.path in history.leftovers
        }
        return sorted(
            path
            for path in made | history.leftovers
            if path in before and (history.wrote(path, before[path]) or path not in made)
        )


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


def _key_differences(recorded: RecordedTurn, now: Key, turn: Turn, options: Json) -> list[str]:
    assert recorded.key
    then = recorded.key
    reasons = []
    if then.prompt != now.prompt:
        reasons.append(f"the prompt changed from {_short(recorded.turn.prompt)}")
    for name in _differing(then.options, now.options):
        values = recorded.options.get(name), options.get(name)
        shown = f" from {values[0]} to {values[1]}" if name in ("mode", "model") else ""
        reasons.append(f"the option {name} changed{shown}")
    names = {attachment_key(a): a.name for a in (*recorded.turn.attachments, *turn.attachments)}
    for name in _differing(then.attachments, now.attachments):
        how = "is gone" if name not in now.attachments else "changed"
        how = how if name in then.attachments else "is new"
        reasons.append(f"the attachment {names.get(name, 'with a masked name')} {how}")
    return reasons


def _differing(one: dict[str, str], other: dict[str, str]) -> list[str]:
    return sorted({name for name, _ in one.items() ^ other.items()})


def _short(prompt: str) -> str:
    return repr(prompt[:80] + "…" * (len(prompt) > 80))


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
