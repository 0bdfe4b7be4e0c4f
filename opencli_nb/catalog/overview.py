"""Every chat and every recent conversation of Claude Code's, each once."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from opencli_nb import places
from opencli_nb.catalog.repos import repos_of
from opencli_nb.config.settings import load_settings
from opencli_nb.conversation.model import BACKGROUND_ENTRYPOINT, Status, TurnStatus
from opencli_nb.durations import DAY
from opencli_nb.saved import titles
from opencli_nb.saved.chats import ChatHeader, list_chats
from opencli_nb.saved.claims import Claim, all_claims
from opencli_nb.saved.titles import NO_LABEL, Label, Title, decide_title, label_of_chat, load_labels
from opencli_nb.text import plain_text
from opencli_nb.transcripts.glance import Ending, Glance
from opencli_nb.transcripts.recent import RecentConversations
from opencli_nb.transcripts.status import LiveSession, has_run_since, live_sessions, status_of

UNTITLED = "Untitled"
AT_WORK = ("working", "approval")
# By a part of Claude Code's entrypoint.
_PROGRAMS = [
    ("sdk", "Script"),
    ("cli", "Terminal"),
    ("vscode", "Editor"),
    ("jetbrains", "Editor"),
    ("desktop", "Desktop app"),
]
Outcome = Literal["", "done", "stopped", "failed"]  # empty while it works, or if it has no turn


class Entry(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One line of the list. The dashboard's page is sent these."""

    key: str  # the chat's id, else the session's
    session_id: str | None = None
    earlier_session_ids: tuple[str, ...] = ()  # parts of a chat that have no row of their own
    chat_id: str | None = None
    name: str = ""  # a chat's, as in `oc.Chat(name)`
    title: str
    titled_by_user: bool = False
    project: str
    repo: str = ""  # unless that is the project itself
    status: Status
    guessed: bool = False
    last_active: float
    last_answer: str
    outcome: Outcome = ""  # of the last turn
    error: str = ""
    open_todos: int = 0
    hidden: bool = False
    pinned: bool = False
    unseen: bool = False
    source: str = ""  # Claude Code's entrypoint
    owner: str = ""  # where it runs, in a word or two
    owner_note: str = ""  # the same in a sentence
    department: str = ""
    group: str = ""
    rank: int = 0  # its place among rows that the user picked
    duty: str = ""  # set on a duty's question, which is no conversation

    @property
    def session_ids(self) -> list[str]:
        return [*self.earlier_session_ids, *filter(None, [self.session_id])]

    @property
    def label_key(self) -> str:
        return self.session_id or self.key

    def is_among(self, ids: Collection[str]) -> bool:
        """Whether they name its chat, its conversation or an earlier part of it."""
        return self.key in ids or any(session_id in ids for session_id in self.session_ids)


class Sources(Struct, kw_only=True):
    """All that the list is made from. Keys are session ids, but for `claims`."""

    glances: Mapping[str, Glance] = {}
    live: Mapping[str, LiveSession] = {}
    labels: Mapping[str, Label] = {}
    chats: list[ChatHeader] = []
    claims: Mapping[str, Claim] = {}  # an owner knows more than Claude Code's registry does
    open_todos: Mapping[str, int] = {}
    departments: Mapping[str, str] = {}  # names by folder
    repos: dict[str, str] = {}  # by project; `merge` adds those that it has to look up

    def needed(self) -> set[str]:
        """The conversations to read however old they are."""
        return {*self.live, *(chat.session_id for chat in self.chats if chat.session_id)}


def overview(days: float | None = None, *, hidden: bool = False) -> list[Entry]:
    """The list as the dashboard has it, newest first, without counting todos."""
    home = places.claude_home()
    sources = Sources(live=live_sessions(home), labels=load_labels(), chats=list_chats())
    sources.claims = all_claims()
    recent = RecentConversations(home)
    recent.scan()
    recent.use_cache()
    since = time.time() - (days or load_settings().dashboard_days) * DAY
    sources.glances, _ = recent.read(since, sources.needed())
    entries = [entry for entry in merge(sources) if hidden or not entry.hidden]
    return sorted(entries, key=lambda entry: -entry.last_active)


def merge(sources: Sources, *, background: bool = False) -> list[Entry]:
    """Hidden ones are there too, marked."""
    entries = [_of_chat(chat, sources) for chat in sources.chats]
    in_chats = {session_id for entry in entries for session_id in entry.session_ids}
    for session_id, seen in sources.glances.items():
        if session_id not in in_chats and (background or seen.entrypoint != BACKGROUND_ENTRYPOINT):
            entries.append(_of_transcript(seen, sources))
    for entry in entries:
        if entry.status in AT_WORK:  # which is never out of sight, and has no outcome yet
            entry.outcome = entry.error = ""
        else:
            entry.hidden = sources.labels.get(entry.label_key, NO_LABEL).hides(entry.last_active)
    _place_in_repos(entries, sources.repos)
    if sources.departments:
        _place_in_departments(entries, sources.departments)
    return entries


def _place_in_repos(entries: Collection[Entry], known: dict[str, str]) -> None:
    known.update(repos_of({entry.project for entry in entries} - known.keys()))
    for entry in entries:
        if known[entry.project] != entry.project:
            entry.repo = known[entry.project]


