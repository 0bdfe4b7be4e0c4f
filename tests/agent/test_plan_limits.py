"""A subscription's limits: readings, notices, ceilings, and waiting for a reset."""

import time
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb.agent.ceilings import hold_on
from opencli_nb.agent.plan_readings import Reading, Window, readings_path
from opencli_nb.duty.scheduler import run_due
from opencli_nb.saved import duties as store
from opencli_nb.testing import Reply, plan_limits
from tests.model_requests import asked
from tests.waiting import until


@pytest.fixture
def plan(model, folder, monkeypatch):
    for name, value in model.subscription_env.items():
        monkeypatch.setenv(name, value)
    return model


def report(plan, *used, **more):
    """Have a chat hear that this much is used."""
    plan.add(Reply("Noted.", headers=plan_limits(*used, **more)))
    with warnings.catch_warnings(action="ignore"), oc.Chat() as chat:
        chat.ask("Hello")


def refusal(seconds):
    return Reply(status=429, headers=plan_limits(1, resets_at=time.time() + seconds))


def mapped(**options):
    with warnings.catch_warnings(action="ignore"):
        return oc.map(["a", "b", "c"], "Row {value}", concurrency=1, progress=False, **options)


def test_readings_are_kept_and_one_that_has_reset_is_not_current(plan):
    assert oc.limits().empty and "used" in oc.limits()
    report(plan, 0.3, 0.1)
    assert oc.limits().set_index("window").used.to_dict() == {"five_hour": 0.3, "seven_day": 0.1}
    assert time.time() - oc.limits().seen_at[0].timestamp() < 60
    with readings_path().open("ab") as file:
        file.write(b'{"version": 1, "seen_')
    report(plan, 0.5, 0.2, resets_at=time.time() + 3)
    until(lambda: list(oc.limits().window) == ["seven_day"])
    assert list(oc.limits(history=True).used) == [0.3, 0.1, 0.5, 0.2]
    readings_path().write_text('{"version": 2}\n')
    with pytest.raises(oc.OpencliError, match="newer"):
        oc.limits()


def test_a_chat_says_once_that_it_nears_a_limit_and_that_it_pays(plan):
    chat = oc.Chat()
    reset = time.time() + 3600
    with pytest.warns(oc.ChatWarning) as heard:
        for used in (0.3, 0.92, 0.93, 1, 1):
            plan.add(Reply("On.", headers=plan_limits(used, resets_at=reset, overage=True)))
            chat.ask("Go")
    near, paying = (str(warning.message) for warning in heard)
    assert "five-hour limit is nearly used up. It resets" in near
    assert "paid extra usage" in paying and chat.notes == [paying]
    plan.add(Reply("On.", headers=plan_limits(0.01)))
    chat.ask("Go")
    assert not chat.notes


def test_a_map_stops_at_overage_unless_told_otherwise(plan, monkeypatch):
    plan.headers = plan_limits(1, overage=True)
    frame = mapped()
    assert len(asked(plan)) == 1 and frame.agent_answer.notna().sum() == 1
    assert all("Not run" in error and "overage=True" in error for error in frame.agent_error[1:])
    assert mapped().agent_answer.notna().sum() == 1 and len(asked(plan)) == 1
    assert mapped(overage=True).agent_error.isna().all() and len(asked(plan)) == 3

    plan.headers = {}
    monkeypatch.delenv("CLAUDE_CODE_OAUTH_TOKEN")
    monkeypatch.setenv("ANTHROPIC_API_KEY", plan.env["ANTHROPIC_API_KEY"])
    assert mapped().agent_error.isna().all()  # a key has no plan


def test_a_map_stops_at_its_ceiling_or_waits_there(plan):
    report(plan, 0.1, 0.85)
    assert "85% of your plan's weekly limit is used" in mapped(ceiling=0.8).agent_error[2]
    assert len(asked(plan)) == 1
    report(plan, 0.85, resets_at=(reset := int(time.time()) + 6))
    assert mapped(ceiling=0.8, wait_for_reset=True, timeout=4).agent_error.isna().all()
    assert asked(plan)[-3].at >= reset


