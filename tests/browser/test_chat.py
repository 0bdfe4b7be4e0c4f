"""The chat widget, as a person uses it."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from opencli_nb.testing import Reply, commentary, tool_use
from tests.chats import ENDLESS, ChatPage, hold_back, newest_request, open_chat
from tests.waiting import until


def test_keys_stay_in_the_widget_and_answers_are_markdown(lab, model):
    answer = "**Bold** <script>window.ran = 1</script> [docs](https://docs.invalid) "
    model.add(Reply(answer + "![p](https://pictures.invalid/p.png)\n\n```python\nimport os\n```"))
    chat, keyboard, fetched = open_chat(lab), lab.page.keyboard, []
    lab.page.on("request", lambda request: fetched.append(request.url))
    chat.composer.click()
    for key in ("a", "Shift+Enter", "b", "Alt+Enter", "d", "d", "Escape", "Enter"):
        keyboard.press(key)
    chat.wait_for_turns(1)
    assert lab.execute("print(repr(chat.turns[0].prompt))") == r"'a\nb\ndd'"
    expect(chat.composer).to_have_value("")
    expect(chat.find(".oc-answer strong")).to_have_text("Bold")
    expect(chat.find(".oc-answer")).to_contain_text("<script>")
    expect(chat.root.get_by_role("link", name="docs")).to_have_attribute("target", "_blank")
    expect(chat.find(".oc-code .oc-k")).to_have_text("import")
    expect(chat.find(".oc-footer")).to_contain_text("120 tokens · est. ")
    chat.button("Copy").click()
    expect(chat.button("Copied")).to_be_focused()
    assert lab.page.evaluate("navigator.clipboard.readText()") == "import os"
    keyboard.type("bax")
    assert len(lab.sources()) == 1
    assert not [url for url in fetched if ".invalid" in url] and not lab.page.evaluate("window.ran")

    chat.button("Insert as cell").click()
    until(lambda: lab.sources()[1:] == ["import os"])


def test_steps_fold_subagents_nest_and_todos_are_a_checklist(lab, model, folder, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_ENABLE_TODO_TOOLS", "1")
    (folder / "long.txt").write_text("filler\n" * 1500 + "the last line\n")
    task = {"description": "Look around", "prompt": "Look", "subagent_type": "general-purpose"}
    model.add(
        Reply(commentary("A look first"), tool_use("Read", file_path=str(folder / "long.txt"))),
        Reply(tool_use("TaskCreate", subject="Count rows", description="All")),
        Reply(tool_use("TaskUpdate", taskId="1", status="completed")),
        Reply(tool_use("Agent", **task)),
        Reply(tool_use("Bash", command="ls"), kind="subagent"),
    )
    let_subagent_end = hold_back(model, Reply("Looked.", kind="subagent"))
    chat = open_chat(lab)
    chat.send("Go")
    read = chat.step("Reads long.txt")
    expect(read.locator("pre")).to_be_hidden()
    read.locator("summary").click()
    read.get_by_role("button", name="Show more").click()
    expect(read.locator("pre")).to_contain_text("the last line")
    expect(read.locator("pre")).to_be_visible()
    expect(chat.root.get_by_text("A look first")).to_be_visible()
    expect(chat.find(".oc-todos .oc-is-completed")).to_contain_text("Count rows")
    expect(chat.step("Subagent Look around").locator(".oc-step")).to_contain_text("Command ls")
    chat.wait_for_turns(1)
    let_subagent_end()
    expect(chat.root).to_contain_text("Continued after background work")
    chat.wait_for_turns(2)

    summarise = hold_back(model, Reply("<summary>Rows were counted.</summary>", kind="compact"))
    chat.send("/compact ")
    expect(chat.find(".oc-doing")).to_contain_text("Summarising")
    summarise()
    chat.step("Summary of the conversation").locator("summary").click()
    expect(chat.root.get_by_text("Rows were counted.")).to_be_visible()


def test_messages_queue_can_be_withdrawn_and_stop_keeps_the_words(lab, model):
    model.add(Reply(ENDLESS, chunk_delay=0.5))
    chat = open_chat(lab)
    chat.send("First")
    expect(chat.find(".oc-answer")).to_contain_text("Partial")
    chat.send("Second")
    chat.button("Withdraw").click()
    expect(chat.composer).to_have_value("Second")
    expect(chat.find(".oc-prompt")).to_have_count(1)
    chat.send("Third")
    expect(chat.find(".oc-queued")).to_be_visible()
    chat.button("Stop").click()
    expect(chat.find(".oc-footer").first).to_contain_text("Stopped")
    expect(chat.composer).to_be_focused()
    chat.button("Send now").click()
    expect(chat.find(".oc-answer")).to_contain_text(["Partial", "OK."])
    expect(chat.find(".oc-said")).to_have_text(["First", "Third"])
    expect(chat.root).not_to_contain_text("Not sent")


def test_a_failure_names_its_remedy_and_loses_no_prompt(lab, model):
    model.add(Reply(status=400, message="The scripted model says no", times=99))
    chat = open_chat(lab)
    chat.composer.fill("Explain @In[99] please")
    chat.composer.press("Enter")
    expect(chat.find(".oc-failed")).to_contain_text("that cell has not been run")
    expect(chat.composer).to_have_value("Explain @In[99] please")
    chat.send("Go")
    expect(chat.root.get_by_role("alert")).to_contain_text("says no")
    model.script.clear()
    chat.button("Try again").click()
    expect(chat.find(".oc-answer")).to_have_text("OK.")


def test_the_header_sets_the_folder_the_title_and_the_mode(lab, folder, monkeypatch):
    monkeypatch.setenv("OPENCLI_NB_DEMO", "1")
    (folder / "reports").mkdir()
    chat, keyboard = open_chat(lab), lab.page.keyboard
    expect(chat.root.get_by_text("Scripted")).to_be_visible()
    chat.button("project").click()
    field = chat.root.get_by_label("Folder", exact=True)
    field.fill("missing")
    field.press("Enter")
    expect(chat.find(".oc-failed")).to_contain_text("missing")
    field.fill(f"{folder}/rep")
    expect(chat.root.get_by_role("option")).to_have_text("reports/")
    field.press("Tab")
    field.press("Enter")
    expect(chat.button("reports")).to_be_enabled()
    chat.send("Count the rows")
    expect(chat.button("reports")).to_be_disabled()
    chat.find(".oc-title", has_text="Count the rows").click()
    keyboard.type("Rows\n")
    expect(chat.find(".oc-title")).to_have_text("Rows")
    chat.button("Mode: Ask").press("Enter")
    expect(chat.root.get_by_role("menuitemradio").locator("small")).to_have_count(7)
    keyboard.press("ArrowDown")
    keyboard.press("Enter")
    expect(chat.button("Mode: Edit")).to_be_focused()
    assert lab.execute("print(chat.folder.name, chat.title, chat.mode)") == "reports Rows edit"
    lab.execute("chat.mode = 'allow-all'")
    expect(chat.find(".oc-confined")).to_have_text("No sandbox")


def test_the_composer_completes_and_chips_show_what_was_sent(lab, model, folder, home):
    (folder / "raw data").mkdir()
    (folder / "raw data" / "sales.csv").write_text("okapi\n")
    (commands := home / ".claude" / "commands").mkdir(parents=True)
    (commands / "profile-table.md").write_text("Profile this table: $ARGUMENTS")
    chat, keyboard = (
        open_chat(lab, before="sales = ['zebra']\nunsent = 'giraffe'"),
        lab.page.keyboard,
    )
    chat.composer.click()
    for typed, offer in [("/profile-t", "profile-table"), ("@sal", "sales"), ("@raw", "raw data/")]:
        keyboard.type(typed)
        expect(chat.root.get_by_role("option").locator("span")).to_have_text([offer])
        keyboard.press("Enter")
    chat.root.get_by_role("option", name="sales.csv").click()
    expect(chat.composer).to_have_value('/profile-table @sales @"raw data/sales.csv" ')
    chat.paste_picture()
    expect(chat.button("Remove image-1")).to_be_visible()
    keyboard.press("Enter")
    chat.wait_for_turns(1)
    expect(chat.find(".oc-chip summary")).to_have_text(["sales list", "image-1 image"])
    expect(chat.button("Remove image-1")).to_have_count(0)
    sent = json.dumps(newest_request(model).body)
    assert json.dumps(chat.find(".oc-chip pre").text_content())[1:-1] in sent
    assert chat.find(".oc-chip img").get_attribute("src").partition(",")[2] in sent
    assert "zebra" in sent and "Profile this table" in sent and "giraffe" not in sent


def test_a_reload_and_a_second_view_show_the_same_chat(lab, model):
    numbers = " ".join(map(str, range(700)))
    model.add(Reply(numbers, chunk_delay=0.04))
    chat = open_chat(lab)
    chat.send("Count")
    expect(chat.find(".oc-answer")).to_contain_text("0 1 2")
    lab.reload()
    expect(chat.find(".oc-answer")).to_have_text(numbers)
    chat.wait_for_turns(1)
    lab.command("notebook:create-output-view")
    second = ChatPage(lab.page.locator(".jp-LinkedOutputView"))
    expect(second.composer).to_be_in_viewport()
    chat.composer.fill("A draft")
    expect(second.composer).to_have_value("A draft")
    second.send("From the other view")
    for view in (chat, second):
        expect(view.find(".oc-answer")).to_have_text([numbers, "OK."])
    expect(chat.composer).to_have_value("")


def test_an_interrupt_brings_back_a_page_that_was_reloaded_under_a_blocked_cell(lab, model):
    model.add(Reply(ENDLESS, chunk_delay=1))
    lab.open("%load_ext opencli_nb", "%%claude\nGo")
    lab.run_all()
    chat = ChatPage(lab.cell(1))
    expect(chat.find(".oc-answer")).to_contain_text("Partial")
    lab.reload(meanwhile=lab.interrupt_from_outside)
    expect(chat.find(".oc-footer")).to_contain_text("Stopped")
    expect(chat.find(".oc-answer")).to_contain_text("Partial")


def test_dropped_updates_are_made_good_even_the_last(lab, model):
    model.add(Reply("word " * 60, chunk_delay=0.03))
    chat = open_chat(lab)
    lab.execute("""
