"""Writing a whole recording, as a folder or a zip, masked for sharing."""

import io
import time
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from opencli_nb.conversation.model import Conversation, Turn
from opencli_nb.conversation.prompts import title_from_prompt
from opencli_nb.errors import OpencliError, ReplayError
from opencli_nb.file_changes.private_files import FilesReport, withheld_paths, without_private
from opencli_nb.files import SHARED, write_atomically
from opencli_nb.masking.redaction import Redactor
from opencli_nb.recording import format
from opencli_nb.recording.cargo import Cargo, add_states
from opencli_nb.recording.copies import Copier, files_report
from opencli_nb.recording.format import Header, RecordedTurn, apply_states, hidden_name
from opencli_nb.recording.inputs import Hashes
from opencli_nb.recording.packages import packages_in
from opencli_nb.recording.portable import portable
from opencli_nb.recording.reads import without_masked_names
from opencli_nb.recording.recording import Entry, Recording, disarm, turn_entries
from opencli_nb.recording.sealing import stored_content

T = TypeVar("T")


def write_entries(entries: Iterable[Entry], path: Path) -> None:
    """Write into a folder or, if `path` ends in .zip, write a zip."""
    if path.suffix.lower() != ".zip":
        for name, content in entries:
            if (path / name).parent.is_symlink() and "/" in name:
                raise ReplayError(f"{(path / name).parent} is a link. Remove it to record there.")
            write_atomically(path / name, content, mode=SHARED)
        return
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in entries:
            archive.writestr(name, content)
    write_atomically(path, buffer.getvalue(), mode=SHARED)


def pack_recording(
    conversation: Conversation,
    source: Path | None,
    path: Path,
    *,
    redactor: Redactor | None,
    folder: Path | None,
    cargo: Cargo | None = None,
) -> FilesReport:
    """Write a conversation with the files and inputs of its recording, if any, masked again.

    What the recording has of it still replays, and its other turns can be read. `folder` is where
    it worked, if that is known.
    """
    recording = Recording(source) if source else None
    turns, others = split_turns(conversation, recording.turns if recording else [])
    if not recording or not turns:
        if path.is_dir() and any(path.iterdir()):
            raise OpencliError(f"{path} is not empty. Choose a new folder for the recording.")
        copy = _shareable(conversation, redactor)
        header = Header(title=copy.title, scripted=copy.scripted)
        write_entries(turn_entries(header, list(map(_only_to_read, copy.turns))), path)
        return FilesReport(withheld_paths(conversation.turns))
    header = replace(recording.header, folder=None, unrecorded=[after for after, _ in others])
    header.carried = cargo.carried if cargo else None
    if cargo and not header.packages:  # an older recording has none
        header.packages = packages_in()
    if redactor:
        header.packages = without_masked(header.packages, redactor)
    titled_by_prompt = header.title == title_from_prompt(turns[0].turn.prompt)

    def mask(value: T) -> T:
        return redactor.value(value) if redactor else value

    def entries() -> Iterator[Entry]:
        written: set[str] = set()
        found: Hashes = {}
        for number, recorded in enumerate(turns):
            apply_states(found, recorded.inputs)
            copier = Copier(recorded, turns[:number], found, folder, redactor)
            (turn,) = without_private([recorded.turn], folder)
            recorded.turn, recorded.options = mask((turn, recorded.options))
            if redactor:
                mask_cells(recorded, redactor)
            for output in [output for output in recorded.outputs if output.stored]:
                content = stored_content(recording, output, folder, found)
                if content is None:  # sealed, and so it stays
                    stored: bytes | None = recording.file(output.stored or "")
                else:
                    stored = copier.copy(output, content)
                if stored is not None and output.stored and output.stored not in written:
                    written.add(output.stored)
                    yield f"files/{output.stored}", stored
            apply_states(found, recorded.left)
        if cargo:
            add_states(turns, cargo.unsaved)
            cargo.excuse_left_out(turns)
            cargo.supply_outputs(turns)
            yield from cargo.entries()
        if redactor:
            for recorded in turns:
                hide_names(recorded, redactor)
        # A title that was cut from a prompt may hold half a secret, which no pattern matches.
        title = title_from_prompt(turns[0].turn.prompt) if titled_by_prompt else mask(header.title)
        rest = _shareable(replace(conversation, turns=[turn for _, turn in others]), redactor)
        unrecorded = [_only_to_read(turn) for turn in rest.turns]
        yield from turn_entries(replace(header, title=title), turns, unrecorded)

    write_entries(entries(), path)
    return files_report([*turns, *(_only_to_read(turn) for _, turn in others)])


def split_turns(
    conversation: Conversation, in_recording: list[RecordedTurn]
) -> tuple[list[RecordedTurn], list[tuple[int, Turn]]]:
    """The turns that the recording has; and the others, with how many of those came before."""
    waiting = deque(in_recording)
    recorded: list[RecordedTurn] = []
    others = []
    for turn in conversation.turns:
        if waiting and _is_the_same(turn, waiting[0]):
            recorded.append(waiting.popleft())
        else:
            others.append((len(recorded), turn))
    return recorded, others


def _is_the_same(turn: Turn, recorded: RecordedTurn) -> bool:
    if turn.replayed:  # which gave it an id of its own
        return turn.replayed.recorded_at == recorded.recorded_at
    return turn.id == recorded.turn.id


def _shareable(conversation: Conversation, redactor: Redactor | None) -> Conversation:
    copy = portable(conversation, conversation.folder)
    for turn in copy.turns:
        disarm(turn)
    return redactor.value(copy) if redactor else copy


def _only_to_read(turn: Turn) -> RecordedTurn:
    return RecordedTurn(version=format.VERSION, recorded_at=turn.started or time.time(), turn=turn)


def mask_cells(recorded: RecordedTurn, redactor: Redactor) -> None:
    for cell in [cell for visit in recorded.notebooks for cell in visit.cells]:
        cell.source, cell.outputs = redactor.value((cell.source, cell.outputs))


def without_masked(names: dict[str, str], redactor: Redactor) -> dict[str, str]:
    """The entries in which nothing would be masked. Each is looked at alone only if need be."""
    lines = {name: f"{name}\n{text}" for name, text in names.items()}
    if not redactor.finds("\n".join(lines.values())):
        return names
    return {name: text for name, text in names.items() if not redactor.finds(lines[name])}


def hide_names(recorded: RecordedTurn, redactor: Redactor) -> None:
    """A file whose very name is masked is known by the name's hash, and cannot be written."""
    recorded.reads = without_masked_names(recorded.reads, redactor)
    paths = [*recorded.inputs, *recorded.leftovers, *recorded.reworked, *recorded.ignored]
    paths += [path for output in recorded.outputs for path in output.paths]
    paths += [visit.path for visit in recorded.notebooks]
    recorded.named = without_masked(recorded.named, redactor)
    text = "\n".join(paths)
    if redactor.text(text) == text:
        return
    names = {path: path if redactor.text(path) == path else hidden_name(path) for path in paths}
    recorded.inputs = {names[path]: content for path, content in recorded.inputs.items()}
    recorded.kinds = {
        path: kind for path, kind in recorded.kinds.items() if path in recorded.inputs
    }
    recorded.leftovers = [names[path] for path in recorded.leftovers]
    recorded.reworked = [names[path] for path in recorded.reworked]
    recorded.ignored = [names[path] for path in recorded.ignored]
    for visit in recorded.notebooks:
        visit.path = names[visit.path]
    for output in recorded.outputs:
        output.path = names[output.path]
        output.moved_from = output.moved_from and names[output.moved_from]
