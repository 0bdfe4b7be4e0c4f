"""Attempts in a cell's output: the live widget, and after it the masked copy that is saved."""

import secrets
from html import escape

import traitlets

from opencli_nb.agent import runner
from opencli_nb.attempting.records import Record
from opencli_nb.attempting.summary import Summary
from opencli_nb.chat.program import this_program
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.notebook import cell_runs
from opencli_nb.notebook.channel import MessageWidget, read_modules, widget_script
from opencli_nb.notebook.kernel import Cell
from opencli_nb.notebook.saved_copy import HIDE_DEAD_WIDGET
from opencli_nb.render.html import stylesheet
from opencli_nb.views.attempts.comparison import ComparisonView
from opencli_nb.views.attempts.drawing import saved_html
from opencli_nb.views.attempts.protocol import ComparisonCommand
from opencli_nb.wire.messages import Message

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class AttemptsWidget(MessageWidget):
    _esm = widget_script(
        "attempts/widget.js", read_modules("shared", "chat", "dashboard", "attempts")
    )
    _css = "".join(map(stylesheet, ("conversation", "controls", "chat", "dashboard", "attempts")))

    saved_class = traitlets.Unicode().tag(sync=True)

    def push(self, event: Message) -> None:
        self._calls.push(event)


class AttemptsOutput:
    """Where nobody can click, as in nbconvert, there is only the copy."""

    def __init__(self, set_id: str, cell: Cell) -> None:
        self.id = set_id
        self.cell = cell
        self._css_class = f"oc-saved-{secrets.token_hex(4)}"  # the live view hides it by this
        self._widget: AttemptsWidget | None = None
        self._display_id = ""
        self._saved: Json = {"text/plain": ""}
        self._view = ComparisonView(set_id, this_program(), self._push)
        self._view.attempts.on_change = self._save

    def show(self) -> None:
        self.refresh()
        if self.cell.on_a_page:
            self._widget = AttemptsWidget(
                ComparisonCommand, self._view.handle, saved_class=self._css_class
            )
            view = {"model_id": self._widget.model_id, "version_major": 2, "version_minor": 1}
            self.cell.show({_WIDGET_VIEW: view, "text/plain": ""})
        self._display_id = self.cell.show(self._saved)
        runner.soon(self._view.attempts.watch)

    def refresh(self) -> None:
        runner.submit(self._view.attempts.look()).result()

    def close(self) -> None:
        self._display_id = ""
        runner.soon(self._view.close)
        if self._widget:
            self._widget.close()

    def _push(self, event: Message) -> None:
        if self._widget:
            self._widget.push(event)

    def _save(self, record: Record, summaries: list[Summary]) -> None:
        text = f"Attempts {record.id}: {', '.join(summary.status for summary in summaries)}"
        try:
            html = saved_html(record, summaries)
        except OpencliError as error:  # the patterns cannot be read, so nothing can be masked
            html = escape(f"These attempts are not saved in the notebook. {error}")
        style = f"<style>{stylesheet()}{stylesheet('attempts')}{HIDE_DEAD_WIDGET}</style>"
        html = f'<div class="oc-saved {self._css_class}">{style}{html}</div>'
        self._saved = {"text/html": html, "text/plain": text}
        if display_id := self._display_id:
            self.cell.update(display_id, self._saved)


_outputs: list[AttemptsOutput] = []


def show_in_cell(set_id: str) -> AttemptsOutput:
    """Once in each run of a cell, though that may both wait for them and have them as its value."""
    cell = Cell.running()
    for earlier in list(_outputs):
        if earlier.cell.run_id == cell.run_id and earlier.id == set_id:
            earlier.refresh()
            return earlier
        if cell.id and earlier.cell.id == cell.id and earlier.cell.run_id != cell.run_id:
            _outputs.remove(earlier)
            earlier.close()
    cell_runs.keep(cell)
    output = AttemptsOutput(set_id, cell)
    _outputs.append(output)
    output.show()
    return output
