"""The sample department: made-up books with planted mistakes, and a duty that finds them."""

from pathlib import Path

from opencli_nb import places
from opencli_nb.duty.duties import Duty
from opencli_nb.files import SHARED, write_atomically
from opencli_nb.saved.departments import Department, departments

DEPARTMENT = "Bookkeeping"
DUTY = "check-invoices"
INSTRUCTIONS = (
    "You keep the books in this folder. Never change invoices.csv or payments.csv: report what is "
    "wrong with them. Work out figures with code, and name the invoice behind each one."
)
TASK = (
    "Check invoices.csv and payments.csv for invoices entered twice, totals that do not add up, "
    "invoices paid twice and payments with no invoice. Write what you find to findings.md."
)
ESCALATE = "when over 1,000 was paid with no invoice, unless your notes say that it is settled"


def install_starter() -> None:
    """Add it once. It stays away once removed, and never takes the place of the user's own."""
    offered = places.state_home() / "starter-offered"
    if offered.exists():
        return
    department = Department(DEPARTMENT, INSTRUCTIONS)
    taken = DEPARTMENT.casefold() in {known.name.casefold() for known in departments()}
    if not (taken or department.folder.exists() or Duty(DUTY).status != "unsaved"):
        for sample in Path(__file__).with_name("starter_files").iterdir():
            write_atomically(department.folder / sample.name, sample.read_bytes(), mode=SHARED)
        department.save()
        duty = Duty(DUTY, TASK, department=department, schedule="0 8 * * 1-5", escalate=ESCALATE)
        duty.save(paused=True)
    write_atomically(offered, "")
