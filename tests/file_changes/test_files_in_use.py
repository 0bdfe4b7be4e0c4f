"""Looking at files that the user's own process has open, and at many folders in one process."""

import mmap
import sqlite3
import subprocess
import sys
import time
import weakref
from contextlib import closing

import pytest

from opencli_nb import RevertError, workers
from opencli_nb.file_changes import tree
from opencli_nb.file_changes.snapshots import snapshots_of
from tests.agents import Tools, write
from tests.waiting import until

COUNT = "import sqlite3; print(*sqlite3.connect('a.db').execute('select count(*) from t'))"


def test_a_database_keeps_its_locks_and_so_its_rows(folder):
    tools = Tools(folder)
    with closing(sqlite3.connect("a.db", isolation_level=None)) as database:
        database.executescript("pragma journal_mode=wal; create table t(x)")
        # Whoever takes itself for the last connection deletes the log as it closes.
        tools.turn(f'{sys.executable} -c "{COUNT}"')
        database.execute("insert into t values (1)")
        assert subprocess.check_output([sys.executable, "-c", COUNT], text=True) == "(1,)\n"


@pytest.mark.skipif(sys.platform != "linux", reason="locks are asked for only on Linux")
def test_a_revert_leaves_the_files_of_an_open_database(folder):
    tools = Tools(folder)
    with closing(sqlite3.connect("a.db", isolation_level=None)) as database:
        database.executescript("pragma journal_mode=wal; create table t(x)")
        with tools.running(command="load"):
            database.execute("insert into t values (1)")
            write(folder, {"report.txt": "1 row"})
        with pytest.raises(RevertError, match=r"a\.db-wal\. .* with SQL") as refusal:
            tools.tracker.revert(tools.finish())
    assert refusal.value.restorable == ["report.txt"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says what is open")
def test_a_revert_waits_for_a_connection_that_holds_no_lock(folder):
    tools = Tools(folder)
    with closing(sqlite3.connect("a.db", isolation_level=None)) as database:
        database.execute("create table t(x)")
        with tools.running(command="load"):
            database.execute("insert into t values (1)")
        turn = tools.finish()
        with pytest.raises(RevertError, match=r"a\.db\. Close that connection"):
            tools.tracker.revert(turn)
    tools.tracker.revert(turn)
    assert subprocess.check_output([sys.executable, "-c", COUNT], text=True) == "(0,)\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says what is open for writing")
def test_every_write_to_the_same_page_of_a_mapped_file(folder):
    if subprocess.getoutput("stat -f -c %T .") == "tmpfs":
        pytest.skip("its pages never go to a disk")
    file = folder / "array"
    write(folder, {"array": b"000"})
    tools = Tools(folder)
    with file.open("r+b") as opened, mmap.mmap(opened.fileno(), 0) as memory:
        memory[0] = ord("1")
        until(lambda: time.time() - file.stat().st_ctime > 0.05)  # or it is read again anyway
        with tools.running(command="fill"):
            memory[1] = ord("2")
        tools.tracker.revert(tools.finish())
    assert file.read_bytes() == b"100"


def test_a_folder_in_use_has_the_same_snapshots_and_the_others_are_let_go(folder, tmp_path):
    in_use = snapshots_of(folder)
    left = weakref.ref(snapshots_of(tmp_path))
    for number in range(40):
        snapshots_of(tmp_path / str(number))
    assert snapshots_of(folder) is in_use
    assert left() is None


def test_a_listing_that_is_out_of_use_is_dropped(monkeypatch):
    left = weakref.ref(tree._kept_tree("/one", frozenset(), True))
    assert left()
    monkeypatch.setattr(workers, "IDLE_SECONDS", -1)
    tree._kept_tree("/another", frozenset(), True)
    assert left() is None
