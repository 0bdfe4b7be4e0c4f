"""A program's end of the protocol, which a `Chat` and its turns share."""

import warnings
import weakref
from collections import deque
from contextlib import suppress
from typing import cast

from opencli_nb.agent import runner
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.person import Person
from opencli_nb.chat.protocol import Event, SaveTried, TurnEnded
from opencli_nb.conversation.model import Turn
from opencli_nb.errors import ChatWarning, frames_to_caller
from opencli_nb.recording.notices import is_notice
from opencli_nb.wire.messages import Command, ReplyT


class Caller:
    """Where no widget shows, it warns of what a widget would say.

    That is heard on the runner, and told on a caller's thread, where a filter may make it an error.
    """

    def __init__(self, chat: ChatLink, person: Person) -> None:
        self.chat = chat
        self.person = person
        self._untold: deque[str] = deque()
        self._not_again: set[str] = set()  # what many turns would only repeat
        self._save_failure = ""
        weakref.finalize(self, _warn, self._untold)  # for a script that never waits

    def do(self, command: Command[ReplyT]) -> ReplyT:
        """On the runner, which must not block, a slow command gives the future of its reply."""
        reply = self.chat.submit(command)
        if runner.on_runner() and not reply.done():
            return cast(ReplyT, reply)
        result = reply.result()
        self.warn()
        return result

    def is_ending(self) -> bool:
        """Whether an interrupt was the start of a restart, which is no wish to stop the agent."""
        return not runner.on_runner() and self.person.is_leaving()

    def warn(self) -> None:
        if not runner.on_runner():
            _warn(self._untold)

    def take_untold(self) -> list[str]:
        """For whoever warns in its place."""
        untold = list(self._untold)
        self._untold.clear()
        return untold

    def hear(self, event: Event) -> None:
        match event:
            case SaveTried(failure):
                with suppress(ValueError):  # there was none, or it has been told
                    self._untold.remove(self._save_failure)
                self._save_failure = failure
                self._add(failure)
            case TurnEnded() if self.person.sees(self.chat):
                self._untold.clear()
            case TurnEnded(turn):
                self._pass_on_notices(turn)

    def _pass_on_notices(self, turn: Turn) -> None:
        if turn.fallback_from:
            self._add(f"Claude Code fell back from {turn.fallback_from}, so {turn.model} answered.")
        self._add(plan_note := self.chat.state.plan_note)
        self._not_again.add(plan_note)
        if self.chat.state.record:
            for step in filter(is_notice, turn.steps):
                self._add(step.text)
                if step.status != "error":
                    self._not_again.add(step.text)

    def _add(self, text: str) -> None:
        if text and text not in self._not_again and text not in list(self._untold):
            self._untold.append(text)


def _warn(texts: deque[str]) -> None:
    while texts:
        try:
            text = texts.popleft()
        except IndexError:  # another thread is telling it
            return
        warnings.warn(text, ChatWarning, stacklevel=frames_to_caller("opencli_nb."))
