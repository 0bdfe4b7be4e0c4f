"""What a row's menu does. Every call blocks."""

from __future__ import annotations

import os
import shlex
import time
from pathlib import Path

from opencli_nb.agent.discovery import find_claude
from opencli_nb.catalog.overview import AT_WORK, Entry
from opencli_nb.chat import protocol, registry
from opencli_nb.chat.opening import open_saved, open_session
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import this_program
from opencli_nb.chat.session import Session
from opencli_nb.config.settings import load_settings
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.saved.labels import editing_labels
from opencli_nb.text import one_line
from opencli_nb.transcripts.locate import find_transcript
from opencli_nb.transcripts.status import live_sessions

LONGEST_TITLE = 200


def chat_of(entry: Entry) -> Session:
    if entry.chat_id:
        return open_saved(entry.chat_id, this_program())
    return open_session(Options(resume=entry.session_id), this_program())


def rename(entry: Entry, title: str) -> None:
    """An empty title gives the conversation its own back."""
    title = one_line(title)[:LONGEST_TITLE]
    if entry.chat_id or registry.find(session_id=entry.session_id):
        chat_of(entry).submit(protocol.Rename(title))
        return
    with editing_labels() as labels:
        labels[entry.label_key].title = title


def hide(entry: Entry, hidden: bool) -> None:
    """Take it off the list until something more is said in it, or put it back."""
    if hidden and entry.status in AT_WORK:
        raise OpencliError("It is at work, so it stays in sight. Hide it once it has ended.")
    with editing_labels() as labels:
        for key in {entry.label_key, *entry.session_ids}:
            labels[key].hidden_at = max(time.time(), entry.last_active) if hidden else 0


def pin(entry: Entry, pinned: bool) -> None:
    """Pinning any conversation makes it a saved chat, which outlasts its transcript."""
    chat_of(entry).submit(protocol.SetPinned(pinned))


def doubt_about_closing(entry: Entry, *, delete: bool) -> str:
    """What the user should know first. Empty if nothing would be lost."""
    doubts = []
    chat = registry.find(chat_id=entry.chat_id)
    if chat and chat.state.status in AT_WORK:
        doubts.append("It is at work, and will be stopped.")
    elif chat and chat.state.has_background_work:
        doubts.append("Its background commands are still running, and will be stopped.")
    elif delete and entry.status in AT_WORK:
        doubts.append("It is at work somewhere else.")
    if not delete:
        return " ".join(doubts)
    if not _has_transcript(entry):
        doubts.append("Claude Code has no transcript of it, so this is the only copy.")
    elif entry.pinned:
        doubts.append("It is pinned. Claude Code's transcript stays until Claude Code deletes it.")
    if _can_be_reverted(entry):
        doubts.append("The changes that it made to files can then no longer be reverted.")
    return " ".join(doubts)


def close(entry: Entry) -> None:
    """End the chat's process. Its turns, their changes and its mode are kept."""
    chat = chat_of(entry)
    chat.submit(protocol.Close()).result()
    chat.submit(protocol.MarkSeen())
    if entry.session_id in live_sessions():
        raise OpencliError("It is open in a terminal or in another kernel. Close it there.")


def delete(entry: Entry) -> None:
    """Claude Code's transcripts are not ours to delete, so they are hidden."""
    chat = chat_of(entry)
    chat.submit(protocol.Close()).result()  # first, as a stopped turn adds to the transcript
    header = chat.state.header
    with editing_labels() as labels:
        for session_id in {*entry.session_ids, *header.session_ids}:  # the row may lag behind
            labels[session_id].hidden_at = time.time()
        if header.session_id and header.titled_by_user:
            labels[header.session_id].title = chat.state.title
    chat.submit(protocol.Delete()).result()


def terminal_command(entry: Entry) -> Json:
    """The line that resumes it in a shell. Asking for it ends nothing."""
    if not _has_transcript(entry):
        raise OpencliError("Claude Code has no transcript of this chat. Continue it here.")
    fork = _may_still_write(entry)
    command = [str(find_claude(load_settings().claude).path), f"--resume={entry.session_id}"]
    if fork:
        command.append("--fork-session")
    if home := os.environ.get("CLAUDE_CONFIG_DIR"):  # the terminal has the server's, not ours
        command[:0] = ["env", f"CLAUDE_CONFIG_DIR={Path(home).expanduser().absolute()}"]
    line = f"{shlex.join(['cd', str(_folder(entry))])} && {shlex.join(command)}"
    # Quotes do not stop a terminal from acting on control keys, nor `fish` on a backslash.
    if not line.isprintable() or "\\" in line:
        raise OpencliError("Its folder's name cannot be typed into a terminal. Open it as a chat.")
    return {"command": line, "fork": fork}


def path_in_lab(entry: Entry, server_root: str) -> str | None:
    """The folder as JupyterLab's file browser names it, if it can show it."""
    folder, root = _folder(entry).resolve(), Path(server_root).expanduser().resolve()
    if not server_root or not folder.is_relative_to(root):
        return None
    parts = folder.relative_to(root).parts
    return None if any(part.startswith(".") for part in parts) else "/" + "/".join(parts)


def _may_still_write(entry: Entry) -> bool:
    """A second writer would lose history. An idle chat of ours catches up before it writes."""
    chat = registry.find(session_id=entry.session_id)
    if chat is None:
        return entry.session_id in live_sessions()
    is_busy = chat.state.status in AT_WORK or chat.state.has_background_work
    return is_busy or chat.submit(protocol.IsOpenElsewhere()).result()


def _can_be_reverted(entry: Entry) -> bool:
    changes = (change for turn in chat_of(entry).conversation.turns for change in turn.changes)
    return any((change.before or change.after) and not change.reverted for change in changes)


def _folder(entry: Entry) -> Path:
    folder = Path(entry.project)
    if not (folder.is_absolute() and folder.is_dir()):
        raise OpencliError(f"The folder {folder} is gone. Open the chat to choose another.")
    return folder


def _has_transcript(entry: Entry) -> bool:
    try:
        return bool(entry.session_id and find_transcript(entry.session_id))
    except OpencliError:
        return False
