import subprocess
import sys
import venv

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opencli_nb.errors import OpencliError
from opencli_nb.notebook.magic_line import parse_line
from opencli_nb.testing import Reply, tool_use
from tests.kernels import WIDGET

KEY = "sk-ant-api03-" + "Zx9Qw" * 19 + "AA"


@pytest.fixture
def kernel(kept_kernel):
    kept_kernel.run("%load_ext opencli_nb")
    return kept_kernel


def prompts(model):
    return [request for request in model.requests if request.kind == "main"]


def refusal(kernel, code):
    reply = kernel.finish(kernel.start(code))
    assert len(reply["traceback"]) == 1
    return reply["evalue"]


def test_cells_continue_one_conversation_until_fresh_and_names_have_their_own(kernel, model):
    for line in ("", "--chat aside", "--into second", "--fresh", "--chat aside", ""):
        kernel.run(f"%%claude {line}\nHello")
    first, aside, second, fresh, aside_again, last = (r.session_id for r in prompts(model))
    assert first == second and aside == aside_again and fresh == last
    assert len({first, aside, fresh}) == 3
    assert kernel.run("print(second.text)") == "OK."


def test_a_stopped_or_refused_prompt_does_not_become_the_traceback(kernel, model):
    model.add(Reply("Never said.", delay=60, times=2))
    kernel.finish(kernel.start("{}['zebra']"))
    cells = ["%%claude\nWhy @traceback?", "import opencli_nb as oc; oc.Chat().ask('@traceback')"]
    for count, cell in enumerate(cells, 1):
        run = kernel.start(cell)
        kernel.until(lambda count=count: len(prompts(model)) == count)
        kernel.interrupt()
        assert kernel.finish(run)["status"] == "error"
    assert "cannot be sent" in refusal(kernel, "%%claude\n@In[999]")
    kernel.run("%%claude --fresh\nWhy @traceback in @In[-1]?")
    sent = prompts(model)[-1].newest_turn
    assert "KeyError: 'zebra'" in sent and "KeyboardInterrupt" not in sent
    assert "@In[999]" in sent


def test_braces_dollars_and_question_marks_are_text(kernel, model):
    kernel.run("price = 5")
    kernel.run("%%claude Is {price} $price\nor {{6}} $$ it's?")
    kernel.run("%claude What's {price} in $price?")
    assert "Is {price} $price\nor {{6}} $$ it's?" in prompts(model)[0].newest_turn
    assert "What's {price} in $price?" in prompts(model)[1].newest_turn


def test_a_question_can_stand_among_other_lines(kernel, model):
    printed = kernel.run(
        "text = '''\n%claude in a string?\n'''\n"
        "%claude Why's that?\n"
        "for _ in range(2):\n"
        "    %claude --into turn And then??\n"
        "%claude Really?\n"
        "print(text.strip(), turn.prompt)"
    )
    assert printed == "%claude in a string? And then??"
    for sent, prompt in zip(prompts(model), ["that?", "then??", "then??", "Really?"], strict=True):
        assert prompt in sent.newest_turn
    assert "Talk to Claude Code" in str(kernel.finish(kernel.start("%claude?"))["payload"])


def test_options_reach_the_agent(kernel, model, folder):
    (work := folder / "my work").mkdir()
    model.add(Reply(tool_use("Write", file_path=str(work / "file"), content="x")))
    kernel.run(
        '%%claude --mode edit --folder "my work" --model claude-haiku-4-5\nGo', attended=False
    )
    assert (work / "file").exists()
    assert prompts(model)[0].body["model"] == "claude-haiku-4-5"
    kernel.run("%%claude --fresh --schema list[int] --into turn\nNumbers")
    assert kernel.run("print(type(turn.value))") == "<class 'list'>"
    assert prompts(model)[-1].body["model"] == "claude-haiku-4-5"
    assert "--fresh" in refusal(kernel, "%%claude --budget 1\nGo")


def test_a_chat_made_in_python_keeps_its_approve_function(kernel, model, folder):
    model.add(Reply(tool_use("Write", file_path=str(folder / "file"), content="x")))
    kernel.run("import opencli_nb as oc\nkept = oc.Chat('named', approve=lambda request: True)")
    kernel.run("%%claude --chat named\nGo", attended=False)
    assert (folder / "file").exists()


