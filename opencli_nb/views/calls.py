"""The edge between a page and a view. `Channel` in widgets/shared/channel.js is the other end."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from types import UnionType
from typing import Any

import msgspec

from opencli_nb.chat.messages import decoded, reply_type
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.logs import log
from opencli_nb.views.protocol import (
    FromPage,
    Inquire,
    NeverArrived,
    PageCall,
    Push,
    Raised,
    Returned,
)

OUTCOMES_KEPT = 200  # for pages that have not said that they got them
_OUTCOME_LOST = "The kernel took that, but its reply was lost. Look before you try again."


class CallServer:
    """Decodes what pages send, has a view answer it, and encodes all that goes back.

    A call is served once, however often it arrives: early, the usual way, or sent again by a page
    that lost its connection. A page that missed an outcome can ask for it.
    """

    def __init__(
        self,
        commands: type | UnionType,
        handle: Callable[[Any], Awaitable[object]],
        send: Callable[[Json], None],
    ) -> None:
        self._commands = commands
        self._handle = handle
        self._send = send
        self._is_answered: dict[str, bool] = {}  # of each call that has arrived
        self._outcomes: dict[str, Json] = {}

    def push(self, event: object) -> None:
        self._send(msgspec.to_builtins(Push(event)))

    async def receive(self, data: object) -> None:
        """Take one message of parsed JSON, on the runner."""
        try:
            message: FromPage = decoded(data, FromPage)
        except OpencliError as error:
            self._send(msgspec.to_builtins(Raised("", str(error))))
            return
        match message:
            case Inquire():
                self._tell_fate(message.id)
            case PageCall() if message.id not in self._is_answered:
                await self._serve(message)

    async def _serve(self, call: PageCall) -> None:
        for received in call.received:
            self._outcomes.pop(received, None)
        self._is_answered[call.id] = False
        outcome = msgspec.to_builtins(await self._outcome(call))
        self._is_answered[call.id] = True
        self._outcomes[call.id] = outcome
        if len(self._outcomes) > OUTCOMES_KEPT:
            del self._outcomes[next(iter(self._outcomes))]
        self._send(outcome)

    async def _outcome(self, call: PageCall) -> Returned | Raised:
        try:
            command = decoded(call.command, self._commands)
            reply = await self._handle(command)
            # The page is checked against the declared type, and mypy cannot tie the reply to it.
            return Returned(call.id, msgspec.convert(reply, reply_type(type(command))))
        except (OpencliError, OSError, ValueError) as error:
            return Raised(call.id, str(error))
        except Exception as error:
            log.debug("A page's command failed", exc_info=True)
            return Raised(call.id, f"{type(error).__name__}: {error}")

    def _tell_fate(self, call_id: str) -> None:
        """Of one that is still being served there is nothing to tell."""
        if call_id in self._outcomes:
            self._send(self._outcomes[call_id])
        elif call_id not in self._is_answered:
            self._send(msgspec.to_builtins(NeverArrived(call_id)))
        elif self._is_answered[call_id]:
            self._send(msgspec.to_builtins(Raised(call_id, _OUTCOME_LOST)))
