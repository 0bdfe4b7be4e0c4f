"""An attempt's chat, which is an ordinary one that works in the copy."""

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
    link = registry.find(chat_id=attempt.chat_id)
    if link and not link.session.is_released:
        return link
    with swallowing(OpencliError):
        return open_saved(attempt.chat_id, program) if attempt.chat_id else None
    return None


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
    chat = chat_of(attempt, program)
    place = name_of(record.copy(number), folder=True)
    has_a_command = any(watcher.place.startswith(place) for watcher in activity.watchers())
    if has_a_command or (chat and not chat.state.is_idle):
        return f"Attempt {number} is still at work. Wait for it, or stop it."
    return ""


def _rest_of_the_copy(record: Record, number: int) -> list[str]:
    return [] if record.folder == record.top else [str(record.copy(number))]