def test_a_failed_turn_stops_run_all_with_one_plain_line(kernel, model):
    model.add(Reply(status=400, message="The scripted model says no", times=99))
    failing, queued = kernel.start("%%claude --into turn\nGo"), kernel.start("1")
    (line,) = kernel.finish(failing)["traceback"]
    assert line.startswith("AgentError: ") and "says no" in line
    assert kernel.finish(queued)["status"] == "aborted"
    assert kernel.run("print(turn.prompt)") == "Go"


def test_mistakes_are_named_before_anything_is_sent(kernel, model):
    assert "Did you mean --mode?" in refusal(kernel, "%%claude --mod edit\nGo")
    assert "no mode 'write'" in refusal(kernel, "%%claude --mode write\nGo")
    assert "%claude --record runs" in refusal(kernel, "%%claude --record runs\nGo")
    assert "Define it first" in refusal(kernel, "%%claude --schema Missing\nGo")
    assert "no prompt" in refusal(kernel, "%%claude\n \n")
    assert not prompts(model)


def test_a_second_run_all_replays_and_is_marked(kernel, model):
    model.add(Reply("Forty-two."))
    for _ in range(2):
        kernel.run("%claude --record runs/answer")
        run = kernel.start("%%claude\nThe answer, please", attended=False)
        kernel.finish(run)
        kernel.run("%%claude --mode edit\nA later mode is not the next run's first")
    (output,) = kernel.outputs(run)
    assert len(prompts(model)) == 2
    assert "Forty-two." in output["text/html"] and ">Replayed<" in output["text/html"]
    assert "Not checked: other files beyond the folder" in output["text/html"]
    assert "recorded chat" in refusal(kernel, "%%claude --fresh\nGo")


def test_the_saved_copy_is_final_and_redacted_when_the_cell_ends(kernel, model, home):
    model.add(Reply(f"The key is {KEY} and it is in {home}/secrets."))
    kernel.finish(run := kernel.start("%%claude\nGo"))
    widget, copy = kernel.outputs(run)
    assert WIDGET in widget and "The key is [masked:" in copy["text/html"]
    published = str([kernel.sent(kind) for kind in ("display_data", "update_display_data")])
    assert KEY not in published + str(kernel.sent("comm_open")) and str(home) not in published


def test_a_turn_that_background_work_starts_lands_under_the_cell(kernel, model, folder):
    wait = "until [ -e go ]; do sleep 0.05; done"
    model.add(Reply(tool_use("Bash", command=wait, run_in_background=True)), Reply("Started."))
    model.add(Reply("It has ended."))
    kernel.finish(run := kernel.start("%%claude --mode allow-all\nGo"))
    widget = kernel.widget(run)
    kernel.request(widget, "GetChat")
    (folder / "go").touch()
    kernel.until(lambda: "It has ended." in str(kernel.custom(widget)))
    kernel.until(lambda: "It has ended." in kernel.outputs(run)[1]["text/html"])


