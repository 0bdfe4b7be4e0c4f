"""The main agent's words as they stream in, are continued, and are taken back."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from opencli_nb.conversation.model import Step, Turn


@dataclass
class _Piece:
    """One block of a response, and the step that shows it."""

    step: Step
    index: int = -1  # within the response that is streaming; -1 for any other
    start: int = 0  # where it begins in the step's text; above 0 if it continues a cut one
    shown: bool = False
    message_id: str | None = None  # known once it is whole


class Writing:
    """Text and thinking of one turn. A block with no words in it never becomes a step."""

    def __init__(
        self,
        turn: Turn,
        append: Callable[[Turn, Step], object],
        changed: Callable[[Turn, Step], None],
    ) -> None:
        self._turn = turn
        self._append = append
        self._changed = changed
        self._pieces: list[_Piece] = []
        self._growing: _Piece | None = None
        self._last_text: Step | None = None  # unless something else has followed it
        self._response = ""
        self._has_text = False  # whether that response has given any
        self._cut: Step | None = None  # the next text goes on from this one's last letter

    def enter_response(self, response: str) -> None:
        """Say which response the blocks that follow belong to."""
        if response == self._response:
            return
        self._response = response
        self._has_text = False
        if self._growing:  # never finished, so Claude Code has not kept it
            self._take_back([self._growing])
        for piece in self._pieces:
            piece.index = -1

    def begin_block(self, step: Step, index: int) -> None:
        self.stop()
        self._growing = self._piece_for(step)
        self._growing.index = index

    def grow(self, text: str) -> None:
        piece = self._growing
        if piece and text:
            piece.step.text += text
            piece.step.status = "running"
            self._show(piece)

    def finish_block(self, whole: Step, message_id: str | None, *, aborted: bool) -> None:
        """`whole` is the block as Claude Code keeps it. It may not have streamed at all."""
        text = whole.text
        piece = self._growing
        if piece and piece.step.kind == whole.kind:
            self._growing = None
        else:
            piece = self._piece_for(whole)
        step = piece.step
        step.text = step.text[: piece.start] + text
        step.status = "stopped" if aborted else "done"
        piece.message_id = message_id
        self._show(piece)
        if piece.shown and step.kind == "text":
            self._has_text = True
            self._last_text = step

    def end_run(self) -> None:
        """Text from here on continues none before it, as after a tool call."""
        self._last_text = None
        self._cut = None

    def interrupt(self) -> None:
        """A notice or a summary came. Text that was cut still gets its rest."""
        self._last_text = None

    def expect_the_rest(self) -> None:
        self._cut = self._cut or self._last_text

    def abandon(self, from_index: int) -> None:
        """The response broke off, and its blocks from this one on are not kept."""
        self._take_back([piece for piece in self._pieces if piece.index >= from_index])

    def withdraw(self, message_ids: Collection[str]) -> None:
        self._take_back([piece for piece in self._pieces if piece.message_id in message_ids])

    def stop(self) -> None:
        """Keep what has come of the block that is being written."""
        piece = self._growing
        self._growing = None
        if piece and piece.step.status == "running":
            piece.step.status = "stopped"
            self._show(piece)

    def _piece_for(self, step: Step) -> _Piece:
        if step.kind == "text" and self._cut:
            continued = self._cut
            if continued is not self._last_text:
                continued = self._moved_to_the_end(continued, step)
            piece = _Piece(continued, start=len(continued.text), shown=True)
            self._cut = None
        else:
            follows_text = step.kind == "text" and self._last_text is not None
            step.afresh = follows_text and not self._has_text
            piece = _Piece(step)
        self._pieces.append(piece)
        return piece

    def _moved_to_the_end(self, cut: Step, successor: Step) -> Step:
        """A notice came after the cut, and the answer is what follows the last of those."""
        successor.text = cut.text
        self._remove(cut)
        self._last_text = successor
        self._append(self._turn, successor)
        return successor

    def _remove(self, step: Step) -> None:
        step.text = ""
        self._turn.steps[:] = [other for other in self._turn.steps if other is not step]
        self._changed(self._turn, step)

    def _show(self, piece: _Piece) -> None:
        if piece.shown:
            self._changed(self._turn, piece.step)
        elif piece.step.text.strip():
            piece.shown = True
            self._append(self._turn, piece.step)

    def _take_back(self, pieces: list[_Piece]) -> None:
        for piece in reversed(pieces):
            self._pieces = [other for other in self._pieces if other is not piece]
            if piece is self._growing:
                self._growing = None
            step = piece.step
            step.status = "done"
            if piece.start:
                step.text = step.text[: piece.start]
                self._cut = step
                self._changed(self._turn, step)
            elif piece.shown:
                self._remove(step)
                if step is self._last_text:
                    self.end_run()
