"""Chats that the service owns."""

import os
import signal
import subprocess
import sys
import threading

import pytest

import opencli_nb as oc
from opencli_nb.catalog.overview import overview
from opencli_nb.saved.claims import claim_on
from opencli_nb.service.control import service_process, stop_service
from opencli_nb.testing import Reply, tool_use
from tests.commands import run
from tests.kernels import Kernel
from tests.model_requests import asked
from tests.processes import alive, family_with_sleep
from tests.waiting import until

LENDING = """
def secret() -> str:
    return "from the first"
chat = oc.Chat("job", detached=True, tools=[secret], approve=lambda request: True)
"""


def write(name="a.txt"):
    return Reply(tool_use("Write", file_path=name, content="x"))


def test_it_outlives_its_script_and_its_request_waits(model, folder, program):
    model.add(write(), Reply("Written."))
    program().run("oc.Chat('job', detached=True).send('Write')").exit()
    until(lambda: [(row.status, row.owner) for row in overview()] == [("approval", "Service")], 60)
    chat = oc.Chat("job")
    assert chat.detached
    chat.answer(chat.requests[0].id, oc.Allow())
    assert chat.turns[0].wait().text == "Written." and (folder / "a.txt").exists()


def test_an_answer_whose_asker_has_gone_is_unseen(model, folder, program):
    gone = threading.Event()
    model.respond = lambda request: gone.wait(60) and None
    asker = program()
    asker.start("oc.Chat('job', detached=True).ask('Think')")
    until(lambda: asked(model), 60)
    asker.kill()
    gone.set()
    until(lambda: [(row.outcome, row.unseen) for row in overview()] == [("done", True)])


def test_each_gets_its_creators_environment_which_no_file_holds(model, folder, program, tmp_path):
    odd = os.fsdecode(b"caf\xe9")
    for name, variables in (
        ("a", {"ONLY_A": "zebra-17"}),
        ("b", {"ONLY_B": "okapi-4", "ODD": odd}),
    ):
        program(**variables).run(f"oc.Chat({name!r}, detached=True, mode='edit').ask('Hi')").exit()
    counting = "printenv ONLY_A ONLY_B ODD | wc -c; printenv ONLY_A | wc -c"
    said = [run(oc.Chat(name, approve=lambda _: True), model, counting)[0].split() for name in "ab"]
    assert said[0] == ["9", "9"] and said[1][1] == "0" and int(said[1][0]) > 9
    oc.Chat("a").close()
    assert run(oc.Chat("a", approve=lambda _: True), model, counting)[0].split() == ["9", "9"]
    scratch = service_process().children()[0].cmdline()
    places = [tmp_path, *(word for word in scratch if word.startswith("/tmp/opencli-nb."))]
    assert os.system(f"grep -rsq -e zebra-17 -e okapi-4 {' '.join(map(str, places))}") != 0


def test_functions_work_while_attached_and_say_so_when_not(model, folder, program):
    calling = Reply(tool_use("mcp__python__secret"), times=3, when="Call")
    lender = program().run(LENDING + "chat.ask('Hi')")
    chat = oc.Chat("job")
    model.add(calling, write())
    assert chat.ask("Call").record.steps[0].output == "from the first"
    assert (folder / "a.txt").exists() and not chat.notes

    lender.kill()
    (note,) = until(lambda: chat.notes)
    assert "not attached" in note and "secret()" in note and "approve=" in note
    model.add(write("b.txt"))
    turn = chat.send("Call")
    until(lambda: chat.requests)
    assert "is not attached" in turn.record.steps[0].output

    program().run(LENDING.replace("first", "second"))
    assert turn.wait(60).status == "done" and (folder / "b.txt").exists()
    assert chat.ask("Call").record.steps[0].output == "from the second" and not chat.notes


def test_a_chat_says_what_it_lacks_after_its_service_has_gone_too(model, folder, program):
    program().run(LENDING + "chat.ask('Hi')").exit()
    stop_service()
    chat = oc.Chat("job")
    assert "secret()" in chat.notes[0]
    chat.ask("Call")
    assert "this chat lacks: secret()" in asked(model)[-1].history
    until(lambda: not chat.notes)


def test_a_budget_holds_there(model, folder):
    chat = oc.Chat(detached=True, budget_usd=0.01)
    model.add(Reply("Dear.", usage={"output_tokens": 50_000}))
    chat.send("One").wait()
    with pytest.raises(oc.AgentError, match=r"budget of \$0.01 is spent"):
        chat.ask("Two")


