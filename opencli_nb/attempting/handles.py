"""What a program holds of attempts. Each reads the stored record, so any process sees the same."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self, SupportsIndex

from opencli_nb.attempting import applying, running
from opencli_nb.attempting.applying import ApplyReport
from opencli_nb.attempting.chats import chat_to_go_on_with
from opencli_nb.attempting.discarding import discard
from opencli_nb.attempting.records import Check, load_record
from opencli_nb.attempting.screen import this_screen
from opencli_nb.attempting.summary import AttemptStatus, Summary, status_now, summarise
from opencli_nb.attempting.waiting import undisturbed, wait_for
from opencli_nb.chat.chat import Chat, handle_on
from opencli_nb.chat.program import this_program
from opencli_nb.conversation.model import Conversation, Turn
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.reports import RevertReport
from opencli_nb.masking.shown_text import shown_text

if TYPE_CHECKING:
    import pandas as pd


class Attempt:
    """One try at the task, in its own copy of the folder."""

    def __init__(self, set_id: str, number: int) -> None:
        self._set_id = set_id
        self.number = number

    @property
    def chat(self) -> Chat:
        """Its conversation, to read or to go on with. Later turns work in the copy too."""
        program = this_program()
        link = chat_to_go_on_with(self._set_id, self.number, program)
        link.runs_here |= program.runs_chats
        return handle_on(link)

    @property
    def folder(self) -> Path:
        """Where it works, in its copy."""
        return load_record(self._set_id).folder_in_copy(self.number)

    @property
    def status(self) -> AttemptStatus:
        return status_now(load_record(self._set_id), self.number, this_program())

    @property
    def answer(self) -> str:
        """The agent's latest."""
        return self._summary().answer

    @property
    def passed(self) -> bool | None:
        """What the check says. None if it has not judged the files as they are now."""
        return self._summary().passed

    @property
    def check(self) -> Check | None:
        """The latest run of the check, with its `status`, `exit_code`, `output` and `duration`."""
        return self._summary().check

    @property
    def changes(self) -> pd.DataFrame:
        """Every file that differs from how its copy began, with its diff."""
        from opencli_nb.catalog.frames import changes_frame

        record = load_record(self._set_id)
        summary = summarise(record, self.number, this_program())
        if summary.changes is None:
            raise OpencliError(summary.error or f"Attempt {self.number} is still under way.")
        whole = Conversation(folder=record.top, turns=[Turn(id="", changes=summary.changes)])
        unknown = ["session_id", "agent_id", "turn", "timestamp", "tool_use_id", "uncertain"]
        return changes_frame(whole).drop(columns=unknown)

    def run_check(self) -> Check:
        """Run the check again, as after more turns, and wait for it. An interrupt stops it."""
        program = this_program()
        try:
            running.check_again(self._set_id, self.number, program).result()
        except KeyboardInterrupt:
            self.stop()
            raise
        check = load_record(self._set_id).attempts[self.number].check
        assert check
        return check

    def apply(self, *, overwrite: bool = False) -> ApplyReport:
        """Bring its changes into your folder, merged with what has changed there since.

        Raises `ApplyError`, and changes nothing, unless all of them can come.

        Args:
            overwrite: Where both changed the same lines or binary file, take the attempt's file.
        """
        arguments = self._set_id, self.number, this_program()
        return undisturbed(lambda: applying.apply(*arguments, overwrite=overwrite))

    def revert(self, *paths: str | os.PathLike[str]) -> RevertReport:
        """Take back the latest `apply()`, as `Turn.revert` takes back a turn.

        Args:
            *paths: Only these files or folders.
        """
        arguments = self._set_id, self.number, this_program(), [*map(str, paths)]
        return undisturbed(lambda: applying.revert(*arguments))

    def stop(self) -> None:
        """End its turn or its check. What it has done stays in its copy."""
        running.stop(load_record(self._set_id), [self.number], this_program())

    def discard(self, *, force: bool = False) -> None:
        """Remove its copy. Refused if that has unapplied work, unless another attempt was applied.

        Args:
            force: Remove it even so.
        """
        undisturbed(lambda: discard(self._set_id, [self.number], this_program(), force=force))

    def _summary(self) -> Summary:
        return summarise(load_record(self._set_id), self.number, this_program())

    def __repr__(self) -> str:
        return f"<Attempt {self.number} of {self._set_id}: {self.status}>"


class Attempts:
    """The attempts at one task, numbered from 0. As a cell's value it is a widget."""

    def __init__(self, set_id: str) -> None:
        record = load_record(set_id)
        self.id = record.id
        self.prompt = record.prompt
        self.folder = Path(record.folder)
        self._all = [Attempt(record.id, attempt.number) for attempt in record.attempts]

    @property
    def frame(self) -> pd.DataFrame:
        """One row for each attempt, as it stands now."""
        from opencli_nb.attempting.tables import attempts_frame

        record = load_record(self.id)
        return attempts_frame([summarise(record, each.number, this_program()) for each in self])

    def wait(self, timeout: float | None = None) -> Self:
        """Block until all turns and checks are over. An interrupt stops them.

        Args:
            timeout: Seconds after which to raise `TimeoutError`. The attempts go on.
        """
        program = this_program()
        try:
            with this_screen().watching(self.id):
                wait_for(self.id, program, timeout)
        except KeyboardInterrupt:
            if not program.person.is_leaving():
                self.stop()
            raise KeyboardInterrupt(
                f'The attempts were stopped. `oc.load_attempts("{self.id}")` has their work.'
            ) from None
        return self

    def stop(self) -> None:
        """End all turns and checks. What was done stays in the copies."""
        running.stop(load_record(self.id), range(len(self)), this_program())

    def discard(self, *, force: bool = False) -> None:
        """Remove all copies. Refused if none was applied, or the applied one has more work since.

        Args:
            force: Remove them even so.
        """
        undisturbed(lambda: discard(self.id, range(len(self)), this_program(), force=force))

    def __len__(self) -> int:
        return len(self._all)

    def __iter__(self) -> Iterator[Attempt]:
        return iter(self._all)

    def __getitem__(self, number: SupportsIndex) -> Attempt:
        if not -len(self) <= operator.index(number) < len(self):
            raise IndexError(f"There is no attempt {number}. They go from 0 to {len(self) - 1}.")
        return self._all[number]

    def _ipython_display_(self) -> None:
        this_screen().show(self.id, repr(self))

    def __repr__(self) -> str:
        statuses = ", ".join(attempt.status for attempt in self)
        return f"<Attempts {self.id} {shown_text(self.prompt, 60)!r}: {statuses}>"
