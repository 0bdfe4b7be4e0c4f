"""Version 1 of a plan's readings."""

from pathlib import Path

import opencli_nb as oc
from opencli_nb.agent.plan_readings import readings_path


def test_it_opens_whole(config):
    sample = (Path(__file__).parent / "2/limits/limits.jsonl").read_text()
    readings_path().parent.mkdir(parents=True)
    readings_path().write_text(sample.replace("/home/me/.claude", str(config)))
    (row,) = oc.limits(history=True).itertuples()
    assert (row.window, row.used, row.resets_at.timestamp()) == ("five_hour", 0.92, 1798953225)
