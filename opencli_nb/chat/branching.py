"""Going another way from some turn: a retry, bringing back what that replaced, and a fork.

Each way has a transcript of its own, so the agent knows exactly the turns that the chat shows.
"""

import asyncio
import copy
import itertools
import re
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from opencli_nb import places
from opencli_nb.chat import protocol
from opencli_nb.chat.contents import note_latest
from opencli_nb.chat.following import find_or_restore
from opencli_nb.chat.late_changes import keep_subagents_work
from opencli_nb.chat.moved_folder import follow_folder
from opencli_nb.chat.restoring import USER_DID
from opencli_nb.chat.taking_back import Exchanger, Work
from opencli_nb.chat.turn_queue import TurnQueue
from opencli_nb.conversation.model import Replaced, Turn
from opencli_nb.conversation.prompts import title_from_prompt
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.saved import replaced as stored
from opencli_nb.saved.chats import ChatFile, ChatHeader, list_chats
from opencli_nb.text import name_some
from opencli_nb.transcripts.branch import branch_off
from opencli_nb.transcripts.write import write_transcript

_NOT_HERE = "That turn is no longer in the chat. A retry may have replaced it."
_FORKED = re.compile(r" \(fork( \d+)?\)$")


@dataclass
class Branching:
    """It lives on the runner, in the chat's owner."""

    queue: TurnQueue
    is_idle: Callable[[], bool]

    def turn_to_retry(self, turn_id: str) -> Turn:
        turn = next((turn for turn in self.queue.turns if turn.id == turn_id), None)
        if turn is None:
            raise OpencliError(_NOT_HERE)
        if not turn.prompt:
            raise OpencliError("Background work began that turn. Retry the one before it.")
        return turn

    async def retry(self, command: protocol.Retry, send: Callable[[list[Replaced]], str]) -> str:
        """`send` queues the new message, which is to carry the replaced turns that it is given."""
        contents = self.queue.contents
        self.queue.require_budget(self.queue.setup_for(command.new_id))  # before any work goes
        await self._come_to_rest(may_stop=command.stop)
        async with self.queue.between_turns:
            going = self._from(command.turn_id)
            others = await self._set_aside(going, Work([]), revert=command.revert)
            kept = contents.turns[: self.queue.number_of(going[0]) - 1]
            session_id = await asyncio.to_thread(_session_before, contents.header, kept, going)
            self._go_another_way(going, [], session_id)
            if command.model:
                contents.header.model = None if command.model == "default" else command.model
            new_id = send(others)
            if going[0].plans:  # its plan may have been approved since
                self.queue.set_mode("plan")
            return new_id

    async def bring_back(self, command: protocol.BringBack) -> str:
        contents = self.queue.contents
        wanted = command.replaced
        if any(turn.id == wanted.turn_id for turn in contents.turns):
            return wanted.turn_id  # as when the command is sent twice
        await self._come_to_rest(may_stop=False)
        async with self.queue.between_turns:
            holder = next((turn.id for turn in contents.turns if wanted in turn.replaced), "")
            going = self._from(holder)
            kept = await asyncio.to_thread(stored.load_replaced, wanted)
            coming = Work(kept.turns, kept.files, kept.cells) if command.revert else Work([])
            others = await self._set_aside(going, coming, revert=command.revert)
            kept.turns[0].replaced = [other for other in others if other != wanted]
            self._go_another_way(going, kept.turns, kept.session_id)
            contents.header.model = kept.model
            contents.touch(kept.turns[-1])
            if not contents.save_failure:
                stored.delete_replaced(wanted)
            return wanted.turn_id

    async def fork(self, command: protocol.Fork) -> protocol.Forked:
        contents = self.queue.contents
        file = ChatFile(command.new_id)
        if made := file.read()[0]:  # as when the command is sent twice
            return protocol.Forked(made.id, made.session_id)
        title = await asyncio.to_thread(_title_of_fork, contents.title)
        await self.queue.follower.wait_until_written()
        turns = list(contents.turns)
        end = _end_of_fork(turns, command.after)
        history = [replace(turn, replaced=[]) for turn in turns[:end] if not turn.is_unsent]
        if not history:
            raise OpencliError("There is nothing to fork until a turn is over.")
        header = _header_of_fork(contents.header, command.new_id, title)
        header.notes_for_agent = _notes_on_files(history, turns[end:])
        note_latest(header, history[-1])

        def save(original: ChatHeader, history: list[Turn]) -> None:
            header.session_id = _session_before(original, history, turns[end:]) or write_transcript(
                history, Path(header.folder), places.claude_home()
            )
            file.save(header, [], history)

        await asyncio.to_thread(save, copy.copy(contents.header), history)
        return protocol.Forked(header.id, header.session_id)

    async def _come_to_rest(self, *, may_stop: bool) -> None:
        queue = self.queue
        if queue.header.recorded or queue.setup.replayer:
            raise OpencliError("A recorded chat has one history. Edit its cell and run it again.")
        if not may_stop and not self.is_idle():
            raise OpencliError("The agent is at work in this chat. Stop it, or wait, first.")
        await queue.close()
        await queue.follower.take_over()
        await follow_folder(queue.contents)

    def _from(self, turn_id: str) -> list[Turn]:
        """That turn and the later ones. A message that has only just been queued stays."""
        if self.queue.has_begun:
            raise OpencliError("Another message has just begun a turn. Stop it, or wait, first.")
        turns = [turn for turn in self.queue.turns if turn.finished]
        for place, turn in enumerate(turns):
            if turn.id == turn_id:
                return turns[place:]
        raise OpencliError(_NOT_HERE)

    async def _set_aside(self, going: list[Turn], coming: Work, *, revert: bool) -> list[Replaced]:
        """Returns all that has stood in their place, themselves included."""
        header = self.queue.header
        first = going[0]
        staying = keep_subagents_work(self.queue.contents, going)
        work = Work.standing(going) if revert else Work([])
        exchanger = Exchanger(self.queue.tracking, self.queue.contents.folder, staying)
        await exchanger.exchange(work, coming)
        replaced = Replaced(
            id=uuid.uuid4().hex,
            turn_id=first.id,
            prompt=title_from_prompt(first.prompt),
            turns=len(going),
            model=first.model,
        )
        content = stored.ReplacedTurns(
            stored.VERSION,
            turns=[replace(first, replaced=[]), *going[1:]],
            session_id=header.session_id,
            model=header.model,
            files=work.files,
            cells=work.cells,
        )
        try:
            await asyncio.to_thread(stored.save_replaced, replaced, content)
        except (OpencliError, OSError):  # nothing goes that could not come back
            await exchanger.exchange(coming, work)
            raise
        return [*first.replaced, replaced]

    def _go_another_way(self, going: list[Turn], coming: list[Turn], session: str | None) -> None:
        queue = self.queue
        is_named_after_it = queue.header.title == title_from_prompt(going[0].prompt)
        if going[0] is queue.turns[0] and is_named_after_it and not queue.header.titled_by_user:
            queue.header.title = title_from_prompt(coming[0].prompt) if coming else ""
        queue.contents.go_another_way(going, coming, session)
        queue.connection.stream.follow(queue.turns)
        queue.notebooks.forget_what_was_told()
        others = [note for note in queue.header.notes_for_agent if not note.startswith(USER_DID)]
        queue.header.notes_for_agent = others + _notes_on_files(queue.turns, going)
        queue.header.last_active = time.time()