def test_detach_waits_for_the_turn_and_keeps_the_conversation(model, folder, program):
    model.add(Reply("Noted. " * 30, chunk_delay=0.02))
    owner = program().run("chat = oc.Chat('job'); turn = chat.send('Remember the albatross')")
    assert owner.value("[chat.detached, chat.detach(), chat.detached]") == [False, None, True]
    assert owner.value("turn.status") == "done"
    session_id = owner.value("chat.session_id")
    owner.run("chat.send('What was it?')").exit()
    turn = oc.Chat("job").turns[1].wait()
    assert (turn.status, turn.session_id) == ("done", session_id)
    assert "albatross" in asked(model)[-1].history


def test_it_can_be_taken_back(model, folder):
    chat = oc.Chat("job", detached=True)
    chat.ask("One")
    assert claim_on(chat.id).kind == "service"
    oc.Chat("job", detached=False).ask("Two")
    assert (claim_on(chat.id).kind, chat.detached) == ("script", False)
    assert "One" in asked(model)[-1].history and len(oc.sessions()) == 1


def test_a_recorded_chat_stays_here(model, folder):
    with pytest.raises(oc.OpencliError, match="Leave out `detached`"):
        oc.Chat(record="run", detached=True)
    with pytest.raises(oc.OpencliError, match="cannot be detached"):
        oc.Chat(record="run").detach()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_the_end_of_the_service_loses_no_step_and_leaves_no_process(model, folder, ending):
    model.add(write(), Reply("Now this.", tool_use("Bash", command="touch b.txt; sleep 600")))
    chat = oc.Chat("job", detached=True, mode="sandbox")
    turn = chat.send("Work")
    queued = chat.send("Later")
    service = service_process()
    family = until(lambda: family_with_sleep(service.pid), 60)
    service.send_signal(ending)
    until(lambda: not alive([service, *family]), timeout=5)
    assert turn.wait(30).error == "This turn was cut off when the background service ended."
    assert [step.status for step in turn.record.steps] == ["done", "done", "stopped"]
    assert turn.changes.path.tolist() == ["a.txt", "b.txt"]
    assert queued.wait(30).record.is_unsent
    assert chat.ask("Continue").session_id == turn.session_id and not chat.notes
    assert service_process().pid != service.pid and len(oc.sessions()) == 1


def test_a_request_that_a_kill_cuts_off_is_not_called_refused(model, folder):
    model.add(write())
    chat = oc.Chat(detached=True)
    turn = chat.send("Work")
    until(lambda: chat.requests, 60)
    service_process().kill()
    assert turn.wait(30).record.steps[0].status == "stopped"
    assert not chat.requests and not (folder / "a.txt").exists()


@pytest.mark.parametrize("detached", [False, True])
def test_a_bad_value_is_refused_in_the_same_words_anywhere(model, folder, person, detached):
    model.add(write())
    chat = oc.Chat(detached=detached)
    turn = chat.send("Work")
    (request,) = until(lambda: chat.requests, 60)
    for name, value, words in [("mode", "yolo", "allow-all"), ("model", 3, "`model` takes")]:
        with pytest.raises(oc.OpencliError, match=words):
            setattr(chat, name, value)
    with pytest.raises(oc.OpencliError, match="`title` takes"):
        chat.title = None
    with pytest.raises(oc.OpencliError, match=r"oc.Allow\(\) or oc.Deny\(\)"):
        chat.answer(request.id, oc.Allow)
    chat.answer(request.id, True)
    assert turn.wait(60).record.steps[0].status == "done"


def test_a_cell_that_runs_meanwhile_is_not_taken_for_the_agent(model, folder, request):
    kernel = Kernel(folder)
    request.addfinalizer(kernel.close)
    waiting = "touch begun; until [ -e mine.csv ]; do sleep 0.05; done"
    model.add(Reply(tool_use("Bash", command=waiting)))
    kernel.run("import opencli_nb as oc; turn = oc.Chat(detached=True, mode='sandbox').send('Go')")
    until((folder / "begun").exists, 60)
    kernel.run("open('mine.csv', 'w').write('1')")
    changes = kernel.run("print({c.path: c.uncertain for c in turn.wait().record.changes})")
    assert "'mine.csv': 'cell'" in changes


def test_a_script_with_no_terminal_leaves_a_request_to_a_person(model, folder):
    model.add(write(), Reply("Written."))
    script = "import opencli_nb as oc; print(oc.Chat('job', detached=True).ask('Write').text)"
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as asker:
        try:
            until(lambda: [row.status for row in overview()] == ["approval"], 60)
            chat = oc.Chat("job")
            chat.answer(chat.requests[0].id, oc.Allow())
            assert asker.communicate(timeout=60)[0] == b"Written.\n"
        finally:
            asker.kill()
    assert (folder / "a.txt").exists()
