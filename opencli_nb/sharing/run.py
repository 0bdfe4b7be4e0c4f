"""A recording to look at, analyse, check and continue."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from opencli_nb import places
from opencli_nb.config.folders import PathLike, absolute, default_folder
from opencli_nb.conversation.model import Conversation, Mode, Todo, Turn, TurnStatus
from opencli_nb.errors import ChatWarning, ReplayError
from opencli_nb.masking.redaction import Report, has_mask
from opencli_nb.masking.shown_text import shown_text
from opencli_nb.recording.notices import MASKED_ANSWER
from opencli_nb.recording.recorder import PREVIOUS
from opencli_nb.recording.recording import Recording, is_recording

if TYPE_CHECKING:
    import pandas as pd

    from opencli_nb.agent.approvals import Approve
    from opencli_nb.chat.chat import Chat

_SHOWN = 20_000  # characters of each output and diff in a cell


class Run:
    """A recording: a folder that `Chat(record=...)` wrote, or an exported `.zip`.

    Opening and showing it runs nothing and writes nothing.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = absolute(path)
        self.recording = Recording(self.path)

    @cached_property
    def conversation(self) -> Conversation:
        """Paths in it start from `.`, the folder that it worked in."""
        conversation = self.recording.conversation(".")
        conversation.session_id = self.path.stem
        return conversation

    @property
    def turns(self) -> list[RunTurn]:
        return [RunTurn(self.conversation, turn) for turn in self.conversation.turns]

    @property
    def cost_usd(self) -> float | None:
        """What the run cost when it was recorded; None if no turn's cost is known."""
        costs = [turn.usage.cost_usd for turn in self.conversation.turns]
        return sum(filter(None, costs)) if any(cost is not None for cost in costs) else None

    @property
    def masked(self) -> Report:
        """How often each kind of value was masked while recording."""
        report = Report()
        for recorded in self.recording.turns:
            report.update(recorded.masked)
        return report

    @property
    def previous(self) -> list[Path]:
        """The recordings that this one replaced, newest first. `Run` opens each."""
        return sorted(filter(is_recording, self.path.glob(f"{PREVIOUS}/*")), reverse=True)

    def messages(self) -> pd.DataFrame:
        from opencli_nb.catalog.frames import messages_frame

        return _shown(messages_frame(self.conversation))

    def tool_calls(self) -> pd.DataFrame:
        from opencli_nb.catalog.frames import tool_calls_frame

        return _shown(tool_calls_frame(self.conversation))

    def changes(self) -> pd.DataFrame:
        from opencli_nb.catalog.frames import changes_frame

        return _shown(changes_frame(self.conversation))

    def usage(self) -> pd.DataFrame:
        from opencli_nb.catalog.frames import usage_frame

        return _shown(usage_frame(self.conversation))

    def todos(self) -> pd.DataFrame:
        from opencli_nb.catalog.columns import from_rows, to_frame

        rows = [self._place() | msgspec.structs.asdict(todo) for todo in self._todos()]
        return _shown(to_frame(from_rows("todos", rows)))

    def sessions(self) -> pd.DataFrame:
        from opencli_nb.catalog.columns import TOKEN_COLUMNS, from_rows, microseconds, to_frame
        from opencli_nb.transcripts.status import status_of

        turns = self.conversation.turns
        last = turns[-1] if turns else Turn(id="")
        open_todos = sum(todo.status != "completed" for todo in self._todos())
        counts = (*TOKEN_COLUMNS, "unpriced_tokens")
        row = {
            **self._place(),
            **{name: sum(getattr(turn.usage, name) for turn in turns) for name in counts},
            "title": self.conversation.title,
            "branch": None,
            "source": "recording",
            "model": last.model or None,
            "status": status_of(None, open_todos),
            "started": microseconds(turns[0].started if turns else None),
            "last_active": microseconds(last.started and last.started + (last.duration or 0)),
            "prompts": sum(bool(turn.prompt) for turn in turns),
            "tool_calls": sum(step.kind == "tool" for turn in turns for step in turn.steps),
            "open_todos": open_todos,
            "cost_usd": self.cost_usd,
            "last_answer": last.text,
            "forked_from": None,
            "path": str(self.path),
        }
        return _shown(to_frame(from_rows("sessions", [row])))

    def compare(self, other: Run | PathLike) -> pd.DataFrame:
        """One row for each turn: whether the answers, values and files agree, and both costs."""
        from opencli_nb.sharing.compare import compare

        theirs = other if isinstance(other, Run) else Run(other)
        return compare(self.recording.turns, theirs.recording.turns, {})

    def verify(
        self,
        *,
        folder: PathLike | None = None,
        mode: Mode | None = None,
        approve: Approve | None = None,
        tools: Sequence[Callable[..., object]] = (),
        model: str | None = None,
        budget_usd: float | None = None,
        keep: PathLike | None = None,
    ) -> pd.DataFrame:
        """Run every turn again, live, in a scratch copy of the inputs, and `compare`.

        The mode is yours to choose, not the recording's: by default commands run in the sandbox.
        `folder` holds the inputs, if the recording is not inside it. `keep` saves the new run.
        """
        from opencli_nb.chat.options import Options
        from opencli_nb.sharing.verify import verify

        source = absolute(folder) if folder else self.recording.folder or default_folder()
        options = Options(approve=approve, tools=tools, budget_usd=budget_usd)
        return verify(
            self.recording, source, mode, model, absolute(keep) if keep else None, options
        )

    def resume(self, *, folder: PathLike | None = None, **options: Any) -> Chat:
        """A live chat that has this history. `options` are those of `Chat`.

        No file is written: to get the run's files too, replay it with `Chat(record=...)`.
        """
        from opencli_nb.chat.chat import Chat
        from opencli_nb.transcripts.write import write_transcript

        place = absolute(folder) if folder else default_folder()
        turns = self.recording.conversation(place).turns
        return Chat(
            resume=write_transcript(turns, place, places.claude_home()), folder=place, **options
        )

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return (
            f"<Run {shown_text(self.conversation.title)!r}: {len(self.conversation.turns)} turns>"
        )

    def _repr_html_(self) -> str:
        from opencli_nb.catalog.shown import shown_conversation
        from opencli_nb.render import words
        from opencli_nb.render.elements import Look
        from opencli_nb.render.html import framed, stylesheet, turn_html

        facts = [words.counted(len(self.conversation.turns), "turn")]
        for last in self.recording.turns[-1:]:
            facts += [f"recorded {words.date(last.recorded_at)}", last.turn.model]
            facts += [last.cli_version and f"Claude Code {last.cli_version}"]
            facts += [last.commit and f"commit {last.commit[:8]}"]
        facts += [str(self.masked).removesuffix(".") if self.masked else ""]
        look = Look(folder=self.conversation.folder, limit=_SHOWN)
        masked = shown_conversation(self.conversation, self.recording.folder)
        turns = "".join(turn_html(turn, look) for turn in masked.turns)
        # The heading's place for a folder takes the facts: a recording has no folder.
        about = msgspec.structs.replace(masked, folder=" · ".join(filter(None, facts)))
        return f"<style>{stylesheet()}</style>{framed(turns, about, heading=True)}"

    def _place(self) -> dict[str, object]:
        return {"session_id": self.conversation.session_id, "project": self.conversation.folder}

    def _todos(self) -> list[Todo]:
        return next((turn.todos for turn in reversed(self.conversation.turns) if turn.todos), [])