def with_label(entry: Entry, labels: Mapping[str, Label]) -> Entry:
    """For a row that was taken from a table, as Claude Code no longer has its transcript."""
    label = labels.get(entry.label_key, NO_LABEL)
    title = decide_title(Title(entry.title), label)
    return structs.replace(
        entry,
        title=title.text,
        titled_by_user=title.by_user,
        group=label.group,
        hidden=label.hides(entry.last_active),
    )


def _of_transcript(seen: Glance, sources: Sources, chat: ChatHeader | None = None) -> Entry:
    session_id = seen.session_id
    if chat:
        label = label_of_chat(chat, sources.labels.get)
    else:
        label = sources.labels.get(session_id, NO_LABEL)
    live = sources.live.get(session_id)
    open_todos = sources.open_todos.get(session_id, 0)
    title = decide_title(titles.title_in(seen), label, chat)
    owner, owner_note = _other_program(live) if live else ("", "")
    return Entry(
        key=session_id,
        session_id=session_id,
        title=title.text or (chat and chat.name) or UNTITLED,
        titled_by_user=title.by_user,
        project=seen.folder,
        status=status_of(live, open_todos),
        guessed=live is not None and live.guessed,
        last_active=seen.last_active,
        last_answer=seen.last_answer,
        outcome=_outcome(seen.ending, seen.last_active, live),
        error=plain_text(seen.error),
        open_todos=open_todos,
        source=seen.entrypoint,
        owner=owner,
        owner_note=owner_note,
        group=label.group,
    )


def _of_chat(chat: ChatHeader, sources: Sources) -> Entry:
    session_id = chat.session_id or ""
    seen = sources.glances.get(session_id) or Glance(session_id=session_id)
    entry = _of_transcript(seen, sources, chat)
    entry.key = entry.chat_id = chat.id
    entry.session_id = chat.session_id
    entry.earlier_session_ids = tuple(_parts_of(chat, sources))
    entry.name = chat.name or ""
    entry.project = chat.folder
    entry.pinned = chat.pinned
    entry.unseen = chat.unseen
    entry.department = chat.department or ""
    if chat.last_active > seen.last_active:  # else it has gone on in a terminal
        entry.last_active = chat.last_active
        # The transcript has a long answer whole, but is written a moment later.
        if not seen.last_answer.startswith(chat.last_answer):
            entry.last_answer = chat.last_answer
        if chat.last_status:
            live = sources.live.get(session_id)
            entry.outcome = _outcome(chat.last_status, chat.last_active, live)
            entry.error = plain_text(chat.last_error)
    if claim := sources.claims.get(chat.id):
        _take_owners_word(entry, claim, sources.live.get(session_id))
    if chat.unseen and entry.status in ("todos", "resting"):
        entry.status = "waiting"
    return entry


def _take_owners_word(entry: Entry, claim: Claim, live: LiveSession | None) -> None:
    is_in_terminal = live is not None and not live.entrypoint.startswith("sdk-py")
    if is_in_terminal and claim.status not in AT_WORK:
        return
    entry.guessed = False
    has_worked = claim.status in (*AT_WORK, "waiting")  # else any process of its has only got ready
    entry.status = claim.status if has_worked else status_of(None, entry.open_todos)
    entry.owner = entry.owner_note = ""
    if claim.has_sent:
        entry.owner = claim.label
        entry.owner_note = f"It runs in {claim.name or claim}."


def _other_program(live: LiveSession) -> tuple[str, str]:
    """A word for where it is open, and a sentence that helps to find that."""
    if live.entrypoint == BACKGROUND_ENTRYPOINT:
        return "", ""
    kind = next((kind for name, kind in _PROGRAMS if name in live.entrypoint), "Another program")
    place = f"{kind.lower()}, process {live.pid}"
    with suppress(OSError):  # only Linux tells
        device = Path(f"/proc/{live.pid}/fd/0").readlink()
        if device.is_relative_to("/dev/pts"):
            place += f" on {device.relative_to('/dev')}"
    if live.status == "approval":
        return f"Answer in {kind.lower()}", f"It can be answered only where it is open: {place}."
    return kind, f"It is open elsewhere: {place}. A message from here goes on in a copy."


def _parts_of(chat: ChatHeader, sources: Sources) -> Iterator[str]:
    """An earlier conversation of a chat is listed apart only if it has a life of its own."""
    for session_id in chat.earlier_session_ids:
        seen = sources.glances.get(session_id)
        has_gone_on = seen is not None and not chat.stands_for(session_id, seen.last_active)
        if not has_gone_on and session_id not in sources.live:
            yield session_id


def _outcome(ending: Ending | TurnStatus | None, when: float, live: LiveSession | None) -> Outcome:
    """A turn with no end was cut short, unless the process that began it is yet to write that."""
    if ending in ("done", "stopped", "failed"):
        return ending
    if ending is None:
        return ""
    return "" if has_run_since(live, when) else "stopped"


def _place_in_departments(entries: list[Entry], names: Mapping[str, str]) -> None:
    """Work in a department's folder belongs to it, also when it was done from a terminal."""

    @cache
    def department_of(project: str) -> str:
        folders = map(str, [Path(project), *Path(project).parents])
        return next((names[folder] for folder in folders if folder in names), "")

    for entry in entries:
        entry.department = entry.department or department_of(entry.project)
