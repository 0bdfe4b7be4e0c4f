"""A background subagent that outlasts its turn: whose its work is, in a retry and in a fork."""

import nbformat
import pytest

import opencli_nb as oc
from opencli_nb.chat import registry
from opencli_nb.testing import Reply, tool_use
from opencli_nb.views.chat.steering import preview_retry
from tests.model_requests import asked
from tests.notebooks import edit, insert, make_notebook, saved
from tests.waiting import until

WAIT = "until [ -e ../go ]; do sleep 0.02; done"


def delegating(brief, **options):
    return Reply(
        tool_use("Agent", description="-", prompt=brief, run_in_background=True), **options
    )


def delegate(model, *calls, nested=False, **options):
    """The subagent makes these calls once there is a file `go` beside the folder."""
    if nested:
        model.add(delegating("Pass it on"), delegating("Look", kind="subagent", when="Pass it on"))
        model.add(Reply("Passed on.", kind="subagent", when="Async agent launched"))
    else:
        model.add(delegating("Look"))
    model.add(Reply(tool_use("Bash", command=WAIT), kind="subagent", when="Look"))
    model.add(*(Reply(*reply.blocks, kind="subagent") for reply in calls))
    model.add(Reply("Found a pear.", kind="subagent"))
    chat = oc.Chat("work", mode="allow-all", **options)
    first = chat.ask("Delegate")
    until(lambda: any(step.input.get("command") == WAIT for step in first.record.steps))
    until(lambda: all(turn.done for turn in chat.turns) and len(chat.turns) == 1 + nested)
    return chat, first


def let_it_finish(chat, folder):
    (folder.parent / "go").touch()
    until(lambda: any(not turn.prompt and turn.done for turn in chat.turns[-1:]))
    until(lambda: chat.status == "waiting")


def during_a_turn(chat, model, folder, *calls):
    """The subagent does its work while the model is asked for that turn's answer."""

    def respond(request):
        if request.kind == "main" and not (folder.parent / "go").exists():
            (folder.parent / "go").touch()
            until(lambda: any(step.text == "Found a pear." for step in chat.turns[0].record.steps))

    model.add(*calls)
    model.respond = respond
    turn = chat.ask("And now")
    until(lambda: chat.status == "waiting")
    return turn


def write(path):
    return Reply(tool_use("Write", file_path=str(path), content=path.name))


def told(model, *words):
    return [word for word in words if word in asked(model)[-1].history]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("way", ["retry", "fork"])
def test_its_work_and_its_report_stay_with_its_turn(model, folder, way, nested):
    chat, first = delegate(model, write(folder / "apple"), nested=nested)
    second = chat.ask("Meanwhile")
    let_it_finish(chat, folder)
    assert [change.path for turn in chat.turns for change in turn.record.changes] == ["apple"]
    assert first.record.changes[0].agent_id
    if way == "retry":
        second.retry("Then")
    else:
        chat = chat.fork(after=chat.turns[nested])
        chat.ask("Then")

    assert (folder / "apple").exists()
    assert told(model, "Found a pear", "Meanwhile", "didn't finish") == ["Found a pear"]
    registry.close_all()
    shown = oc.show(chat.session_id).turns
    assert [turn.prompt for turn in shown] == ["Delegate", *[""] * nested, "Then"]
    assert {"Bash", "Write"} <= {step.tool for step in shown[0].steps if step.parent}
    assert oc.tool_calls()["tool"].tolist().count("Write") == 1
    assert oc.usage()["input_tokens"].sum() == model.billed()["input_tokens"]
    assert oc.turns().query("prompt == 'Delegate'")["replaced"].tolist() == [False]


def test_a_fork_just_before_its_report_has_its_steps(model, folder):
    chat, first = delegate(model, write(folder / "apple"))
    let_it_finish(chat, folder)
    fork = chat.fork(after=first)
    fork.ask("Then")
    assert told(model, "Found a pear", "didn't finish") == ["Found a pear"]
    registry.close_all()
    steps = oc.show(fork.session_id).turns[0].steps
    assert [step.tool for step in steps if step.parent] == ["Bash", "Write", ""]
    assert oc.tool_calls()["tool"].tolist().count("Write") == 1


def test_its_cells_and_files_go_with_its_turn_only(model, folder):
    notebook = folder / "a.ipynb"
    nbformat.write(make_notebook("x = 1"), notebook)
    calls = edit(insert("a", "y = 2")), write(folder / "apple")
    chat, first = delegate(model, *calls, notebook=notebook)
    second = chat.ask("Meanwhile")
    let_it_finish(chat, folder)
    second.retry()
    assert len(saved(notebook)) == 2 and (folder / "apple").exists()
    first.retry()
    assert len(saved(notebook)) == 1 and not (folder / "apple").exists()


def test_what_either_may_have_written_is_in_doubt(model, folder):
    chat, _ = delegate(model, Reply(tool_use("Bash", command="touch apple")))
    waiting = "touch ../go; until [ -e apple ]; do sleep 0.02; done"
    model.add(Reply(tool_use("Bash", command=waiting)))
    second = chat.ask("Meanwhile")
    until(lambda: chat.status == "waiting")
    assert [(c.path, c.uncertain) for c in second.record.changes] == [("apple", "background")]
    second.retry("Then")
    assert (folder / "apple").exists()


def test_its_edit_on_top_of_a_later_turns_goes_only_with_its_own_turn(model, folder):
    chat, first = delegate(model, Reply(tool_use("Bash", command="echo pear >> apple")))
    model.add(write(folder / "apple"))
    second = chat.ask("Meanwhile")
    with pytest.raises(oc.RevertError, match="subagent of that turn is still at work"):
        first.revert()
    let_it_finish(chat, folder)
    with pytest.raises(oc.RevertError, match=r"since this turn: apple\. Revert turn 3 first"):
        second.retry()
    assert "Revert it in turn 3" in first.revert().left["apple"]
    first.retry()
    assert not (folder / "apple").exists()


def test_its_edit_stays_listed_when_the_turn_that_found_it_is_retried(model, folder):
    chat, first = delegate(model, Reply(tool_use("Bash", command="echo pear >> apple")))
    model.add(write(folder / "apple"))
    chat.ask("Meanwhile")
    third = during_a_turn(chat, model, folder)
    third.retry()
    assert (folder / "apple").read_text() == "applepear\n"
    first.retry()
    assert not (folder / "apple").exists()


def test_its_edit_during_a_turn_that_edits_the_same_file_has_its_own_row(model, folder):
    chat, first = delegate(model, Reply(tool_use("Bash", command="echo pear >> apple")))
    second = during_a_turn(chat, model, folder, write(folder / "apple"))
    rows = [(c.action, c.uncertain, bool(c.agent_id)) for c in second.record.changes]
    assert rows == [("added", "", False), ("changed", "", True)]
    first.retry()
    assert not (folder / "apple").exists()


def test_a_fork_is_told_that_it_works_on(model, folder):
    chat, first = delegate(model)
    preview = preview_retry([first.record], first.record.id, is_idle=chat._link.state.is_idle)
    assert preview.is_at_work
    fork = chat.fork()
    fork.ask("Then")
    assert told(model, "works on", "didn't finish") == ["works on"]
    assert [turn.prompt for turn in oc.show(fork.session_id).turns] == ["Delegate", "Then"]
