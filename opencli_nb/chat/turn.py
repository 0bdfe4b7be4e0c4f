"""The handle on one turn, running or over."""

from __future__ import annotations

import asyncio
import concurrent.futures
import os
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Self

from opencli_nb.agent import runner
from opencli_nb.chat.host import current_host
from opencli_nb.chat.job import Job
from opencli_nb.conversation import model
from opencli_nb.conversation.requests import Request
from opencli_nb.errors import AgentError, OpencliError, ReplayError, RevertError
from opencli_nb.masking.shown_text import shown_text

if TYPE_CHECKING:
    import pandas as pd

    from opencli_nb.chat.driver import Driver
    from opencli_nb.file_changes.revert import RevertReport
    from opencli_nb.file_changes.revert_preview import PreviewRow
    from opencli_nb.file_changes.tracking import Tracker

_SECONDS_TO_STOP = 5


class Turn:
    """A prompt and what came of it. `await` it, or call `wait()`."""

    def __init__(self, driver: Driver, job: Job) -> None:
        self._driver, self._job = driver, job
        self.record: model.Turn = job.record
        self.future: Future[None] = job.future

    @property
    def prompt(self) -> str:
        return self.record.prompt

    @property
    def status(self) -> model.TurnStatus:
        return self.record.status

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
    def error(self) -> str:
        return self.record.error

    @property
    def value(self) -> Any:
        """What `schema=` asked for. Waits for it, and raises if the turn gave none."""
        if not self._job.schema:
            return self.record.value
        self.wait().check()
        return self._job.value

    @property
    def cost_usd(self) -> float | None:
        """An estimate at list prices; None while it is unknown."""
        return self.record.usage.cost_usd

    @property
    def replayed(self) -> bool:
        return self.record.replayed is not None

    @property
    def session_id(self) -> str | None:
        return self._job.session_id or self._driver.state.header.session_id

    @property
    def denied(self) -> list[Request]:
        """What was refused. `chat.allow(request)` allows one and continues."""
        return [step.request for step in self.record.steps if step.request]

    @property
    def tool_calls(self) -> pd.DataFrame:
        from opencli_nb.catalog.frames import tool_calls_frame
        from opencli_nb.masking.shown_tables import shown_table

        return shown_table(tool_calls_frame(self._driver.state.conversation, [self.record]))

    @property
    def changes(self) -> pd.DataFrame:
        """Every file that changed during the turn, with its diff."""
        from opencli_nb.catalog.frames import changes_frame
        from opencli_nb.masking.shown_tables import shown_table

        return shown_table(changes_frame(self._driver.state.conversation, [self.record]))

    def frame(self) -> pd.DataFrame:
        """A value that is a list of records, as a DataFrame."""
        from opencli_nb.values.schemas import records_frame

        schema = self._job.schema
        return schema.frame(self.value) if schema else records_frame(self.value)

    def wait(self, timeout: float | None = None) -> Self:
        """Block until the turn is over. An interrupt stops it; a `TimeoutError` does not."""
        if not self.done:
            self._block(timeout)
        self._driver.state.untold.tell()
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return self._wait_async().__await__()

    def check(self) -> Self:
        """Raise `AgentError` unless the turn did what was asked."""
        if self.status == "done":
            return self
        cause = self._job.error
        kind = type(cause) if isinstance(cause, AgentError) else AgentError
        state = "was stopped" if self.status == "stopped" else "is not over yet"
        error = kind(self.error or f"The turn {state}.", self)
        raise error from None if isinstance(cause, OpencliError) else cause

    def stop(self) -> None:
        """End this turn, keeping what it has said so far."""
        runner.call(self._driver.stop, self._job)
        if not runner.on_runner():
            concurrent.futures.wait([self.future], _SECONDS_TO_STOP)
        self._driver.state.untold.tell()

    def withdraw(self) -> bool:
        """Take back a message that is queued or was not sent. False if it has already started."""
        return runner.call(self._driver.withdraw, self._job)

    def revert(self, *paths: str | os.PathLike[str]) -> Any:
        """Put back the files that the turn changed, and report on it.

        Without `paths`, changes that are uncertain stay. With them, only those files or folders
        are put back. Raises `RevertError`, and changes nothing, if later work would be lost or,
        without `paths`, if any part cannot come back.
        """
        names = [*map(str, paths)]
        return self._restore(lambda tracker: tracker.revert(self.record, names, self._later()))

    def undo_revert(self, *paths: str | os.PathLike[str]) -> Any:
        """Bring back what a revert took away: all of it, or just `paths`."""
        return self._restore(lambda tracker: tracker.undo_revert(self.record, [*map(str, paths)]))

    def __repr__(self) -> str:
        said = self.error or self.record.text
        return f"<Turn {self.status}: {shown_text(said, 200)!r}>"

    def _repr_html_(self) -> str | None:
        from opencli_nb.catalog.shown import ShownConversation

        if not self.done:
            return None  # the picture would go stale; the chat's widget shows it live
        whole = self._driver.state.conversation
        shown = ShownConversation(folder=whole.folder, turns=[self.record], scripted=whole.scripted)
        return shown._repr_html_()

    def _block(self, timeout: float | None) -> None:
        if runner.on_runner():
            raise OpencliError("Waiting here would block every chat. Use `await turn`.")
        self._job.awaited = True
        try:
            current_host().wait(self._driver.chat, self.future, timeout)
        except KeyboardInterrupt:
            self.stop()
            raise
        except TimeoutError:
            self._job.awaited = False
            raise TimeoutError(f"The turn is still running after {timeout:g} s.") from None

    async def _wait_async(self) -> Self:
        self._job.awaited = True
        try:
            if runner.on_runner():
                await asyncio.wrap_future(self.future)
            elif not self.done:
                await current_host().wait_async(self._driver.chat, self.future)
        except (asyncio.CancelledError, KeyboardInterrupt):
            runner.soon(self._driver.stop, self._job)
            raise
        self._driver.state.untold.tell()
        return self

    def _later(self) -> dict[str, int]:
        """For each file that a later turn has changed, the number of the last such turn."""
        turns = list(self._driver.state.turns)
        position = next(n for n, turn in enumerate(turns, 1) if turn.id == self.record.id)
        return {
            path: number
            for number, turn in enumerate(turns[position:], position + 1)
            for change in turn.changes
            for path in (change.path, change.old_path)
            if path and not change.reverted
        }

    async def _preview_revert(self) -> list[PreviewRow]:
        """On the runner: what a revert would do to each file."""
        from opencli_nb.file_changes.revert_preview import preview

        await self._ready_to_restore()
        moves = await self._driver.books.run(lambda tracker: tracker.plan_revert(self.record))
        return preview(moves, self._later())

    async def _ready_to_restore(self) -> None:
        if self._driver.busy:
            raise RevertError("The agent is at work in this folder. Stop it, or wait, first.")
        await self._driver.state.read_saved()  # another kernel may have reverted

    def _restore(self, work: Callable[[Tracker], RevertReport]) -> Any:
        """On the runner, which must not block, this returns a future of the report."""
        driver = self._driver

        async def restore() -> object:
            await self._ready_to_restore()
            report = await driver.books.run(work)
            if report.restored:
                driver.state.header.notes_for_agent.append(f"The user did this: {report}")
            driver.state.save(self.record)
            driver.state.turn_changed(self.record)
            return report

        future = runner.submit(restore())
        return future if runner.on_runner() else future.result()
