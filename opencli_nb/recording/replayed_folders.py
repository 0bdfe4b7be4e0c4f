"""The note that `Run.replay` leaves in a folder, so that a project around it gains no inputs."""

from functools import lru_cache
from pathlib import Path

import msgspec

from opencli_nb.errors import OpencliError
from opencli_nb.files import SHARED, write_atomically
from opencli_nb.logs import swallowing
from opencli_nb.stored import Versioned, read_stored

NOTE = ".opencli-replay.json"
VERSION = 1


class _Note(Versioned):
    files: dict[str, str]  # the ids of what replays left, by path


def note_replay(folder: Path, before: dict[str, str], after: dict[str, str]) -> None:
    """`before` and `after` are the ids of the folder's files, by path."""
    earlier = _noted(folder / NOTE)
    files = {p: id_ for p, id_ in after.items() if before.get(p) != id_ or earlier.get(p) == id_}
    if files != earlier:
        write_atomically(folder / NOTE, msgspec.json.encode(_Note(VERSION, files)), mode=SHARED)


def is_replayed(folder: Path, path: str, content: str, notes: dict[str, str]) -> bool:
    """Whether it is as a replay into a subfolder left it. `notes` are their ids, by subfolder."""
    for place, note in notes.items():
        if path.startswith(place):
            left = _noted_once(folder / place / NOTE, note)
            if left.get(path.removeprefix(place)) == content:
                return True
    return False


def _noted(path: Path) -> dict[str, str]:
    with swallowing(OpencliError):  # its files then count as any others do
        note = read_stored(path, _Note, VERSION)
        return note.files if note else {}
    return {}


@lru_cache(maxsize=64)
def _noted_once(path: Path, _content: str) -> dict[str, str]:
    return _noted(path)
