"""The chats that the service owns."""

import asyncio
from collections.abc import Collection

from opencli_nb.chat import registry
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.opening import open_handed_over
from opencli_nb.chat.program import Program
from opencli_nb.chat.protocol import Event, StateChanged
from opencli_nb.chat.remote.protocol import Adopt
from opencli_nb.chat.remote.service import ServiceKernel
from opencli_nb.service.protocol import ChatLine


class ServiceChats:
    """It lives on the runner."""

    def __init__(self) -> None:
        self._kernels: dict[str, ServiceKernel] = {}  # by chat, also while one rests unowned
        self._held: dict[str, ChatLink] = {}
        self._one_at_a_time = asyncio.Lock()

    @property
    def owned(self) -> list[ChatLink]:
        """Those of duties' runs too."""
        return [link for link in registry.open_links() if link.is_ours]

    def lines(self, apart_from: Collection[str | None]) -> list[ChatLine]:
        states = (link.state for link in self.owned if link.id not in apart_from)
        return [
            ChatLine(state.title, state.header.folder, state.status, is_at_work=not state.is_idle)
            for state in states
            if state.owner and state.owner.has_sent
        ]

    async def adopt(self, command: Adopt, until: asyncio.Future[None]) -> None:
        chat_id = command.header.id
        async with self._one_at_a_time:
            link = registry.find(chat_id=chat_id)
            if not (link and link.is_ours):
                self._forget(chat_id)
                kernel = self._kernels.setdefault(chat_id, ServiceKernel(command.inheritance))
                link = await asyncio.to_thread(open_handed_over, command, Program(kernel=kernel))
            await link.hold(until)
            self._keep_while_ours(link)

    async def cut_off(self) -> None:
        await asyncio.gather(*(link.session.cut_off() for link in self.owned))

    def _keep_while_ours(self, link: ChatLink) -> None:
        def hear(event: Event) -> None:
            if isinstance(event, StateChanged) and not link.is_ours:
                unsubscribe()
                if self._held.get(link.id) is link:
                    self._forget(link.id)

        if not link.is_ours:
            self._forget(link.id)
        elif self._held.get(link.id) is not link:
            self._held[link.id] = link
            unsubscribe = link.subscribe(hear)

    def _forget(self, chat_id: str) -> None:
        """Else the service would go on to watch the chat's later owners."""
        self._held.pop(chat_id, None)
        if link := registry.find(chat_id=chat_id):
            registry.remove(chat_id)
            link.stop_following()
