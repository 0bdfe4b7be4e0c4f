"""The tables, a list's glance and the reader find the same last answer in any transcript."""

import tempfile
from pathlib import Path

from hypothesis import example, given
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.transcripts.glance import glance
from opencli_nb.transcripts.reader import read_conversation
from opencli_nb.transcripts.rows import Scanned
from opencli_nb.transcripts.scan import SMALL_FILE, scan
from tests.transcript_lines import Transcript, new_id

GO_ON = "Output token limit hit. Resume directly."
MOVES = "response block thinking limit tool fallback prompt".split()


@given(st.lists(st.sampled_from(MOVES), max_size=10))
@example(["response", "block", "limit", "fallback", "response", "block"])
def test_the_three_readers_agree(moves):
    with tempfile.TemporaryDirectory() as home:
        talk, response = Transcript(Path(home)).turn(), new_id()
        for number, move in enumerate(moves):
            if move != "block":
                response = new_id()
            if move in ("response", "block"):
                talk.answer(f"text {number}", id=response)
            elif move == "thinking":
                talk.answer({"type": "thinking", "thinking": "Hm."}, id=response)
            elif move == "limit":
                talk.prompt(GO_ON, isMeta=True)
            elif move == "tool":
                talk.use("Bash", command="ls")
            elif move == "fallback":
                talk.chain("system", subtype="model_fallback", content="Switched.")
            else:
                talk.prompt("Next")
        turns = read_conversation(talk.path).turns
        scanned = scan(Scanned(0, str(talk.path), "", "", True), whole=True).state
        expected = next(turn.text for turn in reversed(turns) if turn.text)
        assert scanned.answer.text == glance(talk.path).last_answer == expected


def test_the_rest_of_an_answer_joins_a_start_that_is_cached():
    talk = Transcript(places.claude_home()).turn("x" * SMALL_FILE, "The to")
    assert oc.sessions().last_answer.tolist() == ["The to"]
    talk.prompt(GO_ON, isMeta=True)
    talk.answer("tal is 42.")
    assert oc.sessions().last_answer.tolist() == ["The total is 42."]
    assert oc.search("total").text.tolist() == ["The total is 42."]
