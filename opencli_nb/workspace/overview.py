"""Every chat and every recent conversation of Claude Code's, each once."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from opencli_nb import places
from opencli_nb.conversation.model import BACKGROUND_ENTRYPOINT, Status
from opencli_nb.transcripts.glance import Glance
from opencli_nb.transcripts.listing import Listing
from opencli_nb.transcripts.status import LiveSession, live_sessions, status_of
from opencli_nb.workspace.chats import ChatHeader, list_chats
from opencli_nb.workspace.labels import Label, load_labels
from opencli_nb.workspace.settings import load_settings

SECONDS_A_DAY = 24 * 3600
UNTITLED = "Untitled"
_NO_LABEL = Label()


class Entry(Struct, kw_only=True, gc=False):
    """One line of the list."""

    key: str  # the chat's id, else the session's
    session_id: str | None = None
    chat_id: str | None = None
    title: str
    titled_by_user: bool = False
    project: str = ""
    status: Status = "resting"
    guessed: bool = False
    last_active: float = 0
    last_answer: str = ""
    open_todos: int = 0
    pinned: bool = False
    unseen: bool = False
    source: str = ""  # Claude Code's entrypoint
    department: str = ""
    group: str = ""
    rank: int = 0  # its place among rows that the user picked
    duty: str = ""  # set on a duty's question, which is no conversation


class Sources(Struct, kw_only=True):
    """All that the list is made from. Keys are session ids, but for `busy_chats`."""

    glances: Mapping[str, Glance] = {}
    live: Mapping[str, LiveSession] = {}
    labels: Mapping[str, Label] = {}
    chats: list[ChatHeader] = []
    busy_chats: Mapping[str, Status] = {}  # this process knows before the registry does
    open_todos: Mapping[str, int] = {}
    departments: Mapping[str, str] = {}  # names by folder

    def needed(self) -> set[str]:
        """The conversations to read however old they are."""
        return {*self.live, *(chat.session_id for chat in self.chats if chat.session_id)}


def overview(days: float | None = None) -> list[Entry]:
    """The list as the dashboard has it, newest first, without counting todos."""
    home = places.claude_home()
    sources = Sources(live=live_sessions(home), labels=load_labels(), chats=list_chats())
    listing = Listing(home)
    listing.scan()
    since = time.time() - (days or load_settings().dashboard_days) * SECONDS_A_DAY
    sources.glances, _ = listing.read(since, sources.needed())
    return sorted(merge(sources), key=lambda entry: -entry.last_active)


def merge(sources: Sources, *, background: bool = False) -> list[Entry]:
    entries = [_of_chat(chat, sources) for chat in sources.chats]
    in_chats = {chat.session_id for chat in sources.chats}
    left_behind = {old: chat for chat in sources.chats for old in chat.earlier_session_ids}
    for session_id, seen in sources.glances.items():
        if session_id in in_chats or (seen.entrypoint == BACKGROUND_ENTRYPOINT and not background):
            continue
        # An earlier part of a chat is listed apart only if it has a life of its own.
        chat = left_behind.get(session_id)
        if chat is None or session_id in sources.live or seen.last_active > chat.last_active:
            entries.append(_of_transcript(seen, sources))
    if sources.departments:
        _place_in_departments(entries, sources.departments)
    return entries


def _of_transcript(seen: Glance, sources: Sources) -> Entry:
    session_id = seen.session_id
    label, live = sources.labels.get(session_id, _NO_LABEL), sources.live.get(session_id)
    open_todos = sources.open_todos.get(session_id, 0)
    own_title = label.title or (seen.title if seen.title_type == "custom-title" else "")
    return Entry(
        key=session_id,
        session_id=session_id,
        title=own_title or label.tidy_title or seen.title or UNTITLED,
        titled_by_user=bool(own_title),
        project=seen.folder,
        status=status_of(live, open_todos),
        guessed=live is not None and live.guessed,
        last_active=seen.last_active,
        last_answer=seen.last_answer,
        open_todos=open_todos,
        source=seen.entrypoint,
        group=label.group,
    )


def _of_chat(chat: ChatHeader, sources: Sources) -> Entry:
    session_id = chat.session_id or ""
    entry = _of_transcript(
        sources.glances.get(session_id) or Glance(session_id=session_id), sources
    )
    entry.key = entry.chat_id = chat.id
    entry.session_id, entry.project = chat.session_id, chat.folder
    entry.pinned, entry.unseen, entry.department = chat.pinned, chat.unseen, chat.department or ""
    if chat.titled_by_user or (chat.name and not entry.titled_by_user):
        entry.title, entry.titled_by_user = chat.title or chat.name or UNTITLED, True
    elif not (entry.titled_by_user or sources.labels.get(session_id, _NO_LABEL).tidy_title):
        entry.title = chat.title or entry.title
    if chat.last_active >= entry.last_active:  # else it has gone on in a terminal
        entry.last_active = chat.last_active
        entry.last_answer = entry.last_answer or chat.last_answer
    if chat.id in sources.busy_chats:
        entry.status, entry.guessed = sources.busy_chats[chat.id], False
    elif chat.unseen and entry.status in ("todos", "resting"):
        entry.status = "waiting"
    return entry


def _place_in_departments(entries: list[Entry], names: Mapping[str, str]) -> None:
    """Work in a department's folder belongs to it, also when it was done from a terminal."""
    of_project = {
        project: next((names[str(p)] for p in (path, *path.parents) if str(p) in names), "")
        for project in {entry.project for entry in entries}
        if (path := Path(project))
    }
    for entry in entries:
        entry.department = entry.department or of_project[entry.project]
