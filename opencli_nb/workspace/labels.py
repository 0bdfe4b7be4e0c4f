"""Titles, groups and pins that we keep for conversations, as Claude Code's files stay unchanged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock
from msgspec import Struct

from opencli_nb import places
from opencli_nb.errors import OpencliError
from opencli_nb.files import write_atomically

VERSION = 1


class Label(Struct, kw_only=True, omit_defaults=True):
    title: str = ""  # the user's own
    tidy_title: str = ""  # never shown in place of a title that the user set
    group: str = ""
    pinned: bool = False


class _Versioned(Struct):
    version: int


class _Stored(_Versioned):
    labels: dict[str, Label]


def labels_path() -> Path:
    return places.state_home() / "labels.json"


def load_labels() -> dict[str, Label]:
    """The labels by session id."""
    path = labels_path()
    try:
        content = path.read_bytes()
        if msgspec.json.decode(content, type=_Versioned).version > VERSION:
            raise OpencliError(f"{path} is from a newer opencli-nb. Upgrade to use it.")
        return msgspec.json.decode(content, type=_Stored).labels
    except FileNotFoundError:
        return {}
    except (OSError, msgspec.DecodeError) as error:
        raise OpencliError(
            f"Cannot read {path}: {error}. Repair it, or remove it to drop its titles and pins."
        ) from error


@contextmanager
def editing_labels() -> Iterator[defaultdict[str, Label]]:
    """Lend out the labels under a lock, and save them if the block ends well."""
    path = labels_path()
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with FileLock(path.with_suffix(".lock")):
        labels = defaultdict(Label, load_labels())
        yield labels
        kept = {session_id: label for session_id, label in labels.items() if label != Label()}
        write_atomically(path, msgspec.json.encode(_Stored(VERSION, kept)))
