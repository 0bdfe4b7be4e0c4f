"""Any chat, recording or terminal conversation as a file to give to someone."""

from __future__ import annotations

import itertools
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.private_files import FilesReport, withheld_paths, without_private
from opencli_nb.files import SHARED, home_expanded, write_atomically
from opencli_nb.masking.redaction import Redactor, Report
from opencli_nb.masking.shown_text import shown_text
from opencli_nb.render import words
from opencli_nb.render.ipynb import notebook_json
from opencli_nb.render.markdown_export import conversation_markdown
from opencli_nb.render.page import page_html
from opencli_nb.sharing.sources import Opened, open_source
from opencli_nb.text import one_line, without_controls

if TYPE_CHECKING:
    from opencli_nb.conversation.model import Conversation
    from opencli_nb.recording.cargo import Item
    from opencli_nb.sharing.sources import Source

FORMATS = {".html": "Web page", ".md": "Markdown", ".ipynb": "Notebook", ".zip": "Run to continue"}
_RENDERERS = {".html": page_html, ".md": conversation_markdown, ".ipynb": notebook_json}
_MOST_SENTENCES = 10
_MOST_LISTED = 100
_MOST_NOTES = 5
_REVERTED = "The last turn replays with the changes that you have reverted."
_UNMASKED = "Nothing was masked, as redaction was turned off."


@dataclass(frozen=True)
class Exported:
    """Where an export went, what was masked in it, and what became of private files."""

    path: Path
    masked: Report | None  # None if redaction was off
    files: FilesReport
    replay: tuple[str, ...] = ()  # for a recording, a sentence for each way it will not replay
    contents: tuple[Item, ...] = ()  # with inputs, what is in the zip and what is left out
    size: int = 0  # of that zip, in bytes
    saved: bool = True  # a preview is not
    draft: bytes = field(default=b"", compare=False)  # the zip that a preview has listed

    @property
    def listing(self) -> str:
        """`contents`, as lines of text."""
        lines = []
        for included, heading in ((True, "Goes in:"), (False, "Left out:")):
            items = [item for item in self.contents if item.included == included]
            lines += [heading, *(_line(item) for item in shortlist(items))] if items else []
        return without_controls("\n".join([*lines, f"The zip is {words.size(self.size)}."]))

    @property
    def note(self) -> str:
        """What was masked and left out, in words."""
        more = ["More turns fall short too."] if len(self.replay) > _MOST_SENTENCES else []
        said = [_note(self.masked, self.files)]
        if left_out := sum(not item.included for item in self.contents):
            said.append(f"The zip goes without {words.counted(left_out, 'input')}.")
        return " ".join([*said, *self.replay[:_MOST_SENTENCES], *more])

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return shown_text(self._told(self.path.name))

    def __str__(self) -> str:
        return self._told(str(self.path))

    def _told(self, name: str) -> str:
        return f"Saved {name}. {self.note}" if self.saved else f"Nothing was saved. {self.note}"


