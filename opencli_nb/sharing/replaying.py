"""Replaying a recording by itself. There is no chat here, so no model and no code is run."""

from pathlib import Path

from opencli_nb.cells import history as cell_history
from opencli_nb.conversation.model import Replayed, Turn
from opencli_nb.errors import OpencliError, ReplayError
from opencli_nb.file_changes.listings import own_folders
from opencli_nb.recording import obstacles, reasons
from opencli_nb.recording.cell_replay import replay_cells
from opencli_nb.recording.cell_states import CellStates
from opencli_nb.recording.format import RecordedTurn, apply_states
from opencli_nb.recording.history import History
from opencli_nb.recording.inputs import NAMED, Hashes, Inputs
from opencli_nb.recording.notices import is_notice, notify
from opencli_nb.recording.outputs import plan_empty_folders, plan_outputs
from opencli_nb.recording.portable import local
from opencli_nb.recording.recording import Recording
from opencli_nb.recording.replayed_changes import ReplayedSharing, replayed_changes
from opencli_nb.recording.replayed_folders import note_replay
from opencli_nb.render.words import counted
from opencli_nb.sharing.open_notebooks import lay_out_in_pages
from opencli_nb.sharing.unpacking import InputUnpacker
from opencli_nb.text import name_some, without_controls

_ELSEWHERE = "Replay it into a new folder."
_CODE_NOT_RUN = (
    "The code that this turn ran in the kernel was not run, so its variables are not here."
)


def replay_into(recording: Recording, folder: Path, count: int) -> list[Turn]:
    """The first `count` turns, as they have happened here."""
    if not recording.header.carried and any(recorded.key is None for recorded in recording.turns):
        raise ReplayError(
            f"{recording.path} holds no files, so it can be read and continued, but not replayed. "
            "Ask for an export with inputs."
        )
    _check_folder(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        inputs = Inputs(folder)
        before = inputs.scan()
        try:
            player = _Player(recording, inputs)
            return [player.next_turn() for _ in recording.turns[:count]]
        finally:
            if not Path.cwd().is_relative_to(folder):  # else it is the project itself
                note_replay(folder, before, inputs.scan())
    except (OSError, ValueError) as error:  # as for a name that is too long, or a full disk
        raise ReplayError(without_controls(f"Cannot replay into {folder}: {error}.")) from None


def _check_folder(folder: Path) -> None:
    """A home folder has files that start programs, under any number of names."""
    is_ours = any(folder.is_relative_to(place) for place in own_folders())
    if Path.home().resolve().is_relative_to(folder) or is_ours:
        raise OpencliError(f"{folder} is no place for a run's files. Name a folder of their own.")


class _Player:
    def __init__(self, recording: Recording, inputs: Inputs) -> None:
        folder = inputs.folder
        self._recording = recording
        self._folder = folder
        self._inputs = inputs
        self._history = History(recording, folder)
        carries_inputs = recording.header.carried is not None
        self._cells = CellStates(recording.turns, folder, masks_fit=carries_inputs)
        self._sharing = ReplayedSharing(folder)
        self._unpacker = InputUnpacker(recording, folder)
        self._left: Hashes = {}  # as the last turn left the files
        self._written: set[str] = set()  # by this replay
        self._unpacker.check(self._scan())
        self._unpacker.add_extras()

    def next_turn(self) -> Turn:
        history = self._history
        recorded = history.turns[history.position]
        now = self._lay_out()
        turn = local(recorded.turn, self._folder)
        turn.steps = [step for step in turn.steps if not is_notice(step)]
        self._compare(recorded, now)
        plan = plan_outputs(self._recording, history, now, self._folder)
        if plan.in_the_way:
            reason = f"it would overwrite other content in {name_some(plan.in_the_way)}"
            raise self._refusal(reason, _ELSEWHERE)
        if missing := next(plan.missing_copies(), None):
            raise self._refusal(missing)
        if masked := obstacles.masked_cells(recorded):
            raise self._refusal(f"a secret or a home path in {masked} was masked")
        plan.empty_folders = plan_empty_folders(recorded, self._folder)
        plan.carry_out()
        turn.changes = replayed_changes(turn.changes, recorded.outputs, plan)
        self._sharing.mark(turn.changes, history, now)
        self._replay_cells(recorded, turn)
        if obstacles.kernel_code(turn):
            notify(turn, _CODE_NOT_RUN)
        files = [path for path in history.expected if not path.startswith(NAMED)]
        checked = (
            f"The prompt and options are the recording's own, and no code was run. Checked: "
            f"{counted(len(set(files) - history.ignored), 'input file')}. Not checked: files that "
            "are new, left out or beyond the folder."
        )
        turn.replayed = Replayed(recorded_at=recorded.recorded_at, checked=checked)
        self._left = dict(history.expected)
        apply_states(self._left, recorded.left)
        history.advance()
        return turn

    def _scan(self) -> Hashes:
        return self._history.as_recorded(self._unpacker.as_recorded(self._inputs.scan()))

    def _lay_out(self) -> Hashes:
        now = self._scan()
        position = self._history.position
        wanted = self._history.turns[position].inputs
        in_pages = lay_out_in_pages(self._recording, position, self._cells, self._folder)
        if all(now.get(path) == content for path, content in wanted.items()):
            return now
        as_left = {path for path in wanted if path in now and now[path] == self._left.get(path)}
        replaceable = as_left | self._written
        self._written.update(self._unpacker.lay_out(position, now, replaceable, in_pages))
        return self._scan()

    def _compare(self, recorded: RecordedTurn, now: Hashes) -> None:
        position = self._history.position
        differences = [
            (path, how)
            for path, how in self._history.differences(now, self._inputs)
            if how != "new" and not (path.startswith(NAMED) or self._cells.excuses(position, path))
        ]
        said = reasons.input_differences(differences, self._history, self._inputs)
        compared = (visit for visit in recorded.notebooks if not visit.own)
        said += filter(None, (self._cells.misfit(position, visit) for visit in compared))
        if not said:
            return
        carried = self._recording.header.carried
        if carried is None:
            raise self._refusal("; ".join(said), "It carries no inputs, so put them in place.")
        paths = [*(path for path, _ in differences), *(v.path for v in recorded.notebooks)]
        lacks = [f"{p} ({carried.left_out[p]})" for p in paths if p in carried.left_out]
        if lacks:
            raise self._refusal("; ".join(said), f"Ask its author for {name_some(lacks)}.")
        raise self._refusal("; ".join(said), _ELSEWHERE)

    def _replay_cells(self, recorded: RecordedTurn, turn: Turn) -> None:
        unsaved = cell_history.TurnHistory(cell_history.VERSION)  # no chat is there to revert it
        for visit in (visit for visit in recorded.notebooks if visit.changes_it):
            if self._cells.misfit(self._history.position, visit):
                text = f"{visit.path} is not as this turn found or left it, and was left alone."
                notify(turn, text, falls_short=True)
            else:
                replay_cells(self._cells, visit, turn, self._folder, unsaved)
        self._written.update(unsaved.notebooks)

    def _refusal(self, reason: str, way_out: str = "") -> ReplayError:
        position = self._history.position
        if position:
            way_out += f" `turns={position}` replays those before it."
        text = (
            f"Turn {position + 1} cannot be replayed in {self._folder}: {reason}. {way_out.strip()}"
        )
        return ReplayError(without_controls(text).strip())
