import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import opencli_nb
from opencli_nb import workers
from opencli_nb.transcripts.status import is_alive
from tests.waiting import until

MANY = workers.FEW_FILES + 1
UNGUARDED_SCRIPT = """
import os, sys
from opencli_nb import workers
print(workers.call(1000, os.getpid), flush=True)
sys.stdin.read()
"""


def test_a_worker_is_kept_and_is_out_of_reach_of_an_interrupt():
    pid = workers.call(MANY, os.getpid)
    assert workers.call(MANY, os.getpid) == pid != workers.call(1, os.getpid) == os.getpid()
    assert os.getpgid(pid) != os.getpgid(0)


def test_an_error_reaches_the_caller(tmp_path):
    with pytest.raises(FileNotFoundError):
        workers.call(MANY, os.stat, tmp_path / "missing")
    with pytest.raises(FileNotFoundError):
        list(workers.share(os.stat, [bytes(tmp_path / "missing")], lambda: None))


def test_a_killed_worker_is_replaced():
    killed = workers.call_in_the_same(os.getpid)
    os.kill(killed, signal.SIGKILL)
    assert workers.call_in_the_same(os.getpid) not in (killed, os.getpid())


def test_an_idle_worker_ends_but_not_a_busy_one(monkeypatch):
    monkeypatch.setattr(workers, "IDLE_SECONDS", 1)
    worker = workers.Worker(lasting=True)
    worker.call(time.sleep, 1.2)
    until(lambda: worker._process.poll() is not None)
    worker.stop()


def test_a_forked_process_has_workers_of_its_own():
    script = """
import os
from opencli_nb import workers
parents = workers.call_elsewhere(os.getpid)
if not os.fork():
    raise SystemExit(workers.call_elsewhere(os.getpid) == parents)
assert os.wait()[1] == 0 and workers.call_elsewhere(os.getpid) == parents
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_jobs_are_done_here_if_no_worker_starts(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/no/python")
    assert dict(workers.share(len, [b"a", b"bc", b""], lambda: None)) == {0: 1, 1: 2, 2: 0}


def test_modules_of_the_current_folder_are_not_loaded(folder, monkeypatch):
    (folder / "colorsys.py").write_text("raise ValueError")
    monkeypatch.setattr(sys, "path", ["", ".", str(folder), *sys.path])
    before = set(psutil.Process().children())
    [(_, path)] = workers.share(eval, [b"__import__('colorsys').__file__"], lambda: None)
    assert not path.startswith(str(folder))
    assert set(psutil.Process().children()) <= before


def test_a_checkout_is_preferred_to_an_installed_version_as_in_the_parent(tmp_path, monkeypatch):
    (tmp_path / "opencli_nb").mkdir()
    (tmp_path / "opencli_nb/__init__.py").touch()
    monkeypatch.chdir(Path(opencli_nb.__file__).parents[1])
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), *sys.path])
    job = b"__import__('opencli_nb').__file__"
    assert dict(workers.share(eval, [job], lambda: None)) == {0: opencli_nb.__file__}


def test_a_script_is_not_run_again_and_leaves_no_orphan(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script], **pipes) as parent:
        pid = int(parent.stdout.readline())
        assert [child.pid for child in psutil.Process(parent.pid).children(recursive=True)] == [pid]
        parent.kill()
    until(lambda: not is_alive(pid))
