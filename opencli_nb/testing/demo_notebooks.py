"""The demo's script for the example notebooks. The code in it really runs; its results are real."""

import csv
import re

from opencli_nb.testing import ModelRequest, Reply, tool_use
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
CLEAN = """\
clean = raw.drop_duplicates().copy()
clean["signed_up"] = pd.to_datetime(clean["signed_up"], format="mixed")
codes = {"ge": "DE", "de": "DE", "fr": "FR", "sp": "ES", "es": "ES"}
clean["country"] = clean["country"].str.strip().str.lower().str[:2].map(codes)
amount = pd.to_numeric(clean["spent"].str.replace("[€,]", "", regex=True), errors="coerce")
clean["spent"] = amount.mask(amount == -999)
print(f"{len(clean)} of {len(raw)} rows are left; {clean['spent'].isna().sum()} have no amount.")"""
TOTALS = """\
for country, total in clean.groupby("country")["spent"].sum().items():
    print(f"- {country}: €{total:,.2f}")"""
PROBLEMS = [
    ("customer", "Two rows are exact repeats", "Drop the repeats"),
    ("signed_up", "Two date formats, and one gap", "Parse both; keep the gap"),
    ("country", "Names, codes and stray spaces", "Map to two-letter codes"),
    ("spent", "Text with € and commas; -999 and 'unknown'", "Parse; make those two missing"),
]
_FEEDBACK = {"billing": "charged|refund|invoice", "delivery": "parcel|arrived"}
_REVIEWS = {"defect": r"\b(broke|jammed|leak|crack)", "delivery": r"\b(late|parcel|courier)\b"}


def respond(request: ModelRequest) -> Reply | None:
    exchange = read_exchange(request)
    scenes = {
        "break rules.md": _check,
        "List the breaches": _list,
        "to-query.md": _write_queries,
        "Apply those fixes": _clean,
        "Explain @clean": _explain,
    }
    for words, scene in scenes.items():
        if words in exchange.prompt:
            return play(scene(), request, exchange.results)
    if exchange.prompt.startswith("List the data quality problems in @raw"):
        found = [dict(zip(("column", "problem", "fix"), row, strict=True)) for row in PROBLEMS]
        return Reply(tool_use("StructuredOutput", value=found))
    if exchange.prompt.startswith("Classify this customer feedback"):
        said = exchange.prompt.partition(":")[2].lower()
        topic = _topic_of(said, _FEEDBACK) or "product"
        happy = bool(re.search("early|lovely|great|thank", said))
        return Reply(tool_use("StructuredOutput", topic=topic, happy=happy))
    if request.schema and "wants_refund" in request.schema.get("properties", ()):
        review = " ".join([exchange.prompt, *exchange.attachments]).lower()
        topic = _topic_of(review, _REVIEWS) or "none"
        wants_refund = bool(re.search(r"it back|refund\b", review))
        return Reply(tool_use("StructuredOutput", topic=topic, wants_refund=wants_refund))
    return None


def _topic_of(text: str, topics: dict[str, str]) -> str | None:
    return next((topic for topic, words in topics.items() if re.search(words, text)), None)


def _clean() -> Scene:
    run = tool_use("mcp__kernel__run_python", code=CLEAN)
    result = yield Reply("I will work on a copy, so `raw` stays as it is.", run)
    yield Reply(
        f"That did not run: {result.text}" if result.failed else f"In `clean`, {result.text}"
    )


def _explain() -> Scene:
    result = yield Reply(tool_use("mcp__kernel__run_python", code=TOTALS))
    if result.failed:
        yield Reply(f"I could not add up the amounts: {result.text}")
    yield Reply(
        f"Known spending by country:\n\n{result.text}\n\n"
        "Two customers account for most of it, and both complained. Three amounts are missing, "
        "so each total is a lower bound."
    )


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
