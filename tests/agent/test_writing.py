"""However words are streamed, cut and taken back, a turn has just those that were kept."""

from hypothesis import given
from hypothesis import strategies as st

from opencli_nb.agent.writing import Writing
from opencli_nb.conversation.model import Step, Turn
from opencli_nb.render.live import LiveThread
from tests.render.test_live import apply

FATES = st.sampled_from(["kept", "cut", "abandoned", "withdrawn", "notice"])


@given(st.lists(FATES, max_size=8))
def test_a_turn_and_its_page_hold_the_words_that_were_kept(fates):
    turn, thread, page = Turn(id="t", prompt="Go", status="running"), LiveThread(), {}

    def changed(turn, step):
        apply(page, thread.draw(turn, {step.id}))

    def append(turn, step):
        turn.steps.append(step)
        changed(turn, step)

    writing, kept = Writing(turn, append, changed), ""
    for number, fate in enumerate(fates):
        name, words = f"r{number}", f"Words {number}.\n\nMore\nof {number}."
        if fate == "notice":
            writing.interrupt()
            append(turn, Step(id=name, kind="notice", text="Switched."))
            continue
        writing.enter_response(name)
        writing.begin_block(Step(id=name, kind="text"), 0)
        writing.grow(words)
        if fate == "abandoned":
            writing.abandon(0)
            continue
        writing.finish_block(Step(id="", kind="text", text=words), name, aborted=False)
        if fate == "withdrawn":
            writing.withdraw([name])
            continue
        kept += words
        if fate == "cut":
            writing.expect_the_rest()

    assert "".join(step.text for step in turn.steps if step.kind == "text") == kept
    apply(page, thread.draw(turn))
    assert page == {key: (parent, html) for key, parent, html in LiveThread().draw(turn)}
