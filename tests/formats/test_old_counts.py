"""Before `is_counted`, only its note said that a change's lines were not known."""

import json
import shutil
from pathlib import Path

import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.saved import chats
from opencli_nb.saved.replaced import with_replaced

SAMPLES = Path(__file__).parent
NOTE = "What it replaced was not stored."
OLD = {"path": "a", "action": "changed", "added": 2, "diff": "+a\n+b", "note": NOTE}


def with_old_change(value):
    if "prompt" in value and "id" in value:
        step = {"id": "write", "kind": "tool", "tool": "Write", "change": OLD}
        value |= {"changes": [OLD], "steps": [step]}
    return value


def rewritten(text):
    return json.dumps(json.loads(text, object_hook=with_old_change))


def assert_uncounted(turns):
    assert turns
    for turn in turns:
        for change in (turn.changes[0], turn.steps[0].change):
            assert (change.is_counted, change.added) == (False, 0)
            assert (change.diff, change.note) == (OLD["diff"], NOTE)


@pytest.mark.parametrize("sample", ["1/state", "2/cut-off", "3/retried"])
def test_in_a_saved_chat_and_its_replaced_turns(sample):
    state = shutil.copytree(SAMPLES / sample, places.state_home())
    for path in [*state.glob("chats/*.jsonl"), *state.glob("replaced/*")]:
        text = path.read_text()
        values = filter(None, text.splitlines()) if path.suffix == ".jsonl" else [text]
        path.write_text("".join(f"{rewritten(value)}\n" for value in values))
    turns = [turn for header in chats.list_chats() for turn in chats.load_turns(header.id)]
    assert_uncounted(list(with_replaced(turns)))


@pytest.mark.parametrize("sample", ["1/recording", "2/recording"])
def test_in_a_recording(sample, folder):
    copy = shutil.copytree(SAMPLES / sample, folder / "run")
    for path in copy.glob("turns/*.json"):
        path.write_text(rewritten(path.read_text()))
    assert_uncounted([recorded.turn for recorded in oc.Run(copy).recording.turns])
