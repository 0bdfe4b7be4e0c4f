"""Every release opens the duties that version 2 stored. Never change the samples."""

import json
import shutil
from pathlib import Path

import opencli_nb as oc
from opencli_nb.saved import duties

SAMPLES = Path(__file__).parent


def test_a_refused_run_a_time_zone_and_an_answer_from_a_chat():
    shutil.copytree(SAMPLES / "2/duties", duties.duties_folder())
    duty = oc.load_duty("stock")
    assert duty.schedule_text == "At 07:30 on Monday through Friday (Europe/Dublin)"
    assert [(run.status, run.refused) for run in duty.history()] == [
        ("escalated", 0),
        ("refused", 1),
    ]
    question = duties.load_state("stock").question
    assert (question.answer, question.reply) == ("Yes.", "Scripted reply.")


def test_a_duty_of_version_1_is_raised_once_it_changes():
    shutil.copytree(SAMPLES / "1/state/duties", duties.duties_folder())
    before = json.loads(duties.state_path("stock").read_bytes())
    oc.Duty("stock").notes = "New."
    after = json.loads(duties.state_path("stock").read_bytes())
    added = {"folder": None, "hosts": [], "connectors": [], "ceiling": 1, "overage": False}
    assert (after["version"], after["plan"]) == (2, before["plan"] | added)
    assert len(oc.duty_runs("stock")) == 2