def export(
    source: Source,
    path: str | os.PathLike[str] | None = None,
    *,
    patterns: str | Iterable[str | re.Pattern[str]] = (),
    redact: bool = True,
    all_diffs: bool = False,
    overwrite: bool = False,
    inputs: bool = False,
    leave_out: str | Iterable[str] = (),
    preview: bool = False,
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
        inputs: Make a zip that replays by itself, with the input files as they were, the notebook
            and the package versions. What goes in is printed first. Secret files stay out.
        leave_out: Inputs not to put in, as paths or patterns such as "data/raw" or "*.parquet".
        preview: Only print what would go in, and save nothing.
    """
    if not isinstance(inputs, bool):
        raise OpencliError("`inputs` is True or False. To choose among them, use `leave_out`.")
    if (leave_out or preview) and not inputs:
        raise OpencliError("`leave_out` and `preview` go with inputs=True (--inputs).")
    if patterns and not redact:
        raise OpencliError("Patterns to mask need redaction. Leave out one of the two options.")
    redactor = Redactor(patterns) if redact else None
    report = redactor.report if redactor else None
    target = None if path is None else _checked(home_expanded(path), overwrite)
    is_zip = bool(target and target.suffix.lower() == ".zip")
    if inputs and target and not is_zip:
        raise OpencliError(f"Only a zip holds inputs. Write {target.stem}.zip for {target.name}.")
    opened = open_source(source)
    conversation = _shareable(opened, all_diffs=all_diffs)
    try:
        if inputs:
            exported, content = _with_inputs(opened, conversation, redactor, leave_out)
            print(shown_text(exported.listing) if redactor else exported.listing)
            if preview:
                return replace(exported, path=target or exported.path, saved=False, draft=content)
            return replace(exported, path=_save(content, target, exported.path.name, overwrite))
        if target and is_zip:
            return _write_zip(opened._replace(conversation=conversation), target, redactor)
        conversation = redactor.value(conversation) if redactor else conversation
        files = FilesReport(withheld_paths(conversation.turns))
        render = _RENDERERS[target.suffix.lower() if target else ".html"]
        document = render(conversation, _note(report, files)).encode(errors="replace")
        target = _save(document, target, _file_name(conversation.title, ".html"), overwrite)
    except OSError as error:
        raise _cannot_write(target, error) from error
    return Exported(target, report, files)


def save_preview(preview: Exported, *, overwrite: bool) -> Exported:
    """Save the very zip that was listed, whatever has become of the files since."""
    target = _checked(preview.path, overwrite) if preview.path.is_absolute() else None
    try:
        path = _save(preview.draft, target, preview.path.name, overwrite)
    except OSError as error:
        raise _cannot_write(target, error) from error
    return replace(preview, path=path, saved=True, draft=b"")


def _cannot_write(target: Path | None, error: OSError) -> OpencliError:
    return OpencliError(f"Cannot write {target or error.filename}: {error.strerror or error}.")


def zip_with_inputs(source: Source) -> tuple[Exported, bytes]:
    """What `inputs=True` makes, neither printed nor saved."""
    opened = open_source(source)
    return _with_inputs(opened, _shareable(opened, all_diffs=False), Redactor(), ())


def shortlist(items: list[Item]) -> list[Item]:
    """Of very many, those with a note, then the largest, and one line for the rest."""
    if len(items) <= _MOST_LISTED:
        return items
    ranked = sorted(items, key=lambda item: (not item.note, -(item.size or 0)))
    rest = ranked[_MOST_LISTED:]
    size = sum(item.size or 0 for item in rest)
    notes = Counter(item.note for item in rest if item.note).most_common(_MOST_NOTES)
    note = "; ".join(f"{count:,}: {text}" for text, count in notes)
    others = rest[0]._replace(path=words.counted(len(rest), "more file"), size=size, note=note)
    return [*ranked[:_MOST_LISTED], others]


def _line(item: Item) -> str:
    size = "" if item.size is None else words.size(item.size)
    return f"{size:>11}  {one_line(item.path)}" + (f"  ({item.note})" if item.note else "")


def _shareable(opened: Opened, *, all_diffs: bool) -> Conversation:
    turns = [turn for turn in opened.conversation.turns if turn.status != "queued"]
    if not turns:
        raise OpencliError("There is nothing to export yet: the conversation has no messages.")
    if not all_diffs:
        turns = without_private(turns, opened.folder)
    return msgspec.structs.replace(opened.conversation, turns=turns)


def _with_inputs(
    opened: Opened, shared: Conversation, redactor: Redactor | None, leave_out: str | Iterable[str]
) -> tuple[Exported, bytes]:
    """The zip is made out of sight, so that what is listed is what it holds."""
    from opencli_nb.sharing.handing_over import pack_with_inputs

    patterns = [leave_out] if isinstance(leave_out, str | os.PathLike) else leave_out
    name = Path(export_name(opened.conversation.title, ".zip"))
    with tempfile.TemporaryDirectory(prefix="opencli-nb-export-") as scratch:
        draft = Path(scratch, "run.zip")
        files, items = pack_with_inputs(opened, shared, draft, redactor, map(str, patterns))
        shortfalls = _shortfalls(draft, opened.folder)
        content = draft.read_bytes()
    last = shared.turns[-1]
    if any(c.reverted for c in last.changes) or any(c.reverted for c in last.cells):
        shortfalls += (_REVERTED,)
    # A private input is in the zip, though the diff of what a command did to it is not.
    carried = {item.path for item in items if item.included}
    files = files._replace(left_out=tuple(p for p in files.left_out if p not in carried))
    report = redactor.report if redactor else None
    return Exported(name, report, files, shortfalls, tuple(items), len(content)), content


def _save(content: bytes, target: Path | None, name: str, overwrite: bool) -> Path:
    if not (target or overwrite):
        return _write_under_a_free_name(name, content)
    target = target or Path(name).resolve()
    write_atomically(target, content, mode=SHARED)
    return target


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
    parts = re.findall(r"\w+", re.sub(r"\[masked:\S*|\S*…$", "", title.lower()))
    return ("-".join(parts)[:60].strip("-") or "conversation") + suffix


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


def _shortfalls(path: Path, folder: Path | None) -> tuple[str, ...]:
    from opencli_nb.recording.obstacles import shortfalls_of
    from opencli_nb.recording.recording import Recording

    return tuple(shortfalls_of(Recording(path), folder or path))


def _write_zip(opened: Opened, path: Path, redactor: Redactor | None) -> Exported:
    from opencli_nb.recording.packing import pack_recording

    conversation, folder, recording, *_ = opened
    files = pack_recording(conversation, recording, path, redactor=redactor, folder=folder)
    shortfalls = _shortfalls(path, folder) if recording else ()
    return Exported(path, redactor.report if redactor else None, files, shortfalls)
