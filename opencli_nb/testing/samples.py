"""Earlier conversations for the demo's dashboard and tables.

The real `claude` holds each one with a scripted model, so they can be read and resumed like any
other. Then their dates are moved back, to spread them over three weeks.
"""

import os
import re
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.files import SHARED, write_atomically
from opencli_nb.testing import ModelRequest, Reply, ScriptedModel, tool_use
from opencli_nb.testing.scenes import Scene, play, read_exchange
from opencli_nb.transcripts.locate import conversations_in

_FILES = {
    "churn-model/features.py": (
        'FEATURES = ["tenure", "plan", "tickets", "cancelled_at"]\nTARGET = "churned"\n'
    ),
    "churn-model/scores.csv": "fold,auc\n1,0.998\n2,0.997\n3,0.999\n",
    "nightly-etl/load.py": (
        "from datetime import datetime\n\n\ndef day_of(stamp):\n"
        "    return datetime.fromisoformat(stamp).date()\n"
    ),
    "nightly-etl/run.log": (
        "02:00 loaded 18204 rows\n02:01 WARNING 312 rows fall on the wrong day\n02:03 done\n"
    ),
}
_TOOLS = "Read,Edit(./**),Bash(python *),Bash(grep *),TaskCreate,TaskUpdate"


def _bash(command: str, description: str) -> Json:
    return tool_use("Bash", command=command, description=description)


def _leak(folder: Path) -> Scene:
    features = str(folder / "features.py")
    yield Reply("A score that good usually means a leak.", _bash("cat scores.csv", "Scores"))
    yield Reply(tool_use("Read", file_path=features))
    yield Reply(
        "`cancelled_at` is filled in only after a customer has left.",
        tool_use("Edit", file_path=features, old_string=', "cancelled_at"', new_string=""),
    )
    yield Reply(
        "It was a **leak**: `cancelled_at` gives the answer away. I took it out of `FEATURES`. "
        "Expect a much lower score, and a true one, after retraining."
    )


def _model_card(folder: Path) -> Scene:
    for subject in ("List the features", "Add the scores after retraining", "Describe known gaps"):
        yield Reply(tool_use("TaskCreate", subject=subject, description=subject))
    card = "# Churn model\n\nPredicts `churned` from tenure, plan and support tickets.\n"
    yield Reply(tool_use("Write", file_path=str(folder / "MODEL_CARD.md"), content=card))
    yield Reply(tool_use("TaskUpdate", taskId="1", status="completed"))
    yield Reply("`MODEL_CARD.md` lists the features. The rest has to wait for the retraining.")


def _warnings(folder: Path) -> Scene:
    yield Reply(_bash("grep ERROR run.log old.log", "Look for errors"))
    yield Reply("There is no `old.log`.", _bash("grep -n WARNING run.log", "Look for warnings"))
    yield Reply("It finished, with one warning: **312 of 18,204 rows fall on the wrong day**.")


def _time_zones(folder: Path) -> Scene:
    load = str(folder / "load.py")
    yield Reply(tool_use("Read", file_path=load))
    yield Reply(
        "`day_of` takes the date in the sender's time zone, and the warehouse counts in UTC.",
        tool_use(
            "Edit", file_path=load, old_string="import datetime", new_string="import UTC, datetime"
        ),
    )
    yield Reply(
        tool_use("Edit", file_path=load, old_string=".date()", new_string=".astimezone(UTC).date()")
    )
    check = "python -c \"import load; print(load.day_of('2026-03-01T23:30-05:00'))\""
    yield Reply(_bash(check, "Try a late evening in New York"))
    yield Reply("Fixed: 23:30 in New York on 1 March now falls on **2 March**, as it does in UTC.")


def _count_refunds(folder: Path) -> Scene:
    count = yield Reply(_bash("grep -c refunded orders.csv", "Count refunded orders"))
    yield Reply(f"**{count.text.strip()}** of the 120 orders were refunded.")


def _explain(folder: Path) -> Scene:
    yield Reply(tool_use("Read", file_path=str(folder / "report.py")))
    yield Reply(
        "It adds up `amount` for each `region` and prints the largest first. It uses `Decimal`, "
        "so cents are exact. It never looks at `status`, which is worth a second look."
    )


class _Sample(NamedTuple):
    days_ago: float
    project: str
    model: str
    prompt: str
    scene: Callable[[Path], Scene]


_SAMPLES = (
    _Sample(19.2, "shop", "haiku", "Explain what report.py does", _explain),
    _Sample(12.1, "churn-model", "opus", "An AUC of 0.998 looks too good. Why?", _leak),
    _Sample(6.3, "nightly-etl", "haiku", "Did last night's load go well?", _warnings),
    _Sample(5.9, "nightly-etl", "opus", "Fix the rows that land on the wrong day", _time_zones),
    _Sample(1.1, "churn-model", "sonnet", "Start a model card for the churn model", _model_card),
    _Sample(0.1, "shop", "sonnet", "How many orders were refunded?", _count_refunds),
)


def write(claude: Path, workspace: Path, environment: Mapping[str, str]) -> None:
    """Add the samples to the config directory that `environment` names."""
    for name, content in _FILES.items():
        write_atomically(workspace / name, content, mode=SHARED)
    for sample in _SAMPLES:
        session_id = _hold(sample, claude, workspace / sample.project, environment)
        for transcript in conversations_in(Path(environment["CLAUDE_CONFIG_DIR"]), session_id):
            _move_back(Path(transcript), timedelta(days=sample.days_ago))
    for project in {name.partition("/")[0] for name in _FILES}:
        for path in (workspace / project).rglob("*"):
            _set_age(path, timedelta(days=1))


def _hold(sample: _Sample, claude: Path, folder: Path, environment: Mapping[str, str]) -> str:
    def respond(request: ModelRequest) -> Reply:
        return play(sample.scene(folder), request, read_exchange(request).results)

    session_id = str(uuid.uuid4())
    options = ["--session-id", session_id, "--model", sample.model, "--allowedTools", _TOOLS]
    path = os.pathsep.join([str(Path(sys.executable).parent), environment.get("PATH", "")])
    with ScriptedModel(respond=respond) as model:
        run = subprocess.run(
            [claude, "--print", *options],
            input=sample.prompt,
            cwd=folder,
            env={**environment, **model.env, "PATH": path, "PYTHONDONTWRITEBYTECODE": "1"},
            capture_output=True,
            text=True,
            timeout=120,
        )
    if run.returncode:
        raise OpencliError(f"A sample conversation failed: {run.stderr or run.stdout}")
    return session_id


def _move_back(transcript: Path, age: timedelta) -> None:
    def earlier(match: re.Match[str]) -> str:
        return (datetime.fromisoformat(match[0]) - age).isoformat(timespec="milliseconds")

    text = re.sub(r'(?<="timestamp":")[\dT:.-]+(?=Z")', earlier, transcript.read_text("utf-8"))
    write_atomically(transcript, text)
    _set_age(transcript, age)


def _set_age(path: Path, age: timedelta) -> None:
    then = time.time() - age.total_seconds()
    os.utime(path, (then, then))
