"""Finding the process that owns a chat, and keeping a connection to it."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from weakref import ref

from opencli_nb.chat import protocol
from opencli_nb.chat.contents import Contents
from opencli_nb.chat.remote.mirror import Mirror, mirror_of
from opencli_nb.chat.setup import Setup
from opencli_nb.errors import OpencliError
from opencli_nb.saved.claims import claim_on
from opencli_nb.wire.peer import Disconnected
from opencli_nb.wire.sockets import Unreachable

_SECONDS_TO_LET_GO = 10  # for an owner that is ending its `claude`


@dataclass
class OwnerLine:
    """It lives on the runner."""

    chat: protocol.Owner
    contents: Contents
    setup: Setup
    on_close: Callable[[], object]  # the owner has gone, or has let go
    mirror: Mirror | None = None
    trouble: str = ""  # why the owner cannot be reached

    def drop_if_closed(self) -> None:
        if self.mirror and not self.mirror.peer.is_open:
            self.mirror = None
            self.contents.fall_behind()

    def close(self) -> None:
        mirror = self.mirror
        self.mirror = None
        if mirror:
            mirror.peer.close()

    async def connect(self) -> None:
        """Afterwards there is a mirror, unless the chat has no owner."""
        try:
            await self._connect()
        except OpencliError as error:
            self._say(str(error))
            raise
        self._say("")

    async def _connect(self) -> None:
        deadline = time.monotonic() + _SECONDS_TO_LET_GO
        while claim := claim_on(self.chat.id):
            self.contents.fall_behind()
            try:
                self.mirror = await mirror_of(claim, self.chat, self.contents, self.setup)
            except Disconnected as error:
                if time.monotonic() > deadline:
                    raise Unreachable(f"{error} Close the chat there, or end that.") from None
                await asyncio.sleep(0.01)
            else:
                self._hear_of_the_end(self.mirror)
                self.contents.changed()
                return

    def _hear_of_the_end(self, mirror: Mirror) -> None:
        """Weakly, or the connection would keep a chat that nobody here looks at any more."""
        weak = ref(self)
        mirror.peer.closed.add_done_callback(lambda _: (line := weak()) and line.on_close())

    def _say(self, trouble: str) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            self.contents.changed()
