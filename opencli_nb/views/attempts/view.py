"""Keeps a page's picture of attempts up to date. widgets/dashboard/attempts.js is the other end."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial

from opencli_nb.agent import runner
from opencli_nb.attempting import applying, chats, running
from opencli_nb.attempting.discarding import WouldLoseWork, discard
from opencli_nb.attempting.records import Record, load_record
from opencli_nb.attempting.summary import UNDER_WAY, Summary, activity_of, status_of, summarise
from opencli_nb.attempting.undone import signs_of_undoing
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.program import Program
from opencli_nb.errors import ApplyError, OpencliError
from opencli_nb.text import name_some
from opencli_nb.views.attempts import protocol
from opencli_nb.views.attempts.drawing import card_of, heading_html
from opencli_nb.views.attempts.protocol import AttemptCard, Outcome
from opencli_nb.views.updates import Updates
from opencli_nb.wire.messages import Message

_SECONDS_BETWEEN_LOOKS = 0.3


@dataclass
class _Reading:
    signs: Hashable  # while these stay the same, so does the rest
    links: list[ChatLink]  # held, so that they are not read from their files at each look
    summary: Summary
    card: AttemptCard


class AttemptsView:
    """Lives on the runner. It looks at the record again and again, as any process may change it."""

    def __init__(
        self,
        set_id: str,
        program: Program,
        send: Callable[[Message], None],
        open_chat: Callable[[ChatLink], None],
    ) -> None:
        self.id = set_id
        self.on_change: Callable[[Record, list[Summary]], None] = lambda *_: None  # off the runner
        self._program = program
        self._open_chat = open_chat
        self._updates = Updates(send, self._collect)
        self._pages: set[str] = set()
        self._watching: asyncio.Task[None] | None = None
        self._one_look_at_a_time = asyncio.Lock()
        self._readings: dict[int, _Reading] = {}
        self._heading = ""
        self._problem = ""
        self._told: tuple[list[AttemptCard], str] = [], ""

    async def handle(self, command: protocol.AttemptsCommand) -> object:
        """Answer a page's command."""
        match command:
            case protocol.GetAttempts(page):
                self._pages.add(page)
                await self.look(afresh=True)
                self.watch()
                number = self._updates.number
                return protocol.AttemptsSnapshot(number, self._heading, *self._told)
            case protocol.LeaveAttempts(page):
                self._pages.discard(page)
                return None
            case protocol.OpenAttempt(number):
                self._require([number])
                chat = await asyncio.to_thread(self._chat_to_open, number)
                self._open_chat(chat)
                return chat.id
        try:
            return await asyncio.to_thread(self._act, command)
        finally:
            await self.look(afresh=True)

    def watch(self) -> None:
        """For as long as a page shows them, or one is under way."""
        if self._watching is None or self._watching.done():
            self._watching = runner.spawn(self._keep_looking())

    async def look(self, *, afresh: bool = False) -> None:
        async with self._one_look_at_a_time:
            try:
                await asyncio.to_thread(self._read, afresh)
                self._problem = ""
            except (OpencliError, OSError) as error:
                self._problem = str(error)
            self._updates.flush()

    def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        self._updates.close()

    async def _keep_looking(self) -> None:
        while self._pages or any(r.summary.status in UNDER_WAY for r in self._readings.values()):
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            await self.look()

    def _collect(self) -> protocol.AttemptsUpdate | None:
        before = self._told
        cards = [reading.card for reading in self._readings.values()]
        self._told = cards, self._problem
        if self._told == before:
            return None
        changed = [card for card in cards if card not in before[0]]
        return protocol.AttemptsUpdate(changed, self._problem)

    def _require(self, numbers: list[int]) -> None:
        if unknown := [str(number) for number in numbers if number not in self._readings]:
            raise OpencliError(f"There is no attempt {name_some(unknown)}.")

    # What follows blocks.

    def _read(self, afresh: bool) -> None:
        record = load_record(self.id)
        self._heading = heading_html(record)
        before = self._readings
        readings = {}
        for attempt in record.attempts:
            number = attempt.number
            chat = chats.chat_of(attempt, self._program)
            signs = _signs_of(record, number, chat)
            reading = before.get(number)
            if afresh or reading is None or reading.signs != signs:
                links = chats.chats_in_copy(record, number, self._program)
                summary = summarise(record, number, self._program)
                reading = _Reading(signs, links, summary, card_of(record, summary))
            readings[number] = reading
        self._readings = readings
        summaries = [reading.summary for reading in readings.values()]
        if summaries != [reading.summary for reading in before.values()]:
            self.on_change(record, summaries)

    def _chat_to_open(self, number: int) -> ChatLink:
        """It may be a fork that the card says needs a person."""
        at_work = chats.chat_at_work(load_record(self.id), number)
        return at_work or chats.chat_to_go_on_with(self.id, number, self._program)

    def _act(self, command: protocol.Acting) -> object:
        if isinstance(command, protocol.StopAttempts | protocol.DiscardAttempts):
            self._require(command.attempts)
        else:
            self._require([command.attempt])
        match command:
            case protocol.ApplyAttempt():
                return self._apply(command)
            case protocol.RevertAttempt(number):
                return Outcome(repr(applying.revert(self.id, number, self._program)))
            case protocol.CheckAttempt(number):
                running.check_again(self.id, number, self._program).result()
            case protocol.StopAttempts(numbers):
                running.stop(load_record(self.id), numbers, self._program)
            case protocol.DiscardAttempts(numbers, sure):
                try:
                    discard(self.id, numbers, self._program, force=sure)
                except WouldLoseWork as error:
                    return error.doubt
                return ""
        return None

    def _apply(self, command: protocol.ApplyAttempt) -> Outcome:
        apply = partial(applying.apply, self.id, command.attempt, self._program)
        try:
            return Outcome(repr(apply(overwrite=command.overwrite)))
        except ApplyError as error:
            if not error.conflicts:
                raise
            return Outcome(applying.conflict_text(error.conflicts), has_conflicts=True)


def _signs_of(record: Record, number: int, chat: ChatLink | None) -> Hashable:
    links = chats.open_in_copy(record, number)
    return (
        repr(record.attempts[number]),
        status_of(record, number, chat),
        frozenset(map(activity_of, links)),
        chats.signs_of_work(links),
        chats.is_watched(record, number),  # as by a fork that another process has made
        signs_of_undoing(record, number),
    )
