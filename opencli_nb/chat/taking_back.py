"""Reverting the files and cells of several turns as one, and undoing that."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from opencli_nb.cells.reverting import CellReverter
from opencli_nb.chat.change_tracking import ChangeTracking
from opencli_nb.chat.late_changes import by_earlier_subagents
from opencli_nb.conversation.model import CellChange, Change, Turn
from opencli_nb.errors import RevertError
from opencli_nb.file_changes.reports import RevertReport

# A revert's own way out, which a retry does not have.
_PASS_THE_NAMES = re.compile(r" To (revert|undo the revert of) what can be, pass the names: .*")
_WAY_OUT = (
    " To leave files and cells as they are, go on without reverting (in Python, revert=False)."
)

Places = dict[str, list[int]]


@dataclass
class Work:
    """Some of what these turns changed, by its places in their `changes` and their `cells`."""

    turns: list[Turn]
    files: Places = field(default_factory=dict)
    cells: Places = field(default_factory=dict)

    @classmethod
    def standing(cls, turns: list[Turn]) -> Self:
        """All that is surely their own, and has not been reverted."""
        inherited = set(map(id, by_earlier_subagents(turns)))

        def stays(change: Change) -> bool:
            return bool(change.reverted or change.uncertain or id(change) in inherited)

        work = cls(turns)
        for turn in turns:
            changes = enumerate(turn.changes)
            if files := [n for n, change in changes if not stays(change)]:
                work.files[turn.id] = files
            if cells := [n for n, cell in enumerate(turn.cells) if not cell.reverted]:
                work.cells[turn.id] = cells
        return work

    @property
    def changes(self) -> list[Change]:
        return [turn.changes[n] for turn in self.turns for n in self.files.get(turn.id, ())]

    @property
    def names(self) -> list[str]:
        cells = [cell.name for turn in self.turns for cell in self.cells_of(turn)]
        return list(dict.fromkeys([*cells, *(change.path for change in self.changes)]))

    def cells_of(self, turn: Turn) -> list[CellChange]:
        return [turn.cells[n] for n in self.cells.get(turn.id, ())]


@dataclass
class Exchanger:
    tracking: ChangeTracking
    folder: Path
    later: Mapping[str, int]  # by path, the turn that lists a change which is to stay

    async def exchange(self, going: Work, coming: Work) -> None:
        """Revert the one and bring back the other: all of it or, raising, none."""
        try:
            await self._check_cells(going)
            await self._move(going, undo=False)
            try:
                await self._move(coming, undo=True)
            except RevertError:
                await self._move(going, undo=True)
                raise
        except RevertError as error:
            raise RevertError(_PASS_THE_NAMES.sub("", str(error)) + _WAY_OUT) from None

    async def _check_cells(self, work: Work) -> None:
        """Ahead of the files, as far as no later turn has to go back first."""
        seen: set[tuple[str, str]] = set()
        for turn in reversed(work.turns):
            if cells := [cell for cell in work.cells_of(turn) if (cell.path, cell.id) not in seen]:
                seen |= {(cell.path, cell.id) for cell in cells}
                await _check(CellReverter(turn, self.folder), cells)

    async def _move(self, work: Work, *, undo: bool) -> None:
        await self._move_files(work, undo=undo)  # which is whole or nothing by itself
        try:
            await self._move_cells(work, undo=undo)
        except RevertError:
            await self._move_cells(work, undo=not undo)
            await self._move_files(work, undo=not undo)
            raise

    async def _move_files(self, work: Work, *, undo: bool) -> None:
        as_one = Turn(id="", changes=work.changes)
        if as_one.changes and undo:
            await self.tracking.run(lambda tracker: tracker.undo_revert(as_one))
        elif as_one.changes:
            await self.tracking.run(lambda tracker: tracker.revert(as_one, later=self.later))

    async def _move_cells(self, work: Work, *, undo: bool) -> None:
        for turn in work.turns if undo else reversed(work.turns):
            if cells := [cell for cell in work.cells_of(turn) if cell.reverted == undo]:
                reverter = CellReverter(turn, self.folder, undo)
                await _check(reverter, cells)
                report = RevertReport(undo)
                await reverter.carry_out(cells, report)
                if report.left:
                    raise RevertError(
                        f"Nothing was changed. {RevertReport(undo, left=report.left)}"
                    )


async def _check(reverter: CellReverter, cells: list[CellChange]) -> None:
    refusal, _ = await reverter.refusal(cells)
    if refusal:
        raise RevertError(refusal)