def _session_before(
    header: ChatHeader, kept: Sequence[Turn], left_out: Sequence[Turn]
) -> str | None:
    """A new transcript that ends before `left_out`; None if none can be made by copying."""
    current = header.session_id
    for session_id in reversed(header.session_ids):
        # An earlier one serves only if it shows the very place, as one from before `/clear` does.
        if session_id == current or (left_out and left_out[0].model):
            with swallowing(OpencliError, OSError):  # Claude Code has deleted it
                if copied := branch_off(find_or_restore(session_id), kept, left_out):
                    return copied
    return None


def _end_of_fork(turns: list[Turn], after: str | None) -> int:
    over = next((place for place, turn in enumerate(turns) if not turn.finished), len(turns))
    if after is None:
        return over
    ids = [turn.id for turn in turns]
    if after not in ids:
        raise OpencliError("That turn is not in this chat. Pass one of `chat.turns`.")
    if ids.index(after) >= over:
        raise OpencliError("That turn is not over. Wait for it, or fork from an earlier one.")
    return ids.index(after) + 1


def _header_of_fork(original: ChatHeader, chat_id: str, title: str) -> ChatHeader:
    """It has the original's settings, and none of what identifies that."""
    return replace(
        original,
        id=chat_id,
        name=None,
        title=title,
        titled_by_user=True,
        pinned=False,
        earlier_session_ids=[],
        left_at={},
        asked_from=[],
        about_run=None,
        recorded=False,
        lent=[],
        last_answer="",
        unseen=False,
    )


def _title_of_fork(title: str) -> str:
    """One that no saved chat has."""
    stem = _FORKED.sub("", title)
    taken = {header.title for header in list_chats()}
    titles = (f"{stem} (fork {number})" for number in itertools.count(2))
    return next(each for each in itertools.chain([f"{stem} (fork)"], titles) if each not in taken)


def _notes_on_files(known: Sequence[Turn], unknown: Sequence[Turn]) -> list[str]:
    """Where the folder is not as the turns that the agent knows have left it."""
    notes = []
    if reverted := _changed_by(known, reverted=True):
        notes.append(f"{USER_DID}Reverted changes of yours to {name_some(reverted)}.")
    if kept := _changed_by(unknown, reverted=False):
        notes.append(f"{USER_DID}Kept changes to {name_some(kept)} from turns that you cannot see.")
    return notes


def _changed_by(turns: Sequence[Turn], *, reverted: bool) -> list[str]:
    names = [c.path for turn in turns for c in turn.changes if c.reverted == reverted]
    names += [c.name for turn in turns for c in turn.cells if c.reverted == reverted]
    return list(dict.fromkeys(names))
