"""Changes that are made, or found, after their turn is over."""

import asyncio
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass
from itertools import takewhile

from opencli_nb.agent import runner
from opencli_nb.chat.contents import Contents
from opencli_nb.chat.turn_runner import TurnRunner
from opencli_nb.conversation.model import Change, Turn
from opencli_nb.file_changes.private_files import inherit_sharing


@dataclass
class LateChanges:
    """It lives on the runner."""

    chat: TurnRunner
    contents: Contents
    look: asyncio.Task[None] | None = None  # the latest

    def look_after_process(self) -> None:
        """Work that outlasted its turn has ended with `claude`, and no turn will follow from it."""
        self._begin(self._finish_background())

    def audit(self, turn: Turn) -> None:
        self._begin(self._audit(turn))

    def hand_on(self, turn: Turn) -> None:
        """Of what this turn has found, a subagent's work goes to the turn that started it."""
        for earlier in _give_to_their_turns(turn, self.contents.turns):
            self.contents.save(earlier)
            self.contents.turn_changed(earlier)

    def _begin(self, look: Coroutine[None, None, None]) -> None:
        self.look = runner.spawn(look)
        self.look.add_done_callback(lambda _: self.contents.changed())

    async def _finish_background(self) -> None:
        chat = self.chat
        turn = next((turn for turn in reversed(chat.turns) if turn.steps), None)
        if turn:
            cost_before = turn.usage.cost_usd or 0
            await chat.count_unreported(turn)
            chat.spent += (turn.usage.cost_usd or 0) - cost_before
            place = chat.header.session_id, chat.number_of(turn)
            await chat.tracking.attempt(lambda tracker: tracker.finish_background(turn, *place))
            await self._save(turn)

    async def _audit(self, turn: Turn) -> None:
        chat = self.chat
        if await chat.tracking.audit(turn, chat.header.session_id, chat.number_of(turn)):
            await self._save(turn)

    async def _save(self, turn: Turn) -> None:
        inherit_sharing(turn, self.contents.turns)
        self.hand_on(turn)
        self.contents.save(turn)
        self.contents.turn_changed(turn)
        await self.chat.tracking.attempt(lambda tracker: tracker.write_down())


def by_earlier_subagents(turns: list[Turn]) -> list[Change]:
    """What these turns list, though a subagent from before them did it."""
    calls = {step.id for turn in turns for step in turn.steps}
    changes = (change for turn in turns for change in turn.changes)
    return [change for change in changes if change.agent_id and change.tool_use_id not in calls]


def keep_subagents_work(contents: Contents, going: list[Turn]) -> dict[str, int]:
    """The turn ahead of those that are going takes it over, unless it lies on top of their own.

    Returns the files where it does, each with the number of the turn that lists that.
    """
    kept = list(takewhile(lambda turn: turn is not going[0], contents.turns))
    inherited = set(map(id, by_earlier_subagents(going)))
    if not (kept and inherited):
        return {}
    heir = kept[-1]
    beneath: set[str] = set()
    on_top: dict[str, int] = {}
    for number, turn in enumerate(going, len(kept) + 1):
        staying = []
        for change in turn.changes:
            if id(change) in inherited and beneath.isdisjoint(change.paths):
                heir.changes = [*heir.changes, change]
                continue
            staying.append(change)
            paths = () if change.reverted else change.paths
            beneath.update(paths)
            if id(change) in inherited:
                on_top |= dict.fromkeys(paths, number)
        turn.changes = staying
    contents.save(heir, *going)
    for turn in (heir, *going):
        contents.turn_changed(turn)
    return on_top


def _give_to_their_turns(turn: Turn, turns: Sequence[Turn]) -> list[Turn]:
    """Returns the earlier turns that had a part in what `turn` found.

    A file that a later turn has changed too stays where it is, as changes are reverted in order.
    """
    calls = {change.tool_use_id for change in turn.changes} - {step.id for step in turn.steps}
    gained: list[Turn] = []
    for place, earlier in enumerate(turns if calls - {None} else ()):
        agents = {step.id: step.agent_id for step in earlier.steps if step.id in calls}
        theirs = [c for c in turn.changes if c.tool_use_id in agents and not c.uncertain]
        if not theirs:
            continue
        later = (change for other in turns[place + 1 :] for change in other.changes)
        shared = {path for c in later if c.tool_use_id not in agents for path in c.paths}
        for change in theirs:
            change.agent_id = agents[change.tool_use_id or ""]
        moving = {id(change): change for change in theirs if shared.isdisjoint(change.paths)}
        earlier.changes = [*earlier.changes, *moving.values()]
        turn.changes = [change for change in turn.changes if id(change) not in moving]
        gained.append(earlier)
    return gained
