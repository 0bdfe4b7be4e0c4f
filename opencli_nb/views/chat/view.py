"""Keeps a page's picture of a chat up to date. widgets/chat/view.js is the other end."""

from __future__ import annotations

import time
from collections.abc import Callable
from weakref import WeakSet

from opencli_nb.agent.modes import DESCRIPTIONS
from opencli_nb.chat.messages import Message
from opencli_nb.chat.protocol import (
    Event,
    Owner,
    StateChanged,
    StepChanged,
    TurnChanged,
    TurnRemoved,
)
from opencli_nb.conversation.model import Turn
from opencli_nb.render.cards import card_html
from opencli_nb.render.elements import home_shortened
from opencli_nb.render.live import LiveThread, Part
from opencli_nb.views.chat import protocol
from opencli_nb.views.chat.actions import ChatActions
from opencli_nb.views.chat.protocol import ChatSnapshot, ChatUpdate, Layout, ViewState
from opencli_nb.views.updates import Updates

PAGE_STEPS = 150  # turns are shown a page at a time, until they have about this many steps

_views: WeakSet[ChatView] = WeakSet()


def views_of(chat: Owner) -> list[ChatView]:
    return [view for view in _views if view.chat is chat]


class ChatView:
    """Lives on the runner. Every page that shows it gets the same numbered updates."""

    def __init__(
        self,
        chat: Owner,
        send: Callable[[Message], None],
        layout: Layout = "chat",
        turn_id: str | None = None,
    ) -> None:
        self.chat, self.layout = chat, layout
        self.showing = True  # until a page says that it has let go
        self.place = ""  # names the output that shows it, and is the same after a rerun
        self._updates = Updates(send, self._collect)
        self._own = {turn_id}  # in a cell: its turn, and those that its buttons began
        self._actions = ChatActions(chat, self._schedule, self._adopt)
        self._thread = LiveThread()
        self._state: ViewState | None = None  # None until a page asks: nothing is drawn for nobody
        self._cards: dict[str, Part] = {}
        self._earlier: set[str] = set()  # ids of the turns before the first page
        self._stale: dict[str, tuple[Turn, set[str] | None]] = {}  # None: all of the turn
        self._removals: list[Part] = []
        self._state_is_stale = self._is_history = False
        self._wants_earlier = False
        self._unsubscribe = chat.subscribe(self._on_event)
        _views.add(self)

    def close(self) -> None:
        self._unsubscribe()
        _views.discard(self)
        self._updates.close()

    async def handle(self, command: protocol.ChatCommand) -> object:
        """Answer a page's command."""
        self.showing = not isinstance(command, protocol.Leave)
        match command:
            case protocol.Leave():
                pass
            case protocol.GetChat():
                return self._snapshot()
            case protocol.ShowEarlier():
                self._wants_earlier = self._state_is_stale = True
                self._updates.flush()
            case protocol.Expand():
                if turn_id := self._thread.expand(command.key):
                    self._mark(self.chat.turn(turn_id))
            case _:
                return await self._actions.handle(command)
        return None

    def turns(self) -> list[Turn]:
        """The turns that this view is about."""
        turns = list(self.chat.conversation.turns)
        if self.layout == "chat":
            return turns
        own, following = [], False
        for turn in turns:
            if turn.prompt:  # one without is the sequel of the turn before it
                following = turn.id in self._own
            if following:
                own.append(turn)
        return own

    def _on_event(self, event: Event) -> None:
        if self._state is None:
            return
        match event:
            case StateChanged() if not self._is_history:  # a long notebook has many such views
                self._schedule()
            case TurnRemoved(turn):
                self._stale.pop(turn.id, None)
                self._removals += self._thread.remove(turn)
                self._schedule()
            case TurnChanged(turn) if self._thread.has(turn) or self._may_add(turn):
                self._mark(turn)
            case StepChanged(turn_id, step) if self._thread.has(turn := self.chat.turn(turn_id)):
                self._mark(turn, step.id)

    def _may_add(self, turn: Turn) -> bool:
        return not self._is_history or not turn.prompt

    def _adopt(self, turn: Turn) -> None:
        self._own.add(turn.id)
        self._mark(turn)

    def _mark(self, turn: Turn, step_id: str | None = None) -> None:
        _, steps = self._stale.get(turn.id, (turn, set()))
        self._stale[turn.id] = turn, None if steps is None or step_id is None else {*steps, step_id}
        self._schedule(
            state=turn.finished or step_id is None
        )  # a subagent may be working on in a finished turn

    def _schedule(self, *, state: bool = True) -> None:
        self._state_is_stale |= state
        if self._state is not None:
            self._updates.schedule()

    def _collect(self) -> ChatUpdate | None:
        parts, self._removals = self._removals, []
        stale, self._stale = self._stale, {}
        self._thread.folder = str(self.chat.state.folder)
        for turn, steps in stale.values():
            if self._thread.has(turn) or self._is_new(turn):
                parts += self._thread.draw(turn, steps)
        earlier = self._draw_page() if self._wants_earlier else []
        self._wants_earlier = False
        state = None
        if self._state_is_stale:
            parts += self._draw_cards()
            before = self._state
            if self._refresh_state() != before:
                state = self._state
        return ChatUpdate(parts, earlier, state) if parts or earlier or state else None

    def _is_new(self, turn: Turn) -> bool:
        return turn.id not in self._earlier and any(turn is own for own in self.turns())

    def _snapshot(self) -> ChatSnapshot:
        if self._state is None:
            self._earlier = {turn.id for turn in self.turns()}
            self._draw_page()
            self._draw_cards()
            self._state = self._refresh_state()
        else:
            self._state_is_stale = True
            self._updates.flush()
        parts = [*self._thread.parts(self.turns()), *self._cards.values()]
        return ChatSnapshot(self._updates.number, parts, self._state, time.time())

    def _draw_page(self) -> list[Part]:
        """Draw the newest of the turns that are not shown yet."""
        self._thread.folder = str(self.chat.state.folder)
        page, room = [], PAGE_STEPS
        for turn in reversed(self.turns()):
            if turn.id in self._earlier and (room > 0 or not turn.finished):
                self._earlier.remove(turn.id)
                page.append(turn)
                room -= len(turn.steps) + 2
        return [part for turn in reversed(page) for part in self._thread.draw(turn)]

    def _draw_cards(self) -> list[Part]:
        folder, known = str(self.chat.state.folder), self._cards
        pending = self.chat.state.requests if self._at_work(self.turns()) else []
        self._cards = {}
        for request in (*pending, *self._actions.reconsidered.values()):
            key, refused = f"card:{request.id}", request.id in self._actions.reconsidered
            self._cards[key] = known.get(key) or Part(
                key, "cards", card_html(request, folder, refused=refused)
            )
        gone = [Part(key, "cards", None) for key in known if key not in self._cards]
        return gone + [part for key, part in self._cards.items() if key not in known]

    def _at_work(self, turns: list[Turn]) -> bool:
        """Whether what the chat is doing now concerns this view."""
        return self.layout != "turn" or any(
            not turn.finished or any(step.status == "running" for step in turn.steps)
            for turn in turns
        )

    def _draft_key(self) -> str:
        """What the browser keeps the draft under. An unnamed chat's id ends with a rerun."""
        chat = self.chat.state.header
        if chat.name:
            return chat.id
        return self.place or next(iter(chat.session_ids), chat.id)

    def _refresh_state(self) -> ViewState:
        chat, turns, everything = self.chat.state, self.turns(), self.chat.conversation.turns
        at_work = self._at_work(turns)
        latest = self.layout == "chat" or bool(turns and turns[-1] is everything[-1])
        running = next((turn for turn in reversed(everything) if turn.status == "running"), None)
        begun = any(turn.steps or not turn.finished for turn in turns)
        self._state_is_stale = False
        self._is_history = not at_work and not latest
        self._state = ViewState(
            layout=self.layout,
            draft_key=self._draft_key(),
            title=chat.title or chat.header.name or "",
            folder=home_shortened(chat.folder),
            folder_is_open=not begun or not chat.folder.is_dir(),
            mode=chat.header.mode,
            modes=DESCRIPTIONS,
            confined=chat.confined,
            kernel=chat.kernel,
            grants=[str(grant) for grant in chat.header.grants],
            scripted=self.chat.conversation.scripted,
            status=chat.status if at_work else "resting",
            activity=chat.activity if at_work else "",
            started=running.started if running and at_work else None,
            finished=sum(turn.finished for turn in turns),
            turns=len(turns),
            earlier=len(self._earlier),
            unseen=latest and chat.header.unseen,
            notes=list(chat.notes) if latest else [],
            untrusted=list(chat.untrusted) if latest else [],
        )
        return self._state
