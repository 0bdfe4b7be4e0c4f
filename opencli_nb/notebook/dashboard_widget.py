"""The dashboard as Python sees it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from opencli_nb.agent import runner
from opencli_nb.chat.chat import Chat, handle_on, session_of
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.notebook.channel import MessageWidget
from opencli_nb.notebook.scripts import read_modules, widget_script
from opencli_nb.render.html import stylesheet
from opencli_nb.views.dashboard.board import Board
from opencli_nb.views.dashboard.desk import Desk, DeskAction
from opencli_nb.views.dashboard.table import frame_of, matching, picked_from

if TYPE_CHECKING:
    import pandas as pd

_WITHOUT_A_KERNEL = "The dashboard is live, so it is never saved. Run this cell to see it."


class Dashboard(MessageWidget):
    """Every chat and every recent Claude Code conversation, live, with the open chat beside them.

    `rows` is any DataFrame with a `session_id` column, to list those conversations instead. `days`
    is how far back the list goes, if not as in the settings. `background` adds this package's own
    runs, such as those of `map`. `height` is in pixels.
    """

    _esm = widget_script("dashboard/widget.js", read_modules("shared", "chat", "dashboard"))
    _css = "".join(map(stylesheet, ("conversation", "controls", "chat", "dashboard")))

    def __init__(
        self,
        rows: pd.DataFrame | pd.Series[Any] | None = None,
        *,
        days: float | None = None,
        background: bool = False,
        height: int = 620,
    ) -> None:
        for name, value in (("days", 1 if days is None else days), ("height", height)):
            if not isinstance(value, int | float) or not 0 < value < math.inf:
                raise OpencliError(f"`{name}` must be a number above zero, not {value!r}.")
        picked = None if rows is None else picked_from(rows)
        self._board = Board(days, picked, background=background)
        self._desk = Desk(self._board, lambda event: self._calls.push(event), height)
        super().__init__(DeskAction, lambda command: self.handle(command.action, command.data))

    @property
    def frame(self) -> pd.DataFrame:
        """The list as it is now, narrowed by what is typed in the search box."""
        from opencli_nb.views.dashboard import figures

        query, in_full_text = self._desk.search
        self._board.open_todos = figures.open_todos()
        sheet = self._board.sheet()
        mentioned: set[str] = set()
        if query and in_full_text:
            found = self._board.found = self._board.find(query)
            mentioned = found.ids | found.older.keys()
            sheet = self._board.sheet(())
        return frame_of(matching(sheet.entries.values(), query, mentioned))

    @property
    def selected(self) -> Chat | None:
        """The open conversation. Set it to a chat or a session id to open that, or to None."""
        return handle_on(self._desk.chat) if self._desk.chat else None

    @selected.setter
    def selected(self, chat: Chat | str | None) -> None:
        if isinstance(chat, str):
            chat = Chat(resume=chat)
        elif not isinstance(chat, Chat | None):
            raise OpencliError(f"Select a chat, a session id or None, not a {type(chat).__name__}.")
        runner.call(self._desk.select, session_of(chat) if chat else None)

    async def handle(self, action: str, data: Json) -> object:
        return await self._desk.handle(action, data)

    def close(self) -> None:
        """Stop watching, and remove the dashboard from the page. Chats go on."""
        if desk := getattr(self, "_desk", None):
            runner.soon(desk.close)
        super().close()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        if bundle := super()._repr_mimebundle_(**options):
            bundle[0]["text/html"] = f"<p>{_WITHOUT_A_KERNEL}</p>"
        return bundle

    def __repr__(self) -> str:
        return "<Dashboard>"  # saved with the notebook, so it tells nothing of the list
