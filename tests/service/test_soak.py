"""Many chats and many kills: of programs, the service and `claude`. `--soak` is the full size."""

import random
import re
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import opencli_nb as oc
from opencli_nb.saved.chats import list_chats, load_turns
from opencli_nb.service.control import service_process, stop_service
from opencli_nb.testing import Reply, tool_use
from tests.kernels import Kernel
from tests.processes import alive
from tests.waiting import until

pytestmark = pytest.mark.timeout(3600)

# Every kernel talks to every chat, so most turns run in a process other than their sender.
WORKING = """
import os, random, threading, opencli_nb as oc
def work():
    while not os.path.exists({ended!r}):
        number = random.randrange({chats})
        try:
            chat = oc.Chat(f"job {{number}}", folder=f"{{number}}", mode="allow-all",
                           detached=number % 2 == 0)
            turn = chat.send("work").wait()
            line = f"{{turn.status}} {{chat.id}} {{turn.record.id}}"
        except Exception as error:
            line = f"raised {{error!r}}"
        with open({reports!r}, "a") as reports:
            reports.write(line + "\\n")
threads = [threading.Thread(target=work, daemon=True) for _ in range(2)]
for thread in threads:
    thread.start()
print(os.getpid())
"""


def agents_in(folder):
    """Each `claude` that works there, with its guard and its commands."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).parent == folder:
                found.append(process)
    return alive(found)


def test_no_finished_turn_is_lost_and_no_orphan_is_left(model, folder, tmp_path, request):
    chats, turns, kills = (20, 500, 100) if request.config.getoption("--soak") else (4, 12, 6)
    work = Reply("Working on it.", tool_use("Bash", command="sleep 0.05; date +%N > out"))
    model.respond = lambda asked: None if asked.last_tool else work
    for number in range(chats):
        (folder / str(number)).mkdir()
    (reports := tmp_path / "reports").touch()
    code = WORKING.format(chats=chats, reports=str(reports), ended=str(tmp_path / "ended"))
    chance = random.Random(1)
    kernels = {}

    def start_kernel():
        kernel = Kernel(folder)
        kernels[int(kernel.run(code, attended=False))] = kernel

    def finished():
        return re.findall(r"^done (\S+) (\S+)$", reports.read_text(), re.MULTILINE)

    def kill(process):
        family = process.children(recursive=True)
        process.kill()
        until(lambda: not alive(family), timeout=5)

    def kill_a_claude():
        with suppress(psutil.NoSuchProcess, IndexError):
            kill(chance.choice([each for each in agents_in(folder) if each.name() == "claude"]))
            return True
        return False

    try:
        start_kernel()
        start_kernel()
        for number in range(1, kills + 1):
            until(lambda number=number: len(finished()) >= number * turns / kills, 120)
            time.sleep(chance.random() * 0.3)  # so that kills fall at any point of a turn
            if number % 3 == 0:
                pid = chance.choice(list(kernels))
                kill(psutil.Process(pid))
                kernels.pop(pid).close()
                start_kernel()
            elif number % 3 == 1:
                kill(until(service_process, 60))
            else:
                until(kill_a_claude)
            model.requests.clear()
        (tmp_path / "ended").touch()
        for kernel in kernels.values():
            kernel.run("for thread in threads: thread.join()")
    finally:
        for kernel in kernels.values():
            kernel.close()
        stop_service()

    until(lambda: not agents_in(folder), timeout=5)
    assert "raised" not in reports.read_text()
    saved = {header.id: load_turns(header.id) for header in list_chats()}
    done = {(chat, turn.id) for chat in saved for turn in saved[chat] if turn.status == "done"}
    assert set(finished()) <= done and len(finished()) >= turns
    assert len(saved) <= chats and not any("(copy)" in header.title for header in list_chats())
    assert set(oc.sessions().session_id) <= {s for h in list_chats() for s in h.session_ids}
