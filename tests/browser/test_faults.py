"""Markup in everything that reaches a page, and a connection that dies mid-turn."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

import nbformat
import pytest
from playwright.sync_api import expect

import opencli_nb as oc
from opencli_nb.briefing.brief import write_brief
from opencli_nb.saved import duties
from opencli_nb.testing import Reply, tool_use
from tests.chats import ChatPage, hold_back
from tests.dashboards import DashboardPage
from tests.transcript_lines import Transcript

NAME = "\"'><i class=injected><img src=leak onerror=window.ran=1>"  # fit for a file
BAD = f"{NAME}</title></style></pre></textarea><script>window.ran=1</script> ![](leak)"
WATCH = """() => {
  window.ran = 0;
  window.watch?.disconnect();
  window.watch = new MutationObserver(() => {
    window.ran ||= document.querySelector(".injected")?.parentNode.outerHTML;
  });
  window.watch.observe(document, { childList: true, subtree: true });
}"""


@pytest.fixture
def watched(lab):
    """A page in which no markup may be made, no script run and nothing fetched."""
    fetched = []

    def note(request):
        fetched.append(request.url)

    lab.page.context.on("request", note)
    lab.page.evaluate(WATCH)
    yield lab
    lab.page.context.remove_listener("request", note)
    assert not (made := lab.page.evaluate("window.ran")), made
    assert not [url for url in fetched if url.partition("?")[0].endswith("/leak")]


def shows(place):
    expect(place.first).to_contain_text("<i class=injected>")


def test_markup_in_a_chat_and_in_all_that_is_made_of_it(watched, model, folder):
    (work := folder / NAME).mkdir()
    (work / ".mcp.json").write_text(json.dumps({"mcpServers": {BAD: {"command": BAD}}}))
    (work / ".claude/commands").mkdir(parents=True)
    (work / ".claude/commands/odd.md").write_text(BAD)
    subprocess.run(["git", "init", "-b", NAME.replace(" ", "/"), work], capture_output=True)
    options = [{"label": BAD + end, "description": BAD} for end in "ab"]
    question = {"question": BAD, "header": "<i>", "options": options, "multiSelect": False}
    model.add(
        Reply(BAD, tool_use("Write", file_path=f"{work}/{NAME}", content=BAD)),
        Reply(tool_use("Bash", command="cat ./*; rm -f x", description=BAD)),
        Reply(tool_use("AskUserQuestion", questions=[question])),
        Reply(tool_use(BAD, **{BAD: BAD})),
        Reply(f"# {BAD}\n\n| {BAD} |\n|-|\n\n```{BAD}\n{BAD}\n```\n[a](javascript:ran=1 '{BAD}')"),
        Reply(status=400, message=BAD, times=9),
    )
    lab = watched
    lab.open(
        f"import opencli_nb as oc\nBAD = {BAD!r}\n"
        f"chat = oc.Chat(BAD, folder={str(work)!r}, record='runs/a')\nchat",
        "display(chat.turns[0], oc.Run('runs/a'), oc.show(chat.session_id), chat.changes)",
        "oc.map([BAD], '{value}').assign(row=BAD)",
        "chat.ask(BAD)",
    )
    chat = ChatPage(lab.run())
    shows(chat.find(".oc-trust"))
    chat.button("Details").click()
    chat.composer.press_sequentially("@")
    chat.send(f"{BAD} @BAD")
    for text in ("+", "rm -f x"):
        shows(chat.card.filter(has_text=text))
        chat.button("Allow once").click()
    chat.root.get_by_role("radio").first.check()
    chat.button("Answer").click()
    chat.wait_for_turns(1)
    for section in ("Environment", "Changes", "Output"):
        shows(chat.root.get_by_role("region", name=section))
    lab.execute("for end in ('html', 'ipynb', 'md'): oc.export(chat, f'out.{end}')")
    for index in (1, 2, 3):
        shows(lab.run(index).locator(".jp-OutputArea"))
        lab.wait_for(index)
    shows(lab.cell(0).locator(".oc-saved"))

    saved = lab.save()
    lab.execute("import ipywidgets; ipywidgets.Widget.close_all()")
    exported = nbformat.read(folder / "out.ipynb", 4)
    exported.cells[0].source += "\n\n" + (folder / "out.md").read_text()
    for notebook in (saved, exported):
        lab.open(notebook=notebook)
        shows(lab.page.locator(".jp-Notebook .oc-root"))
    expect(lab.cell(0).locator(".jp-RenderedMarkdown")).to_contain_text("Turn 1")
    with lab.page.context.new_page() as page:
        page.goto((folder / "out.html").as_uri())
        shows(page.locator("body"))
        assert not page.evaluate("window.ran || document.querySelector('.injected')")


@pytest.mark.filterwarnings("ignore:No price is known")
def test_markup_in_the_dashboard_its_panes_and_the_brief(watched, model, folder, home):
    (work := folder / NAME).mkdir()
    start = datetime.now(UTC) - timedelta(minutes=5)
    log = Transcript(home / ".claude", cwd=str(work), start=start)
    log.prompt(BAD, gitBranch=BAD)
    log.edit(NAME, [f"+{BAD}"])
    log.use("TodoWrite", todos=[{"content": BAD, "status": "pending"}])
    log.answer(BAD, model=BAD)
    ops = oc.Department("Ops", BAD, work).save()
    duty = oc.Duty("check", BAD, department=ops, schedule="daily", escalate=BAD, model=BAD).save()
    with duties.editing(duty.name) as state:
        facts = {"duty": "check", "department": "Ops", "started": start.timestamp()}
        state.last_run = duties.RunRecord(1, id="a", status="failed", error=BAD, **facts)
        state.notes, state.question = BAD, duties.Question(text=BAD, run_id="a")
    write_brief(BAD, BAD)
    groups = [{"name": NAME[2:], "conversations": [{"number": 1, "new_title": BAD}]}]
    model.add(Reply(tool_use("StructuredOutput", groups=groups), times=2))

    board = DashboardPage(lab := watched, "display(oc.brief(), oc.tidy(), oc.duties())")
    board.search.fill("injected")
    row = board.list.locator(".ocd-row").filter(has_not_text="asks").first
    row.hover()
    shows(board.root.get_by_role("tooltip"))
    row.click()
    shows(board.chat)
    board.search.fill("")
    for view in ("Project", "Department"):
        board.view(view)
    board.button("Departments and duties").click()
    shows(board.root.get_by_role("group", name="check"))
    board.button("Brief").click()
    shows(board.root.get_by_role("region", name="Brief"))
    shows(lab.run(1).locator("table"))
    board.button("Tidy").click()
    board.button("Propose").click()
    board.button("Apply").click()
    shows(board.groups.filter(has_not_text="No topic"))
    (home / ".opencli/nb/settings.toml").write_text(f"mode = {json.dumps(BAD)}")
    shows(board.root.locator(".ocd-problems"))


def test_a_connection_that_dies_mid_turn_loses_nothing(lab, model):
    words = "word " * 60
    model.add(Reply("Starting.", tool_use("Bash", command="ls")))
    go_on = hold_back(model, Reply(words, chunk_delay=0.01))
    board = DashboardPage(lab, "dashboard.selected")
    board.button("New chat").click()
    expect(board.chat).to_be_visible()
    chat, in_dashboard = ChatPage(lab.run(1)), ChatPage(board.root)
    chat.send("Go")
    expect(chat.find(".oc-answer")).to_contain_text("Starting.")
    # As when a laptop sleeps: the server sends on, and the page learns of it much later.
    lab.page.evaluate("""() => {
      window.socket = notebookPanel.sessionContext.session.kernel._ws;
      socket.onmessage = () => { window.lastLost = Date.now(); };
    }""")
    go_on()
    lab.page.wait_for_function("Date.now() - window.lastLost > 4000")  # past the last reminder
    expect(chat.find(".oc-footer")).to_have_count(0)
    lab.page.evaluate("socket.close(4000)")
    for view in (chat, in_dashboard):
        view.wait_for_turns(1)
        expect(view.find(".oc-answer").last).to_have_text(words)
    expect(board.groups).not_to_contain_text(["Working"])
    chat.send("Again")
    chat.wait_for_turns(2)
