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
from opencli_nb.conversation.model import Conversation, Mode, Turn
from opencli_nb.errors import ChatWarning, OpencliError, ReplayError
from opencli_nb.masking.redaction import Report, has_mask
from opencli_nb.masking.shown_text import shown_text
from opencli_nb.recording.format import PREVIOUS
from opencli_nb.recording.notices import MASKED_ANSWER
from opencli_nb.recording.recording import Recording, is_recording
from opencli_nb.transcripts.write import write_transcript

if TYPE_CHECKING:
    import pandas as pd

    from opencli_nb.agent.approvals import Approve
    from opencli_nb.chat.chat import Chat

_SHOWN = 20_000  # characters of each output and diff in a cell


class Run:
    """A recording: a folder that `Chat(record=...)` wrote, or an exported `.zip`.

    Opening and showing it runs nothing and writes nothing.

    Args:
        path: The folder or the zip.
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
        return _table("messages", self.conversation)

    def tool_calls(self) -> pd.DataFrame:
        return _table("tool_calls", self.conversation)

    def changes(self) -> pd.DataFrame:
        return _table("changes", self.conversation)

    def usage(self) -> pd.DataFrame:
        return _table("usage", self.conversation)

    def todos(self) -> pd.DataFrame:
        return _table("todos", self.conversation)

    def sessions(self) -> pd.DataFrame:
        from opencli_nb.sharing.tables import sessions

        return sessions(self.conversation, self.cost_usd, self.path)

    def compare(self, other: Run | PathLike) -> pd.DataFrame:
        """One row for each turn: whether the answers, values and files agree, and both costs.

        Args:
            other: Another run, or the path of one.
        """
        from opencli_nb.sharing.tables import compare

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

        Args:
            folder: Holds the inputs, if the recording is not inside it.
            mode: Yours to choose, not the recording's. By default commands run in the sandbox.
            approve: Answers requests, as for a `Chat`.
            tools: The Python functions that the run had.
            model: To use in place of the recorded one.
            budget_usd: The most that the live run may spend.
            keep: A new path at which to save the live run.
        """
        from opencli_nb.chat.options import Options
        from opencli_nb.sharing.verify import verify

        source = absolute(folder) if folder else self.recording.folder or default_folder()
        options = Options(
            mode=mode, model=model, approve=approve, tools=tools, budget_usd=budget_usd
        )
        return verify(self.recording, source, options, absolute(keep) if keep else None)

    def packages(self) -> pd.DataFrame:
        """One row for each package of the run that this Python lacks or has in another version."""
        import pandas as pd

        from opencli_nb.sharing.package_differences import Difference, package_differences

        return pd.DataFrame(package_differences(self.recording), columns=list(Difference._fields))

    def replay(self, folder: PathLike, *, turns: int | None = None) -> Replay:
        """Give a folder the run's inputs, and what each turn left. It prints how packages differ.

        No model is called and no code is run. Raises `ReplayError` at a turn whose inputs differ.

        Args:
            folder: It is made if need be. No content of yours in it is overwritten.
            turns: Only so many, from the first.
        """
        from opencli_nb.sharing.package_differences import packages_note
        from opencli_nb.sharing.replaying import replay_into

        count = len(self.recording.turns) if turns is None else turns
        if not isinstance(count, int) or not 0 <= count <= len(self.recording.turns):
            raise OpencliError(f"`turns` is a number from 0 to {len(self.recording.turns)}.")
        place = absolute(folder)
        replayed = replay_into(self.recording, place, count)
        print(packages_note(self.recording))
        conversation = msgspec.structs.replace(self.conversation, folder=str(place), turns=replayed)
        return Replay(conversation)

    def resume(self, *, folder: PathLike | None = None, **options: Any) -> Chat:
        """A live chat that has this history.

        No file is written: to get the run's files too, `replay` it first.

        Args:
            folder: Where the chat works.
            **options: Those of `Chat`.
        """
        from opencli_nb.chat.chat import Chat

        place = absolute(folder) if folder else default_folder()
        turns = self.recording.conversation(place).turns
        session_id = write_transcript(turns, place, places.claude_home())
        return Chat(resume=session_id, folder=place, **options)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        title = shown_text(self.conversation.title)
        return f"<Run {title!r}: {len(self.conversation.turns)} turns>"

    def _repr_html_(self) -> str:
        from opencli_nb.catalog.shown import shown_conversation
        from opencli_nb.render import words
        from opencli_nb.render.elements import DrawOptions
        from opencli_nb.render.html import framed, stylesheet, turn_html

        facts = [words.counted(len(self.conversation.turns), "turn")]
        for last in self.recording.turns[-1:]:
            facts += [f"recorded {words.date(last.recorded_at)}", last.turn.model]
            facts += [last.cli_version and f"Claude Code {last.cli_version}"]
            facts += [last.commit and f"commit {last.commit[:8]}"]
        if self.masked:
            facts.append(str(self.masked).removesuffix("."))
        options = DrawOptions(folder=self.conversation.folder, limit=_SHOWN)
        masked = shown_conversation(self.conversation, self.recording.folder)
        turns = "".join(turn_html(turn, options) for turn in masked.turns)
        # The heading's place for a folder takes the facts: a recording has no folder.
        about = msgspec.structs.replace(masked, folder=" · ".join(filter(None, facts)))
        return f"<style>{stylesheet()}</style>{framed(turns, about, heading=True)}"


class Replay:
    """What `Run.replay` did. As a cell's value it shows the turns, with the files as written."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self.folder = Path(conversation.folder)
        self.turns = [RunTurn(conversation, turn) for turn in conversation.turns]

    def __repr__(self) -> str:
        return f"<Replay in {shown_text(self.folder.name)}: {len(self.turns)} turns>"

    def _repr_html_(self) -> str:
        from opencli_nb.catalog.shown import ShownConversation

        return ShownConversation(**msgspec.structs.asdict(self._conversation))._repr_html_()


class RunTurn:
    """One recorded turn, with the attributes of a live one."""

    replayed = True

    def __init__(self, conversation: Conversation, record: Turn) -> None:
        self._conversation = conversation
        self.record = record
        self.prompt = record.prompt
        self.status = record.status
        self.cost_usd = record.usage.cost_usd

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
        return self.record.unwrapped_value

    @property
    def tool_calls(self) -> pd.DataFrame:
        return _table("tool_calls", self._conversation, [self.record])

    @property
    def changes(self) -> pd.DataFrame:
        return _table("changes", self._conversation, [self.record])

    def __repr__(self) -> str:
        return f"<Recorded turn: {shown_text(self.record.text, 200)!r}>"


def _table(name: str, conversation: Conversation, turns: list[Turn] | None = None) -> pd.DataFrame:
    from opencli_nb.sharing.tables import table  # and so pandas, which is slow

    return table(name, conversation, turns)
