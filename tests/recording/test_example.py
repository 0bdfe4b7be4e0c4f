"""The invoices notebook and its recording.

After changing either the notebook or its script, record it again:
python -m tests.recording.test_example
"""

import json
import os
import shutil
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path
from unittest import mock

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.testing import ScriptedModel, demo_notebooks
from opencli_nb.testing.environment import scratch_environment

NOTEBOOKS = places.shipped("notebooks")


def run_notebook(folder):
    (folder / "invoices").mkdir()
    for name in ("invoices.csv", "rules.md"):
        shutil.copy(NOTEBOOKS / "invoices" / name, folder / "invoices")
    cells = json.loads((NOTEBOOKS / "invoices.ipynb").read_text("utf-8"))["cells"]
    names = {"__name__": __name__}
    with chdir(folder):
        for cell in cells:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), names)
    return names


def test_the_example_replays_with_no_model_and_verifies_against_its_script(
    model, folder, monkeypatch
):
    shutil.copytree(NOTEBOOKS / "runs", folder / "runs")
    monkeypatch.setenv("OPENCLI_NB_REPLAY", "only")
    names = run_notebook(folder)
    assert len(names["breaches"]) == 7
    assert not model.requests
    assert "Its model was scripted." in names["check"].record.replayed.checked

    monkeypatch.delenv("OPENCLI_NB_REPLAY")
    model.respond = demo_notebooks.respond
    assert names["run"].verify(mode="allow-all").same.tolist() == [True] * 3


def record():
    with (
        tempfile.TemporaryDirectory() as root,
        ScriptedModel(respond=demo_notebooks.respond) as model,
    ):
        home, folder = Path(root, "home"), Path(root, "notebooks")
        home.mkdir(), folder.mkdir()
        environment = scratch_environment(home) | model.env | {"OPENCLI_NB_DEMO": "1"}
        approving = partial(oc.Chat, approve=lambda request: True)
        with (
            mock.patch.dict(os.environ, environment, clear=True),
            mock.patch.object(oc, "Chat", approving),
        ):
            run_notebook(folder)["chat"].close()
        shutil.rmtree(NOTEBOOKS / "runs/invoices", ignore_errors=True)
        shutil.copytree(folder / "runs/invoices", NOTEBOOKS / "runs/invoices")


if __name__ == "__main__":
    record()
