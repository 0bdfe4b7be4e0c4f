"""What the dashboard lists now. Each refresh reads again only what has changed."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct

from opencli_nb import places
from opencli_nb.agent import runner
from opencli_nb.catalog.overview import SECONDS_A_DAY, Entry, Sources, merge, with_label
from opencli_nb.chat import registry
from opencli_nb.config.settings import Settings, load_settings
from opencli_nb.conversation.model import Json, Status
from opencli_nb.errors import OpencliError
from opencli_nb.saved.chats import ChatHeader, chats_folder, list_chats
from opencli_nb.saved.labels import load_labels
from opencli_nb.text import one_line
from opencli_nb.transcripts.recent import RecentConversations
from opencli_nb.transcripts.status import is_alive, live_sessions

if TYPE_CHECKING:
    from opencli_nb.views.dashboard.full_text import Found

T = TypeVar("T")

FIRST_ROWS = 40  # more than fit on a screen


class Sheet(Struct):
    """One moment's list, and the facts that are shown around it."""

    entries: dict[str, Entry] = {}
    facts: Json = {}


class Board:
    """Safe to use from any thread but the runner. `picked` replaces the recent conversations."""

    def __init__(
        self, days: float | None, picked: Mapping[str, Entry] | None, *, background: bool
    ) -> None:
        self.days, self.picked, self.background = days, picked, background
        self.home = places.claude_home().resolve()
        self.state_home = places.state_home().resolve()
        self.chats_folder = self.state_home / chats_folder().name
        self.open_todos: Mapping[str, int] = {}
        self.own_chats: set[str] = set()  # started here, so shown even among picked rows
        self.hidden = False  # whether hidden rows are listed too
        self.found: Found | None = None  # by a search of the full text, and listed while it lasts
        self._listed: set[str] = set()  # the conversations that have a row without that search
        self._lock = threading.Lock()
        self._listing = RecentConversations(self.home)
        self._sources = Sources()
        self._saved_chats: list[ChatHeader] = []
        self._settings = Settings()
        self._work: Json = {"departments": [], "duties": []}
        self._problems: dict[str, str] = {}

    def first_sheet(self) -> Sheet:
        """The live conversations and the newest few, which is all that the first screen shows."""
        with self._lock:
            self._listing.scan()
            self._read_state()
            self._read_chats()
            sheet = self._sheet(FIRST_ROWS)
        sheet.facts["loading"] = True
        return sheet

    def sheet(self, changed: Collection[str] | None = None, at_most: int | None = None) -> Sheet:
        """Take in changes to these paths, or else to anything, opening `at_most` transcripts."""

        def touched(folder: Path) -> bool:
            return changed is None or any(path.startswith(str(folder)) for path in changed)

        with self._lock:
            if changed is None:
                self._listing.scan()
            else:
                self._listing.notice(changed)
            if touched(self.chats_folder):
                self._read_chats()
            # A duty that crashes writes nothing.
            if touched(self.state_home) or any(
                d["status"] == "running" for d in self._work["duties"]
            ):
                self._read_state()
                self._read_work()
            return self._sheet(at_most)

    def find(self, query: str) -> Found:
        from opencli_nb.views.dashboard.full_text import find

        listed = self._listed if self.picked is None else None
        return find(query, listed, background=self.background)

    def changed_unseen(self) -> bool:
        """Whether a status has changed with no file to show it, as when a process is killed."""
        known = self._sources.live
        if any(live.guessed for live in known.values()):
            return live_sessions(self.home) != known
        return not all(is_alive(live.pid) for live in known.values())

    def figures_basis(self) -> object:
        """Differs from an earlier one if todos or spending may have changed since."""
        return self._listing.version, self._settings, self._problems.get("settings")

    def watched_folders(self) -> list[str]:
        """Those that exist. Each is watched alone: all subfolders would be too many watches."""
        from opencli_nb.saved.duties import duties_folder

        found = []
        for parent in (self.home / "projects", self.state_home / duties_folder().name):
            if parent.is_dir():
                with os.scandir(parent) as entries:
                    found += [str(parent), *(entry.path for entry in entries if entry.is_dir())]
        flat = (self.home / "sessions", self.state_home, self.chats_folder)
        return sorted(found + [str(folder) for folder in flat if folder.is_dir()])

    def _read_state(self) -> None:
        self._settings = self._tolerantly("settings", load_settings, self._settings)
        self._sources.labels = self._tolerantly("labels", load_labels, {})

    def _read_chats(self) -> None:
        self._saved_chats = list_chats()

    def _read_work(self) -> None:
        from opencli_nb.views.dashboard.work import describe_work

        self._work = self._tolerantly("work", describe_work, self._work)
        self._sources.departments = {d["folder"]: d["name"] for d in self._work["departments"]}

    def _tolerantly(self, what: str, read: Callable[[], T], otherwise: T) -> T:
        """One bad file is named above the list, and does not hide it."""
        try:
            value = read()
        except OpencliError as error:
            self._problems[what] = str(error)
            return otherwise
        self._problems.pop(what, None)
        return value

    def _sheet(self, at_most: int | None) -> Sheet:
        sources, days = self._sources, self.days or self._settings.dashboard_days
        sources.live, sources.open_todos = live_sessions(self.home), self.open_todos
        busy, sources.busy_chats = runner.call(_busy_chats)
        saved = {header.id for header in self._saved_chats}
        sources.chats = self._saved_chats + [header for header in busy if header.id not in saved]
        if self.picked is None:
            since, needed = time.time() - days * SECONDS_A_DAY, sources.needed()
        else:
            since, needed = float("inf"), sources.needed() | self.picked.keys()
        found = self.found
        older = found.older if found else {}
        sources.glances, unread = self._listing.read(since, needed | older.keys(), at_most)
        entries = merge(sources, background=self.background or self.picked is not None)
        if self.picked is None:
            entries = self._with_found(entries, found, since)
            entries += _questions(self._work["duties"])
        else:
            entries = self._only_picked(entries, self.picked)
        facts = {
            **self._work,
            "days": days,
            "picked": self.picked is not None,
            "background": self.background,
            "hidden": self.hidden,
            "loading": unread > 0,
            "problems": list(self._problems.values()),
        }
        return Sheet({entry.key: entry for entry in entries}, facts)

    def _with_found(self, entries: list[Entry], found: Found | None, since: float) -> list[Entry]:
        """Less the hidden rows, and with all that the search found, hidden or old."""
        self._listed = {
            session_id
            for entry in entries
            if entry.last_active >= since or entry.chat_id or entry.key in self._sources.live
            for session_id in entry.session_ids
        }
        if found is None:
            return [entry for entry in entries if self.hidden or not entry.hidden]
        known = {session_id for entry in entries for session_id in entry.session_ids}
        archived = [entry for key, entry in found.older.items() if key not in known]
        wanted = found.ids | found.older.keys()
        kept = [e for e in entries if self.hidden or not e.hidden or e.is_among(wanted)]
        return kept + [with_label(entry, self._sources.labels) for entry in archived]

    def _only_picked(self, entries: list[Entry], picked: Mapping[str, Entry]) -> list[Entry]:
        known = {session_id: entry for entry in entries for session_id in entry.session_ids}
        known |= {entry.key: entry for entry in entries}
        own = [entry for entry in entries if entry.key in self.own_chats]
        labels = self._sources.labels
        rows = own + [known.get(key) or with_label(row, labels) for key, row in picked.items()]
        for rank, entry in enumerate(rows):
            entry.rank = rank
        return rows


def _busy_chats() -> tuple[list[ChatHeader], dict[str, Status]]:
    """This kernel's chats that are at work. One that has just begun has no saved copy yet."""
    states = [session.state for session in registry.open_sessions()]
    busy = [state for state in states if state.status in ("working", "approval")]
    headers = [
        ChatHeader(
            id=state.header.id,
            folder=state.header.folder,
            mode=state.header.mode,
            title=state.title,
            session_id=state.header.session_id,
            department=state.header.department,
            last_active=state.header.last_active,
        )
        for state in busy
    ]
    return headers, {state.header.id: state.status for state in busy}


def _questions(duties: list[Json]) -> list[Entry]:
    return [
        Entry(
            key=f"duty:{duty['name']}",
            duty=duty["name"],
            title=f"{duty['name']} asks: {one_line(duty['question'])[:200]}",
            project=duty["folder"],
            department=duty["department"] or "",
            status="approval",
            last_active=duty["last_run"]["started"] if duty["last_run"] else 0,
            last_answer=duty["question"],
        )
        for duty in duties
        if duty["question"]
    ]
