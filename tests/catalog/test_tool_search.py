"""`search(tools=True)` finds what a search of every call in full would."""

import json

import pyarrow as pa
import pyarrow.compute as pc
from hypothesis import given, settings
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.catalog import tool_search
from opencli_nb.catalog.catalog import sessions_mentioning
from tests.transcript_lines import Transcript, call

PIECES = [
    "a", "B", "ab", "é", "É", "日", " ", '"', "\\", "\n", "\t", "/", ".", "1", "n", "K", "\u212a",
]  # fmt: skip
SYNTAX = [
    "a", "B", "b", "é", "1", "n", ".", "*", "?", "+", "|", "|a", "B|", "(a)", "(a|B)", "(?i)",
    "[ab]", "[^a]", "\\d", "\\.", "\\n", '"', "\\\\", "{2}", "{0,1}", "^", "$", "\\x61", "\\pL",
]  # fmt: skip


def joined(pieces, most):
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=most).map("".join)


def test_it_agrees_with_a_search_of_every_call(log):
    log.prompt("")
    for first in PIECES:
        for second in PIECES:
            log.use("Bash", output=f"{second}{first}a{second}", command=first + second)
    calls = oc.tool_calls(full=True)
    texts = pa.array(
        [text for row in calls.itertuples() for text in (row.input["command"], row.output)]
    )

    @settings(max_examples=150)
    @given(
        st.tuples(joined(PIECES, 3), st.just(False)) | st.tuples(joined(SYNTAX, 4), st.just(True)),
        st.booleans(),
    )
    def check(query, case):
        text, regex = query
        match = pc.match_substring_regex if regex else pc.match_substring
        try:
            expected = texts.filter(match(texts, text, ignore_case=not case))
        except pa.ArrowInvalid:
            return
        found = oc.search(text, regex=regex, case=case, tools=True)
        assert found.text.tolist() == expected.to_pylist()

    check()


def test_a_row_leads_to_its_call_and_the_cache_has_no_output(log, monkeypatch):
    monkeypatch.setattr(tool_search, "CALLS_FOR_A_WORKER", 1)
    key = "sk-ant-api03-" + "aB3" * 31
    log.turn("Why a KeyError?")
    failed = log.use("Bash", {"stdout": "unseen"}, f"{key} KeyError: quince", command="make")
    log.subagent("x").use("Write", file_path="/a.py", content="except KeyError:")
    log.clock += log.clock.resolution * 9_000_000
    log.answer(call("Bash", "running", command="grep keyerror"))
    log.fork("copy", lambda record: {"requestSessionId": log.session_id})

    found = oc.search("keyerror", tools=True)
    assert found[["kind", "tool", "agent_id"]].fillna("").values.tolist() == [
        ["prompt", "", ""],
        ["tool_output", "Bash", ""],
        ["tool_input", "Write", "x"],
        ["tool_input", "Bash", ""],
    ]
    assert set(found.session_id) == {log.session_id}
    assert oc.tool_call(found.iloc[1]).id == failed
    assert key in found.text[1] and key[:20] not in repr(found.text) + found._repr_html_()
    assert len(oc.search("keyerror")) == 1
    for not_said in ("unseen", "file_path", "tool_use"):
        assert oc.search(not_said, tools=True).dtypes.equals(found.dtypes)
        assert oc.search(not_said, tools=True).empty
    kept = b"".join(path.read_bytes() for path in places.cache_home().rglob("*") if path.is_file())
    assert b"Why a KeyError" in kept and b"quince" not in kept


def test_text_is_found_in_a_file_that_was_saved_as_ascii(log):
    log.turn().use("Bash", output="Größe", command="ls")
    log.path.write_text("".join(f"{json.dumps(record)}\n" for record in log.records))
    assert oc.search("größe|none", regex=True, tools=True).text.tolist() == ["Größe"]


def test_the_dashboards_search_follows_the_files(log):
    log.turn().use("Bash", output="quince", command="ls")
    other = Transcript(log.home, "other").turn()
    assert sessions_mentioning("QUINCE") == sessions_mentioning("QUINCE") == {log.session_id}
    other.subagent("x").use("Bash", command="echo quince")
    assert sessions_mentioning("QUINCE") == {log.session_id, "other"}
    log.path.write_bytes(log.path.read_bytes().replace(b"quince", b"orange!"))
    assert sessions_mentioning("QUINCE") == {"other"}
