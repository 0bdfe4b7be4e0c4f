"""A chat in a cell's output: the live widget, and after it the copy that is saved."""

import traitlets

from opencli_nb.agent import runner
from opencli_nb.chat.protocol import Owner, Rest
from opencli_nb.conversation.model import Json
from opencli_nb.notebook.channel import MessageWidget, read_modules, widget_script
from opencli_nb.notebook.kernel import Cell
from opencli_nb.notebook.saved_copy import HIDE_DEAD_WIDGET, SavedCopy
from opencli_nb.render.html import stylesheet
from opencli_nb.views.chat.protocol import ChatCommand, Layout
from opencli_nb.views.chat.view import ChatView
from opencli_nb.wire.messages import Message

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_IN_PLACE_OF_CARDS = "This chat was at work when its kernel went. Find it in the dashboard."


class ChatWidget(MessageWidget):
    _esm = widget_script("chat/widget.js", read_modules("shared", "chat"))
    _css = "".join(map(stylesheet, ("conversation", "controls", "chat")))

    saved_class = traitlets.Unicode().tag(sync=True)

    def push(self, event: Message) -> None:
        self._calls.push(event)


class ChatOutput:
    """Where nobody can click, as in nbconvert, there is only the copy, and no widget to load."""

    def __init__(self, chat: Owner, cell: Cell, layout: Layout, turn_id: str | None = None) -> None:
        self.chat = chat
        self.cell = cell
        self.view = runner.call(ChatView, chat, self._push, layout, turn_id)
        self.view.showing = cell.on_a_page
        self.copy = SavedCopy(self.view, cell)
        self._widget: ChatWidget | None = None
        self._display_ids: list[str] = []

    def show(self) -> None:
        for earlier in list(_outputs):
            rerun = earlier.cell.id == self.cell.id and earlier.cell.run_id != self.cell.run_id
            if rerun and self.cell.id:
                earlier.close()
                if all(out.chat is not earlier.chat for out in (self, *_outputs)):
                    earlier.chat.submit(Rest())  # else each rerun would leave a process behind
        if self.cell.id:
            position = sum(out.cell.run_id == self.cell.run_id for out in _outputs)
            self.view.place = f"{self.chat.state.folder}:{self.cell.id}:{position}"
        _outputs.append(self)
        if self.cell.on_a_page:
            saved_class = self.copy.css_class
            self._widget = ChatWidget(ChatCommand, self.view.handle, saved_class=saved_class)
            view = {"model_id": self._widget.model_id, "version_major": 2, "version_minor": 1}
            self._display_ids = [self.cell.show({_WIDGET_VIEW: view, "text/plain": ""})]
        if self.view.layout != "cards":
            self.copy.show()
            runner.soon(self._erase_cards)
        elif self._widget:
            self._display_ids.append(self.cell.show(self._in_place_of_cards()))

    def erase(self) -> None:
        for display_id in self._display_ids:
            self.cell.update(display_id, {"text/plain": ""})
        self.close()

    def close(self) -> None:
        if self in _outputs:
            _outputs.remove(self)
        self.copy.close()
        runner.soon(self.view.close)
        if self._widget:
            self._widget.close()

    def _in_place_of_cards(self) -> Json:
        """Cards have no saved copy, so without this a notebook would say "model not found"."""
        content = f"<style>{HIDE_DEAD_WIDGET}</style>{_IN_PLACE_OF_CARDS}"
        html = f'<div class="oc-saved {self.copy.css_class}">{content}</div>'
        return {"text/html": html, "text/plain": ""}

    def _erase_cards(self) -> None:
        """A quick request is shown before its chat is. On the runner, where that is decided."""
        for out in list(_outputs):
            is_here = out.chat is self.chat and out.cell.run_id == self.cell.run_id
            if is_here and out.view.layout == "cards":
                out.erase()

    def _push(self, event: Message) -> None:
        if self._widget:
            self._widget.push(event)


_outputs: list[ChatOutput] = []


def is_shown_in(chat: Owner, cell: Cell) -> bool:
    return any(out.chat is chat and out.cell.run_id == cell.run_id for out in list(_outputs))
