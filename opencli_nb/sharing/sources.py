"""Finding the conversation that an export is of."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from opencli_nb import places
from opencli_nb.config.settings import load_settings
from opencli_nb.conversation.model import Conversation
from opencli_nb.errors import OpencliError
from opencli_nb.files import home_expanded
from opencli_nb.saved.chats import list_chats
from opencli_nb.saved.titles import retitle
from opencli_nb.transcripts.locate import archive_home, desktop_homes, find_transcript, only_match
from opencli_nb.transcripts.reader import read_conversation

if TYPE_CHECKING:
    from opencli_nb.chat.chat import Chat
    from opencli_nb.sharing.run import Run

    Source = str | os.PathLike[str] | Chat | Run | Conversation


class Opened(NamedTuple):
    conversation: Conversation
    folder: Path | None  # that it worked in, if known
    recording: Path | None = None
    notebook: Path | None = None  # in which the chat was made, if that is this program's
    mode: str | None = None  # of a chat of ours, whose changes are in the snapshots
    worked_on: Path | None = None  # the notebook of its notebook tools


def open_source(source: Source) -> Opened:
    if isinstance(source, Conversation):
        return Opened(source, Path(source.folder))
    if isinstance(source, str | os.PathLike):  # as a `Run` is
        return _find(source)
    return _from_chat(source)


def _find(source: str | os.PathLike[str]) -> Opened:
    name = os.fspath(source)
    path = home_expanded(name)
    if path.suffix == ".jsonl":
        return _from_transcript(path)
    if name and (path.exists() or not re.fullmatch(r"[\w-]+", name)):
        from opencli_nb.sharing.run import Run

        run = source if isinstance(source, Run) else Run(path)
        return Opened(run.conversation, run.recording.folder, run.path)
    # A saved chat knows more than its transcript, such as what commands changed.
    saved = {header.session_id: header.id for header in list_chats() if header.session_id}
    if any(session_id.startswith(name) for session_id in saved):
        from opencli_nb.chat.opening import open_saved
        from opencli_nb.chat.program import this_program

        return _from_chat(open_saved(saved[only_match(name, saved, "chat")], this_program()))
    homes = [places.claude_home(), archive_home(), *desktop_homes()]
    return _from_transcript(find_transcript(name, homes))


def _from_transcript(path: Path) -> Opened:
    conversation = read_conversation(path, load_settings().prices)
    retitle(conversation, path)
    conversation.scripted = places.in_demo()
    return open_source(conversation)


def _from_chat(source: object) -> Opened:
    from opencli_nb.agent import runner
    from opencli_nb.chat.chat import Chat, link_of
    from opencli_nb.chat.link import ChatLink

    chat = link_of(source) if isinstance(source, Chat) else source
    if not isinstance(chat, ChatLink):
        raise OpencliError(
            f"Cannot export a value of type {type(source).__name__}. Give a Chat, a Run or an id."
        )
    # Copied on the runner, as the chat may be in the middle of a turn.
    copy = runner.call(lambda: msgspec.to_builtins(chat.conversation))
    record = chat.state.record
    recording = Path(record) if record and Path(record).exists() else None
    opened = open_source(msgspec.convert(copy, Conversation))
    is_run_here = isinstance(source, Chat) or chat.is_ours or chat.setup.replayer
    notebook = chat.setup.kernel.notebook_path() if is_run_here else None
    mode = chat.state.header.mode if chat.state.saved else None
    named = chat.state.header.notebook
    worked_on = Path(named).resolve() if named else None
    return opened._replace(recording=recording, notebook=notebook, mode=mode, worked_on=worked_on)
