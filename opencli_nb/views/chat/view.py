"""Keeps a page's picture of a chat up to date. widgets/chat/view.js is the other end."""

from __future__ import annotations

import asyncio
import shlex
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from weakref import WeakSet

from opencli_nb.agent.modes import DESCRIPTIONS
from opencli_nb.chat import protocol as owner
from opencli_nb.chat.protocol import Owner, reply_to
from opencli_nb.conversation.model import Step, Turn
from opencli_nb.conversation.requests import Allow, Request
from opencli_nb.errors import OpencliError
from opencli_nb.render.cards import banners_html, card_html, needs_card
from opencli_nb.render.elements import home_shortened
from opencli_nb.render.live import LiveThread, Part
from opencli_nb.render.markdown import load_parser
from opencli_nb.values.attachments import in_full
from opencli_nb.views.chat import completion, protocol, side_panel, steering
from opencli_nb.views.chat.places import MOVING, place_of
from opencli_nb.views.chat.protocol import ChatSnapshot, ChatUpdate, Layout, ViewState
from opencli_nb.views.downloads import exported_file, formats, inputs_preview
from opencli_nb.views.protocol import ListFormats
from opencli_nb.views.updates import Updates
from opencli_nb.wire.messages import Command, Message

PAGE_STEPS = 150  # turns are shown a page at a time, until they have about this many steps
_GONE = "This cell’s message is no longer in the chat. It was withdrawn, or taken back by a retry."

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
        self.chat = chat
        self.layout = layout
        self.showing = True  # until a page says that it has let go
        self.place = ""  # names the output that shows it, and is the same after a rerun
        self.blank_draft_key = ""  # a chat with no turns is not saved, but its draft is to last
        self.open_fork: Callable[[str], Awaitable[object]] | None = None  # given its id
        self._updates = Updates(send, self._collect)
        self._own = {turn_id}  # in a cell: its turn, and those that its buttons began
        self._reconsidered: dict[str, Request] = {}  # refused requests that have a card again
        self._thread = LiveThread(lambda: chat.folder)
        self._state: ViewState | None = None  # None until a page asks: nothing is drawn for nobody
        self._cards: dict[str, Part] = {}
        self._earlier: set[str] = set()  # ids of the turns before the first page
        self._stale: dict[str, tuple[Turn, set[str] | None]] = {}  # None: all of the turn
        self._removals: list[Part] = []
        self._state_is_stale = False
        self._is_history = False  # a cell's turn that has ended, and is not the chat's last
        self._has_lost_a_turn = False  # of its own
        self._wants_earlier = False
        self._answering = ""  # the latest turn to have shown some text
        self._unsubscribe = chat.subscribe(self._on_event)
        _views.add(self)

    def close(self) -> None:
        self._unsubscribe()
        _views.discard(self)
        self._updates.close()

    async def handle(self, command: protocol.ChatCommand) -> object:
        """Answer a page's command."""
        chat = self.chat
        self.showing = True
        match command:
            case protocol.Leave():
                self.showing = False
            case owner.Warm():
                await asyncio.gather(reply_to(chat, command), asyncio.to_thread(load_parser))
            case protocol.GetChat():
                return self._snapshot()
            case protocol.ShowEarlier():
                self._wants_earlier = True
                self._state_is_stale = True
                self._updates.flush()
            case protocol.Expand(key):
                if turn_id := self._thread.expand(key):
                    self._mark(chat.turn(turn_id))
            case protocol.Complete(trigger, typed):
                return await completion.complete(chat, trigger, typed)
            case protocol.GetStepCode(step_id):
                return _code_of(chat, step_id)
            case protocol.GetPanel("environment"):
                return await side_panel.about_the_agent(chat)
            case protocol.GetPanel():
                return await side_panel.about_the_work(chat, since_commit=command.since_commit)
            case protocol.TakeBack(turn_id):
                return await _take_back(chat, turn_id)
            case protocol.Reconsider(request_id):
                await self._reconsider(_refused_request(chat, request_id))
            case protocol.ReportInWords(owner.Revert(paths=[])):  # which would mean all of them
                raise OpencliError("Tick the files to revert.")
            case protocol.ReportInWords(reverting):
                return str(await reply_to(chat, reverting))
            case ListFormats():
                return formats()
            case protocol.ExportChat(suffix, draft):
                title = chat.state.title
                return await asyncio.to_thread(exported_file, chat, title, suffix, draft)
            case protocol.ListChatInputs():
                return await asyncio.to_thread(inputs_preview, chat)
            case owner.Answer(request_id, decision) if request_id in self._reconsidered:
                del self._reconsidered[request_id]
                self._schedule()
                if isinstance(decision, Allow):
                    refused = _refused_request(chat, request_id)
                    await self._begin_turn(owner.AllowRefused(refused, decision))
            case owner.SendDraft() | owner.SendAgain() | owner.RetryDraft() | owner.BringBack():
                return await self._begin_turn(command)
            case protocol.PreviewRetry(turn_id):
                turns = chat.conversation.turns
                return steering.preview_retry(turns, turn_id, is_idle=chat.state.is_idle)
            case protocol.ListPrompts():
                return steering.prompts_to_offer(chat.conversation.turns)
            case owner.Fork() if self.open_fork:
                forked = await reply_to(chat, command)
                await self.open_fork(forked.chat_id)
                return forked
            case _:
                return await reply_to(chat, command)
        return None

    def turns(self) -> list[Turn]:
        """The turns that this view is about."""
        turns = list(self.chat.conversation.turns)
        if self.layout == "chat":
            return turns
        own = []
        following = False
        for turn in turns:
            if turn.prompt:  # one without is the sequel of the turn before it
                following = self._is_own(turn)
            if following:
                own.append(turn)
        return own

    def _is_own(self, turn: Turn) -> bool:
        """Also one that has taken the place of the cell's turn, or that its message went into."""
        if turn.id in self._own or any(other.turn_id in self._own for other in turn.replaced):
            return True
        return self._has_lost_a_turn and any(step.id in self._own for step in turn.steps)

    async def _reconsider(self, refused: Request) -> None:
        if needs_card(refused, self.chat.conversation.folder):
            self._reconsidered[refused.id] = refused
            self._schedule()
        else:
            await self._begin_turn(owner.AllowRefused(refused))

    async def _begin_turn(self, command: Command[str]) -> str:
        turn_id = await reply_to(self.chat, command)
        self._own.add(turn_id)
        self._mark_undrawn()
        if self._state is not None:
            self._updates.flush()  # so that the page draws the turn as it clears the box
        return turn_id

    def _mark_undrawn(self) -> None:
        for turn in self.turns():
            if not self._thread.has(turn.id) and turn.id not in self._earlier:
                self._mark(turn)
        self._schedule()

    def _on_event(self, event: owner.Event) -> None:
        if isinstance(event, owner.TurnRemoved) and event.turn.id in self._own:
            self._has_lost_a_turn = True
        if self._state is None:
            return
        match event:
            case owner.StateChanged() if not self._is_history:  # a notebook may have many such
                self._schedule()
            case owner.TurnRemoved(turn):
                self._stale.pop(turn.id, None)
                self._earlier.discard(turn.id)
                self._removals += self._thread.remove(turn.id)
                if self.layout == "turn" and turn.id in self._own:
                    self._mark_undrawn()
                self._schedule()
            case owner.TurnChanged(turn):
                may_add = not self._is_history or not turn.prompt or self._is_own(turn)
                if may_add or self._thread.has(turn.id):
                    self._mark(turn)
            case owner.StepChanged(turn_id, step) if self._thread.has(turn_id):
                self._mark(self.chat.turn(turn_id), step.id)
                if step.text and turn_id != self._answering:  # the words that someone waits for
                    self._answering = turn_id
                    self._updates.schedule(at_once=True)

    def _mark(self, turn: Turn, step_id: str | None = None) -> None:
        """Have one step of the turn drawn again, or all of it."""
        _, steps = self._stale.get(turn.id, (turn, set()))
        self._stale[turn.id] = turn, None if steps is None or step_id is None else {*steps, step_id}
        # A subagent may be working on in a finished turn.
        self._schedule(state=turn.finished or step_id is None)

    def _schedule(self, *, state: bool = True) -> None:
        self._state_is_stale |= state
        if self._state is not None:
            self._updates.schedule()

    def _collect(self) -> ChatUpdate | None:
        parts = self._removals
        self._removals = []
        stale = self._stale.values()
        self._stale = {}
        for turn, steps in stale:
            if self._thread.has(turn.id) or self._is_new(turn):
                parts += self._thread.draw(turn, steps)
        earlier = self._draw_page() if self._wants_earlier else []
        before = self._state
        if self._state_is_stale:
            parts += self._draw_cards()
            self._state = self._current_state()
        state = None if self._state == before else self._state
        return ChatUpdate(parts, earlier, state) if parts or earlier or state else None

    def _is_new(self, turn: Turn) -> bool:
        return turn.id not in self._earlier and any(turn is own for own in self.turns())

    def _snapshot(self) -> ChatSnapshot:
        if self._state is None:
            self._earlier = {turn.id for turn in self.turns()}
            self._draw_page()
            self._draw_cards()
            self._state = self._current_state()
        else:
            self._state_is_stale = True
            self._updates.flush()
        parts = [*self._thread.parts(self.turns()), *self._cards.values()]
        return ChatSnapshot(self._updates.number, parts, self._state, time.time())

    def _draw_page(self) -> list[Part]:
        """Draw the newest of the turns that are not shown yet."""
        self._wants_earlier = False
        page = []
        room = PAGE_STEPS
        for turn in reversed(self.turns()):
            if turn.id in self._earlier and (room > 0 or not turn.finished):
                self._earlier.remove(turn.id)
                page.append(turn)
                room -= len(turn.steps) + 2
        return [part for turn in reversed(page) for part in self._thread.draw(turn)]

    def _draw_cards(self) -> list[Part]:
        known = self._cards
        pending = self.chat.state.requests if self._at_work(self.turns()) else []
        self._cards = {}
        for request in (*pending, *self._reconsidered.values()):
            key = f"card:{request.id}"
            refused = request.id in self._reconsidered
            self._cards[key] = known.get(key) or Part(
                key, "cards", card_html(request, self.chat.conversation.folder, refused=refused)
            )
        gone = [Part(key, "cards", None) for key in known if key not in self._cards]
        return gone + [part for key, part in self._cards.items() if key not in known]

    def _at_work(self, turns: list[Turn]) -> bool:
        """Whether what the chat is doing now concerns this view."""
        return self.layout != "turn" or any(
            not turn.finished or any(step.status == "running" for step in turn.steps)
            for turn in turns
        )

    def _current_state(self) -> ViewState:
        chat = self.chat.state
        header = chat.header
        turns = self.turns()
        everything = self.chat.conversation.turns
        # An unnamed chat's id ends with a rerun, and its draft must not.
        lasting_name = self.place or next(iter(header.session_ids), header.id)
        if self.blank_draft_key and not everything:
            lasting_name = self.blank_draft_key
        at_work = self._at_work(turns)
        latest = self.layout == "chat" or bool(turns and turns[-1] is everything[-1])
        running = next((turn for turn in reversed(everything) if turn.status == "running"), None)
        begun = any(turn.steps or not turn.finished for turn in turns)
        place = place_of(chat, runs_here=self.chat.runs_here)
        notes = [*chat.notes, MOVING] if chat.is_moving and not chat.is_idle else chat.notes
        banners = banners_html(notes, chat.untrusted) if latest else ""
        if self.layout == "turn" and self._has_lost_a_turn and not turns:
            banners = banners_html([_GONE], [])
        self._state_is_stale = False
        self._is_history = not at_work and not latest
        return ViewState(
            layout=self.layout,
            chat_id=header.id,
            draft_key=header.id if header.name else lasting_name,
            title=chat.title or header.name or "",
            folder=home_shortened(chat.folder),
            folder_is_open=not begun or not chat.folder.is_dir(),
            mode=header.mode,
            modes=DESCRIPTIONS,
            model=steering.model_state(header, everything),
            confined=chat.confined,
            kernel=chat.kernel,
            notebook_tools=header.notebook_tools,
            place=place.label,
            place_note=place.note,
            detached=header.detached,
            detach_label="" if chat.record else place.detach_label,
            outlives_kernel=not place.is_here,
            grants=[str(grant) for grant in header.grants],
            scripted=self.chat.conversation.scripted,
            status=chat.status if at_work else "resting",
            activity=chat.activity if at_work else "",
            started=running.started if running and at_work else None,
            finished=sum(turn.finished for turn in turns),
            turns=len(turns),
            earlier=len(self._earlier),
            unseen=latest and header.unseen,
            banners=banners,
        )


