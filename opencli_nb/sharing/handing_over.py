"""Making a zip that is enough by itself: a recording with its inputs, notebook and packages."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from zipfile import ZipFile

from opencli_nb.config.folders import default_folder
from opencli_nb.conversation.model import Conversation
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.private_files import FilesReport
from opencli_nb.masking.redaction import Redactor
from opencli_nb.recording.cargo import Cargo, Item, add_states
from opencli_nb.recording.format import may_write
from opencli_nb.recording.packing import pack_recording, split_turns
from opencli_nb.recording.recording import Recording, is_recording
from opencli_nb.sharing.afterwards import Pieced, record_afterwards
from opencli_nb.sharing.choosing_inputs import InputChooser
from opencli_nb.sharing.sources import Opened
from opencli_nb.sharing.unsaved_cells import unsaved_states

_NO_TURN = "None of its turns has ended well, so there is nothing to replay. Leave out the inputs."
_UNKNOWN = (
    "No copies were kept of this conversation's files, so it cannot be exported with its inputs. "
    "Export it without them, or run it again in a chat with `record=`."
)


def pack_with_inputs(
    opened: Opened,
    shared: Conversation,
    path: Path,
    redactor: Redactor | None,
    leave_out: Iterable[str],
) -> tuple[FilesReport, list[Item]]:
    """Write the zip, with the `shared` copy of the turns. Also lists what it holds and lacks."""
    folder = (opened.folder or default_folder()).resolve()
    with tempfile.TemporaryDirectory(prefix="opencli-nb-export-") as scratch:
        source = opened.recording
        pieced = Pieced({}, {})
        if source is None:
            if opened.mode is None:
                raise OpencliError(_UNKNOWN)
            source = Path(scratch, "recorded-afterwards")
            pieced = record_afterwards(opened, source)
        if not (source.is_file() or is_recording(source)):
            raise OpencliError(_NO_TURN)
        recording = Recording(source)
        turns, _ = split_turns(opened.conversation, recording.turns)
        if not turns:
            raise OpencliError(_NO_TURN)
        is_made_here = opened.recording is None or recording.header.carried
        if not is_made_here and any(recorded.key is None for recorded in turns):
            raise OpencliError(_UNKNOWN)
        unsaved = {} if is_made_here else unsaved_states(turns, folder, pieced.contents)
        add_states(turns, unsaved)
        chooser = InputChooser(recording, turns, folder, redactor, leave_out, pieced)
        cargo = chooser.choose(opened.notebook)
        cargo.unsaved = unsaved
        if cargo.carried.drivers:
            cargo.carried.record = _place_of(recording, folder, redactor)
        files = pack_recording(shared, source, path, redactor=redactor, folder=folder, cargo=cargo)
    return files, [*_own_items(path, cargo), *cargo.items]


def _place_of(recording: Recording, folder: Path, redactor: Redactor | None) -> str | None:
    if received := recording.header.carried:
        return received.record
    if folder not in recording.path.parents:
        return None
    name = recording.path.relative_to(folder).as_posix()
    return name if may_write(name) and not (redactor and redactor.finds(name)) else None


def _own_items(path: Path, cargo: Cargo) -> list[Item]:
    with ZipFile(path) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
    written = sum(size for name, size in sizes.items() if name.startswith("files/"))
    written -= sum(map(len, cargo.outputs.values()))  # which have lines of their own
    told = sum(size for name, size in sizes.items() if name.endswith(".json"))
    items = [Item("The conversation, its options and the package versions", told, included=True)]
    if written:
        items.append(Item("The files that its turns wrote", written, included=True))
    return items
