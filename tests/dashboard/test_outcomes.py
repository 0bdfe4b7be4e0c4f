"""A turn that did not end well is never listed as one that has answered."""

import psutil
import pytest

import opencli_nb as oc
from opencli_nb.testing import Reply
from opencli_nb.transcripts.status import live_sessions
from opencli_nb.workspace.overview import overview
from tests.histories import History, assistant, call, result, user
from tests.waiting import until


def synthetic(text, **fields):
    record = assistant(text, **fields)
    record["message"]["model"] = "<synthetic>"
    return record


ERROR = synthetic("API Error: 529", isApiErrorMessage=True)
COMMAND = user("<command-name>/exit</command-name>")
LISTING, TYPED = call("Bash", command="ls"), call("StructuredOutput", total=1)


@pytest.mark.parametrize(
    ("records", "outcome"),
    [
        ([assistant("Here.")], "done"),
        ([TYPED, result(TYPED)], "done"),
        ([ERROR], "failed"),
        ([ERROR, COMMAND, synthetic("No response requested.")], "failed"),
        ([ERROR, user("Again"), assistant("Here.")], "done"),
        ([assistant("Par"), user("[Request interrupted by user]")], "stopped"),
        ([], "stopped"),
        ([LISTING], "stopped"),
        ([LISTING, result(LISTING), COMMAND], "stopped"),
    ],
)
def test_how_a_transcript_ends(records, outcome):
    History(user("First"), assistant("Earlier answer."), user("Second"), *records)
    [entry] = overview()
    assert (entry.outcome, entry.error) == (outcome, "API Error: 529" * (outcome == "failed"))


def test_a_failed_a_killed_and_a_stopped_turn(chat, model):
    def listed():
        until(lambda: overview()[0].status == "waiting")  # the registry follows a moment later
        [row] = oc.Dashboard().frame.itertuples()
        [item] = next(s for s in oc.brief().page.sections if s.heading == "Waiting for you").items
        return row.status, row.outcome, item.fact.partition(",")[0], item.text

    chat.ask("One")
    assert listed() == ("waiting", "done", "has answered", "OK.")

    model.add(Reply(status=400, message="No such luck", times=99))
    chat.send("Two").wait()
    *states, text = listed()
    assert (states, "No such luck" in text) == (["waiting", "failed", "failed"], True)

    model.script[:] = [Reply("Too late.", delay=120, times=2)]
    requests = len(model.requests)
    turn = chat.send("Three")
    until(lambda: len(model.requests) > requests)
    psutil.Process(live_sessions()[chat.session_id].pid).kill()
    until(lambda: turn.done)
    *states, text = listed()
    assert (states, "ended unexpectedly" in text) == (["waiting", "failed", "failed"], True)

    requests = len(model.requests)
    turn = chat.send("Four")
    until(lambda: len(model.requests) > requests)
    turn.stop()
    assert listed()[:3] == ("waiting", "stopped", "stopped before it finished")
