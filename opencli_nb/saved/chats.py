"""Saved chats: one file each, only ever added to, so that saving is as quick at turn 500 as at 1.

Each line is a JSON object. The first has `version`; the others have a `turn` or a `header`, and a
later one replaces an earlier one. A line with `withdrawn` removes the turn of that id. Every write
ends with a header, so listing reads only the end.
"""

from __future__ import annotations

import functools
import hashlib
import mmap
import os
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct, structs

from opencli_nb import places
from opencli_nb.conversation.details import InUse
from opencli_nb.conversation.doubts import upgrade_change
from opencli_nb.conversation.model import Effort, Mode, Turn, TurnStatus
from opencli_nb.conversation.old_counts import upgrade_counts
from opencli_nb.conversation.requests import Grant
from opencli_nb.errors import OpencliError
from opencli_nb.files import append_lines, make_private_folder, write_atomically
from opencli_nb.logs import swallowing
from opencli_nb.stored import refuse_newer
from opencli_nb.transcripts.paths import Signature, signature

if TYPE_CHECKING:
    from filelock import BaseFileLock

VERSION = 3


class ChatHeader(Struct, kw_only=True, omit_defaults=True):
    id: str
    folder: str
    mode: Mode
    name: str | None = None
    title: str = ""
    titled_by_user: bool = False
    pinned: bool = False
    session_id: str | None = None
    earlier_session_ids: list[str] = []  # before `/clear`, a retry or a lost transcript
    left_at: dict[str, float] = {}  # when it went on from each of those
    asked_from: list[str] = []  # where its name was given with no folder; see chat/opening.py
    department: str | None = None
    about_run: str | None = None  # the duty's run that it worked for, or was opened to ask about
    model: str | None = None
    effort: Effort | None = None
    in_use: InUse | None = None  # as its latest process had it
    mode_before_plan: Mode | None = None
    instructions: str = ""
    python: str | None = None
    read_folders: list[str] = []
    secrets: list[str] = []  # names of variables, and paths, that the sandbox does not hide
    grants: list[Grant] = []
    notes_for_agent: list[str] = []  # such as a revert; sent with the next message
    recorded: bool = False
    wait_for_reset: bool = False  # at the plan's limit, where a turn would otherwise fail
    notebook_tools: bool = False
    notebook: str | None = None  # which those use by default, if not that of its kernel
    detached: bool = False  # the service runs it, whoever sends the message
    lent: list[str] = []  # names of the functions that a program last gave it there
    last_active: float = 0
    last_answer: str = ""
    last_status: TurnStatus | None = None  # of the latest turn that began
    last_error: str = ""
    unseen: bool = False

    @property
    def session_ids(self) -> list[str]:
        return [*self.earlier_session_ids, *filter(None, [self.session_id])]

    def stands_for(self, earlier_session_id: str, last_message: float) -> bool:
        """Whether an earlier conversation is only a part of this chat, and has not gone on."""
        return last_message <= self.left_at.get(earlier_session_id, self.last_active)


class _Line(Struct, omit_defaults=True):
    version: int | None = None
    file_id: str | None = None  # tells a chat that was started over from the one it replaced
    turn: Turn | None = None
    withdrawn: str | None = None
    header: ChatHeader | None = None


_decode = msgspec.json.Decoder(_Line).decode
_encode = msgspec.json.Encoder().encode_lines


def chats_folder() -> Path:
    return places.state_home() / "chats"


def named_id(name: str, folder: Path) -> str:
    return hashlib.sha256(os.fsencode(f"{folder}\0{name}")).hexdigest()[:32]


def list_chats() -> list[ChatHeader]:
    """The headers are shared between callers, so do not change them."""
    headers = []
    for path in chats_folder().glob("*.jsonl"):
        with swallowing(OSError, OpencliError):  # opening that chat says what is wrong with it
            headers.append(_listed_header(path, signature(path.stat())))
    return headers


@functools.lru_cache(maxsize=100_000)
def _listed_header(path: Path, version: Signature) -> ChatHeader:
    """The dashboard lists all chats again whenever one of them changes."""
    return _last_header(path)


def load_turns(chat_id: str) -> list[Turn]:
    return ChatFile(chat_id).read()[1]


def delete_chat(chat_id: str) -> None:
    file = ChatFile(chat_id)
    if file.path.exists():
        with file.lock():
            file.path.unlink(missing_ok=True)


