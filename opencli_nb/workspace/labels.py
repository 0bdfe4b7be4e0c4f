"""Titles and groups that we keep for conversations, as Claude Code's files stay unchanged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from opencli_nb import places
from opencli_nb.workspace.stored import Versioned, lock_for, read_stored, write_stored

VERSION = 1


class Label(Struct, kw_only=True, omit_defaults=True):
    title: str = ""  # the user's own
    tidy_title: str = ""  # never shown in place of a title that the user set
    group: str = ""


class _Stored(Versioned):
    labels: dict[str, Label]


def labels_path() -> Path:
    return places.state_home() / "labels.json"


def load_labels() -> dict[str, Label]:
    """The labels by session id."""
    stored = read_stored(labels_path(), _Stored, VERSION)
    return stored.labels if stored else {}


@contextmanager
def editing_labels() -> Iterator[defaultdict[str, Label]]:
    """Lend out the labels under a lock, and save them if the block ends well."""
    with lock_for(labels_path()):
        labels = defaultdict(Label, load_labels())
        yield labels
        kept = {session_id: label for session_id, label in labels.items() if label != Label()}
        write_stored(labels_path(), _Stored(VERSION, kept))
