"""The options of `%%claude` that name an earlier turn: retry, bring back and fork."""

from dataclasses import dataclass
from typing import Any, Self

from opencli_nb.chat.chat import Chat
from opencli_nb.chat.turn import Turn
from opencli_nb.conversation.prompts import slash_command, title_from_prompt
from opencli_nb.errors import OpencliError
from opencli_nb.masking.shown_text import shown_text

_LISTED = 20


@dataclass
class GoingBack:
    """Each turn is named as on the line: by its number, or as "last"."""

    retry: str | None
    bring_back: str | None
    fork: str | None
    revert: bool
    model: str | None = None  # of a retry, which sets it only if it goes ahead

    @classmethod
    def taken_from(cls, options: dict[str, Any], prompt: str) -> tuple[Self, str]:
        """Also returns the prompt, less a `/fork` at its start."""
        named = [options.pop(key, None) for key in ("retry", "bring_back", "fork")]
        back = cls(named[0], named[1], named[2], revert=not options.pop("no_revert", False))
        command, rest = slash_command(prompt)
        if command == "fork" and not any(named):
            back.fork = "last"
            prompt = rest
        if len([turn for turn in named if turn]) > 1:
            raise OpencliError("Give only one of --retry, --bring-back and --fork.")
        if not back.revert and not (back.retry or back.bring_back):
            raise OpencliError("--no-revert goes with --retry or --bring-back.")
        if back.retry and ("schema" in options or "steer" in options):
            raise OpencliError("A retry is sent as its turn was. Leave out --schema and --steer.")
        if back.retry:
            back.model = options.pop("model", None)
        return back, prompt

    def __bool__(self) -> bool:
        return bool(self.retry or self.bring_back or self.fork)


def turn_named(chat: Chat, name: str) -> Turn:
    turns = chat.turns
    if not turns:
        raise OpencliError("This chat has no turns yet.")
    if name == "last":
        return next((turn for turn in reversed(turns) if turn.prompt), turns[-1])
    if not name.isdecimal() or not 1 <= int(name) <= len(turns):
        raise OpencliError(
            f"There is no turn {name}. Give a number from 1 to {len(turns)}, or last. "
            "`%claude /rewind` lists them."
        )
    return turns[int(name) - 1]


def list_of_turns(chat: Chat) -> str:
    lines = [
        f"{number:>3}  {shown_text(title_from_prompt(turn.prompt))}"
        + ("  (has replaced others)" if turn.replaced else "")
        for number, turn in enumerate(chat.turns, 1)
        if turn.prompt
    ]
    if not lines:
        return "This chat has no turns yet."
    how = "To go back to one: %%claude --retry NUMBER, with its new prompt below."
    return "\n".join([*lines[-_LISTED:], how])