class RunTurn:
    """One recorded turn, with the attributes of a live one."""

    replayed = True

    def __init__(self, conversation: Conversation, record: Turn) -> None:
        self._conversation, self.record = conversation, record
        self.prompt, self.cost_usd = record.prompt, record.usage.cost_usd

    @property
    def status(self) -> TurnStatus:
        return self.record.status

    @property
    def text(self) -> str:
        """The answer, as it was recorded."""
        if has_mask(self.record.text):
            warnings.warn(MASKED_ANSWER, ChatWarning, stacklevel=2)
        return self.record.text

    @property
    def value(self) -> Any:
        """The JSON that a schema asked for."""
        if has_mask(msgspec.json.encode(self.record.value)):
            raise ReplayError(
                "Part of this value was masked when it was recorded, so it is not the real one. "
                "`.record.value` has it with the masks."
            )
        return self.record.value

    @property
    def tool_calls(self) -> pd.DataFrame:
        from opencli_nb.catalog.frames import tool_calls_frame

        return _shown(tool_calls_frame(self._conversation, [self.record]))

    @property
    def changes(self) -> pd.DataFrame:
        from opencli_nb.catalog.frames import changes_frame

        return _shown(changes_frame(self._conversation, [self.record]))

    def __repr__(self) -> str:
        return f"<Recorded turn: {shown_text(self.record.text, 200)!r}>"


def _shown(frame: pd.DataFrame) -> pd.DataFrame:
    from opencli_nb.masking.shown_tables import shown_table

    return shown_table(frame)
