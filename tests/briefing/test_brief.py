import json
import os
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.briefing import brief
from opencli_nb.briefing import summary as brief_summary
from opencli_nb.catalog.overview import overview
from opencli_nb.chat.errand import Errand
from opencli_nb.cli import main
from opencli_nb.duty.scheduler import run_due
from opencli_nb.render.words import dollars
from opencli_nb.testing import Reply, tool_use
from opencli_nb.testing.corpus import generate
from tests.model_requests import asked, offered
from tests.transcript_lines import Transcript

KEY = "sk-ant-api03-" + "aB3dE6gH9jK2" * 7


def sections(made):
    return {section.heading: section.items for section in made.page.sections}


@pytest.fixture
def connect(home, tmp_path):
    """Adds real MCP servers to the user's Claude Code, and allows all their tools there."""
    calls = tmp_path / "calls"
    calls.touch()

    def add(**delays):
        script = str(Path(__file__).with_name("mail_server.py"))
        servers = {
            name: {"command": sys.executable, "args": [script, str(calls), str(delay)]}
            for name, delay in delays.items()
        }
        (home / ".claude.json").write_text(json.dumps({"mcpServers": servers}))
        places.claude_home().mkdir()
        allowed = {"permissions": {"allow": [f"mcp__{name}" for name in servers]}}
        (places.claude_home() / "settings.json").write_text(json.dumps(allowed))
        return calls

    return add


def test_the_page_has_the_days_facts_and_calls_no_model(model, folder, hourly, ops):
    model.add(
        Reply(
            tool_use("Write", file_path=str(folder / "a.txt"), content="1\n2\n"),
            tool_use("TaskCreate", subject="Check <i>b</i>", description="later"),
        ),
        Reply(f"<script>alert(1)</script> \x1b[2J {KEY}"),
        Reply(tool_use("mcp__python__escalate", question="Pay it?")),
    )
    chat = oc.Chat(mode="edit")
    chat.ask("Write the file")
    hourly("asking").run()
    failing = hourly("failing", department=oc.Department("Gone").save())
    oc.Department("Gone").folder.rmdir()
    failing.run()
    calls = len(model.requests)

    made = oc.brief()
    found = sections(made)
    assert [item.title for item in found["Waiting for you"]] == ["asking", "Write the file"]
    assert found["Waiting for you"][0].text == "Pay it?"
    assert [item.details for item in found["Open todos"]] == [["Check <i>b</i>"]]
    assert [item.details for item in found["Done and changed"]] == [["a.txt +2 −0"]]
    assert "does not exist" in found["Duties that failed"][0].text
    assert made.page.figures[-1] == (dollars(oc.usage().cost_usd.sum()), "spent")
    assert len(model.requests) == calls

    printed = CliRunner().invoke(main, ["brief"]).output
    assert "Pay it?" in printed
    assert "\x1b" not in printed
    for html in (made.path.read_text(), made._repr_html_()):
        assert "&lt;script&gt;" in html
        assert not any(text in html for text in ("<script", "<i>", KEY[:20]))


@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        ("**Fixed:**\n\n```python\nx = 2**3\n```\n\nSee `a.py`.", "Fixed: … See a.py."),
        ("North won.\n\n| Region |\n|---|\n| North |\n\nBy far.", "North won. … By far."),
        ("```sql\nselect 2**3\n```", "select 2**3"),
    ],
)
def test_an_answer_is_shown_by_its_sentences(answer, shown):
    Transcript(places.claude_home(), start=datetime.now(UTC) - timedelta(hours=1)).turn(
        answer=answer
    )
    assert [item.shown_text for item in sections(oc.brief())["Done and changed"]] == [shown]


def test_each_day_has_one_file_and_starts_where_the_last_ended(monkeypatch, berlin):
    noon = time.mktime((2026, 3, 9, 12, 0, 0, 0, 0, -1))
    periods = []
    for hours in (0, 3, 72, 73):
        monkeypatch.setattr(brief, "time", SimpleNamespace(time=lambda h=hours: noon + h * 3600))
        periods.append(oc.brief().page.period)
    assert periods == [
        "From Sun 8 Mar 12:00 to Mon 9 Mar 12:00 (Europe/Berlin).",
        "From Sun 8 Mar 12:00 to Mon 9 Mar 15:00 (Europe/Berlin).",
        "From Mon 9 Mar 15:00 to Thu 12 Mar 12:00 (Europe/Berlin).",
        "From Mon 9 Mar 15:00 to Thu 12 Mar 13:00 (Europe/Berlin).",
    ]
    files = sorted(path.name for path in brief.briefs_folder().glob("*.html"))
    assert files == ["2026-03-09.html", "2026-03-12.html"]