class ChatFile:
    """A saved chat. Only the chat's owner writes to it, or else whoever clears up after one."""

    def __init__(self, chat_id: str) -> None:
        if not re.fullmatch(r"\w+", chat_id):
            raise OpencliError(f"{chat_id!r} is not the id of a chat.")
        self.path = chats_folder() / f"{chat_id}.jsonl"
        self._seen: Signature | None = None

    @property
    def has_changed(self) -> bool:
        """Since it was last read or saved through this object."""
        return self._signature() != self._seen

    def lock(self) -> BaseFileLock:
        from filelock import FileLock  # slow to import, and listing needs no lock

        locks = self.path.parent / "locks"
        if not locks.is_dir():
            for folder in (places.state_home(), self.path.parent, locks):
                make_private_folder(folder)
        return FileLock(locks / f"{self.path.stem}.write", thread_local=False)

    def read(self) -> tuple[ChatHeader | None, list[Turn]]:
        """No header, if there is no such chat."""
        self._seen = self._signature()
        if self._seen is None:
            return None, []
        lines = self._lines()
        headers = [line.header for line in lines if line.header]
        return headers[-1] if headers else None, _turns_of(lines)

    def save(
        self,
        header: ChatHeader,
        changed: Sequence[Turn],
        turns: Sequence[Turn],
        withdrawn: Sequence[str] = (),
    ) -> None:
        """Add the `changed` turns, or all `turns` to a new file."""
        with self.lock():
            if self.path.exists():
                self._upgrade_file()
                lines = _lines_of(changed)
                lines += [_Line(withdrawn=turn_id) for turn_id in withdrawn]
                append_lines(self.path, _encode([*lines, _Line(header=header)]))
            else:
                _write_afresh(self.path, [*_lines_of(turns), _Line(header=header)])
            self._seen = self._signature()

    def set_aside(self) -> None:
        """Free the chat's name. Its messages go on as an unnamed chat, unless they are recorded."""
        header, turns = self.read()
        if turns and header and not header.recorded:
            header = structs.replace(header, id=uuid.uuid4().hex, name=None, pinned=False)
            _write_afresh(ChatFile(header.id).path, [*_lines_of(turns), _Line(header=header)])
        delete_chat(self.path.stem)

    def _signature(self) -> Signature | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return signature(self.path.stat())
        return None

    def _lines(self) -> list[_Line]:
        """All but the first, as this version has them."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            version = _version(file.readline(), self.path)
            lines = list(filter(None, map(_parse, file)))
            _upgrade(lines, version)
            return lines
        return []

    def _upgrade_file(self) -> None:
        """Before adding to an older file, which its own release could no longer read rightly."""
        with self.path.open("rb") as file:
            if _version(file.readline(), self.path) == VERSION:
                return
        _write_afresh(self.path, self._lines())


def _lines_of(turns: Sequence[Turn]) -> list[_Line]:
    return [_Line(turn=turn) for turn in turns]


def _write_afresh(path: Path, lines: list[_Line]) -> None:
    write_atomically(path, _encode([_Line(version=VERSION, file_id=uuid.uuid4().hex), *lines]))


def _turns_of(lines: list[_Line]) -> list[Turn]:
    """A turn that was never queued, as one that `claude` starts, goes ahead of those that are."""
    turns: dict[str, Turn] = {}
    for line in lines:
        if line.withdrawn:
            turns.pop(line.withdrawn, None)
        elif line.turn and (line.turn.id in turns or line.turn.status == "queued"):
            turns[line.turn.id] = line.turn
        elif line.turn:
            waiting = list(
                takewhile(lambda turn: turn.status == "queued", reversed(turns.values()))
            )
            turns[line.turn.id] = line.turn
            for turn in reversed(waiting):
                turns[turn.id] = turns.pop(turn.id)
    return list(turns.values())


def _parse(line: bytes) -> _Line | None:
    try:
        return _decode(line)
    except (ValueError, RecursionError):  # a crash cut it short
        return None


def _upgrade(lines: list[_Line], version: int) -> None:
    for turn in (line.turn for line in lines if line.turn):
        if version == 1:
            for change in turn.changes:
                upgrade_change(change)
        upgrade_counts(turn)


def _version(first_line: bytes, path: Path) -> int:
    line = _parse(first_line)
    if not line or not line.version:
        raise OpencliError(f"The saved chat {path} is damaged. Move it away to start again.")
    refuse_newer(line.version, VERSION, path)
    return line.version


def _last_header(path: Path) -> ChatHeader:
    with path.open("rb") as file:
        _version(file.readline(), path)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            end = len(content)
            while (end := content.rfind(b'\n{"header":', 0, end)) >= 0:
                content.seek(end + 1)
                line = _parse(content.readline())
                if line and line.header:
                    return line.header
    raise OpencliError(f"The saved chat {path} is damaged. Move it away to start again.")
