"""What came of a turn, for a program to read."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Self

from opencli_nb.chat.protocol import TurnOutcome
from opencli_nb.chat.setup import TypedAnswer
from opencli_nb.conversation import model
from opencli_nb.conversation.requests import Request
from opencli_nb.errors import AgentError, OpencliError, ReplayError
from opencli_nb.masking.shown_text import shown_text
from opencli_nb.values.schemas import records_frame

if TYPE_CHECKING:
    import pandas as pd


class TurnResult:
    def __init__(
        self,
        record: model.Turn,
        conversation: Callable[[], model.Conversation],
        outcome: Future[TurnOutcome],
        answer: TypedAnswer | None,
    ) -> None:
        self._record = record
        self.future = outcome
        self._conversation = conversation
        self._answer = answer

    @property
    def record(self) -> model.Turn:
        """For a message that went into a running turn, it is that turn's once it is over."""
        has_outcome = self.future.done() and not self.future.exception()
        if has_outcome and not self._record.finished:
            wanted = self.future.result().joined or self._record.id  # a new owner cannot say
            turns = self._conversation().turns
            holders = (turn for turn in turns if wanted in (turn.id, *turn.steered_ids))
            self._record = next(holders, self._record)
        return self._record

    @property
    def prompt(self) -> str:
        return self.record.prompt

    @property
    def status(self) -> model.TurnStatus:
        return "failed" if self._misfit() else self.record.status

    @property
    def done(self) -> bool:
        """Whether the turn is over, however it ended."""
        return self.future.done()

    @property
    def text(self) -> str:
        """The answer so far. Raises `ReplayError` rather than pass off a mask as the answer."""
        if self.record.replayed and self.record.replayed.masked_answer:
            raise ReplayError(
                "Part of this answer was masked when it was recorded, so it is not the real one. "
                '`.record.text` has it with the masks. Run it live with replay="never".',
                self,
            )
        return self.record.text

    @property
    def plan(self) -> str:
        """The plan that it put to you, as Markdown; empty if it made none."""
        return self.record.plan

    @property
    def error(self) -> str:
        return self.record.error or self.record.cut_off or self._misfit()

    @property
    def value(self) -> Any:
        """What `schema=` asked for. Waits for it, and raises if the turn gave none."""
        if not self._answer:
            return self.record.unwrapped_value
        self.wait().check()
        return self._answer.value

    @property
    def cost_usd(self) -> float | None:
        """An estimate at list prices; None while it is unknown."""
        return self.record.usage.cost_usd

    @property
    def replayed(self) -> bool:
        return self.record.replayed is not None

    @property
    def session_id(self) -> str | None:
        """Claude Code's id for the conversation that the turn ran in."""
        own = self.future.result().session_id if self.done else None
        return own or self._conversation().session_id

    @property
    def denied(self) -> list[Request]:
        """What was refused. `chat.allow(request)` allows one and continues."""
        return [step.request for step in self.record.steps if step.request]

    @property
    def tool_calls(self) -> pd.DataFrame:
        from opencli_nb.catalog.frames import tool_calls_frame

        return tool_calls_frame(self._conversation(), [self.record])

    @property
    def changes(self) -> pd.DataFrame:
        """Every file that changed during the turn, with its diff."""
        from opencli_nb.catalog.frames import changes_frame

        return changes_frame(self._conversation(), [self.record])

    @property
    def cells(self) -> pd.DataFrame:
        """Every cell that the turn changed with the notebook tools, with its diff."""
        from opencli_nb.catalog.frames import cells_frame

        return cells_frame(self.record.cells)

    def frame(self) -> pd.DataFrame:
        """A value that is a list of records, as a DataFrame."""
        if self._answer:
            return self._answer.schema.frame(self.value)
        return records_frame(self.value)

    def wait(self, timeout: float | None = None) -> Self:
        self.future.result(timeout)
        return self

    def check(self) -> Self:
        """Raise `AgentError` unless the turn did what was asked."""
        if self.status == "done":
            return self
        state = "was stopped" if self.status == "stopped" else "is not over yet"
        message = self.error or f"The turn {state}."
        if self.done and self.future.result().could_not_replay:
            raise ReplayError(message, self)
        cause = self._answer.error if self._answer else None  # a validator's traceback helps
        raise AgentError(message, self) from None if isinstance(cause, OpencliError) else cause

    def _misfit(self) -> str:
        """Why the value was refused. An owner in another process has only checked its JSON."""
        answer = self._answer
        if not answer or self.record.status != "done":
            return ""
        if not answer.is_read:
            answer.read(self.record)
        if isinstance(answer.error, OpencliError):
            return str(answer.error)
        return repr(answer.error) if answer.error else ""

    def __repr__(self) -> str:
        said = self.error or self.record.text
        return f"<Turn {self.status}: {shown_text(said, 200)!r}>"
