"""This process's claim on one chat, and the socket by which others then reach it."""

import os
import weakref
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from opencli_nb.chat import protocol
from opencli_nb.chat.remote.hosting import Host, own_listener
from opencli_nb.chat.session import Session
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.saved import claims
from opencli_nb.saved.claims import Claim


class Ownership:
    """It lives on the runner, and ends with `release`, or once nobody holds the chat."""

    def __init__(
        self, session: Session, claim: Claim | None, carry_out: Callable[[Any], Awaitable[object]]
    ) -> None:
        self._claim = claim
        self._path = claims.path_of(session.id)
        staked = self._path if claim else None
        self._withdraw = weakref.finalize(self, _withdraw, staked, os.getpid())
        self._withdraw.atexit = False  # it must outlast `claude`, and lapses with the process
        self._unsubscribe = session.subscribe(self._hear)
        # Second, so that lists have a new status by the time that a watcher hears of it.
        self.host = Host(session, carry_out)

    def release(self) -> None:
        self._unsubscribe()
        self.host.close()
        self._withdraw()

    def _hear(self, event: protocol.Event) -> None:
        """Lists show what a chat is doing without connecting to it."""
        if not (self._claim and isinstance(event, protocol.StateChanged) and event.state.owner):
            return
        owner = event.state.owner
        status = event.state.status
        claim = replace(self._claim, name=owner.name, has_sent=owner.has_sent, status=status)
        if claim != self._claim and self._path.exists():
            with swallowing(OSError):
                claims.restate(claim)
                self._claim = claim


def take(session: Session, carry_out: Callable[[Any], Awaitable[object]]) -> Ownership | None:
    """None if the chat has an owner. `carry_out` is given the commands of other processes."""
    socket = ""
    us = session.as_owner()
    with swallowing(OSError, OpencliError):  # it works on, and others are told that it is in use
        socket = own_listener().path.name
    with swallowing(OSError):
        claim = Claim(chat_id=session.id, kind=us.kind, name=us.name, socket=socket)
        return Ownership(session, claim, carry_out) if claims.stake(claim) else None
    # Nothing can be saved there either, which the chat reports.
    return None if claims.claim_on(session.id) else Ownership(session, None, carry_out)


def _withdraw(path: Path | None, owner: int) -> None:
    if path and owner == os.getpid():  # not in a fork
        with swallowing(OSError):
            path.unlink()
