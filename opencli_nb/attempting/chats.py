"""An attempt's chat, which is an ordinary one that works in the copy. So do its forks."""

from collections.abc import Hashable, Iterable
from pathlib import Path

from opencli_nb.agent.modes import Limits
from opencli_nb.attempting.records import AttemptRecord, Record, editing, load_record
from opencli_nb.chat import registry
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.opening import open_chat, open_saved
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import Program
from opencli_nb.conversation.prompts import title_from_prompt
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes import activity, liveness
from opencli_nb.file_changes.announcements import name_of
from opencli_nb.logs import swallowing
from opencli_nb.saved.chats import list_chats


def chat_options(record: Record, number: int) -> Options:
    title = title_from_prompt(record.prompt)
    several = len(record.attempts) > 1
    return Options(
        folder=record.folder_in_copy(number),
        mode=record.mode,
        model=record.attempts[number].model,
        instructions=record.instructions,
        read_folders=[record.top, *record.read_folders, *_rest_of_the_copy(record, number)],
        secrets=record.secrets,
        python=record.python,
        title=f"Attempt {number}: {title}" if several else f"In a copy: {title}",
        limits=Limits(in_one_turn=True),  # so that a turn's end is the end of its changes
    )


def chat_of(attempt: AttemptRecord, program: Program) -> ChatLink | None:
    """None if it has been deleted, or never got a message."""
    return _chat_with_id(attempt.chat_id, program) if attempt.chat_id else None


def chats_in_copy(record: Record, number: int, program: Program) -> list[ChatLink]:
    """Its own, and any other that works there. They stay open for as long as they are held."""
    attempt = record.attempts[number]
    chats = [chat_of(attempt, program)]
    copy = record.copy(number)
    for header in list_chats():
        if header.id != attempt.chat_id and _is_in(header.folder, copy):
            chats.append(_chat_with_id(header.id, program))
    return [chat for chat in chats if chat]


def open_in_copy(record: Record, number: int) -> list[ChatLink]:
    """Only those that are open in this process, which is quick enough to ask again and again."""
    copy = record.copy(number)
    links = (link for link in registry.open_links() if not link.session.is_released)
    return [link for link in links if _is_in(link.folder, copy)]


def chat_at_work(record: Record, number: int) -> ChatLink | None:
    """Of those that are open. One that waits for a person comes first."""
    busy = [chat for chat in open_in_copy(record, number) if not chat.state.is_idle]
    return max(busy, key=lambda chat: bool(chat.state.requests), default=None)


def signs_of_work(chats: Iterable[ChatLink]) -> Hashable:
    """They change with each turn, retry or revert, and not when a chat is only forked."""
    turns = [turn for chat in chats for turn in list(chat.conversation.turns)]
    return frozenset((turn.id, *(change.reverted for change in turn.changes)) for turn in turns)


def is_watched(record: Record, number: int) -> bool:
    """Whether a chat of any process has a turn or a command going in the copy."""
    place = name_of(record.copy(number), folder=True)
    return any(watcher.place.startswith(place) for watcher in activity.at_work())


def chat_to_go_on_with(set_id: str, number: int, program: Program) -> ChatLink:
    """Its own or, if that is gone, a new one in its copy."""
    if chat := chat_of(load_record(set_id).attempts[number], program):
        return chat
    with editing(set_id) as record:
        attempt = record.attempts[number]
        if attempt.discarded_at:
            raise OpencliError(f"Attempt {number} has neither a chat nor a copy any more.")
        chat = open_chat(chat_options(record, number), program)
        attempt.chat_id = chat.id
    return chat


def is_checking(attempt: AttemptRecord) -> bool:
    check = attempt.check
    return bool(check and check.status == "running" and liveness.is_alive(check.process))


def why_busy(record: Record, number: int, program: Program) -> str:
    """What may still be writing in the copy, and the way out. Empty if nothing is."""
    attempt = record.attempts[number]
    if attempt.discarded_at:
        return ""
    if is_checking(attempt):
        return f"The check of attempt {number} is running. Wait for it, or stop it."
    chats = chats_in_copy(record, number, program)
    if is_watched(record, number) or not all(chat.state.is_idle for chat in chats):
        return f"Attempt {number} is still at work. Wait for it, or stop it."
    return ""


def _chat_with_id(chat_id: str, program: Program) -> ChatLink | None:
    link = registry.find(chat_id=chat_id)
    if link and not link.session.is_released:
        return link
    with swallowing(OpencliError):
        return open_saved(chat_id, program)
    return None


def _is_in(folder: str, copy: Path) -> bool:
    return f"{folder}/".startswith(f"{copy}/")


def _rest_of_the_copy(record: Record, number: int) -> list[str]:
    return [] if record.folder == record.top else [str(record.copy(number))]
