"""A listing that follows the system's events is the one that a walk would give."""

import mmap
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opencli_nb.file_changes import walk as reading
from opencli_nb.file_changes import watching
from opencli_nb.file_changes.survey import Survey, apply_changes, updated
from opencli_nb.file_changes.tree import Request, Tree, walk
from tests.agents import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of changes")


class Follower:
    """Keeps a copy of the listing from the updates alone."""

    def __init__(self, folder):
        self.folder = folder
        self.tree = Tree(str(folder), frozenset(), True)
        self.token = 0
        self.stamps, self.others = {}, {}
        self.look()

    def look(self):
        update = self.tree.look(Request(100_000, self.token, watch=True, suspects=()))
        assert update.is_watched
        assert update.is_whole == (not self.token)
        self.token = update.token
        apply_changes(self.stamps, update.stamps)
        apply_changes(self.others, update.others)
        return set(update.stamps)

    def check(self):
        changed = self.look()
        assert (self.stamps, self.others) == walk(str(self.folder), frozenset(), 100_000, True)
        return changed


def remove(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def append(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write("more\n")


def replace_folder(path):
    shutil.rmtree(path)
    append(path / "a" / "b")


ACTIONS = {
    "append": lambda path, _: append(path),
    "append again": lambda path, _: append(path),
    "make a folder": lambda path, _: path.mkdir(parents=True),
    "remove": lambda path, _: remove(path),
    "replace a folder": lambda path, _: replace_folder(path),
    "move": lambda path, other: path.rename(other),
    "move out": lambda path, _: path.rename(Path("../away").resolve()),
    "move in": lambda path, _: Path("../away").resolve().rename(path),
    "write outside": lambda *_: append(Path("../away/a").resolve()),
    "copy": lambda path, other: other.is_relative_to(path) or shutil.copytree(path, other, True),
    "empty": lambda path, _: os.truncate(path, 0),
    "permit": lambda path, _: path.chmod(path.stat().st_mode ^ 0o010),
    "link": lambda path, other: other.hardlink_to(path),
    "point": lambda path, _: path.symlink_to("nowhere/at/all"),
}
NAMES = ["a", "a", "a", "b", "b", ".venv", ".cache", ".claude", ".git", "lib", "__pycache__"]
NAMES += ["pyvenv.cfg", "CACHEDIR.TAG", "conda-meta", reading.RECORDING_HEADER]
paths = st.lists(st.sampled_from(NAMES), min_size=1, max_size=3).map("/".join)
steps = st.tuples(st.sampled_from(sorted(ACTIONS)), paths, paths)


@pytest.mark.parametrize("room", [1000, 2])
@settings(max_examples=150)
@given(st.lists(st.lists(steps, min_size=1, max_size=5), min_size=3, max_size=10))
def test_after_any_changes(room, rounds):
    with tempfile.TemporaryDirectory() as top, pytest.MonkeyPatch.context() as patch:
        folder = Path(top).resolve() / "project"
        write(folder, {"a/a/a": "1", "a/b": "2", "b/a/b": "3", "b/lib/a": "4"})
        patch.chdir(folder)
        patch.setattr(watching, "_OUR_SHARE", int(watching._ALLOWANCE.read_text()) // room)
        follower = Follower(folder)
        for actions in rounds:
            for action, path, other in actions:
                with suppress(OSError):
                    ACTIONS[action](folder / path, folder / other)
                if action == "link":  # one that goes again before a look is left to the audit
                    follower.check()
            follower.check()


@pytest.fixture
def follower(folder):
    write(folder, {f"part-{n % 10}/{n}.csv": "0" * 8192 for n in range(100)})
    for path in folder.rglob("*.csv"):
        os.utime(path, (1, 1))  # so that a write changes the time at once
    return Follower(folder.resolve())


def test_only_what_changed_is_looked_at(follower, folder, monkeypatch):
    looked_at = []
    status = reading._status
    monkeypatch.setattr(reading, "_status", lambda path: looked_at.append(path) or status(path))
    monkeypatch.setattr(reading.FolderReader, "read", lambda *_: pytest.fail("a folder is listed"))
    append(folder / "part-3/3.csv")
    assert follower.look() == {"part-3/3.csv"}
    assert looked_at == [bytes(folder.resolve() / "part-3/3.csv")]


def test_more_events_than_the_system_queues(follower, folder):
    most = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    for number in range(most + 1):  # in turn, as a repeated event counts once
        os.utime(folder / f"part-{number % 2}/{number % 2}.csv")
    append(folder / "part-3/3.csv")
    append(folder / "new/deep/file")
    assert {"part-3/3.csv", "new/deep/file"} <= follower.check()
    append(folder / "new/deep/file")
    assert follower.check() == {"new/deep/file"}


@pytest.mark.parametrize("stays", ["mapped", "open"])
def test_a_write_through_memory_to_a_file_that_is_not_closed(follower, folder, stays):
    with (folder / "part-3/3.csv").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        assert not follower.check()
        memory[0] = ord("1")
        (file if stays == "mapped" else memory).close()
        assert follower.check() == {"part-3/3.csv"}


def test_a_write_through_a_link_from_beyond_the_folder(folder, tmp_path):
    write(folder, {"data.csv": "1\n"})
    (tmp_path / "link").hardlink_to(folder / "data.csv")
    follower = Follower(folder.resolve())
    append(tmp_path / "link")
    assert follower.check() == {"data.csv"}


def test_a_folder_above_is_exchanged(tmp_path):
    write(tmp_path, {"above/project/a": "1", "other/project/b": "2"})
    follower = Follower(tmp_path.resolve() / "above/project")
    subprocess.run("mv above old && mv other above", shell=True, cwd=tmp_path, check=True)
    assert follower.check() == {"a", "b"}


def test_a_disk_that_others_can_write_to_is_not_watched(folder, monkeypatch):
    monkeypatch.setattr(watching, "_LOCAL_DISKS", frozenset())
    tree = Tree(str(folder.resolve()), frozenset(), True)
    assert not tree.look(Request(10, watch=True, suspects=())).is_watched


versions = st.dictionaries(st.sampled_from("abcdef"), st.sampled_from(["1", "2", None]))


@given(st.lists(st.tuples(versions, st.booleans())))
def test_surveys_behave_as_dictionaries(steps):
    seen = [(Survey(), {})]
    for changes, compact in steps:
        survey = seen[-1][0].with_changes(changes)
        seen.append((survey.compacted() if compact else survey, updated(seen[-1][1], changes)))
    last, expected = seen[-1]
    for survey, files in seen:
        assert survey.whole() == files
        assert survey.differing(last) == {path for path, _ in files.items() ^ expected.items()}
