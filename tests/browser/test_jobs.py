from playwright.sync_api import expect

from opencli_nb.testing import Reply, demo_jobs
from tests.model_requests import asked
from tests.waiting import until

SET_UP = """\
import opencli_nb as oc
duty = oc.Duty("prices", "Check.", department=oc.Department("Ops").save(), schedule="daily").save()
"""


def test_a_duty_the_brief_and_tidying_in_cells(lab, model):
    model.respond = demo_jobs.respond
    model.add(Reply("From $5 to $7, <b>plainly</b>."), Reply("Too late.", delay=120))
    lab.open(SET_UP + "duty.run()", "duty.run()", "oc.brief()", "oc.tidy()")
    expect(lab.run(0)).to_contain_text("done. From $5 to $7")

    lab.run(1)
    until(lambda: len(asked(model)) == 2)
    lab.interrupt()
    expect(lab.cell(1)).to_contain_text("KeyboardInterrupt")
    assert "['stopped', 'done']" in lab.execute("print(oc.duty_runs().status.tolist())")

    lab.execute("oc.Chat().ask('Why $5 to $7, <b>plainly</b>?')")
    for index in (2, 3):
        expect(lab.run(index)).to_contain_text("Why $5 to $7, <b>plainly</b>?")
