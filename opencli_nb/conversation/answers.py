"""What Claude Code does to an answer on its way: cuts, retries and models that stand in."""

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
