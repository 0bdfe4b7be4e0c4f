"""What a chat is, apart from its process: its header, its turns and their saved copy."""

import asyncio
import functools
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext, suppress
from pathlib import Path

from filelock import BaseFileLock, Timeout

from opencli_nb import places
from opencli_nb.agent.failures import missing_folder
from opencli_nb.chat import protocol
from opencli_nb.chat.messages import Listeners
from opencli_nb.config.trust import kept_off
from opencli_nb.conversation.model import Conversation, Step, Turn
from opencli_nb.conversation.prompts import title_from_prompt
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.saved.chats import ChatFile, ChatHeader, load_turns
from opencli_nb.saved.titles import Title, decide_title, editing_labels, label_of, label_of_chat
from opencli_nb.saved.unfinished import abandoned, finish_abandoned
from opencli_nb.text import one_line

_LAST_ANSWER_CHARACTERS = 2000


class Contents:
    """Changed only on the runner, once the chat is made."""

    def __init__(self, header: ChatHeader, turns: list[Turn], file: ChatFile | None) -> None:
        self.header = header
        self.turns = turns
        self.file = file
        self.notes: list[str] = []
        self.save_failure = ""
        self.transcript_title = Title()
        self.duty_note = ""
        self.events: Listeners[[protocol.Event]] = Listeners()
        self.changed: Callable[[], None] = lambda: None  # its owner then announces the state
        self._kept_off = functools.cache(kept_off)
        self._unsaved: dict[str, Turn] = {}
        self._withdrawn: list[str] = []  # ids that the saved copy has yet to lose
        self._conversation = Conversation(turns=turns, scripted=places.in_demo())

    @property
    def folder(self) -> Path:
        return Path(self.header.folder)

    @property
    def title(self) -> str:
        label = label_of_chat(self.header, label_of)
        return decide_title(self.transcript_title, label, self.header).text

    @property
    def conversation(self) -> Conversation:
        whole = self._conversation
        whole.session_id = self.header.session_id
        whole.title = self.title
        whole.folder = self.header.folder
        return whole

    @property
    def saved(self) -> bool:
        return bool(self.file and os.path.exists(self.file.path))  # noqa: PTH110 (never raises)

    def turn_changed(self, turn: Turn) -> None:
        self.events.tell(protocol.TurnChanged(turn))
        self.changed()

    def step_changed(self, turn: Turn, step: Step) -> None:
        if turn.id:  # `claude` may speak before any turn has begun
            self.events.tell(protocol.StepChanged(turn.id, step))

    def amend(self, turn: Turn, step: Step) -> None:
        """A step has changed after its turn was over."""
        self.save(turn)
        self.step_changed(turn, step)

    def insert(self, turn: Turn) -> None:
        """Add a turn that is under way or over, which puts it before those yet to begin."""
        waiting = [other for other in self.turns if not other.finished and not other.steps]
        for other in waiting:
            self.remove(other)
        for other in (turn, *waiting):
            self.turns.append(other)
            self.turn_changed(other)

    def remove(self, turn: Turn) -> None:
        self.turns[:] = [other for other in self.turns if other is not turn]
        self.events.tell(protocol.TurnRemoved(turn))
        self.changed()

    def discard(self, turn: Turn) -> None:
        """Remove a message that was never sent, from the saved copy too."""
        self.remove(turn)
        self._unsaved.pop(turn.id, None)
        if self.saved:
            self._withdrawn.append(turn.id)
            self.save()

    def withdrawn_elsewhere(self, turn: Turn) -> bool:
        return bool(self.file and turn.id in self.file.withdrawn)

    def confirm_unsent(self, turn: Turn) -> bool:
        """False, and the message goes, if another kernel has since sent or withdrawn it."""
        if not turn.is_unsent or turn not in self.turns:
            return False
        if not self.saved or turn.id in self._unsaved:
            return True
        saved = map(cut_short, load_turns(self.header.id))
        if any(other.id == turn.id and other.is_unsent for other in saved):
            return True
        self.remove(turn)
        return False

    def update(self, **fields: object) -> None:
        for key, value in fields.items():
            setattr(self.header, key, value)
            if self.file:
                self.file.known.pop(key, None)  # it is saved, even if it is not new to us
        chosen = self.header.pinned or self.header.titled_by_user or "mode" in fields
        if self.saved or chosen:
            self.save()
        self.changed()

    def rename(self, title: str) -> None:
        title = one_line(title)
        session_id = self.header.session_id
        if session_id and label_of(session_id).title != title:
            with editing_labels() as labels:  # so that it outlasts our copy of the chat
                labels[session_id].title = title
        first_prompt = next((turn.prompt for turn in self.turns if turn.prompt), "")
        original = self.transcript_title.text or title_from_prompt(first_prompt)
        self.update(title=title or original, titled_by_user=bool(title))

    def release(self) -> None:
        self.file = None
        self.events.tell(protocol.Released())

    def untrusted(self) -> list[str]:
        """Views ask at every change, so the answer is kept until the next turn."""
        with swallowing(OpencliError, OSError):  # such as broken settings, which a turn reports
            return list(self._kept_off(self.folder))
        return []

    def forget_trust(self) -> None:
        self._kept_off.cache_clear()

    def all_notes(self) -> list[str]:
        gone = "" if os.path.isdir(self.folder) else missing_folder(self.folder)  # noqa: PTH112
        return list(filter(None, [gone, *self.notes, self.save_failure, self.duty_note]))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self.changed()

    def drop_note(self, text: str) -> None:
        if text in self.notes:
            self.notes.remove(text)
            self.changed()

    def use_session(self, session_id: str | None, *, is_copy: bool = False) -> None:
        """The conversation that a copy was made of stays listed by itself."""
        header = self.header
        if is_copy and not (header.name or header.titled_by_user):
            header.title = f"{header.title.removesuffix(' (copy)')} (copy)"
        if session_id == header.session_id:
            return
        if header.session_id and not is_copy:
            header.earlier_session_ids = [*header.earlier_session_ids, header.session_id]
            times = header.left_at | {header.session_id: time.time()}
            header.left_at = {key: times[key] for key in times.keys() & header.earlier_session_ids}
        header.session_id = session_id
        self.transcript_title = Title()
        self.save()
        self.changed()

    def touch(self, turn: Turn) -> None:
        self.header.last_active = time.time()
        self.header.last_answer = turn.text[:_LAST_ANSWER_CHARACTERS] or self.header.last_answer
        self.header.last_status = turn.status
        self.header.last_error = turn.error[:_LAST_ANSWER_CHARACTERS]
        self.save(turn)

    def save(self, *changed: Turn) -> None:
        """A failure is shown and the work goes on; what was missed goes with the next save."""
        if not self.file or not (self.turns or self.header.pinned or self._withdrawn):
            return
        self._unsaved |= {turn.id: turn for turn in changed}
        failure = ""
        try:
            unsaved = list(self._unsaved.values())
            self.file.save(self.header, unsaved, self.turns, self._withdrawn)
        except (OSError, OpencliError) as error:
            cause = getattr(error, "strerror", None) or error
            failure = (
                f"This chat could not be saved: {cause}. Free some space, or set OPENCLI_NB_HOME."
            )
        else:
            self._unsaved.clear()
            self._withdrawn.clear()
        if failure != self.save_failure:
            self.save_failure = failure
            self.changed()
        self.events.tell(protocol.SaveTried(failure))

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        """Take turns with other processes that have this chat open, and catch up with them."""
        held = None
        with swallowing(OSError):  # nothing can be saved there either, which `save` reports
            held = await self._wait_for(self.file.lock("turn")) if self.file else None
        with held or nullcontext():
            if held:
                await self.read_saved()
            yield

    async def _wait_for(self, lock: BaseFileLock) -> AbstractContextManager[object]:
        waiting = "Waiting for another kernel to finish its turn in this chat."
        while True:
            with suppress(Timeout):
                held = lock.acquire(blocking=False)
                self.drop_note(waiting)
                return held
            self.note(waiting)
            await asyncio.sleep(0.1)

    async def read_saved(self, *, idle: bool = False) -> None:
        """Take in what other processes have saved. `idle`: no `claude` of ours adds to a turn."""
        if abandoned():
            await asyncio.to_thread(finish_abandoned)
        fields, turns = self.file.read_news() if self.file else ({}, [])
        fields.pop("mode", None)  # another kernel must not widen what this one's agent may do
        for key, value in fields.items():
            if self.file and key in ("secrets", "read_folders"):
                value = [kept for kept in value if kept in getattr(self.header, key)]
                self.file.known[key] = value  # or our next save would take the rest from it
            setattr(self.header, key, value)
        for turn in [turn for turn in self.turns if turn.is_unsent]:
            if self.withdrawn_elsewhere(turn):
                self.remove(turn)
        known = {turn.id: turn for turn in self.turns} if turns else {}
        for turn in turns:
            if turn.status == "queued":
                continue  # its own kernel will send it
            if turn.id in known and known[turn.id].is_unsent and not turn.is_unsent:
                self.remove(known.pop(turn.id))  # it was queued there when the chat was opened
            if turn.id not in known:
                self.insert(cut_short(turn))
            elif turn.finished and turn.id not in self._unsaved and turn != known[turn.id]:
                for name in Turn.__struct_fields__ if idle else ["changes"]:
                    setattr(known[turn.id], name, getattr(turn, name))
                self.turn_changed(known[turn.id])


def cut_short(turn: Turn) -> Turn:
    """A saved turn that is still running was saved by a process that has since gone."""
    if not turn.finished:
        turn.status = "stopped"
    for step in turn.steps:
        if step.status == "running":
            step.status = "stopped"
    return turn
