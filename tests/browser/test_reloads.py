"""A page that is reloaded, or a second one, while a chat or its cell is at work."""

import json
import os

import nbformat
import pytest
from playwright.sync_api import expect

from opencli_nb.testing import Reply, tool_use
from tests.chats import ChatPage, hold_back
from tests.jupyterlab import Lab, Server
from tests.kernels import ipykernel_6
from tests.waiting import until

SETUP = "%load_ext opencli_nb\nimport opencli_nb as oc"
ASK = "turn = oc.Chat().ask('Go')\nprint('Went on')\nturn"
STATE_ON_SERVER = """jupyterapp.serviceManager.kernels.refreshRunning().then(() => {
  const { id } = notebookPanel.sessionContext.session.kernel;
  return [...jupyterapp.serviceManager.kernels.running()].find((k) => k.id === id).execution_state;
})"""


def write(folder):
    return Reply(tool_use("Write", file_path=str(folder / "a.txt"), content="new\n"))


def prompt_of(cell):
    return cell.locator(".jp-InputArea-prompt")


def saved_with(lab, words, index):
    """The cell as it is in the file, once the notebook has these words."""
    has = "(words) => JSON.stringify(notebookPanel.model.toJSON().cells).includes(words)"
    lab.page.wait_for_function(has, arg=words)
    cell = lab.save().cells[index]
    assert words in json.dumps(cell.outputs)
    return cell


def kinds(cell):
    return [output.output_type for output in cell.outputs]


def pictures(cell):
    return [out.data["image/png"] for out in cell.outputs if "image/png" in out.get("data", {})]


def retype(lab, index, source):
    change = "([index, text]) => notebookPanel.model.cells.get(index).sharedModel.setSource(text)"
    lab.page.evaluate(change, [index, source])


def start(lab, source):
    lab.open(SETUP, source)
    lab.run_all()
    return ChatPage(lab.cell(1))


def test_later_turns_are_saved_masked_also_off_screen_and_after_two_reloads(lab, model, home):
    model.add(Reply(f"First, in {home}/notes."), Reply("Second."))
    lab.open("import opencli_nb as oc\nchat = oc.Chat()\nchat", *["1\n" * 30] * 20)
    chat = ChatPage(lab.run())
    expect(chat.composer).to_be_visible()
    lab.reload(save=False)
    chat.send("Go")
    cell = saved_with(lab, "First, in ~/notes.", 0)
    assert str(home) not in json.dumps(cell) and cell.execution_count

    lab.reload()
    expect(chat.composer).to_be_visible()
    assert not lab.page.evaluate("notebookPanel.model.dirty")
    lab.page.evaluate("notebookPanel.content.scrollToItem(20)")
    expect(chat.composer).not_to_be_in_viewport()
    lab.execute("chat.ask('Again')")
    assert kinds(saved_with(lab, "Second.", 0)) == ["display_data"] * 2


@pytest.mark.parametrize("save", [True, False])
def test_a_card_is_answered_after_a_reload_and_its_cell_goes_on(lab, model, folder, save):
    model.add(write(folder), Reply("All written."))
    chat = start(lab, "%%claude\nGo")
    expect(chat.card).to_be_visible()
    lab.reload(save=save, status="busy")
    expect(prompt_of(lab.cell(1))).to_have_text("[*]:")
    chat.button("Allow once").click()
    lab.wait_for(1)
    expect(chat.find(".oc-answer")).to_have_text("All written.")
    cell = saved_with(lab, "All written.", 1)
    assert kinds(cell) == ["display_data"] * 2 and cell.execution_count
    assert (folder / "a.txt").exists()


def test_await_gets_its_card_and_later_outputs_once_in_a_cell_that_was_never_saved(
    lab, model, folder
):
    model.add(write(folder), Reply("All written."))
    lab.open(SETUP, "")
    source = "turn = oc.Chat().send('Go')\nprint('Asked')\nawait turn\nprint('On')\nturn"
    retype(lab, 1, source)
    lab.run_all()
    chat = ChatPage(lab.cell(1))
    expect(chat.card).to_be_visible()
    for save in (False, True):
        lab.reload(save=save, status="busy")
        expect(chat.card).to_be_visible()
    lab.page.evaluate("notebookPanel.sessionContext.session.kernel.reconnect()")
    chat.button("Allow once").click()
    lab.wait_for(1)
    expect(chat.root).to_have_count(0)
    cell = saved_with(lab, "All written.", 1)
    assert cell.source == source and kinds(cell)[-1] == "execute_result"
    assert "".join(output.get("text", "") for output in cell.outputs) == "Asked\nOn\n"


