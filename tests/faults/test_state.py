"""The stored state on a disk that cannot be written, and under two processes at once."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.config.settings import load_settings
from opencli_nb.saved.titles import load_labels
from tests.histories import talk

SAMPLES = Path(__file__).parents[1] / "formats/1"

UNWRITABLE = """
import contextlib, pathlib, shutil, sys, pytest, opencli_nb as oc
from click.testing import CliRunner
from opencli_nb import places
from opencli_nb.cli import main
from opencli_nb.config.settings import save_settings

source, cause, home = pathlib.Path(sys.argv[1]), sys.argv[2], places.state_home()
if cause == "No space":
    shutil.copytree(source / "state", home, dirs_exist_ok=True)
    with contextlib.suppress(OSError):
        (home / "filler").write_bytes(bytes(2_000_000))
    with pytest.warns(UserWarning, match="not in the recording"):
        assert oc.map(["a"], "{value}", record=home / "map").agent_answer.tolist() == ["OK."]

def contents():
    return {path: path.read_bytes() for path in home.rglob("*.json*") if path.stat().st_size}

before, run = contents(), oc.Run(source / "recording")
for write in (
    oc.Department("Ops").save, oc.Duty("stock").run, oc.Duty("stock").resume,
    oc.Duty("total").remove, oc.undo_tidy, lambda: save_settings(mode="read"),
    lambda: oc.export(run, home / "a.html"), lambda: oc.export(run, home / "a.zip"),
    lambda: oc.to_parquet(home / "data"),
):
    with pytest.raises(oc.OpencliError, match=f"Cannot write.*{cause}"):
        write()
for command, status in {"duties": 0, "duties runs": 0, "brief": 1, "duties run stock": 1}.items():
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert (result.exit_code, cause in result.output) == (status, bool(status)), result.output
after = contents()
assert all(after[path].startswith(content) for path, content in before.items())
assert len(oc.duty_runs()) == 3 and not list(home.rglob("*.tmp"))
"""

WRITER = """
import sys, opencli_nb as oc
from opencli_nb.saved.titles import editing_labels
from opencli_nb.config.settings import save_settings

me, setting = sys.argv[1:]
oc.sessions, oc.Duty
print(flush=True), input()
for number in range(1, 11):
    oc.Duty(f"{me}{number}", "Look.", department=oc.Department(f"{me}{number}").save(),
            schedule="daily").save()
    with editing_labels() as labels:
        labels["shared"].title += me
    save_settings(**{setting: 100 + number})
    assert len(oc.messages()) == 2
oc.archive(), oc.brief()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="mounts are made with bubblewrap")
@pytest.mark.parametrize("cause", ["Read-only", "No space"])
def test_a_write_that_fails_says_why_and_loses_nothing(cause, model, folder):
    (home := places.state_home()).mkdir(parents=True)
    source = shutil.copytree(SAMPLES, folder.parent / "samples")
    (source / "state/settings.toml").unlink()
    full = ["--size", "1000000", "--tmpfs"]
    mount = full if cause == "No space" else ["--ro-bind", source / "state"]
    script = [sys.executable, "-c", UNWRITABLE, source, cause]
    subprocess.run(["bwrap", "--dev-bind", "/", "/", *mount, home, *script], check=True)


def test_two_processes_lose_none_of_each_others_changes(folder):
    talk("Hello")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, *own], **pipes)
        for own in (("a", "idle_minutes"), ("b", "dashboard_days"))
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
        assert writer.returncode == 0
    assert len(oc.departments()) == len(oc.duties()) == 20
    assert sorted(load_labels()["shared"].title) == [*"a" * 10, *"b" * 10]
    assert (load_settings().idle_minutes, load_settings().dashboard_days) == (110, 110)
