"""Recording and replaying in a real kernel."""

from opencli_nb.conversation.tools import KERNEL_RUN
from opencli_nb.testing import Reply, tool_use

RUN_ALL = """
import opencli_nb as oc
asked = []
def approve(request):
    asked.append(request.input.get("code"))
    return {allowed}
chat = oc.Chat(record="runs/a", kernel=True, approve=approve)
try:
    print(chat.ask("Compute").replayed, asked == [CODE], total, open("log.txt").read())
except oc.ReplayError as error:
    print("total" in globals(), error)
"""


def test_recorded_kernel_code_runs_again_only_when_approved(kept_kernel, model, folder):
    code = "total = 6 * 7\nwith open('log.txt', 'a') as log: log.write('ran')"
    model.add(Reply(tool_use(KERNEL_RUN, code=code)))
    kept_kernel.run(f"CODE = {code!r}")
    assert kept_kernel.run(RUN_ALL.format(allowed=True)) == "False True 42 ran"
    paid = len(model.requests)
    refused = kept_kernel.run("del total" + RUN_ALL.format(allowed=False))
    assert refused.startswith("False This turn ran code in the kernel")
    assert kept_kernel.run(RUN_ALL.format(allowed=True)) == "True True 42 ran"
    assert len(model.requests) == paid


def test_the_magics_replay(kept_kernel, model):
    def run_all():
        kept_kernel.run("%load_ext opencli_nb\n%claude --record runs/a")
        kept_kernel.run("%%claude --into first\nOne")
        kept_kernel.run("%%claude --into second\nTwo")
        return kept_kernel.run("print(first, second)")

    model.add(Reply("Alpha."), Reply("Beta."))
    said, paid = run_all(), len(model.requests)
    assert "Alpha." in said and "Beta." in said
    assert (run_all(), len(model.requests)) == (said, paid)
