"""The dashboard as Python sees it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from opencli_nb.agent import runner
from opencli_nb.chat.chat import Chat, handle_on, link_of
from opencli_nb.chat.program import this_program
from opencli_nb.errors import OpencliError
from opencli_nb.notebook.channel import MessageWidget, read_modules, widget_script
from opencli_nb.render.html import stylesheet
from opencli_nb.views.dashboard.list_reader import ListReader, matching
from opencli_nb.views.dashboard.protocol import DashboardCommand
from opencli_nb.views.dashboard.view import DashboardView

if TYPE_CHECKING:
    import pandas as pd

_WITHOUT_A_KERNEL = "The dashboard is live, so it is never saved. Run this cell to see it."


class Dashboard(MessageWidget):
    """Every chat and every recent Claude Code conversation, live, with the open chat beside them.

    Args:
        rows: Any DataFrame with a `session_id` column, to list those conversations instead.
        days: How far back the list goes, if not as in the settings.
        background: Also list this package's own runs, such as those of `map`.
        height: In pixels.
    """

    _esm = widget_script("dashboard/widget.js", read_modules("shared", "chat", "dashboard"))
    _css = "".join(map(stylesheet, ("conversation", "controls", "chat", "dashboard", "attempts")))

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
        picked = None
        if rows is not None:
            from opencli_nb.views.dashboard.frames import picked_from  # pandas is slow to import

            picked = picked_from(rows)
        self._reader = ListReader(days, picked, background=background)
        self._view = DashboardView(
            self._reader, this_program(), lambda event: self._calls.push(event), height
        )
        super().__init__(DashboardCommand, self._view.handle)

    @property
    def frame(self) -> pd.DataFrame:
        """The list as it is now, narrowed by what is typed in the search box."""
        from opencli_nb.views.dashboard import frames, history

        search = self._view.search
        query = search.query.strip()
        self._reader.open_todos = history.open_todos()
        contents = self._reader.read()
        mentioned: set[str] = set()
        if query and search.full_text:
            found = self._reader.found = self._reader.find(query)
            mentioned = found.all_ids
            contents = self._reader.read(())
        return frames.frame_of(matching(contents.entries.values(), query, mentioned))

    @property
    def selected(self) -> Chat | None:
        """The open conversation. Set it to a chat or a session id to open that, or to None."""
        return handle_on(self._view.chat) if self._view.chat else None

    @selected.setter
    def selected(self, chat: Chat | str | None) -> None:
        if isinstance(chat, str):
            chat = Chat(resume=chat)
        elif not isinstance(chat, Chat | None):
            raise OpencliError(f"Select a chat, a session id or None, not a {type(chat).__name__}.")
        runner.call(self._view.select, link_of(chat) if chat else None)

    def close(self) -> None:
        """Stop watching, and remove the dashboard from the page. Chats go on."""
        if hasattr(self, "_view"):  # ipywidgets also closes one whose arguments were refused
            runner.soon(self._view.close)
        super().close()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        if bundle := super()._repr_mimebundle_(**options):
            bundle[0]["text/html"] = f"<p>{_WITHOUT_A_KERNEL}</p>"
        return bundle

    def __repr__(self) -> str:
        return "<Dashboard>"  # saved with the notebook, so it tells nothing of the list
