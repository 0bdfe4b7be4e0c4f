"""A chat's tracker, seen from the runner: its calls block, so each goes to a worker thread."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from opencli_nb.agent.modes import Policy
from opencli_nb.cells.labs import unsaved_files
from opencli_nb.conversation.model import Step, Turn
from opencli_nb.conversation.tools import ToolCall
from opencli_nb.logs import log
from opencli_nb.transcripts.reader import reported_changes

if TYPE_CHECKING:
    from opencli_nb.file_changes.tracking import Span, Tracker

T = TypeVar("T")


class ChangeTracking:
    """A snapshot that fails costs the turn its list of changes, but never the turn."""

    def __init__(
        self, chat_id: str, policy: Callable[[], Policy], cells: Callable[[], Sequence[Span]]
    ) -> None:
        self.on = True
        self._chat_id = chat_id
        self._policy = policy
        self._cells = cells
        self._tracker: tuple[Path, Tracker] | None = None
        self._one_at_a_time = asyncio.Lock()
        self._failure = ""

    @property
    def has_loose_ends(self) -> bool:
        return bool(self._tracker and self._tracker[1].has_loose_ends)

    @property
    def needs_audit(self) -> bool:
        return bool(self._tracker and self._tracker[1].needs_audit)

    async def before_tool(self, step_id: str, call: ToolCall) -> None:
        await self.attempt(lambda tracker: tracker.before_tool(step_id, call))

    async def withdraw_tool(self, step_id: str) -> None:
        await self.attempt(lambda tracker: tracker.withdraw_tool(step_id))

    async def after_tool(self, step_id: str) -> None:
        await self.attempt(lambda tracker: tracker.after_tool(step_id))

    async def unrestorable(self, call: ToolCall) -> list[str]:
        return await self.attempt(lambda tracker: tracker.unrestorable(call)) or []

    async def finish(self, turn: Turn, session_id: str | None, number: int) -> None:
        turn.changes = reported_changes(turn, self._policy().folder)
        await self.attempt(lambda tracker: tracker.finish(turn, session_id, number))
        if self._failure:
            text = (
                f"The folder could not be snapshotted ({self._failure}), so changes made by "
                "commands are not listed and this turn cannot be reverted."
            )
            turn.steps.append(Step(id=f"{turn.id}-snapshot", kind="notice", text=text))
            self._failure = ""

    async def audit(self, turn: Turn, session_id: str | None, number: int) -> bool:
        return bool(await self.attempt(lambda tracker: tracker.audit(turn, session_id, number)))

    async def run(self, work: Callable[[Tracker], T]) -> T:
        async with self._one_at_a_time:
            return await asyncio.to_thread(lambda: work(self._open()))

    async def attempt(self, work: Callable[[Tracker], T]) -> T | None:
        if self.on and not self._failure:
            try:
                return await asyncio.shield(self.run(work))  # a stop must not let two run at once
            except Exception as error:
                log.info("The folder could not be snapshotted", exc_info=True)
                self._failure = str(error)
        return None

    def _open(self) -> Tracker:
        from opencli_nb.file_changes.tracking import Tracker

        policy = self._policy()
        folder = policy.folder
        if not self._tracker or self._tracker[0] != folder:
            self._tracker = folder, Tracker(folder, self._chat_id, None, self._cells, unsaved_files)
        self._tracker[1].notebook = policy.notebook  # it may have been renamed
        return self._tracker[1]