def test_an_answer_that_ends_while_no_page_is_open_is_there_later(lab, model, folder):
    go_on = hold_back(model, Reply("Late words."))
    start(lab, ASK + "\nopen('ended', 'w').close()\nturn")
    until(lambda: model.requests)
    lab.save()
    address = lab.page.url
    lab.page.goto("about:blank")
    go_on()
    until((folder / "ended").exists)
    lab.page.goto(address)
    lab.reload(save=False)
    lab.wait_for(1)
    assert kinds(saved_with(lab, "Late words.", 1)) == ["stream", "execute_result"]


def test_a_maps_bar_goes_on_after_a_reload_and_its_result_follows(lab, model):
    go_on = hold_back(model, Reply("Late words."))
    lab.open("import opencli_nb as oc\nprint(oc.map(['a'], 'Say {value}').agent_answer[0])")
    cell = lab.run()
    expect(cell).to_contain_text("0/1")
    lab.reload(status="busy")
    go_on()
    lab.wait_for(0)
    expect(cell).to_contain_text("1/1")
    assert kinds(saved_with(lab, "Late words.", 0)) == ["display_data", "stream"]


def test_a_dutys_result_follows_a_reload(lab, model):
    go_on = hold_back(model, Reply("Late words."))
    duty = "oc.Duty('check', 'Look', folder='.', schedule='daily').save()"
    lab.open(f"import opencli_nb as oc\n{duty}.run().result")
    lab.run()
    until(lambda: model.requests)
    lab.reload(status="busy")
    go_on()
    lab.wait_for(0)
    expect(lab.cell(0)).to_contain_text("Late words.")


def test_a_card_that_no_page_shows_yet_does_not_become_a_typed_question(lab, model, folder):
    """A page that is opened later could not answer `input()`."""
    model.add(write(folder), Reply("All written."))
    impatient = """from unittest.mock import patch
from opencli_nb.notebook import channel, program
channel.page_has_spoken.clear()
with patch.object(program, "SILENCE_SECONDS", 0):
    oc.Chat().ask("Go")"""
    start(lab, impatient).button("Allow once").click()
    lab.wait_for(1)
    assert (folder / "a.txt").exists()
    expect(lab.cell(1).locator(".jp-Stdin")).to_have_count(0)


def test_outputs_that_were_cleared_stay_away(lab, model):
    lab.open("import opencli_nb as oc\nchat = oc.Chat()\nchat", "chat")
    lab.run_all()
    lab.wait_for(1)
    lab.page.evaluate("notebookPanel.model.cells.get(0).clearExecution()")
    lab.reload()
    ChatPage(lab.cell(1)).send("Go")
    saved_with(lab, "OK.", 1)
    assert not lab.save().cells[0].outputs


def test_a_second_tab_follows_the_cell_and_can_answer_and_save(lab, model, folder):
    model.add(write(folder), Reply("All written."))
    lab.open(SETUP, "%%claude\nGo")
    lab.save()
    with lab.second_tab() as other:
        page = other.page
        other.command("docmanager:open", path=lab.path.name)
        other.switch_to(lab.path.name)
        page.evaluate("void (document.hasFocus = () => false)")  # Playwright gives it to every tab
        lab.run_all()
        expect(prompt_of(other.cell(1))).to_have_text("[*]:")
        ChatPage(other.cell(1)).button("Allow once").click()
        for tab in (lab, other):
            tab.wait_for(1)
            expect(tab.cell(1).locator(".oc-saved")).to_contain_text("All written.")
        assert not page.evaluate("notebookPanel.model.dirty")  # so autosaves do not clash
        assert kinds(saved_with(other, "All written.", 1)) == ["display_data"] * 2


def test_nothing_from_an_untrusted_file_becomes_trusted(lab, model, folder):
    model.add(write(folder), Reply("All written."))
    lab.open(SETUP, "oc.Chat()", "%%claude\nGo")
    lab.run_all()
    chat = ChatPage(lab.cell(2))
    expect(chat.card).to_be_visible()
    notebook = lab.save()
    markup = {"text/html": "<b>Planted</b><img src=x onerror=window.ran=1>"}
    for cell in notebook.cells[1:]:
        cell.outputs.append(nbformat.v4.new_output("display_data", markup))
    nbformat.write(notebook, lab.path)
    lab.reload(save=False, status="busy")
    chat.button("Allow once").click()
    lab.wait_for(2)
    expect(lab.cell(1).get_by_text("Planted")).to_be_visible()
    assert not lab.page.evaluate("window.ran || notebookPanel.model.cells.get(1).trusted")
    assert "Planted" not in json.dumps(saved_with(lab, "All written.", 2))


