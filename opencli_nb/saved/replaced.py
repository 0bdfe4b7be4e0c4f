"""Turns that a retry took back: one file for each run of them, which a `Replaced` names."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from opencli_nb import places
from opencli_nb.conversation.model import Replaced, Turn
from opencli_nb.conversation.old_counts import upgrade_counts
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.stored import Versioned, read_stored, write_stored

VERSION = 1


class ReplacedTurns(Versioned, kw_only=True):
    turns: list[Turn]
    session_id: str | None  # whose transcript ends with them
    model: str | None  # that the chat had then
    # By turn: the places, in its `changes` and its `cells`, of what was reverted with it.
    files: dict[str, list[int]] = {}
    cells: dict[str, list[int]] = {}


def save_replaced(replaced: Replaced, content: ReplacedTurns) -> None:
    write_stored(_path(replaced), content)


def load_replaced(replaced: Replaced) -> ReplacedTurns:
    if content := read_stored(_path(replaced), ReplacedTurns, VERSION):
        for turn in content.turns:
            upgrade_counts(turn)
        return content
    raise OpencliError(f"Those turns cannot be brought back, as {_path(replaced)} is gone.")


def delete_replaced(replaced: Replaced) -> None:
    _path(replaced).unlink(missing_ok=True)


def with_replaced(turns: Iterable[Turn]) -> Iterator[Turn]:
    """These turns, and all that could be brought back in their place."""
    waiting = list(turns)
    while waiting:
        turn = waiting.pop()
        for replaced in turn.replaced:
            with swallowing(OpencliError):  # bringing them back says what is wrong
                waiting += load_replaced(replaced).turns
        yield turn


def _path(replaced: Replaced) -> Path:
    name = re.sub(r"\W", "_", replaced.id)
    return places.state_home() / "replaced" / f"{name}.json"
