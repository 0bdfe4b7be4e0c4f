"""What a zip with inputs carries besides the recording, and what it goes without."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from opencli_nb.recording.format import Carried, Read, RecordedTurn
from opencli_nb.recording.recording import Entry


class Item(NamedTuple):
    """A line of the list that the author is shown."""

    path: str
    size: int | None  # bytes, of all its states; None if that is not known
    included: bool
    note: str = ""  # why it is left out, or what else to know


def add_states(turns: list[RecordedTurn], states: dict[tuple[int, str], str]) -> None:
    for (position, path), content in states.items():
        turns[position].inputs[path] = content


@dataclass
class Cargo:
    carried: Carried = field(default_factory=Carried)
    contents: dict[str, bytes] = field(default_factory=dict)  # by their ids
    # By their ids, the files that turns wrote and that were too large for the recording.
    outputs: dict[str, bytes] = field(default_factory=dict)
    items: list[Item] = field(default_factory=list)
    # For each input that is left out: the position of the first turn that needs it, if any does.
    needed_at: dict[str, int | None] = field(default_factory=dict)
    # Ids of the notebooks that a turn found with unsaved cells, by its position and their path.
    unsaved: dict[tuple[int, str], str] = field(default_factory=dict)

    def entries(self) -> Iterator[Entry]:
        yield from ((f"inputs/{name}", content) for name, content in sorted(self.contents.items()))
        yield from ((f"files/{name}", content) for name, content in sorted(self.outputs.items()))

    def supply_outputs(self, turns: list[RecordedTurn]) -> None:
        for output in (output for recorded in turns for output in recorded.outputs):
            if output.after in self.outputs and not (output.stored or output.moved_from):
                output.stored = output.after
                output.left_out = ""

    def excuse_left_out(self, turns: list[RecordedTurn]) -> None:
        """A file that is left out becomes an input of the first turn that needs it, or of none."""
        unneeded = []
        for path, position in self.needed_at.items():
            # Its latest state until then, if any.
            earlier = [recorded for recorded in turns[:position] if path in recorded.inputs]
            states = [recorded.inputs.pop(path) for recorded in earlier]
            if position is None:
                unneeded.append(path)
            elif states:
                turns[position].inputs.setdefault(path, states[-1])
        if unneeded:
            turns[0].ignored = sorted({*turns[0].ignored, *unneeded})
            turns[0].reads.append(Read(path="the files that its zip left out", by="nothing"))
