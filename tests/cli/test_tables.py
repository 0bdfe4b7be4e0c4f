import csv
import io
import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from opencli_nb.cli import main
from opencli_nb.config.settings import load_settings
from opencli_nb.conversation.model import BACKGROUND_ENTRYPOINT
from tests.transcript_lines import MODEL, Transcript

MILLION = {"input_tokens": 0, "output_tokens": 1_000_000}


def run(*arguments, code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def words(result):
    return [line.split() for line in result.stdout.splitlines()]


@pytest.fixture
def history(config):
    Transcript(config).turn("Fix the loader", usage=MILLION)
    late = Transcript(config, "bbbb-2", "/work/lab", start=datetime(2026, 6, 1, 23, tzinfo=UTC))
    late.turn("So " * 200 + "load it", usage=MILLION).turn(model="homemade")


@pytest.mark.parametrize(
    ("by", "costs"),
    [
        ("day", {"2026-06-01": 15, "2026-06-02": 15}),
        ("project", {"/work/lab": 15, "/work/shop": 15}),
        ("repo", {"/work/lab": 15, "/work/shop": 15}),
        ("branch", {"main": 30}),
        ("model", {MODEL: 30, "homemade": None}),
    ],
)
def test_usage_by(history, zone, by, costs):
    zone("Europe/Berlin")
    rows = json.loads(run("usage", "--by", by, "--json").stdout)
    assert {row[by]: row["cost_usd"] for row in rows} == costs


def test_the_usage_table_totals_and_owns_up_to_unpriced_tokens(history):
    result = run("usage", "--by=model")
    assert words(result)[2][-2:] == ["unknown", "110"]
    assert words(result)[-1] == ["total", "100", "2,000,010", "0", "0", "30.00", "110"]
    assert "No price is known for 'homemade'" in result.stderr


def test_sessions_and_search_show_the_latest_first(history):
    assert [row[0] for row in words(run("sessions"))] == ["session_id", "bbbb-2", "aaaa-1"]
    assert "latest 1 of 2" in run("sessions", "-n1").stderr
    assert [row[-1] for row in words(run("search", "LOAD"))] == ["text", "it", "loader"]
    [row] = json.loads(run("sessions", "--project=shop", "-f", "json").stdout)
    assert (row["title"], row["started"]) == ("Fix the loader", "2026-06-01T12:00:01.000Z")


def test_turns_commits_and_a_search_of_tool_calls(log):
    log.prompt("Add tax")
    log.commit("=Tax", "tax")
    log.use("Bash", output="https://example.com/a/shop/pull/12", command="gh pr create")
    log.answer("Opened.")
    log.prompt("And test it")
    assert [row[3] for row in words(run("turns"))[1:]] == ["stopped", "done"]
    assert [row["duration"] for row in json.loads(run("turns", "--json").stdout)] == [0, 5]
    *_, sha, branch, request, _, message = words(run("commits"))[1]
    assert (branch, request, message) == ("tax", "#12", "=Tax")
    assert "'=Tax" in run("commits", "--csv").stdout
    assert run("search", sha).stdout == "Nothing found.\n"
    assert words(run("search", sha, "--tools"))[1][3] == "tool_output"


@pytest.mark.parametrize(
    "command",
    [["sessions"], ["turns"], ["commits"], ["usage"], ["search", "x"], ["search", "x", "--tools"]],
)
def test_nothing_found(command):
    assert run(*command).stdout == "Nothing found.\n"
    assert json.loads(run(*command, "--json").stdout) == []
    assert len(run(*command, "--csv").stdout.splitlines()) == 1
    assert "not a time" in run(*command, "--since=soon", code=1).stderr
    assert "not a folder" in run(*command, "--dir=nowhere", code=1).stderr


@pytest.mark.parametrize(
    "text", ["=1+x", "+x", "-x", "@x", "\t=x", "\r=x", " =x", "x;=1", 'x\n"=1']
)
def test_csv_holds_no_formula(log, text):
    log.turn(text)
    content = run("search", "x", "--csv").stdout_bytes.decode("utf-8-sig")
    [row] = csv.DictReader(io.StringIO(content, newline=""))
    assert row["text"].replace("'", "") == text.replace("\r", "")
    for delimiter in ",;\t":
        cells = [
            c
            for line in csv.reader(io.StringIO(content, newline=""), delimiter=delimiter)
            for c in line
        ]
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_no_escape_reaches_the_terminal(config, form):
    attack = "x\x1b]0;title\x07\x9b2J\u202e"
    Transcript(config, cwd=attack).turn(attack)
    for command in (["sessions"], ["search", "x"], ["usage", "--by=project"]):
        output = run(*command, "-f", form).stdout
        assert "title" in output and not set(output) & set("\x1b\x07\x9b\u202e")


def test_archive_and_restore(log):
    log.turn()
    assert "Copied 1 file" in run("archive", "--auto").stdout
    assert load_settings().archive
    log.path.unlink()
    assert "claude --resume aaaa-1" in run("archive", "--restore", "aa").stdout
    assert log.path.exists()


def test_background_runs_do_not_crowd_the_list_of_sessions(history, config):
    row = Transcript(config, "cccc-3").turn("Classify a row").path
    row.write_text(row.read_text().replace('"cli"', f'"{BACKGROUND_ENTRYPOINT}"'))
    listed = run("sessions")
    assert "Fix the loader" in listed.stdout and "Classify" not in listed.stdout
    assert "left out: 1" in listed.stderr
    assert all("Classify" in run("sessions", more).stdout for more in ("--background", "--csv"))


def test_a_table_masks_secrets_before_it_cuts_them(log):
    body = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    log.prompt(f"Use ghp_{body}")
    log.use("Bash", output=f"ghp_{body} has expired", command="gh auth status")
    for command in (["turns"], ["search", "expired", "--tools"], ["search", "q7R8", "--tools"]):
        shown = run(*command).stdout
        assert "[masked:github-token]" in shown and "e5F6" not in shown
    assert body in run("search", "expired", "--tools", "--json").stdout
