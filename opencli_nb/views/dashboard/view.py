"""Keeps a page's dashboard up to date. widgets/dashboard/widget.js is the other end."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from opencli_nb import places
from opencli_nb.agent import runner
from opencli_nb.attempting.records import attempt_in
from opencli_nb.attempting.starting import Task, start
from opencli_nb.briefing import tidy
from opencli_nb.briefing.brief import brief
from opencli_nb.catalog.overview import AT_WORK, Entry
from opencli_nb.chat import registry
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.opening import open_chat, open_saved
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import Program
from opencli_nb.chat.protocol import CatchUp, Rest, SendDraft, Warm, reply_to
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.render.markdown import markdown_html
from opencli_nb.text import plain_text
from opencli_nb.views.attempts.view import AttemptsView
from opencli_nb.views.chat.view import ChatView
from opencli_nb.views.dashboard import duties_pane, protocol, settings_pane
from opencli_nb.views.dashboard.list_reader import ListContents, ListReader, matching
from opencli_nb.views.dashboard.list_watcher import LatestReadings, ListWatcher
from opencli_nb.views.dashboard.row_actions import RowActions
from opencli_nb.views.downloads import exported_file, formats, inputs_preview
from opencli_nb.views.protocol import ListFormats
from opencli_nb.views.updates import Updates
from opencli_nb.wire.messages import Message

# In characters. The page asks for more of an answer when someone points or searches.
_TITLE_SENT = 300
_ERROR_SENT = 600
_ANSWER_SENT = 240
_ANSWER_POINTED_AT = 1200


class DashboardView:
    """Lives on the runner. Every page that shows it has the same list and the same open chat."""

    def __init__(
        self, reader: ListReader, program: Program, send: Callable[[Message], None], height: float
    ) -> None:
        self.chat: ChatLink | None = None
        self.search = protocol.Search("", full_text=False)
        self.blank_draft_key = ""
        self._reader = reader
        self._program = replace(program, runs_chats=False)
        self._send = send
        self._height = height
        self._pages: set[str] = set()
        self._watcher: ListWatcher | None = None
        self._latest = LatestReadings()
        self._updates = Updates(send, self._collect)
        self._attempt: protocol.AttemptPlace | None = None
        self._attempts_view: AttemptsView | None = None
        # What the pages have been told.
        self._entries = self._latest.contents.entries
        self._overview = self._latest.contents.overview
        self._state = self._current_state(self._latest.contents)

        self._chat_view: ChatView | None = None
        self._openings = 0
        self._chat_is_behind = False
        self._following: asyncio.Task[None] | None = None
        self._tidying: tidy.Tidying | None = None
        self._hidden_last: RowActions | None = None  # it has left the list, but that can be undone

    async def handle(self, command: protocol.DashboardCommand) -> object:
        """Answer a page's command."""
        match command:
            case protocol.Attach():
                return self._attach(command.page)
            case protocol.LeaveList():
                self._detach(command.page)
            case protocol.Search():
                return await self._search(command)
            case protocol.ShowHidden():
                self._reader.hidden = command.shown
                self._refresh()
            case protocol.ShowBackground():
                self._reader.background = command.shown
                self._refresh()
            case protocol.UndoHide():
                if self._hidden_last is None or self._hidden_last.entry.key != command.key:
                    raise OpencliError("Find it under “Also show: Hidden”, and unhide it there.")
                await self._hide(self._hidden_last, hidden=False)
            case ListFormats():
                return await asyncio.to_thread(formats)
            case protocol.OpenRow():
                await self._open(self._row(command.key).chat)
            case protocol.OpenRun():
                await self._open(partial(duties_pane.chat_of_run, command, self._program))
            case protocol.NewChat():
                await self._new_chat(command)
            case protocol.ToChat():
                if self._chat_view is None or self._state.open_chat != command.chat:
                    raise OpencliError("That chat is no longer the open one.")
                return await self._chat_view.handle(command.command)
            case protocol.ToAttempts():
                if self._attempts_view is None or self._attempts_view.id != command.attempts:
                    raise OpencliError("That attempt's chat is no longer the open one.")
                return await self._attempts_view.handle(command.command)
            case _ if isinstance(command, protocol.RowCommand):
                return await self._act_on_row(command, self._row(command.key))
            case _:
                return await asyncio.to_thread(self._act_in_pane, command)
        return None

    def select(self, chat: ChatLink | None) -> None:
        self._openings += 1
        if chat is not self.chat:
            self._leave_chat()
        if chat and not self._chat_view:
            self.chat = chat
            self._chat_view = ChatView(chat, partial(self._send_from_chat, chat.id))
            self._chat_view.blank_draft_key = self.blank_draft_key
            self._chat_view.open_fork = self._open_saved
            self._follow()
        self._updates.flush()

    def close(self) -> None:
        self._stop_watching()
        self._leave_chat()
        self._follow_attempts()
        self._updates.close()

    # The list

    def _attach(self, page: str) -> protocol.DashboardSnapshot:
        self._pages.add(page)
        if self._watcher is None:
            on_change = partial(runner.soon, self._updates.flush)
            self._watcher = ListWatcher(self._reader, self._latest, on_change)
        rows = [_row_to_send(entry) for entry in self._entries.values()]
        return protocol.DashboardSnapshot(
            self._updates.number, rows, self._state, self._overview, self.search, self._height
        )

    def _detach(self, page: str) -> None:
        self._pages.discard(page)
        if self._chat_view:
            self._chat_view.showing = bool(self._pages)
        if not self._pages:
            self._stop_watching()

    def _collect(self) -> protocol.DashboardUpdate | None:
        contents = self._latest.contents
        before = self._entries
        self._entries = contents.entries
        changed = [entry for key, entry in self._entries.items() if before.get(key) != entry]
        gone = list(before.keys() - self._entries.keys())
        rows = [_row_to_send(entry) for entry in changed]
        update = protocol.DashboardUpdate(rows, gone, state=None, overview=None)
        self._follow_attempts()  # the open chat may have been given another folder
        state = self._current_state(contents)
        if state != self._state:
            self._state = update.state = state
        if contents.overview != self._overview:
            self._overview = update.overview = contents.overview
        if state.open_row:
            self._notice_in_open_row(before.get(state.open_row), self._entries.get(state.open_row))
        has_news = changed or gone or update.state or update.overview
        return update if has_news else None

    def _current_state(self, contents: ListContents) -> protocol.DashboardState:
        open_chat = open_row = None
        if self.chat:
            open_chat = self.chat.id
            session_id = self.chat.state.header.session_id
            open_row = open_chat if open_chat in self._entries else session_id
        return protocol.DashboardState(
            loading=contents.loading,
            problems=list(dict.fromkeys(contents.problems + self._latest.failures)),
            days=contents.days,
            picked=self._reader.picked is not None,
            background=self._reader.background,
            hidden=self._reader.hidden,
            open_chat=open_chat,
            open_row=open_row,
            open_attempt=self._attempt,
            spending=self._latest.spending,
            plan=contents.plan,
            scripted=places.in_demo(),
        )

    async def _search(self, search: protocol.Search) -> protocol.SearchResult:
        self.search = search
        query = search.query.strip()
        found = None
        if query and search.full_text:
            found = await asyncio.to_thread(self._reader.find, query)
        is_overtaken = search != self.search
        if not is_overtaken and found != self._reader.found:
            self._reader.found = found
            self._refresh()
        entries = self._entries.values()
        if found:
            keys = {entry.key for entry in entries if entry.is_among(found.ids)}
            # Rows that the page has yet to get go by these ids.
            return protocol.SearchResult(list(keys | found.all_ids), found.note)
        longer = [entry for entry in entries if query and len(entry.last_answer) > _ANSWER_SENT]
        matches = await asyncio.to_thread(matching, longer, query, ())
        return protocol.SearchResult([entry.key for entry in matches], "")

    def _row(self, key: str) -> RowActions:
        if key not in self._entries:
            raise OpencliError("That conversation is no longer in the list.")
        return RowActions(self._entries[key], self._program)

    def _refresh(self) -> None:
        if self._watcher:
            self._watcher.refresh({str(self._reader.chats_folder)})

    def _stop_watching(self) -> None:
        if self._watcher:
            self._watcher.stop()
        self._watcher = None

    # The open chat

    async def _new_chat(self, command: protocol.NewChat) -> None:
        if command.in_a_copy:
            chat = await self._open(partial(self._start_in_a_copy, command))
            self._reader.own_chats.add(chat.id)
            return
        chat = await self._open(partial(self._make_chat, command))
        self._reader.own_chats.add(chat.id)
        if command.task:
            await reply_to(chat, SendDraft(command.task, focus=command.focus))
        else:
            chat.submit(Warm())

    def _make_chat(self, command: protocol.NewChat) -> ChatLink:
        options = Options(folder=command.folder, department=command.department, detached=True)
        return open_chat(options, self._program)

    def _start_in_a_copy(self, command: protocol.NewChat) -> ChatLink:
        header = self._make_chat(command).state.header  # a blank one, which is never saved
        options = Options(folder=header.folder, mode=header.mode, detached=True)
        return start(Task(prompt=command.task, options=options), self._program)[1][0]

    def _follow_attempts(self) -> None:
        """The view of a set lasts while one or another of its chats is open."""
        found = attempt_in(self.chat.state.folder) if self.chat else None
        self._attempt = protocol.AttemptPlace(*found) if found else None
        set_id = found[0] if found else None
        if self._attempts_view and self._attempts_view.id != set_id:
            self._attempts_view.close()
            self._attempts_view = None
        if set_id and not self._attempts_view:
            send = partial(self._send_from_attempts, set_id)
            self._attempts_view = AttemptsView(set_id, self._program, send, self.select)

    def _send_from_attempts(self, set_id: str, event: Any) -> None:
        self._send(protocol.FromAttempts(set_id, event))

    async def _open(self, find: Callable[[], ChatLink]) -> ChatLink:
        self._openings += 1
        opening = self._openings
        chat = await asyncio.to_thread(find)
        if opening == self._openings:  # else a later click has overtaken this one
            self.select(chat)
        return chat

    async def _open_saved(self, chat_id: str) -> ChatLink:
        return await self._open(partial(open_saved, chat_id, self._program))

    def _notice_in_open_row(self, before: Entry | None, now: Entry | None) -> None:
        if now != before:
            self._follow()
        if before and now and now.title != before.title:
            registry.titles_changed()  # by another kernel, which tells no chat of this one

    def _follow(self) -> None:
        """Have the open chat show what a terminal has added to it, one read at a time."""

        async def catch_up() -> None:
            while self._chat_is_behind and self.chat:
                self._chat_is_behind = False
                started = time.monotonic()
                with swallowing(OpencliError):  # the chat's own note says why
                    await reply_to(self.chat, CatchUp())
                await asyncio.sleep(2 * (time.monotonic() - started))

        self._chat_is_behind = True
        if self._following is None or self._following.done():
            self._following = asyncio.create_task(catch_up())

    def _leave_chat(self) -> None:
        if self._following:
            self._following.cancel()  # its owner may be too busy to answer
        self._following = None
        if self._chat_view:
            self._chat_view.close()
        if self.chat and not self.chat.state.saved and self.chat.state.status not in AT_WORK:
            self.chat.submit(Rest())  # it was only looked at, but a click may have begun a process
        self.chat = self._chat_view = None

    def _send_from_chat(self, chat_id: str, event: Any) -> None:
        self._send(protocol.FromChat(chat_id, event))

    # A row's menu, and the panes

    async def _act_on_row(self, command: protocol.RowCommand, row: RowActions) -> object:
        match command:
            case protocol.GetLastAnswer():
                return markdown_html(plain_text(row.entry.last_answer[:_ANSWER_POINTED_AT]))
            case protocol.GetTerminalLine():
                return await asyncio.to_thread(row.terminal_line)
            case protocol.GetPathInLab():
                return row.path_in_lab(command.server_root)
            case protocol.ExportRow():
                chat = await asyncio.to_thread(row.chat)
                wanted = row.entry.title, command.suffix, command.draft
                return await asyncio.to_thread(exported_file, chat, *wanted)
            case protocol.ListRowInputs():
                return await asyncio.to_thread(lambda: inputs_preview(row.chat()))
            case protocol.CloseRow():
                return await self._close(row, delete=command.delete, sure=command.sure)
            case protocol.HideRow():
                await self._hide(row, hidden=command.hidden)
            case protocol.RenameRow():
                await asyncio.to_thread(row.rename, command.title)
                self._refresh()
            case protocol.PinRow():
                await asyncio.to_thread(row.pin, command.pinned)
                self._refresh()
        return None

    async def _hide(self, row: RowActions, *, hidden: bool) -> None:
        await asyncio.to_thread(row.hide, hidden)
        self._hidden_last = row
        if hidden and row.entry.key in (self._state.open_chat, self._state.open_row):
            self.select(None)
        self._refresh()

    async def _close(self, row: RowActions, *, delete: bool, sure: bool) -> str:
        doubt = "" if sure else await asyncio.to_thread(row.doubt_about_closing, delete=delete)
        if doubt:
            return doubt
        if self.chat and self.chat.id == row.entry.chat_id:
            self.select(None)
        await asyncio.to_thread(row.delete if delete else row.close)
        self._refresh()
        return ""

    def _act_in_pane(self, command: protocol.PaneCommand) -> object:
        """It blocks."""
        match command:
            case protocol.WriteBrief():
                written = brief()
                return protocol.WrittenBrief(written.html, str(written.path))
            case protocol.ProposeTidy():
                self._tidying = tidy.tidy(days=self._reader.days)
                return protocol.TidyPreview(self._tidying.proposals, self._tidying.left_out)
            case protocol.ApplyTidy():
                if self._tidying is None:
                    raise OpencliError("There is no proposal to apply. Ask for one first.")
                return self._tidying.apply(command.session_ids)
            case protocol.CanUndoTidy():
                return tidy.can_undo_tidy()
            case protocol.UndoTidy():
                return tidy.undo_tidy()
            case protocol.GetSettings():
                return settings_pane.settings_form()
            case protocol.ChangeSetting():
                settings_pane.change_setting(command.key, command.value)
            case protocol.FindClaude():
                return settings_pane.found_claude(again=command.again)
            case _:
                return duties_pane.handle(command)
        return None


def _row_to_send(entry: Entry) -> Entry:
    return msgspec.structs.replace(
        entry,
        title=entry.title[:_TITLE_SENT],
        error=entry.error[:_ERROR_SENT],
        last_answer=plain_text(entry.last_answer[:_ANSWER_SENT]),
    )
