"""Every release opens and replays the recordings of version 2. A scripted model made them."""

import json
import shutil
from pathlib import Path

import pytest

import opencli_nb as oc
from tests.agents import write
from tests.formats.test_version_1 import assert_whole

SAMPLES = Path(__file__).with_name("2")
INPUTS = {
    "prices.csv": "item,price\ntea,3\n",
    "../data/rates.csv": "rate\n2\n",
    "../CLAUDE.md": "Be brief.\n",
}
RATE = 2


def convert(price: int) -> int:
    """Convert a price."""
    return price * RATE


@pytest.mark.parametrize("name", ["recording", "prices.zip"])
def test_it_replays_while_what_it_read_is_the_same(name, folder, home):
    write(folder, INPUTS)
    (folder / "runs").mkdir()
    copy = shutil.copytree if name == "recording" else shutil.copy
    record = copy(SAMPLES / name, folder / "runs" / name)
    options = {"record": record, "mode": "allow-all", "tools": [convert], "replay": "only"}
    chat = oc.Chat(**options)
    turn = chat.ask("Add coffee")
    assert turn.text == f"Scripted answer: see {home}/notes."
    assert "3 input files. Not checked: ../.settings;" in turn.record.replayed.checked
    assert chat.ask("Count the items").text == "Scripted answer: two items."
    assert (folder / "prices.csv").read_text() == "item,price\ntea,3\ncoffee,4\n"
    write(folder, {"../data/more.csv": ""})
    with pytest.raises(oc.ReplayError, match=r"changed input: \.\./data/\*\.csv"):
        oc.Chat(**options).ask("Add coffee")


def test_it_keeps_each_field():
    for number, recorded in enumerate(oc.Run(SAMPLES / "recording").recording.turns, 1):
        stored = (SAMPLES / f"recording/turns/{number:03}.json").read_bytes()
        assert_whole(recorded, json.loads(stored))


def test_the_zip_has_a_stopped_turn_whose_changes_nothing_needs(folder):
    run = oc.Run(SAMPLES / "prices.zip")
    assert [turn.status for turn in run.turns] == ["done", "stopped", "done"]
    assert oc.export(run, "again.zip").replay == ("Turn 2 was stopped, so it cannot be replayed.",)


def test_a_recording_of_version_1_is_continued_in_the_newest(model, folder):
    record = shutil.copytree(SAMPLES.with_name("1") / "recording", folder / "runs/a")
    first = record / "turns/001.json"
    doubt = '"note": "May not be this agent\'s: another chat was at work in this folder.",'
    first.write_text(
        first.read_text().replace('"source": "folder",', f'"source": "folder",{doubt}')
    )
    write(folder, {"prices.csv": INPUTS["prices.csv"]})
    for replay in ("auto", "only"):
        with oc.Chat(
            record=record, mode="allow-all", instructions="Be brief.", replay=replay
        ) as chat:
            chat.ask("Add coffee", attach={"rate": [1, 2]})
            chat.ask("Something new")
    recording = oc.Run(record).recording
    assert [recording.header.version, *(turn.version for turn in recording.turns)] == [3, 1, 3]
    assert [change.uncertain for change in recording.turns[0].turn.changes] == ["", "other-chat"]
