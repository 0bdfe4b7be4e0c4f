"""Titles and groups that we keep for conversations, as Claude Code's files stay unchanged."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from opencli_nb import places
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.stored import Versioned, lock_for, read_stored, write_stored
from opencli_nb.transcripts.paths import Signature, signature

VERSION = 1


class Label(Struct, kw_only=True, omit_defaults=True):
    title: str = ""  # the user's own
    tidy_title: str = ""  # never shown in place of a title that the user set
    group: str = ""
    hidden_at: float = 0  # it is off the list until something is said in it after this

    def hides(self, last_active: float) -> bool:
        return bool(self.hidden_at) and last_active <= self.hidden_at


NO_LABEL = Label()


class _LabelsFile(Versioned):
    labels: dict[str, Label]


def labels_path() -> Path:
    return places.state_home() / "labels.json"


def load_labels() -> dict[str, Label]:
    """The labels by session id, or by its own id for a chat that has no conversation."""
    stored = read_stored(labels_path(), _LabelsFile, VERSION)
    return stored.labels if stored else {}


def label_of(session_id: str | None) -> Label:
    """Quick enough to ask at every redraw. The label is shared, so do not change it."""
    try:
        version = signature(labels_path().stat())
    except OSError:  # there are none yet
        return NO_LABEL
    return _labels_in(labels_path(), version).get(session_id or "", NO_LABEL)


@functools.lru_cache(maxsize=1)
def _labels_in(path: Path, version: Signature) -> dict[str, Label]:
    with swallowing(OpencliError):  # the dashboard names the damage, which must not stop a chat
        return load_labels()
    return {}


@contextmanager
def editing_labels() -> Iterator[defaultdict[str, Label]]:
    """Lend out the labels under a lock, and save them if the block ends well."""
    with lock_for(labels_path()):
        labels = defaultdict(Label, load_labels())
        yield labels
        kept = {session_id: label for session_id, label in labels.items() if label != Label()}
        write_stored(labels_path(), _LabelsFile(VERSION, kept))
