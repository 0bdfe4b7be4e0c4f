"""A watcher's side of the socket: it keeps this process's copy of a chat as the owner has it."""

import asyncio
import socket
import weakref
from collections.abc import Awaitable, Callable

from opencli_nb.agent import runner
from opencli_nb.agent.environment import Environment
from opencli_nb.agent.scratch import sockets_home
from opencli_nb.chat import protocol
from opencli_nb.chat.contents import Contents, copy_fields
from opencli_nb.chat.remote.lending import offer_of, serve_owner
from opencli_nb.chat.remote.protocol import (
    FromOwner,
    Inherit,
    Lend,
    StepPlaced,
    StepRemoved,
    Steps,
    TextGrew,
    ToWatcher,
    Watch,
    WholeChat,
)
from opencli_nb.chat.setup import Setup
from opencli_nb.logs import swallowing
from opencli_nb.saved.claims import Claim
from opencli_nb.wire import sockets
from opencli_nb.wire.messages import Command, ReplyT
from opencli_nb.wire.peer import Disconnected, Peer

_UPGRADE = "Restart the older of the two; for the service, run `opencli-nb service stop`."


class Mirror:
    """It lives on the runner. Turns and steps are changed in place, as handles hold them."""

    def __init__(self, chat: protocol.Owner, contents: Contents, setup: Setup, peer: Peer) -> None:
        self.state: protocol.ChatState | None = None
        self.peer = peer
        self._chat = chat
        self._contents = contents
        self._setup = setup
        self._lent = Lend()
        self._environment: Environment | None = None
        # Weakly, or the connection would keep a chat that nobody here looks at any more.
        hear = weakref.WeakMethod(self._hear)
        serve = weakref.WeakMethod(self._serve)
        peer.listen(FromOwner, lambda event: (method := hear()) and method(event))
        peer.serve(ToWatcher, lambda command: _while_there(serve(), command))
        weakref.finalize(self, runner.soon, peer.close).atexit = False

    @property
    def has_more_to_lend(self) -> bool:
        return offer_of(self._chat, self._setup) != self._lent

    def call(self, command: Command[ReplyT]) -> asyncio.Task[ReplyT]:
        return self.peer.call(command)

    def lend(self) -> None:
        """Tell the owner of this process's functions and environment, if they have changed."""
        is_in_service = self.state and self.state.owner and self.state.owner.kind == "service"
        if self._setup.has_detached and is_in_service:
            environment = self._setup.kernel.environment()
            if environment != self._environment:
                self._environment = environment
                runner.spawn(_unanswered(self.peer.call(Inherit(environment))))
        if self.has_more_to_lend:
            self._lent = offer_of(self._chat, self._setup)
            runner.spawn(self._stay_for(self.peer.call(self._lent)))

    async def _stay_for(self, lending: Awaitable[None]) -> None:
        """As a task it holds the chat, whose functions stay callable without any handle."""
        await _unanswered(lending)
        await self.peer.closed

    async def _serve(self, command: ToWatcher) -> object:
        return await serve_owner(self._chat, self._setup, command)

    def _hear(self, event: FromOwner) -> None:
        contents = self._contents
        match event:
            case WholeChat(state, turns):
                self.state = state
                contents.become(state.header, turns, is_saved=state.saved)
            case protocol.StateChanged(state):
                self.state = state
                copy_fields(state.header, contents.header)
                contents.changed()
            case protocol.TurnChanged(turn):
                contents.events.tell(protocol.TurnChanged(contents.place(turn)))
            case protocol.TurnEnded(turn):
                contents.events.tell(protocol.TurnEnded(contents.place(turn)))
            case protocol.TurnRemoved(turn):
                contents.remove(contents.place(turn))
            case TextGrew() | StepPlaced() | StepRemoved():
                self._change_step(event)
            case protocol.SaveTried(failure):
                contents.was_saved |= not failure
                contents.events.tell(event)
            case protocol.Released():
                contents.release(is_gone=True)

    def _change_step(self, event: Steps) -> None:
        turn = self._chat.turn(event.turn_id)
        step_id = event.step_id if isinstance(event, TextGrew) else event.step.id
        step = next((step for step in reversed(turn.steps) if step.id == step_id), None)
        if isinstance(event, TextGrew):
            if not step:  # which ends the connection, and the next one begins with the whole chat
                raise Disconnected("The chat's owner told of a step that is not known here.")
            step.text += event.text
        elif isinstance(event, StepRemoved):
            step = event.step
            turn.steps[:] = [other for other in turn.steps if other.id != step_id]
        elif step:
            turn.todos = event.todos
            copy_fields(event.step, step)
        else:
            step = event.step
            turn.steps.append(step)
        self._contents.step_changed(turn, step)


async def mirror_of(claim: Claim, chat: protocol.Owner, contents: Contents, setup: Setup) -> Mirror:
    """Raises `Disconnected` if the owner is on its way out, and else `Unreachable`."""
    path = sockets_home() / claim.socket
    if claim.host != socket.gethostname() and not path.is_socket():
        raise sockets.Unreachable(
            f"This chat is in use by {claim} on the machine {claim.host}. Close it there first."
        )
    peer = await sockets.connect(path, f"This chat's owner, {claim},", _UPGRADE)
    mirror = Mirror(chat, contents, setup, peer)
    if not await peer.call(Watch(claim.chat_id, has_cells=setup.kernel.kind == "kernel")):
        peer.close()
        raise Disconnected(f"This chat's owner, {claim}, is letting go of it.")
    mirror.lend()
    return mirror


async def _unanswered(call: Awaitable[None]) -> None:
    with swallowing(Disconnected):  # the next owner is told afresh
        await call


async def _while_there(
    serve: Callable[[ToWatcher], Awaitable[object]] | None, command: ToWatcher
) -> object:
    if serve is None:
        raise Disconnected("Nobody here watches that chat any more.")
    return await serve(command)
