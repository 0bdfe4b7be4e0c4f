import io
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.testing.corpus import generate
from opencli_nb.transcripts import recent
from opencli_nb.transcripts.glance import _lines_backwards, glance
from opencli_nb.transcripts.recent import RecentConversations
from tests.histories import History, assistant, call, result, talk, user

PICTURE = {"type": "image", "source": {"type": "base64", "data": "A" * 3_000_000}}


def test_glances_agree_with_the_catalogue(tmp_path):
    generate(tmp_path / "corpus", 60, 12)
    listing = RecentConversations(tmp_path / "corpus")
    listing.scan()
    glances, _ = listing.read(0)
    sessions = oc.Catalog(tmp_path / "corpus").sessions().set_index("session_id")
    assert {i: (g.title, g.folder, g.last_answer) for i, g in glances.items()} == {
        row.Index: (row.title, row.project, row.last_answer)
        for row in sessions.fillna({"last_answer": ""}).itertuples()
    }


@pytest.mark.parametrize(
    ("records", "title"),
    [
        ([user([PICTURE, {"type": "text", "text": "What is this?"}])], "What is this?"),
        ([user("<command-name>/clear</command-name>"), user("Real work")], "Real work"),
        ([user("<command-name>/cost</command-name>")], "/cost"),
        ([user("Caveat", isMeta=True), user("<ide_selection>x</ide_selection>Fix it")], "Fix it"),
        ([user("half an emoji \ud83d\u2028here")], "half an emoji \ufffd here"),
        ([{"type": "ai-title", "aiTitle": "Made up"}, user("Go")], "Made up"),
        (
            [
                {"type": "custom-title", "customTitle": "Old"},
                user("Go"),
                {"type": "custom-title", "customTitle": "Mine"},
                {"type": "ai-title", "aiTitle": "Made up"},
            ],
            "Mine",
        ),
    ],
)
def test_titles(records, title):
    assert glance(History(*records, assistant("Done.")).path).title == title


def test_the_last_step_and_answer_follow_the_file():
    history = talk("Go", "First.")
    step = call("Bash", command="ls")
    for record, last_step in [
        (user("More"), "input"),
        (step, "tool"),
        (assistant("A subagent's", isSidechain=True), "tool"),
        (result(step), "input"),
        (user("[Request interrupted by user]"), "answer"),
    ]:
        history.add(record)
        seen = glance(history.path)
        assert (seen.last_step, seen.last_answer) == (last_step, "First.")


def test_a_conversation_has_ended_until_it_is_resumed():
    history = talk("Go")
    history.add({"type": "cost-state"})
    assert glance(history.path).ended
    history.add(user("More"))
    assert not glance(history.path).ended


def test_damage_and_half_a_line_hide_nothing():
    history = talk("Go", "Kept.")
    with history.path.open("ab") as file:
        file.write(b"\0\0\0\n[1]\n" + b'{"type":"assistant","message":{"content":"Not ye')
    assert glance(history.path).last_answer == "Kept."


def test_files_without_a_message_and_subagents_are_not_listed(home):
    real = talk("Go")
    History()
    History({"type": "mode", "mode": "normal"})
    real.path.with_name("agent-1.jsonl").write_bytes(real.path.read_bytes())
    real.path.with_name("folder.jsonl").mkdir()
    listing = RecentConversations(home / ".claude")
    listing.scan()
    assert list(listing.read(0)[0]) == [real.id]


def test_the_newest_are_read_first_and_the_needed_always(home):
    histories = [talk(f"Day {age}", days_old=age) for age in (1, 2, 3, 50, 60)]
    listing = RecentConversations(home / ".claude")
    listing.scan()
    found, left = listing.read(time.time() - 30 * 86400, {histories[-1].id}, at_most=1)
    assert (sorted(seen.title for seen in found.values()), left) == (["Day 1", "Day 60"], 2)


def test_noticed_paths_are_read_again(home):
    kept, gone = talk("Kept"), talk("Gone")
    listing = RecentConversations(home / ".claude")
    listing.scan()
    listing.read(0)
    kept.add(assistant("Later."))
    gone.path.unlink()
    listing.notice([str(kept.path), str(gone.path), str(talk("New").path), "/elsewhere.jsonl"])
    found = {seen.title: seen.last_answer for seen in listing.read(0)[0].values()}
    assert found == {"Kept": "Later.", "New": "Done."}


@pytest.fixture
def opened(monkeypatch):
    """The transcripts that lists have read. A short list is cached as a long one is."""
    paths = []
    monkeypatch.setattr(recent, "WORTH_STORING", 1)
    monkeypatch.setattr(recent, "glance", lambda path: paths.append(path) or glance(path))
    return paths


def new_listing(home):
    listing = RecentConversations(home / ".claude")
    listing.scan()
    listing.use_cache()
    return listing


def test_a_later_process_reads_only_the_transcripts_that_changed(home, opened):
    same, changed = talk("Same"), talk("Changed")
    new_listing(home).read(0)
    changed.add(assistant("Later."))
    opened.clear()
    found, _ = new_listing(home).read(0)
    assert opened == [str(changed.path)]
    assert found == {each.id: glance(each.path) for each in (same, changed)}


@pytest.mark.parametrize("way", ["noticed", "swept", "while closed"])
def test_a_deleted_transcript_leaves_the_cache_of_the_list(home, opened, way):
    talk("Harmless")
    secret = talk("The word is quince")
    listing = new_listing(home)
    listing.read(0)
    cache = places.cache_home() / "list.msgpack"
    assert b"quince" in cache.read_bytes()
    secret.path.unlink()
    if way == "noticed":
        listing.notice([str(secret.path)])
    elif way == "swept":
        listing.scan()
    else:
        listing = new_listing(home)
    assert [seen.title for seen in listing.read(0)[0].values()] == ["Harmless"]
    assert b"quince" not in cache.read_bytes()


def test_the_list_does_without_a_damaged_or_unwritable_cache(home, opened, monkeypatch):
    talk("Plums")
    expected = new_listing(home).read(0)
    cache = places.cache_home() / "list.msgpack"
    cache.write_bytes(cache.read_bytes().replace(b"Plums", b"Pears"))
    assert new_listing(home).read(0) == expected
    monkeypatch.setenv("OPENCLI_NB_CACHE", str(cache / "below a file"))
    assert new_listing(home).read(0) == expected


@given(st.lists(st.integers(0, 40_000), max_size=8), st.booleans())
def test_reading_backwards_gives_every_line(sizes, ends_with_newline):
    lines = [bytes([65 + number]) * size for number, size in enumerate(sizes)]
    content = b"\n".join(lines) + b"\n" * ends_with_newline
    read = [line for batch in _lines_backwards(io.BytesIO(content), len(content)) for line in batch]
    assert read == [line for line in reversed(lines) if line]
