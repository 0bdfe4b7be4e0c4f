"""Kernel tools through the real `claude`, in real kernels."""

import json

from opencli_nb.testing import Reply, tool_use
from tests.waiting import until

OPEN = """\
import opencli_nb as oc, opencli_nb.notebook.kernel_queue as queue, time
chat = oc.Chat(kernel=True, mode='allow-all')
"""
SPIN = "print('so far'); open('started', 'w').close()\n"


def runs(*codes):
    return [*(Reply(tool_use("mcp__kernel__run_python", code=c)) for c in codes), Reply("Done.")]


def steps(kernel, turn="turn"):
    """The status, output and number of pictures of each tool step."""
    listed = f"[(s.status, s.output, len(s.images)) for s in {turn}.record.steps if s.tool]"
    return json.loads(kernel.run(f"import json; print(json.dumps({listed}))"))


def test_code_runs_among_the_users_variables_and_its_output_stays_in_the_chat(kernel, model):
    kernel.run(
        "import logging, sqlite3, matplotlib.pyplot as plt\n"
        "logging.basicConfig(); db = sqlite3.connect(':memory:'); n = 20"
    )
    model.add(
        *runs(
            "m = n + 1; print('hi'); logging.warning('careful')\n"
            "db.execute('select 2').fetchone()[0] * m",
            "print('before')\n1 / 0",
            "plt.plot([1, 2]); plt.show(); plt.bar([1], [2]); display('shown')",
            "!echo from a shell\n%time x = 1",
            "for i in range(100_000): print(i)",
            "input()",
            "exit()",
            "def broken(:",
        )
    )
    cell = kernel.start(f"{OPEN}mine = plt.figure(); turn = chat.ask('Go')\nkept = plt.gcf()")
    assert kernel.finish(cell)["status"] == "ok"
    value, error, figures, magics, flood, keyboard, leave, syntax = steps(kernel)
    assert value == ["done", "hi\nWARNING:root:careful\n42", 0]
    assert error[0] == "error"
    assert all(part in error[1] for part in ("before", "1 / 0", "ZeroDivisionError"))
    assert "opencli_nb" not in error[1]
    assert (figures[1].split()[0], figures[2]) == ("'shown'", 2)
    assert "from a shell\n" in magics[1]
    assert "Wall time" in magics[1]
    assert len(flood[1]) <= 30_000
    assert "characters cut" in flood[1]
    assert flood[1].endswith("99999")
    assert "Nobody can type" in keyboard[1]
    assert "SystemExit" in leave[1]
    assert "SyntaxError" in syntax[1]
    assert '"type": "image"' in json.dumps(model.requests[-1].body)
    assert kernel.printed(cell) == ""
    assert not [data for data in kernel.outputs(cell) if "image/png" in data]
    assert kernel.run("print(m, kept is mine, len(mine.axes), len(In))") == "21 True 0 5"


def test_code_can_await(each_kernel, model):
    kernel = each_kernel
    kernel.run(f"{OPEN}import asyncio, sqlite3; db = sqlite3.connect(':memory:')")
    kernel.run("loop = asyncio.get_running_loop()")
    for cell in ("turn = chat.ask('Go')", "turn = await chat.send('Go')", "turn = chat.send('Go')"):
        model.add(
            *runs(
                "task = asyncio.create_task(asyncio.sleep(0.01, 21))\n"
                "async with asyncio.timeout(60): n = await task\n"
                "await asyncio.sleep(0, db.execute('select 2').fetchone()[0] * n)",
                "await asyncio.sleep(0); print('before'); 1 / 0",
            )
        )
        kernel.run(cell)
        until(lambda: kernel.run("print(turn.done)") == "True")
        value, error = steps(kernel)
        assert value == ["done", "42", 0]
        assert error[1].startswith("before") and "ZeroDivisionError" in error[1]
        assert "runners.py" not in error[1] and "opencli_nb" not in error[1]
    assert (
        kernel.run("await asyncio.sleep(0); print(n, asyncio.get_event_loop() is loop)")
        == "21 True"
    )


def test_a_displayed_pillow_image_is_a_picture(kernel, model):
    model.add(*runs("from PIL import Image; display(Image.new('RGB', (9, 9))); print('after')"))
    kernel.run(f"{OPEN}turn = chat.ask('Go')")
    assert steps(kernel) == [["done", "after", 1]]


def test_looking_needs_one_grant_and_running_asks_each_time_unless_refused(kernel, model):
    kernel.run("import pandas as pd; df = pd.DataFrame({'n': [1, 2]}); key = 'hunter' + '2'")
    model.add(
        Reply(tool_use("mcp__kernel__list_variables")),
        Reply(tool_use("mcp__kernel__inspect_variable", name="df")),
        Reply(tool_use("mcp__kernel__inspect_variable", name="df.drop(0, inplace=True)")),
        Reply(tool_use("mcp__kernel__read_cells", first=1, last=1)),
        *runs("a = 1", "b = 2"),
        *runs("c = 3"),
    )
    printed = kernel.run(
        "import opencli_nb as oc\n"
        "asked = []\n"
        "def approve(request):\n"
        "    asked.append(request.input.get('code', request.kind))\n"
        "    return oc.Allow(remember=True)\n"
        "chat = oc.Chat(kernel=True, approve=approve)\n"
        "turn = chat.ask('Go')\n"
        "chat.mode = 'read'\n"
        "refused = chat.send('Again').wait()\n"
        "print(asked, a, b, 'c' in dir(), len(df))"
    )
    assert printed == "['kernel-look', 'a = 1', 'b = 2'] 1 2 False 2"
    listed, inspected, evaluated, cells, _, _ = steps(kernel)
    assert "df: DataFrame, 2 x 1\nkey: str, length 7" in listed[1]
    assert "mean 1.5" in inspected[1]
    assert evaluated[0] == "error"
    assert "# In[1]\nimport pandas" in cells[1]
    assert steps(kernel, "refused")[0][0] == "denied"
    assert "hunter2" not in json.dumps(model.requests[-1].body)


