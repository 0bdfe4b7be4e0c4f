"""Version 2 of the saved chat and the change log, with a turn that was killed in a command."""

import json
import shutil
from pathlib import Path

import pytest

from opencli_nb import places
from opencli_nb.file_changes import change_log
from opencli_nb.saved import chats
from opencli_nb.saved.unfinished import finish_abandoned
from tests.formats.test_version_1 import assert_whole, lines

SAMPLES = Path(__file__).parent
OLD_NOTE = "May not be this agent's: another chat was at work in this folder. Binary file, 2 bytes."


@pytest.fixture
def state(home):
    return shutil.copytree(SAMPLES / "2/cut-off", places.state_home())


def test_the_chat_and_the_log_open_whole(state):
    (header,) = chats.list_chats()
    stored = lines(state / f"chats/{header.id}.jsonl")
    assert_whole(header, stored[-1]["header"])
    latest = {line["turn"]["id"]: line["turn"] for line in stored if "turn" in line}
    turns = chats.load_turns(header.id)
    prompts = ["Scripted question", "Scripted work", "Scripted follow-up"]
    assert [turn.prompt for turn in turns] == prompts
    assert_whole(turns, [latest[turn.id] for turn in turns])
    assert_whole(change_log.read_changes(), lines(next(state.glob("changes/*"))))


def test_the_killed_turn_gets_its_changes(state):
    finish_abandoned()
    turn = chats.load_turns(chats.list_chats()[0].id)[1]
    (change,) = turn.changes
    assert (turn.status, change.path, change.removed) == ("stopped", "prices.csv", 2)


def test_a_doubt_in_version_1_moves_from_the_note_to_its_field(home):
    state = shutil.copytree(SAMPLES / "1/state", places.state_home())
    for path in [*state.glob("chats/*"), *state.glob("changes/*")]:
        noted = f'"note":{json.dumps(OLD_NOTE)},"source":"folder"'
        path.write_text(path.read_text().replace('"source":"folder"', noted))
    (header,) = (h for h in chats.list_chats() if any(t.changes for t in chats.load_turns(h.id)))
    before = chats.load_turns(header.id)
    file = chats.ChatFile(header.id)
    file.read()
    file.save(header, [], [])
    assert lines(file.path)[0]["version"] == chats.VERSION
    assert chats.load_turns(header.id) == before
    saved = [change for turn in before for change in turn.changes if change.source == "folder"]
    for change in [saved[0], change_log.read_changes()[0].change]:
        assert (change.uncertain, change.note) == ("other-chat", "Binary file, 2 bytes.")
