"""What a recording's files hold. docs/recording.md describes the format for other readers."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from opencli_nb.conversation.model import Json, Turn
from opencli_nb.workspace.snapshots import LARGEST_COPY
from opencli_nb.workspace.store import MB
from opencli_nb.workspace.walk import RECORDING_HEADER, SKIPPED_FOLDERS

VERSION = 1
MOST_TURNS = 50_000
MOST_OUTPUTS = 50_000  # files that one turn writes
LARGEST_FILE = LARGEST_COPY
LARGEST_TURN = 256 * MB
LARGEST_TOTAL = 1024 * MB  # of all turns' JSON, and of the files that one turn writes
LATEST_TIME = 4e9

ContentId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40}\Z")]
Kind = Literal["file", "executable", "link"]

# Files here configure or start programs, so a stranger must not write them.
_PROTECTED = frozenset(
    name.casefold() for name in (*SKIPPED_FOLDERS, ".claude", ".mcp.json", RECORDING_HEADER)
)
_ODD = re.compile(r"[\\\x00-\x1f]|^[A-Za-z]:|~\d(?:/|$)")  # Windows reads GIT~1 as .git


class Header(Struct, kw_only=True):
    version: int = VERSION
    title: str = ""
    scripted: bool = False
    folder: str | None = None  # the way from the recording up to the folder, if it is inside
    turns: Annotated[list[str], Meta(max_length=MOST_TURNS)] = []  # their ids


class Key(Struct, kw_only=True):
    """Hashes of what the agent was given, taken before masking."""

    prompt: str
    options: dict[str, str] = {}
    attachments: dict[str, str] = {}


class Output(Struct, kw_only=True, omit_defaults=True):
    """A file as a turn found and left it. An id of None means that there was no file."""

    path: str
    before: ContentId | None = None
    after: ContentId | None = None
    stored: ContentId | None = None  # its name under files/, if a copy is kept
    kind: Kind = "file"
    moved_from: str | None = None
    portable: bool = False  # the copy has a placeholder for the folder's path


class RecordedTurn(Struct, kw_only=True, omit_defaults=True):
    recorded_at: Annotated[float, Meta(ge=0, le=LATEST_TIME)]
    cli_version: str = ""
    commit: str = ""
    options: Json = {}
    masked: dict[str, int] = {}
    turn: Turn
    key: Key | None = None  # an export has none, and so never replays
    outputs: Annotated[list[Output], Meta(max_length=MOST_OUTPUTS)] = []
    inputs: dict[str, str | None] = {}  # only what differs from how the last turn left them
    leftovers: list[str] = []  # inputs that an older recording of this run wrote
    ignored: list[str] = []


def turn_name(number: int) -> str:
    return f"turns/{number:03}.json"


def digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def may_write(path: str) -> bool:
    """Whether a recording may name `path`: a plain path inside the folder, spelt in any way."""
    if _ODD.search(path):
        return False
    # File systems ignore case, invisible characters, trailing dots and what follows a colon.
    seen = "".join(c for c in path if c.isascii() or unicodedata.category(c) != "Cf").casefold()
    names = [name.partition(":")[0].rstrip(". ") for name in seen.split("/")]
    return all(names) and _PROTECTED.isdisjoint(names)
