"""Which of an agent's words are its answer, and what Claude Code does to them on the way."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from opencli_nb.conversation.model import Turn

FALLBACKS = frozenset({"model_fallback", "model_refusal_fallback"})
ANNOUNCEMENTS = FALLBACKS | {"informational"}  # the subtypes of `system` that may be for people

# Claude Code writes these notes to the model. Nothing but their words tells them apart.
_ASKS_FOR_THE_REST = "Output token limit hit. Resume directly"
_NOTICES = {
    "Your response above was cut off mid-stream": (
        "A response broke off, so Claude Code asked again."
    ),
    "The previous response failed to produce a valid tool call": (
        "A response held a tool call that could not be read, so Claude Code asked again."
    ),
}


class Answer(Struct, gc=False, array_like=True):
    """The main agent's last unbroken run of text. Tell it what happened, in order.

    A prompt, a tool call, a notice, a summary or a new response breaks a run, unless that response
    is the rest of one that was cut. Thinking and commentary neither belong to a run nor break it.
    """

    text: str = ""
    is_open: bool = False  # the next text belongs to the same run
    is_cut: bool = False  # the next text goes on where this one stops, perhaps in mid-word
    block_start: int = 0  # where the last block begins in `text`
    response: str = ""  # the id of the one that gave the latest text

    def add(self, text: str, response: str = "") -> None:
        if self.is_cut and self.is_open:
            self.text += text
        elif self.is_cut:  # a notice came between, so a new run starts with the block that was cut
            self.text = self.text[self.block_start :] + text
            self.block_start = 0
        elif not text.strip():
            return
        elif self.is_open and response == self.response:
            self.text += f"\n\n{text}"
            self.block_start = len(self.text) - len(text)
        else:
            self.text = text
            self.block_start = 0
        self.response = response
        self.is_open = True
        self.is_cut = False

    def cut(self) -> None:
        """The output limit was reached, and Claude Code has asked for the rest."""
        self.is_cut = self.is_cut or self.is_open

    def interrupt(self) -> None:
        """A notice or a summary came. Text that was cut still gets its rest."""
        self.is_open = False

    def end(self) -> None:
        """A tool call or a prompt came."""
        self.is_open = False
        self.is_cut = False


def asks_for_the_rest(note: str) -> bool:
    """Whether Claude Code's note makes the next text a continuation of the last."""
    return note.startswith(_ASKS_FOR_THE_REST)


def notice_of_note(note: str) -> str:
    """What to tell a person of Claude Code's note to the model. Mostly nothing."""
    return next((notice for start, notice in _NOTICES.items() if note.startswith(start)), "")


def notice_of_announcement(subtype: str, level: str | None, content: str | None) -> str:
    """What a `system` message has to tell a person, such as that the model changed."""
    is_minor = subtype not in FALLBACKS and level not in ("notice", "warning")
    if subtype not in ANNOUNCEMENTS or is_minor or not content:
        return ""
    return content.strip()


class Fallbacks:
    """Which models stand in for which. After a refusal, that outlasts turn and process."""

    def __init__(self) -> None:
        self._chosen: dict[str, str] = {}  # by the model that stands in

    def add(self, original: str, fallback: str) -> None:
        self._chosen[_bare(fallback)] = self.replaced_by(original) or _bare(original)

    def follow(self, turn: Turn) -> None:
        """Take note of a turn, whether it is about to run or was saved long ago."""
        if turn.prompt.startswith("/model "):
            self._chosen.clear()
        if turn.fallback_from:
            self.add(turn.fallback_from, turn.model)

    def choose(self, name: str) -> None:
        """A model that is asked for, by its name or an alias, stands in for none."""
        for other, chosen in list(self._chosen.items()):
            if _bare(name) in other and _bare(name) not in chosen:
                del self._chosen[other]

    def replaced_by(self, model: str) -> str:
        """The chosen model that this one stands in for; empty if there is none."""
        return self._chosen.get(_bare(model), "")


def _bare(model: str) -> str:
    return model.partition("[")[0]  # a response does not repeat a mark such as [1m]
