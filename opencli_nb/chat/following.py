"""Following a conversation that goes on outside the chat, such as in a terminal."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from opencli_nb import places
from opencli_nb.agent.connection import Connection
from opencli_nb.agent.guards import is_orphaned
from opencli_nb.chat.contents import Contents, copy_fields, cut_short
from opencli_nb.chat.duty_replies import duty_note, may_be_a_runs, take_as_answer
from opencli_nb.conversation.model import Turn, may_have_steered
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.saved.chats import ChatHeader
from opencli_nb.saved.claims import claim_on
from opencli_nb.saved.titles import Title, title_in
from opencli_nb.saved.unfinished import finish_abandoned
from opencli_nb.transcripts.glance import glance, last_message_time
from opencli_nb.transcripts.locate import find_transcript
from opencli_nb.transcripts.reader import read_conversation
from opencli_nb.transcripts.status import live_processes, live_sessions, registered_pids
from opencli_nb.transcripts.write import write_transcript

FORKED = (
    "This conversation is open in another program, such as a terminal. Answer its requests there. "
    "Two writers would lose history, so here it goes on in a copy."
)
_SECONDS_TO_END = 5
_SECONDS_TO_WRITE = 2
_transcripts: dict[str, Path] = {}  # by session; finding one lists every project


@dataclass
class Follower:
    """Keeps a chat in step with what others hold: its transcript, and its duty's question."""

    contents: Contents
    connection: Connection
    is_busy: Callable[[], bool]

    def look_at_opening(self) -> None:
        header = self.contents.header
        live = self._note_other_holders()
        if self.contents.saved:
            self._adopt(turns_taken_elsewhere(self.contents), still_live=live)
        self.contents.transcript_title = title_in_transcript(header)
        self.contents.duty_note = duty_note(header)

    async def read_saved(self) -> None:
        """For a chat with no owner, whose last one may just have been killed."""
        contents = self.contents
        await self._wait_for_orphans()
        await asyncio.to_thread(finish_abandoned)
        if contents.file:
            header, turns = await asyncio.to_thread(contents.file.read)
            if claim_on(contents.header.id):  # a running turn is then not one that was cut off
                contents.fall_behind()
                return
            contents.take_saved(header, turns)
            await self.catch_up()

    async def catch_up(self) -> None:
        """Show what the conversation has gained elsewhere, while no process of ours holds it."""
        await self._look_again()
        if self.connection.process:
            return
        turns = await asyncio.to_thread(turns_taken_elsewhere, self.contents)
        has_other_owner = not self.contents.is_ours and claim_on(self.contents.header.id)
        if not (self.connection.in_use or self.is_busy() or has_other_owner):  # none is a terminal
            self._adopt(turns, still_live=self._note_other_holders())

    async def take_over(self) -> None:
        """Before a message: add the turns that the conversation has gained in another program."""
        if self.connection.process and not written_since(self.contents.header):
            return
        await self._wait_for_orphans()
        turns = await asyncio.to_thread(turns_taken_elsewhere, self.contents)
        if self.connection.process:
            known = {turn.id for turn in self.contents.turns}
            if not any(turn.prompt and turn.id not in known for turn in turns):
                return
            await self.connection.end()  # it has not seen them, and would branch off before them
        self._note_other_holders()
        self._adopt(turns, still_live=False)

    async def after_message(self, turn: Turn) -> None:
        """A message that the user wrote may have answered a duty, or been `/rename`."""
        header = self.contents.header
        if may_be_a_runs(header):
            try:
                await asyncio.to_thread(take_as_answer, header, turn)
            except OpencliError as error:
                self.contents.note(f"Your reply could not be stored as the duty's answer. {error}")
        if may_be_a_runs(header) or turn.prompt.startswith("/"):
            await self._look_again()

    def held_elsewhere(self) -> bool:
        session_id = self.contents.header.session_id
        ours = self.connection.pid
        if not session_id:
            return False
        if self.connection.process:  # asked before each message, so no search of all processes
            return bool(registered_pids(session_id, besides=ours))
        holders = {live.pid for live in live_processes() if live.session_id == session_id}
        return not all(map(is_orphaned, holders - {ours}))

    def must_fork(self) -> bool:
        if held := self.held_elsewhere():
            self.contents.note(FORKED)
        return held

    async def session_to_resume(self) -> str | None:
        session_id = await asyncio.to_thread(self._resumable_session)
        self.contents.use_session(session_id)
        return session_id

    async def wait_until_written(self) -> None:
        """`claude` adds an answer to its transcript a moment after it has given it."""
        session_id = self.contents.header.session_id
        line_id = self.connection.stream.last_line
        deadline = time.monotonic() + _SECONDS_TO_WRITE
        while session_id and line_id and self.connection.process and time.monotonic() < deadline:
            if await asyncio.to_thread(_has_line, session_id, line_id):
                return
            await asyncio.sleep(0.02)

    async def _wait_for_orphans(self) -> None:
        """The `claude` of an owner that was killed writes on for a moment."""
        session_id = self.contents.header.session_id
        deadline = time.monotonic() + _SECONDS_TO_END
        while session_id and any(map(is_orphaned, registered_pids(session_id))):
            if time.monotonic() > deadline:
                return
            await asyncio.sleep(0.02)

    def _resumable_session(self) -> str | None:
        contents = self.contents
        if session_id := contents.header.session_id:
            with swallowing(OpencliError):
                return find_or_restore(session_id).stem
        # Turns that were replayed never had one.
        history = [turn for turn in contents.turns if turn.finished and turn.steps]
        return write_transcript(history, contents.folder, places.claude_home()) if history else None

    def _note_other_holders(self) -> bool:
        held = self.must_fork()
        if not held:
            self.contents.drop_note(FORKED)
        return held

    async def _look_again(self) -> None:
        contents = self.contents
        title = await asyncio.to_thread(title_in_transcript, contents.header)
        note = await asyncio.to_thread(duty_note, contents.header)
        if (title, note) != (contents.transcript_title, contents.duty_note):
            contents.transcript_title = title
            contents.duty_note = note
            contents.changed()

    def _adopt(self, turns: list[Turn], *, still_live: bool) -> None:
        contents = self.contents
        went_in = {message_id for turn in turns for message_id in turn.steered_ids}
        for message in [turn for turn in contents.turns if turn.id in went_in]:
            contents.discard(message)
        known = {turn.id: index for index, turn in enumerate(contents.turns)} if turns else {}
        changed = []
        for turn in turns if still_live else map(cut_short, turns):
            ours = contents.turns[known[turn.id]] if turn.id in known else None
            if ours and (ours.cells or any(c.before or c.after for c in ours.changes)):
                continue  # it ran in a chat, whose copy has more than the transcript
            if ours:
                turn.replaced = ours.replaced
                turn.plans = ours.plans
                turn.schema = ours.schema
                turn.wrapped = ours.wrapped
            if ours and ours.status == "stopped":
                turn.status = "stopped"  # a transcript does not show that its process was killed
                turn.running_in = ours.running_in
            if not ours:
                contents.insert(turn)
            elif ours != turn:
                turn = copy_fields(turn, ours)
                contents.turn_changed(turn)
            else:
                continue
            changed.append(turn)
        if changed:
            contents.header.last_active = changed[-1].started or 0
            if contents.saved:
                contents.save(*changed)


