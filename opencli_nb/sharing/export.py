"""Any chat, recording or terminal conversation as a file to give to someone."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from opencli_nb import places
from opencli_nb.config.settings import load_settings
from opencli_nb.conversation.model import Conversation
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.private_files import FilesReport, withheld_paths, without_private
from opencli_nb.files import SHARED, home_expanded, write_atomically
from opencli_nb.masking.redaction import Redactor, Report
from opencli_nb.masking.shown_text import shown_text
from opencli_nb.render.ipynb import notebook_json
from opencli_nb.render.markdown_export import conversation_markdown
from opencli_nb.render.page import page_html
from opencli_nb.saved.chats import list_chats
from opencli_nb.saved.titles import retitle
from opencli_nb.transcripts.locate import archive_home, find_transcript, only_match
from opencli_nb.transcripts.reader import read_conversation

if TYPE_CHECKING:
    from opencli_nb.chat.chat import Chat
    from opencli_nb.sharing.run import Run

    Source = str | os.PathLike[str] | Chat | Run | Conversation

FORMATS = {".html": "Web page", ".md": "Markdown", ".ipynb": "Notebook", ".zip": "Run to continue"}
_RENDERERS = {".html": page_html, ".md": conversation_markdown, ".ipynb": notebook_json}
_MOST_SENTENCES = 10
_UNMASKED = "Nothing was masked, as redaction was turned off."


@dataclass(frozen=True)
class Exported:
    """Where an export went, what was masked in it, and what became of private files."""

    path: Path
    masked: Report | None  # None if redaction was off
    files: FilesReport
    replay: tuple[str, ...] = ()  # for a recording, a sentence for each way it will not replay

    @property
    def note(self) -> str:
        """What was masked and left out, in words."""
        more = ["More turns fall short too."] if len(self.replay) > _MOST_SENTENCES else []
        return " ".join([_note(self.masked, self.files), *self.replay[:_MOST_SENTENCES], *more])

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return shown_text(f"Saved {self.path.name}. {self.note}")

    def __str__(self) -> str:
        return f"Saved {self.path}. {self.note}"


class _Opened(NamedTuple):
    conversation: Conversation
    folder: Path | None  # that it worked in, if known
    recording: Path | None = None


def export(
    source: Source,
    path: str | os.PathLike[str] | None = None,
    *,
    patterns: str | Iterable[str | re.Pattern[str]] = (),
    redact: bool = True,
    all_diffs: bool = False,
    overwrite: bool = False,
) -> Exported:
    """Save a conversation as `.html`, `.md`, `.ipynb`, or a `.zip` that `Run` opens.

    Args:
        source: A `Chat`, a `Run`, a session id or its start, or the path of a transcript or a
            recording.
        path: Its ending chooses the format. By default, a web page named after the title, with a
            number added if that name is taken.
        patterns: Regular expressions to mask as well as secrets.
        redact: Whether to mask at all.
        all_diffs: Keep what only a snapshot saw of git-ignored and secret files.
        overwrite: Replace a file at `path` though it is not an earlier export.
    """
    if patterns and not redact:
        raise OpencliError("Patterns to mask need redaction. Leave out one of the two options.")
    redactor = Redactor(patterns) if redact else None
    report = redactor.report if redactor else None
    target = None if path is None else _checked(home_expanded(path), overwrite)
    opened = _open(source)
    turns = [turn for turn in opened.conversation.turns if turn.status != "queued"]
    if not turns:
        raise OpencliError("There is nothing to export yet: the conversation has no messages.")
    if not all_diffs:
        turns = without_private(turns, opened.folder)
    conversation = msgspec.structs.replace(opened.conversation, turns=turns)
    try:
        if target and target.suffix.lower() == ".zip":
            return _write_zip(opened._replace(conversation=conversation), target, redactor)
        conversation = redactor.value(conversation) if redactor else conversation
        files = FilesReport(withheld_paths(conversation.turns))
        render = _RENDERERS[target.suffix.lower() if target else ".html"]
        document = render(conversation, _note(report, files)).encode(errors="replace")
        name = _file_name(conversation.title, ".html")
        if target or overwrite:
            target = target or Path(name).resolve()
            write_atomically(target, document, mode=SHARED)
        else:
            target = _write_under_a_free_name(name, document)
    except OSError as error:
        failed = target or error.filename
        raise OpencliError(f"Cannot write {failed}: {error.strerror or error}.") from error
    return Exported(target, report, files)


def numbered_names(name: str) -> Iterator[str]:
    """`a.html`, `a-2.html`, `a-3.html` and so on."""
    stem, _, suffix = name.rpartition(".")
    yield name
    yield from (f"{stem}-{number}.{suffix}" for number in itertools.count(2))


def _write_under_a_free_name(name: str, document: bytes) -> Path:
    for candidate in numbered_names(name):
        path = Path.cwd() / candidate
        with suppress(FileExistsError):
            path.touch(exist_ok=False)  # claims the name, as two exports may run at once
            break
    try:
        write_atomically(path, document, mode=SHARED)
    except BaseException:
        path.unlink()
        raise
    return path


def _note(masked: Report | None, files: FilesReport) -> str:
    return f"{_UNMASKED if masked is None else masked} {files}".strip()


def export_name(title: str, suffix: str) -> str:
    """A file name that any system accepts, with no secret from the title in it."""
    return _file_name(Redactor().text(title), suffix)


def _file_name(title: str, suffix: str) -> str:
    words = re.findall(r"\w+", re.sub(r"\[masked:\S*|\S*…$", "", title.lower()))
    return ("-".join(words)[:60].strip("-") or "conversation") + suffix


def _checked(path: Path, overwrite: bool) -> Path:
    if path.suffix.lower() not in FORMATS:
        raise OpencliError(f"Cannot export to {path}. End its name in {', '.join(FORMATS)}.")
    if path.is_file() and path.stat().st_size and not overwrite:
        from opencli_nb.recording.inputs import is_export

        if not is_export(path):
            raise OpencliError(
                f"{path} exists and is not an export, so it was left alone. "
                "Choose another name, or pass overwrite=True (--overwrite)."
            )
    return path.resolve()


def _write_zip(opened: _Opened, path: Path, redactor: Redactor | None) -> Exported:
    from opencli_nb.recording.obstacles import shortfalls_of
    from opencli_nb.recording.packing import pack_recording
    from opencli_nb.recording.recording import Recording

    conversation, folder, recording = opened
    files = pack_recording(conversation, recording, path, redactor=redactor, folder=folder)
    shortfalls = tuple(shortfalls_of(Recording(path), folder or path)) if recording else ()
    return Exported(path, redactor.report if redactor else None, files, shortfalls)


def _open(source: Source) -> _Opened:
    if isinstance(source, Conversation):
        return _Opened(source, Path(source.folder))
    if isinstance(source, str | os.PathLike):  # as a `Run` is
        return _find(source)
    return _from_chat(source)


def _find(source: str | os.PathLike[str]) -> _Opened:
    name = os.fspath(source)
    path = home_expanded(name)
    if path.suffix == ".jsonl":
        return _from_transcript(path)
    if name and (path.exists() or not re.fullmatch(r"[\w-]+", name)):
        from opencli_nb.sharing.run import Run

        run = source if isinstance(source, Run) else Run(path)
        return _Opened(run.conversation, run.recording.folder, run.path)
    # A saved chat knows more than its transcript, such as what commands changed.
    saved = {header.session_id: header.id for header in list_chats() if header.session_id}
    if any(session_id.startswith(name) for session_id in saved):
        from opencli_nb.chat.opening import open_saved
        from opencli_nb.chat.program import this_program

        return _from_chat(open_saved(saved[only_match(name, saved, "chat")], this_program()))
    return _from_transcript(find_transcript(name, [places.claude_home(), archive_home()]))


def _from_transcript(path: Path) -> _Opened:
    conversation = read_conversation(path, load_settings().prices)
    retitle(conversation, path)
    conversation.scripted = places.in_demo()
    return _open(conversation)


def _from_chat(source: object) -> _Opened:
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
    return _open(msgspec.convert(copy, Conversation))._replace(recording=recording)
