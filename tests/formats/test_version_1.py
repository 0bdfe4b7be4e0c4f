"""Every release opens what version 1 stored. Never change the samples: add a folder for a version.

A scripted model made them, in an invented home folder.
"""

import json
import shutil
import tomllib
from pathlib import Path

import msgspec
import pandas as pd
import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.briefing.brief import write_brief
from opencli_nb.config.settings import load_settings
from opencli_nb.file_changes import change_log
from opencli_nb.file_changes.store import Store, store_path
from opencli_nb.file_changes.versions import content_of
from opencli_nb.saved import chats, duties
from opencli_nb.saved.titles import Label, load_labels

SAMPLES = Path(__file__).with_name("1")
SHOP = Path("/home/sample/shop")
SESSION = "5ca1ab1e-0000-4000-8000-000000000001"


@pytest.fixture(autouse=True)
def state(home):
    return shutil.copytree(SAMPLES / "state", places.state_home())


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines() if line]


def assert_whole(opened, stored):
    """Each stored value is there, so no field was renamed or dropped. Later ones may be added."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_whole(opened[key] if isinstance(opened, dict) else getattr(opened, key), value)
    elif isinstance(stored, list):
        for pair in zip(opened, stored, strict=True):
            assert_whole(*pair)
    else:
        assert msgspec.to_builtins(opened) == stored


def test_settings(state):
    assert_whole(load_settings(), tomllib.loads((state / "settings.toml").read_text()))


def test_saved_chats(state):
    headers = chats.list_chats()
    assert len(headers) == 4
    for header in headers:
        stored = lines(state / f"chats/{header.id}.jsonl")
        assert_whole(header, stored[-1]["header"])
        turns = {line["turn"]["id"]: line["turn"] for line in stored if "turn" in line}
        assert_whole(chats.load_turns(header.id), list(turns.values()))


def test_labels_and_the_undoing_of_a_tidying():
    assert load_labels() == {
        SESSION: Label(title="My own title", tidy_title="Tea order", group="Stock")
    }
    assert oc.undo_tidy() == 1
    assert load_labels() == {SESSION: Label(title="My own title")}


def test_snapshots_and_the_change_log(state):
    (log,) = state.glob("changes/*")
    assert_whole(change_log.read_changes(), lines(log))
    change, store = change_log.read_changes()[0].change, Store(store_path(SHOP))
    assert store.open()
    assert store.get(content_of(change.before)) == b"item,price\ntea,3\n"
    assert store.get(content_of(change.after)) == b"item,price\ntea,3\ncoffee,4\n"


def test_the_archive(state, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(SHOP.parent / ".claude"))
    (state / "settings.toml").unlink()
    assert oc.messages().text.tolist() == ["Scripted question", "Scripted answer."]
    assert oc.todos().text.tolist() == ["Order tea"]


def test_departments_duties_and_runs(state):
    assert oc.departments() == [oc.Department("Shop", "Be brief.", SHOP, "read")]
    for name in ("stock", "total"):
        stored = json.loads(duties.state_path(name).read_bytes())
        assert_whole(duties.load_state(name), stored)
    assert_whole(list(duties.logged_runs("stock")), lines(state / "duties/stock/runs.jsonl"))
    assert oc.duty_runs().result.tolist() == ["7", "Scripted result 2.", "Scripted result 1."]
    assert duties.notebook_path("total").exists()
    assert duties.output_path(duties.load_state("total").last_run).exists()


def test_the_brief(state, monkeypatch):
    (state / "settings.toml").unlink()
    stored = json.loads((state / "briefs/latest.json").read_bytes())
    monkeypatch.setattr(
        "opencli_nb.briefing.brief.local_time", lambda _: pd.Timestamp(stored["day"])
    )
    page = write_brief().page
    assert (page.summary, page.summary_note) == ("Scripted summary.", "Written by a script.")


@pytest.mark.parametrize("name", ["recording", "prices.zip"])
def test_a_recording_opens_and_replays(name, folder):
    run = oc.Run(SAMPLES / name)
    assert [turn.prompt for turn in run.turns] == ["Add coffee", "Count the items"]
    assert run.turns[1].value == {"items": 2}
    assert b"Caf\xc3\xa9\n" in dict(run.recording.entries()).values()

    (folder / "prices.csv").write_bytes(b"item,price\ntea,3\n")
    copy = shutil.copytree if name == "recording" else shutil.copy
    (folder / "runs").mkdir()
    record = copy(SAMPLES / name, folder / "runs" / name)
    options = {"mode": "allow-all", "instructions": "Be brief.", "replay": "only"}
    chat = oc.Chat(folder=folder, record=record, **options)
    assert chat.ask("Add coffee", attach={"rate": [1, 2]}).text.endswith("coffee is added.")
    assert (folder / "prices.csv").read_bytes() == b"item,price\ntea,3\ncoffee,4\n"


def test_a_recording_keeps_each_field():
    for number, recorded in enumerate(oc.Run(SAMPLES / "recording").recording.turns, 1):
        stored = (SAMPLES / f"recording/turns/{number:03}.json").read_bytes()
        assert_whole(recorded, json.loads(stored))


def test_a_map_journal_replays(folder):
    record = shutil.copytree(SAMPLES / "map", folder / "map")
    rows = oc.map(["tea", "coffee"], "Label {value}", record=record, replay="only", progress=False)
    assert rows.agent_answer.tolist() == ["Scripted label."] * 2


def test_a_users_folder_in_a_parquet_data_set_is_not_taken_for_a_later_table(folder):
    path = shutil.copytree(SAMPLES / "parquet", folder / "data")
    (path / "turns").mkdir()
    with pytest.raises(oc.OpencliError, match="Move it away"):
        oc.to_parquet(path)


def test_a_parquet_data_set_is_read_alike_and_replaced(folder):
    path = shutil.copytree(SAMPLES / "parquet", folder / "data")
    before = {table.name: pd.read_parquet(table) for table in path.glob("[!_]*")}
    assert before["tool_calls"].tool.tolist() == ["Edit", "TodoWrite"]
    (archive,) = (SAMPLES / "state/archive").iterdir()
    oc.Catalog(archive).to_parquet(path)
    assert len(before) == 7
    for name, table in before.items():
        assert set(table.dtypes.astype(str).items()) <= set(
            pd.read_parquet(path / name).dtypes.astype(str).items()
        )