def find_or_restore(session_id: str) -> Path:
    """The transcript, put back from the archive if Claude Code has deleted it."""
    try:
        return find_transcript(session_id)
    except OpencliError as missing:
        from opencli_nb.catalog.archive import restore

        try:
            restore(session_id)
        except OpencliError:
            raise missing from None
    return find_transcript(session_id)


def written_since(header: ChatHeader) -> bool:
    """Whether the transcript has a message from after the chat's last activity."""
    if header.session_id:
        with swallowing(OpencliError, OSError):
            return last_message_time(_transcript(header.session_id)) > header.last_active
    return False


def has_gone_on(header: ChatHeader, left_id: str) -> bool:
    """Whether a conversation that the chat left, as with `/clear`, is now somebody else's."""
    if left_id in live_sessions():
        return True
    with swallowing(OpencliError, OSError):
        return not header.stands_for(left_id, last_message_time(_transcript(left_id)))
    return False


def title_in_transcript(header: ChatHeader) -> Title:
    if header.session_id:
        with swallowing(OpencliError):  # Claude Code has deleted it
            return title_in(glance(_transcript(header.session_id)))
    return Title()


def _has_line(session_id: str, line_id: str) -> bool:
    with swallowing(OpencliError, OSError):  # there is none yet
        return f'"uuid":"{line_id}"'.encode() in _transcript(session_id).read_bytes()
    return False


def _transcript(session_id: str) -> Path:
    if session_id not in _transcripts or not _transcripts[session_id].exists():
        _transcripts[session_id] = find_transcript(session_id)
    return _transcripts[session_id]


def turns_taken_elsewhere(contents: Contents) -> list[Turn]:
    """The transcript's turns from the chat's last activity on. This reads a file."""
    header = contents.header
    turns = []
    if header.session_id:
        with swallowing(OpencliError, OSError):  # the chat has its own copy
            path = _transcript(header.session_id)
            if path.stat().st_mtime > header.last_active:
                steered = may_have_steered(list(contents.turns))
                turns = read_conversation(path, steered=steered).turns
    return [turn for turn in turns if (turn.started or 0) >= header.last_active]
