"""Every release opens and replays a zip with inputs of version 3. A scripted model made it."""

import json
import os
import zipfile
from pathlib import Path

import opencli_nb as oc
from tests.formats.test_version_1 import assert_whole
from tests.notebooks import printed, saved

SAMPLE = Path(__file__).with_name("3") / "with-inputs.zip"


def test_it_replays_by_itself(folder):
    replay = oc.Run(SAMPLE).replay("there")
    there = replay.folder
    assert replay.turns[1].text == "Scripted answer: mended."
    assert (there / "count.txt").read_text() == "2\n" and os.access(there / "count.sh", os.X_OK)
    assert (there / "outside-inputs/rates.csv").read_text() == "rate\n2\n"
    assert [printed(cell) for cell in saved(there / "analysis.ipynb")] == ["", "21\n"]


def test_it_replays_in_a_chat(folder):
    there = oc.Run(SAMPLE).replay("there", turns=1).folder
    record = folder / "run.zip"
    record.write_bytes(SAMPLE.read_bytes())
    options = {"mode": "allow-all", "notebook": there / "analysis.ipynb", "replay": "only"}
    (there / "outside-inputs/rates.csv").rename("rates.csv")
    chat = oc.Chat(folder=there, record=record, inputs=["../rates.csv"], **options)
    assert chat.ask("Count").replayed and chat.ask("Mend").replayed
    assert printed(saved(there / "analysis.ipynb")[1]) == "21\n"


def test_it_keeps_each_field():
    recording = oc.Run(SAMPLE).recording
    with zipfile.ZipFile(SAMPLE) as archive:
        assert_whole(recording.header, json.loads(archive.read("opencli-run.json")))
        for number, recorded in enumerate(recording.turns, 1):
            assert_whole(recorded, json.loads(archive.read(f"turns/{number:03}.json")))
