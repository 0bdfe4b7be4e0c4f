"""The demo's script for the messy-data notebook. Its code really runs in the kernel."""

from __future__ import annotations

import re

from opencli_nb.testing.model import ModelRequest, Reply, tool_use
from opencli_nb.testing.scenes import Scene, play, read_exchange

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
_TOPICS = {"billing": "charged|refund|invoice", "delivery": "parcel|arrived"}


def respond(request: ModelRequest) -> Reply | None:
    exchange = read_exchange(request)
    if exchange.prompt.startswith("List the data quality problems in @raw"):
        found = [dict(zip(("column", "problem", "fix"), row, strict=True)) for row in PROBLEMS]
        return Reply(tool_use("StructuredOutput", value=found))
    if exchange.prompt.startswith("Apply those fixes"):
        return play(_clean(), request, exchange.results)
    if exchange.prompt.startswith("Classify this customer feedback"):
        said = exchange.prompt.partition(":")[2].lower()
        topic = next((name for name, words in _TOPICS.items() if re.search(words, said)), "product")
        happy = bool(re.search("early|lovely|great|thank", said))
        return Reply(tool_use("StructuredOutput", topic=topic, happy=happy))
    if exchange.prompt.startswith("Explain @clean"):
        return play(_explain(), request, exchange.results)
    return None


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
