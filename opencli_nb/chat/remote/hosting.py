"""The owner's side of the socket: other processes watch a chat, and send it commands."""

import asyncio
import atexit
import functools
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from opencli_nb.agent import runner
from opencli_nb.agent.scratch import sockets_home
from opencli_nb.chat import protocol
from opencli_nb.chat.command_checks import check_command
from opencli_nb.chat.remote.lending import Loan, objection_of
from opencli_nb.chat.remote.protocol import (
    GetCellTimes,
    Inherit,
    Lend,
    StepPlaced,
    StepRemoved,
    TextGrew,
    ToOwner,
    Watch,
    WholeChat,
)
from opencli_nb.chat.remote.service import ServiceKernel
from opencli_nb.chat.session import Session
from opencli_nb.chat.setup import Span
from opencli_nb.conversation.model import Step
from opencli_nb.errors import OpencliError
from opencli_nb.logs import log, swallowing
from opencli_nb.wire import sockets
from opencli_nb.wire.messages import Message
from opencli_nb.wire.peer import Peer

_SECONDS_FOR_CELL_TIMES = 0.25
_FINISHING = "Finishing a message that was sent to the chat %r from elsewhere. Ctrl-C cuts it off."

_hosts: WeakValueDictionary[str, "Host"] = WeakValueDictionary()


@functools.cache
def own_listener() -> sockets.Listener:
    """This process's socket, which listens from the first call on."""
    listener = sockets.Listener(sockets_home() / os.urandom(8).hex(), _Visitor)
    atexit.register(listener.path.unlink, missing_ok=True)
    runner.before_exit(_finish_for_others)
    return listener


async def _finish_for_others() -> None:
    await asyncio.gather(*(host.finish_for_others() for host in _hosts.values()))


