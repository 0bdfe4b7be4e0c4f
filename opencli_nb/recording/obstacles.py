"""What in a recorded turn keeps it from replaying. Its author is told by replay's own rules."""

from collections.abc import Container, Iterator
from pathlib import Path

import msgspec

from opencli_nb.conversation.model import Turn
from opencli_nb.masking.redaction import has_mask
from opencli_nb.recording.format import RecordedTurn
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


def writes_in_read_mode(recorded: RecordedTurn, mode: object) -> bool:
    return bool(recorded.outputs) and mode in ("read", "plan")


def foresee(files: RecordingFiles, recorded: RecordedTurn, folder: Path) -> Iterator[str]:
    """How a replay will fall short for someone who has the turn's inputs. Each follows "It"."""
    if part := masked_part(recorded.turn):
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
    paths = [change.path for change in recorded.turn.changes if not has_mask(change.path)]
    return [path for path in paths if path not in written]


def cut_short(turn: Turn, needed: Container[str] | None = None) -> str:
    """What follows from a turn that did some work and is not in the recording.

    `needed` are the inputs that later turns found changed, once that is known.
    """
    how = {"stopped": "was stopped", "failed": "failed"}.get(turn.status, "was not recorded")
    text = f"{how}, so it cannot be replayed."
    if paths := [c.path for c in turn.changes if needed is None or c.path in needed]:
        text += f" Later turns replay only where its changes to {name_some(paths)} are in place."
    return text


def shortfalls_of(recording: Recording, folder: Path) -> Iterator[str]:
    """`foresee` for a whole recording, in sentences."""
    if all(recorded.key is None for recorded in recording.turns):
        yield "None of its turns is recorded, so it can be read and continued, but not replayed."
        return
    turns = recording.all_turns
    for number, recorded in enumerate(turns, 1):
        if recorded.key:
            ends = [*foresee(recording, recorded, folder)]
        else:
            needed = next((later.inputs for later in turns[number:] if later.key), {})
            ends = [cut_short(recorded.turn, needed)]
        yield from (f"Turn {number} {end}" for end in ends)