def test_a_running_cell_of_an_untrusted_notebook_keeps_each_plot_once(lab, model, folder):
    model.add(write(folder), Reply("All written."))
    plotting = """import PIL.Image
display(PIL.Image.new("RGB", (9, 9), "red"))
turn = oc.Chat().send("Go")
display(PIL.Image.new("RGB", (9, 9), "blue"))
turn.wait();"""
    chat = start(lab, plotting)
    expect(chat.card).to_be_visible()
    expect(lab.cell(1).locator(".jp-RenderedImage")).to_have_count(2)
    notebook = lab.save()
    notebook.metadata["changed"] = "so that the signature no longer fits"
    nbformat.write(notebook, lab.path)
    lab.reload(save=False, status="busy")
    chat.button("Allow once").click()
    lab.wait_for(1)
    assert pictures(lab.save().cells[1]) == pictures(notebook.cells[1])


def test_a_cell_whose_end_the_page_missed_does_not_stay_running(lab, model, folder):
    model.add(write(folder), Reply("All written."))
    chat = start(lab, ASK + "\nopen('ended', 'w').close()")
    expect(chat.card).to_be_visible()
    lab.reload(status="busy")
    expect(prompt_of(lab.cell(1))).to_have_text("[*]:")
    expect(chat.card).to_be_visible()
    kernel = "notebookPanel.sessionContext.session.kernel"
    # It hears nothing more on this connection, and on the next it misses the first answer.
    lab.page.evaluate(f"void ({kernel}._ws.onmessage = null)")
    chat.button("Allow once").click()
    until((folder / "ended").exists)
    until(lambda: lab.page.evaluate(STATE_ON_SERVER) == "idle")
    lab.page.evaluate(f"""async () => {{
      await {kernel}.reconnect();
      const hear = {kernel}._ws.onmessage;
      {kernel}._ws.onmessage = (event) => {{
        const isAnswer = new TextDecoder().decode(event.data).includes("opencli-nb:cell-runs");
        if (isAnswer) {kernel}._ws.onmessage = hear;
        else hear(event);
      }};
    }}""")
    lab.wait_for(1)
    assert "Went on" in json.dumps(lab.save().cells[1].outputs)


def test_a_chat_is_live_after_a_reload_while_another_cell_is_busy(lab, model, folder):
    model.add(write(folder), Reply("All written."))
    busy = "import os, time\nprint('on')\nwhile not os.path.exists('a.txt'): time.sleep(0.05)"
    lab.open(SETUP, "oc.Chat()", busy)
    lab.run_all()
    expect(lab.cell(2).locator(".jp-OutputArea")).to_have_text("on")
    lab.reload(status="busy")
    chat = ChatPage(lab.cell(1))
    chat.send("Go")
    chat.button("Allow once").click()
    saved_with(lab, "All written.", 1)
    lab.switch_to(lab.path.name)  # which waits until the page knows the kernel to be idle


def test_without_the_extension_a_card_comes_back_and_a_stale_copy_is_pointed_out(
    lab, model, folder
):
    model.add(write(folder))
    chat = start(lab, "chat = oc.Chat()\ndisplay(chat)\nchat.ask('Go')")
    expect(chat.card).to_be_visible()
    lab.save()
    with lab.page.context.new_page() as page:
        page.route("**/extensions/opencli-nb/**", lambda route: route.abort())
        page.goto(f"{lab.server.address}lab/workspaces/second/tree/{lab.path.name}?reset")
        chat = ChatPage(page)
        chat.button("Allow once").click()
        expect(chat.find(".oc-failed")).to_contain_text("saved in this notebook has not kept up")


def test_a_restart_ends_a_cell_that_was_running_at_the_reload(lab, model, folder):
    model.add(write(folder))
    chat = start(lab, "%%claude\nGo")
    expect(chat.card).to_be_visible()
    lab.reload(status="busy")
    expect(prompt_of(lab.cell(1))).to_have_text("[*]:")
    lab.restart()
    expect(prompt_of(lab.cell(1))).not_to_have_text("[*]:")


