"""What the demo's model says to the welcome notebook's prompts, and to anything else.

The words are scripted. The figures in them come from what the real tools return.
"""

import os
import re
import shlex
import statistics
from collections.abc import Callable
from pathlib import Path

from opencli_nb import places
from opencli_nb.conversation.model import Json
from opencli_nb.testing import ModelRequest, Reply, tool_use
from opencli_nb.testing.scenes import Scene, gives_up, play, read_exchange

HELP = """\
This demo's model is a script, and it has no answer to that. Claude Code and its tools are real, \
so these show how working with it feels:

- **Fix this cell and add a plot**, in the panel, with `sales.ipynb` open
- **What is in this folder?**
- **The tests in shop/ fail. Find out why and fix it.**
- **Show revenue by region.**
- **What is the average order, and how sure is that?**
- **Have a subagent review report.py.**
- **Write a summary, but ask me who it is for.**

To talk to Claude, sign in and start `opencli-nb` again. In a terminal outside this demo, \
`opencli-nb doctor` gives the command that signs you in."""
_BUG = '        totals[order["region"]] += Decimal(order["amount"])'
_FIX = f'        if order["status"] == "paid":\n    {_BUG}'


def respond(request: ModelRequest) -> Reply | None:
    if request.kind == "title":
        return Reply('{"title": "A conversation in a terminal"}')
    if request.kind not in ("main", "subagent") or request.schema:
        return None
    if not request.body.get("tools"):
        return Reply("A scripted answer.")
    exchange = read_exchange(request)
    tour = _Tour(request, exchange.attachments)
    scenes: list[tuple[str, Callable[[], Scene]]] = [
        (r"\b(test|fix|bug|fail)", tour.fix_the_tests),
        (r"subagent|review", tour.delegate_a_review),
        (r"summary|ask me|write", tour.ask_and_write),
        (r"average|\bmean\b|formula", tour.work_out_the_average),
        (r"revenue|region|sales", tour.show_revenue),
        (r"folder|files|what is (in )?here|look around|project", tour.look_around),
    ]
    matching = (scene for words, scene in scenes if re.search(words, exchange.prompt, re.I))
    scene = tour.review if request.kind == "subagent" else next(matching, tour.offer_help)
    return play(scene(), request, exchange.results)


def _table(lines: list[str]) -> str:
    rows = ["| " + " | ".join(line.split()) + " |" for line in lines]
    return "\n".join(["| Region | Revenue |", "|---|--:|", *rows])


