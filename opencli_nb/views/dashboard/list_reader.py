"""What the dashboard lists now. Each refresh reads again only what has changed."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct, field

from opencli_nb import places
from opencli_nb.catalog.overview import Entry, Sources, merge, with_label
from opencli_nb.config.settings import Settings, load_settings
from opencli_nb.durations import DAY
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes import liveness
from opencli_nb.saved.chats import ChatHeader, chats_folder, list_chats
from opencli_nb.saved.claims import all_claims, claims_folder
from opencli_nb.saved.duties import duties_folder
from opencli_nb.saved.titles import load_labels
from opencli_nb.text import one_line
from opencli_nb.transcripts.recent import RecentConversations
from opencli_nb.transcripts.status import is_alive, live_sessions
from opencli_nb.views.dashboard import duties_pane
from opencli_nb.views.dashboard.gauges import plan_state
from opencli_nb.views.dashboard.protocol import DutiesOverview, PlanState

if TYPE_CHECKING:
    from opencli_nb.views.dashboard.history import FullTextMatches

T = TypeVar("T")

FIRST_ROWS = 40  # more than fit on a screen


class ListContents(Struct, kw_only=True):
    """The list at one moment."""

    entries: dict[str, Entry] = {}
    overview: DutiesOverview = field(default_factory=DutiesOverview)
    plan: PlanState | None = None
    days: float = 0
    loading: bool = True
    problems: list[str] = []


class ListReader:
    """Safe to use from any thread but the runner. `picked` replaces the recent conversations."""

    def __init__(
        self, days: float | None, picked: Mapping[str, Entry] | None, *, background: bool
    ) -> None:
        self.days = days
        self.picked = picked
        self.background = background
        self.hidden = False  # whether hidden rows are listed too
        self.is_in_sight = True  # else it only counts who waits, so it needs no totals and no haste
        self.found: FullTextMatches | None = None  # listed for as long as the search lasts
        self.open_todos: Mapping[str, int] = {}
        self.own_chats: set[str] = set()  # started here, so shown even among picked rows
        self._claude_home = places.claude_home().resolve()
        self._state_home = places.state_home().resolve()
        self.chats_folder = self._state_home / chats_folder().name
        self._lock = threading.Lock()
        self._transcripts = RecentConversations(self._claude_home)
        self._listed: set[str] = set()  # the conversations that have a row without a search
        self._sources = Sources()
        self._saved_chats: list[ChatHeader] = []
        self._settings = Settings()
        self._overview = DutiesOverview()
        self._plan: PlanState | None = None
        self._problems: dict[str, str] = {}
        self._has_only_first_screen = False

    def read_first_screen(self) -> ListContents:
        """The live conversations and the newest few. The next `read` adds the rest."""
        with self._lock:
            self._transcripts.scan()
            self._read_settings_and_labels()
            self._saved_chats = list_chats()
            contents = self._contents(FIRST_ROWS)
            self._has_only_first_screen = True
        contents.loading = True
        return contents

    def read(
        self, changed: Collection[str] | None = None, at_most: int | None = None
    ) -> ListContents:
        """Take in changes to these paths, or else to anything, opening `at_most` transcripts."""

        def touched(folder: Path) -> bool:
            return changed is None or any(path.startswith(str(folder)) for path in changed)

        with self._lock:
            if changed is None:
                self._transcripts.scan()
                self._sources.repos = {}
            else:
                self._transcripts.notice(changed)
            needs_the_rest = changed is None or self._has_only_first_screen
            self._has_only_first_screen = False
            if needs_the_rest:
                self._transcripts.use_cache()
            if touched(self.chats_folder):
                self._saved_chats = list_chats()
            # A duty that crashes writes nothing.
            may_have_crashed = any(duty.status == "running" for duty in self._overview.duties)
            if needs_the_rest or touched(self._state_home) or may_have_crashed:
                self._read_settings_and_labels()
                self._read_duties()
                self._plan = self._tolerantly("limits", plan_state, None)
            return self._contents(at_most)

    def find(self, query: str) -> FullTextMatches:
        from opencli_nb.views.dashboard.history import find  # pandas is slow to import

        listed = self._listed if self.picked is None else None
        return find(query, listed, background=self.background)

    def changed_unseen(self) -> bool:
        """Whether a status has changed with no file to show it, as when a process is killed."""
        if not all(liveness.is_alive(claim.process) for claim in self._sources.claims.values()):
            return True
        known = self._sources.live
        if any(live.guessed for live in known.values()):
            return live_sessions(self._claude_home) != known
        return not all(is_alive(live.pid) for live in known.values())

    def basis_of_totals(self) -> object:
        """Differs from an earlier one if todos or spending may have changed since."""
        return self._transcripts.version, self._settings, self._problems.get("settings")

    def watched_folders(self) -> list[str]:
        """Those that exist. Each is watched alone: all subfolders would be too many watches."""
        found = []
        for parent in (self._claude_home / "projects", self._state_home / duties_folder().name):
            if parent.is_dir():
                with os.scandir(parent) as entries:
                    found += [str(parent), *(entry.path for entry in entries if entry.is_dir())]
        owners = self._state_home / claims_folder().name
        flat = (self._claude_home / "sessions", self._state_home, self.chats_folder, owners)
        return sorted(found + [str(folder) for folder in flat if folder.is_dir()])

    def _read_settings_and_labels(self) -> None:
        self._settings = self._tolerantly("settings", load_settings, self._settings)
        self._sources.labels = self._tolerantly("labels", load_labels, {})

    def _read_duties(self) -> None:
        self._overview = self._tolerantly("duties", duties_pane.overview, self._overview)
        self._sources.departments = {each.folder: each.name for each in self._overview.departments}

    def _tolerantly(self, what: str, read: Callable[[], T], otherwise: T) -> T:
        """One bad file is named above the list, and does not hide it."""
        try:
            value = read()
        except OpencliError as error:
            self._problems[what] = str(error)
            return otherwise
        self._problems.pop(what, None)
        return value

    def _contents(self, at_most: int | None) -> ListContents:
        sources = self._sources
        sources.live = live_sessions(self._claude_home)
        sources.open_todos = self.open_todos
        sources.claims = all_claims()
        sources.chats = self._saved_chats

        days = self.days or self._settings.dashboard_days
        since = time.time() - days * DAY if self.picked is None else math.inf
        found = self.found  # once, as the runner may change it
        needed = sources.needed().union(self.picked or (), found.older if found else ())
        sources.glances, unread = self._transcripts.read(since, needed, at_most)
        entries = merge(sources, background=self.background or self.picked is not None)
        if self.picked is None:
            entries = self._with_found(entries, found, since) + _questions(self._overview)
        else:
            entries = self._only_picked(entries, self.picked)
        return ListContents(
            entries={entry.key: entry for entry in entries},
            overview=self._overview,
            plan=self._plan,
            days=days,
            loading=unread > 0,
            problems=list(self._problems.values()),
        )

    def _with_found(
        self, entries: list[Entry], found: FullTextMatches | None, since: float
    ) -> list[Entry]:
        """Less the hidden rows, and with all that the search found, hidden or old."""
        self._listed = {
            session_id
            for entry in entries
            if entry.last_active >= since or entry.chat_id or entry.key in self._sources.live
            for session_id in entry.session_ids
        }
        wanted = found.all_ids if found else ()
        kept = [each for each in entries if self.hidden or not each.hidden or each.is_among(wanted)]
        if found is None:
            return kept
        known = {session_id for entry in entries for session_id in entry.session_ids}
        archived = [entry for key, entry in found.older.items() if key not in known]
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


def matching(entries: Iterable[Entry], query: str, mentioned_in: Collection[str]) -> list[Entry]:
    """Those with every word in their name, title, project or last answer, or found by full text."""
    wanted = query.lower().split()

    def matches(entry: Entry) -> bool:
        texts = entry.name, entry.title, entry.project, entry.repo, entry.last_answer
        text = "\n".join(texts).lower()
        return all(word in text for word in wanted) or entry.is_among(mentioned_in)

    return list(filter(matches, entries) if wanted else entries)


def _questions(overview: DutiesOverview) -> list[Entry]:
    folders = {department.name: department.folder for department in overview.departments}
    return [
        Entry(
            key=f"duty:{duty.name}",
            duty=duty.name,
            title=f"{duty.name} asks: {one_line(duty.question)[:200]}",
            project=duty.folder or folders.get(duty.department or "", ""),
            department=duty.department or "",
            status="approval",
            last_active=duty.last_run.started if duty.last_run else 0,
            last_answer=duty.question,
        )
        for duty in overview.duties
        if duty.question
    ]
