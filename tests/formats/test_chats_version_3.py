"""Version 3 of the saved chat, in plan mode after a steered turn and a retry."""

import shutil
from pathlib import Path

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.saved import chats
from tests.formats.test_version_1 import assert_whole, lines

SAMPLE = Path(__file__).parent / "3/retried"


def test_the_chat_opens_whole_and_its_replaced_turns_come_back(home, folder):
    state = shutil.copytree(SAMPLE, places.state_home())
    (path,) = state.glob("chats/*")
    path.write_text(path.read_text().replace("/home/sample/shop", str(folder)))
    (header,) = chats.list_chats()
    stored = lines(path)
    assert_whole(header, stored[-1]["header"])
    latest = {line["turn"]["id"]: line["turn"] for line in stored if "turn" in line}
    turns = chats.load_turns(header.id)
    assert_whole(turns, [latest[turn.id] for turn in turns])
    assert "steer" in [step.kind for step in turns[0].steps]
    chat = oc.Chat(resume=header.session_id)
    assert (chat.mode, chat.effort) == ("plan", "low")
    assert chat.turns[1].bring_back().prompt == "Scripted first try"
