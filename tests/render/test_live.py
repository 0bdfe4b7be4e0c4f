from hypothesis import given
from hypothesis import strategies as st

from opencli_nb.conversation.model import Step, Todo, Turn
from opencli_nb.render.live import FIRST_LIMIT, LiveThread


def apply(page, parts):
    """What widgets/chat/parts.js does, less the drawing."""
    for key, parent, html in parts:
        if html is None:
            del page[key]
        else:
            assert parent == "thread" or "data-slot" in page[parent][1]
            page[key] = parent, html


@given(st.lists(st.tuples(st.sampled_from("start grow end call todo".split()), st.integers(0, 9))))
def test_updates_leave_a_page_as_a_fresh_drawing_would(moves):
    turn, thread, page = Turn(id="t", prompt="Go", status="running"), LiveThread(), {}
    apply(page, thread.draw(turn))
    for number, (move, pick) in enumerate(moves):
        step = turn.steps[pick % len(turn.steps)] if turn.steps else None
        if move in ("start", "call") or not step:
            parent = step.id if step and step.kind == "tool" and pick % 2 else None
            kind = "tool" if move == "call" else "text"
            step = Step(id=str(number), kind=kind, tool="Skill", status="running", parent=parent)
            turn.steps.append(step)
        elif move == "grow":
            step.text += ["word ", "\n\nNext\n"][pick % 2]
        elif move == "todo":
            turn.todos = [Todo(text=str(number))]
        else:
            step.status = "done"
        apply(page, thread.draw(turn, {step.id}))
    for step in turn.steps:
        step.status = "done"
        apply(page, thread.draw(turn, {step.id}))
    assert page == {key: (parent, html) for key, parent, html in LiveThread().draw(turn)}
    assert page == {key: (parent, html) for key, parent, html in thread.parts([turn])}


def test_a_token_sends_only_the_block_that_it_is_in():
    step = Step(id="s", kind="text", status="running", text="Earlier.\n\n" * 500 + "Last\nline")
    turn, thread = Turn(id="t", prompt="Go", status="running", steps=[step]), LiveThread()
    thread.draw(turn)
    step.text += " grows"
    assert [part.html for part in thread.draw(turn, {"s"})] == ["<p>Last<br>\nline grows</p>\n"]
    assert thread.draw(turn) == []


def test_a_long_output_comes_in_full_only_when_asked_for():
    step = Step(id="s", kind="tool", tool="Read", output="x" * FIRST_LIMIT + "the end")
    turn, thread = Turn(id="t", prompt="Go", steps=[step]), LiveThread()
    assert "the end" not in str(thread.draw(turn))
    assert thread.expand("step:s") == "t"
    assert "the end" in str(thread.draw(turn))