def test_an_answer_never_lands_under_another_prompt_and_queued_chats_follow(lab, model, folder):
    model.add(write(folder), Reply("All written."), Reply("Next answer."))
    lab.open(SETUP, "%%claude\nAs saved", "%%claude\nNext")
    retype(lab, 1, "%%claude\nAs run")
    lab.run_all()
    expect(ChatPage(lab.cell(1)).card).to_be_visible()
    lab.reload(save=False, status="busy")
    ChatPage(lab.cell(2)).button("Allow once").click()
    saved_with(lab, "Next answer.", 3)
    assert saved_with(lab, "All written.", 2).source == "%%claude\nAs run"
    assert not lab.save().cells[1].outputs


@pytest.fixture
def notebook_7(shared_lab, tmp_path, folder, model):
    """Under a base URL, and with ipykernel 6 if that is here."""
    environment = {**os.environ, **(ipykernel_6() or {})}
    server = Server(tmp_path, folder, environment, base_url="/user/me/", app="notebook")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = [nbformat.v4.new_code_cell() for _ in range(2)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "a.ipynb")
    try:
        server.start()
        with shared_lab.page.context.new_page() as page:
            page.goto(f"{server.address}notebooks/a.ipynb?token={server.token}")
            lab = Lab(page, folder)
            lab.switch_to("a.ipynb")
            yield lab
            assert not lab.errors
    finally:
        server.stop()


@pytest.mark.parametrize("app", ["lab", "notebook_7"])
def test_the_agents_code_can_be_stopped_after_a_reload(request, app, model, folder):
    lab = request.getfixturevalue(app)
    if app == "lab":
        lab.open("")
    code = "import asyncio\nopen('started', 'w').close()\nawait asyncio.sleep(100)"
    model.add(Reply(tool_use("mcp__kernel__run_python", code=code)))
    retype(lab, 0, "import opencli_nb as oc\nchat = oc.Chat(kernel=True, mode='allow-all')\nchat")
    chat = ChatPage(lab.run())
    chat.send("Go")
    until((folder / "started").exists)
    lab.save()
    lab.page.reload()  # `lab.reload` would wait for a status, which the kernel has yet to tell
    if app == "lab":
        lab.wait_for_app()
        lab.command("docmanager:open", path=lab.path.name)
    chat.button("Stop").click()
    chat.wait_for_turns(1)
    lab.switch_to(lab.path.name)
    assert lab.execute("print(chat.turns[0].status)") == "stopped"


@pytest.mark.parametrize("app", ["lab", "notebook_7"])
def test_a_chat_takes_messages_and_clicks_while_another_cell_runs(request, app, model, folder):
    lab = request.getfixturevalue(app)
    if app == "lab":
        lab.open("", "")
    model.add(write(folder), Reply("All written."))
    retype(lab, 0, "import os, opencli_nb as oc\nchat = oc.Chat()\nchat")
    retype(lab, 1, "os.system('touch started; until [ -e go ]; do sleep 0.02; done');")
    chat = ChatPage(lab.run(0))
    expect(chat.composer).to_be_visible()
    lab.run(1)
    until((folder / "started").exists)
    try:
        chat.send("Go")
        chat.button("Allow once").click()
        chat.wait_for_turns(1)
        assert lab.page.evaluate("notebookPanel.sessionContext.session.kernel.status") == "busy"
    finally:
        (folder / "go").touch()
    assert lab.execute("print([turn.text for turn in chat.turns])") == "['All written.']"


def test_notebook_7_gets_the_card_and_other_widgets_back(notebook_7, model, folder):
    lab = notebook_7
    model.add(write(folder), Reply("All written."))
    picture = "import ipywidgets, PIL.Image\npng = PIL.Image.new('RGB', (7, 7))._repr_png_()"
    retype(lab, 0, f"{SETUP}\n{picture}\nipywidgets.Image(value=png)")
    retype(lab, 1, ASK)
    lab.run_all()
    chat = ChatPage(lab.cell(1))
    expect(chat.card).to_be_visible()
    lab.save()
    lab.page.reload()
    expect(prompt_of(lab.cell(1))).to_have_text("[*]:")
    expect(lab.cell(0).locator("img.widget-image")).to_have_js_property("naturalWidth", 7)
    chat.button("Allow once").click()
    lab.wait_for(1)
    lab.switch_to("a.ipynb")
    assert kinds(saved_with(lab, "All written.", 1))[-2:] == ["stream", "execute_result"]