def test_outside_a_kernel_the_answer_is_printed(model, folder):
    command = [sys.executable, "-m", "IPython", "--ext", "opencli_nb", "-c", "%claude Hello"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip().endswith("OK.")


def test_nbconvert_shows_the_conversation_and_loads_no_widget(model, folder):
    from nbclient import execute
    from nbconvert import HTMLExporter

    model.add(Reply("From the **magic**."), Reply("From the **chat**."))
    cells = ["%load_ext opencli_nb\nimport opencli_nb as oc", "%%claude\nOne"]
    cells += ["chat = oc.Chat()\nchat", "chat.ask('Two');"]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    page, _ = HTMLExporter().from_notebook_node(execute(notebook, kernel_name="python3"))
    assert "From the <strong>magic</strong>" in page and "From the <strong>chat</strong>" in page
    assert "widgets" not in notebook.metadata and WIDGET not in page


@pytest.mark.parametrize(
    ("line", "options", "text"),
    [
        ("", {}, ""),
        ("--mode=edit --fresh fix it's --mode", {"mode": "edit", "fresh": True}, "fix it's --mode"),
        (r"--folder C:\data\new", {"folder": r"C:\data\new"}, ""),
        ("--input a --input 'b c' --budget $2", {"inputs": ["a", "b c"], "budget_usd": 2}, ""),
        ("-5 degrees", {}, "-5 degrees"),
    ],
)
def test_options_come_first_and_the_rest_is_the_prompt(line, options, text):
    assert parse_line(line) == (options, text)


@pytest.mark.parametrize(
    "line", ["--mode", "--mode --fresh", "--fresh=no", "--into a.b", "--budget x", "--chat 'a"]
)
def test_a_bad_option_is_named(line):
    with pytest.raises(OpencliError, match=line.split()[0].partition("=")[0]):
        parse_line(line)


@given(st.text(st.characters(exclude_characters='"'), min_size=1), st.text())
def test_any_quoted_value_and_any_prompt_come_through_unchanged(value, rest):
    assert parse_line(f'--chat "{value}" say {rest}') == ({"chat": value}, f"say {rest}".strip())


def test_a_secret_is_named_for_the_cells_that_follow_and_taken_back(kernel, model):
    kernel.run("%env MADE_UP_TOKEN=albatross\n%claude --mode unattended")
    for options, shown in (("", False), ("--secret MADE_UP_TOKEN", True), ("--secret none", False)):
        model.add(Reply(tool_use("Bash", command="echo x$MADE_UP_TOKEN")))
        kernel.run(f"%%claude --into turn {options}\nGo")
        assert ("albatross" in kernel.run("print(turn.record.steps[0].output)")) == shown
    assert kernel.run("print(turn._caller.chat.state.header.secrets)").strip() == "[]"
    kernel.run("import os; del os.environ['MADE_UP_TOKEN']")


def test_the_agents_python_can_be_chosen(kernel, model, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    model.add(Reply(tool_use("Bash", command="python -c 'import sys; print(sys.prefix)'")))
    kernel.run(f"%%claude --mode sandbox --python {tmp_path}/env --into turn\nGo")
    assert kernel.run("print(turn.record.steps[0].output)").strip() == str(tmp_path / "env")


def test_retry_bring_back_and_fork(kernel, model):
    kernel.run("%claude --fresh --effort low Apple")
    kernel.run("%claude Berry")
    assert "2  Berry" in kernel.run("%claude /rewind")
    kernel.run("%%claude --retry 2 --model haiku\nCherry")
    assert "Berry" not in prompts(model)[-1].history and "haiku" in prompts(model)[-1].model
    kernel.run("%claude --bring-back last")
    kernel.run("%claude /fork Damson")
    assert "Berry" in prompts(model)[-1].history and "Cherry" not in prompts(model)[-1].history
    assert prompts(model)[-1].session_id != prompts(model)[0].session_id
    assert prompts(model)[-1].body["output_config"]["effort"] == "low"
    assert "from 1 to 3" in refusal(kernel, "%claude --retry 9")
    assert "goes with --retry" in refusal(kernel, "%claude --no-revert Hello")


def test_options_beside_a_fork_leave_the_original_alone(kernel, model):
    kernel.run("import opencli_nb as oc; first = oc.Chat(mode='read'); first.ask('Apple');")
    kernel.run("%claude --chat first --fork last --mode allow-all --model haiku Berry")
    assert "haiku" in prompts(model)[-1].model and "Apple" in prompts(model)[-1].history
    assert kernel.run("print(first.mode, first.model)") == "read None"


def test_a_cell_steers_a_running_turn_and_gets_its_answer(kernel, model, folder):
    waits = tool_use("Bash", command="touch started; until [ -e go ]; do sleep 0.05; done")
    model.add(Reply(waits), Reply("The median is 3."))
    kernel.run("import opencli_nb as oc; chat = oc.Chat(mode='allow-all'); chat.send('Average');")
    kernel.until((folder / "started").exists)
    kernel.messages.clear()
    run = kernel.start("%%claude --chat chat --steer --into steered\nUse the median")
    kernel.until(
        lambda: "Use the median" in str([each["content"].get("data") for each in kernel.messages])
    )
    (folder / "go").touch()
    assert kernel.finish(run)["status"] == "ok"
    assert kernel.run("print(len(chat.turns), steered.text)") == "1 The median is 3."