class Host:
    """One chat, for as long as this process owns it. It lives on the runner."""

    def __init__(self, session: Session, carry_out: Callable[[Any], Awaitable[object]]) -> None:
        self._session = session
        self._carry_out = carry_out
        self._watchers: dict[Peer, Watch] = {}
        self._loans: dict[Peer, Loan] = {}
        self._latest_loan: Loan | None = None
        self._sent_by_others: set[str] = set()  # ids of turns
        self._is_leaving = False
        self._state: protocol.ChatState | None = None  # as the watchers have it
        self._growing: tuple[Step, str] | None = None  # a step, and the text that they have of it
        self._unsubscribe = session.subscribe(self._pass_on)
        session.hear_of_cells(self._cell_times)
        _hosts[session.id] = self

    @property
    def has_lender(self) -> bool:
        return bool(self._loans)

    def close(self) -> None:
        """The watchers then look for the chat's next owner."""
        self._unsubscribe()
        if _hosts.get(self._session.id) is self:
            del _hosts[self._session.id]
        self._session.hear_of_cells(list)
        self._latest_loan = None
        self._stand_by()
        for peer in self._watchers:
            peer.close()

    async def finish_for_others(self) -> None:
        """A script comes to its end by itself, which must not cost another program its turn."""
        session = self._session
        if session.setup.kernel.kind != "script":
            return
        unfinished = {turn.id for turn in session.conversation.turns if not turn.finished}
        if unfinished & self._sent_by_others:
            log.warning(_FINISHING, session.state.title)
            for turn_id in unfinished - self._sent_by_others:
                session.submit(protocol.Stop(turn_id))
        while self._sent_by_others:
            await asyncio.wrap_future(session.submit(protocol.WaitFor(self._sent_by_others.pop())))
        self._is_leaving = True

    def admit(self, peer: Peer, watch: Watch) -> bool:
        if self._session.is_released:
            return False
        peer.tell(WholeChat(self._session.state, self._session.conversation.turns))
        self._growing = None
        self._state = None
        self._watchers[peer] = watch
        peer.closed.add_done_callback(lambda _: self._see_off(peer))
        return True

    async def handle(self, peer: Peer, command: ToOwner) -> object:
        check_command(command, self._session.conversation.turns)
        match command:
            case Lend():
                self._borrow(peer, command)
                return None
            case Inherit(environment):
                if isinstance(kernel := self._session.setup.kernel, ServiceKernel):
                    kernel.inheritance.environment = environment
                return None
            case protocol.WaitFor(turn_id, awaited=True):
                try:
                    return await self._carry_out(command)
                except asyncio.CancelledError:  # nobody sees the answer after all
                    self._session.submit(protocol.WaitFor(turn_id, awaited=False))
                    raise
            case protocol.Begin() if self._is_leaving:
                await asyncio.shield(peer.closed)  # its sender then tries the next owner
                return None
            case protocol.Begin():
                self._sent_by_others.add(command.new_id)
                self._let_sender_validate(peer, command)
                if loan := self._loans.get(peer):
                    self._session.run_with(loan.over(self._session.setup), command.new_id)
        return await self._carry_out(command)

    def _let_sender_validate(self, peer: Peer, command: protocol.Begin) -> None:
        if isinstance(command, protocol.Send) and not command.schema:
            return
        turn_id = command.new_id
        objections = self._session.setup.senders_objections
        objections[turn_id] = functools.partial(objection_of, peer, turn_id)
        peer.closed.add_done_callback(lambda _: objections.pop(turn_id, None))

    def _borrow(self, peer: Peer, offer: Lend) -> None:
        earlier = self._loans.pop(peer, None)
        if offer != Lend():
            spent = earlier.spent_before if earlier else self._session.spent
            loan = Loan(peer, offer, spent, lambda: (self._latest_loan or loan).peer)
            self._loans[peer] = self._latest_loan = loan
        elif earlier and earlier is self._latest_loan:
            self._latest_loan = None
            self._session.note_lent([])
        self._stand_by()

    def _see_off(self, peer: Peer) -> None:
        del self._watchers[peer]
        loan = self._loans.pop(peer, None)
        if loan and loan is self._latest_loan:
            self._latest_loan = next(reversed(self._loans.values()), loan)
            self._stand_by()

    def _stand_by(self) -> None:
        """The service has no functions of its own, so the latest loan serves anyone's turns."""
        session = self._session
        if session.setup.kernel.kind == "service":
            loan = self._latest_loan
            is_attached = loan is not None and loan.is_attached
            session.stand_by(loan.over(session.setup) if loan else None, is_attached=is_attached)
            if loan and loan.is_attached:
                session.note_lent(loan.names)

    def _pass_on(self, event: protocol.Event) -> None:
        if self._watchers and (message := self._as_sent(event)):
            for peer in self._watchers:
                peer.tell(message)

    def _as_sent(self, event: protocol.Event) -> Message | None:
        if isinstance(event, protocol.StateChanged):
            is_news = event.state != self._state
            self._state = event.state
            return event if is_news else None
        growing = self._growing
        self._growing = None
        if not isinstance(event, protocol.StepChanged):
            return event
        step = event.step
        turn = self._session.turn(event.turn_id)
        if not any(other is step for other in reversed(turn.steps)):
            return StepRemoved(turn.id, step)
        if step.status == "running" and step.kind in ("text", "thinking"):
            self._growing = step, step.text
            if growing and growing[0] is step and step.text.startswith(growing[1]):
                return TextGrew(turn.id, step.id, step.text[len(growing[1]) :])
        return StepPlaced(turn.id, step, turn.todos)

    def _cell_times(self) -> list[Span]:
        """On the tracker's thread: when the users of watching kernels ran their own code."""

        async def ask(peer: Peer) -> list[Span]:
            with suppress(TimeoutError), swallowing(OpencliError):
                async with asyncio.timeout(_SECONDS_FOR_CELL_TIMES):
                    return await peer.call(GetCellTimes())
            return [(0, None)] if peer.is_open else []  # only a cell keeps a kernel that busy

        kernels = [peer for peer, watch in self._watchers.copy().items() if watch.has_cells]
        answers = [runner.submit(ask(peer)) for peer in kernels]
        return [span for answer in answers for span in answer.result()]


class _Visitor:
    """One connection to this process, which is about one chat."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._host: Host | None = None
        peer.serve(ToOwner, self._handle)

    async def _handle(self, command: ToOwner) -> object:
        if self._host:
            return await self._host.handle(self._peer, command)
        if not isinstance(command, Watch):
            raise OpencliError("A connection must begin with `Watch`.")
        host = _hosts.get(command.chat_id)
        if host and host.admit(self._peer, command):
            self._host = host
        return self._host is not None
