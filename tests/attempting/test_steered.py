"""An attempt's chat is retried and forked like any other."""

import pytest

import opencli_nb as oc
from opencli_nb.agent import runner
from opencli_nb.chat.program import this_program
from opencli_nb.views.attempts.view import AttemptsView
from tests.attempts import each_runs, until_checking
from tests.waiting import until


def watching(tries):
    """A function that gives the first card, as a page that is open has it after the next look."""
    seen = []
    view = AttemptsView(tries.id, this_program(), lambda _: None, lambda _: None)
    view.on_change = lambda _, summaries: seen.append(summaries[0])

    def card():
        runner.submit(view.look()).result()
        return seen[-1]

    card()
    return card


def paths(summary):
    return [change.path for change in summary.changes]


def test_a_card_follows_a_retry_and_counts_what_that_replaced(folder, model):
    each_runs(model, lambda request: f"touch {request.model.split('-')[1]}")
    tries = oc.attempts("Try", n=1, models="haiku", check="ls haiku")
    card = watching(tries)
    first = tries[0].chat.turns[0]
    again = first.retry(model="sonnet")
    assert paths(card()) == ["sonnet"] and card().passed is None
    both = first.cost_usd + again.cost_usd
    assert tries.frame["cost_usd"][0] == pytest.approx(both)
    assert tries[0].apply().applied == ["sonnet"]
    card()
    again.bring_back()
    assert paths(card()) == ["haiku"] and card().passed
    assert card().cost_usd == pytest.approx(both)
    tries[0].apply()
    assert [path.name for path in folder.iterdir()] == ["haiku"]


def test_a_fork_works_for_the_same_attempt(folder, model):
    tries = oc.attempts("Try", n=1, check="test ! -e forked")
    card = watching(tries)
    fork = tries[0].chat.fork()
    each_runs(model, "touch forked")
    turn = fork.ask("Another way")
    assert paths(card()) == ["forked"] and card().passed is None
    assert card().cost_usd == pytest.approx(sum(turn.cost_usd for turn in fork.turns))
    turn.revert()
    assert paths(card()) == []

    each_runs(model, "touch began; sleep 600")
    fork.send("And more")
    until((tries[0].folder / "began").exists)
    assert tries[0].status == "working"
    tries.stop()
    assert tries.wait()[0].apply().applied == ["began"]


def test_a_check_does_not_take_back_what_a_fork_did_meanwhile(folder, model):
    check = f"touch began; until test -e {folder}/end; do sleep 0.05; done; test ! -e forked"
    tries = oc.attempts("Try", n=1, check=check, wait=False)
    until_checking()
    each_runs(model, "touch forked")
    tries[0].chat.fork().ask("Another way")
    (folder / "end").touch()
    assert list(tries.wait()[0].changes["path"]) == ["forked"]
    assert tries[0].check.status == "passed" and tries[0].passed is None
