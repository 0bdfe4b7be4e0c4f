"""The demo's script for the sample duty, tidying and the brief's summary.

The words are scripted. The duty's findings are not: a real command reads the real files.
"""

import json
import re
from collections import defaultdict

from opencli_nb.conversation.model import Json
from opencli_nb.testing import ModelRequest, Reply, tool_use

CHECK = """\
python - <<'EOF'
import csv
from collections import Counter
from decimal import Decimal

invoices = list(csv.DictReader(open("invoices.csv")))
payments = list(csv.DictReader(open("payments.csv")))
entered, paid = (Counter(row["invoice"] for row in rows) for rows in (invoices, payments))
found = [f"Invoice {n} is entered {times} times." for n, times in entered.items() if times > 1]
for row in invoices:
    if (right := Decimal(row["net"]) + Decimal(row["vat"])) != Decimal(row["total"]):
        found.append(f"Invoice {row['invoice']} says {row['total']}, but adds up to {right}.")
found += [f"Invoice {n} was paid {times} times." for n, times in paid.items() if times > 1]
for row in payments:
    if row["invoice"] not in entered:
        found.append(f"{row['amount']} was paid for {row['invoice']}, which has no invoice.")
report = "".join(f"- {line}\\n" for line in found) or "- Nothing is wrong.\\n"
open("findings.md", "w").write("# Findings\\n\\n" + report)
print(report)
EOF"""
_TITLES = {
    "AUC": "Explain the suspiciously high AUC",
    "refunded": "Count refunded orders",
    "last night's load": "Check the nightly load",
}


def respond(request: ModelRequest) -> Reply | None:
    if 'the recurring duty "check-invoices"' in request.system:
        return _check_invoices(request)
    if "You tidy a list of conversations" in request.system:
        return _tidy(request) if request.last_tool is None else Reply("Tidied.")
    if "You write the summary at the top of a morning brief" in request.system:
        return Reply("*Scripted.* With an account, an agent sums up your connectors' news here.")
    return None


def _check_invoices(request: ModelRequest) -> Reply:
    if request.last_tool is None:
        check = tool_use("Bash", command=CHECK, description="Check invoices against payments")
        return Reply("I will compare the two files.", check)
    if request.last_tool != "Bash":
        return Reply("The findings are in `findings.md`, and my notes are up to date.")
    findings = re.findall(r"^- .*\.$", request.newest_turn, re.MULTILINE)
    notes = f"The last check found {len(findings)} problems."
    unexplained = [line[2:] for line in findings if line.endswith("has no invoice.")]
    asked = json.dumps(request.body["messages"][0])
    if unexplained and not re.search("The user answered|payment is settled", asked):
        question = f"{unexplained[0]} Is that payment right, or should it be recalled?"
        action = _duty_tool(request, "escalate", question=question, notes=notes)
    else:
        action = _duty_tool(request, "save_notes", notes=f"{notes} The stray payment is settled.")
    return Reply("\n".join(["This is what I found:", "", *findings]), action)


def _duty_tool(request: ModelRequest, name: str, **arguments: str) -> Json:
    offered = (tool["name"] for tool in request.body["tools"])
    return tool_use(next(tool for tool in offered if tool.endswith(f"__{name}")), **arguments)


def _tidy(request: ModelRequest) -> Reply:
    """Groups by project, and has better titles ready for some of the samples."""
    groups: defaultdict[str, list[Json]] = defaultdict(list)
    for line in re.findall(r"^\[\d+, .*\]$", request.newest_turn, re.MULTILINE):
        number, title, project = json.loads(line)
        better = next((new for sign, new in _TITLES.items() if sign in title), "")
        groups[project.replace("-", " ").capitalize()] += [{"number": number, "new_title": better}]
    named = [{"name": name, "conversations": members} for name, members in groups.items()]
    return Reply(tool_use("StructuredOutput", groups=named))
