"""What only a read of every transcript and saved chat can tell: matches, todos and spending."""

from __future__ import annotations

from collections.abc import Collection
from datetime import date, datetime, time, timedelta

import pandas as pd
from msgspec import Struct

from opencli_nb.catalog.catalog import Catalog, sessions_mentioning
from opencli_nb.catalog.columns import TOKEN_COLUMNS
from opencli_nb.catalog.overview import Entry
from opencli_nb.conversation.model import BACKGROUND_ENTRYPOINT
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.render.words import counted, dollars, short_number
from opencli_nb.saved.chats import chats_folder, list_chats, load_turns
from opencli_nb.transcripts.paths import DESKTOP_SOURCE
from opencli_nb.transcripts.payload_search import input_text
from opencli_nb.views.dashboard.frames import picked_from
from opencli_nb.views.dashboard.protocol import DaySpending

DAYS_SHOWN = 14
MOST_OLDER = 500  # each is opened to be listed
_chat_texts: dict[tuple[str, int, int, bool], str] = {}  # by the file's version, and `with_tools`


class FullTextMatches(Struct, kw_only=True):
    ids: set[str]  # of conversations and of chats
    older: dict[str, Entry] = {}  # those that the list does not reach, by session id
    older_left_out: int = 0
    background_left_out: int = 0
    desktop_left_out: int = 0

    @property
    def all_ids(self) -> set[str]:
        return self.ids | self.older.keys()

    @property
    def note(self) -> str:
        """What the rows alone do not tell."""
        parts = []
        if self.older:
            parts.append(f"Includes {counted(len(self.older), 'older conversation')}.")
        if self.older_left_out:
            parts.append(f"{self.older_left_out:,} more match; oc.search(tools=True) has them all.")
        if self.background_left_out:
            runs = counted(self.background_left_out, "background run")
            parts.append(f"Also found in {runs}, not shown.")
        if self.desktop_left_out:
            others = counted(self.desktop_left_out, "conversation")
            parts.append(f"Also found in {others} of the desktop app; see oc.search(tools=True).")
        return " ".join(parts)


def find(query: str, listed: Collection[str] | None, *, background: bool) -> FullTextMatches:
    """`listed` are the session ids that have a row. None asks for no further rows."""
    mentioning = sessions_mentioning(query)
    sessions = Catalog(quiet=True).sessions()
    in_chats = _chats_mentioning(query, set(sessions["session_id"].tolist()))
    found = FullTextMatches(ids=mentioning | in_chats)
    if listed is None:
        return found
    sessions = sessions[~sessions["session_id"].isin(list(listed))]
    sessions = sessions[sessions["session_id"].isin(list(mentioning)) | _titled(sessions, query)]
    is_of_desktop = sessions["source"].isin([DESKTOP_SOURCE])  # only that app can open those
    found.desktop_left_out = int(is_of_desktop.sum())
    sessions = sessions[~is_of_desktop]
    if not background:
        is_background = sessions["source"].isin([BACKGROUND_ENTRYPOINT])
        found.background_left_out = int(is_background.sum())
        sessions = sessions[~is_background]
    found.older = picked_from(sessions.head(MOST_OLDER))
    found.older_left_out = len(sessions) - len(found.older)
    return found


def _titled(sessions: pd.DataFrame, query: str) -> pd.Series[bool]:
    titles = sessions["title"].fillna("").str.lower()
    matches = pd.Series(True, index=sessions.index)
    for word in query.lower().split():
        matches &= titles.str.contains(word, regex=False).astype(bool)
    return matches


def _chats_mentioning(query: str, with_transcript: set[str]) -> set[str]:
    """A saved chat has what no transcript has: replayed turns, and those of a deleted one."""
    global _chat_texts
    wanted = query.casefold()
    texts = {}
    chat_ids = set()
    covered = {
        chat.id for chat in list_chats() if chat.session_id in with_transcript and not chat.recorded
    }
    for path in chats_folder().glob("*.jsonl"):
        with swallowing(OSError, OpencliError):  # opening that chat says what is wrong with it
            stat = path.stat()
            with_tools = path.stem not in covered
            version = str(path), stat.st_mtime_ns, stat.st_size, with_tools
            texts[version] = _chat_texts.get(version) or _text_of(path.stem, with_tools)
            if wanted in texts[version]:
                chat_ids.add(path.stem)
    _chat_texts = texts
    return chat_ids


def _text_of(chat_id: str, with_tools: bool) -> str:
    """The tools' input and output are bulky, so they are held only where no transcript has them."""
    parts = []
    for turn in load_turns(chat_id):
        parts += [turn.prompt, turn.error, *(step.text for step in turn.steps)]
        if with_tools:
            parts += [input_text([step.input, step.output]) for step in turn.steps]
    return "\n".join(parts).casefold()


def open_todos() -> dict[str, int]:
    todos = Catalog(quiet=True).todos()
    counts = todos.loc[todos["status"] != "completed", "session_id"].value_counts()
    return {str(session_id): int(count) for session_id, count in counts.items() if count}


def spending() -> list[DaySpending]:
    """Tokens and cost on each of the last local days, ending with today."""
    today = datetime.now().astimezone().date()
    days = [today - timedelta(days=back) for back in reversed(range(DAYS_SHOWN))]
    # Each midnight is worked out by itself, as a day on which the clocks change is not 24 hours.
    tomorrow = today + timedelta(days=1)
    edges = [datetime.combine(day, time.min).astimezone() for day in (*days, tomorrow)]
    usage = Catalog(quiet=True).usage(since=edges[0])
    tokens = usage[list(TOKEN_COLUMNS)].sum(axis=1)
    unpriced = tokens.where(usage["cost_usd"].isna(), 0)
    parts = pd.DataFrame({"tokens": tokens, "cost": usage["cost_usd"], "unpriced": unpriced})
    day_numbers = pd.to_datetime(edges, utc=True).searchsorted(usage["timestamp"], side="right") - 1
    totals = parts.groupby(day_numbers).sum().reindex(range(DAYS_SHOWN), fill_value=0)
    return [
        _day(day, int(tokens), float(cost), int(unpriced))
        for day, (tokens, cost, unpriced) in zip(days, totals.itertuples(index=False), strict=True)
    ]


def _day(day: date, tokens: int, cost: float, unpriced: int) -> DaySpending:
    price = dollars(cost)
    if unpriced:
        rest = f"{short_number(unpriced)} unpriced"
        price = rest if unpriced == tokens else f"{price} + {rest}"
    text = f"{short_number(tokens)} tokens · {price}"
    return DaySpending(f"{day:%a} {day.day} {day:%b}", tokens, text)
