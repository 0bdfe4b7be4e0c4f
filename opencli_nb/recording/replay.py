"""Deciding, turn by turn, whether a recording stands in for the model, and recording if not."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.cells.history import load_history, save_history
from opencli_nb.conversation.model import Json, Replayed, Turn
from opencli_nb.errors import OpencliError, ReplayError
from opencli_nb.file_changes.git_state import git_state
from opencli_nb.masking.redaction import Report, has_mask
from opencli_nb.recording import obstacles, reasons
from opencli_nb.recording.cell_replay import replay_cells
from opencli_nb.recording.cell_states import CellStates
from opencli_nb.recording.cell_watching import CellWatcher
from opencli_nb.recording.copies import files_report
from opencli_nb.recording.format import (
    PREVIOUS,
    VERSION,
    Header,
    Key,
    Kind,
    RecordedTurn,
    differing,
)
from opencli_nb.recording.history import History
from opencli_nb.recording.inputs import NAMED, Hashes, Inputs
from opencli_nb.recording.mismatch import Mismatch
from opencli_nb.recording.notices import MASKED_ANSWER, is_notice, notify
from opencli_nb.recording.outputs import masked_error, plan_empty_folders, plan_outputs
from opencli_nb.recording.packages import packages_in
from opencli_nb.recording.packing import write_entries
from opencli_nb.recording.policy import replay_policy, why_only
from opencli_nb.recording.portable import local
from opencli_nb.recording.reads import Reads, ReadsCheck, name_of
from opencli_nb.recording.recorder import Recorder, key_of
from opencli_nb.recording.recording import Recording, RecordingFiles, is_recording
from opencli_nb.recording.relevance import Relevance
from opencli_nb.recording.replayed_changes import ReplayedSharing, replayed_changes
from opencli_nb.text import name_some
from opencli_nb.values.function_digests import function_digests

_RECORDED_FIELDS = "steps status started duration model usage changes cells todos value".split()


@dataclass
class _Question:
    """A turn as it was put, before anything ran."""

    options: Json
    key: Key
    files: Hashes
    tools: Sequence[PythonTool]
    approve_code: Callable[[str], bool] | None
    run_code: Callable[[str], None] | None
    kinds: dict[str, Kind] = field(default_factory=dict)  # of the files, once it goes live


class Replayer:
    """Call `replay` before every turn, and `record` after each that ran live.

    With `whole_answers`, a turn whose answer was masked does not match.
    """

    def __init__(
        self,
        record: Path,
        folder: Path,
        replay: str = "auto",
        inputs: Iterable[str | os.PathLike[str]] = (),
        notebook: Path | None = None,
        whole_answers: bool = False,
    ) -> None:
        self._folder = folder.resolve()
        self._policy = replay_policy(replay, record)
        self._inputs = Inputs(self._folder, inputs, notebook)
        self._reads = Reads(self._inputs, instructions=True)
        self._sharing = ReplayedSharing(self._folder)
        self._whole_answers = whole_answers
        self.path = _usable_folder(record.resolve(), self._folder)
        self._recording, self._history = self._open()
        self._cell_states = CellStates(self._history.turns, self._folder)
        self.cells = CellWatcher(self._folder)
        self._recorder: Recorder | None = None
        self._diverged = self._policy == "never"
        self._question: _Question | None = None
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
        tools: Sequence[PythonTool] = (),
        may_go_live: Callable[[Mismatch], bool] | None = None,
    ) -> bool:
        """Fill in `turn` and write its files. False if it must run live."""
        now = self._history.as_recorded(self._inputs.scan())
        key = key_of(turn, options, function_digests(tools), self._folder)
        self._question = _Question(options, key, now, tools, approve_code, run_code)
        if self.live:
            self._go_live(self._question)
            return False
        differences = self._try(turn, self._question)
        if not differences:
            self._history.advance()
            return True
        reason = "; ".join(differences)
        number = self._history.position + 1
        if self._policy == "only":
            raise ReplayError(
                f"Turn {number} cannot be replayed from {self.path}: {reason}. "
                f"Since {why_only()}, no model was called. Undo the change, or record it again."
            )
        if may_go_live:
            if not may_go_live(Mismatch(number, differences, self._history.turns[number - 1 :])):
                raise ReplayError(
                    f"Turn {number} was not run live, and no model was called. It differs from "
                    f"the recording: {reason}. Undo the change, or send it again and allow it."
                )
            # They may have taken their time, and changed files meanwhile.
            now = self._question.files = self._history.as_recorded(self._inputs.scan())
        self._diverged = True
        self._go_live(self._question)
        text = f"Running live from turn {number} on: {reason}. "
        text += f"The old recording will be kept in {self.path.name}/{PREVIOUS}."
        if reworked := self._history.left_by_replaced_turns(now)[1]:
            text += f" Its changes to {name_some(reworked)} are still in place."
        notify(turn, text)
        return False

    def record(self, turn: Turn, options: Json, facts: Json) -> None:
        """Add a turn that succeeded. A failed one must not cost anyone the old recording."""
        question = self._question
        self._question = None
        if question is None:
            return
        if turn.status != "done":
            if turn.changes or any(step.kind in ("text", "tool") for step in turn.steps):
                notify(turn, f"This turn {obstacles.cut_short(turn)}", falls_short=True)
            return
        try:
            recorded, ends = self._record(turn, options, facts, question)
        except (OpencliError, OSError, UnicodeError) as error:
            cause = str(error).removesuffix(".")
            notify(turn, f"This turn was not recorded: {cause}.", falls_short=True)
            self._broken = True
            return
        said = [str(Report(recorded.masked))] if recorded.masked else []
        said += [str(files_report([recorded])), *(f"This turn {end}" for end in ends)]
        if any(said):
            notify(turn, " ".join(["Recorded.", *filter(None, said)]), falls_short=bool(ends))

    @property
    def _kept_turns(self) -> list[RecordedTurn]:
        history = self._history
        return self._recorder.turns if self._recorder else history.turns[: history.position]

    def _go_live(self, question: _Question) -> None:
        question.kinds = self._inputs.kinds()
        self.cells.begin([visit.path for last in self._kept_turns[-1:] for visit in last.notebooks])

    def _open(self) -> tuple[Recording | None, History]:
        try:
            recording = Recording(self.path) if is_recording(self.path) else None
            return recording, History(recording, self._folder)
        except ReplayError:
            if self._policy != "never":
                raise
            return None, History(None, self._folder)

    def _try(self, turn: Turn, question: _Question) -> list[str]:
        """Replay the turn, or say why not."""
        history = self._history
        recording = self._recording
        now = question.files
        options = question.options
        if recording is None:
            return ["nothing is recorded there"]
        if history.position == len(history.turns):
            return [f"the recording ends after turn {history.position}"]
        recorded = history.turns[history.position]
        if recorded.key is None:
            return ["it is an export of a chat that was not recorded, so its inputs are unknown"]
        history.ignored.update(self._inputs.drivers(now))
        changed = reasons.key_differences(recorded, question.key, turn, options, self._folder)
        unrelated: list[str] = []
        if not changed:
            changed, unrelated = self._file_differences(recorded, now)
        if changed:
            return changed
        check = ReadsCheck()
        if recorded.version > 1:
            of_the_run = (read for each in history.turns for read in each.reads)
            check = self._reads.compare(recorded.reads, recorded.place, of_the_run, now)
        if check.difference:
            return [reasons.read_difference(check)]
        check.unrelated = unrelated
        if recorded.notebooks and not options.get("notebook"):
            return ["it worked on cells, and this chat has no notebook tools"]
        plan = plan_outputs(recording, history, now, self._folder)
        mode = options.get("mode")
        if obstacles.writes_in_read_mode(recorded, mode):
            return ["it changes files, which this chat may not"]
        if obstacle := plan.obstacle():
            return [obstacle]
        replayed = local(recorded.turn, self._folder)
        if part := obstacles.masked_part(replayed) or obstacles.masked_cells(recorded):
            raise masked_error(part)
        if self._whole_answers and has_mask(replayed.text) and recorded.version > 1:
            return ["part of its answer was masked"]
        code = obstacles.kernel_code(replayed)
        if code and not (question.approve_code and question.run_code):
            return ["it ran code in the kernel, and this chat has no kernel"]
        if question.approve_code and not all(map(question.approve_code, code)):
            raise ReplayError(
                "This turn ran code in the kernel, which needs approval again and did not get it. "
                "Nothing was replayed. Allow it in the chat, or pass `approve=`."
            )
        if mode not in ("read", "plan"):
            plan.empty_folders = plan_empty_folders(recorded, self._folder)
        plan.carry_out()
        if code and question.run_code:
            with plan.keeping(recorded.outputs):
                for source in code:
                    question.run_code(source)
        replayed.changes = replayed_changes(replayed.changes, recorded.outputs, plan)
        self._sharing.mark(replayed.changes, history, now)
        earlier_cells = load_history(turn.id)
        for visit in recorded.notebooks:
            replay_cells(self._cell_states, visit, replayed, self._folder, earlier_cells)
        if earlier_cells.notebooks:
            save_history(turn.id, earlier_cells)
        self._fill_in(turn, replayed, recording, check)
        return []

    def _file_differences(self, recorded: RecordedTurn, now: Hashes) -> tuple[list[str], list[str]]:
        """In words; and the new files that the turn has nothing to do with."""
        history = self._history
        states = self._cell_states
        relevance = None
        counted = []
        unrelated = []
        for path, how in history.differences(now, self._inputs):
            if states.excuses(history.position, path):
                continue
            relevance = relevance or Relevance(recorded, self._folder)
            if how == "new" and not relevance.may_use(path, history.expected):
                unrelated.append(path)
            else:
                counted.append((path, how))
        said = reasons.input_differences(counted, history, self._inputs)
        said += filter(None, (states.misfit(history.position, v) for v in recorded.notebooks))
        return said, unrelated

    def _fill_in(self, turn: Turn, replayed: Turn, recording: Recording, check: ReadsCheck) -> None:
        recorded = recording.turns[self._history.position]
        for name in _RECORDED_FIELDS:
            setattr(turn, name, getattr(replayed, name))
        # Only this chat says what became of its recording.
        turn.steps = [step for step in turn.steps if not is_notice(step)]
        self._reads.mentions.follow(turn)
        checked = reasons.what_was_checked(self._history, self._inputs, check, turn)
        if recording.header.scripted:
            checked += " Its model was scripted."
        turn.replayed = Replayed(
            recorded_at=recorded.recorded_at,
            checked=checked,
            # Version 1 never told its authors, and its recordings must go on replaying.
            masked_answer=has_mask(turn.text) and recorded.version > 1,
        )
        if check.absent:
            text = f"Replayed without checking {reasons.absent_inputs(check.absent)}."
            notify(turn, text, falls_short=True)
        if has_mask(turn.text):
            notify(turn, MASKED_ANSWER, falls_short=True)

    def _record(
        self, turn: Turn, options: Json, facts: Json, question: _Question
    ) -> tuple[RecordedTurn, list[str]]:
        """Also gives the ways in which a replay will fall short."""
        history = self._history
        inputs = self._inputs
        before = question.files
        if self._broken:
            raise ReplayError("an earlier turn is missing from the recording")
        if not self._recorder:
            kept = self._kept_turns
            old = self._recording.header if self._recording and kept else Header()
            self._recorder = Recorder(self.path, self._folder, kept, old)
        repository = git_state(self._folder)
        leftovers, reworked = history.left_by_replaced_turns(before)
        ignored = inputs.drivers(before)
        visits = self.cells.visits(turn, own=ignored)
        visited = {visit.path for visit in visits}
        used_tools = any(step.kind == "tool" for step in turn.steps)
        after = before
        if turn.changes or leftovers or used_tools:
            after = history.as_recorded(inputs.scan())
        changed = {path for change in turn.changes for path in change.paths}
        counted = inputs.counted(before, ignored, changed)
        earlier = [read for each in self._recorder.turns for read in each.reads]
        covered = counted.keys() | (changed & (before.keys() | after.keys()))
        covered |= visited
        outside = {name: path for name, path in inputs.named.items() if name.startswith(NAMED)}
        recorded = RecordedTurn(
            version=VERSION,
            recorded_at=time.time(),
            cli_version=facts.get("cli_version") or "",
            commit=repository.commit if repository else "",
            options=options,
            turn=turn,
            key=question.key,
            ignored=ignored,
            kinds=question.kinds,
            leftovers=leftovers,
            reworked=reworked,
            reads=self._reads.collect(turn, covered, before.keys() - covered, earlier),
            place=self._reads.place,
            notebooks=visits,
            named={name: name_of(path.resolve(), self._folder) for name, path in outside.items()},
        )
        self._recorder.add(recorded, counted, after, packages_in(facts.get("other_python")))
        ends = [*obstacles.foresee(RecordingFiles(self.path), recorded, self._folder)]
        left = inputs.counted(after, inputs.drivers(after), changed=())
        if paths := sorted(set(differing(counted, left)).difference(changed, leftovers, visited)):
            ends.append(
                f"will not replay as the files are now: {name_some(paths)} changed while it ran, "
                "and not by its listed changes."
            )
        if used_tools and function_digests(question.tools) != question.key.functions:
            ends.append(
                "changed data that your functions use. Replay calls no function, "
                "so later turns will run live."
            )
        return recorded, ends


def _usable_folder(path: Path, folder: Path) -> Path:
    """Where to record. A zip is unpacked beside itself, once."""
    if path.suffix.lower() == ".zip" and not path.is_dir():
        archive = path
        path = archive.with_suffix("")
        if not path.exists():
            write_entries([*Recording(archive).entries()], path)
    occupied = path.is_file() or (path.is_dir() and any(p.name[0] != "." for p in path.iterdir()))
    if folder.is_relative_to(path) or (occupied and not is_recording(path)):
        raise ReplayError(
            f"{path} holds other things than a recording. "
            "Give `record` a folder of its own, such as runs/first."
        )
    return path
