"""Answers the page's requests, and holds the open chat. Everything here runs on the runner."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import msgspec

from opencli_nb import places
from opencli_nb.agent import runner
from opencli_nb.catalog.overview import AT_WORK, Entry
from opencli_nb.chat import registry
from opencli_nb.chat.messages import Command, Message, decoded
from opencli_nb.chat.opening import open_session
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import this_program
from opencli_nb.chat.protocol import CatchUp, Close, SendDraft, reply_to
from opencli_nb.chat.session import Session
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.text import plain_text
from opencli_nb.views import downloads
from opencli_nb.views.chat.protocol import ChatCommand
from opencli_nb.views.chat.view import ChatView
from opencli_nb.views.dashboard import actions
from opencli_nb.views.dashboard.board import Board, Sheet
from opencli_nb.views.dashboard.feed import ANSWER_SENT, Feed
from opencli_nb.views.dashboard.monitor import Monitor
from opencli_nb.views.dashboard.table import matching
from opencli_nb.views.updates import QUIET_SECONDS

if TYPE_CHECKING:
    from opencli_nb.briefing.tidy import Tidying
    from opencli_nb.views.dashboard.full_text import Found

_ANSWER_SHOWN = 1200  # characters, when the pointer rests on a row
# Requests that one blocking function answers, by its module. These load when first asked.
_PLAIN_REQUESTS = {
    "preferences": ("describe_settings", "change_setting", "describe_claude"),
    "work": (
        *("save_department", "remove_department"),
        *("save_duty", "act_on_duty", "answer_duty", "duty_history"),
        *("write_brief", "can_undo_tidy", "undo_tidy"),
    ),
}


class DeskAction(Command[Any]):
    action: str
    data: Json


class Desk:
    def __init__(self, board: Board, push: Callable[[Json], None], height: int) -> None:
        self.chat: Session | None = None
        self.search = ("", False)  # the words, and whether to look in the full text
        self._board, self._push = board, push
        self._feed = Feed(self._push_from_feed)
        self._reminder: asyncio.Handle | None = None
        self._feed.facts = {"height": height, "scripted": places.in_demo()}
        self._views: set[str] = set()
        self._monitor: Monitor | None = None
        self._chat_view: ChatView | None = None
        self._openings = 0
        self._behind = False
        self._following: asyncio.Task[None] | None = None
        self._tidying: Tidying | None = None
        self._hidden_last: Entry | None = None  # it has left the list, but that can be undone

    async def handle(self, action: str, data: Json) -> object:
        for module, names in _PLAIN_REQUESTS.items():
            if action in names:
                loaded = await asyncio.to_thread(import_module, f"{__package__}.{module}")
                return await asyncio.to_thread(getattr(loaded, action), data)
        answer: Callable[[Json], Awaitable[object]] = getattr(self, f"_on_{action}")
        return await answer(data)

    def select(self, chat: Session | None) -> None:
        self._openings += 1
        if chat is not self.chat:
            self._leave_chat()
        if chat and not self._chat_view:
            self.chat = chat
            self._chat_view = ChatView(chat, partial(self._push_from_chat, chat.id))
            self._follow()
        self._feed.update(self._selection(self._feed.entries))

    def close(self) -> None:
        self._stop_watching()
        self._leave_chat()

    # The list

    async def _on_attach(self, data: Json) -> Json:
        self._views.add(data["view"])
        if self._monitor is None:
            on_sheet = partial(runner.soon, self._show)
            self._monitor = Monitor(self._board, on_sheet, partial(runner.soon, self._feed.update))
        return self._feed.everything() | {"search": self.search}

    async def _on_detach(self, data: Json) -> None:
        self._views.discard(data["view"])
        if self._chat_view:
            self._chat_view.showing = bool(self._views)
        if not self._views:
            self._stop_watching()

    async def _on_search(self, data: Json) -> Json:
        """The rows that match in text that the page does not have, and a word on them."""
        search = self.search = data["query"].strip(), data["full_text"]
        query, in_full_text = search
        if query and in_full_text:
            found = await asyncio.to_thread(self._board.find, query)
            if search == self.search:  # else a later one has overtaken it
                self._list_found(found)
            keys = [key for key, entry in self._feed.entries.items() if entry.is_among(found.ids)]
            # Rows that the page has yet to get go by these ids.
            return {"keys": list({*keys, *found.ids, *found.older}), "note": found.note}
        self._list_found(None)
        longer = [e for e in self._feed.entries.values() if len(e.last_answer) > ANSWER_SENT]
        matches = await asyncio.to_thread(matching, longer, query, ()) if query else []
        return {"keys": [entry.key for entry in matches], "note": ""}

    def _list_found(self, found: Found | None) -> None:
        if found != self._board.found:
            self._board.found = found
            self._refresh()

    async def _on_show_hidden(self, data: Json) -> None:
        self._board.hidden = data["shown"]
        self._refresh()

    async def _on_show_background(self, data: Json) -> None:
        self._board.background = data["shown"]
        self._refresh()

    async def _on_last_answer(self, data: Json) -> str:
        from opencli_nb.render.markdown import markdown_html

        return markdown_html(plain_text(self._entry(data).last_answer[:_ANSWER_SHOWN]))

    def _show(self, sheet: Sheet) -> None:
        selection = self._selection(sheet.entries)
        key = selection["selected"]["key"] if self.chat else ""
        if key and sheet.entries.get(key) != self._feed.entries.get(key):
            self._follow()
        before = self._feed.entries.get(key)
        if before and key in sheet.entries and sheet.entries[key].title != before.title:
            registry.titles_changed()  # by another kernel, which tells no chat of this one
        self._feed.update(sheet.facts | selection, sheet.entries)

    def _push_from_feed(self, update: Json) -> None:
        """A page notices a dropped update only by a later one, so the last number is repeated."""
        self._push(update)
        if self._reminder:
            self._reminder.cancel()
        reminder = {"number": update["number"]}
        self._reminder = runner.loop().call_later(QUIET_SECONDS, self._push, reminder)

    def _selection(self, entries: dict[str, Entry]) -> Json:
        if not (chat := self.chat):
            return {"selected": None}
        key = chat.id if chat.id in entries else chat.state.header.session_id
        return {"selected": {"chat": chat.id, "key": key}}

    def _entry(self, data: Json) -> Entry:
        if entry := self._feed.entries.get(data["key"]):
            return entry
        raise OpencliError("That conversation is no longer in the list.")

    def _refresh(self) -> None:
        if self._monitor:
            self._monitor.refresh({str(self._board.chats_folder)})

    def _stop_watching(self) -> None:
        if self._monitor:
            self._monitor.stop()
        self._monitor = None

    # The open chat

    async def _on_open(self, data: Json) -> None:
        await self._open(partial(actions.chat_of, self._entry(data)))

    async def _on_open_run(self, data: Json) -> None:
        from opencli_nb.duty.run_chats import chat_of
        from opencli_nb.views.dashboard.work import find_run

        await self._open(lambda: chat_of(find_run(data["name"], data["id"]), this_program()))

    async def _on_new_chat(self, data: Json) -> None:
        folder, department = data.get("folder"), data.get("department")
        chat = await self._open(
            lambda: open_session(Options(folder=folder, department=department), this_program())
        )
        self._board.own_chats.add(chat.id)
        if task := data.get("task"):
            await reply_to(chat, SendDraft(task))

    async def _on_chat(self, data: Json) -> object:
        if not (self._chat_view and self.chat and self.chat.id == data["chat"]):
            raise OpencliError("That chat is no longer the open one.")
        return await self._chat_view.handle(decoded(data["command"], ChatCommand))

    async def _open(self, find: Callable[[], Session]) -> Session:
        self._openings += 1
        mine = self._openings
        chat = await asyncio.to_thread(find)
        if mine == self._openings:  # else a later click has overtaken this one
            self.select(chat)
        return chat

    def _follow(self) -> None:
        """Have the open chat show what a terminal has added to it, one read at a time."""

        async def catch_up() -> None:
            while self._behind and self.chat:
                self._behind, started = False, time.monotonic()
                await reply_to(self.chat, CatchUp())
                await asyncio.sleep(2 * (time.monotonic() - started))

        self._behind = True
        if self._following is None or self._following.done():
            self._following = asyncio.create_task(catch_up())

    def _leave_chat(self) -> None:
        if self._chat_view:
            self._chat_view.close()
        if self.chat and not self.chat.state.saved and self.chat.state.status not in AT_WORK:
            self.chat.submit(
                Close()
            )  # it was only looked at, but a click in its box starts a process
        self.chat = self._chat_view = None

    def _push_from_chat(self, chat_id: str, message: Message) -> None:
        self._push({"chat": chat_id, "message": message})

    # A row's menu

    async def _on_rename(self, data: Json) -> None:
        await asyncio.to_thread(actions.rename, self._entry(data), data["title"])
        self._refresh()

    async def _on_pin(self, data: Json) -> None:
        await asyncio.to_thread(actions.pin, self._entry(data), data["pinned"])
        self._refresh()

    async def _on_hide(self, data: Json) -> None:
        entry = self._hidden_last if data.get("undo") else self._entry(data)
        if entry is None or entry.key != data["key"]:
            raise OpencliError("Find it under “Also show: Hidden”, and unhide it there.")
        await asyncio.to_thread(actions.hide, entry, data["hidden"])
        self._hidden_last = entry
        if (
            data["hidden"]
            and self.chat
            and entry.key in (self.chat.id, self.chat.state.header.session_id)
        ):
            self.select(None)
        self._refresh()

    async def _on_close(self, data: Json) -> str:
        """Returns a doubt to put to the user, or nothing once it is done."""
        entry = self._entry(data)
        delete = data["delete"]
        if not data["sure"] and (
            doubt := await asyncio.to_thread(actions.doubt_about_closing, entry, delete=delete)
        ):
            return doubt
        if self.chat and self.chat.id == entry.chat_id:
            self.select(None)
        await asyncio.to_thread(actions.delete if delete else actions.close, entry)
        self._refresh()
        return ""

    async def _on_terminal_command(self, data: Json) -> Json:
        return await asyncio.to_thread(actions.terminal_command, self._entry(data))

    async def _on_path_in_lab(self, data: Json) -> str | None:
        return actions.path_in_lab(self._entry(data), data["root"])

    async def _on_export_formats(self, _: Json) -> object:
        return await asyncio.to_thread(downloads.formats)

    async def _on_export(self, data: Json) -> object:
        entry = self._entry(data)
        source = await asyncio.to_thread(actions.chat_of, entry)
        return await downloads.exported_file(source, entry.title, data["suffix"])

    # Tidying

    async def _on_tidy(self, _: Json) -> Json:
        def propose() -> Tidying:
            from opencli_nb.briefing.tidy import tidy

            return tidy(days=self._board.days)

        tidying = self._tidying = await asyncio.to_thread(propose)
        return {"proposals": msgspec.to_builtins(tidying.proposals), "left_out": tidying.left_out}

    async def _on_apply_tidy(self, data: Json) -> int:
        if self._tidying is None:
            raise OpencliError("There is no proposal to apply. Ask for one first.")
        return await asyncio.to_thread(self._tidying.apply, data["session_ids"])