from opencli_nb.chat.chat import link_of
from opencli_nb.views.chat.view import views_of
(view,) = views_of(link_of(chat))
def drop_some(event, send=view._updates.send):
    if not hasattr(event, "parts") or (event.number % 3 and "oc-footer" not in str(event)):
        send(event)
view._updates.send = drop_some
""")
    chat.send("Go")
    chat.wait_for_turns(1)
    expect(chat.find(".oc-answer")).to_have_text("word " * 60)


def test_a_long_history_comes_a_page_at_a_time_and_reading_is_not_disturbed(lab, model):
    history = """
from opencli_nb.conversation.model import Step, Turn
chat._link.conversation.turns.extend(
    Turn(id=str(n), prompt=f"Question {n}", steps=[Step(id=str(n), kind="text", text="Answer")])
    for n in range(80)
)"""
    chat = open_chat(lab, after=history)
    expect(chat.root.get_by_text("Question 79")).to_be_in_viewport()
    expect(chat.find(".oc-said")).to_have_count(50)
    chat.button("Show earlier messages (30)").click()
    expect(chat.find(".oc-said")).to_have_text([f"Question {n}" for n in range(80)])
    lab.execute("chat.send('From Python')")
    expect(chat.find(".oc-answer").last).to_have_text("OK.")
    expect(chat.root.get_by_text("Question 30")).to_be_in_viewport()
    chat.button("Go to the latest").click()
    expect(chat.find(".oc-answer").last).to_be_in_viewport()


@pytest.mark.parametrize("trusted", [True, False])
def test_a_saved_notebook_shows_the_conversation_without_its_widget(lab, model, trusted):
    model.add(Reply("It costs $5 or **$6**, not $7."))
    chat = open_chat(lab)
    chat.send("Price?")
    chat.composer.fill("A draft")
    copy = lab.cell(0).locator(".oc-saved")
    expect(copy).to_contain_text("It costs")
    expect(copy).to_be_hidden()
    expect(chat.composer).to_have_value("A draft")
    notebook = lab.save()
    if not trusted:
        notebook.cells[0].source += "\n# edited elsewhere"
    lab.execute("import ipywidgets; ipywidgets.Widget.close_all()")
    lab.open(notebook=notebook)
    expect(copy.get_by_text("It costs $5 or $6, not $7.")).to_be_visible()
    expect(copy.locator("style")).to_have_count(int(trusted))
    if trusted:
        expect(lab.cell(0).get_by_text("model not found")).to_be_attached()
    expect(lab.cell(0).get_by_text("model not found")).to_be_hidden()
    expect(copy.locator("mjx-container")).to_have_count(0)


def test_export_downloads_a_redacted_page(lab, model, home):
    model.add(Reply(f"Saved in {home}/notes."))
    chat = open_chat(lab)
    chat.send("Where is it")
    chat.wait_for_turns(1)
    chat.button("Export").click()
    with lab.page.expect_download() as download:
        chat.root.get_by_role("menuitem", name=".html").click()
    page = Path(download.value.path()).read_text("utf-8")
    assert download.value.suggested_filename.endswith(".html")
    assert "Saved in" in page and str(home) not in page
    expect(chat.find(".oc-remark")).to_contain_text("home")


def test_colours_follow_the_theme_and_nothing_overflows_a_narrow_notebook(lab, model):
    model.add(Reply("```\n" + "wide " * 100 + "\n```", tool_use("Bash", command="make " * 60)))
    chat = open_chat(lab)
    chat.send("A title that goes on " * 5)
    expect(chat.find(".oc-card")).to_be_visible()
    try:
        lab.theme("Dark")
        expect(chat.root).to_have_css("background-color", "rgb(33, 33, 33)")
        lab.page.set_viewport_size({"width": 480, "height": 900})
        until(
            lambda: chat.root.evaluate("e => e.scrollWidth <= e.clientWidth && e.clientWidth < 420")
        )
        assert chat.find(".oc-thread").evaluate("e => e.scrollWidth <= e.clientWidth")
    finally:
        lab.page.set_viewport_size({"width": 1200, "height": 1000})
        lab.theme("Light")


def test_the_kernel_knows_its_notebook_after_a_rename(lab):
    lab.open("1")
    lab.page.evaluate("notebookPanel.context.rename('renamed.ipynb')")
    code = "from opencli_nb.notebook.kernel import notebook_file; print(notebook_file())"
    until(lambda: lab.execute(code) == str(lab.root / "renamed.ipynb"))
