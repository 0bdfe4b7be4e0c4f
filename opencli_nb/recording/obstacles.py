"""What in a recorded turn keeps it from replaying. Its author is told by replay's own rules."""

from collections.abc import Container, Iterator
from pathlib import Path

import msgspec

from opencli_nb.conversation.model import Turn
from opencli_nb.masking.redaction import has_mask
from opencli_nb.recording.format import RecordedTurn, is_hidden_name
from opencli_nb.recording.inputs import NAMED
from opencli_nb.recording.outputs import empty_folders_of, plan_for_a_fresh_copy
from opencli_nb.recording.reads import UNSETTLED
from opencli_nb.recording.recording import Recording, RecordingFiles
from opencli_nb.text import name_some


def kernel_code(turn: Turn) -> list[str]:
    calls = (step.call for step in turn.steps if step.status != "denied")
    return [call.code for call in calls if call.kind == "kernel-run"]


def masked_part(turn: Turn) -> str | None:
    """What replay would hand to a program, if it holds a mask."""
    if has_mask(msgspec.json.encode(turn.value)):
        return "its value"
    if any(map(has_mask, kernel_code(turn))):
        return "the code that it ran in the kernel"
    return None


def masked_cells(recorded: RecordedTurn) -> str | None:
    """A masked output is only shown, but a masked source that is written would be run."""
    for visit in recorded.notebooks:
        if is_hidden_name(visit.path):
            return "a notebook's name"
        if any(cell.edited and has_mask(cell.source) for cell in visit.cells):
            return f"a cell of {visit.path}"
    return None


def writes_in_read_mode(recorded: RecordedTurn, mode: object) -> bool:
    writes = bool(recorded.outputs) or any(visit.changes_it for visit in recorded.notebooks)
    return writes and mode in ("read", "plan")


def foresee(files: RecordingFiles, recorded: RecordedTurn, folder: Path) -> Iterator[str]:
    """How a replay will fall short for someone who has the turn's inputs. Each follows "It"."""
    if part := masked_part(recorded.turn) or masked_cells(recorded):
        yield f"will not replay: a secret or a home path in {part} was masked."
    if writes_in_read_mode(recorded, recorded.options.get("mode")):
        changed = name_some([*recorded.left])
        yield f"will not replay: {changed} changed, and a chat in read mode writes nothing."
    if unsettled := [read.path for read in recorded.reads if read.id == UNSETTLED]:
        yield f"will not replay: {name_some(unsettled)} changed after the agent had read it."
    for reason in plan_for_a_fresh_copy(files, recorded, folder).missing_copies():
        yield f"will not replay unless its files are in place already: {reason}."
    if has_mask(recorded.turn.text):
        yield "will give no `text` when it is replayed, as part of the answer was masked."
    if skipped := _never_written(recorded):
        yield f"will replay without its changes to {name_some(skipped)}."


def _never_written(recorded: RecordedTurn) -> list[str]:
    written = {*recorded.left, *empty_folders_of(recorded)}
    # A folder comes into being with its files.
    written |= {f"{parent}/" for path in written for parent in Path(path).parents}
    written |= {visit.path for visit in recorded.notebooks}
    paths = [change.path for change in recorded.turn.changes]
    paths += dict.fromkeys(change.path for change in recorded.turn.cells)
    return [path for path in paths if path not in written and not has_mask(path)]


def cut_short(turn: Turn, needed: Container[str] | None = None) -> str:
    """What follows from a turn that did some work and is not in the recording.

    `needed` are the inputs that later turns found changed, once that is known.
    """
    how = {"stopped": "was stopped", "failed": "failed"}.get(turn.status, "was not recorded")
    text = f"{how}, so it cannot be replayed."
    if paths := [c.path for c in turn.changes if needed is None or c.path in needed]:
        text += f" Later turns replay only where its changes to {name_some(paths)} are in place."
    return text


def lacking_inputs(recording: Recording) -> dict[int, list[str]]:
    """For a zip with inputs: those that it goes without, by the position of the turn."""
    carried = recording.header.carried
    if carried is None:
        return {}
    at_hand = {(file.path, file.id) for file in carried.files}
    lacking: dict[int, list[str]] = {}
    for position, recorded in enumerate(recording.turns):
        for path, content in recorded.inputs.items():
            is_excused = path.startswith(NAMED) or path in recorded.leftovers
            if content and not is_excused and (path, content) not in at_hand:
                name = "a file whose name is masked" if is_hidden_name(path) else path
                lacking.setdefault(position, []).append(name)
    return lacking


def turns_that_replay(recording: Recording, folder: Path) -> int:
    """How many of the first ones do, with nothing but what the zip holds."""
    lacking = lacking_inputs(recording)
    for position, recorded in enumerate(recording.turns):
        copies = plan_for_a_fresh_copy(recording, recorded, folder).missing_copies()
        if position in lacking or masked_cells(recorded) or any(copies):
            return position
    return len(recording.turns)


def shortfalls_of(recording: Recording, folder: Path) -> Iterator[str]:
    """`foresee` for a whole recording, in sentences."""
    carries_inputs = recording.header.carried is not None
    if not carries_inputs and all(recorded.key is None for recorded in recording.turns):
        yield "None of its turns is recorded, so it can be read and continued, but not replayed."
        return
    turns = recording.all_turns
    lacking = lacking_inputs(recording)
    positions = {id(recorded): at for at, recorded in enumerate(recording.turns)}
    for number, recorded in enumerate(turns, 1):
        if id(recorded) in positions:
            ends = [*foresee(recording, recorded, folder)]
            if paths := lacking.get(positions[id(recorded)]):
                later = ", and so no later one will" if recorded is not recording.turns[-1] else ""
                ends.insert(0, f"will not replay without {name_some(paths)}{later}.")
        else:
            needed = next((later.inputs for later in turns[number:] if later.key), {})
            ends = [cut_short(recorded.turn, {} if carries_inputs else needed)]
        yield from (f"Turn {number} {end}" for end in ends)
