"""The service's start, its end, its command, and what it does for JupyterLab."""

import plistlib
import secrets
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.catalog.overview import overview
from opencli_nb.chat.remote.service import log_path, socket_path
from opencli_nb.saved import duties as store
from opencli_nb.service.control import service_process, service_status
from opencli_nb.service.installing import entry_for
from opencli_nb.testing import Reply, tool_use
from opencli_nb.views.dashboard.duties_pane import overview as duties_overview
from tests.chats import hold_back
from tests.launcher import COMMAND, launched
from tests.model_requests import asked
from tests.processes import alive, family_with_sleep
from tests.waiting import until

SLEEP = tool_use("Bash", command="sleep 600")


def command(*words, check=True):
    ended = subprocess.run([COMMAND, "service", *words], capture_output=True, text=True)
    assert (ended.returncode == 0) == check, ended.stderr
    return ended.stdout + ended.stderr


@contextmanager
def plain_jupyter():
    options = ["--allow-root", "--ip=127.0.0.1", f"--port={20000 + secrets.randbelow(10000)}"]
    with launched("env", "-u", "TMPDIR", sys.executable, "-m", "jupyterlab", *options):
        until(lambda: (now := service_status()) and now.keepers, 60)
        yield


def test_starts_at_once_give_one_service_which_goes_when_idle(model, folder, program):
    programs = [program() for _ in range(3)]
    for each in programs:
        each.start("with oc.Chat(detached=True) as chat: chat.ask('Hi')")
    for each in programs:
        each.exit()
    assert len(asked(model)) == 3 and log_path().read_text().count("Started") == 1
    service = service_process()
    until(lambda: not alive([service]), 30)
    assert not socket_path().exists() and "not running" in command("status")


def test_status_lists_the_work_and_stop_ends_it(model, folder):
    assert "not running" in command("stop")
    model.add(Reply(SLEEP), Reply(tool_use("Write", file_path="a.txt", content="x")))
    working = oc.Chat(detached=True, mode="sandbox").send("Train the \x1b[2Jmodel")
    service = service_process()
    family = until(lambda: family_with_sleep(service.pid), 60)
    asking = oc.Chat(detached=True)
    asking.send("Write it")
    until(lambda: asking.requests, 60)
    said = command("status")
    assert f"process {service.pid}" in said and f"Log: {log_path()}" in said
    assert "model" in said and "working" in said and "\x1b" not in said
    assert "Write it" in said and "waiting for you" in said
    assert "That cut off:" in command("stop") and not alive([service, *family])
    assert working.wait(30).record.cut_off and not asking.requests


def test_one_of_another_version_can_be_stopped(model, folder):
    oc.Chat(detached=True).ask("Hi")
    service = service_process()
    newer = "import opencli_nb as oc, opencli_nb.cli as c; oc.__version__ = '9.0'; c.main()"
    asked_newer = subprocess.run(
        [sys.executable, "-c", newer, "service", "status"], capture_output=True, text=True
    )
    assert "this is 9.0" in asked_newer.stderr and "Traceback" not in asked_newer.stderr
    subprocess.run([sys.executable, "-c", newer, "service", "stop"], check=True)
    assert not alive([service])


