"""Attempts with a chat that opens below them. widgets/attempts/widget.js is the other end."""

from collections.abc import Callable
from functools import partial
from typing import Any

from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.program import Program
from opencli_nb.errors import OpencliError
from opencli_nb.views.attempts.protocol import ComparisonCommand, FromAttemptsChat, ToAttemptsChat
from opencli_nb.views.attempts.view import AttemptsView
from opencli_nb.views.chat.view import ChatView
from opencli_nb.wire.messages import Message


class ComparisonView:
    """Lives on the runner."""

    def __init__(self, set_id: str, program: Program, send: Callable[[Message], None]) -> None:
        self.attempts = AttemptsView(set_id, program, send, self._open)
        self._send = send
        self._chats: dict[str, ChatView] = {}  # each page may have another one open

    async def handle(self, command: ComparisonCommand) -> object:
        if not isinstance(command, ToAttemptsChat):
            return await self.attempts.handle(command)
        if command.chat not in self._chats:
            raise OpencliError("That chat is not open here. Open it again.")
        return await self._chats[command.chat].handle(command.command)

    def close(self) -> None:
        self.attempts.close()
        for view in self._chats.values():
            view.close()

    def _open(self, chat: ChatLink) -> None:
        chat.runs_here = True
        if chat.id not in self._chats:
            self._chats[chat.id] = ChatView(chat, partial(self._send_from_chat, chat.id))

    def _send_from_chat(self, chat_id: str, event: Any) -> None:
        self._send(FromAttemptsChat(chat_id, event))
