"""The edge between a page and a view. `Channel` in widgets/shared/channel.js is the other end."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from types import UnionType
from typing import Any

import msgspec

from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.logs import log
from opencli_nb.views import protocol
from opencli_nb.wire.messages import Message, decoded, reply_type

OUTCOMES_KEPT = 200  # for pages that have not said that they got them
_OUTCOME_LOST = "That arrived, but its reply was lost. Look before you try again."


@dataclass
class CallServer:
    """Decodes what pages send, has a view answer it, and encodes all that goes back.

    A call is served once, however often it arrives: early, the usual way, or sent again by a page
    that lost its connection. A page that missed an outcome can ask for it.
    """

    commands: type | UnionType
    handle: Callable[[Any], Awaitable[object]]
    send: Callable[[Json], object]
    _is_answered: dict[str, bool] = field(default_factory=dict)  # of each call that has arrived
    _outcomes: dict[str, Message] = field(default_factory=dict)

    def push(self, event: Message) -> None:
        self._tell(protocol.Push(event))

    async def receive(self, data: object) -> None:
        """Take one message of parsed JSON, on the runner."""
        try:
            message: protocol.FromPage = decoded(data, protocol.FromPage)
        except OpencliError as error:
            self._tell(protocol.Raised("", str(error)))
            return
        is_answered = self._is_answered.get(message.id)
        match message:
            case protocol.PageCall() if is_answered is None:
                await self._serve(message)
            case protocol.Inquire(call_id) if is_answered is None:
                self._tell(protocol.NeverArrived(call_id))
            case protocol.Inquire(call_id) if is_answered:
                self._tell(self._outcomes.get(call_id, protocol.Raised(call_id, _OUTCOME_LOST)))

    async def _serve(self, call: protocol.PageCall) -> None:
        for received in call.received:
            self._outcomes.pop(received, None)
        self._is_answered[call.id] = False
        outcome = self._outcomes[call.id] = await self._outcome(call)
        self._is_answered[call.id] = True
        if len(self._outcomes) > OUTCOMES_KEPT:
            del self._outcomes[next(iter(self._outcomes))]
        self._tell(outcome)

    async def _outcome(self, call: protocol.PageCall) -> Message:
        try:
            command = decoded(call.command, self.commands)
            # The page is checked against the declared type, and mypy cannot tie the reply to it.
            reply = msgspec.convert(await self.handle(command), reply_type(type(command)))
            return protocol.Returned(call.id, reply)
        except (OpencliError, OSError, ValueError) as error:
            return protocol.Raised(call.id, str(error))
        except Exception as error:
            log.debug("A page's command failed", exc_info=True)
            return protocol.Raised(call.id, f"{type(error).__name__}: {error}")

    def _tell(self, message: Message) -> None:
        self.send(msgspec.to_builtins(message))
