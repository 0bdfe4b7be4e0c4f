"""A process's one way to a chat, whoever owns it: this process, another one, or nobody.

With no owner it shows the saved copy. A message makes this process or the service the owner, and a
change of a setting borrows the chat for a moment.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from msgspec.structs import replace

from opencli_nb.agent import runner
from opencli_nb.chat import ownership, protocol, replies
from opencli_nb.chat.composing import compose, compose_retry
from opencli_nb.chat.contents import Contents
from opencli_nb.chat.ownership import Ownership
from opencli_nb.chat.remote.mirror import Mirror
from opencli_nb.chat.remote.owner_line import OwnerLine
from opencli_nb.chat.remote.protocol import LetGo
from opencli_nb.chat.remote.service import have_adopted
from opencli_nb.chat.session import Session
from opencli_nb.chat.setup import Setup
from opencli_nb.conversation.model import Conversation, Turn
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.saved.claims import claim_on
from opencli_nb.wire.messages import Command, ReplyT
from opencli_nb.wire.peer import Disconnected

T = TypeVar("T")

_OWNERS_TRIED = 5  # for one command
_SECONDS_BETWEEN_ASKS = 0.2


class ChatLink:
    """The protocol's `Owner`, as handles and views hold it. It changes only on the runner."""

    def __init__(self, contents: Contents, setup: Setup) -> None:
        self.id = contents.header.id
        self.setup = setup
        self.session = Session(contents, setup, self)
        self.runs_here = False  # this program made the chat or uses it, and does not just show it
        self._contents = contents
        self._ownership: Ownership | None = None
        self._line = OwnerLine(self, contents, setup, lambda: self._line_up(self._follow()))
        self._in_order = asyncio.Lock()
        self._lined_up = 0  # steps that have yet to get through that lock
        self._beginning: dict[str, Future[str]] = {}  # turns that are on their way to the owner
        self._holds = 0  # commands under way, for whose sake the chat stays ours
        contents.changed = self._announce

    @property
    def is_ours(self) -> bool:
        return self._ownership is not None

    @property
    def _mirror(self) -> Mirror | None:
        return self._line.mirror

    @property
    def state(self) -> protocol.ChatState:
        mirror = self._mirror
        if mirror and mirror.state:
            return replace(mirror.state, kernel=mirror.state.kernel or self.setup.offers_kernel)
        state = self.session.state
        if self._line.trouble:
            return replace(state, notes=[self._line.trouble, *state.notes])
        return state

    @property
    def conversation(self) -> Conversation:
        mirror = self._mirror
        if mirror and mirror.state:
            return self._contents.conversation_titled(mirror.state.title)
        return self._contents.conversation

    @property
    def folder(self) -> str:
        return self._contents.header.folder

    def turn(self, turn_id: str) -> Turn:
        return self._contents.turn(turn_id)

    def subscribe(self, listener: Callable[[protocol.Event], object]) -> Callable[[], None]:
        """Call `listener`, on the runner, at each change. Returns the function that ends that."""
        return self._contents.events.add(listener)

    def submit(self, command: Command[ReplyT]) -> Future[ReplyT]:
        """Commands take effect in order. Where the chat is ours, a quick one has by now."""
        return runner.call(self._submit, command)

    def begin(self, command: protocol.Begin) -> tuple[Turn, Future[str]]:
        """On the runner. The turn's record is there at once, though its owner may be starting."""
        record = self._contents.expect(command.new_id)

        def arrived(reply: Future[str]) -> None:
            del self._beginning[record.id]
            if error := reply.exception():
                record.status = "failed"
                record.error = str(error)

        reply = self._beginning[record.id] = self._submit(command)
        reply.add_done_callback(arrived)
        return record, reply

    def take_setup(self, setup: Setup) -> Future[None]:
        """On the runner: what a later `Chat(...)` was given. Another owner gets it on loan."""
        vars(self.setup).update(vars(setup))
        self._announce()
        has_news = self._mirror and self._mirror.has_more_to_lend
        return self._submit(protocol.Configure()) if has_news else replies.given(None)

    def look_around(self) -> Future[None]:
        """On the runner: follow whoever has taken the chat, or read what has been saved."""
        is_settled = self.is_ours or self._contents.file is None
        claim = None if is_settled else claim_on(self.id)
        if self._mirror and not claim and not is_settled and not self._lined_up:
            self._mirror.peer.close()  # a fork of a dead owner can keep the connection open
        has_news = not is_settled and not self._mirror and (claim or self._contents.is_behind)
        if has_news and not self._lined_up:
            return replies.once_done(self._line_up(self._follow()))
        return replies.given(None)

    def refresh_state(self) -> None:
        """On the runner: something beyond the chat has changed it, as its title or its folder."""
        if self._mirror:
            self._submit(protocol.CatchUp())
        else:
            self._announce()

    async def hold(self, until: asyncio.Future[Any]) -> None:
        """On the runner: own the chat if nobody does, and keep it at least that long."""

        async def take() -> None:
            if not self.is_ours:
                await self._take()

        self._holds += 1
        until.add_done_callback(lambda _: self._end_hold())
        await self._line_up(take())

    async def until_detached(self) -> None:
        """On the runner: wait until no kernel or script owns the chat, or it is to stay there."""
        changed = asyncio.Event()
        unsubscribe = self.subscribe(lambda _: changed.set())
        try:
            while self.state.is_moving:
                changed.clear()
                await changed.wait()
        finally:
            unsubscribe()
        await self._line_up(self._follow())

    async def let_go(self) -> None:
        """On the runner: close the chat and be its owner no more, whoever else has a use for it."""
        await self._line_up(self._let_go())

    def stop_following(self) -> None:
        """On the runner, for a link that is no longer used."""
        self._line.close()

    # Getting a command to the owner

    def _submit(self, command: Command[Any]) -> Future[Any]:
        match command:
            case protocol.SendDraft():
                return runner.submit(self._send_draft(command))
            case protocol.RetryDraft(retry):
                return runner.submit(self._retry_draft(retry))
            case protocol.ListVariables():
                return replies.given(self.setup.kernel.variables())
            case protocol.WaitFor(turn_id) if turn_id in self._beginning:
                return replies.once_done(
                    runner.spawn(self._after(self._beginning[turn_id], command))
                )
            case protocol.WaitFor(turn_id) if self._contents.is_over(turn_id):
                return self.session.submit(command)
            case protocol.Detach(on):
                if on:
                    self._check_detachable()
                self.setup.has_detached = on and (self.is_ours or self.runs_here)
                command = protocol.Configure(detached=on)
            case protocol.SetKernel(on):
                self.setup.offers_kernel = on
                self._announce()
                if on or not self._mirror:
                    command = protocol.Configure()  # which lends the tools
        if not self._lined_up and self._is_for_here(command):
            return self._do_here(command)
        return replies.once_done(runner.spawn(self._see_through(command, self._send_off(command))))

    async def _after(self, earlier: Future[Any], command: Command[ReplyT]) -> ReplyT:
        await asyncio.gather(asyncio.wrap_future(earlier), return_exceptions=True)
        return await protocol.reply_to(self, command)

    def _check_detachable(self) -> None:
        state = self.state
        if self.setup.must_own or state.record:
            raise OpencliError("A recorded chat, or one of a duty's notebook, cannot be detached.")
        is_in_service = state.owner and state.owner.kind == "service"
        if state.has_background_work and state.status == "waiting" and not is_in_service:
            raise OpencliError(
                "Its background commands would end with the move. Wait for them, or stop them."
            )

    def _is_for_here(self, command: Command[Any]) -> bool:
        """Whether there is nothing to wait for. If the command needs an owner, we are it now."""
        if self.is_ours or self._contents.file is None:
            return True
        if self._mirror or self._contents.is_behind or claim_on(self.id):
            return False
        if not self.session.needs_owner(command):
            return True
        return not self._is_for_the_service(command) and self._claim()

    def _is_for_the_service(self, command: Command[Any]) -> bool:
        if self.setup.kernel.kind == "service" or self.setup.must_own:
            return False
        runs_there = self._contents.header.detached or not self.runs_here
        return runs_there and isinstance(command, protocol.StartsClaude)

    def _send_off(self, command: Command[Any]) -> asyncio.Task[Awaitable[Any]]:
        return self._line_up(self._deliver(command))

    async def _see_through(self, command: Command[Any], sent: Awaitable[Awaitable[Any]]) -> object:
        """An owner may go before it answers. No command does harm if it is then sent again."""
        tries = 1
        while True:
            try:
                return await (await sent)
            except _OwnerIsBusy:
                await asyncio.sleep(_SECONDS_BETWEEN_ASKS)
            except Disconnected:
                if tries == _OWNERS_TRIED:
                    raise
                tries += 1
            sent = self._send_off(command)

    async def _deliver(self, command: Command[Any]) -> Awaitable[Any]:
        """Returns the reply, to be awaited once later commands can pass."""
        await self._find_owner()
        if self._mirror and isinstance(command, protocol.Begin):
            await self._take_back(self._mirror)
        needs_owner = self._contents.file and self.session.needs_owner(command)
        if needs_owner and not self.is_ours and not self._mirror:
            if self._is_for_the_service(command):
                return await self._send_to_service(command)
            await self._take()
        if self._mirror:
            self._mirror.lend()
            return self._mirror.call(command)
        return asyncio.wrap_future(self._do_here(command))

    def _do_here(self, command: Command[ReplyT]) -> Future[ReplyT]:
        self._holds += 1
        try:
            reply = self.session.submit(command)
        except BaseException:
            self._end_hold()
            raise
        if reply.done():
            self._end_hold()
            return reply
        reply.add_done_callback(lambda _: self._end_hold())
        return replies.once_done(reply)  # so only after the chat is let go of, if that follows

    async def _do_for_another(self, command: Command[Any]) -> object:
        loop = asyncio.get_running_loop()
        self._holds += 1
        try:
            if isinstance(command, LetGo):
                return self._let_go_if_idle()
            return await asyncio.wrap_future(self._submit(command))
        finally:
            loop.call_soon(self._end_hold)  # after the reply has been sent

    async def _send_draft(self, draft: protocol.SendDraft) -> str:
        arguments = self, self.setup.kernel, draft.prompt, draft.pictures
        if draft.pictures or "@" in draft.prompt:
            # Summarising a large table here would hold up every chat.
            message = await asyncio.to_thread(compose, *arguments)
        else:
            message = compose(*arguments)
        message = replace(message, attended=True, focus=draft.focus, steer=draft.steer)
        return await protocol.reply_to(self, message)

    async def _retry_draft(self, draft: protocol.Retry) -> str:
        retry = await asyncio.to_thread(compose_retry, self, self.setup.kernel, draft)
        return await protocol.reply_to(self, replace(retry, attended=True))

    async def _send_to_service(self, command: Command[Any] | None) -> asyncio.Future[Any]:
        service = await have_adopted(self._contents, self.setup.kernel)
        try:
            await self._find_owner()
            if not self._mirror:
                raise Disconnected("The background service did not take the chat. See its log.")
            reply = self._mirror.call(command or protocol.Configure())
        except BaseException:
            service.close()
            raise
        reply.add_done_callback(lambda _: service.close())
        return reply

    def _line_up(self, step: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        async def in_order() -> T:
            try:
                async with self._in_order:
                    return await step
            finally:
                self._lined_up -= 1
                self._review()

        self._lined_up += 1
        return runner.spawn(in_order())

    # Following another owner

    async def _follow(self) -> None:
        with swallowing(OpencliError, OSError):  # the next command reports it
            await self._find_owner()

    async def _find_owner(self) -> None:
        """Afterwards there is a mirror, or else the contents are as they were saved."""
        self._line.drop_if_closed()
        if self.is_ours or self._mirror or self._contents.file is None:
            return
        await self._line.connect()
        if not self._mirror and self._contents.is_behind:
            await self.session.catch_up_with_saved()

    async def _take_back(self, mirror: Mirror) -> None:
        """Before a message: a program runs its own chat, unless that is in use where it is."""
        state = mirror.state
        assert state and state.owner
        is_unused = not state.owner.has_sent or state.owner.kind == "service"
        is_wanted = self.runs_here and is_unused and not state.header.detached
        if not self.setup.must_own and not (is_wanted and state.is_idle):
            return
        if await mirror.call(LetGo()):
            await mirror.peer.closed
            await self._find_owner()
        elif self.setup.must_own:
            raise _OwnerIsBusy

    # Owning it

    def _claim(self) -> bool:
        self._ownership = ownership.take(self.session, self._do_for_another)
        if self._ownership and self._contents.is_behind:  # it was saved a moment before
            self._ownership.release()
            self._ownership = None
        if self._ownership:
            self.session.begin_owning()
        return self.is_ours

    async def _take(self) -> None:
        """Afterwards it is ours, or there is a mirror of whoever was quicker."""
        while self._contents.file and not self._mirror and not self._claim():
            await asyncio.sleep(0)
            await self._find_owner()

    def _end_hold(self) -> None:
        self._holds -= 1
        self._review()

    def _announce(self) -> None:
        self._contents.events.tell(protocol.StateChanged(self.state))
        if self.is_ours and runner.on_runner():
            asyncio.get_running_loop().call_soon(self._review)

    def _review(self) -> None:
        """Let go of a chat that has no more need of us."""
        session = self.session
        if not self._ownership or self._holds or self._lined_up or not session.is_idle:
            return
        is_service = self.setup.kernel.kind == "service"
        is_in_use = self._ownership.host.has_lender if is_service else session.has_sent
        if session.is_released or not (is_in_use or session.has_loose_ends):
            self._release()
        elif self._contents.header.detached and not (is_service or self.setup.must_own):
            self._line_up(self._hand_to_service())

    def _release(self) -> None:
        assert self._ownership
        self._ownership.release()
        self._ownership = None
        self.session.end_owning()

    def _let_go_if_idle(self) -> bool:
        can_go = self.session.is_idle and self._holds == 1 and not self._lined_up
        if can_go:
            self._line_up(self._let_go())
        return can_go

    async def _let_go(self) -> None:
        if self._ownership:
            self._ownership.host.close()  # others wait, and find the next owner
            await asyncio.wrap_future(self.session.submit(protocol.Close()))
            self._release()

    async def _hand_to_service(self) -> None:
        was_in_use = self.session.has_sent
        await self._let_go()
        if was_in_use and self._contents.file:  # so that it has our environment and functions
            with swallowing(OpencliError, OSError):  # the next message reports it
                await (await self._send_to_service(None))


class _OwnerIsBusy(Exception): ...
