import subprocess
import sys
import threading
import time

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opencli_nb as oc
from opencli_nb.duty import prompt as duty_prompt
from opencli_nb.duty import scheduler
from opencli_nb.duty.run import folder_of
from opencli_nb.duty.scheduler import run_due
from opencli_nb.testing import Reply
from tests.model_requests import asked
from tests.waiting import until

COMMAND = [sys.executable, "-m", "opencli_nb.cli", "duties", "run"]


def test_schedulers_side_by_side_make_up_missed_runs_once(model, hourly, let_pass):
    let_pass(hourly(), 50)
    hourly("later")
    commands = [subprocess.Popen(COMMAND, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    said = sorted(command.communicate(timeout=120)[0] for command in commands)
    assert [command.returncode for command in commands] == [0, 0, 0]
    assert said[:2] == ["", ""]
    assert "done" in said[2]
    assert len(asked(model)) == 1
    assert oc.duty_runs().duty.tolist() == ["check"]
    assert oc.Duty("check").next_run.timestamp() > time.time()


@pytest.mark.parametrize(("end", "status"), [("kill", "crashed"), ("terminate", "stopped")])
def test_the_end_of_a_scheduler_is_recorded(model, hourly, let_pass, end, status):
    model.add(Reply("Too late.", delay=120))
    let_pass(duty := hourly(), 1)
    with subprocess.Popen(COMMAND) as command:
        until(lambda: asked(model) and duty.last_run.session_id, timeout=90)
        children = psutil.Process(command.pid).children(recursive=True)
        assert duty.status == "running"
        getattr(command, end)()
    assert (duty.status, duty.last_run.status) == ("scheduled", status)
    assert duty.last_run.failed
    until(lambda: all(gone(child) for child in children))
    assert duty.last_run.chat().turns[0].record.prompt.startswith("Look around.")


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@settings(max_examples=8)
@given(
    departments=st.lists(st.integers(0, 5), min_size=1, max_size=9), schedulers=st.integers(1, 3)
)
def test_each_due_duty_runs_once(departments, schedulers, tmp_path_factory, let_pass, monkeypatch):
    """The scheduler's own rules, with a quick function in the place of each run's chat."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    started, at_work, crowds = [], [], []

    def perform(run):
        started.append(run.plan.name)
        at_work.append(folder_of(run.plan))
        time.sleep(0.01)
        crowds.append(list(at_work))
        at_work.remove(folder_of(run.plan))
        return ""

    monkeypatch.setattr(duty_prompt, "perform", perform)
    names = [f"d{index}" for index in range(len(departments))]
    for name, number in zip(names, departments, strict=True):
        department = oc.Department(f"D{number}").save()
        place = {"department": department} if int(name[1:]) % 2 else {"folder": department.folder}
        let_pass(oc.Duty(name, "Go.", schedule="1h", **place).save(), 3)
    threads = [threading.Thread(target=lambda: list(run_due())) for _ in range(schedulers)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(started) == names
    assert oc.duty_runs().status.tolist() == ["done"] * len(names)
    if schedulers == 1:
        assert all(len(set(crowd)) == len(crowd) <= scheduler.AT_ONCE for crowd in crowds)