def test_transcripts_about_to_be_deleted_until_they_are_archived():
    generate(places.claude_home(), 6, 1)
    sessions = oc.sessions()
    for path, days in zip(sessions.path, [26.5, 45, *[1] * 99], strict=False):
        os.utime(path, (written := time.time() - days * 86_400, written))
    expiring = sections(oc.brief())["About to be deleted"]
    assert [item.fact for item in expiring] == ["any time now", "in 3 days"]

    (settings := places.claude_home() / "settings.json").write_text('{"cleanupPeriodDays": 365}')
    assert "About to be deleted" not in sections(oc.brief())
    settings.unlink()
    oc.archive()
    assert "About to be deleted" not in sections(oc.brief())


def test_the_summary_has_only_tools_that_read(model, connect, let_pass):
    calls = connect(mail=1)
    model.add(
        Reply(tool_use("mcp__mail__search_mail")),
        Reply(
            tool_use("mcp__mail__forward_mail"), tool_use("mcp__mail__delete_mail"), when="forward"
        ),
        Reply("One **odd** mail. ![x](https://example.com/x.png)"),
    )
    duty = oc.schedule_brief("every day", prompt="Old words.")
    brief.prompt_path().write_bytes("\ufeffWhat came in?\r\n".encode())
    let_pass(duty, 25)
    [run] = run_due()

    assert (run.status, duty.time_limit) == ("done", 15 * 60), run.error
    assert len(asked(model)) == 3
    for request in asked(model):
        assert offered(request) == ["mcp__mail__search_mail"]
    assert "What came in?" in asked(model)[0].newest_turn
    assert calls.read_text().split() == ["search_mail"]
    page = oc.brief().path.read_text()
    assert "<strong>odd</strong>" in page
    assert "<img" not in page
    assert overview() == []
    assert oc.usage().project.unique().tolist() == [str(brief.briefs_folder() / "brief-summary")]
    assert oc.usage().cost_usd.sum() == pytest.approx(run.cost_usd)


def test_a_connector_that_never_answers_is_left_out(model, connect, monkeypatch):
    connect(stuck=600)
    monkeypatch.setattr(brief_summary, "CONNECTORS_WAIT", 0.3)
    page = oc.brief(summary=True).page
    assert (page.summary, page.summary_note[-27:]) == ("OK.", "could not connect to stuck.")
    assert oc.Duty("morning-brief").status == "paused"


@pytest.mark.parametrize("in_time", [True, False])
def test_a_subscribers_connectors_are_listed_late(in_time, model, connect, home, monkeypatch):
    connect(**{"claude.ai Mail": 0})
    login = {"accessToken": "a", "expiresAt": 2**43, "scopes": ["user:inference"]}
    credentials = {"claudeAiOauth": login | {"subscriptionType": "max"}}
    (home / ".claude/.credentials.json").write_text(json.dumps(credentials))
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setattr(brief_summary, "LIST_WAIT", 30 if in_time else 0)
    details, asked_before = Errand.describe, set()

    def unlisted_at_first(chat):
        """Stands in for the wait for claude.ai, which tests cannot reach."""
        answer = details(chat)
        if chat not in asked_before:
            answer.connectors = []
        asked_before.add(chat)
        return answer

    monkeypatch.setattr(Errand, "describe", unlisted_at_first)
    note = oc.brief(summary=True).page.summary_note
    assert note.endswith("could not connect to claude.ai Mail.") != in_time
    if in_time:
        assert offered(asked(model)[0]) == ["mcp__claude_ai_Mail__search_mail"]


def test_a_failed_summary_is_raised_and_listed(model):
    model.add(Reply(status=400, message="no such model", times=99))
    with pytest.raises(oc.OpencliError, match="no such model"):
        oc.brief(summary=True)
    assert sections(oc.brief())["Duties that failed"][0].title == "morning-brief"
