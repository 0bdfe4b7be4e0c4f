"""A cell's outputs, gathered from its kernel's messages as a notebook's page would."""

import re
import time

from opencli_nb.conversation.model import Json
from opencli_nb.values.summaries import cut

FLOOD_LINES = 1_000  # a second
FLOOD_SECONDS = 5
_LONGEST_STREAM = 1_000_000  # characters, of which both ends are kept
_LINES_OF_A_DISPLAY = 10
_LONGEST_LINE = 200
_OVERWRITTEN = re.compile(r"^[^\n]*\r(?=[^\r\n])", re.MULTILINE)  # as a progress bar does
_FIELDS = {
    "stream": ("name", "text"),
    "display_data": ("data", "metadata"),
    "execute_result": ("data", "metadata", "execution_count"),
    "error": ("ename", "evalue", "traceback"),
}


class Outputs:
    def __init__(self) -> None:
        self.count: int | None = None
        self._outputs: list[Json] = []  # a stream's text is a list of pieces here
        self._displays: dict[str, list[Json]] = {}  # by the id that updates them
        self._clears_at_next = False
        self._stream_size = 0
        self._flood = _FloodMeter()

    @property
    def is_flood(self) -> bool:
        return self._flood.seconds >= FLOOD_SECONDS

    def take(self, kind: str, content: Json) -> None:
        display_id = (content.get("transient") or {}).get("display_id")
        if kind == "execute_input":
            self.count = content.get("execution_count")
        elif kind == "clear_output":
            self._clears_at_next = True
            self._flood.reset()  # an animation piles nothing up
            if not content.get("wait"):
                self._clear_if_asked()
        elif kind == "update_display_data":
            for output in self._displays.get(display_id or "", ()):
                output.update(data=content["data"], metadata=content.get("metadata") or {})
        elif kind == "stream":
            self._clear_if_asked()
            self._print(content["name"], content["text"])
        elif kind in _FIELDS:
            self._clear_if_asked()
            output = {"output_type": kind} | {name: content.get(name) for name in _FIELDS[kind]}
            if "metadata" in output:
                output["metadata"] = output["metadata"] or {}
            self._outputs.append(output)
            self._flood.add(_LINES_OF_A_DISPLAY)
            if display_id:
                self._displays.setdefault(display_id, []).append(output)

    def stored(self) -> list[Json]:
        """In nbformat's shape."""
        return [
            output | {"text": _settled(output["text"]).splitlines(keepends=True)}
            if output["output_type"] == "stream"
            else output
            for output in self._outputs
        ]

    def _clear_if_asked(self) -> None:
        if self._clears_at_next:
            self._clears_at_next = False
            self._outputs.clear()
            self._displays.clear()

    def _print(self, name: str, text: str) -> None:
        if not self._outputs or self._outputs[-1].get("name") != name:
            self._outputs.append({"name": name, "output_type": "stream", "text": []})
            self._stream_size = 0
        pieces = self._outputs[-1]["text"]
        pieces.append(text)
        self._stream_size += len(text)
        if self._stream_size > 2 * _LONGEST_STREAM:
            pieces[:] = [_settled(pieces)]
            self._stream_size = len(pieces[0])
        wrapped = 0 if "\r" in text else len(text) // _LONGEST_LINE
        self._flood.add(text.count("\n") + wrapped)


class _FloodMeter:
    """Tells a loop that prints without end from a long log, or from one large print."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.seconds = 0  # in a row, with too many lines in each
        self._lines = 0
        self._since = time.monotonic()

    def add(self, lines: int) -> None:
        self._lines += lines
        now = time.monotonic()
        if now - self._since >= 1:
            is_fast = self._lines / (now - self._since) > FLOOD_LINES
            self.seconds = self.seconds + 1 if is_fast else 0
            self._lines = 0
            self._since = now


def _settled(pieces: list[str]) -> str:
    return cut(_OVERWRITTEN.sub("", "".join(pieces)), _LONGEST_STREAM)