def test_it_neither_races_with_a_cell_nor_deadlocks_with_one(each_kernel, model):
    kernel = each_kernel
    kernel.run(f"{OPEN}import asyncio, concurrent.futures as futures; log = []")
    for pause in ("time.sleep(0.05)", "await asyncio.sleep(0.05)"):
        model.add(*runs("log.append('agent')"))
        kernel.run(
            f"log.clear(); turn = chat.send('Go')\n"
            f"while not queue._waiting: {pause}\n"
            f"for _ in range(8): {pause}\n"
            "log.append('cell')"
        )
        until(lambda: not any(reply.times for reply in model.script))  # the kernel is idle
        assert kernel.run("turn.wait(); print(log)") == "['cell', 'agent']"
    for wait in (
        "chat.ask('Go')",
        "await chat.send('Go')",
        "futures.ThreadPoolExecutor().submit(chat.ask, 'Go').result()",
    ):
        model.add(*runs("log.append('agent')"))
        assert kernel.run(f"log.clear(); {wait}; print(log)") == "['agent']"
    model.add(*runs("chat.ask('Myself?')"))
    kernel.run("turn = chat.ask('Go')")
    assert "cannot wait for that chat" in steps(kernel)[0][1]


def test_stop_and_interrupt_end_the_code_and_nothing_else(each_kernel, model, folder):
    kernel = each_kernel

    def begin(code, cell):
        model.script.clear()
        model.add(*runs(SPIN + code))
        run = kernel.start(cell)
        until((folder / "started").exists)
        (folder / "started").unlink()
        return run

    shown = kernel.start(f"{OPEN}chat")
    widget = kernel.widget(shown)
    stubborn = "while True:\n  try: time.sleep(100)\n  except: pass"
    for code, cell in [
        ("try: time.sleep(100)\nfinally: tidied = True", "turn = chat.send('Go')"),
        ("while True: pass", "turn = chat.send('Go').wait()"),
        ("try: time.sleep(100)\nexcept: pass\ntidied = 'went on'", "turn = chat.send('Go')"),
        (stubborn, "turn = chat.send('Go')"),
        ("import asyncio; await asyncio.sleep(100)", "turn = chat.send('Go')"),
        ("await asyncio.sleep(0)\nwhile True: pass", "turn = chat.send('Go').wait()"),
    ]:
        begin(code, cell)
        after = kernel.start("time.sleep(0.6); print(turn.wait().status, tidied)")
        kernel.request(widget, "Stop")
        assert kernel.finish(after)["status"] == "ok"
        assert kernel.printed(after) == "stopped True"
        until(lambda: steps(kernel) == [["stopped", "so far", 0]])

    blocked = begin("time.sleep(100)", "chat.ask('Go')")
    kernel.interrupt()
    assert kernel.finish(blocked)["ename"] == "KeyboardInterrupt"
    in_a_task = begin("time.sleep(100)", "import asyncio; await asyncio.gather(chat.send('Go'))")
    kernel.interrupt()
    assert kernel.finish(in_a_task)["status"] == "error"
    kernel.run("chat.turns[-1].wait()")
    kernel.finish(begin("time.sleep(100)", "turn = chat.send('Go')"))
    kernel.interrupt()
    assert "so far\n\nThe user interrupted" in steps(kernel, "turn.wait()")[0][1]

    begin("time.sleep(100)", "try: chat.ask('Go', timeout=2)\nexcept oc.AgentError as e: late = e")
    assert "took over 2 s" in kernel.run("print(late)")


def test_work_is_withdrawn_by_stop_and_gives_up_on_a_kernel_that_stays_busy(kernel, model):
    kernel.run(OPEN)
    model.add(runs("ran = True")[0], *runs("ran = True"))
    kernel.run("chat.send('Go')\nwhile not queue._waiting: time.sleep(0.01)\nchat.stop()")
    kernel.run("queue.WAIT_LIMIT = 0.2\nturn = chat.send('Go'); turn.future.result()")
    assert "kept the kernel busy" in steps(kernel)[0][1]
    assert kernel.run("print('ran' in dir())") == "False"


def test_a_skill_gets_the_variable_that_follows_it(kernel, model, home):
    (home / ".claude/skills/audit").mkdir(parents=True)
    skill = "---\ndescription: Audit\n---\nAudit $ARGUMENTS strictly."
    (home / ".claude/skills/audit/SKILL.md").write_text(skill)
    kernel.run("%load_ext opencli_nb\nprices = [6 * 7]")
    kernel.run("%%claude\n/audit @prices")
    assert "Audit @prices strictly." in model.requests[-1].newest_turn
    assert "[42]" in model.requests[-1].newest_turn


def test_a_users_function_and_a_mention_reach_the_kernels_own_objects(kernel, model):
    model.add(Reply(tool_use("mcp__python__query", sql="select 6 * 7")))
    kernel.run(
        "import opencli_nb as oc, sqlite3\n"
        "db = sqlite3.connect(':memory:'); limits = {'rows': 5}; other = 'hunter2'\n"
        "def query(sql: str): return db.execute(sql).fetchall()\n"
        "turn = oc.Chat(tools=[query]).ask('Use @query within @limits, for me@other')"
    )
    assert steps(kernel) == [["done", "[(42,)]", 0]]
    assert "def query(sql: str)" in model.requests[0].newest_turn
    assert "{'rows': 5}" in model.requests[0].newest_turn
    assert "hunter2" not in json.dumps(model.requests[-1].body)
