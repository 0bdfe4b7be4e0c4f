"""Version 1 of the note that a replay leaves."""

import shutil
from pathlib import Path

from opencli_nb.recording.inputs import Inputs


def counted(folder):
    inputs = Inputs(folder)
    return list(inputs.counted(inputs.scan(), ignored=(), changed=()))


def test_its_files_count_only_if_it_is_newer(folder):
    copy = shutil.copytree(Path(__file__).parent / "3/replayed", folder / "copy")
    assert counted(folder) == []
    note = copy / ".opencli-replay.json"
    note.write_text(note.read_text().replace('"version":1', '"version": 2'))
    assert counted(folder) == ["copy/a.csv"]
