import json
import re

import pytest

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.briefing import tidy
from opencli_nb.catalog.overview import overview
from opencli_nb.saved.titles import editing_labels
from opencli_nb.testing import Reply, demo_jobs, tool_use
from opencli_nb.testing.corpus import generate
from tests.model_requests import offered


def shown():
    return {entry.session_id: (entry.title, entry.group) for entry in overview()}


def renaming_everything(request):
    if request.last_tool is None:
        numbers = map(int, re.findall(r"^\[(\d+), ", request.newest_turn, re.MULTILINE))
        members = [{"number": n, "new_title": f"<b>New\n{n}"} for n in (*numbers, 1, 999)]
        groups = [{"name": "All", "conversations": members}]
        return Reply(tool_use("StructuredOutput", groups=groups))
    return None


def test_a_preview_is_applied_and_undone(model, folder):
    (folder / "CLAUDE.md").write_text("PRIVATE-RULES")
    places.claude_home().mkdir()
    (places.claude_home() / "CLAUDE.md").write_text("PRIVATE-RULES")
    model.add(Reply("PRIVATE-ANSWER", times=2))
    with oc.Chat() as plain, oc.Chat() as titled:
        plain.ask("um so the thing with @CLAUDE.md")
        titled.ask("Another")
        titled.title = "My own"
    before = shown()
    transcripts = {path: path.read_bytes() for path in places.claude_home().rglob("*.jsonl")}
    model.respond, sent_before = renaming_everything, len(model.requests)

    tidying = oc.tidy()
    request = next(r for r in model.requests[sent_before:] if r.kind == "main")
    assert offered(request) == ["StructuredOutput"]
    assert '"um so the thing with @CLAUDE.md", "project"]' in request.newest_turn
    sent = json.dumps(request.body)
    assert not any(text in sent for text in ("PRIVATE", str(folder), plain.session_id))
    assert shown() == before
    assert tidying.frame.new_title.tolist() == ["", "<b>New 2"]
    assert "<b>" not in tidying._repr_html_()

    assert tidying.apply(titled.session_id) == 1
    assert tidying.apply() == 1
    assert shown() == {plain.session_id: ("<b>New 2", "All"), titled.session_id: ("My own", "All")}
    with editing_labels() as labels:
        labels[titled.session_id].group = "Moved since"
    assert oc.undo_tidy() == 1
    assert shown() == before | {titled.session_id: ("My own", "Moved since")}
    with pytest.raises(oc.OpencliError, match="no applied tidying"):
        tidying.undo()

    assert all(path.read_bytes() == content for path, content in transcripts.items())
    assert oc.usage(session_id=request.session_id).cost_usd.sum() == pytest.approx(tidying.cost_usd)


def test_the_newest_are_sent_and_the_rest_counted(model, monkeypatch):
    generate(places.claude_home(), 12, 1)
    monkeypatch.setattr(tidy, "MOST", 5)
    model.respond = demo_jobs.respond
    listed = [entry.session_id for entry in overview(9999)]
    tidying = oc.tidy(days=9999)
    assert set(tidying.frame.session_id) == set(listed[:5])
    assert tidying.left_out == len(listed) - 5


def test_it_gives_up_at_its_time_limit(model, monkeypatch):
    generate(places.claude_home(), 3, 1)
    monkeypatch.setattr(tidy, "TIME_LIMIT", 1)
    model.add(Reply("Too late.", delay=120))
    with pytest.raises(oc.AgentError, match="Tidying took over"):
        oc.tidy(days=9999)


def test_nothing_to_tidy_calls_no_model(model):
    assert (repr(oc.tidy()), oc.tidy().apply(), model.requests) == ("Nothing to tidy.", 0, [])
