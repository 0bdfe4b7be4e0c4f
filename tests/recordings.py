import shutil

import pytest

import opencli_nb as oc
from opencli_nb.testing import Reply, tool_use
from tests.agents import write


@pytest.fixture
def run_all(model, folder):
    """A notebook of three turns: the second changes what the first wrote, and an input."""
    write(folder, {"data.csv": "n\n1\n2\n", "rules.md": "Be exact.\n", ".gitignore": "*.csv\n"})
    commands = {
        "Count": "wc -l < data.csv > count.txt; printf 'P\\0' > plot.png",
        "Extend": "echo 3 >> data.csv; wc -l < data.csv >> count.txt; mv plot.png final.png",
    }

    def respond(request):
        for prompt, command in commands.items():
            if prompt in request.newest_turn and not request.last_tool:
                return Reply(tool_use("Bash", command=command))
        return None if request.schema else Reply(f"Answer {len(model.requests)}.")

    model.respond = respond

    def run(prompts=("Count", "Extend", "Sum up"), **options):
        chat = oc.Chat(**{"record": "runs/a", "mode": "allow-all", **options})
        for prompt in prompts:
            chat.ask(prompt)
        return chat

    return run


@pytest.fixture
def clone(folder, tmp_path, monkeypatch):
    """Go to another machine: a new home, and the recording and some files at another path."""

    def go(files):
        there = tmp_path / "elsewhere" / "clone"
        shutil.copytree(folder / "runs", there / "runs")
        write(there, files)
        (home := tmp_path / "other-home").mkdir()
        monkeypatch.setenv("HOME", str(home))
        monkeypatch.chdir(there)
        return there

    return go
