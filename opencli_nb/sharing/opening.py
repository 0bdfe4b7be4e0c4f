"""`opencli-nb open`: a new folder with a run's zip, its files and a notebook that replays it.

The run's files lie a level down, as Python imports from a notebook's own folder. None of the
zip's text goes into a code cell.
"""

import itertools
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError, ReplayError
from opencli_nb.file_changes.store import store_path
from opencli_nb.files import SHARED, write_atomically
from opencli_nb.recording.inputs import OPENED_FILES, OPENED_ZIP
from opencli_nb.recording.obstacles import shortfalls_of, turns_that_replay
from opencli_nb.recording.recording import Recording
from opencli_nb.render.ipynb import code_cell, with_cells
from opencli_nb.render.markdown_export import SCRIPTED, plain_markdown
from opencli_nb.render.words import counted
from opencli_nb.sharing.package_differences import packages_note
from opencli_nb.sharing.unpacking import InputUnpacker
from opencli_nb.text import name_some, one_line, shortened, without_controls

NOTEBOOK = "replay.ipynb"
_MOST_NOTES = 10
_LONGEST_NOTE = 2_000
_RUN_ALL = (
    f"**Run All** replays this run into `{OPENED_FILES}`. It needs no login, calls no model and "
    "runs none of the run's code."
)
_GO_ON = (
    "To go on from here, live and with your own account, run "
    f'`run.resume(folder="{OPENED_FILES}")`. The agent then follows any `CLAUDE.md` in that folder.'
)


class Unpacked(NamedTuple):
    notebook: Path
    notes: list[str]  # what its reader should know, as plain text


def unpack(path: Path, folder: Path | None) -> Unpacked:
    """Into `folder`, which must be new or empty; by default, one named after the zip."""
    if path.is_dir():
        raise OpencliError(f"{path} is a folder. Give a zip, from `opencli-nb export --inputs`.")
    recording = Recording(path)
    was_there = folder is not None and folder.exists()
    folder = _new_folder(path, folder)
    try:
        notes = _fill(folder, recording)
    except BaseException as error:
        shutil.rmtree(store_path(folder / OPENED_FILES), ignore_errors=True)
        shutil.rmtree(folder, ignore_errors=True)
        if was_there:
            folder.mkdir(exist_ok=True)
        if isinstance(error, OSError | ValueError):
            raise ReplayError(f"{path} cannot be unpacked: {error}.") from None
        raise
    return Unpacked(folder / NOTEBOOK, notes)


def _new_folder(path: Path, wanted: Path | None) -> Path:
    try:
        if wanted:
            if wanted.exists() and (not wanted.is_dir() or any(wanted.iterdir())):
                raise OpencliError(f"{wanted} is in use. Name a new folder, or leave it out.")
            wanted.mkdir(parents=True, exist_ok=True)
            return wanted.resolve()
        stem = "-".join(re.findall(r"\w+", path.stem))[:60] or "run"
        numbered = (f"{stem}-{number}" for number in itertools.count(2))
        for name in itertools.chain([stem], numbered):
            with suppress(FileExistsError):
                Path(name).mkdir()
                break
        return Path(name).resolve()
    except OSError as error:
        raise OpencliError(f"Cannot make the folder {error.filename}: {error.strerror}.") from None


def _fill(folder: Path, recording: Recording) -> list[str]:
    files = folder / OPENED_FILES
    files.mkdir()
    count = 0
    notes = [packages_note(recording)]
    if (carried := recording.header.carried) and recording.turns:
        unpacker = InputUnpacker(recording, files)
        unpacker.check({})
        for file in carried.files:  # so that damage shows now, and not halfway through Run All
            recording.carried_file(file)
        unpacker.add_extras()
        unpacker.lay_out(0, {}, ())
        count = turns_that_replay(recording, files)
        if carried.drivers:
            names = name_some([f"{OPENED_FILES}/{path}" for path in carried.drivers])
            notes.append(f"Its author's own code is in {names}. Read it before you run it.")
        notes += itertools.islice(shortfalls_of(recording, files), _MOST_NOTES)
    elif all(recorded.key and not recorded.inputs for recorded in recording.turns):
        count = turns_that_replay(recording, files)
    else:
        notes.append(
            "This zip has no inputs, so the notebook only shows the conversation. To replay it, "
            "ask for an export with inputs."
        )
    notes = [shortened(one_line(without_controls(note)), _LONGEST_NOTE) for note in notes]
    shutil.copyfile(recording.path, folder / OPENED_ZIP)
    write_atomically(folder / NOTEBOOK, with_cells(_cells(recording, count, notes)), mode=SHARED)
    return notes


def _cells(recording: Recording, count: int, notes: list[str]) -> list[Json]:
    """`count` turns will replay."""
    title = shortened(without_controls(recording.header.title), 200) or "A run"
    blocks = [f"# {plain_markdown(title)}", _RUN_ALL if count else ""]
    blocks += [SCRIPTED if recording.header.scripted else "", *map(plain_markdown, notes)]
    cells = [
        _text_cell(*blocks),
        code_cell(f'import opencli_nb as oc\n\nrun = oc.Run("{OPENED_ZIP}")'),
    ]
    is_whole = count == len(recording.turns)
    if count:
        only = "" if is_whole else f", turns={count}"
        cells.append(code_cell(f'run.replay("{OPENED_FILES}"{only})'))
    if count and not is_whole:
        replays = counted(count, "turn")
        cells.append(_text_cell(f"That replays {replays}. Here is the whole conversation."))
    if not count or not is_whole or recording.unrecorded:
        cells.append(code_cell("run"))
    return [*cells, code_cell("run.packages()"), _text_cell(_GO_ON)]


def _text_cell(*blocks: str) -> Json:
    return {"cell_type": "markdown", "source": "\n\n".join(filter(None, blocks))}
