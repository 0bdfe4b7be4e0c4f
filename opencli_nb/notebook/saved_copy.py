"""The redacted, static copy of a chat that is saved with the notebook.

It is an output of its own, after the widget's: updating the widget's output would wipe the draft,
and a trusted notebook without its kernel would show no HTML from there.
"""

import asyncio
import secrets
import threading
from collections.abc import Callable
from html import escape

from msgspec.structs import replace

from opencli_nb.chat import protocol
from opencli_nb.conversation.model import Json, Turn
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.private_files import without_private
from opencli_nb.masking.redaction import Redactor
from opencli_nb.masking.shown_text import with_tilde
from opencli_nb.notebook.kernel import Cell
from opencli_nb.render import words
from opencli_nb.render.elements import DrawOptions
from opencli_nb.render.html import framed, stylesheet, turn_html
from opencli_nb.text import encodable
from opencli_nb.views.chat.view import ChatView

OUTPUT_LIMIT = 4_000  # characters of each output or diff
SIZE_LIMIT = 4_000_000  # characters of HTML; older turns are left out
MOST_TURNS = 500
SETTLE_SECONDS = 0.3

# Without its kernel, the widget before this copy is only the words "model not found".
HIDE_DEAD_WIDGET = (
    ".jp-OutputArea-child:has(+*>*>.oc-saved)"
    ">.jupyter-widgets.jp-OutputArea-output:not(:has(>*)){display:none}"
)


class SavedCopy:
    def __init__(self, view: ChatView, cell: Cell) -> None:
        self._view = view
        self._cell = cell
        self._heading = view.layout == "chat"
        self.css_class = f"oc-saved-{secrets.token_hex(4)}"  # the live view hides it by this
        self._display_id: str | None = None
        self._shown: Json = {}
        self._drawn: dict[str, tuple[Turn, str]] = {}
        self._drawing = threading.Lock()
        self._title = view.chat.state.title
        self._timer: asyncio.TimerHandle | None = None
        self._unsubscribe: Callable[[], None] = lambda: None

    def show(self) -> None:
        """Add the output, and keep it current."""
        self._unsubscribe = self._view.chat.subscribe(self._on_event)
        with self._drawing:
            self._shown = self._bundle()
            self._display_id = self._cell.show(self._shown)

    def refresh(self) -> None:
        with self._drawing:
            display_id = self._display_id  # `close` may clear it meanwhile
            if not display_id:
                return
            bundle = self._bundle()
            if bundle != self._shown:
                self._shown = bundle
                self._cell.update(display_id, bundle)

    def close(self) -> None:
        self._unsubscribe()
        self._display_id = None

    def _on_event(self, event: protocol.Event) -> None:
        if not self._outdates_the_copy(event):
            return
        if not self._cell.on_a_page:
            self.refresh()  # the kernel may be gone right after the cell that waits for this turn
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(SETTLE_SECONDS, self._refresh_apart)

    def _outdates_the_copy(self, event: protocol.Event) -> bool:
        match event:
            case protocol.StateChanged(state) if state.title != self._title:
                self._title = state.title
                return self._heading
            case protocol.TurnRemoved(turn):
                return turn.finished
            case protocol.TurnChanged(turn=Turn(id=turn_id)) | protocol.StepChanged(turn_id):
                is_over = self._view.chat.turn(turn_id).finished
                return is_over and any(turn.id == turn_id for turn in self._view.turns())
        return False

    def _refresh_apart(self) -> None:
        self._timer = None
        asyncio.get_running_loop().run_in_executor(None, self.refresh)

    def _bundle(self) -> Json:
        finished = sum(turn.finished for turn in self._view.turns())
        try:
            html, text = self._draw()
        except OpencliError as error:  # the patterns cannot be read, so nothing can be masked
            text = f"This chat is not saved in the notebook. {error}"
            html = escape(text)
        style = f"<style>{stylesheet()}{HIDE_DEAD_WIDGET}</style>"
        classes = f"oc-saved {self.css_class}{'' if self._heading else ' oc-in-cell'}"
        return {
            "text/html": f'<div class="{classes}" data-finished="{finished}">{style}{html}</div>',
            "text/plain": encodable(text),
        }

    def _draw(self) -> tuple[str, str]:
        turns = self._view.turns()
        redactor = Redactor()
        conversation = self._view.chat.conversation
        shared = without_private(turns[-MOST_TURNS:], conversation.folder)
        masked = redactor.value(replace(conversation, turns=shared))
        options = DrawOptions(masked.folder, limit=OUTPUT_LIMIT)
        drawn = {}
        room = SIZE_LIMIT
        for turn in reversed(masked.turns):
            before, html = self._drawn.get(turn.id, (None, ""))
            if before != turn:
                html = turn_html(turn, options)
            drawn[turn.id] = turn, html
            room -= len(html)
            if room < 0:
                break
        self._drawn = drawn
        body = "".join(html for _, html in reversed(drawn.values()))
        if left_out := len(turns) - len(drawn):
            earlier = words.counted(left_out, "earlier turn")
            body = f'<p class="oc-notice">This copy leaves out {earlier}. Export has all.</p>{body}'
        if not turns:
            body = '<p class="oc-notice">No messages yet. Run this cell to chat.</p>'
        elif "[masked:" in with_tilde(body):
            body += f'<p class="oc-notice">{escape(str(redactor.report))}</p>'
        answer = (masked.turns[-1].text or masked.turns[-1].error) if masked.turns else ""
        text = f"Chat: {masked.title or 'no messages yet'}" if self._heading else answer
        html = framed(body, masked, heading=self._heading)
        return with_tilde(html), with_tilde(text)
