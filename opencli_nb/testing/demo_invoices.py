"""The demo's part in the invoices notebook. The checker is scripted; its results are real."""

from __future__ import annotations

import csv

from opencli_nb.testing.model import ModelRequest, Reply, tool_use
from opencli_nb.testing.scenes import Scene, play, read_exchange

_CHECKER = '''\
"""Write the rows of invoices.csv that break rules.md to breaches.csv."""

import csv
from datetime import date
from decimal import Decimal


def broken_rules(row, earlier_numbers):
    net, tax, total = (Decimal(row[name]) for name in ("net", "tax", "total"))
    days = (date.fromisoformat(row["due"]) - date.fromisoformat(row["date"])).days
    if row["invoice"] in earlier_numbers:
        yield 1, "the number was used before"
    if net + tax != total:
        yield 2, f"net and tax make {net + tax} but the total is {total}"
    if total > 5000 and not row["purchase_order"]:
        yield 3, f"the total is {total} and there is no purchase order"
    if not 0 <= days <= 60:
        yield 4, f"it is due {abs(days)} days {'after' if days > 0 else 'before'} its date"
    if row["submitted_by"] == row["approved_by"]:
        yield 5, f"{row['approved_by']} submitted and approved it"


with open("invoices.csv", newline="") as source, open("breaches.csv", "w", newline="") as target:
    report = csv.writer(target, lineterminator="\\n")
    report.writerow(["line", "invoice", "rule", "reason"])
    numbers = set()
    for line, row in enumerate(csv.DictReader(source), start=2):
        for rule, reason in broken_rules(row, numbers):
            report.writerow([line, row["invoice"], rule, reason])
        numbers.add(row["invoice"])
'''


def respond(request: ModelRequest) -> Reply | None:
    exchange = read_exchange(request)
    scenes = {"break rules.md": _check, "List the breaches": _list, "to-query.md": _write_queries}
    scene = next((scene for words, scene in scenes.items() if words in exchange.prompt), None)
    return play(scene(), request, exchange.results) if scene else None


def _check() -> Scene:
    yield Reply("I'll read the rules first.", tool_use("Read", file_path="rules.md"))
    yield Reply(tool_use("Bash", command="head -4 invoices.csv", description="See the columns"))
    yield Reply(
        "A script will check every row the same way, and you can run it again.",
        tool_use("Write", file_path="check.py", content=_CHECKER),
    )
    command = "python check.py && cat breaches.csv"
    result = yield Reply(tool_use("Bash", command=command, description="Run the checks"))
    if result.failed:
        yield Reply("The checker did not run, so I have no findings yet.")
    breaches = _rows(result.text)
    table = "\n".join(f"| {' | '.join(row.values())} |" for row in breaches)
    yield Reply(
        f"**{len({row['line'] for row in breaches})} rows** break the rules, in {len(breaches)} "
        f"ways. They are in `breaches.csv`.\n\n"
        f"| Line | Invoice | Rule | Why |\n|--:|---|--:|---|\n{table}"
    )


def _list() -> Scene:
    result = yield Reply(tool_use("Bash", command="cat breaches.csv"))
    rows = [
        row | {"line": int(row["line"]), "rule": int(row["rule"])} for row in _rows(result.text)
    ]
    yield Reply(tool_use("StructuredOutput", value=rows))


def _write_queries() -> Scene:
    result = yield Reply(tool_use("Bash", command="cat breaches.csv"))
    items = [
        f"- [ ] {row['invoice']} (line {row['line']}): {row['reason']}\n"
        for row in _rows(result.text)
    ]
    content = "# Invoices to query before payment\n\n" + "".join(items)
    yield Reply(tool_use("Write", file_path="to-query.md", content=content))
    yield Reply(f"`to-query.md` lists {len(items)} points to raise before these are paid.")


def _rows(text: str) -> list[dict[str, str]]:
    lines = text.splitlines()
    return list(csv.DictReader(lines)) if lines and lines[0].startswith("line,") else []
