"""Every release opens the attempts that version 1 stored. Never change the samples."""

import shutil
from pathlib import Path

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.attempting.records import records_home

SAMPLES = Path(__file__).parent / "3/attempts"


def test_one_that_was_applied_and_one_that_was_discarded(tmp_path):
    shutil.copytree(SAMPLES / "attempts", records_home())
    shutil.copytree(SAMPLES / "copies", places.copies_home())
    folder = tmp_path / "shop-sample"
    folder.mkdir()
    (folder / "a.txt").write_text("one\n")
    (path,) = records_home().glob("*/attempts.json")
    path.write_text(path.read_text().replace("/home/sample", str(tmp_path)))

    tries = oc.load_attempts(folder=folder)
    assert tries[1].check.status == "passed" and "+one" in tries[1].changes["diff"][0]
    assert tries[1].revert().restored == ["a.txt"]
    assert (folder / "a.txt").read_text() == "old\n"
    tries[0].apply()
    assert (folder / "a.txt").read_text() == "zero\n"
