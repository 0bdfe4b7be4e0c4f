import os
import signal
import sys
import urllib.error
from contextlib import closing
from pathlib import Path

import pexpect
import psutil
import pytest
from click.testing import CliRunner

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.cli import launch, main
from opencli_nb.config.settings import save_settings
from opencli_nb.testing.corpus import generate
from opencli_nb.transcripts.locate import archive_home
from tests.launcher import COMMAND, launched
from tests.waiting import until

BINDER = Path(__file__).parents[2] / "binder"


@pytest.fixture
def jupyter(monkeypatch):
    """Runs the launcher up to the point where it would start Jupyter, and gives the arguments."""

    def run(*arguments):
        started = []
        monkeypatch.setattr(launch, "_serve", lambda command: started.extend(command) or 0)
        result = CliRunner().invoke(main, ["--no-demo", *arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return started[4:]

    return run


def test_it_opens_the_workspace_with_duties_and_the_archive_at_work(model):
    generate(places.claude_home(), sessions=1, megabytes=0.01)
    save_settings(archive=True)
    with launched(COMMAND, "--ServerApp.base_url", "/mine/") as server:
        assert server.facts["root_dir"] == str(places.default_workspace())
        assert "/mine/lab/tree/welcome.ipynb" in server.get("").url
        assert server.get("api/contents/shop/orders.csv").status == 200
        with pytest.raises(urllib.error.HTTPError, match="403"):
            server.get("api/contents", token=False)
        assert server.addresses() <= {"127.0.0.1", "::1"}
        assert "Chats use the API key from ANTHROPIC_API_KEY" in server.log.read_text()
        until(lambda: list(archive_home().glob("projects/*/*.jsonl")))
        until(lambda: oc.Duty("check-invoices").status == "paused")


def test_with_no_login_it_says_so_and_opens_the_demo_which_leaves_nothing(home):
    with launched(COMMAND, stop=signal.SIGINT) as server:
        assert "Claude Code has no login, so this is the demo" in server.log.read_text()
        given = psutil.Process(server.facts["pid"]).environ()
        root = Path(server.facts["root_dir"]).parent
        assert root.name.startswith("opencli-nb-demo-")
        assert given["CLAUDE_CONFIG_DIR"] == str(root / "claude")
        assert given["ANTHROPIC_BASE_URL"].startswith("http://127.0.0.1:")
    assert not root.exists()
    assert not (home / ".opencli").exists()


def test_terminals_find_both_commands_though_the_environment_is_not_active(model, monkeypatch):
    others = [entry for entry in os.get_exec_path() if entry != str(Path(sys.executable).parent)]
    monkeypatch.setenv("PATH", os.pathsep.join(others))
    with launched(COMMAND) as server:
        given = psutil.Process(server.facts["pid"]).environ()
    for shell in ("sh", "bash --login"):
        with closing(pexpect.spawn(shell, env=given)) as terminal:
            terminal.sendline("claude --version; opencli-nb --help")
            terminal.expect_exact("(Claude Code)")
            terminal.expect_exact("doctor")


def test_binder_runs_its_own_command_in_the_demo_and_saved_work_is_kept(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "the-real-account")
    with launched(BINDER / "start", "jupyter-lab", "--allow-root") as server:
        assert "/lab/tree/welcome.ipynb" in server.get("").url
        given = psutil.Process(server.facts["pid"]).environ()
        assert given["OPENCLI_NB_DEMO"] == "1"
        assert "the-real-account" not in given.values()
        mine = Path(server.facts["root_dir"], "mine.txt")
        mine.write_text("kept")
    assert mine.read_text() == "kept"
    assert f"still in {mine.parent}" in server.log.read_text()


def test_a_users_copies_are_never_replaced_and_deleted_examples_stay_away(jupyter):
    workspace = places.default_workspace()
    jupyter()
    (workspace / "welcome.ipynb").write_text("mine")
    (workspace / "shop/report.py").unlink()
    jupyter()
    assert not (workspace / "shop/report.py").exists()
    jupyter("--examples")
    assert (workspace / "shop/report.py").exists()
    assert (workspace / "welcome.ipynb").read_text() == "mine"


def test_a_folder_with_work_in_it_gets_nothing(jupyter, folder):
    (folder / "my analysis.ipynb").touch()
    assert "--LabApp.default_url=/lab/tree/my%20analysis.ipynb" in jupyter("my analysis.ipynb")
    assert f"--ServerApp.root_dir={folder}" in jupyter(".")
    assert {path.name for path in folder.iterdir()} == {"my analysis.ipynb"}


@pytest.mark.parametrize(
    "arguments",
    ["work --port 9999 --debug", "--port 9999 work --debug", "--port 9999 --debug work"],
)
def test_the_folder_may_stand_anywhere_among_jupyters_options(arguments, jupyter, folder):
    (folder / "work").mkdir()
    given = jupyter(*arguments.split())
    assert given[0] == f"--ServerApp.root_dir={folder / 'work'}"
    assert given[-3:] == ["--port", "9999", "--debug"]


def test_the_users_options_take_the_place_of_ours(jupyter, folder):
    own = ["--notebook-dir", str(folder), "--allow-root", "--OpencliPanel.opens_at_start=false"]
    assert jupyter(*own) == own


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["docter"], "docter is neither a folder nor a command"),
        (["--demo", "."], "The demo works in a scratch folder"),
        ([__file__], "is neither a folder nor a notebook"),
    ],
)
def test_mistakes_get_a_plain_message(arguments, message, folder):
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, list(folder.iterdir())) == (1, [])
    assert message in result.output


def test_help_lists_every_command():
    listed = CliRunner().invoke(main, ["--help"], catch_exceptions=False).output
    assert all(f"\n  {name} " in listed for name in ("lab", "doctor", "export", "usage", "duties"))