async def _take_back(chat: Owner, turn_id: str) -> protocol.TakenBack:
    queued = chat.turn(turn_id)
    attached = in_full(queued, chat.conversation.turns)
    if not await reply_to(chat, owner.Withdraw(turn_id)):
        raise OpencliError("That message has already been sent or withdrawn.")
    unnamed = [item for item in attached if f"@{item.name}" not in queued.prompt]
    pictures = [item.image for item in unnamed if item.image]
    left_out = [item.name for item in unnamed if not item.image]
    return protocol.TakenBack(queued.prompt, pictures, left_out)


def _code_of(chat: Owner, step_id: str) -> protocol.StepCode:
    """All of it, where a page may have only its start."""
    call = next((step.call for step in _steps(chat) if step.id == step_id), None)
    if call and call.kind == "kernel-run":
        return protocol.StepCode(call.code, call.code)
    if call and call.is_bash:
        lines = ["%%bash", call.command]
        if chat.state.folder != Path.cwd():  # its paths start from the chat's folder
            lines.insert(1, f"cd {shlex.quote(str(chat.state.folder))} || exit")
        return protocol.StepCode(call.command, "\n".join(lines))
    raise OpencliError("That step ran no code.")


def _refused_request(chat: Owner, request_id: str) -> Request:
    for step in _steps(chat):
        if step.request and step.request.id == request_id:
            return step.request
    raise OpencliError("That step has been allowed already.")


def _steps(chat: Owner) -> Iterator[Step]:
    return (step for turn in chat.conversation.turns for step in turn.steps)
