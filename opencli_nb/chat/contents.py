"""What a chat is, apart from its process: its header, its turns and their saved copy."""

import functools
import os
import time
from collections.abc import Callable
from copy import copy
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from opencli_nb import places
from opencli_nb.agent.failures import missing_folder
from opencli_nb.cells import labs
from opencli_nb.chat import protocol
from opencli_nb.config.trust import kept_off
from opencli_nb.conversation.model import Conversation, Step, Turn
from opencli_nb.conversation.prompts import title_from_prompt
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.saved.chats import ChatFile, ChatHeader
from opencli_nb.saved.titles import Title, decide_title, editing_labels, label_of, label_of_chat
from opencli_nb.text import one_line
from opencli_nb.wire.messages import Listeners

S = TypeVar("S", bound=Struct)

GONE = "This chat has been deleted or started over, so it takes no more messages. Start a new one."
_LAST_ANSWER_CHARACTERS = 2000


class Contents:
    """Changed only on the runner, once the chat is made. Each process that shows it has a copy."""

    def __init__(self, header: ChatHeader, turns: list[Turn], file: ChatFile | None) -> None:
        self.header = header
        self.turns = turns
        self.file = file
        self.is_ours = False  # only then is anything saved
        self.was_saved = self.saved  # so if the file is missing, the chat has been deleted
        self.is_gone = False
        self.notes: list[str] = []
        self.save_failure = ""
        self.transcript_title = Title()
        self.duty_note = ""
        self.events: Listeners[[protocol.Event]] = Listeners()
        self.changed: Callable[[], None] = lambda: None  # its link then announces the state
        self._kept_off = functools.cache(untrusted_in)
        self._unsaved: dict[str, Turn] = {}
        self._withdrawn: list[str] = []  # ids that the saved copy has yet to lose
        self._expected: dict[str, Turn] = {}
        self._has_fallen_behind = False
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
        return self.conversation_titled(self.title)

    def conversation_titled(self, title: str) -> Conversation:
        whole = self._conversation
        whole.session_id = self.header.session_id
        whole.title = title
        whole.folder = self.header.folder
        return whole

    @property
    def saved(self) -> bool:
        return bool(self.file and os.path.exists(self.file.path))  # noqa: PTH110 (never raises)

    @property
    def is_behind(self) -> bool:
        """Whether another process has saved more than this copy has."""
        return bool(self.file and (self._has_fallen_behind or self.file.has_changed))

    def turn(self, turn_id: str) -> Turn:
        for turn in reversed(self.turns):
            if turn.id == turn_id:
                return turn
        if turn_id in self._expected:
            return self._expected[turn_id]
        raise OpencliError(f"This chat has no turn {turn_id}.")

    def after_renames(self, path: Path) -> Path:
        """A name that was given up before the chat began means something new."""
        began = next((turn.started for turn in self.turns if turn.started), 0)
        return labs.after_renames(path, since=began)

    def is_over(self, turn_id: str) -> bool:
        return any(turn.id == turn_id and turn.finished for turn in reversed(self.turns))

    def expect(self, turn_id: str) -> Turn:
        """The record that a turn will have when it is placed, which a handle can hold already."""
        return self._expected.setdefault(turn_id, Turn(id=turn_id, status="queued"))

    def place(self, turn: Turn) -> Turn:
        """Bring our record of a turn up to date, or add one at the end. Returns ours."""
        ours = next((other for other in reversed(self.turns) if other.id == turn.id), None)
        if ours is None:
            ours = self._expected.pop(turn.id, turn)
            self.turns.append(ours)
        return copy_fields(turn, ours)

    def become(self, header: ChatHeader, turns: list[Turn], *, is_saved: bool) -> None:
        """Take all of the chat from its owner or its saved copy, and tell what differs."""
        copy_fields(header, self.header)
        self.was_saved |= is_saved
        self._has_fallen_behind = False
        self._unsaved.clear()
        self._withdrawn.clear()
        known = {turn.id: turn for turn in self.turns}
        in_place = 0  # views can only add a turn at the end
        for ours, theirs in zip(self.turns, turns, strict=False):
            if ours.id != theirs.id:
                break
            in_place += 1
        for ours in self.turns[in_place:]:
            self.turns.pop()
            self.events.tell(protocol.TurnRemoved(ours))
        for number, turn in enumerate(turns):
            ours = known.get(turn.id) or self._expected.pop(turn.id, turn)
            if number >= in_place:
                self.turns.append(ours)
            if number >= in_place or ours != turn:
                self.events.tell(protocol.TurnChanged(copy_fields(turn, ours)))
        self.changed()

    def take_saved(self, header: ChatHeader | None, turns: list[Turn]) -> None:
        """What was read from the file of a chat that has no owner."""
        self._has_fallen_behind = False
        if header:
            self.become(header, [*map(cut_short, turns)], is_saved=True)
        elif self.was_saved:
            self.release(is_gone=True)
        else:
            self.become(self.header, [cut_short(copy(turn)) for turn in self.turns], is_saved=False)

    def fall_behind(self) -> None:
        """Its owner has gone, and what that told us may be more than it saved, or less."""
        self._has_fallen_behind = True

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

    def go_another_way(self, gone: list[Turn], come: list[Turn], session_id: str | None) -> None:
        """The last turns give way to others, ahead of any that are queued. Save it afterwards."""
        queued = [turn for turn in self.turns if not turn.finished]
        leaving = [*gone, *queued]
        leaving_ids = {turn.id for turn in leaving}
        self.turns[:] = [turn for turn in self.turns if turn.id not in leaving_ids]
        for turn in reversed(leaving):
            self._unsaved.pop(turn.id, None)
            self.events.tell(protocol.TurnRemoved(turn))
        self._withdrawn += [turn.id for turn in gone]
        for turn in (*come, *queued):
            self.turns.append(turn)
            self._unsaved[turn.id] = turn
            self.events.tell(protocol.TurnChanged(turn))
        self._leave_session_for(session_id)
        self.header.last_answer = ""
        self.changed()

    def update(self, **fields: object) -> None:
        is_news = any(getattr(self.header, key) != value for key, value in fields.items())
        for key, value in fields.items():
            setattr(self.header, key, value)
        chosen = self.header.pinned or self.header.titled_by_user or "mode" in fields
        must_save = is_news if self.saved else chosen
        if must_save:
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

    def release(self, *, is_gone: bool) -> None:
        """Its id and its saved copy are no longer this chat's."""
        self.file = None
        self.is_gone = is_gone
        self.events.tell(protocol.Released())
        self.note(GONE if is_gone else "This chat has been started over, and is saved no further.")

    def untrusted(self) -> list[str]:
        """Views ask at every change, so the answer is kept until the next turn."""
        return list(self._kept_off(self.folder))

    def forget_trust(self) -> None:
        self._kept_off.cache_clear()

    def all_notes(self) -> list[str]:
        is_there = os.path.isdir(self.folder) or os.path.isdir(self.after_renames(self.folder))  # noqa: PTH112
        gone = "" if is_there else missing_folder(self.folder)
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
        if is_copy:
            header.session_id = None
        self._leave_session_for(session_id)
        self.save()
        self.changed()

    def _leave_session_for(self, session_id: str | None) -> None:
        header = self.header
        if header.session_id:
            header.left_at = header.left_at | {header.session_id: time.time()}
        earlier = [other for other in header.session_ids if other != session_id]
        header.earlier_session_ids = earlier
        header.left_at = {key: when for key, when in header.left_at.items() if key in earlier}
        header.session_id = session_id
        self.transcript_title = Title()

    def touch(self, turn: Turn) -> None:
        note_latest(self.header, turn)
        self.save(turn)

    def save(self, *changed: Turn) -> None:
        """A failure is shown and the work goes on; what was missed goes with the next save."""
        if not self.file or not (self.turns or self.header.pinned or self._withdrawn):
            return
        self._unsaved |= {turn.id: turn for turn in changed}
        if not self.is_ours:
            return
        failure = ""
        try:
            unsaved = list(self._unsaved.values())
            self.file.save(self.header, unsaved, self.turns, self._withdrawn)
        except (OSError, OpencliError) as error:
            cause = getattr(error, "strerror", None) or error
            failure = (
                f"This chat could not be saved: {cause}. Free some space, or set OPENCLI_NB_HOME."
            )
        except UnicodeError:
            failure = (
                "This chat could not be saved, as its folder's name or a setting is not UTF-8."
            )
        else:
            self.was_saved = True
            self._unsaved.clear()
            self._withdrawn.clear()
        if failure != self.save_failure:
            self.save_failure = failure
            self.changed()
        self.events.tell(protocol.SaveTried(failure))


def note_latest(header: ChatHeader, turn: Turn) -> None:
    header.last_active = time.time()
    header.last_answer = turn.text[:_LAST_ANSWER_CHARACTERS] or header.last_answer
    header.last_status = turn.status
    header.last_error = turn.error[:_LAST_ANSWER_CHARACTERS]


def untrusted_in(folder: Path) -> list[str]:
    with swallowing(OpencliError, OSError):  # such as broken settings, which a turn reports
        return kept_off(folder)
    return []


def copy_fields(source: S, target: S) -> S:
    for name in source.__struct_fields__:
        setattr(target, name, getattr(source, name))
    return target


def cut_short(turn: Turn) -> Turn:
    """A saved turn that is still running was saved by a process that has since gone."""
    if not turn.finished:
        turn.status = "stopped"
    for step in turn.steps:
        if step.status == "running":
            step.status = "stopped"
    return turn