def test_attempts_do_not_start_on_overage_but_a_person_can_go_on(plan, folder):
    (folder / "a.txt").write_text("a")
    report(plan, 1, overage=True)
    tries = oc.attempts("Work", n=2)
    assert list(tries.frame.status) == ["not started"] * 2 and len(asked(plan)) == 1
    assert "overage=True" in tries.frame.error[0]
    assert tries[0].chat.ask("Do it all the same").status == "done"
    assert list(oc.attempts("Work", n=1, overage=True).frame.status) == ["done"]


@pytest.mark.parametrize("options", [{"ceiling": 80}, {"ceiling": "80%"}, {"overage": "yes"}])
def test_a_bad_ceiling_is_refused(options, folder):
    with pytest.raises(oc.OpencliError, match=r"0\.8 for 80 %|True"):
        mapped(**options)
    with pytest.raises(oc.OpencliError, match=r"0\.8 for 80 %|True"):
        oc.Duty("job", "Work", folder=folder, schedule="every hour", **options).save()


@pytest.mark.parametrize("detached", [False, True])
def test_a_chat_goes_on_at_the_reset_within_its_turn_if_asked_to(plan, detached):
    chat = oc.Chat(wait_for_reset=True, detached=detached)
    chat.ask("Start")
    plan.add(refusal(5), Reply("Went on."))
    assert chat.ask("Go", timeout=3).text == "Went on." and len(chat.turns) == 2

    plan.add(refusal(86_400))
    turn = chat.send("Again")
    until(lambda: "Waiting for your plan's limit. It resets" in chat._link.state.activity)
    turn.stop()
    assert turn.status == "stopped"


def test_each_refusal_names_its_own_reset(plan):
    chat = oc.Chat()
    for seconds in (86_400, 3600):
        plan.add(refusal(seconds))
        assert chat.send("Go").wait().record.resets_at == pytest.approx(
            time.time() + seconds, abs=30
        )


def test_a_duty_is_held_at_its_ceiling_and_made_up_at_the_reset(plan, folder):
    report(plan, 0.85)
    duty = oc.Duty("job", "Work", folder=folder, schedule="every hour", ceiling=0.8).save()
    with store.editing("job") as state:
        state.start = state.served_until = time.time() - 4000
    (run,) = run_due()
    assert run.status == "held" and "the ceiling is 80%" in run.error and len(asked(plan)) == 1
    assert duty.next_run == oc.limits().resets_at[0]
    oc.Duty("job", ceiling=0.9).save()
    assert [run.status for run in run_due()] == ["done"]
    assert duty.next_run.timestamp() > time.time() and oc.duties().ceiling[0] == 0.9


def test_a_duty_swaps_its_ceiling_for_overage_and_back(folder):
    oc.Duty("job", "Work", folder=folder, schedule="every hour", ceiling=0.8).save()
    duty = oc.Duty("job", overage=True).save()
    assert (duty.ceiling, duty.overage) == (1, True)
    duty = oc.Duty("job", ceiling=0.5).save()
    assert (duty.ceiling, duty.overage) == (0.5, False)


windows = st.builds(Window, st.floats(0, 1), st.sampled_from([1.0, 4e9, 5e9]))


@given(st.dictionaries(st.sampled_from(["five_hour", "seven_day"]), windows), st.floats(0.01, 0.99))
def test_work_is_held_until_every_window_is_below_the_ceiling(known, ceiling):
    hold = hold_on(Reading(1, seen_at=0, home="", account="", windows=known), ceiling, "")
    resets = [each.resets_at for each in known.values() if each.used >= ceiling]
    assert (hold.until if hold else 1.0) == max(resets, default=1.0)
