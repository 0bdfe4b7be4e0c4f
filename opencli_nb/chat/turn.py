"""The handle on one turn of a chat, running or over."""

from __future__ import annotations

import asyncio
import concurrent.futures
import os
from collections.abc import Generator
from typing import Any, Self

from opencli_nb.agent import runner
from opencli_nb.chat import protocol
from opencli_nb.chat.caller import Caller
from opencli_nb.chat.composing import compose_retry
from opencli_nb.chat.setup import TypedAnswer
from opencli_nb.chat.turn_result import TurnResult
from opencli_nb.conversation import model
from opencli_nb.conversation.choices import check_model
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.reports import RevertReport

_SECONDS_TO_STOP = 5


class Turn(TurnResult):
    """A prompt and what came of it. `await` it, or call `wait()`."""

    def __init__(self, caller: Caller, record: model.Turn) -> None:
        answer = caller.chat.setup.typed_answers.get(record.id)
        outcome = caller.chat.submit(protocol.WaitFor(record.id))
        super().__init__(record, lambda: caller.chat.conversation, outcome, answer)
        self._caller = caller

    def wait(self, timeout: float | None = None) -> Self:
        """Block until the turn is over. An interrupt stops it.

        Args:
            timeout: Seconds after which to raise `TimeoutError`. The turn goes on. Code that the
                agent is running in this kernel ends first.
        """
        if not self.done:
            self._block(timeout)
        self._caller.warn()
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return self._wait_async().__await__()

    def stop(self) -> None:
        """End this turn, keeping what it has said so far."""
        self._caller.chat.submit(protocol.Stop(self.record.id))
        if not runner.on_runner():
            concurrent.futures.wait([self.future], _SECONDS_TO_STOP)
        self._caller.warn()

    def withdraw(self) -> bool:
        """Take back a message that is queued or was not sent. False if it has already started."""
        return self._caller.do(protocol.Withdraw(self.record.id))

    def revert(self, *paths: str | os.PathLike[str]) -> RevertReport:
        """Put back the files that the turn changed, and report on it.

        Raises `RevertError`, and changes nothing, if later work would be lost or, without `paths`,
        if any part cannot come back.

        Args:
            *paths: Only these files or folders. Without them, changes that are uncertain stay.
        """
        return self._caller.do(protocol.Revert(self.record.id, [*map(str, paths)]))

    def undo_revert(self, *paths: str | os.PathLike[str]) -> RevertReport:
        """Bring back what a revert took away.

        Args:
            *paths: Only these files or folders.
        """
        return self._caller.do(protocol.UndoRevert(self.record.id, [*map(str, paths)]))

    def retry(
        self, prompt: str | None = None, model: str | None = None, revert: bool = True
    ) -> Turn:
        """Take back this turn and the later ones, ask again, and wait as `ask` does.

        Raises `RevertError`, and changes nothing, if their changes cannot all go back.

        Args:
            prompt: In place of its own. What was attached goes with it.
            model: The chat goes on with this one.
            revert: Also take back what those turns did to files and cells.
        """
        return begin_retry(self, prompt, model, revert).wait().check()

    @property
    def replaced(self) -> list[model.Replaced]:
        """The turns that have stood in this one's place, one entry for each time, oldest first."""
        return list(self.record.replaced)

    def bring_back(self, which: int = -1, *, revert: bool = True) -> Turn:
        """Swap this turn and the later ones for those that it replaced, and return their first.

        Args:
            which: Their place in `replaced`. By default the latest.
            revert: Also swap what the two did to files and cells.
        """
        count = len(self.record.replaced)
        if not count:
            raise OpencliError("This turn has replaced none. Use the one that `retry()` returned.")
        if not isinstance(which, int) or not -count <= which < count:
            raise OpencliError(f"`which` is a place in `turn.replaced`, from 0 to {count - 1}.")
        turn_id = self._caller.do(protocol.BringBack(self.record.replaced[which], bool(revert)))
        return Turn(self._caller, self._caller.chat.turn(turn_id))

    def _repr_html_(self) -> str | None:
        from opencli_nb.catalog.shown import ShownConversation

        if not self.done:
            return None  # the picture would go stale; the chat's widget shows it live
        whole = self._conversation()
        shown = ShownConversation(folder=whole.folder, turns=[self.record], scripted=whole.scripted)
        return shown._repr_html_()

    def _block(self, timeout: float | None) -> None:
        if runner.on_runner():
            raise OpencliError("Waiting here would block every chat. Use `await turn`.")
        try:
            self._caller.chat.submit(protocol.WaitFor(self.record.id, awaited=True))
            self._caller.person.wait(self._caller.chat, self.future, timeout)
        except KeyboardInterrupt:
            if not self._caller.is_ending():
                self.stop()
            raise
        except TimeoutError:
            self._caller.chat.submit(protocol.WaitFor(self.record.id, awaited=False))
            raise TimeoutError(f"The turn is still running after {timeout:g} s.") from None

    async def _wait_async(self) -> Self:
        try:
            if not self.done:
                self._caller.chat.submit(protocol.WaitFor(self.record.id, awaited=True))
                if runner.on_runner():
                    await asyncio.wrap_future(self.future)
                else:
                    await self._caller.person.wait_async(self._caller.chat, self.future)
        except (asyncio.CancelledError, KeyboardInterrupt):
            if not self._caller.is_ending():
                self._caller.chat.submit(protocol.Stop(self.record.id))
            raise
        self._caller.warn()
        return self


def begin_turn(
    caller: Caller, command: protocol.Send | protocol.AllowRefused | protocol.Retry
) -> Turn:
    link = caller.chat

    def begin() -> tuple[Turn, concurrent.futures.Future[str]]:
        link.runs_here = True
        record, arrived = link.begin(command)
        return Turn(caller, record), arrived

    command.attended = runner.on_runner() or caller.person.can_answer(link)
    turn, arrived = runner.call(begin)
    if not runner.on_runner():
        try:
            arrived.result()  # the service may have to start first
        except KeyboardInterrupt:
            turn.stop()
            raise
    caller.person.has_sent(link)
    return turn


def begin_retry(turn: Turn, prompt: str | None, model: str | None, revert: bool) -> Turn:
    caller = turn._caller  # noqa: SLF001 (this module is its home)
    setup = caller.chat.setup
    retry = protocol.Retry(turn.record.id, prompt, model=check_model(model), revert=bool(revert))
    if answer := setup.typed_answers.get(turn.record.id):
        setup.typed_answers[retry.new_id] = TypedAnswer(answer.schema)
    return begin_turn(caller, compose_retry(caller.chat, setup.kernel, retry))
