"""What the page has been told, so that it need only be sent the differences. For the runner."""

from __future__ import annotations

from collections.abc import Callable

from opencli_nb.catalog.overview import Entry
from opencli_nb.conversation.model import Json
from opencli_nb.text import plain_text

ANSWER_SENT = 240  # characters; the page asks for more when someone points or searches
ERROR_SENT = 600


class Feed:
    """Pushes are numbered, as Jupyter may drop some. A page that sees a gap asks for it all."""

    def __init__(self, push: Callable[[Json], None]) -> None:
        self.entries: dict[str, Entry] = {}
        self.facts: Json = {}
        self._push = push
        self._number = 0

    def everything(self) -> Json:
        rows = [_row(entry) for entry in self.entries.values()]
        return {"number": self._number, "rows": rows, "gone": [], "facts": self.facts}

    def update(self, facts: Json, entries: dict[str, Entry] | None = None) -> None:
        rows, gone = [], []
        if entries is not None:
            before, self.entries = self.entries, entries
            rows = [_row(entry) for key, entry in entries.items() if before.get(key) != entry]
            gone = list(before.keys() - entries.keys())
        news = {name: value for name, value in facts.items() if self.facts.get(name, ...) != value}
        self.facts = self.facts | news
        if rows or gone or news:
            self._number += 1
            self._push({"number": self._number, "rows": rows, "gone": gone, "facts": news})


def _row(entry: Entry) -> list[object]:
    """In the order that `readRow` in widgets/dashboard/store.js expects."""
    return [
        entry.key,
        entry.session_id,
        entry.chat_id,
        entry.title[:300],
        entry.project,
        entry.status,
        entry.guessed,
        entry.last_active,
        plain_text(entry.last_answer[:ANSWER_SENT]),
        entry.open_todos,
        entry.pinned,
        entry.unseen,
        entry.source,
        entry.department,
        entry.group,
        entry.rank,
        entry.duty,
        entry.outcome,
        entry.error[:ERROR_SENT],
        entry.hidden,
    ]
