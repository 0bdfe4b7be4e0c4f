"""The question to a person before a turn that does not match its recording calls the model."""

import uuid
from dataclasses import dataclass

from opencli_nb.conversation.requests import Request
from opencli_nb.recording.format import RecordedTurn
from opencli_nb.render.words import counted, dollars


@dataclass(frozen=True)
class Mismatch:
    number: int
    differences: list[str]
    replaced: list[RecordedTurn]  # that turn and the later ones

    def request(self) -> Request:
        cost = sum(recorded.turn.usage.cost_usd or 0 for recorded in self.replaced)
        paid = f", which cost {dollars(cost)} at list prices" if cost else ""
        consequence = (
            f"Running live calls the model from turn {self.number} on, and replaces "
            f"{counted(len(self.replaced), 'recorded turn')}{paid}. The old recording is kept."
        )
        differences = [line[:1].upper() + line[1:] for line in self.differences]
        told = {"description": f"Run turn {self.number} live", "differences": differences}
        return Request(
            id=uuid.uuid4().hex, kind="go-live", tool="Recording", input=told, reason=consequence
        )
