"""Damaged transcripts and recordings. `pytest --soak` tries many more."""

import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import pytest

import opencli_nb as oc
from tests.transcript_lines import Transcript


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("target", "cases"), [("transcripts", 15), ("recording", 50), ("zip", 150)]
)
def test_damage_gives_a_result_or_a_clear_error(target, cases, folder, request, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    cases *= 40 if request.config.getoption("--soak") else 1
    subprocess.run([sys.executable, "-m", "tests.faults.fuzz", target, "0", str(cases)], check=True)


def test_a_call_without_an_id_can_be_read_in_full(home):
    call = {"type": "tool_use", "name": "Bash", "input": {"command": "ls"}}
    Transcript(home / ".claude").turn(answer=call)
    assert oc.tool_calls(full=True).input.tolist() == [{"command": "ls"}]


@pytest.mark.parametrize("number", ["9" * 5000, "1e999"], ids=["long", "infinite"])
def test_a_call_beside_an_impossible_number_can_be_read_in_full(number, home):
    log = Transcript(home / ".claude")
    log.turn(answer={"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "ls"}})
    *earlier, last = log.path.read_text().splitlines()
    damaged = f'{last[:-1]},"uuid":{number},"toolUseResult":[{number}]}}'
    log.path.write_text("\n".join([*earlier, damaged, ""]))
    assert oc.tool_calls(full=True).input.tolist() == [{"command": "ls"}]


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zip_that_hides_its_size_is_never_inflated(method, folder):
    with zipfile.ZipFile("a.zip", "w", method) as archive:
        archive.writestr("opencli-run.json", bytes(20_000_000))
        archive.filelist[0].file_size = 10
    open_run = oc.Run
    tracemalloc.start()
    try:
        with pytest.raises(oc.ReplayError):
            open_run("a.zip")
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
