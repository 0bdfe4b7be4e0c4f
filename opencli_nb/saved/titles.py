"""What a conversation is called. Our own labels are kept apart from Claude Code's files."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct, structs

from opencli_nb import places
from opencli_nb.conversation.model import Conversation
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.saved.chats import ChatHeader, list_chats
from opencli_nb.stored import Versioned, lock_for, read_stored, write_stored
from opencli_nb.text import plain_text
from opencli_nb.transcripts.glance import Glance, glance
from opencli_nb.transcripts.paths import Signature, signature

RENAMED = "custom-title"  # the record that Claude Code's `/rename` writes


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


class Title(Struct, frozen=True, gc=False):
    text: str = ""
    by_user: bool = False


def decide_title(in_transcript: Title, label: Label, chat: ChatHeader | None = None) -> Title:
    """The user's own title, else tidying's, else the one that the conversation began with."""
    if chat and chat.titled_by_user:
        title = Title(chat.title, by_user=True)
    elif label.title:
        title = Title(label.title, by_user=True)
    elif in_transcript.by_user:
        title = in_transcript
    elif chat and chat.name:  # a chat that the user named is not for tidying to retitle
        title = Title(chat.title or in_transcript.text, by_user=True)
    else:
        title = Title(label.tidy_title or (chat and chat.title) or in_transcript.text)
    return Title(plain_text(title.text), title.by_user)


def label_of_chat(chat: ChatHeader, find: Callable[[str], Label | None]) -> Label:
    """A chat is one row across `/clear`, so it keeps what tidying gave its earlier part."""
    label = find(chat.session_id or "") or NO_LABEL
    for session_id in reversed(chat.earlier_session_ids):
        earlier = find(session_id) or NO_LABEL
        label = structs.replace(
            label,
            tidy_title=label.tidy_title or earlier.tidy_title,
            group=label.group or earlier.group,
        )
    return label


def title_in(seen: Glance | None) -> Title:
    """The title that Claude Code's transcript has."""
    return Title(seen.title, seen.title_type == RENAMED) if seen else Title()


class Titles:
    """The labels and the saved chats as they are now, for titling many transcripts."""

    def __init__(self) -> None:
        self._labels = load_labels()
        by_age = sorted(list_chats(), key=lambda chat: chat.last_active)
        self._chats = {chat.session_id: chat for chat in by_age if chat.session_id}
        self.session_ids = self._labels.keys() | self._chats.keys()  # the others keep their own

    def of(self, session_id: str, in_transcript: Title) -> str:
        if chat := self._chats.get(session_id):
            return decide_title(in_transcript, label_of_chat(chat, self._labels.get), chat).text
        return decide_title(in_transcript, self._labels.get(session_id, NO_LABEL)).text


def retitle(conversation: Conversation, transcript: Path) -> None:
    """Give a conversation that was read from this transcript the title that it has elsewhere."""
    in_transcript = Title(conversation.title, title_in(glance(transcript)).by_user)
    conversation.title = Titles().of(transcript.stem, in_transcript)
