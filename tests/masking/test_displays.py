"""Whatever a cell displays is stored in the notebook, in every MIME type."""

import importlib
import inspect
import json
import pkgutil
import re

import opencli_nb as oc
from opencli_nb.testing import Reply, tool_use
from tests.file_changes.test_private_files import ROWS, git
from tests.kernels import Kernel

TOKEN = "ghp_" + "4fJk9" * 7 + "Z"

MAKE = """
import os
import pandas as pd
import opencli_nb as oc
from opencli_nb.agent.environment import Environment
from opencli_nb.duty.run import DutyRun
from opencli_nb.briefing.tidy import Proposal, Tidying

pd.set_option("display.max_colwidth", None, "display.max_columns", None)
token = open("../token").read()
chat = oc.Chat(record="runs/a", approve=lambda request: "curl" not in str(request.input))
turn = chat.ask(f"Use {token * 2}", attach={"note": token})
run = oc.Run("runs/a")
department = oc.Department("Ops", instructions=token, folder=os.path.expanduser("~/ops")).save()
duty = oc.Duty("check", token, department="Ops", schedule="1d").save()
proposal = Proposal(**dict.fromkeys(Proposal.__struct_fields__, token))
late = f"{'a' * 280} {token}"  # where a repr is cut
tries = oc.attempts(f"Try {token}", n=1, check=f"echo {token}")
plain = oc.Chat()
plain.ask(f"Repeat {token}")
handed = oc.export(plain, "../run.zip", inputs=True)
os.environ["SOME_VALUE"] = token
values = [
    *(tries, tries[0], oc.kept_attempts(), tries[0].apply(), oc.limits()),
    *(Environment.here(), handed, oc.Run(handed).replay("~/again")),
    *(chat, turn, run, run.compare(run), department, duty, oc.duties(), oc.duty_runs()),
    DutyRun(1, id="1", duty="a", department="Ops", started=1.0, status="done", result=late),
    *(Tidying([proposal], 0, None), oc.brief(), oc.Dashboard(), oc.Catalog(), oc.archive()),
    *(oc.show(chat.session_id), oc.tool_call(turn.tool_calls.iloc[0]), oc.export(chat)),
    *(oc.sessions(), oc.messages(), oc.search("Use"), oc.todos(), oc.usage(), oc.problems()),
    *(oc.tool_calls(full=True), oc.changes(diff=True), turn.changes.iloc[0], turn.revert()),
    *(run.sessions(), run.messages(), run.tool_calls(), run.changes(), run.todos(), run.usage()),
]
"""
WALK = """
seen = {}

def walk(value, depth):
    if isinstance(value, list | tuple):
        for part in value:
            walk(part, depth)
    is_ours = type(value).__module__.startswith("opencli_nb")
    if not (is_ours or isinstance(value, pd.DataFrame)) or id(value) in seen:
        return
    seen[id(value)] = value
    display(value)
    if depth < 4 and not isinstance(value, pd.DataFrame | pd.Series | oc.Dashboard):
        for name in dir(value):
            if not name.startswith("_"):
                walk(getattr(value, name, None), depth + 1)

walk(values, 0)
walk(oc.Dashboard().frame, 0)
print(*{f"{k.__module__}.{k.__name__}" for v in seen.values() for k in type(v).__mro__})
"""


def classes_that_draw_themselves():
    for found in pkgutil.walk_packages(oc.__path__, "opencli_nb."):
        if found.name.endswith("__main__"):
            continue
        module = importlib.import_module(found.name)
        source = inspect.getsource(module)
        for name, body in re.findall(r"(?ms)^class (\w+)(.*?)(?=^\S|\Z)", source):
            if re.search(r"def (__repr__|_repr_\w+_|_ipython_display_)\(", body):
                yield f"{found.name}.{name}"


def test_nothing_that_a_cell_can_display_holds_a_secret(model, folder, home):
    git(folder, "init")
    (folder / ".gitignore").write_text("patients.csv\n")
    (folder / "patients.csv").write_text(ROWS)
    (folder.parent / "token").write_text(TOKEN)
    model.add(
        Reply(tool_use("Bash", command=f"rm patients.csv; echo {TOKEN} ~ | tee a.txt")),
        Reply(tool_use("Bash", command=f"curl localhost:1/{TOKEN}")),
        Reply(tool_use("TaskCreate", subject=TOKEN, description="A")),
        Reply(f"{'a' * 180} {TOKEN}"),
        Reply(tool_use("Bash", command=f"echo {TOKEN} > tried.txt")),
        Reply(f"Tried {TOKEN}"),
        Reply(f"Repeated {TOKEN}"),
    )
    kernel = Kernel(folder)
    try:
        kernel.run(MAKE)
        cell = kernel.start(WALK)
        assert kernel.finish(cell)["status"] == "ok"
        outputs = [json.dumps(output) for output in kernel.outputs(cell)]
        reached = set(kernel.printed(cell).split())
        diffs = kernel.run("print(turn.changes['diff'].sum())")
    finally:
        kernel.close()
    assert set(classes_that_draw_themselves()) - reached == set()
    for private in (TOKEN[:12], "Wilma", str(home)):
        assert [output[:200] for output in outputs if private in output] == []
    assert any("oc-saved" in output and "Diff left out" in output for output in outputs)
    assert "Wilma" in diffs


def test_the_widget_shows_the_rows_that_its_saved_copy_leaves_out(model, folder):
    (folder / "patients.csv").write_text(ROWS)
    model.add(Reply(tool_use("Bash", command="rm patients.csv")))
    kernel = Kernel(folder)
    try:
        kernel.run("import opencli_nb as oc; chat = oc.Chat(approve=lambda request: True)")
        cell = kernel.start("chat.ask('Tidy up'); chat")
        kernel.finish(cell)
        live = kernel.request(kernel.widget(cell), "GetChat")
        stored = json.dumps([kernel.outputs(cell), kernel.sent("comm_open")])
        shown = json.dumps([live, kernel.custom(kernel.widget(cell))])
    finally:
        kernel.close()
    assert "Wilma" in shown
    assert "Wilma" not in stored
    assert "Diff left out" in stored