def test_one_that_cannot_start_says_why(model, folder, tmp_path, monkeypatch):
    (tmp_path / "filelock.py").write_text("raise ImportError('a broken package')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    chat = oc.Chat(detached=True)
    with pytest.raises(oc.OpencliError, match=r"did not start \(ImportError: a broken package"):
        chat.send("Hi")
    monkeypatch.delenv("PYTHONPATH")
    assert chat.ask("Hi").text == "OK." and len(chat.turns) == 1


def test_under_plain_jupyterlab_duties_run_and_the_cache_is_filled(model, hourly, let_pass, log):
    hourly("damaged")
    store.state_path("damaged").write_text("{")
    let_pass(duty := hourly(), 1)
    assert "Nothing is running duties" in duties_overview().duties[0].stranded
    with plain_jupyter():
        until(lambda: duty.last_run and duty.last_run.finished, 90)
        assert (duty.last_run.status, duty.last_run.error) == ("done", "")
        assert not duties_overview().duties[0].stranded
        until(lambda: list(places.cache_home().glob("catalog/*/index")), 90)

        killed = service_process()
        killed.kill()
        until(lambda: (now := service_status()) and now.pid != killed.pid and now.keepers)
        assert log_path().read_text().count("'damaged' cannot run") in (1, 2)  # once by each
        command("stop")
        assert duties_overview().duties[0].stranded
    assert len(asked(model)) == 1 and not service_process()


def test_a_run_can_be_watched_and_outlives_who_started_it(model, hourly, program, ops):
    model.add(Reply(tool_use("Write", file_path="report.md", content="x")))
    go_on = hold_back(model, Reply("Reported."))
    duty = hourly()
    program().run("oc.Duty('check').start()").exit()
    until(lambda: len(asked(model)) == 2, 60)
    chat = duty.last_run.chat()
    assert (chat.status, chat.notes) == ("working", [])
    assert "The duty check: running" in command("status")
    go_on()
    until(lambda: duty.last_run.status == "done")
    turn = chat.turns[0].wait()
    assert turn.changes.path.tolist() == ["report.md"]
    until(lambda: [row.status for row in overview()] == ["resting"])
    assert not chat.notes and turn.revert().restored == ["report.md"]
    assert not (ops.folder / "report.md").exists()


@pytest.mark.parametrize(("end", "status"), [("kill", "crashed"), ("terminate", "stopped")])
def test_a_run_that_the_service_takes_with_it_is_recorded(model, hourly, end, status):
    model.add(Reply("Too late.", delay=120))
    run = hourly().start()
    until(lambda: asked(model), 60)
    getattr(service_process(), end)()
    assert run.result(30).status == status and run.result().failed


def test_quitting_the_launcher_says_who_is_still_at_work(model, folder):
    model.add(Reply("Later.", delay=120))
    with launched(COMMAND, "--no-demo", str(folder)) as server:
        chat = oc.Chat(detached=True)
        chat.send("Train the model")
        until(lambda: service_status().keepers)
    assert "Still at work in the background:\n  Train the model" in server.log.read_text()
    assert "Task was destroyed" not in server.log.read_text()
    assert chat.status == "working"


def test_the_installed_entry_keeps_duties_running(model, hourly, let_pass, home, monkeypatch):
    (tools := home / "100% bin").mkdir()
    (tools / "systemctl").write_text(f'#!/bin/sh\necho "$@" >> {home}/called\n')
    (tools / "systemctl").chmod(0o700)
    monkeypatch.setenv("PATH", str(tools), prepend=":")
    assert "To undo that" in command("install")
    assert "--user enable --now opencli-nb.service" in (home / "called").read_text()
    unit = (home / ".config/systemd/user/opencli-nb.service").read_text()
    assert "100%% bin" in unit and "ANTHROPIC" not in unit
    start = next(line for line in unit.splitlines() if line.startswith("ExecStart="))
    agent = plistlib.loads(entry_for("darwin").content)
    assert shlex.split(start.partition("=")[2]) == agent["ProgramArguments"]

    let_pass(duty := hourly(), 1)
    with subprocess.Popen(agent["ProgramArguments"]) as kept:
        try:
            until(lambda: duty.last_run and duty.last_run.status == "done", 90)
        finally:
            said = command("stop")
    assert kept.returncode == 0  # so that systemd does not start it again
    assert "No duty runs on time" in said


def test_install_without_systemd_says_what_else_to_do(home, monkeypatch):
    if shutil.which("systemctl"):
        monkeypatch.setenv("PATH", str(home))
    assert "have cron call `opencli-nb duties run`" in command("install", check=False)
