"""Any chat, recording or terminal conversation as a file to give to someone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from opencli_nb import places
from opencli_nb.conversation.model import Conversation
from opencli_nb.errors import OpencliError
from opencli_nb.files import SHARED, write_atomically
from opencli_nb.render.ipynb import notebook_json
from opencli_nb.render.markdown_export import conversation_markdown
from opencli_nb.render.page import page_html
from opencli_nb.transcripts.locate import archive_home, find_transcript, only_match
from opencli_nb.transcripts.reader import read_conversation
from opencli_nb.workspace.chats import list_chats
from opencli_nb.workspace.labels import load_labels
from opencli_nb.workspace.redaction import Redactor, Report
from opencli_nb.workspace.settings import load_settings

if TYPE_CHECKING:
    from opencli_nb.chat.chat import Chat
    from opencli_nb.jobs.run import Run

    Source = str | os.PathLike[str] | Chat | Run | Conversation

FORMATS = {".html": "Web page", ".md": "Markdown", ".ipynb": "Notebook", ".zip": "Run to continue"}
_RENDERERS = {".html": page_html, ".md": conversation_markdown, ".ipynb": notebook_json}
_UNMASKED = "Nothing was masked, as redaction was turned off."


@dataclass(frozen=True)
class Exported:
    """Where an export went, and how often each kind of value was masked in it."""

    path: Path
    masked: Report | None  # None if redaction was off

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Saved {self.path.name}. {_UNMASKED if self.masked is None else self.masked}"

    def __str__(self) -> str:
        return f"Saved {self.path}. {_UNMASKED if self.masked is None else self.masked}"


def export(
    source: Source,
    path: str | os.PathLike[str] | None = None,
    *,
    patterns: str | Iterable[str | re.Pattern[str]] = (),
    redact: bool = True,
    overwrite: bool = False,
) -> Exported:
    """Save a conversation as `.html`, `.md`, `.ipynb`, or a `.zip` that `Run` opens.

    `source` is a `Chat`, a `Run`, a session id or its start, or the path of a transcript or a
    recording. Without `path`, it becomes a web page named after its title. Secrets are masked,
    and so is whatever matches `patterns`. A file that is not an earlier export is replaced only
    with `overwrite=True`.
    """
    if patterns and not redact:
        raise OpencliError("Patterns to mask need redaction. Leave out one of the two options.")
    redactor = Redactor(patterns) if redact else None
    target = None if path is None else _checked(Path(path).expanduser(), overwrite)
    conversation, recording = _open(source)
    try:
        if target and target.suffix.lower() == ".zip":
            _write_zip(conversation, recording, target, redactor)
        else:
            conversation = redactor.value(conversation) if redactor else conversation
            target = target or _checked(Path(_file_name(conversation.title, ".html")), overwrite)
            note = str(redactor.report) if redactor else _UNMASKED
            document = _RENDERERS[target.suffix.lower()](conversation, note)
            write_atomically(target, document.encode(errors="replace"), mode=SHARED)
    except OSError as error:
        raise OpencliError(f"Cannot write {target}: {error.strerror or error}.") from error
    return Exported(target, redactor.report if redactor else None)


def export_name(title: str, suffix: str) -> str:
    """A file name that any system accepts, with no secret from the title in it."""
    return _file_name(Redactor().text(title), suffix)


def _file_name(title: str, suffix: str) -> str:
    words = re.findall(r"\w+", re.sub(r"\[masked:\S*|\S*…$", "", title.lower()))
    return ("-".join(words)[:60].strip("-") or "conversation") + suffix


def _checked(path: Path, overwrite: bool) -> Path:
    if path.suffix.lower() not in FORMATS:
        raise OpencliError(f"Cannot export to {path}. End its name in {', '.join(FORMATS)}.")
    if path.is_file() and not overwrite and not _is_export(path):
        raise OpencliError(
            f"{path} exists and is not an export, so it was left alone. "
            "Choose another name, or pass overwrite=True (--overwrite)."
        )
    return path.resolve()


def _is_export(path: Path) -> bool:
    from opencli_nb.runs.inputs import is_export

    return is_export(path) or not path.stat().st_size


def _write_zip(
    conversation: Conversation, recording: Path | None, path: Path, redactor: Redactor | None
) -> None:
    from opencli_nb.runs.packing import pack_recording, write_recording

    if recording:
        pack_recording(recording, path, redactor=redactor)
    else:
        write_recording(conversation, path, redactor=redactor)


def _open(source: Source) -> tuple[Conversation, Path | None]:
    """The conversation, and its recording if it has one."""
    recording = None
    if isinstance(source, Conversation):
        conversation = source
    elif isinstance(source, str | os.PathLike):
        conversation, recording = _find(os.fspath(source))
    else:
        conversation, recording = _from_object(source)
    turns = [turn for turn in conversation.turns if turn.status != "queued"]
    if not turns:
        raise OpencliError("There is nothing to export yet: the conversation has no messages.")
    return msgspec.structs.replace(conversation, turns=turns), recording


def _find(name: str) -> tuple[Conversation, Path | None]:
    path = Path(name).expanduser()
    if path.suffix == ".jsonl":
        return _transcript(path), None
    if name and (path.exists() or not re.fullmatch(r"[\w-]+", name)):
        from opencli_nb.jobs.run import Run

        return _from_object(Run(path))
    # A saved chat knows more than its transcript, such as what commands changed.
    saved = {header.session_id: header.id for header in list_chats() if header.session_id}
    if any(session_id.startswith(name) for session_id in saved):
        from opencli_nb.chat.chat import open_saved

        return _from_object(open_saved(saved[only_match(name, saved, "chat")]))
    return _transcript(find_transcript(name, [places.claude_home(), archive_home()])), None


def _transcript(path: Path) -> Conversation:
    conversation = read_conversation(path, load_settings().prices)
    if label := load_labels().get(path.stem):
        conversation.title = label.title or conversation.title
    conversation.scripted = places.in_demo()
    return conversation


def _from_object(source: object) -> tuple[Conversation, Path | None]:
    from opencli_nb.agent import runner
    from opencli_nb.chat.chat import Chat
    from opencli_nb.jobs.run import Run

    if isinstance(source, Run):
        return source.conversation, source.path
    if not isinstance(source, Chat):
        raise OpencliError(
            f"Cannot export a value of type {type(source).__name__}. Give a Chat, a Run or an id."
        )
    # Copied on the runner, as the chat may be in the middle of a turn.
    copy = runner.call(lambda: msgspec.to_builtins(source.conversation))
    recorded = source.record if source.record and source.record.exists() else None
    return msgspec.convert(copy, Conversation), recorded
