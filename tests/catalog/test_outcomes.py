"""A turn that did not end well is never listed as one that has answered."""

import psutil
import pytest

import opencli_nb as oc
from opencli_nb.catalog.overview import overview
from opencli_nb.service.control import service_process
from opencli_nb.testing import Reply, tool_use
from opencli_nb.transcripts.status import live_sessions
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


def test_a_run_whose_python_was_killed_shows_what_it_did(model):
    ops = oc.Department("Ops").save()
    (ops.folder / "orders.csv").write_text("id\n1\n")
    duty = oc.Duty("clean", "Clean up.", department=ops, schedule="daily").save()
    model.add(Reply(tool_use("Bash", command="rm orders.csv")), Reply("Too late.", delay=120))
    duty.start()
    until(lambda: any(r.last_tool for r in model.requests), timeout=90)
    service_process().kill()
    until(lambda: not live_sessions())

    assert (duty.last_run.status, duty.last_run.files_changed) == ("crashed", 1)
    assert [(entry.status, entry.outcome) for entry in overview()] == [("resting", "stopped")]
    model.add(Reply(tool_use("Bash", command="echo 1 > mine.txt")))
    duty.last_run.chat().ask("Carry on")
    found = {section.heading: section.items for section in oc.brief().page.sections}
    assert found["Duties that failed"][0].details == ["orders.csv deleted"]
    assert found["Done and changed"][0].details == ["mine.txt +1 −0"]