class _Tour:
    def __init__(self, request: ModelRequest, attachments: list[str]) -> None:
        self._shop = places.default_workspace() / "shop"
        told = f"{request.system}\n{request.history}"
        folder = re.search(r"working directory: (.+)", told, re.I)
        self._folder = Path(folder[1]) if folder else self._shop
        self._attachments = attachments

    def _run(self, script: str, description: str) -> Json:
        path = shlex.quote(os.path.relpath(self._shop / script, self._folder))
        return tool_use("Bash", command=f"python {path}", description=description)

    def _read(self, name: str) -> Json:
        return tool_use("Read", file_path=str(self._shop / name))

    def offer_help(self) -> Scene:
        if not self._attachments:
            yield Reply(HELP)
        shown = "\n".join(self._attachments[0].split("\n")[1:-1][:12])
        yield Reply(f"A script cannot think about that, but it arrived:\n\n```\n{shown}\n```")

    def look_around(self) -> Scene:
        listing = yield Reply(tool_use("Bash", command="ls -p", description="List the folder"))
        names = [] if listing.failed else listing.text.split("\n")[:20]
        readme = yield Reply(self._read("README.md"))
        if readme.failed:
            yield gives_up(readme)
        yield Reply(
            f"The folder holds {', '.join(f'`{name}`' for name in names)}.\n\n"
            "The piece to work on is **shop**, a quarter of made-up orders:\n\n"
            "| File | What it is |\n|---|---|\n"
            "| `orders.csv` | One row for each order, paid or refunded |\n"
            "| `report.py` | Prints revenue by region |\n"
            "| `test_report.py` | Its tests |\n\n"
            "Its README says that one test fails. Ask me to **fix the tests**."
        )

    def fix_the_tests(self) -> Scene:
        tests = self._run("test_report.py", "Run the tests")
        before = yield Reply("I will run the tests first, to see which one fails.", tests)
        if not before.failed:
            yield Reply("The tests pass, so there is nothing to fix.")
        if "FAILED" not in before.text:
            yield gives_up(before)
        yield Reply("`test_refunds_are_not_revenue` gets 15, not 10.", self._read("report.py"))
        edit = yield Reply(
            "The loop adds up every order, whatever its status. Only paid ones should count.",
            tool_use(
                "Edit", file_path=str(self._shop / "report.py"), old_string=_BUG, new_string=_FIX
            ),
        )
        if edit.failed:
            yield gives_up(edit)
        after = yield Reply(tests)
        if after.failed:
            yield gives_up(after)
        yield Reply(
            "Both tests pass now. `revenue_by_region` counted **refunded orders as revenue**:\n\n"
            f"```python\nfor order in orders:\n{_FIX.replace(' ' * 8, ' ' * 4)}\n```\n\n"
            "Any report made before this change overstates revenue."
        )

    def show_revenue(self) -> Scene:
        report = yield Reply(self._run("report.py", "Print revenue by region"))
        lines = re.findall(r"^\w+ +[\d,.]+$", report.text, re.M)
        if not lines:
            yield gives_up(report)
        table = _table(lines)
        yield Reply(f"**{lines[0].split()[0]}** sold the most this quarter.\n\n{table}")

    def work_out_the_average(self) -> Scene:
        orders = yield Reply("The amounts are in `orders.csv`.", self._read("orders.csv"))
        amounts = [float(amount) for amount in re.findall(r",([\d.]+),paid\b", orders.text)]
        if len(amounts) < 2:
            yield gives_up(orders)
        mean = statistics.mean(amounts)
        error = statistics.stdev(amounts) / len(amounts) ** 0.5
        yield Reply(
            f"Paid orders run from ${min(amounts):,.2f} to ${max(amounts):,.2f}. "
            f"With $n = {len(amounts)}$ of them, the mean and its standard error are\n\n"
            rf"$$\bar{{x}} = \frac{{1}}{{n}} \sum_{{i=1}}^{{n}} x_i = {mean:.2f}, \qquad "
            rf"\frac{{s}}{{\sqrt{{n}}}} = {error:.2f}$$"
            f"\n\nSo the average order is **${mean:,.2f}**, give or take ${2 * error:,.2f}."
        )

    def delegate_a_review(self) -> Scene:
        review = yield Reply(
            "I will hand this to a subagent, to keep this conversation short.",
            tool_use(
                "Agent",
                description="Review report.py",
                prompt="Read report.py and say what could make its totals wrong.",
                run_in_background=False,
            ),
        )
        findings = re.findall(r"- \*\*.*", review.text)
        if not findings:
            yield gives_up(review)
        yield Reply("\n".join(["The review found:\n", *findings]))

    def review(self) -> Scene:
        code = yield Reply(self._read("report.py"))
        findings = ["- **Duplicates**: an order that is exported twice is counted twice."]
        if '"status"' not in code.text:
            findings.insert(0, "- **Refunds**: they are counted as revenue.")
        yield Reply("\n".join(findings))

    def ask_and_write(self) -> Scene:
        options = {"The owner": "One sentence", "The accountant": "Every region's figure"}
        question = {
            "question": "Who is the summary for?",
            "header": "Reader",
            "multiSelect": False,
            "options": [{"label": who, "description": what} for who, what in options.items()],
        }
        answer = yield Reply(tool_use("AskUserQuestion", questions=[question]))
        if answer.failed:
            yield gives_up(answer)
        report = yield Reply(self._run("report.py", "Print revenue by region"))
        lines = re.findall(r"^\w+ +[\d,.]+$", report.text, re.M)
        if not lines:
            yield gives_up(report)
        summary = "# The quarter\n\n{} led, with {} in revenue.\n".format(*lines[0].split())
        if "accountant" in answer.text:
            summary += f"\n{_table(lines)}\n"
        path = self._shop / "summary.md"
        yield Reply(self._read(path.name if path.exists() else "README.md"))
        written = yield Reply(tool_use("Write", file_path=str(path), content=summary))
        yield gives_up(written) if written.failed else Reply("It is in `shop/summary.md`.")
